"""How near a brightness radius comes to the attack's, and how soon."""

from __future__ import annotations

import time
from argparse import ArgumentParser
from collections.abc import Iterable
from itertools import product

import numpy as np

import newise
from benchmarks.common.cases import Case, add_case_options, chosen_cases
from benchmarks.common.measure import machine
from benchmarks.common.report import figure, publish, table

COLUMNS = [
    *("Network", "clip", "method", "mean radius", "largest gap"),
    *("mean CPU s", "longest s"),
]


def brightness(cases: Iterable[Case], inputs: int = 20, threads: int = 2) -> str:
    """A table. The gap is the share of the attack's radius that is not proved."""
    rows = []
    for case, clip, timeout in product(cases, (None, (0, 1)), (None, 5)):
        began = time.process_time()
        results = newise.certify(
            case.network,
            case.inputs[:inputs],
            perturb="brightness",
            clip=clip,
            attack=True,
            timeout=timeout,
            threads=threads,
        )
        seconds = (time.process_time() - began) / len(results)
        # A capped search holds at every brightness that was tried, so no attack can succeed.
        open_ = [each for each in results if not each.capped]
        gaps = [1 - each.radius / (each.attack_radius or np.inf) for each in open_]
        rows.append(
            [
                case.name,
                "none" if clip is None else "0 to 1",
                "default" if timeout is None else f"--timeout {timeout}",
                figure(float(np.mean([each.radius for each in open_]))),
                f"{max(gaps, default=0):.3%}",
                figure(seconds),
                figure(max(each.seconds for each in results)),
            ]
        )
    return table(COLUMNS, rows)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_case_options(parser)
    parser.add_argument("--inputs", type=int, default=20, help="use the first so many")
    arguments = parser.parse_args()
    found = brightness(chosen_cases(arguments), arguments.inputs, arguments.threads)
    terms = f"{machine()}, {arguments.threads} threads, {arguments.inputs} inputs."
    publish("brightness.md", [terms, found])


if __name__ == "__main__":
    main()
