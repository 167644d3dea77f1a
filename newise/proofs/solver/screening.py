"""Drops the clauses that can be ruled out before any search.

Ranges do that for two kinds. The core carries each condition back through every output, so with one
for each class its time grows with their square, and that of the ranges does not. And the core never
refutes a strict comparison whose sides can be equal, which takes exact numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from newise.engine import Engine
from newise.engine.budget import Budget, OutOfTimeError
from newise.engine.regions import Regions
from newise.engine.settings import Computation
from newise.graph.exact_ranges import exact_ranges
from newise.graph.network import Network
from newise.proofs.solver.conditions import outward_boxes
from newise.properties import Case, Clause, Condition
from newise.properties.programs import maximum

_MANY_CONDITIONS = 2048  # Fewer cost less than the further pass through the network may.
_MOST_PASSES = 64  # for strict comparisons. More cases share one, over a box around them all.
_MOST_ROWS, _MOST_WORK = 256, 20_000  # in looking for one clause's contradiction

_Ranges = tuple[list[float], list[float]]


def screened(
    network: Network, cases: Sequence[Case], computation: Computation, budget: Budget
) -> list[Case]:
    """Cases that hold at the same points as these. None of them may be empty."""
    # On a copy, with which the core's weights are freed before the proof needs room.
    engine = cache(lambda: computation.engine(replace(network)).within(budget))
    contradicts_itself = cache(_contradicts_itself)

    @cache
    def shared_ranges() -> _Ranges:
        lower, upper = np.array([case.outer_box for case in cases]).swapaxes(0, 1)
        around = lower.min(axis=0, keepdims=True), upper.max(axis=0, keepdims=True)
        return _output_ranges(engine(), Regions.boxes(*around), exactly=True)

    def screen(case: Case) -> Case:
        is_long = sum(map(len, case.clauses)) >= _MANY_CONDITIONS
        is_strict = bool(case.open_lower or case.open_upper) or any(
            each.strict for clause in case.clauses for each in clause
        )
        if not (is_long or is_strict):
            return case
        try:
            budget.check()
            if is_long or len(cases) <= _MOST_PASSES:
                ranges = _output_ranges(engine(), outward_boxes([case]), is_strict)
            else:
                ranges = shared_ranges()
        except OutOfTimeError:
            return case
        if not np.isfinite(ranges).all():  # The network may be undefined.
            return case
        never_holds = cache(lambda condition: _never_holds(condition, case, *ranges))
        possible = (
            clause
            for clause in case.clauses
            if not any(map(never_holds, clause))
            and not (is_strict and budget.seconds_left and contradicts_itself(clause))
        )
        return replace(case, clauses=tuple(possible))

    return [case for case in map(screen, cases) if case.clauses]


def _output_ranges(engine: Engine, box: Regions, exactly: bool) -> _Ranges:
    found = engine.bound(box, "verinet", ranges="every_node" if exactly else "output")
    lower, upper, size = found.lower[0], found.upper[0], engine.network.output_size
    if exactly and np.isfinite([lower, upper]).all():
        assert box.limits is not None
        ends = box.limits[0][0], box.limits[1][0]
        lower, upper = exact_ranges(engine.network, ends, (lower, upper))
    return lower[-size:].tolist(), upper[-size:].tolist()


def _never_holds(condition: Condition, case: Case, low: list[float], high: list[float]) -> bool:
    if condition.products:
        return False
    least = sum(w * Fraction((low if w > 0 else high)[at]) for at, w in condition.outputs)
    is_reached = not condition.strict
    for at, weight in condition.inputs:
        least += weight * (case.lower if weight > 0 else case.upper)[at]
        is_reached &= not weight or at not in (case.open_lower if weight > 0 else case.open_upper)
    return least > condition.bound if is_reached else least >= condition.bound


def _contradicts_itself(clause: Clause) -> bool:
    """Whether no numbers at all meet it, as with y₀ < y₁ ≤ y₂ ≤ y₀."""
    rows = [
        {
            (kind, at): w
            for kind, part in enumerate((c.inputs, c.outputs, c.products))
            for at, w in part
            if w
        }
        for c in clause
    ]
    # A row can always be met by a variable that no row pulls the other way.
    signs = {(name, weight > 0) for terms in rows for name, weight in terms.items()}
    kept = [
        ({**terms, "spare": Fraction(each.strict)}, each.bound)
        for terms, each in zip(rows, clause, strict=True)
        if all((name, weight < 0) in signs for name, weight in terms.items())
    ]
    is_worth_solving = len(kept) <= _MOST_ROWS and any(terms["spare"] for terms, _ in kept)
    return is_worth_solving and maximum({"spare": Fraction(1)}, kept, _MOST_WORK) <= 0
