#!/usr/bin/env bash
# On a machine with a GPU: builds, tests on the device and under compute-sanitizer, and benchmarks.
#
#     benchmarks/gpu_check.sh [FOLDER]    the logs go there, by default to results/gpu
#
# It downloads nothing; docs/guide/gpu.md lists what must be installed. Each step has a time limit,
# and together they come to under 10 minutes.
set -uo pipefail
python=$(realpath -s "$(command -v "${PYTHON:-python3}")")
root=$(realpath "$(dirname "$0")/..")
logs=$(realpath -m "${1:-$root/results/gpu}") site=$root/build/gpu/site
mkdir -p "$logs" "$site" || exit 2
: >"$logs/summary.md"

step() {
    local name=$1 limit=$2 began=$SECONDS outcome=passed
    shift 2
    echo "$name ..." >&2
    timeout --signal=INT --kill-after=5 "$limit" "$@" >"$logs/$name.log" 2>&1
    case $? in
        0) ;;
        124 | 137) outcome="out of time" ;;
        *) outcome=FAILED ;;
    esac
    [ "$outcome" = passed ] || tail -n 25 "$logs/$name.log" >&2
    printf '| %-9s | %11s | %5s s |\n' "$name" "$outcome" $((SECONDS - began)) >>"$logs/summary.md"
    [ "$outcome" = passed ]
}

build='cmake -S "$3" -B "$3/build/gpu" -G Ninja -DCMAKE_BUILD_TYPE=Release -DNEWISE_CUDA=ON \
        -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}" -DNEWISE_NATIVE=ON \
        -DPython_EXECUTABLE="$1" -Dpybind11_DIR="$("$1" -m pybind11 --cmakedir)" &&
    cmake --build "$3/build/gpu" &&
    rm -rf "$2/newise" && cp -r "$3/newise" "$2" && cmake --install "$3/build/gpu" --prefix "$2"'
if step build 180 bash -c "$build" build "$python" "$site" "$root"; then
    cd "$logs" # Away from the checkout's newise/, which lacks the compiled core.
    export PYTHONPATH=$site NEWISE_DEVICE=cuda
    # Interrupted, pytest still prints the failures so far.
    pytest=("$python" -m pytest -v --tb=short -p no:cacheprovider)
    few=("$root/tests/core/test_cuda.py" -k)
    step tests 200 "${pytest[@]}" -n $(($(nproc) / 3 + 1)) \
        "$root"/tests/core/test_{cuda,lines,bounds,rounding,optimized,products,bending}.py \
        "$root"/tests/proofs/test_{certify,attack}.py &
    NEWISE_SEPARATE_ARRAYS=1 step memcheck 200 compute-sanitizer --error-exitcode 1 "${pytest[@]}" "${few[@]}" \
        "float32_kernels or wide or waves or every_kernel and inf" &
    step racecheck 200 compute-sanitizer --tool racecheck --error-exitcode 1 "${pytest[@]}" \
        "${few[@]}" "float32_kernels or wide_convolutions" &
    wait # The benchmark needs the GPU to itself.
    suite=${NEWISE_TEST_DATA:-$root/../shared}/suite
    [ -d "$suite" ] || suite=
    step benchmark 190 "$python" "$root/benchmarks" gpu ${suite:+"$suite"}
fi
printf '\n| Step      |     outcome |    time |\n| --------- | ----------: | ------: |\n'
cat "$logs/summary.md"
[ ! -f "$logs/benchmark.log" ] || { echo; cat "$logs/benchmark.log"; }
! grep -qv passed "$logs/summary.md"
