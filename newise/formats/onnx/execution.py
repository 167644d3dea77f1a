"""Traces a graph for `newise.graph.execution`, keeping every step that a runtime rounds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto

from newise.errors import InputError
from newise.formats.limits import UnsupportedError, report
from newise.formats.onnx import outputs, reader
from newise.formats.onnx.operators import HEADS
from newise.formats.onnx.operators.registry import ONLY_OF_CONSTANTS, Call, Lowering, Value
from newise.formats.onnx.trace import Trace
from newise.graph import noise
from newise.graph.builder import Tensor
from newise.graph.network import Node
from newise.graph.noise import LARGEST_CONSTANT, LARGEST_FACTOR, LARGEST_VALUE, SMALLEST, UNIT
from newise.graph.rounded import Constant

_EXACT = {
    *("Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherND", "Identity"),
    *("Pad", "Reshape", "Resize", "ScatterElements", "ScatterND", "Slice", "Split", "Squeeze"),
    *("Tile", "Transpose", "Trilu", "Unsqueeze", "Upsample", "Where", "Shape", "Size", "Cast"),
    *("Abs", "Clip", "Max", "Min", "Neg", "Relu"),
    *("GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin"),
}
"""They only move or select elements, or change their signs. A cast is charged by itself."""
_ROUNDED = {
    *("Add", "Div", "Mean", "Mul", "Sub", "Sum", "BatchNormalization"),
    *("Conv", "ConvTranspose", "Gemm", "MatMul"),
    *("AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"),
    *("Atan", "Elu", "HardSigmoid", "LeakyRelu", "PRelu", "Sigmoid", "Softplus", "Tanh", *HEADS),
}
MODELLED = _EXACT | _ROUNDED
_EXACT_FOLDS = {
    *("Constant", "ConstantOfShape", "Ceil", "Floor", "Greater", "IsNaN", "Round", "Sign"),
    *_EXACT,
    *ONLY_OF_CONSTANTS,
}
_ROUNDED_FOLDS = {"Add", "Div", "Mul", "Reciprocal", "Sqrt", "Sub"}
"""Of constants, each is one rounding."""
_GELU_CONSTANTS = np.array([0.5, 1, 0.044715, 0.7978845608, 0.0356774081], np.float32)
_GELU_TOLERANCE = 2e-5  # twice onnxruntime's
_LARGEST_FACTOR_ERROR = 2.0**-10


def traced_nodes(model: onnx.ModelProto, batch: int) -> tuple[Node, ...]:
    """Of a model that has already been imported."""
    trace = _Execution(model, batch)
    if trace.unsupported:
        reasons = "; ".join(report(trace.unsupported))
        raise InputError(f"float32 arithmetic is not modelled for {reasons}")
    return trace.builder.finish(trace.output()[0]).nodes


class _Execution(Trace):
    def __init__(self, model: onnx.ModelProto, batch: int) -> None:
        self._halves = _in_float16(model.graph)
        self._after_head = _after_head(model.graph)
        self._may_spell_gelu = _may_spell_gelu(model.graph)
        super().__init__(model, batch)

    def _start(self, x: Tensor) -> Tensor:
        self.builder.rounds, self.builder.name = True, "input"
        is_half = reader.model_input(self._graph).name in self._halves
        return self.builder.noisy(x, noise.TO_HALF) if is_half else x

    def _objections(self, kind: str, node: onnx.NodeProto) -> list[str]:
        varies = [name in self._varying for name in node.input]
        if kind not in (MODELLED if any(varies) else _EXACT_FOLDS | _ROUNDED_FOLDS):
            return ["of constants" if kind in MODELLED else ""]
        modes = {each.s for each in node.attribute if each.name == "mode"}
        faults = {
            "in float16": kind not in _EXACT_FOLDS and not self._halves.isdisjoint(node.input),
            "to float16 after the final softmax": kind == "Cast"
            and node.output[0] in self._halves & self._after_head,
            "before the last layer": kind in HEADS and node != self._softmax,
            "that interpolates": kind in ("Resize", "Upsample") and modes - {b"nearest"},
            "by a value that depends on the input": kind == "Div" and varies[1],
            "without one constant factor": kind in ("Gemm", "MatMul") and sum(varies[:2]) != 1,
            "of several constants": kind in ("Mean", "Sum") and varies.count(False) > 1,
        }
        return [reason for reason, applies in faults.items() if applies]

    def _value(self, name: str) -> Value | None:
        """A float64 constant may be rounded. Underflow is charged where it is used."""
        is_new, value = name not in self._values, super()._value(name)
        if is_new and isinstance(value, Constant):
            self._values[name] = value = _rounded(value, 0.0)
        return value

    def _apply(self, kind: str, lower: Lowering, call: Call) -> Value | list[Value]:
        tensors = [each for each in call.inputs if isinstance(each, Tensor)]
        if kind in HEADS:
            raise UnsupportedError("over only some of the outputs")
        if kind not in _EXACT_FOLDS:
            _check_sizes(kind, call)
        if not tensors and kind in _ROUNDED_FOLDS:
            folded = lower(replace(call, inputs=list(map(_flushed, call.inputs))))
            return _rounded(folded, SMALLEST) if isinstance(folded, Constant) else folded
        if kind == "Mul" and len(tensors) == 2:  # It may spell a curve, but is rounded in steps.
            return call.builder.multiply(*tensors)
        if kind in ("Add", "Mul") and self._may_spell_gelu:
            call = replace(call, inputs=list(map(_or_gelu_constant, call.inputs)))
        if kind in ("Div", "Mul") and tensors:
            return _scaled(kind, call, tensors[0])
        if kind in ("Mean", "Sum"):  # Any two terms may be added first, anew for each element.
            shape = call.joint_shape()
            terms = [
                call.builder.broadcast(x, shape) if type(x) is Tensor else x for x in call.inputs
            ]
            call = replace(call, inputs=terms)
        if kind == "BatchNormalization":
            return _batch_normalization(call)
        if kind == "Cast" and tensors and call.attributes["to"] != TensorProto.DOUBLE:
            is_half = call.attributes["to"] == TensorProto.FLOAT16
            return call.builder.noisy(tensors[0], noise.TO_HALF if is_half else noise.TO_SINGLE)
        if kind == "Clip" and isinstance(call.inputs[0], Tensor):
            call = _within_reach(call)
        result = super()._apply(kind, lower, call)
        if kind in ("Cast", "Constant", "ConstantOfShape") and isinstance(result, Constant):
            is_half = call.attributes.get("to") == TensorProto.FLOAT16
            if is_half and call.constant(0).error.any():
                raise UnsupportedError("of a rounded constant to float16")
            return _rounded(result, 0.0)
        return result


def _in_float16(graph: onnx.GraphProto) -> set[str]:
    """The names of the values that have this type."""
    half, source = TensorProto.FLOAT16, reader.model_input(graph)
    names = {each.name for each in graph.initializer if each.data_type == half}
    if source.type.tensor_type.elem_type == half:
        names.add(source.name)
    for node in graph.node:
        if node.op_type == "Cast":
            is_half = any(each.name == "to" and each.i == half for each in node.attribute)
        else:
            is_half = any(each.t.data_type == half for each in node.attribute) or (
                node.op_type not in ("Shape", "Size") and not names.isdisjoint(node.input)
            )
        if is_half:
            names.update(filter(None, node.output))
    return names


def _after_head(graph: onnx.GraphProto) -> set[str]:
    """The values between a head and the output. The network ends before them."""
    if not (outputs.final_softmax(graph) or outputs.final_complement(graph)):
        return set()
    names, varying = {graph.output[0].name}, outputs.varying(graph)
    for node in reversed(graph.node):
        if node.op_type not in ("Sigmoid", *HEADS) and not names.isdisjoint(node.output):
            names.update(varying.intersection(node.input))
    return names


def _check_sizes(kind: str, call: Call) -> None:
    constants = (each for each in call.inputs if isinstance(each, Constant))
    if not all((abs(each.value) + each.error <= LARGEST_CONSTANT).all() for each in constants):
        raise UnsupportedError("with a constant above 2^50")
    if kind == "Gemm":
        sizes = abs(call.attributes["alpha"]), abs(call.attributes["beta"]) or 1
        if not all(1 / LARGEST_FACTOR <= size <= LARGEST_FACTOR for size in sizes):
            raise UnsupportedError("with an extreme alpha or beta")


def _rounded(number: Constant, underflow: float) -> Constant:
    with np.errstate(all="ignore"):
        value, size = number.value, abs(number.value) + number.error
        is_exact = (number.error == 0) & (value.astype(np.float32) == value)
        is_exact &= (value == 0) | (size >= underflow)
        error = number.error + UNIT * (1 + UNIT) * size + underflow
        return Constant(value, np.where(is_exact, 0, error))


def _flushed(number: Value | None) -> Value | None:
    """A runtime may read a subnormal operand as zero."""
    if not isinstance(number, Constant):
        return number
    size = abs(number.value)
    return number + Constant(np.zeros(()), np.where(size < SMALLEST, size, 0))


def _within_reach(call: Call) -> Call:
    """A Clip's distant limit never acts on a value that the proof keeps below it."""
    x, limits = call.tensor(0), list(call.inputs[1:])
    for at, (limit, sign) in enumerate(zip(limits, (-1, 1), strict=False)):
        if isinstance(limit, Constant) and (sign * limit.value > 2 * LARGEST_VALUE).all():
            limits[at] = None
            if np.isfinite(limit.value).any():  # Inside a tree, x would have no limit of its own.
                x = call.builder.noisy(x, noise.Noise(0, 0))
    return replace(call, inputs=[x, *limits])


def _scaled(kind: str, call: Call, x: Tensor) -> Tensor:
    """Always as a factor in a tree, since a runtime may merge the sums on its two sides."""
    factor = call.constant(int(isinstance(call.inputs[0], Tensor)))
    if kind == "Div":
        factor = Constant.of(1.0) / factor
    if not factor.relative_error() <= _LARGEST_FACTOR_ERROR:
        raise UnsupportedError("by a computed constant that rounding leaves uncertain")
    return call.builder.scale(call.builder.broadcast(x, call.joint_shape()), factor)


def _may_spell_gelu(graph: onnx.GraphProto) -> bool:
    varying = outputs.varying(graph)
    products = (node for node in graph.node if node.op_type == "Mul")
    has_tanh = any(node.op_type == "Tanh" for node in graph.node)
    return has_tanh and any(varying.issuperset(node.input) for node in products)


def _or_gelu_constant(number: Value | None) -> Value | None:
    """onnxruntime takes a formula for GELU if the constants are near, and then uses its own."""
    if not isinstance(number, Constant) or number.value.size != 1:
        return number
    gaps = abs(number.value.item() - _GELU_CONSTANTS.astype(np.float64))
    gap = gaps[gaps <= _GELU_TOLERANCE * _GELU_CONSTANTS + number.error.item()].max(initial=0)
    return number + Constant(np.zeros(()), np.array(gap))


def _batch_normalization(call: Call) -> Tensor:
    """In two steps, so that the mean and the bias are charged even where they cancel."""
    builder, x = call.builder, call.tensor(0)
    scale, bias, mean, variance = map(call.constant, range(1, 5))
    if (variance.value < 0).any() or call.attributes["epsilon"] < 0:
        raise UnsupportedError("with a negative variance or epsilon")
    x = builder.batch_norm(x, 1.0, 0.0, mean, variance, call.attributes["epsilon"], axis=1)
    along = (-1,) + (1,) * (len(x.shape) - 2)
    return builder.scale(x, scale.reshape(along), bias.reshape(along))
