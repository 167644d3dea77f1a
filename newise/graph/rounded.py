"""Arithmetic on a model's constants that keeps a rigorous bound on its own rounding error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.graph.network import ROUNDOFF, Floats, Shape

# An error bound is itself computed in float64, from under ten operations on non-negative numbers.
# The factor covers their rounding and the term their underflow.
_INFLATION = 1 + 32 * ROUNDOFF
_UNDERFLOW = 2.0**-1022
LARGEST_WEIGHT_ERROR = 2.0**-20


@dataclass(frozen=True, eq=False)
class Constant:
    """An array of reals, each within `error` of `value`. Operators broadcast as in NumPy.

    An undefined result, such as a quotient by zero, has a value or error that is not finite.
    """

    value: Floats
    error: Floats

    @staticmethod
    def of(numbers: ArrayLike | Constant) -> Constant:
        """Take stored numbers as exact."""
        if isinstance(numbers, Constant):
            return numbers
        stored = np.asarray(numbers)
        with np.errstate(invalid="ignore"):
            value = stored.astype(np.float64)
        if stored.dtype.kind in "iu":
            return Constant(value, np.where(abs(value) < 2.0**53, 0.0, ROUNDOFF * abs(value)))
        return Constant(value, np.zeros(value.shape))

    @staticmethod
    def nearest_to(numbers: Sequence[float | Fraction]) -> Constant:
        """Take numbers that float64 may not hold."""
        doubles = [float(number) for number in numbers]
        exact = np.array([a == b for a, b in zip(doubles, numbers, strict=True)])
        return _rounded(np.array(doubles), ROUNDOFF * np.abs(doubles), exact)

    @staticmethod
    def beside(doubles: Floats) -> Constant:
        """Take whichever numbers were rounded to these, in either direction. Zero is exact."""
        exact = (doubles == 0) | np.isinf(doubles)
        return _rounded(doubles, 2 * ROUNDOFF * abs(doubles), exact)

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def rearranged(self, move: Callable[[Floats], Floats]) -> Constant:
        """Apply a function that only moves, repeats or drops elements, or inserts zeros."""
        return Constant(move(self.value), move(self.error))

    def reshape(self, shape: Shape) -> Constant:
        return self.rearranged(lambda array: array.reshape(shape))

    def broadcast_to(self, shape: Shape) -> Constant:
        return self.rearranged(lambda array: np.broadcast_to(array, shape))

    def is_exactly(self, number: float) -> bool:
        return bool((self.value == number).all() and not self.error.any())

    def is_single(self) -> bool:
        """Whether every element is exactly a float32 number."""
        with np.errstate(over="ignore"):
            return bool(_is_single(self.value).all() and not self.error.any())

    def relative_error(self) -> float:
        """The largest error / |value|, rounded up: infinite if a stored zero is uncertain."""
        if not self.error.any():
            return 0.0
        uncertain = self.error != 0
        with np.errstate(all="ignore"):
            ratios = self.error[uncertain] / abs(self.value[uncertain])
            return float(ratios.max() * _INFLATION + _UNDERFLOW)

    def is_precise(self) -> bool:
        """Whether it can be a weight, whose error is relative. A computed zero cannot."""
        return self.relative_error() <= LARGEST_WEIGHT_ERROR

    def __neg__(self) -> Constant:
        return Constant(-self.value, self.error)

    def __sub__(self, other: Constant) -> Constant:
        return self + -other

    def __add__(self, other: Constant) -> Constant:
        a, b = self.value, other.value
        with np.errstate(all="ignore"):
            total = a + b
            # Knuth's two-sum gives the rounding error exactly.
            part = total - a
            error = abs((a - (total - part)) + (b - part)) + self.error + other.error
            return _rounded(total, error, exact=error == 0)

    def __mul__(self, other: Constant) -> Constant:
        a, b = self.value, other.value
        with np.errstate(all="ignore"):
            product = a * b
            inherited = abs(a) * other.error + abs(b) * self.error + self.error * other.error
            fits = (_is_single(a) & _is_single(b)) | (abs(a) == 1) | (abs(b) == 1)
            exact = fits & (self.error == 0) & (other.error == 0)
            exact = exact | self._is_zero() | other._is_zero()
            return _rounded(product, ROUNDOFF * abs(product) + inherited, exact)

    def __matmul__(self, other: Constant) -> Constant:
        a, b = self.value, other.value
        with np.errstate(all="ignore"):
            # Twice the error of so long a sum, which also covers these sums of errors.
            rounding = 2 * (a.shape[-1] + 2) * ROUNDOFF
            inherited = abs(a) @ other.error + self.error @ (abs(b) + other.error)
            error = rounding * (abs(a) @ abs(b)) + (1 + rounding) * inherited
            exact = (1.0 - self._is_zero()) @ (1.0 - other._is_zero()) == 0
            return _rounded(a @ b, error + 3 * a.shape[-1] * _UNDERFLOW, exact)

    def __truediv__(self, other: Constant) -> Constant:
        a, b = self.value, other.value
        with np.errstate(all="ignore"):
            quotient = a / b
            spread = self.error + abs(quotient) * other.error + _UNDERFLOW
            error = ROUNDOFF * abs(quotient) + spread / (abs(b) - other.error)
            fits = _is_single(quotient) & _is_single(b) & (quotient * b == a)
            exact = (fits & (self.error == 0) & (other.error == 0)) | self._is_zero()
            defined = np.isfinite(b) & (2 * other.error < abs(b))
            return _rounded(np.where(defined, quotient, np.nan), error, exact)

    def sqrt(self) -> Constant:
        with np.errstate(all="ignore"):
            root = np.sqrt(np.where(self.error <= self.value, self.value, np.nan))
            # |√t − √v| = |t − v| / (√t + √v) ≤ |t − v| / √v.
            error = ROUNDOFF * root + self.error / root
            exact = _is_single(root) & (root * root == self.value) & (self.error == 0)
            return _rounded(root, error, exact)

    def _is_zero(self) -> NDArray[np.bool_]:
        return np.asarray((self.value == 0) & (self.error == 0))


def _is_single(value: Floats) -> NDArray[np.bool_]:
    """Which elements are float32 numbers. The float64 product of two such numbers is exact."""
    return np.asarray(value.astype(np.float32) == value)


def _rounded(value: Floats, error: Floats, exact: NDArray[Any]) -> Constant:
    return Constant(np.asarray(value), np.where(exact, 0.0, error * _INFLATION + _UNDERFLOW))
