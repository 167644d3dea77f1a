"""Small pieces of wording that several commands share."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from newise.decimals import DOWN, UP, Direction, to_text
from newise.options import Norm

NORM_NAMES: dict[Norm, str] = {"inf": "L-infinity", "2": "L2", "1": "L1"}
ARITHMETIC_SENTENCES = {
    "real": "Arithmetic: real, with no rounding. --arithmetic float32 covers a runtime's rounding.",
    "float32": "Arithmetic: float32, in every execution of the model's operators.",
}


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def exact_text(number: Fraction) -> str:
    """As a decimal where a short one is exact, and otherwise as a fraction."""
    decimal = repr(float(number)).removesuffix(".0")
    if Fraction(decimal) == number:
        return decimal
    in_grey_levels = number.denominator in (17, 51, 85)  # Nobody knows 5/255 as 1/51.
    return f"{number * 255}/255" if in_grey_levels else str(number)


def share_text(count: int, total: int, direction: Direction) -> str:
    hundredths = 10_000 * count // total if direction == DOWN else -(-10_000 * count // total)
    return f"{hundredths / 100:.2f}% ({count:,} of {total:,})"


def distance_text(distance: float, norm: Norm) -> str:
    return f"{NORM_NAMES[norm]} distance {to_text(distance, UP)}"
