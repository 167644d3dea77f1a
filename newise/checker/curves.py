"""The activations. Of each curve f, a proof needs only the least of a·f(z) − m·z over a range.

`least` allows for the error in f. Its caller pays for rounding the two products.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .basics import Floats

CURVE_ERROR = 2.0**-36
"""Bounds the absolute error of each value and slope below. u stands for 2⁻⁵³."""


def _decay(x: Floats) -> Floats:
    """exp(−x) for x ≥ 0, as exp(x / 1024) to the power −1024.

    No term of the series is negative, so with its tail of under u it is within 28 u of itself.
    Ten squarings make that under 2⁻³⁸. Beyond 64, exp(−x) is below 2⁻⁹².
    """
    y, series = np.minimum(x, 64) / 1024, np.ones_like(x)
    for n in range(8, 0, -1):
        series = 1 + series * y / n
    for _ in range(10):
        series = series * series
    return 1 / series


def _tanh(z: Floats) -> tuple[Floats, Floats]:
    """A relative error in the decay moves the value by at most half as much, and the slope too."""
    decay = _decay(2 * abs(z))
    return np.sign(z) * (1 - decay) / (1 + decay), 4 * decay / (1 + decay) ** 2


def _sigmoid(z: Floats) -> tuple[Floats, Floats]:
    value, slope = _tanh(z / 2)
    return (1 + value) / 2, slope / 4


def _arctan(z: Floats) -> tuple[Floats, Floats]:
    """Three halvings of the angle leave |t| < 0.2, each within 5 u of itself.

    The series t − t³/3 + … alternates, so its tail is under u. Beyond 2⁶⁰ the curve is flat to u.
    """
    t, series = np.clip(z, -(2.0**60), 2.0**60), np.zeros_like(z)
    for _ in range(3):
        t = t / (1 + np.sqrt(1 + t * t))
    for n in range(23, 0, -2):
        series = 1 / n - series * t * t
    return 8 * t * series, 1 / (1 + z * z)


@dataclass(frozen=True)
class SCurve:
    """Convex below zero, and concave above it."""

    at: Callable[[Floats], tuple[Floats, Floats]]
    """The value and the slope."""
    distance: Callable[[Floats], Floats]
    """About how far from zero the curve has a slope. Any answer is sound."""

    def least(self, a: Floats, m: Floats, lower: Floats, upper: Floats) -> Floats:
        # Where it is concave it is least at an end or at zero. Elsewhere it is above any tangent.
        ends = np.minimum(a * self.at(lower)[0] - m * lower, a * self.at(upper)[0] - m * upper)
        first = np.where(a >= 0, lower, np.maximum(lower, 0))
        last = np.where(a >= 0, np.minimum(upper, 0), upper)
        guess = np.nan_to_num(self.distance(np.maximum(m / a, 1e-30)))
        touch = np.clip(np.where(a >= 0, -guess, guess), first, last)
        value, slope = self.at(touch)
        tilt = a * slope - m
        tangent = a * value - m * touch + np.minimum(tilt * (first - touch), tilt * (last - touch))
        least = np.where(first <= last, np.minimum(ends, tangent), ends)
        return least - CURVE_ERROR * abs(a) * (1 + (upper - lower))

    def knots(self, lower: Floats, upper: Floats, pieces: int) -> Floats:
        return lower + (upper - lower) * np.linspace(0, 1, pieces + 1)[1:-1]

    def value(self, z: Floats) -> Floats:
        return self.at(z)[0]


@dataclass(frozen=True, eq=False)
class Hinge:
    """max(z, bend); or with a leak, z above zero and leak × z below it."""

    leak: float = 0.0
    bend: Floats | float = 0.0

    def least(self, a: Floats, m: Floats, lower: Floats, upper: Floats) -> Floats:
        points = lower, np.clip(self.bend, lower, upper), upper
        first, middle, last = (a * self.value(z) - m * z for z in points)
        return np.minimum(np.minimum(first, middle), last)

    def knots(self, lower: Floats, upper: Floats, pieces: int) -> Floats:
        return np.clip(self.bend, lower, upper)

    def value(self, z: Floats) -> Floats:
        return np.where(z >= self.bend, z, self.leak * z if self.leak else self.bend)


Curve: TypeAlias = SCurve | Hinge

S_CURVES = {
    "Tanh": SCurve(_tanh, lambda slope: np.arccosh(slope**-0.5)),
    "Sigmoid": SCurve(_sigmoid, lambda slope: 2 * np.arccosh((4 * slope) ** -0.5)),
    "Atan": SCurve(_arctan, lambda slope: np.sqrt(1 / slope - 1)),
}
