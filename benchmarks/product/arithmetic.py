"""How much of the default method's radius a proof about float32 arithmetic costs."""

from __future__ import annotations

import argparse
import time

import numpy as np

import newise
from benchmarks.common.cases import Case, add_case_options, chosen_cases
from benchmarks.common.report import figure, publish, table
from newise.graph.network import Convolution, Dense, Floats
from newise.options import ARITHMETICS


def radii(case: Case, count: int, arithmetic: str, threads: int) -> tuple[Floats, float]:
    """With the seconds that they took."""
    began = time.perf_counter()
    inputs = case.inputs[:count]
    results = newise.certify(case.network, inputs, arithmetic=arithmetic, threads=threads)
    return np.array([result.radius for result in results]), time.perf_counter() - began


def row(case: Case, arguments: argparse.Namespace) -> list[object]:
    for arithmetic in ARITHMETICS:  # Loading modules and preparing a network are not timed.
        radii(case, 1, arithmetic, arguments.threads)
    (real, before), (single, after) = (
        radii(case, arguments.inputs, arithmetic, arguments.threads) for arithmetic in ARITHMETICS
    )
    layers = (node.operation for node in case.network.nodes)
    longest = max(each.weight[0].size for each in layers if isinstance(each, Dense | Convolution))
    costs = 1 - single.mean() / real.mean(), (1 - single / real).max()
    shares = (f"{100 * cost:.2f}%" for cost in costs)
    return [case.name, len(real), f"{longest:,}", *shares, figure(after / before, "×")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_options(parser)
    parser.add_argument("--inputs", type=int, default=10)
    arguments = parser.parse_args()
    header = "Network", "Inputs", "Longest sum", "Cost in mean radius", "Worst input", "Time"
    rows = [row(case, arguments) for case in chosen_cases(arguments)]
    publish("arithmetic.md", [table(header, rows)])


if __name__ == "__main__":
    main()
