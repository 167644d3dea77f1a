"""Operators that choose between values, element by element."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from newise.formats.limits import UnsupportedError
from newise.formats.onnx.operators.arithmetic import add, multiply
from newise.formats.onnx.operators.folding import compared
from newise.formats.onnx.operators.masks import masked, unmasked
from newise.formats.onnx.operators.registry import Call, Provisional, Value, operator
from newise.graph import compound
from newise.graph.builder import Builder, Tensor
from newise.graph.gates import scaled_alike
from newise.graph.network import Activation
from newise.graph.rounded import Constant

_OLD_DEFAULT = float(np.finfo(np.float32).max)  # A Clip's attribute where its limit is left out.


class _Condition(Provisional):
    readers = frozenset({("Where", 0)})
    refusal = "on a comparison that depends on the input"


@dataclass(frozen=True)
class _Exceeds(_Condition):
    """Whether the tensor is above a threshold."""

    threshold: float


class _Undefined(_Condition):
    """Whether the tensor is NaN."""


def _extreme(builder: Builder, sign: float, a: Value, b: Value) -> Value:
    if isinstance(a, Tensor):
        return compound.maximum(builder, a, b, sign)
    if isinstance(b, Tensor):
        return compound.maximum(builder, b, a, sign)
    choose = np.maximum if sign > 0 else np.minimum
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(choose(a, b), a.dtype)
    a, b = Constant.of(a), Constant.of(b)
    return Constant(np.asarray(choose(a.value, b.value), np.float64), np.maximum(a.error, b.error))


def _register_extreme(name: str, sign: float) -> None:
    @operator(name)
    def extreme(call: Call) -> Value:
        call.joint_shape()
        values = map(call.value, range(len(call.inputs)))
        return reduce(partial(_extreme, call.builder, sign), values)


_register_extreme("Max", 1.0)
_register_extreme("Min", -1.0)


@operator("Clip")
def clip(call: Call) -> Value:
    x = call.value(0)
    call.joint_shape()
    for index, name, sign in ((1, "min", 1.0), (2, "max", -1.0)):
        if call.has(index):
            x = _extreme(call.builder, sign, x, call.value(index))
        elif call.attributes.get(name, -sign * _OLD_DEFAULT) != -sign * _OLD_DEFAULT:
            x = _extreme(call.builder, sign, x, Constant.of(call.attributes[name]))
    return x


@operator("Greater")
def greater(call: Call) -> Value:
    x, limit = call.value(0), call.value(1)
    if isinstance(limit, Tensor) or (isinstance(x, Tensor) and limit.shape not in ((), (1,))):
        raise UnsupportedError("of a value that depends on the input")
    if isinstance(x, Tensor):
        return _Exceeds(x.node, x.shape, call.exact(1).item())
    return compared(call, np.greater)


@operator("IsNaN")
def is_nan(call: Call) -> Value:
    if isinstance(x := call.value(0), Tensor):
        return _Undefined(x.node, x.shape)
    if np.isnan(call.constant(0).value).any():
        raise UnsupportedError("of an undefined constant")
    return np.zeros(x.shape, np.bool_)


@operator("Where")
def where(call: Call) -> Value:
    condition, a, b = map(call.value, range(3))
    if isinstance(condition, _Exceeds):
        return _softplus_with_shortcut(call.builder, condition, a, b)
    shape = call.joint_shape()
    if isinstance(condition, _Undefined):
        # A guard, which never acts in a proof, since that needs every node to be defined.
        if (
            type(b) is not Tensor
            or b.node != condition.node
            or not b.shape == condition.shape == shape
        ):
            raise UnsupportedError(condition.refusal)
        return b
    chosen, builder = call.integer_array(0) != 0, call.builder
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.where(chosen, a, b)
    (a, a_allowed), (b, b_allowed) = unmasked(a), unmasked(b)
    result = add(
        builder,
        multiply(builder, a, chosen.astype(np.int64)),
        multiply(builder, b, (~chosen).astype(np.int64)),
    )
    return masked(result, np.where(chosen, a_allowed, b_allowed))


def _softplus_with_shortcut(builder: Builder, test: _Exceeds, x: Value, y: Value) -> Tensor:
    """PyTorch's Softplus: x where u = βx is above a threshold t, and softplus(u) / β elsewhere.

    Above t, 0 < softplus(u) − u < exp(−t). So the result is y = softplus(u) / β with a known error.
    """
    if type(x) is Tensor and type(y) is Tensor and x.shape == y.shape == test.shape:
        curve, inverse = _unscaled(builder, y.node)
        source, beta = (x.node, Constant.of(1.0))
        if test.node != x.node:
            source, beta = _unscaled(builder, test.node)
        node, product = builder.node(curve), beta * inverse
        mismatch = float(abs(product.value - 1) + product.error)
        is_softplus = node.operation == Activation("softplus") and node.operands == (test.node,)
        if is_softplus and source == x.node and mismatch < 2.0**-48 and 10 <= test.threshold < 700:
            # The factor's own error covers both 1 / β, which gives x, and the file's constant.
            factor = Constant(inverse.value, inverse.error + 2 * mismatch * abs(inverse.value))
            gap = 2 * math.exp(-test.threshold) * abs(inverse.value)
            return builder.scale(Tensor(curve, y.shape), factor, builder.gap(gap))
    raise UnsupportedError(test.refusal)


def _unscaled(builder: Builder, index: int) -> tuple[int, Constant]:
    """The node as one number times another node, or else as 1 times itself."""
    if (step := scaled_alike(builder, index)) and step.shift.is_exactly(0):
        return step.node, step.factor
    return index, Constant.of(1.0)
