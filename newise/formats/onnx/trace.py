"""Traces an ONNX graph through the builder, with a batch of one and full ONNX shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from newise.errors import InputError
from newise.formats.limits import UnsupportedError
from newise.formats.onnx import outputs, reader
from newise.formats.onnx.batch import keeps_rows
from newise.formats.onnx.operators import HEADS, OPERATORS
from newise.formats.onnx.operators.folding import evaluated
from newise.formats.onnx.operators.registry import (
    ONLY_OF_CONSTANTS,
    Call,
    ConstantOperandError,
    Lowering,
    Provisional,
    Value,
    stored,
)
from newise.formats.onnx.operators.statistics import spans_all
from newise.graph.builder import Builder, Tensor
from newise.graph.limits import check_graph
from newise.graph.network import Head, Shape
from newise.graph.rounded import Constant

_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError, onnx.checker.ValidationError)
# Infinity may be a limit or a mask, and may be moved about or compared on the way.
_TAKE_INFINITY = {
    *("Clip", "Max", "Min", "Add", "Attention", "Where", "Equal", "Shape", "Identity", "Trilu"),
    *("Expand", "Gather", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
_SEVERAL_RESULTS = {"GRU", "LSTM", "RNN", "Split"}
_MAX_POOLS = {"GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin"}


class Trace:
    """Lowers every node it can. What depends on an unsupported node has the value None.

    `batch` is the size of a fixed first axis that is traced as 1. `landmarks` gives the ONNX values
    that some of the builder's nodes hold: those around activations and max pools, and the output.
    """

    def __init__(self, model: onnx.ModelProto, batch: int) -> None:
        self._graph = graph = model.graph
        self._opset, self._batch = reader.opset(model), batch
        self._outputs = [output.name for output in graph.output]
        self._read = {name for node in graph.node for name in node.input if name} | {*self._outputs}
        self._varying = outputs.varying(graph)
        self._softmax = outputs.final_softmax(graph)
        self._folded = 0
        self.unsupported: dict[str, list[str]] = {}
        self.landmarks: dict[int, Sequence[str]] = {}

        source = reader.model_input(graph)
        first, *rest = reader.traced_shape(source)
        shape = (first // batch, *rest)
        self.builder = Builder(rest if rest and shape[0] == 1 else shape)
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        if len(self._weights) < len(graph.initializer):
            raise InputError("two of its weights have the same name")
        self._values: dict[str, Value | None] = {source.name: self._start(Tensor(0, shape))}
        for name, node in zip(reader.layer_names(graph), graph.node, strict=True):
            self._visit(name, node)

    def output(self) -> tuple[Tensor, Head | None]:
        """The graph's outputs before the head, flattened and joined in the file's order."""
        parts = []
        for name in self._outputs:
            value = self._values.get(name)
            if not isinstance(value, Tensor):
                raise InputError(f"the output {name!r} is not computed from the input")
            parts.append(self.builder.reshape(value, (-1,)))
        self.builder.name = "outputs"
        if complement := outputs.final_complement(self._graph):
            one, z = (self._values[name] for name in complement)
            is_one = isinstance(one, Constant) and one.is_exactly(1)
            if is_one and isinstance(z, Tensor) and parts[0].size == 2:
                # [1 − σ(z), σ(z)] is the softmax of [0, z], whose order needs no relaxation of σ.
                return self.builder.index_map(z, [-1, 0]), "softmax"
        joined = self.builder.concat(parts)
        self.landmarks[joined.node] = self._softmax.input[:1] if self._softmax else self._outputs
        return joined, HEADS[self._softmax.op_type] if self._softmax else None

    def shapes(self) -> dict[str, Shape]:
        """Of the nodes' results that depend on the input."""
        names = (name for node in self._graph.node for name in node.output)
        values = {name: self._values.get(name) for name in names}
        return {name: value.shape for name, value in values.items() if isinstance(value, Tensor)}

    def constant_levels(self) -> dict[str, NDArray[Any]]:
        """What the file's QuantizeLinear nodes make of constants."""
        nodes = (node for node in self._graph.node if node.op_type == "QuantizeLinear")
        values = {node.output[0]: self._values.get(node.output[0]) for node in nodes}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def _visit(self, name: str, node: onnx.NodeProto) -> None:
        operator, activations = reader.operator_name(node), self.builder.activations
        results: Sequence[Value] = ()
        try:
            if any(output in self._values or output in self._weights for output in node.output):
                raise InputError("its output is defined twice")
            results = self._lower(name, node)
        except UnsupportedError as error:
            for reason in error.args:
                self.unsupported.setdefault(f"{operator} {reason}".strip(), []).append(name)
        except (*_MALFORMED, MemoryError) as error:
            reason = reader.one_line(error)
            raise InputError(f"layer {name!r} ({operator}) is invalid: {reason}") from error
        self._values.update(dict.fromkeys(filter(None, node.output)))
        self._values.update(pair for pair in zip(node.output, results, strict=False) if pair[0])
        self._folded += sum(math.prod(x.shape) for x in results if not isinstance(x, Tensor))
        check_graph(0, self._folded)
        if self.builder.activations > activations or operator in _MAX_POOLS:
            for each in (*node.input, *node.output):
                if type(value := self._values.get(each)) is Tensor:
                    self.landmarks.setdefault(value.node, [each])

    def _lower(self, name: str, node: onnx.NodeProto) -> Sequence[Value]:
        kind = reader.operator_name(node)
        operator = OPERATORS.get(kind)
        if operator is None:
            raise UnsupportedError("")
        attributes = _attributes(node, self._opset)
        if reasons := [*operator.objections(attributes), *self._objections(kind, node)]:
            raise UnsupportedError(*reasons)
        inputs = [self._value(operand) if operand else None for operand in node.input]
        for index, (operand, value) in enumerate(zip(node.input, inputs, strict=True)):
            if operand and value is None:
                return ()
            if isinstance(value, Provisional) and (kind, index) not in value.readers:
                raise UnsupportedError(value.refusal)
            if (
                isinstance(value, Constant)
                and kind not in _TAKE_INFINITY
                and np.isinf(value.value).any()
            ):
                raise InputError(f"the constant {operand!r} holds infinity")
        self.builder.name = name
        call = Call(self.builder, inputs, attributes, self._opset, len(node.output), self._batch)
        if node == self._softmax:
            if spans_all(call):  # It becomes the network's head.
                return [call.tensor(0)]
            self._softmax = None
        result = self._apply(kind, operator.lower, call)
        if isinstance(result, Provisional) and node.output[0] in self._outputs:
            raise UnsupportedError("as an output")
        results = result if isinstance(result, list) else [result]
        if self._batch > 1 and not keeps_rows(kind, call, results):
            raise InputError("the first axis is not a batch")
        return results

    def _start(self, x: Tensor) -> Tensor:
        """The input, as the graph reads it."""
        return x

    def _apply(self, kind: str, lower: Lowering, call: Call) -> Value | list[Value]:
        try:
            return lower(call)
        except ConstantOperandError:
            return evaluated(lower, call)

    def _objections(self, kind: str, node: onnx.NodeProto) -> list[str]:
        """Those that follow from the graph's structure, whatever else is unsupported."""
        reasons = []
        if kind not in _SEVERAL_RESULTS and any(output in self._read for output in node.output[1:]):
            reasons.append("with a second output in use")
        if kind in ONLY_OF_CONSTANTS and not self._varying.isdisjoint(node.input):
            reasons.append("of a value that depends on the input")
        return reasons

    def _value(self, name: str) -> Value | None:
        if name not in self._values:
            if name not in self._weights:
                raise InputError(f"it reads {name!r}, which no earlier node defines")
            self._values[name] = stored(self._weights[name])
        return self._values[name]


def _attributes(node: onnx.NodeProto, opset: int) -> dict[str, Any]:
    """The node's attributes, checked against the specification and completed with its defaults."""
    versions = {"": opset, "ai.onnx": opset, "ai.onnx.ml": 1}
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, versions
    onnx.checker.check_node(node, context)
    domain = "" if node.domain == "ai.onnx" else node.domain
    schema = onnx.defs.get_schema(node.op_type, versions[domain], domain)
    defaults = [
        each.default_value for each in schema.attributes.values() if each.default_value.type
    ]
    return {
        each.name: each.s.decode()
        if each.type == each.STRING
        else onnx.helper.get_attribute_value(each)
        for each in [*defaults, *node.attribute]
    }
