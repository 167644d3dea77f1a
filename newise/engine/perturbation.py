"""How an input may change, as the options say."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from newise.decimals import DOWN, UP, Direction
from newise.engine import checks
from newise.engine.gpu import on_host
from newise.errors import InputError
from newise.graph.digest import digest
from newise.graph.limits import LARGEST_TENSOR
from newise.graph.network import Floats, Shape
from newise.graph.normalization import per_channel
from newise.options import LIGHTING, Norm
from newise.results import Stated

ARRAY_KEYWORDS = ("per_feature", "clip_lower", "clip_upper", "directions")
NEGLIGIBLE = 2.0**-900
"""A weight below this moves nothing, but for a charge."""
_MOST_LISTED = 64


@dataclass(frozen=True, eq=False)
class Perturbation:
    """Arrays are flat, with a value for each feature. By default the region is a plain ball."""

    weights: Floats | None = None
    limits: tuple[Floats, Floats] | None = None
    """They include the clip range."""
    directions: Floats | None = None
    """[count, features]"""
    lighting: tuple[str, ...] = ()
    patch: tuple[int, int] | None = None
    layout: str | None = None
    """Of the image that a patch lies in."""

    @property
    def is_directed(self) -> bool:
        """Whether the variables are those of directions, and not of single features."""
        return self.directions is not None or bool(self.lighting)

    @property
    def is_mapped(self) -> bool:
        """Whether the radius is on other variables than the model's inputs."""
        return self.is_directed or self.weights is not None

    @staticmethod
    def of(
        shape: Shape,
        inputs: NDArray[Any],
        norm: Norm,
        clip: tuple[float, float] | None,
        options: Mapping[str, Any],
    ) -> Perturbation:
        lighting, patch = perturbations_named(options.get("perturb"))
        found = Perturbation(
            _weights(options.get("per_feature"), shape),
            _limits(shape, inputs, clip, options),
            _directions(options.get("directions"), shape),
            lighting,
            patch,
            options.get("model_layout"),
        )
        if patch is not None:
            if found.is_mapped or norm != "inf":
                raise InputError(
                    "a patch takes any values, so it goes with no norm, per_feature, directions, "
                    "brightness or contrast"
                )
            if found.limits is None or not np.isfinite(found.limits).all():
                raise InputError("a patch needs finite limits for its values, such as --clip 0 1")
        return found

    def radii(self, eps: checks.Reals | None, inputs: Shape) -> Floats | None:
        """One for each of the inputs, whose shape is [count, features]."""
        if eps is None:
            return None
        if self.patch is not None:
            raise InputError("a patch has no radius: leave out eps")
        radii, given = checks.radii(eps, inputs[0]), checks.doubles("eps", eps, UP).shape
        if 1 < inputs[0] == inputs[1] and given[-1:] == inputs[1:] and radii.min() < radii.max():
            warnings.warn(
                f"eps is read as one radius for each of the {inputs[0]} inputs; "
                "to give each feature its own, use per_feature with eps=1",
                stacklevel=5,
            )
        return radii


def stated(values: checks.Reals | None, direction: Direction = UP) -> Stated:
    """An array as a record holds it: a short list of finite values, or its shape and a digest."""
    if values is None:
        return None
    array = checks.doubles("an array", values, direction)
    is_list = len(checks.long_axes(array.shape)) < 2 and array.size <= _MOST_LISTED
    if is_list and np.isfinite(array).all():
        return tuple(array.ravel().tolist())
    return f"array {'x'.join(map(str, array.shape)) or 1} with digest {digest([array])}"


def stated_region(options: Mapping[str, Any]) -> dict[str, Any]:
    """What a record says of a region, beside its norm and clip range. All None for a ball."""
    lighting, patch = perturbations_named(options.get("perturb"))
    names = lighting if patch is None else ("patch:{}x{}".format(*patch),)
    return {
        name: stated(options.get(name), DOWN if name == "clip_lower" else UP)
        for name in ARRAY_KEYWORDS
    } | {"perturb": names or None}


def perturbations_named(
    perturb: str | Sequence[str] | None,
) -> tuple[tuple[str, ...], tuple[int, int] | None]:
    """The changes of lighting, in a fixed order, and the size of the patch."""
    if perturb is None:
        return (), None
    given = perturb if isinstance(perturb, list | tuple) else [perturb]
    names = set(" ".join(map(str, given)).lower().replace(",", " ").split()) or {""}
    patches = []
    for name in sorted(names.difference(LIGHTING)):
        if not (size := re.fullmatch(r"patch:([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", name)):
            raise InputError(
                f"perturb takes {', '.join(LIGHTING)} or a size such as patch:2x3, not {name!r:.40}"
            )
        patches.append((int(size[1]), int(size[2])))
    if patches[1:]:
        raise InputError("perturb takes one patch at a time")
    return tuple(name for name in LIGHTING if name in names), patches[0] if patches else None


def _by_feature(name: str, values: checks.Reals, shape: Shape, direction: Direction) -> Floats:
    """From one value, or one for each feature, channel or pixel."""
    array, axes = checks.doubles(name, values, direction), checks.long_axes(shape)
    given, size = checks.long_axes(array.shape), math.prod(shape)
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN")
    if _fills(given, shape):
        return array.reshape(-1)
    if len(given) < 2 and array.size in (1, *axes[:1], *axes[-1:]):
        channels = per_channel(name, range(array.size), shape).astype(np.int64)
        return np.broadcast_to(array.ravel()[channels], shape).flatten()
    if len(axes) == 3 and (given == axes[1:]) != (given == axes[:2]):
        pixels = array.reshape((1, *given) if given == axes[1:] else (*given, 1))
        return np.broadcast_to(pixels, axes).flatten()
    raise InputError(
        f"{name} has shape {array.shape}, but the model takes {shape}: give one value, "
        f"one for each channel, or all {size} in the model's order"
    )


def _fills(given: Shape, shape: Shape) -> bool:
    """Whether these long axes hold each feature once, and leave no doubt about the order."""
    axes, size = checks.long_axes(shape), math.prod(shape)
    is_square = len(axes) == 1 and given == (math.isqrt(size),) * 2
    return math.prod(given) == size and (given == axes or len(given) < 2 or is_square)


def _weights(values: checks.Reals | None, shape: Shape) -> Floats | None:
    if values is None:
        return None
    weights = _by_feature("per_feature", values, shape, UP)
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        raise InputError(
            f"per_feature must be finite and not negative, not {weights[np.argmin(usable)]}"
        )
    if weights.max() < NEGLIGIBLE:
        raise InputError("per_feature is 0 everywhere, so nothing can move")
    return weights


def _limits(
    shape: Shape, inputs: NDArray[Any], clip: tuple[float, float] | None, options: Mapping[str, Any]
) -> tuple[Floats, Floats] | None:
    lower, upper = options.get("clip_lower"), options.get("clip_upper")
    if clip is None and lower is None and upper is None:
        return None
    low, high = (np.full(math.prod(shape), end) for end in clip or (-np.inf, np.inf))
    if lower is not None:
        low = np.maximum(low, _by_feature("clip_lower", lower, shape, DOWN))
    if upper is not None:
        high = np.minimum(high, _by_feature("clip_upper", upper, shape, UP))
    for feature in np.flatnonzero(low > high):
        raise InputError(
            f"feature {feature} has the lower limit {low[feature]}, above its upper {high[feature]}"
        )
    if lower is not None or upper is not None:  # The clip range has been checked.
        rows = on_host(inputs)
        for row, feature in np.argwhere((rows < low) | (rows > high)):
            raise InputError(
                f"an input has {float(rows[row, feature])!r} as feature {feature}, "
                f"outside its limits [{low[feature]}, {high[feature]}]"
            )
    return low, high


def _directions(values: checks.Reals | None, shape: Shape) -> Floats | None:
    if values is None:
        return None
    array = checks.doubles("directions", values, UP)
    if array.size > LARGEST_TENSOR:
        raise InputError(f"directions holds more than the limit of {LARGEST_TENSOR} values")
    fits = (_fills(checks.long_axes(each), shape) for each in (array.shape, array.shape[1:]))
    if array.size and any(fits):
        array = array.reshape(-1, *shape)
    directions: Floats = checks.batch("directions", array, shape)
    if not directions.any():
        raise InputError("directions is 0 everywhere, so nothing can move")
    return directions
