"""How fast `load_property` reads the kinds of large file that VNN-COMP has. It generates them."""

from __future__ import annotations

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import newise
from benchmarks.common.report import figure, table

_SIDE = 640  # of an image


def one_box(version: int, inputs: int) -> Iterator[str]:
    """An image with a comment for each pixel, and no number twice."""
    generator, rows = random.Random(0), inputs // _SIDE
    if version == 1:
        yield from (f"(declare-const X_{at} Real)" for at in range(inputs))
        yield "(declare-const Y_0 Real)\n(assert (>= Y_0 0.5))"
    else:
        yield "(vnnlib-version <2.0>)\n(declare-network f"
        yield f"(declare-input X real [1,{rows},{_SIDE}]) (declare-output Y real [1]))"
        yield "(assert (>= Y[0] 0.5))"
    for at in range(inputs):
        name = f"X_{at}" if version == 1 else f"X[0,{at // _SIDE},{at % _SIDE}]"
        low = generator.random()
        yield f"; {at}\n(assert (<= {name} {low + 0.01:.17f}))\n(assert (>= {name} {low:.17f}))"


def short_alternatives(count: int) -> Iterator[str]:
    """As in nn4sys's lindex: two alternatives for each range of the one input."""
    generator = random.Random(0)
    yield "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(assert (or"
    for _ in range(count // 2):
        x, y = generator.random(), generator.random()
        box = f"(>= X_0 {x:.16f}) (<= X_0 {x + 1e-6:.16f})"
        yield f"  (and {box} (<= Y_0 {y:.16f}))\n  (and {box} (>= Y_0 {y + 0.003:.16f}))"
    yield "))"


def long_alternatives(count: int, inputs: int = 154) -> Iterator[str]:
    """As in nn4sys's mscn: each fixes all inputs but one, at 0 or 1."""
    generator = random.Random(0)
    yield from (f"(declare-const X_{at} Real)" for at in range(inputs))
    yield "(declare-const Y_0 Real)\n(assert (or"
    for _ in range(count):
        ends = [(value, value) for value in generator.choices([0.0, 1.0], [9, 1], k=inputs)]
        ends[generator.randrange(inputs)] = generator.random(), 1.0
        box = " ".join(f"(>= X_{at} {a}) (<= X_{at} {b})" for at, (a, b) in enumerate(ends))
        yield f"(and {box} (>= Y_0 {generator.random()}))"
    yield "))"


FILES: dict[str, Callable[[], Iterator[str]]] = {
    "one box of 153,600 inputs, 1.0": partial(one_box, 1, 153_600),
    "one box of 153,600 inputs, 2.0": partial(one_box, 2, 153_600),
    "one box of 1,228,800 inputs, 1.0": partial(one_box, 1, 1_228_800),
    "one box of 1,228,800 inputs, 2.0": partial(one_box, 2, 1_228_800),
    "120,000 alternatives over 1 input": partial(short_alternatives, 120_000),
    "6,000 alternatives over 154 inputs": partial(long_alternatives, 6000),
}


def parsing(repeats: int = 3) -> str:
    """A table of CPU times, each the best of the repeats."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "property.vnnlib"
        for name, lines in FILES.items():
            megabytes = path.write_text("\n".join(lines())) / 1e6
            reading, boxes = map(min, zip(*(_timed(path) for _ in range(repeats)), strict=True))
            rows.append([name, *map(figure, (megabytes, reading, megabytes / reading, boxes))])
    return table(["file", "MB", "reading, s", "MB/s", "its boxes as doubles, s"], rows)


def _timed(path: Path) -> tuple[float, float]:
    began = time.process_time()
    unwanted = newise.load_property(path)
    read = time.process_time()
    for case in unwanted.compact_cases:
        _ = case.is_empty, case.outer_box, case.inner_box
    return read - began, time.process_time() - read


if __name__ == "__main__":
    print(parsing())
