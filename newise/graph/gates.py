"""Recognises a product of two values that is really one curve, as exporters spell SiLU or GELU.

One curve has far closer lines than a product of two values that are bounded apart.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple, TypeAlias

import numpy as np

from newise.graph.builder import Builder, Tensor
from newise.graph.network import Activation, ActivationKind, Add, Multiply, Operation, Scale
from newise.graph.rounded import Constant

_ONE = Constant.of(1.0)
_ROOT_TWO = Constant.of(2.0).sqrt()
_NEAR = 2.0**-16
_GELU_TERMS = {1: math.sqrt(2 / math.pi), 3: math.sqrt(2 / math.pi) * 0.044715}
_HARD_SWISH_TERMS = {0: 1 / 2, 1: 1 / 6}
# How often each of these has every operand as a factor.
_FACTORS: dict[Operation, int] = {Multiply(): 1, Activation("square"): 2, Activation("cube"): 3}

_Terms: TypeAlias = dict[int, Constant]
"""A polynomial's coefficient for each power."""


class Scaled(NamedTuple):
    """factor × node + shift, with the same two numbers for every element."""

    node: int
    factor: Constant
    shift: Constant


class _Gated(NamedTuple):
    """Says that x × gate(x) is within `gap` of gain × curve(rate × x), for x the operand."""

    operand: int
    curve: ActivationKind
    gain: Constant
    rate: Constant = _ONE
    gap: float = 0.0


def as_one_curve(builder: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """a × b, if that is a multiple of a square, or of a value times a usual gate of itself."""
    if a.shape != b.shape:
        return None
    for value, gate in ((a, b), (b, a)):
        x, other = _unscaled(builder, value.node), _unscaled(builder, gate.node)
        if x.node == other.node:
            square = builder.activation(Tensor(x.node, a.shape), "square")
            return builder.scale(square, x.factor * other.factor)
        if gated := _gated(builder, other.node, x.node):
            z = _unscaled(builder, gated.operand)
            if z.node == x.node and z.factor.value != 0:
                operand = builder.scale(Tensor(gated.operand, a.shape), gated.rate)
                factor = x.factor * other.factor / z.factor
                gap = factor * builder.gap(gated.gap)
                return builder.scale(
                    builder.activation(operand, gated.curve), gated.gain * factor, gap
                )
    return None


def _gated(builder: Builder, index: int, x: int) -> _Gated | None:
    gate = _unscaled(builder, index, with_shifts=True)
    node = builder.node(gate.node)
    is_plain, is_lifted = gate.shift.is_exactly(0), (gate.shift - gate.factor).is_exactly(0)
    if node.operation == Activation("sigmoid") and is_plain:
        return _Gated(node.operands[0], "silu", gate.factor)
    if node.operation == Activation("erf") and is_lifted:
        return _Gated(node.operands[0], "gelu", gate.factor * _ROOT_TWO, _ROOT_TWO)
    if node.operation == Activation("tanh") and is_lifted:
        terms = _polynomial(builder, node.operands[0], x)
        return _nearly(x, terms, _GELU_TERMS, "gelu_tanh", gate.factor + gate.factor)
    if node.operation == Activation("tanh") and is_plain:
        inner = builder.node(node.operands[0])
        if inner.operation == Activation("softplus"):
            return _Gated(inner.operands[0], "mish", gate.factor)
    if node.operation == Activation("relu"):
        # A clip to [0, top] is top − relu(top − relu(u)), which is top × clip(u / top, 0, 1).
        cap = _unscaled(builder, node.operands[0], with_shifts=True)
        inner, top = builder.node(cap.node), cap.shift
        is_clip = cap.factor.is_exactly(-1) and (gate.shift + gate.factor * top).is_exactly(0)
        if is_clip and top.value > top.error and inner.operation == Activation("relu"):
            terms = _polynomial(builder, inner.operands[0], x)
            terms = {power: term / top for power, term in terms.items()}
            return _nearly(x, terms, _HARD_SWISH_TERMS, "hard_swish", gate.shift)
    return None


def _nearly(
    x: int, terms: _Terms, ideal: dict[int, float], curve: ActivationKind, gain: Constant
) -> _Gated | None:
    """If a gate's polynomial in x is nearly the curve's own, which files round, in z = rate × x.

    With each coefficient within a fraction δ ≤ 2⁻¹⁶ of the ideal, z × gate moves by under 4δ:

    - GELU's u = Az + Bz³ moves by at most δ|u|, as both terms have one sign, and |z| ≤ |u| / A.
      So with t = (1 − δ)|u|, z tanh(u) / 2 moves by at most δ t² sech²(t) / (2A (1 − δ)²), where
      t² sech²(t) < 0.44 and A > 0.79.
    - Hard-swish's u = z / 6 + 1 / 2 is clipped to the same end in both unless |z| < 3.01. There it
      moves by under 1.01δ.
    """
    if terms.keys() != ideal.keys():
        return None
    slope = float(terms[1].value) / ideal[1]
    rate = Constant.of(1.0 if abs(slope - 1) < _NEAR / 8 else slope)
    ratios = [terms[n] / math.prod([rate] * n, start=Constant.of(ideal[n])) for n in ideal]
    # The last term covers the rounding of the ideal coefficients and of this line.
    delta = np.max([abs(ratio.value - 1) + ratio.error for ratio in ratios]) + 2.0**-48
    if not delta <= _NEAR:
        return None
    gain /= rate
    return _Gated(x, curve, gain, rate, 4 * float(delta * (abs(gain.value) + gain.error)))


def _polynomial(builder: Builder, index: int, x: int, depth: int = 8) -> _Terms:
    """The node as a polynomial in node x. It is empty if none is found within `depth` nodes."""
    if index == x:
        return {1: _ONE}
    node, step = builder.node(index), scaled_alike(builder, index)
    if not depth or not (step or node.operation in (Add(), *_FACTORS)):
        return {}
    parts = [_polynomial(builder, operand, x, depth - 1) for operand in node.operands]
    if not all(parts):
        return {}
    if step:
        return _collected([(0, step.shift), *((n, step.factor * c) for n, c in parts[0].items())])
    if node.operation == Add():
        return _collected([*parts[0].items(), *parts[1].items()])
    factors = parts * _FACTORS[node.operation]
    if sum(map(max, factors)) > 3:
        return {}
    picks = (zip(*pick, strict=True) for pick in itertools.product(*map(dict.items, factors)))
    return _collected([(sum(powers), math.prod(terms, start=_ONE)) for powers, terms in picks])


def _collected(monomials: list[tuple[int, Constant]]) -> _Terms:
    terms: _Terms = {}
    for power, term in monomials:
        if not term.is_exactly(0):
            terms[power] = terms[power] + term if power in terms else term
    return terms


def scaled_alike(builder: Builder, index: int) -> Scaled | None:
    """The node in terms of its operand, if it only scales and shifts every element alike."""
    node = builder.node(index)
    if not isinstance(scale := node.operation, Scale):
        return None
    weight, bias = np.asarray(scale.weight.flat[0]), np.asarray(scale.bias.flat[0])
    if (scale.weight != weight).any() or (scale.bias != bias).any():
        return None
    factor = Constant(weight, 2 * scale.weight_error * abs(weight))
    return Scaled(node.operands[0], factor, Constant(bias, np.asarray(scale.bias_error.max())))


def _unscaled(builder: Builder, index: int, with_shifts: bool = False) -> Scaled:
    """A node in terms of the last one before it that does more than scale all elements alike."""
    factor, shift = _ONE, Constant.of(0.0)
    while (step := scaled_alike(builder, index)) and (with_shifts or step.shift.is_exactly(0)):
        index, factor, shift = step.node, factor * step.factor, shift + factor * step.shift
    return Scaled(index, factor, shift)
