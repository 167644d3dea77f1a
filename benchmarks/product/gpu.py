"""The CUDA back end beside the CPU's, a plain PyTorch CROWN on the same GPU, and cuBLAS's rate."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import newise
from benchmarks.common.cases import plain_flops
from benchmarks.common.generated import Design, mlp
from benchmarks.common.measure import best_seconds, timed
from benchmarks.common.report import figure, publish, table
from benchmarks.common.torch_crown import TorchCrown
from newise.graph.network import Floats

EPS = 0.003


def gemm_rate(device: str, side: int) -> float:
    """Float32 flops a second, with TF32 off."""
    torch.backends.cuda.matmul.allow_tf32 = False
    matrix = torch.randn(side, side, device=device)
    return 2 * side**3 / best_seconds(lambda: (matrix @ matrix)[0, 0].item())[0]


def subjects(suite: Path | None, count: int) -> Iterator[tuple[str, newise.Network, Floats]]:
    """Two networks of the suite with their inputs repeated, or else seeded ones of their sizes."""
    designs = {
        "mnist_6x200_sigmoid": mlp(6, 200),
        "cifar_cnn6_sigmoid": Design((3, 32, 32), (5,) * 5),
    }
    for name, design in designs.items():
        if suite is None:
            yield f"like {name}", design.network(), design.inputs(count)
        else:
            inputs = np.load(suite / f"{name}.npy")
            repeated = np.resize(inputs, (count, *inputs.shape[1:]))
            yield name, newise.load(suite / f"{name}.onnx"), repeated


def searches(name: str, network: newise.Network, inputs: Floats, method: str) -> list[object]:
    """The CPU gets a few of the inputs; its time is proportional to their number."""
    certify, few = partial(newise.certify, network, method=method, threads=2), inputs[:20]
    alone = best_seconds(*(partial(certify, inputs[:1], device=each) for each in ("cpu", "cuda")))
    cpu_seconds, expected = timed(partial(certify, few, device="cpu"))
    seconds, found = timed(partial(certify, inputs, device="cuda"))
    gap = max(
        abs(a.radius / b.radius - 1) for a, b in zip(found, expected, strict=False) if b.radius
    )
    speed_ups = cpu_seconds / len(few) * len(inputs) / seconds, alone[0] / alone[1]
    row = [name, method, figure(seconds), *(figure(each, "×") for each in speed_ups), f"{gap:.3%}"]
    print(*row, sep="  ", file=sys.stderr)  # A run that is cut short keeps its rows.
    return list(row)


def passes(count: int, torch_device: str) -> list[tuple[str, str, str]]:
    """(what, measured, goal)"""
    network, inputs = mlp(6, 200).network(), mlp(6, 200).inputs(count)

    def one_pass(network: newise.Network) -> Any:
        return partial(newise.bounds, network, inputs, eps=EPS, method="verinet", device="cuda")

    baseline = partial(TorchCrown(network, torch_device).bounds, inputs, np.full(count, EPS))
    np.testing.assert_allclose(baseline(), one_pass(network)(), atol=1e-2)
    ours, theirs = best_seconds(one_pass(network), baseline)
    first = "6×200: a pass against PyTorch's", figure(theirs / ours, "×"), "≥ 3×"
    wide = mlp(6, 500).network()
    rate = count * plain_flops(wide) / best_seconds(one_pass(wide))[0]
    peak = gemm_rate(torch_device, min(8192, 64 * count))
    what = f"6×500: a pass against cuBLAS's {figure(peak / 1e12)} TFLOP/s"
    return [first, (what, figure(100 * rate / peak, "%"), "≥ 50%")]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=1000)
    parser.add_argument("suite", nargs="?", type=Path, help="a folder of NAME.onnx with NAME.npy")
    arguments = parser.parse_args()
    count = arguments.inputs
    rates = table(["One pass", "measured", "goal"], passes(count, "cuda"))
    print(rates, file=sys.stderr)
    rows = [
        searches(*subject, method)
        for method in ("verinet", "optimized")
        for subject in subjects(arguments.suite, count)
    ]
    columns = ["Radii of", "method", "seconds", "batch", "one input", "largest difference"]
    terms = f"{torch.cuda.get_device_name()}, {count:,} inputs, against 2 CPU threads."
    goals = "The goals are 100× for a batch, and over 1× for one input of the CNN."
    publish("gpu.md", [terms, table(columns, rows), goals, rates])


if __name__ == "__main__":
    main()
