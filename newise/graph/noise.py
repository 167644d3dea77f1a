"""How far float32 may take a result from the exact one. See docs/internals/soundness.md."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from newise.graph.network import Network, Node, Scale

UNIT = 2.0**-24
"""The largest relative error of one float32 operation."""
SMALLEST = 2.0**-126
"""A smaller number may be flushed to zero."""
LARGEST_VALUE = 2.0**48
LARGEST_CONSTANT = 2.0**50
LARGEST_FACTOR = 2.0**10
"""Of one that the graph does not show, such as Gemm's alpha, and of its reciprocal."""
UNDERFLOW = 16 * SMALLEST * LARGEST_VALUE * LARGEST_FACTOR
"""Covers an operation that loses a tiny weight, operand or result."""


class Noise(NamedTuple):
    """A value y becomes anything within relative × |y| + absolute of it, if that is in `limit`."""

    relative: float
    absolute: float = UNDERFLOW
    limit: float = LARGEST_VALUE

    def after(self, index: int, node: Node) -> Node:
        """A node that does this to `node`, whose place is `index`."""
        ones = np.ones(node.size)
        layer = Scale(ones, 0 * ones, self.relative, self.absolute * ones)
        return Node(node.name, layer, (index,), node.shape, limit=self.limit)


ROUNDING = Noise(UNIT)
TO_SINGLE = Noise(UNIT, limit=math.inf)
"""With no limit it stays inside a tree: a runtime may drop the cast, and merge across it."""
TO_HALF = Noise(2.0**-11 + 2 * UNIT, 2.0**-24, 65504.0)
CURVES = {
    "sigmoid": Noise(0, 8 * UNIT),
    "tanh": Noise(0, 16 * UNIT),
    "arctan": Noise(12 * UNIT),
    "elu": Noise(4 * UNIT, 8 * UNIT),
    "softplus": Noise(8 * UNIT, 8 * UNIT),
    "leaky relu": ROUNDING,
}
"""Assumed of every runtime. A test measures at most half as much in onnxruntime and PyTorch."""
TIES = Noise(4 * UNIT, 256 * UNIT)
"""On the logits: a lead that survives this is not lost by the final softmax's rounding."""

_LARGEST_SPREAD = 86  # The exponential of minus this is still a normal number.


def accumulated(roundings: int) -> float:
    """γ: the relative error after so many roundings, with room for float64's own."""
    return roundings * UNIT / (1 - roundings * UNIT) * (1 + 2.0**-30)


def of_head(classes: int) -> Noise:
    """On the outputs of a softmax or log-softmax."""
    return Noise(8 * UNIT, accumulated(classes + 64))


def keeping_order(network: Network) -> Network:
    """For comparing any two outputs by their logits: far below the largest, a softmax ties all."""
    if not (network.rounds and network.head):
        return network
    limit = (_LARGEST_SPREAD - math.log(network.output_size)) / 2
    return replace(network, nodes=(*network.nodes[:-1], replace(network.nodes[-1], limit=limit)))
