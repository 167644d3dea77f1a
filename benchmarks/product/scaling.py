"""How time and memory grow with size and threads, and what starting up costs."""

from __future__ import annotations

import io
import subprocess
import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import newise
from benchmarks.common.cases import ROOT, Case, add_case_options, chosen_cases, plain_flops
from benchmarks.common.generated import Design, mlp
from benchmarks.common.measure import best_seconds, machine, timed, with_peak_memory
from benchmarks.common.report import figure, publish, table
from newise import cli

METHOD = "verinet"
GROWTH = {
    "inputs, 100 → 1,000": [(mlp(3, 200), 100), (mlp(3, 200), 1000)],
    "width, 200 → 2,000": [(mlp(3, 200), 4), (mlp(3, 2000), 4)],
    "depth, 6 → 60": [(mlp(6, 200), 4), (mlp(60, 200), 4)],
    "image, 28² → 89²": [(Design((1, side, side), (5, 5, 5, 5)), 4) for side in (28, 89)],
}
BATCH = 200
WIDE_CNN = Design((3, 32, 32), (64, 64))


def one_pass(design: Design, count: int, threads: int) -> tuple[float, float, float]:
    """Seconds, the arithmetic needed, and the bytes of the weights and inputs in float64."""
    network, inputs = design.network(), design.inputs(count)
    job = partial(newise.bounds, network, inputs, eps=1e-3, method=METHOD, threads=threads)
    weights = sum(getattr(node.operation, "weight", inputs[:0]).nbytes for node in network.nodes)
    return best_seconds(job)[0], count * plain_flops(network), weights + inputs.nbytes


def growth(threads: int) -> str:
    rows = []
    for name, sizes in GROWTH.items():
        (small, least), (large, most) = (with_peak_memory(one_pass, *s, threads) for s in sizes)
        time, arithmetic, _ = (b / a for a, b in zip(small, large, strict=True))
        times = f"{figure(1000 * small[0])} → {figure(1000 * large[0])}"
        data = f"{figure(small[2] / 2**20)} → {figure(large[2] / 2**20)}"
        rows.append(
            [
                name,
                times,
                figure(time, "×"),
                figure(arithmetic, "×"),
                data,
                f"{least:.0f} → {most:.0f}",
            ]
        )
    return table(["Growth", "pass, ms", "time", "arithmetic", "data, MB", "peak MB"], rows)


def speed_ups(case: Case, threads: int) -> list[str]:
    cells = [case.name]
    for inputs in (np.resize(case.inputs, (BATCH, *case.inputs.shape[1:])), case.inputs[:1]):
        job = partial(newise.certify, case.network, inputs, method=METHOD)
        alone, shared = best_seconds(
            partial(job, threads=1), partial(job, threads=threads), rounds=3
        )
        cells.append(figure(alone / shared, "×"))
    return cells


def certify_wide_cnn(method: str, limit: str | None, threads: int) -> tuple[float, float]:
    network, image = WIDE_CNN.network(), WIDE_CNN.inputs(1)
    job = partial(newise.certify, network, image, method=method, max_memory=limit, threads=threads)
    seconds, [result] = timed(job)
    return result.radius, seconds


def memory_limits(threads: int) -> str:
    rows = []
    for method in (METHOD, "optimized"):
        for limit in (None, "1G"):
            (radius, seconds), peak = with_peak_memory(certify_wide_cnn, method, limit, threads)
            rows.append(
                [f"{method}, limit {limit or 'none'}", radius, figure(seconds), figure(peak)]
            )
    return table(["Two 64-channel convolutions on 3×32×32", "radius", "seconds", "peak MB"], rows)


def certify_stored_set(folder: Path) -> int:
    files = str(ROOT / "models" / "fashion_mlp_sigmoid.onnx"), str(folder / "images.npy")
    flags = "--method", METHOD, "--output", str(folder / "results.csv")
    with redirect_stdout(io.StringIO()):
        return cli.main(["certify", *files, *flags])


def data_sets() -> str:
    rows, images = [], np.load(ROOT / "models" / "fashion_images.npy")
    for count in (1000, 10_000):
        with TemporaryDirectory() as name:
            np.save(Path(name, "images.npy"), np.resize(images, (count, *images.shape[1:])))
            status, peak = with_peak_memory(certify_stored_set, Path(name))
        if status:
            raise SystemExit(status)
        rows.append([f"{count:,} images", f"{peak:.0f}"])
    return table(["newise certify --output, the bundled MLP", "peak MB"], rows)


def start_up() -> str:
    files = [
        str(ROOT / "models" / name) for name in ("fashion_mlp_sigmoid.onnx", "fashion_image.npy")
    ]
    commands = {
        "newise --help": ["-m", "newise", "--help"],
        'python -c "import onnx, onnxruntime"': ["-c", "import onnx, onnxruntime"],
        "newise certify, one image, the bundled MLP": ["-m", "newise", "certify", *files],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    jobs = (partial(run, [sys.executable, "-I", *words]) for words in commands.values())
    seconds = best_seconds(*jobs, rounds=6)
    return table(["Start-up", "seconds"], list(zip(commands, map(figure, seconds), strict=True)))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_case_options(parser)
    arguments = parser.parse_args()
    threads = arguments.threads
    cases = [case for case in chosen_cases(arguments) if not case.non_negative]
    header = [f"{threads} threads against 1", f"{BATCH} inputs", "one input"]
    sections = [
        f"{machine()}, {threads} threads, `{METHOD}` unless stated.",
        growth(threads),
        table(header, [speed_ups(case, threads) for case in cases]),
        memory_limits(threads),
        data_sets(),
        start_up(),
    ]
    publish("scaling.md", sections)


if __name__ == "__main__":
    main()
