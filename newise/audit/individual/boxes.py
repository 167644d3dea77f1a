"""The inputs that count as similar to a row: its tolerances, as a box cut to the stated ranges."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from newise.audit.people import People
from newise.errors import InputError
from newise.graph.network import Floats, Indices

Tolerance: TypeAlias = Mapping[str, float | Fraction | Decimal]

_EXACT_WHOLE = 2.0**51  # Sums of two whole numbers up to here, and their halves, are exact.


@dataclass(frozen=True, eq=False)
class Boxes:
    """Each belongs to one of `rows`. An integral feature takes only the whole values inside."""

    rows: Indices
    lower: Floats
    upper: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: Indices | NDArray[np.bool_]) -> Boxes:
        return Boxes(self.rows[which], self.lower[which], self.upper[which])


def without_guesses(people: People, tolerance: Tolerance) -> People:
    """The domain of a proof, which a table's accidents must not narrow.

    Only a stated range cuts a tolerance, and a fractional tolerance shows that a feature is real.
    """
    lower, upper, integral = people.lower.copy(), people.upper.copy(), people.integral.copy()
    for name, amount in tolerance.items():
        column = _column(people, name)
        _checked(name, amount)
        if column in people.guessed_ranges:
            lower[column], upper[column] = -np.inf, np.inf
        if column in people.guessed_integral and amount != math.floor(amount):
            integral[column] = False
    return replace(people, lower=lower, upper=upper, integral=integral)


def similar_inputs(people: People, tolerance: Tolerance) -> tuple[Boxes, Boxes]:
    """For each row, a box that holds all its similar inputs, and one that holds nothing else.

    Both hold the row, even if it lies outside the domain. Protected features are the row's own.
    """
    rows, features = np.arange(len(people)), people.features
    outer, inner = (Boxes(rows, features.copy(), features.copy()) for _ in range(2))
    for name, amount in tolerance.items():
        column = _column(people, name)
        nearest, values = _checked(name, amount), features[:, column]
        if amount == 0:
            continue
        least, most = people.lower[column], people.upper[column]
        if people.integral[column]:
            least, most = np.ceil(least), np.floor(most)
            steps = float(math.floor(amount))
            wide = narrow = values - steps, values + steps
        else:
            # One double further covers the rounding of the tolerance, and another that of the sum.
            above, below = math.nextafter(nearest, math.inf), math.nextafter(nearest, 0)
            with np.errstate(over="ignore"):
                wide = np.nextafter(values - above, -np.inf), np.nextafter(values + above, np.inf)
                narrow = np.nextafter(values - below, values), np.nextafter(values + below, values)
        for boxes, (low, high) in (outer, wide), (inner, narrow):
            boxes.lower[:, column] = np.minimum(values, np.maximum(low, least))
            boxes.upper[:, column] = np.maximum(values, np.minimum(high, most))
        ends = np.concatenate([values, outer.lower[:, column], outer.upper[:, column]])
        if not np.isfinite(ends).all():
            raise InputError(f"the tolerance of {name!r} is too large: give its range in a schema")
        if people.integral[column] and ((ends % 1 != 0) | (abs(ends) > _EXACT_WHOLE)).any():
            raise InputError(f"{name!r} moves in whole steps, so it needs whole values up to 2^51")
    return outer, inner


def _column(people: People, name: str) -> int:
    if name not in people.names:
        known = ", ".join(map(repr, people.names))
        raise InputError(f"a tolerance names {name!r}, which is none of the features: {known}")
    column = people.names.index(name)
    if column in people.protected:
        raise InputError(f"{name!r} is protected and takes every value, so it has no tolerance")
    if people.categorical[column]:
        raise InputError(f"{name!r} is categorical, so a tolerance on it has no meaning")
    return column


def _checked(name: str, amount: float | Fraction | Decimal) -> float:
    try:
        if math.isfinite(amount) and amount >= 0:
            return float(amount)
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise InputError(f"the tolerance of {name!r} must be a finite number, 0 or more, not {amount}")
