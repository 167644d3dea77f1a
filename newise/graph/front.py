"""Puts a map in front of a network, so that a radius is measured before that map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from newise.graph.builder import Builder, Tensor
from newise.graph.compound import maximum
from newise.graph.network import Floats, Network, Shape
from newise.graph.rounded import Constant

PERTURBATION = "perturbation"
"""The name of each layer that leads from the variables to the model's input."""


def preceded(
    network: Network, builder: Builder, x: Tensor, replay: Callable[[Floats], Floats] | None
) -> Network:
    """The network applied to x. Its own layers come last, and none is merged with the map."""
    whole, mapped = Builder.after(builder.finish(x))
    last = whole.apply(network, mapped).node
    nodes = tuple(map(whole.node, range(last + 1)))
    return Network(
        nodes, network.head, replay, approximates=network.approximates, rounds=network.rounds
    )


def scaled(shape: Shape, weights: Constant, centre: Constant) -> tuple[Builder, Tensor]:
    """centre + weights × t, both flat, where t has a variable for each weight that is not zero."""
    moves = weights.value != 0
    builder = Builder(shape if moves.all() else [int(moves.sum())])
    builder.name = PERTURBATION
    spread = builder.index_map(builder.input, np.where(moves, moves.cumsum() - 1, -1))
    return builder, builder.scale(spread, weights, centre)


def combined(
    directions: Constant, centre: Constant, limits: tuple[Constant, Constant] | None
) -> tuple[Builder, Tensor]:
    """centre + Σ tₖ dₖ, and then clipped. `directions` is [variables, inputs]."""
    builder = Builder(directions.shape[:1])
    builder.name = PERTURBATION
    x = builder.dense(builder.input, directions.rearranged(np.transpose), centre)
    for limit, sign in zip(limits or (), (1.0, -1.0), strict=False):
        x = _held(builder, x, limit, sign)
    return builder, x


def _held(builder: Builder, x: Tensor, limit: Constant, sign: float) -> Tensor:
    """As `maximum`, where some of the limits may be infinite."""
    finite = np.isfinite(limit.value)
    if finite.all() or not finite.any():
        return maximum(builder, x, limit, sign)
    ends = limit.rearranged(lambda array: np.where(finite, array, 0))
    return builder.add(
        maximum(builder, builder.scale(x, finite), ends, sign), builder.scale(x, ~finite)
    )
