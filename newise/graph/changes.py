"""How much a layer's result changes when its operands do, written as layers.

Between a and b a curve changes by (a − b) times its slope somewhere between them. That place is
unknown, so these layers hold a constant that may be anywhere in its range, and a bound on them is a
bound for every such place. At a corner the slope is written with a sign, whose lines allow every
value between its two sides.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from newise.graph import network as ir
from newise.graph.builder import Builder, Tensor
from newise.graph.network import ROUNDOFF, Activation, Node
from newise.graph.rounded import Constant

_ONE = Constant.of(1.0)
_PI = Constant(np.array(math.pi), np.array(4 * ROUNDOFF))


def has_slope(node: Node) -> bool:
    """Whether it is continuous wherever it is defined."""
    return node.kind not in get_args(ir.StepKind)


def difference(builder: Builder, a: Tensor, b: Tensor) -> Tensor:
    return builder.add(a, builder.scale(b, -1.0))


def change(
    builder: Builder,
    node: Node,
    starts: Sequence[Tensor],
    steps: Sequence[Tensor],
    ends: Sequence[Tensor] | None = None,
) -> Tensor:
    """The node's value at the operands `ends` = `starts` + `steps`, less that at `starts`.

    Without `ends`, it is the derivative at `starts` in the direction of `steps`.
    """
    operation, step = node.operation, steps[0]
    unlimited = replace(node, known_range=(-math.inf, math.inf))
    match operation:
        case Activation():
            place = starts[0] if ends is None else _between(builder, starts[0], step)
            return builder.multiply(_slope(builder, place, operation), step)
        case ir.MaxPool():  # It changes by no more, and no less, than any element of its window.
            least = builder.scale(builder.repeat(unlimited, [builder.scale(step, -1.0)]), -1.0)
            most = builder.repeat(unlimited, steps)
            if ends is not None:
                return _between(builder, least, difference(builder, most, least))
            # As a mean of the two it keeps a sign that they share, which monotonicity rests on.
            share = _share(builder, least)
            rest = builder.scale(share, -1.0, 1.0)
            return builder.add(builder.multiply(share, most), builder.multiply(rest, least))
        case ir.Multiply():
            pairs = (step, (ends or starts)[1]), (starts[0], steps[1])
            return builder.add(*(builder.repeat(unlimited, pair) for pair in pairs))
        case ir.Affine():
            zeros = np.zeros(node.size)
            linear = replace(operation, bias=zeros, bias_error=zeros)
            return builder.repeat(replace(unlimited, operation=linear), steps)
        case ir.IndexMap() | ir.Add():
            return builder.repeat(unlimited, steps)
    raise ValueError(f"{node.kind} has no formula for its change")


def derivative(
    builder: Builder, network: ir.Network, x: Tensor, direction: Tensor, moving: Collection[int]
) -> Tensor:
    """Of the network's flat outputs at x, in a direction that changes only the `moving` nodes."""
    values = [builder.reshape(x, network.input_shape)]
    rates = [builder.reshape(direction, network.input_shape)]
    for index, node in enumerate(network.nodes[1:], 1):
        operands = [values[at] for at in node.operands]
        values.append(builder.repeat(node, operands))
        if index in moving:
            rates.append(change(builder, node, operands, [rates[at] for at in node.operands]))
        else:
            rates.append(builder.index_map(builder.input, np.full(node.shape, -1)))
    return builder.reshape(rates[-1], (-1,))


def _between(builder: Builder, start: Tensor, step: Tensor) -> Tensor:
    """start + an unknown share of the step."""
    return builder.add(start, builder.multiply(_share(builder, step), step))


def _share(builder: Builder, like: Tensor) -> Tensor:
    halves = np.full(like.shape, 0.5)
    return builder.known(builder.constant(Constant(halves, halves)), 0, 1)


def _slope(builder: Builder, z: Tensor, curve: Activation) -> Tensor:
    """It is undefined wherever the curve is."""
    f, scale = builder.activation, builder.scale

    def bell(level: Tensor) -> Tensor:
        return scale(f(level, "square"), -1.0, 1.0)

    def gated(gate: Tensor, its_slope: Tensor) -> Tensor:
        return builder.add(gate, builder.multiply(z, its_slope))

    def gaussian(factor: float) -> Tensor:
        return f(scale(f(z, "square"), -factor), "exp")

    match curve.kind:
        case "relu":
            leak, half = Constant.of(curve.leak), Constant.of(0.5)
            if curve.leak == 1:
                return scale(z, 0.0, 1.0)
            return scale(f(z, "sign"), (_ONE - leak) * half, (_ONE + leak) * half)
        case "tanh":
            return bell(f(z, "tanh"))
        case "sigmoid":
            return scale(bell(f(scale(z, 0.5), "tanh")), 0.25)
        case "arctan":
            return f(scale(f(z, "square"), bias=1.0), "reciprocal")
        case "softplus":
            return f(z, "sigmoid")
        case "elu":
            return f(scale(f(scale(z, -1.0), "relu"), -1.0), "exp")
        case "erf":
            return scale(gaussian(1), Constant.of(2.0) / _PI.sqrt())
        case "exp":
            return f(z, "exp")
        case "sin":
            return f(scale(z, bias=_PI * Constant.of(0.5)), "sin")
        case "square":
            return scale(z, 2.0)
        case "cube":
            return scale(f(z, "square"), 3.0)
        case "sqrt":
            return scale(f(z, "rsqrt"), 0.5)
        case "rsqrt":
            return scale(f(f(z, "rsqrt"), "cube"), -0.5)
        case "log":
            return f(f(z, "rsqrt"), "square")
        case "reciprocal":
            return scale(f(f(z, "reciprocal"), "square"), -1.0)
        case "silu":
            return gated(f(z, "sigmoid"), _slope(builder, z, Activation("sigmoid")))
        case "mish":
            gate = f(f(z, "softplus"), "tanh")
            return gated(gate, builder.multiply(bell(gate), f(z, "sigmoid")))
        case "gelu":
            gate = scale(f(scale(z, Constant.of(0.5).sqrt()), "erf"), 0.5, 0.5)
            return gated(gate, scale(gaussian(0.5), _ONE / (_PI + _PI).sqrt()))
        case "gelu_tanh":
            linear = (Constant.of(2.0) / _PI).sqrt()
            cubic = linear * Constant.of(44715.0) / Constant.of(1e6)
            level = f(builder.add(scale(z, linear), scale(f(z, "cube"), cubic)), "tanh")
            inner = scale(f(z, "square"), cubic * Constant.of(1.5), linear * Constant.of(0.5))
            return gated(scale(level, 0.5, 0.5), builder.multiply(bell(level), inner))
        case "hard_swish":
            ends = [scale(z, bias=end) for end in (3.0, -3.0)]
            gate, jumps = (
                difference(builder, *(f(end, kind) for end in ends)) for kind in ("relu", "sign")
            )
            sixth = _ONE / Constant.of(6.0)
            return scale(gated(gate, scale(jumps, 0.5)), sixth)
        case "floor" | "round" | "sign":
            raise ValueError(f"{curve.kind} has no slope")
