"""Checks a point against a property: in exact numbers, on what the original files compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.network import Floats, Network
from newise.proofs.confirmation import is_read_exactly, replayed, representable
from newise.proofs.outputs import output_ranges
from newise.proofs.solver.subjects import spans
from newise.properties import Bound, Case, Condition, Variable

Point: TypeAlias = tuple[Fraction, ...]
_Range: TypeAlias = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Witness:
    """A point that violates a property."""

    inputs: tuple[Fraction, ...]
    """Flat, and inside the property's box. Each is a float32, or for such a file a float16,
    wherever the box holds one and no equality asks for another number."""
    outputs: Floats
    """What onnxruntime gives there; for a Keras model, the outputs in float64."""


def witness_near(parts: Sequence[Network], case: Case, point: Floats) -> Witness | None:
    """The nearest point of the case that a runtime can read, if a clause holds there."""
    if not np.isfinite(point).all():
        return None
    halves = [np.broadcast_to(part.half_inputs, part.nodes[0].size) for part in parts]
    inputs = nearest_inputs(case, point, replace(parts[0], half_inputs=np.concatenate(halves)))
    return witness_at(parts, case, inputs)


def nearest_inputs(case: Case, point: Floats, reader: Network | None = None) -> Point:
    """Inside the case's box and the nearest alternative of each choice, where those overlap."""
    if case.choices:
        case = _within(
            case, [min(each, key=lambda a: _distance(a, point)) for each in case.choices]
        )
    lower, upper = case.inner_box
    near = representable(point, (lower[np.newaxis], upper[np.newaxis]), reader)
    for at in case.whole:
        near[at] = min(max(np.rint(point[at]), np.ceil(lower[at])), np.floor(upper[at]))
    # A range can be too narrow to hold any double, and then its middle is the witness.
    return tuple(
        Fraction(value) if holds_one else (case.lower[at] + case.upper[at]) / 2
        for at, (value, holds_one) in enumerate(zip(near.tolist(), lower <= upper, strict=True))
    )


def witness_at(parts: Sequence[Network], case: Case, inputs: Point) -> Witness | None:
    """The witness, if the case holds at exactly this point."""
    flat = np.array(inputs, np.float64)
    is_double = np.array([a == b for a, b in zip(inputs, flat.tolist(), strict=True)])
    if not _admits(case, inputs, flat, is_double):
        return None
    places = [slice(each.start, each.stop) for each in spans([p.nodes[0].size for p in parts])]
    runs = [replayed(part, flat[place]) for part, place in zip(parts, places, strict=True)]
    seen = [
        _proved_outputs(part, flat[place]) if rows is None else (rows[0], rows[0])
        for part, place, rows in zip(parts, places, runs, strict=True)
    ]
    low, high = ranges = _laid_out(seen)
    if not _any_holds(case, inputs, [ranges]):
        return None
    for at, (part, place) in enumerate(zip(parts, places, strict=True)):
        is_exact = is_double[place].all() and is_read_exactly(part, flat[place])
        # The runtime saw another point, which is part of an execution but not of the reals.
        if runs[at] is not None and not (is_exact or part.rounds):
            seen[at] = _proved_outputs(part, flat[place])
    if not _any_holds(case, inputs, [ranges, _laid_out(seen)]):
        return None
    return Witness(inputs, (low + (high - low) / 2)[: len(low) // 2])


def _laid_out(ranges: Sequence[_Range]) -> _Range:
    """Twice over, since a condition may name an output in either place that `joined` gives it."""
    low, high = (np.concatenate(ends * 2, dtype=np.float64) for ends in zip(*ranges, strict=True))
    return low, high


def _distance(alternative: Sequence[Bound], point: Floats) -> float:
    gaps = (
        (point[at] - float(end)) * (1 if is_upper else -1) for at, is_upper, end, _ in alternative
    )
    return sum(max(gap, 0.0) for gap in gaps)


def _within(case: Case, alternatives: Sequence[Sequence[Bound]]) -> Case:
    ends, opened = (
        [list(case.lower), list(case.upper)],
        [set(case.open_lower), set(case.open_upper)],
    )
    for alternative in alternatives:
        for at, is_upper, value, strict in alternative:
            if value <= ends[1][at] if is_upper else value >= ends[0][at]:
                if value != ends[is_upper][at]:
                    opened[is_upper].discard(at)
                ends[is_upper][at] = value
                if strict:
                    opened[is_upper].add(at)
    lower, upper = map(tuple, ends)
    return Case(
        lower, upper, case.clauses, frozenset(opened[0]), frozenset(opened[1]), (), case.whole
    )


def _admits(case: Case, inputs: Point, flat: Floats, is_double: NDArray[np.bool_]) -> bool:
    def meets(bound: Bound) -> bool:
        room = (bound.value - inputs[bound.at]) * (1 if bound.is_upper else -1)
        return room > 0 if bound.strict else room >= 0

    lower, upper = case.inner_box
    doubtful = np.flatnonzero(~(is_double & (lower <= flat) & (flat <= upper))).tolist()
    return (
        all(meets(Bound(at, False, case.lower[at], at in case.open_lower)) for at in doubtful)
        and all(meets(Bound(at, True, case.upper[at], at in case.open_upper)) for at in doubtful)
        and all(inputs[at].denominator == 1 for at in case.whole)
        and all(any(all(map(meets, each)) for each in choice) for choice in case.choices)
    )


def _proved_outputs(network: Network, point: Floats) -> _Range:
    # The point was rounded to doubles, so its neighbours enclose the exact one.
    box = Regions.boxes(*(np.nextafter(point[np.newaxis], way) for way in (-np.inf, np.inf)))
    low, high = output_ranges(Engine(network, "float64", device="cpu"), box, "ibp")
    return low[0], high[0]


def _any_holds(case: Case, inputs: Point, ranges: list[_Range]) -> bool:
    """Whether one clause holds for all outputs in each of these ranges."""
    return bool(np.isfinite(ranges).all()) and any(
        all(_holds(each, inputs, *ends) for each in clause for ends in ranges)
        for clause in case.clauses
    )


def _holds(condition: Condition, inputs: Point, low: Floats, high: Floats) -> bool:
    def ends(factor: Variable) -> set[Fraction]:
        at = factor.at
        return {Fraction(low[at]), Fraction(high[at])} if factor.is_output else {inputs[at]}

    terms = [w * Fraction((high if w > 0 else low)[at]) for at, w in condition.outputs]
    for monomial, weight in condition.products:
        corners = {weight}
        for factor in monomial:
            corners = {a * b for a in (min(corners), max(corners)) for b in ends(factor)}
        terms.append(max(corners))
    total = sum(terms + [weight * inputs[at] for at, weight in condition.inputs])
    return total < condition.bound if condition.strict else total <= condition.bound
