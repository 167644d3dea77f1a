"""Exact numbers to doubles and back, always rounding to the side that keeps a claim true."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import cache
from typing import Final, Literal, TypeAlias

Direction: TypeAlias = Literal["ROUND_FLOOR", "ROUND_CEILING"]
DOWN: Final[Direction] = ROUND_FLOOR
UP: Final[Direction] = ROUND_CEILING

TABLE_DIGITS = 6
ROUND_TRIP_DIGITS = 18
"""Cutting here moves a number by under 1e-17 of itself, less than half the gap between doubles."""


def to_double(exact: Fraction, direction: Direction) -> float:
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    if direction == UP:
        return nearest if nearest >= exact else math.nextafter(nearest, math.inf)
    return nearest if nearest <= exact else math.nextafter(nearest, -math.inf)


def enclosures(values: Iterable[Fraction]) -> list[float]:
    """Each value rounded down and then up, as by `to_double`, but several times faster."""
    doubles: list[float] = []
    for value in values:
        try:
            top, bottom = value.as_integer_ratio()
            nearest = top / bottom
        except (AttributeError, OverflowError, ValueError):  # NumPy's integers, or not finite
            doubles += to_double(value, DOWN), to_double(value, UP)
            continue
        near_top, near_bottom = nearest.as_integer_ratio()
        if not (excess := near_top * bottom - top * near_bottom):
            doubles += nearest, nearest
        elif excess > 0:
            doubles += math.nextafter(nearest, -math.inf), nearest
        else:
            doubles += nearest, math.nextafter(nearest, math.inf)
    return doubles


def fraction(top: int, bottom: int) -> Fraction:
    """For `bottom` > 0. It fills the slots itself, since the constructor's checks take longer."""
    value, common = object.__new__(Fraction), math.gcd(top, bottom)
    value._numerator, value._denominator = top // common, bottom // common  # type: ignore[attr-defined]
    return value


def to_text(value: float, direction: Direction, digits: int = TABLE_DIGITS) -> str:
    """At most `digits` significant digits, and never on the other side of `value`."""
    if not math.isfinite(value):
        return str(value)
    cut = _context(digits, direction).normalize(Decimal(value))
    return format(cut, "f" if -5 <= cut.adjusted() < digits else "e")


def to_decimal(value: float, direction: Direction) -> Decimal:
    """A decimal that reads back as this very double, and is still a bound if read exactly."""
    exact, shortest = Decimal(value), Decimal(repr(float(value)))
    if not exact.is_finite() or (shortest >= exact if direction == UP else shortest <= exact):
        return shortest
    return _context(ROUND_TRIP_DIGITS, direction).plus(exact)


@cache
def _context(digits: int, direction: Direction) -> Context:
    return Context(prec=digits, rounding=direction)
