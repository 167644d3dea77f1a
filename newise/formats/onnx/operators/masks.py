"""The constant masks with which attention keeps some scores out of a softmax."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from newise.errors import InputError
from newise.formats.limits import UnsupportedError
from newise.formats.onnx.operators.registry import Provisional, Value
from newise.graph import statistics
from newise.graph.builder import Builder, Tensor
from newise.graph.network import Scale
from newise.graph.rounded import Constant

Mask: TypeAlias = NDArray[np.bool_]
_HUGE, _HUGE_UNIT = 2.0**80, 2.0**64
_NEGLIGIBLE = 1024.0  # exp(−1024) times any count of elements is below `_LEAST`.
_LEAST = 2.0**-1022


@dataclass(frozen=True, eq=False)
class Masked(Provisional):
    """The tensor where it is `allowed`, and −∞ elsewhere."""

    allowed: Mask
    readers = frozenset({("Add", 0), ("Add", 1), ("Where", 1), ("Where", 2), ("Softmax", 0)})
    refusal = "of a value that a mask has made infinite"


def unmasked(value: Value) -> tuple[Value, Mask]:
    """The value with some finite number in place of each −∞, and where it needed none."""
    if isinstance(value, Masked):
        return Tensor(value.node, value.shape), value.allowed
    if not isinstance(value, Constant) or not np.isinf(value.value).any():
        return value, np.ones((), bool)
    if np.isposinf(value.value).any():
        raise InputError("a constant holds infinity")
    allowed = np.asarray(value.value != -np.inf)
    return value.rearranged(lambda array: np.where(allowed, array, 0.0)), allowed


def masked(value: Value, allowed: Mask) -> Value:
    """The inverse of `unmasked`."""
    if allowed.all():
        return value
    allowed = np.broadcast_to(allowed, value.shape)
    if isinstance(value, Tensor):
        return Masked(value.node, value.shape, allowed)
    numbers = Constant.of(value)
    return Constant(np.where(allowed, numbers.value, -np.inf), numbers.error * allowed)


def masked_softmax(builder: Builder, scores: Value, axes: Sequence[int]) -> Tensor:
    x, allowed = unmasked(scores)
    x = x if isinstance(x, Tensor) else builder.constant(x)
    allowed, axes = np.broadcast_to(allowed, x.shape), tuple(axes)
    if not allowed.any(axes).all():
        raise UnsupportedError("with a mask that hides a whole row")
    raised = _raised(builder, x, axes, allowed)
    shares = statistics.softmax(builder, raised or x, axes, allowed)
    return builder.scale(shares, bias=builder.gap(_LEAST)) if raised else shares


def _raised(builder: Builder, x: Tensor, axes: tuple[int, ...], allowed: Mask) -> Tensor | None:
    """For a mask that adds float32's lowest number, around which the core can draw no line.

    Each such score s becomes max(s, r − 1024), for another score r of its row. That moves exp(s) by
    under exp(−1024) of the row's total. Meanwhile s is held in a larger unit, a power of two.
    """
    node = builder.node(x.node)
    if not isinstance(step := node.operation, Scale):
        return None
    far = step.bias.reshape(x.shape) < -_HUGE
    other = np.where(allowed & ~far, x.indices(), -1).max(axes, keepdims=True)
    if not far.any() or (other < 0).any():
        return None
    shrink = Constant.of(np.where(far, 1 / _HUGE_UNIT, 1.0))
    weight = Constant(step.weight, 2 * step.weight_error * abs(step.weight)).reshape(x.shape)
    bias = Constant(step.bias, step.bias_error).reshape(x.shape)
    small = builder.scale(Tensor(node.operands[0], x.shape), weight * shrink, bias * shrink)
    floor = builder.index_map(small, np.where(far, other, x.indices()))
    floor = builder.scale(floor, bias=-_NEGLIGIBLE * far)
    # max(s, floor) = floor + relu(s − floor), where the second term is zero for the other scores.
    lead = builder.add(builder.scale(small, far), builder.scale(floor, far / -_HUGE_UNIT))
    excess = builder.activation(builder.scale(lead, bias=-1.0 * ~far), "relu")
    return builder.add(floor, builder.scale(excess, _HUGE_UNIT))
