"""Checks what callers pass, and turns it into the forms that the rest of the package uses."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.decimals import UP, Direction, to_double
from newise.engine.gpu import on_host, widens_exactly
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Shape
from newise.options import METHODS, NEAREST_METHODS, NORMS, Method, Norm

Choice = TypeVar("Choice", bound=str)
Reals: TypeAlias = ArrayLike | Fraction | Decimal | Sequence[float | Fraction | Decimal]


def choice(name: str, value: object, choices: Sequence[Choice]) -> Choice:
    for candidate in choices:
        if isinstance(value, str) and value.lower() == candidate:
            return candidate
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def method_names(names: str | Sequence[str]) -> tuple[Method, ...]:
    several = names if isinstance(names, list | tuple) and names else [names]
    for name in several:
        if nearest := NEAREST_METHODS.get(re.sub("[-_ ]", "", str(name).lower())):
            raise InputError(f"there is no method {name!r}; the nearest to it is {nearest!r}")
    return tuple(dict.fromkeys(choice("method", name, METHODS) for name in several))


def norm_named(value: str | float) -> Norm:
    return choice("norm", f"{value:g}" if isinstance(value, numbers.Real) else value, NORMS)


def numeric(name: str, values: ArrayLike) -> NDArray[Any]:
    array = _array(name, values)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _array(name: str, values: Any) -> NDArray[Any]:
    try:
        # NumPy cannot read a PyTorch tensor that requires gradients, or that is on a GPU.
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else on_host(values))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


def exact_values(name: str, values: Reals) -> list[Fraction]:
    """What floats, whole numbers, Fractions or Decimals stand for, as a flat list."""
    if isinstance(values, list | tuple):  # NumPy would round these to one type.
        return [exact for item in values for exact in exact_values(name, item)]
    items = [values] if isinstance(values, float) else _array(name, values).ravel().tolist()
    try:
        return [Fraction(*item.as_integer_ratio()) for item in items]
    except (AttributeError, ValueError, OverflowError):
        raise InputError(f"{name} must hold finite real numbers, not {values!r}") from None


def batch(name: str, values: ArrayLike, shape: Shape) -> NDArray[Any]:
    """One input or many as [count, elements]. Only axes of length 1 may be added or left out.

    A CuPy array stays on its device.
    """
    array: Any = values
    if not widens_exactly(array):
        array = numeric(name, values)
    if long_axes(array.shape) == long_axes(shape):
        array = array[np.newaxis]
    elif array.ndim == 0 or long_axes(array.shape[1:]) != long_axes(shape):
        wanted = f"{shape}, or (count, {', '.join(map(str, shape))}) for several"
        hint = _shape_hint(array.shape, shape)
        raise InputError(f"{name} has shape {array.shape}, but the model takes {wanted}{hint}")
    if len(array) == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    rows: NDArray[Any] = array.reshape(len(array), -1)
    check_values(name, rows)
    return rows


def check_values(name: str, rows: NDArray[Any], start: int = 0) -> None:
    """Refuses rows that are not exactly points of float64. They are numbered from `start`."""
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(rows.min(axis=1)) & np.isfinite(rows.max(axis=1))
    if not finite.all():
        first = start + int(np.argmin(finite))
        raise InputError(f"{name} holds NaN or infinity, first in number {first}")
    # A proof about a rounded copy would be about other points.
    if rows.dtype.itemsize >= 8 and rows.dtype != np.float64:
        with np.errstate(all="ignore"):
            exact = (rows.astype(np.float64).astype(rows.dtype) == rows).all()
        if not exact:
            raise InputError(f"{name} holds {rows.dtype} values that float64 cannot represent")


def _shape_hint(given: Shape, shape: Shape) -> str:
    want = long_axes(shape)
    for have in (long_axes(given), long_axes(given[1:])):
        if math.prod(have) != math.prod(want):
            continue
        if len(have) == 3 and want == (have[2], *have[:2]):
            return "; if its channels are last (NHWC), transpose it: np.moveaxis(x, -1, -3)"
        if len(have) == 3 and want == (*have[1:], have[0]):
            return "; if its channels are first (NCHW), transpose it: np.moveaxis(x, -3, -1)"
        if sorted(have) == sorted(want):
            return "; the axes are in another order, so transpose them"
        return "; the sizes agree, so reshape it if its values are in the model's order"
    return ""


def one_each(name: str, values: ArrayLike, count: int) -> NDArray[Any]:
    array = numeric(name, values)
    if (array.size != count and array.ndim > 0) or len(long_axes(array.shape)) > 1:
        raise InputError(
            f"{name} needs one value for each input: got shape {array.shape} for {count}"
        )
    return np.broadcast_to(array.reshape(-1), count)


def doubles(name: str, values: Reals, direction: Direction) -> Floats:
    """Fractions and Decimals that no double equals are rounded in this direction."""
    given = _array(name, values)
    if given.dtype == object:
        rounded = [to_double(exact, direction) for exact in exact_values(name, given)]
        given = np.reshape(rounded, given.shape)
    return numeric(name, given).astype(np.float64)


def radii(eps: Reals, count: int, direction: Direction = UP) -> Floats:
    """A radius that no double equals is rounded: up for a proof, and down for an attack."""
    values = one_each("eps", doubles("eps", eps, direction), count).copy()
    usable = np.isfinite(values) & (values >= 0)
    if not usable.all():
        raise InputError(f"eps must be finite and not negative, not {values[np.argmin(usable)]}")
    return values


def classes(name: str, values: ArrayLike, count: int, outputs: int) -> Indices:
    array = one_each(name, values, count)
    usable = np.isin(array, np.arange(outputs))
    if not usable.all():
        raise InputError(
            f"{name} must be a class from 0 to {outputs - 1}, not {array[np.argmin(usable)]}"
        )
    return array.astype(np.int64)


def clip_range(clip: Sequence[float] | None, inputs: NDArray[Any]) -> tuple[float, float] | None:
    if clip is None:
        return None
    ends = numeric("clip", clip).astype(np.float64)
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise InputError(f"clip must be a low value and a high one, not {clip}")
    low, high = float(ends[0]), float(ends[1])
    least, most = float(inputs.min()), float(inputs.max())
    if least < low or most > high:
        raise InputError(
            f"the inputs run from {least!r} to {most!r}, outside the clip range [{low}, {high}]"
        )
    return low, high


def thread_count(threads: int | None) -> int:
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    return whole_number("threads", threads, 1, 4096)


def seconds(name: str, value: float | None) -> float:
    """None is no limit."""
    if value is None:
        return math.inf
    if not isinstance(value, numbers.Real) or not 0 <= value <= 1e9:
        raise InputError(f"{name} must be a number of seconds from 0 to 1e9, not {value!r}")
    return float(value)


def whole_number(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def memory_limit(limit: int | str | None) -> int | None:
    """Bytes, from a count or from text such as "512M" or "1.5GB"."""
    if limit is None:
        return None
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *([KMGT]?)(?:I?B)?", str(limit).strip().upper())
    size = float(found[1]) * 1024 ** " KMGT".index(found[2] or " ") if found else 0
    if size < 1:
        raise InputError(f"the memory limit must be a size such as 512M or 2G, not {limit!r}")
    return math.floor(min(size, 2**62))


def long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
