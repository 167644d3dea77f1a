"""The two ways in which a check fails, and the names that every part uses."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

TINY = 2.0**-400
"""More than all that underflow can lose in one bound, for each unit of a squared size."""


class BadFileError(ValueError):
    """A file is damaged, too large, or has something that the checker does not cover."""


class RejectedError(Exception):
    """The files can be read, but the proof does not show its claim."""


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise BadFileError(complaint)


def finite_or_nothing(lower_bounds: Floats) -> Floats:
    """A lower bound that overflowed, either way, or is NaN says nothing."""
    return np.where(np.isfinite(lower_bounds), lower_bounds, -np.inf)
