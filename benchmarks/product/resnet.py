"""A pretrained ResNet-18 on images of growing size: time and memory, beside auto_LiRPA's."""

from __future__ import annotations

import multiprocessing
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import newise
from benchmarks.common import peer
from benchmarks.common.cases import Case
from benchmarks.common.measure import machine, timed, with_peak_memory
from benchmarks.common.report import figure, publish, table

EPS = 1e-4
PHOTOGRAPHS = ("astronaut", "coffee", "chelsea")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEAST_PASSES = 5  # that a search takes, so a slower pass leaves it no hope

Job = Callable[[Path, NDArray[Any], int], tuple[float, str]]


def photograph(name: str, side: int) -> NDArray[Any]:
    from skimage import data, transform

    image = transform.resize(getattr(data, name)(), (side, side))  # type: ignore[no-untyped-call]
    return np.asarray((image - MEAN) / STD, np.float32).transpose(2, 0, 1)[np.newaxis]


def export(side: int, path: Path) -> None:
    # Imported here, so that PyTorch's memory does not count as NeWise's.
    import torch

    from benchmarks.common.resnet18 import ResNet18

    torch.onnx.export(ResNet18(side), (torch.zeros(1, 3, side, side),), path, verbose=False)


def decide(path: Path, image: NDArray[Any], threads: int) -> tuple[float, str]:
    network = newise.load(path)
    seconds, [result] = timed(lambda: newise.certify(network, image, eps=EPS, threads=threads))
    return seconds, result.status


def search(path: Path, image: NDArray[Any], threads: int) -> tuple[float, str]:
    network = newise.load(path)
    seconds, [result] = timed(lambda: newise.certify(network, image, threads=threads))
    return seconds, f"{result.radius:.3g}"


def decide_by_peer(path: Path, image: NDArray[Any], threads: int) -> tuple[float, str]:
    """Its matrix mode is faster here than its patches mode, and smaller."""
    from benchmarks.common.resnet18 import ResNet18

    model = ResNet18(image.shape[-1], pool_by_relu=True)
    case = Case(path, newise.load(path), image)
    other = peer.Peer(case, threads, model=model, conv_mode="matrix")
    seconds, [margin] = timed(lambda: other.margins(image, np.array([EPS])))
    return seconds, "certified" if margin > 0 else "unknown"


def rows_for(side: int, path: Path, threads: int, limit: float) -> Iterator[list[str]]:
    """Every photograph at the smallest size, and the first at the others."""
    for name in PHOTOGRAPHS if side == 32 else PHOTOGRAPHS[:1]:
        jobs: dict[str, Job] = {f"`--eps {EPS}`": decide, "radius": search}
        if side == 32 and name == PHOTOGRAPHS[0] and peer.available():
            jobs[f"the peer's pass at {EPS}"] = decide_by_peer
        seconds = 0.0
        for title, job in jobs.items():
            row = [f"{side}×{side}, {name}", title]
            if job is search and LEAST_PASSES * seconds > limit:
                continue
            print("measuring", *row, file=sys.stderr)
            try:
                arguments = path, photograph(name, side), threads
                (seconds, answer), peak = with_peak_memory(job, *arguments, limit=limit)
                yield [*row, answer, figure(seconds), figure(peak)]
            except multiprocessing.TimeoutError:
                seconds = limit
                yield [*row, "–", f"over {limit:g}", "–"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="+", type=int, choices=(32, 64, 128, 224))
    parser.add_argument("--limit", type=float, default=600, help="seconds for each row")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    rows: list[list[str]] = []
    for side in arguments.sides or (32, 64, 224):
        with TemporaryDirectory() as folder:
            export(side, path := Path(folder, "resnet18.onnx"))
            rows += rows_for(side, path, arguments.threads, arguments.limit)
    sections = [
        f"{machine()}, {arguments.threads} threads. The peer is auto_LiRPA's CROWN.",
        table(["Image", "task", "answer", "seconds", "peak MB"], rows),
    ]
    publish("resnet.md", sections if peer.available() else [*sections, peer.ABSENT])


if __name__ == "__main__":
    main()
