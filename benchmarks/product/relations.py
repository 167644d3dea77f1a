"""Claims that compare a regression model with its copies, and with itself, over a box."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import newise
from benchmarks.common.measure import machine
from benchmarks.common.report import figure, publish, table
from newise.engine import Engine
from newise.graph.network import Floats, Network

_SAMPLES = 400_000
_FACTORS = (2.0, 1.1, 0.9)  # of the largest sampled slope


def gap_row(network: Network, copy: Path, x: Any, limits: dict[str, Any]) -> list[str]:
    found = newise.extremes(network(x) - newise.load(copy)(x), **limits)
    reached = max(found.largest.max(), -found.least.min())
    proved = max(found.upper.max(), -found.lower.min())
    return [copy.stem, f"{reached:.4g}", f"{proved:.4g}", f"{proved / reached:.3f}"]


def claims(network: Network, lower: Floats, upper: Floats) -> Iterator[tuple[str, Any, Any]]:
    """Each with its name, and what it takes as given. Changes are in units of an input's range."""
    x, y = newise.variables(lower, upper), newise.variables(lower, upper)
    widths, change = upper - lower, (network(y) - network(x))[0]
    for at in range(len(lower)):
        others = np.arange(len(lower)) != at
        given = [y[at] >= x[at], y[others] == x[others]]
        yield f"never falls as input {at} rises", change >= 0, given
    points = np.random.default_rng(0).uniform(lower, upper, (_SAMPLES, len(lower)))
    seeds = np.tile(np.eye(network.output_size)[0], (_SAMPLES, 1))
    slopes, step = Engine(network, "float64").gradients(points, seeds) * widths, (y - x) / widths
    for (norm, dual), factor in product((("L∞", 1), ("L2", 2), ("L1", np.inf)), _FACTORS):
        constant = factor * np.linalg.norm(slopes, dual, axis=1).max()
        if norm == "L2":
            claim = change**2 <= constant**2 * (step**2).sum()
        else:
            claim = abs(change) <= constant * (abs(step).sum() if norm == "L1" else abs(step).max())
        yield f"Lipschitz in {norm}, at {factor:g} × the largest sampled slope", claim, True


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("copies", type=Path, nargs="*", help="pruned, rounded or quantised")
    for end in ("--lower", "--upper"):
        parser.add_argument(end, type=float, nargs="+", required=True)
    parser.add_argument("--timeout", type=float, default=20)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    network, limits = (
        newise.load(arguments.model),
        {"timeout": arguments.timeout, "threads": arguments.threads},
    )
    lower, upper = np.array(arguments.lower), np.array(arguments.upper)
    x = newise.variables(lower, upper)
    gaps = [gap_row(network, copy, x, limits) for copy in arguments.copies]
    answers = []
    for name, claim, given in claims(network, lower, upper):
        found = newise.prove(claim, given=given, **limits)
        answers.append([name, found.status, figure(found.seconds)])
    sections = [
        f"{machine()}, {arguments.threads} threads, {arguments.timeout:g} s for each row.",
        table(["Copy", "largest gap reached", "proved at most", "ratio"], gaps),
        table(["Claim", "answer", "seconds"], answers),
    ]
    publish("relations.md", sections)


if __name__ == "__main__":
    main()
