"""`variables`: the symbolic inputs that a claim is about."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.properties.arrays import Expression, each, exact
from newise.properties.symbols import End, Free, Symbol

MOST_VARIABLES = 2**20
LARGEST_GROUP = 500


@standard_arithmetic
def variables(
    lower: ArrayLike | Fraction,
    upper: ArrayLike | Fraction,
    *,
    shape: int | tuple[int, ...] | None = None,
    whole: ArrayLike = False,
    one_hot: Iterable[ArrayLike] = (),
) -> Expression:
    """An array of unknown numbers, each between its ends, which are broadcast to `shape`.

    `whole` marks those that take only whole numbers: all, a mask, or flat positions. In each group
    of flat positions in `one_hot`, exactly one is 1 and the others are 0.
    """
    ends = np.asarray(lower, object), np.asarray(upper, object)
    try:
        shape = np.broadcast_shapes(*([end.shape for end in ends] if shape is None else [shape]))
        lowers, uppers = (np.broadcast_to(end, shape) for end in ends)
    except (TypeError, ValueError):
        wanted = "each other" if shape is None else f"shape={shape}"
        shapes = " and ".join(str(list(end.shape)) for end in ends)
        raise InputError(f"the shapes of lower and upper, {shapes}, do not fit {wanted}") from None
    if lowers.size > MOST_VARIABLES:
        raise InputError(f"there are more variables than the limit of {MOST_VARIABLES:,}")
    wholes = set(_positions("whole", whole, shape))
    frees = [
        _free(f"variable {at} of {lowers.size}", _end(low), _end(high), at in wholes)
        for at, (low, high) in enumerate(zip(lowers.flat, uppers.flat, strict=True))
    ]
    symbols = list(map(Symbol.of, frees))
    for group in one_hot:
        if np.ndim(group) == 0:
            raise InputError("one_hot must be a list of groups, such as [[0, 1, 2]]")
        members = _positions("one_hot", group, shape)
        _join([frees[at] for at in members], tuple(symbols[at] for at in members))
    return Expression(each(lambda at: symbols[at].alone, np.arange(len(frees)).reshape(shape)))


def _end(value: Any) -> End:
    return float(value) if value in (math.inf, -math.inf) else exact(value)


def _free(name: str, lower: End, upper: End, whole: bool) -> Free:
    low, high = lower, upper
    if whole:
        low = low if isinstance(low, float) else Fraction(math.ceil(low))
        high = high if isinstance(high, float) else Fraction(math.floor(high))
    example = min(max(Fraction(0), low), high)
    if low > high or isinstance(example, float):
        kind = "whole number" if whole else "number"
        raise InputError(f"{name} is empty: no {kind} lies from {float(lower)} to {float(upper)}")
    return Free(name, low, high, whole, example)


def _positions(name: str, chosen: ArrayLike, shape: tuple[int, ...]) -> list[int]:
    """Flat, from a mask or from positions, which may count from the end."""
    array, size = np.asarray(chosen), math.prod(shape)
    try:
        if array.dtype == bool:
            array = np.flatnonzero(np.broadcast_to(array, shape))
        positions: list[int] = np.arange(size)[array.ravel() if array.size else []].tolist()
    except (IndexError, ValueError):
        raise InputError(
            f"{name} must be a boolean mask of shape {list(shape)}, or positions below {size}"
        ) from None
    if len(set(positions)) < len(positions):
        raise InputError(f"{name} repeats a position; a mask must be of True and False")
    return positions


def _join(members: list[Free], group: tuple[Symbol, ...]) -> None:
    if len(members) > LARGEST_GROUP:
        raise InputError(f"a one-hot group is larger than the limit of {LARGEST_GROUP}")
    if shared := [each.name for each in members if each.group]:
        raise InputError(f"{shared[0]} is in two one-hot groups")
    forced = [each for each in members if not each.lower <= 0 <= each.upper]
    hot = next((each for each in forced or members if each.lower <= 1 <= each.upper), None)
    if hot is None or len(forced) > 1:
        raise InputError("the ranges of a one-hot group must let one member be 1 and the others 0")
    for member in members:
        member.group, member.example = group, Fraction(member is hot)
        member.lower, member.upper = max(member.lower, Fraction(0)), min(member.upper, Fraction(1))
