#!/bin/sh
# Runs NeWise from this checkout, after installing whatever that needs.
#
#     ./run.sh [--paper DIR] [--tables 1-9] the paper's tables; by default Table 6
#     ./run.sh --study coverage [--quick]   a study of test coverage against robustness
#     ./run.sh --study fairness --data DIR  one of coverage against fairness; also takes --quick
#     ./run.sh bench NAME ...               another benchmark
#     ./run.sh bench vnncomp INSTANCES.csv  a list of VNN-COMP instances
#     ./run.sh certify|bounds|verify ...    the newise command, with any of its subcommands
#     ./run.sh test [--quick] [PYTEST ARGS] the tests, on every core; paths start at the checkout
#
# The body is a subshell, so that sourcing this file leaves the calling shell as it was.
(
    # dash tells a sourced file nothing of its name, but holds it open.
    # shellcheck disable=SC3028
    for script in "${BASH_SOURCE:-$0}" "/proc/$$/fd"/* run.sh; do
        script=$(readlink -f -- "$script") || continue
        root=${script%/run.sh}
        [ -f "$root/newise/options.py" ] && break
    done
    if [ ! -f "$root/newise/options.py" ]; then
        echo "run.sh: cannot find the checkout; run this file instead of sourcing it" >&2
        exit 1
    fi

    # python -I keeps the checkout's newise/, which lacks the compiled core, off the import path.
    if [ "${1-}" = test ]; then
        shift
        sh "$root/install.sh" test && cd "$root" || exit
        export OPENBLAS_NUM_THREADS="${OPENBLAS_NUM_THREADS:-1}" # Every core is already busy.
        exec .venv/bin/python -I -m pytest -n logical --dist worksteal "$@"
    fi
    case "${1-}" in --study=*) name=${1#*=} && shift && set -- --study "$name" "$@" ;; esac
    if [ "${1-}" = --study ]; then
        if [ ! -f "$root/benchmarks/${2-}_study/__main__.py" ]; then
            names=$(cd "$root/benchmarks" && echo *_study | sed 's/_study//g')
            echo "run.sh: --study takes one of: $names" >&2
            exit 2
        fi
        name=$2
        shift 2
        case "$name $* " in
            fairness*" --data"[\ =]*) extras="fairness train" ;; # PyTorch, for the adversary
            fairness*) extras=fairness ;;
            *) extras="coverage study" ;;
        esac
        sh "$root/install.sh" "$extras" || exit
        exec "$root/.venv/bin/python" "$root/benchmarks" "${name}_study" "$@"
    fi
    case "${1:--}" in --version | --name) ;; -*) set -- bench paper "$@" ;; esac
    if [ "$1" = bench ]; then
        shift
        case "${1-}" in fairness | resnet) extras="bench $1" ;; *) extras=bench ;; esac
        sh "$root/install.sh" "$extras" || exit
        exec "$root/.venv/bin/python" "$root/benchmarks" "$@"
    fi
    sh "$root/install.sh" || exit
    exec "$root/.venv/bin/python" -I -m newise "$@"
)
