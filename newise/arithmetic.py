"""Keeps the caller's floating-point mode away from NeWise's arithmetic.

Another library may leave a thread reading tiny numbers as zero. NumPy would then drop a subnormal
weight while loading it, and the proof would be about another network.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from newise._core import StandardFloatingPoint

_P = ParamSpec("_P")
_R = TypeVar("_R")


def standard_arithmetic(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The function, and any generator that it returns, compute in the default mode of IEEE 754."""

    @wraps(function)
    def wrapped(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        with StandardFloatingPoint():
            result = function(*arguments, **keywords)
        return cast(_R, _resumed(result)) if isinstance(result, Generator) else result

    return wrapped


def _resumed(steps: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Between two items the caller has its own mode back."""
    end, advance = object(), standard_arithmetic(next)
    try:
        while (item := advance(steps, end)) is not end:
            yield item
    finally:
        steps.close()
