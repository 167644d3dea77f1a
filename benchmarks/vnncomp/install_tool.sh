#!/bin/sh
# VNN-COMP's installation step: install_tool.sh v1
# Needs Python 3.10+ with venv, a C++20 compiler and a package index.
set -eu
if [ "$#" -ne 1 ] || [ "$1" != v1 ]; then
    echo "usage: install_tool.sh v1" >&2
    exit 2
fi
root=$(dirname -- "$(readlink -f -- "$0")")/../..
exec sh "$root/install.sh"
