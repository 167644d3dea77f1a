"""Interval arithmetic that widens only what it had to round.

The core charges for rounding everywhere, so its range of a ReLU starts just below zero. Here an end
that is exactly right stays so, which is what refutes a strict comparison with it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import TypeAlias

import numpy as np

from newise.graph import network as ir
from newise.graph.network import Floats, Network, Node
from newise.graph.rounded import Constant

Range: TypeAlias = tuple[Floats, Floats]

_ANY = -math.inf, math.inf
_CURVE_RANGES = {
    **dict.fromkeys(("tanh", "erf", "sin", "sign"), (-1.0, 1.0)),
    **dict.fromkeys(("exp", "softplus", "square", "sqrt", "rsqrt"), (0.0, math.inf)),
    "sigmoid": (0.0, 1.0),
    "elu": (-1.0, math.inf),
}
_KEEP_SIGNS = ("tanh", "arctan", "erf", "elu", "gelu", "silu", "cube", "sign", "floor", "round")


def exact_ranges(network: Network, box: Range, proved: Range) -> Range:
    """Of the outputs over a box, within the finite ranges that are `proved` for all the nodes."""
    ranges, start = [box], network.nodes[0].size
    for node in network.nodes[1:]:
        low, high = (end[start : start + node.size] for end in proved)
        start += node.size
        with np.errstate(all="ignore"):
            own = _through(node, [ranges[at] for at in node.operands])
        for least, most in own, node.known_range, _CURVE_RANGES.get(node.kind, _ANY):
            low, high = np.fmax(low, least), np.fmin(high, most)  # These pass over a NaN.
        ranges.append((low, high))
    return ranges[-1]


def _through(node: Node, operands: list[Range]) -> tuple[Floats | float, Floats | float]:
    low, high = operands[0]
    ends = [[Constant.of(end) for end in each] for each in operands]
    match operation := node.operation:
        case ir.IndexMap(source=source):
            return np.where(source < 0, 0, low[source]), np.where(source < 0, 0, high[source])
        case ir.Add():
            return _hull(a + b for a, b in zip(*ends, strict=True))
        case ir.Multiply(summed=False):
            return _hull(a * b for a in ends[0] for b in ends[1])
        case ir.MaxPool():
            return low.min(), high.max()
        case ir.Scale():
            return _hull(
                _weights(operation, operation.weight) * x + _bias(operation) for x in ends[0]
            )
        case ir.Dense(weight=weight):
            rising, falling = (_weights(operation, w) for w in (weight.clip(0), weight.clip(max=0)))
            corners = ends[0], ends[0][::-1]
            return _hull(rising @ a + falling @ b + _bias(operation) for a, b in corners)
        case ir.Convolution(weight=weight) if (weight >= 0).all():
            least, most = _hull([_bias(operation)])
            return least if low.min() >= 0 else -math.inf, most if high.max() <= 0 else math.inf
        case ir.Activation("relu", leak=leak):
            places = low, high, np.clip(0, low, high)
            return _hull(Constant.of(np.where(x > 0, 1.0, leak)) * Constant.of(x) for x in places)
        case ir.Activation("square"):
            return 0.0, _hull(x * x for x in ends[0])[1]
        case ir.Activation("exp"):
            return np.where(low >= 0, 1, 0.0), np.where(high <= 0, 1, math.inf)
        case ir.Activation(kind) if kind in _KEEP_SIGNS:
            return np.where(low >= 0, 0, -math.inf), np.where(high <= 0, 0, math.inf)
    return _ANY


def _weights(layer: ir.Affine, stored: Floats) -> Constant:
    error = np.nextafter(layer.weight_error * abs(stored), math.inf)
    return Constant(stored, np.where((stored != 0) & (layer.weight_error > 0), error, 0))


def _bias(layer: ir.Affine) -> Constant:
    return Constant(layer.bias, layer.bias_error)


def _hull(numbers: Iterable[Constant]) -> Range:
    """It is NaN wherever any of them is not finite."""
    lows, highs = [], []
    for each in numbers:
        value, is_exact = np.where(np.isfinite(each.value), each.value, np.nan), each.error == 0
        lows.append(np.where(is_exact, value, np.nextafter(value - each.error, -math.inf)))
        highs.append(np.where(is_exact, value, np.nextafter(value + each.error, math.inf)))
    return reduce(np.minimum, lows), reduce(np.maximum, highs)
