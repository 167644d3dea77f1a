"""Puts an input normalisation in front of a network, so that radii stay in the raw units."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from newise.errors import InputError
from newise.graph.builder import Builder
from newise.graph.execution import charged
from newise.graph.front import preceded
from newise.graph.network import Floats, Network, Shape
from newise.graph.rounded import Constant


def normalized(
    network: Network, mean: Sequence[float | Fraction], std: Sequence[float | Fraction]
) -> Network:
    """The network applied to (x − mean) / std. Each has one value, or one per channel."""
    centre = per_channel("mean", mean, network.input_shape)
    spread = per_channel("std", std, network.input_shape)
    if centre.size > 1 and spread.size > 1 and centre.shape != spread.shape:
        raise InputError(f"mean has {centre.size} values but std has {spread.size}")
    if (spread <= 0).any():
        raise InputError("std must be positive")

    builder = Builder(network.input_shape)
    builder.name = "normalization"
    shift = Constant.nearest_to(mean).reshape(centre.shape)
    divisor = Constant.nearest_to(std).reshape(spread.shape)
    scaled = builder.scale(builder.input, Constant.of(1.0) / divisor, -shift / divisor)
    if scaled == builder.input:
        return network
    if network.rounds:
        builder, scaled = Builder.after(charged(builder.finish(scaled)))
    original = network.replay
    replay = original and (lambda inputs: original((inputs - centre) / spread))
    return preceded(network, builder, scaled, replay)


def per_channel(name: str, values: Sequence[float | Fraction], shape: Shape) -> Floats:
    """`values`, shaped to broadcast along the channel axis of an input."""
    try:
        array = np.array(values, np.float64, ndmin=1)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a list of numbers") from error
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError(f"{name} must be a flat list of finite numbers")
    if array.size == 1:
        return array
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    matches = {axis for axis in axes[:1] + axes[-1:] if shape[axis] == array.size}
    if len(matches) != 1:
        which = "both the first and the last" if matches else "neither the first nor the last"
        raise InputError(
            f"{name} has {array.size} values, which fits {which} axis of the input shape {shape}"
        )
    return array.reshape((-1,) + (1,) * (len(shape) - 1 - matches.pop()))
