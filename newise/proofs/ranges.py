"""`extremes`: brackets the least and the largest value of an expression written in Python."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.engine.budget import Budget
from newise.engine.settings import Options
from newise.errors import InputError
from newise.graph.network import Floats
from newise.proofs.proving import outputs_at
from newise.proofs.solver.extremes import largest
from newise.properties.arrays import each, polynomials_of
from newise.properties.formulas import arithmetic
from newise.properties.lowering import Lowering
from newise.properties.symbols import Point


@dataclass(frozen=True, eq=False)
class Extremes:
    """Every value lies from `lower` to `upper`. Some point gives `least`, and some `largest`."""

    lower: Floats
    least: Floats
    largest: Floats
    upper: Floats
    _points: tuple[list[Point | None], list[Point | None]] = field(repr=False)

    def where_least(self, expression: Any) -> Floats:
        """The values of any expression, at the point that gives each element of `least`."""
        return self._values(self._points[0], expression)

    def where_largest(self, expression: Any) -> Floats:
        return self._values(self._points[1], expression)

    @standard_arithmetic
    def _values(self, points: list[Point | None], expression: Any) -> Floats:
        items = polynomials_of(expression)
        rows = [each(p.value, items) if p else np.full(items.shape, np.nan) for p in points]
        values: Floats = np.array(rows, np.float64).reshape(self.lower.shape + items.shape)[()]
        return values


@standard_arithmetic
def extremes(
    expression: Any,
    *,
    given: Any = None,
    timeout: float | None = None,
    precision: str = "float32",
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Extremes:
    """For each element, wherever `given` holds. A `timeout` is spent on narrowing the brackets."""
    budget, items = Budget.of(timeout), polynomials_of(expression)
    options = Options(precision=precision, threads=threads, max_memory=max_memory)
    if not (rising := items.ravel().tolist()):
        raise InputError("the expression is empty")
    lowering = Lowering.of(True, given, rising)
    goals = [
        *(lowering.goal(arithmetic("-", [one])) for one in rising),
        *map(lowering.goal, rising),
    ]
    found = largest(lowering.networks, lowering.region(), goals, budget, options)
    proved = np.reshape([one.bound for one in found], (2, *items.shape))
    if np.isneginf(proved).any():
        raise InputError("no values of the variables meet `given`, so there are no extremes")
    attained = np.reshape([one.attained for one in found], (2, *items.shape))
    attained[np.isneginf(attained)] = np.nan
    points = [
        None if one.point is None else lowering.point(list(map(Fraction, one.point)), outputs_at)
        for one in found
    ]
    sides = points[: items.size], points[items.size :]
    return Extremes(-proved[0], -attained[0], attained[1], proved[1], sides)
