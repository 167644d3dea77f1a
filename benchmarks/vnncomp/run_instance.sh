#!/bin/sh
# VNN-COMP's timed step: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT_FILE TIMEOUT
# ONNX is a file, or a list of networks: [('f', 'a.onnx'), ('g', 'b.onnx')].
# Every category gets the same settings.
set -eu
if [ "$#" -ne 6 ] || [ "$1" != v1 ]; then
    echo "usage: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT_FILE TIMEOUT" >&2
    exit 2
fi
root=$(dirname -- "$(readlink -f -- "$0")")/../..
python=${NEWISE_PYTHON:-$root/.venv/bin/python}
if ! command -v "$python" >/dev/null; then
    echo error >"$5"
    echo "run_instance.sh: there is no $python; run install_tool.sh v1 first" >&2
    exit 1
fi
exec "$python" -I -m newise verify --result="$5" --timeout="$6" -- "$3" "$4"
