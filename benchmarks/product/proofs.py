"""What stored proofs cost, and whether the checker accepts them."""

from __future__ import annotations

import csv
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import newise
from benchmarks.common.cases import Case, add_case_options, chosen_cases
from benchmarks.common.measure import machine
from benchmarks.common.report import figure, publish, table

COSTS = ["median kB", "most kB", "writing s", "most s", "checking s", "most s"]


class Cost(NamedTuple):
    kilobytes: float
    writing: float
    checking: float


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_case_options(parser)
    parser.add_argument("--inputs", type=int, default=20, help="use the first so many")
    parser.add_argument("--method", default="optimized")
    parser.add_argument(
        "--instances", type=Path, help="a list with the verdicts, in place of radii"
    )
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each instance")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "proof.zip"
        if arguments.instances:
            header = ["benchmark", "unsat", "covered", "accepted", *COSTS]
            rows = list(_instances(arguments.instances, file, arguments.timeout))
        else:
            header = ["network", "radii", "accepted", "largest loss", *COSTS]
            cases = chosen_cases(arguments)
            rows = [_radii(case, file, arguments.inputs, arguments.method) for case in cases]
    publish("proofs.md", [f"{machine()}.", table(header, rows)])


def _radii(case: Case, file: Path, count: int, method: str) -> list[object]:
    inputs, costs, losses = case.inputs[:count], [], []
    results = [r for r in newise.certify(case.network, inputs, method=method) if r.radius]

    def write(result: newise.Result) -> None:
        radii = newise.write_proof(file, case.path, inputs, [result])
        losses.append(1 - radii[result.index] / result.radius)

    for result in results:
        if cost := _cost(partial(write, result), partial(newise.check, case.path, file), file):
            costs.append(cost)
    row = [case.name, len(results), len(costs), f"{max(losses, default=1):.2%}", *_cells(costs)]
    print(*row, sep="  ", file=sys.stderr)
    return row


def _instances(path: Path, file: Path, timeout: float) -> Iterator[list[object]]:
    found: dict[str, list[Cost | str | None]] = defaultdict(list)
    for each in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()):
        if each["verdict"] != "unsat":
            continue
        model, unwanted = path.parent / each["onnx"], path.parent / each["vnnlib"]
        write = partial(newise.write_proof, file, model, property=unwanted, timeout=timeout)
        try:
            cost: Cost | str | None = _cost(
                write, partial(newise.check, model, file, unwanted), file
            )
        except newise.InputError as refusal:
            cost = str(refusal)
        print(each["vnnlib"], cost, file=sys.stderr)
        found[each["benchmark"]].append(cost)
    found["all"] = [cost for costs in found.values() for cost in costs]
    for name, outcomes in found.items():
        costs = [each for each in outcomes if isinstance(each, Cost)]
        yield [name, len(outcomes), len(costs) + outcomes.count(None), len(costs), *_cells(costs)]


def _cost(write: Callable[[], object], check: Callable[[], object], file: Path) -> Cost | None:
    began = time.monotonic()
    try:
        write()
    except newise.NoProofError:
        return None
    written = time.monotonic()
    check()
    return Cost(file.stat().st_size / 1000, written - began, time.monotonic() - written)


def _cells(costs: list[Cost]) -> list[str]:
    return [figure(pick(each)) for each in zip(*costs, strict=True) for pick in (median, max)]


if __name__ == "__main__":
    main()
