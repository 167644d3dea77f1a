"""Reads the common ONNX operators into a `Network`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from .basics import BadFileError, Floats, Indices, expect
from .curves import S_CURVES, Hinge
from .moves import MOVES, moved
from .network import MOST_VALUES, MOST_WEIGHTS, Network

_POOLS = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}
_FLOATS = {onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE}
_HEADS = {"Softmax", "LogSoftmax"}
OPERATORS = {"Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "Conv", "BatchNormalization", "Dropout"}
OPERATORS |= {"Relu", "LeakyRelu", *S_CURVES, "Neg", "ReduceMean", *MOVES, *_POOLS, *_HEADS}


@dataclass(frozen=True, eq=False)
class _Varying:
    """A tensor that depends on the input. Any other is a plain array."""

    values: Indices


def read_model(
    content: bytes, shape: tuple[int, ...], mean: Floats | None = None, std: Floats | None = None
) -> Network:
    """The model applied to (x − mean) / std, for one x of this shape."""
    try:
        model, network = onnx.load_model_from_string(content), Network(shape)
    except Exception as error:  # The decoder's errors share no narrower base class.
        raise BadFileError(f"the checker covers only ONNX models: {error}") from error
    graph, x = model.graph, network.input_tensor
    stored = {each.name: each for each in graph.initializer}
    sources = [each for each in graph.input if each.name not in stored]
    expect(len(sources) == len(graph.output) == 1, "the model must have one input and one output")
    expect(sources[0].type.tensor_type.elem_type in _FLOATS, "the model's input is not of floats")
    expect(not model.functions, "the model defines functions of its own")
    declared = [axis.dim_value for axis in sources[0].type.tensor_type.shape.dim]
    fits = len(declared) == len(shape) and all(d <= 0 or d == s for d, s in zip(declared, shape))  # noqa: B905
    expect(fits, f"the model takes the shape {declared}, and not {list(shape)}")
    network.has_open_axes = any(size <= 0 for size in declared[1:])
    expect(len(stored) == len(graph.initializer), "two of the model's weights have one name")
    if mean is not None:
        x = network.scaled(x, 1.0, -np.broadcast_to(mean, shape))
    if std is not None:
        x = network.scaled(x, 1 / np.broadcast_to(std, shape))
    opsets = {each.version for each in model.opset_import if each.domain in ("", "ai.onnx")}
    expect(len(opsets) == 1 and (opset := max(opsets)) >= 7, "the model needs one opset, from 7 on")
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset, "ai.onnx": opset}

    known: dict[str, Any] = {sources[0].name: _Varying(x)}
    for node in _needed_nodes(graph):
        try:
            tensors = [
                *(stored[n] for n in node.input if n in stored),
                *(a.t for a in node.attribute),
            ]
            is_inside = not any(each.data_location for each in tensors)
            expect(is_inside, "its weights are in another file; export with external_data=False")
            onnx.checker.check_node(node, context)
            options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            expect(len(options) == len(node.attribute), "it has an attribute twice")
            expect(not network.only_order or node.op_type == "Identity", "it follows a softmax")
            expect(not {*node.output} & {*known, *stored}, "its output is defined twice")
            inputs = [
                onnx.numpy_helper.to_array(stored[name])
                if name in stored
                else known[name]
                if name
                else None
                for name in node.input
            ]
            if node.op_type in MOVES:
                results = _moved(node, inputs, options)
            else:
                results = [_Varying(_computed(network, node, inputs, options, opset))]
            known.update(pair for pair in zip(node.output, results, strict=False) if pair[0])
        except Exception as error:  # A malformed node may cause any.
            cause = error if isinstance(error, BadFileError) else repr(error)
            raise BadFileError(
                f"the checker does not cover {node.op_type} here: {cause}"
            ) from error
    result = known.get(graph.output[0].name)
    if not isinstance(result, _Varying):
        raise BadFileError("the model's output is not computed from its input")
    network.outputs = result.values.ravel()
    return network


def _needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    needed, nodes = {graph.output[0].name}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    others = {
        node.op_type if node.domain in ("", "ai.onnx") else f"{node.op_type} of {node.domain!r}"
        for node in nodes
    } - OPERATORS
    expect(not others, f"the checker does not cover {', '.join(sorted(others))}")
    return nodes[::-1]


def _moved(node: onnx.NodeProto, inputs: list[Any], options: dict[str, Any]) -> list[Any]:
    varying = [isinstance(each, _Varying) for each in inputs]
    data = [at == 0 or node.op_type == "Concat" for at in range(len(inputs))]
    expect(not any(varying) or varying == data, "it mixes values and constants")
    arrays = [x.values if isinstance(x, _Varying) else x for x in inputs]
    results = moved(node.op_type, arrays, options, len(node.output))
    return results if node.op_type == "Shape" or not any(varying) else list(map(_Varying, results))


def _computed(
    network: Network, node: onnx.NodeProto, inputs: list[Any], options: dict[str, Any], opset: int
) -> Indices:
    kind = node.op_type
    if kind in ("Add", "Sub", "Mul", "Div"):
        return _arithmetic(network, kind, *inputs)
    if kind == "MatMul":
        return _product(network, *inputs)
    if kind == "Gemm":
        return _gemm(network, options, *inputs)
    expect(isinstance(inputs[0], _Varying), "its operand is a constant")
    x: Indices = inputs[0].values
    if kind == "Neg":
        return network.scaled(x, -1.0)
    if kind == "ReduceMean":
        listed: Any = (
            inputs[1].tolist() if inputs[1:] and inputs[1] is not None else options.get("axes")
        )
        expect(listed, "it names no axes")
        last = np.moveaxis(x, listed, range(-len(listed), 0))
        terms = last.reshape(*last.shape[: -len(listed)], -1)
        means = network.linear(terms, np.array([1 / terms.shape[-1]]))
        return np.expand_dims(means, tuple(listed)) if options.get("keepdims", 1) else means
    if kind == "Conv":
        return _convolution(network, options, x, *inputs[1:])
    if kind in _POOLS:
        return _pool(network, kind, options, x)
    if kind == "BatchNormalization":
        is_plain = len(node.output) == 1 and options.get("spatial", 1)
        expect(is_plain and not options.get("training_mode"), "it is set for training")
        scale, bias, mean, variance = (
            _numbers(c).reshape(-1, *[1] * (x.ndim - 2)) for c in inputs[1:]
        )
        spread = np.sqrt(variance + options.get("epsilon", float(np.float32(1e-5))))
        return network.scaled(network.scaled(x, 1.0, -mean), scale / spread, bias)
    if kind == "Dropout":
        expect(not any(np.any(each) for each in inputs[2:]), "it is set for training")
        return x
    if kind in _HEADS:
        axis = range(x.ndim)[options.get("axis", -1 if opset >= 13 else 1)]
        spanned = x.shape[axis] if opset >= 13 else math.prod(x.shape[axis:])
        expect(spanned == x.size, "it is over only a part of the outputs")
        network.only_order = True
        return x
    leak = options.get("alpha", float(np.float32(0.01))) if kind == "LeakyRelu" else 0.0
    expect(math.isfinite(leak), "its slope is not finite")
    return network.nonlinear(x, S_CURVES.get(kind, Hinge(leak)), x[..., np.newaxis])


def _numbers(constant: Any) -> Floats:
    expect(not isinstance(constant, _Varying), "an operand that must be constant varies")
    expect(constant.dtype.kind == "f", "a constant is not made of floats")
    return np.asarray(constant, np.float64)


def _arithmetic(network: Network, kind: str, a: Any, b: Any) -> Indices:
    sign = -1.0 if kind == "Sub" else 1.0
    if isinstance(a, _Varying) and isinstance(b, _Varying) and kind in ("Add", "Sub"):
        pairs = np.stack(np.broadcast_arrays(a.values, b.values), axis=-1)
        return network.linear(pairs, np.array([1, sign]))
    if isinstance(a, _Varying):
        if kind in ("Add", "Sub"):
            return network.scaled(a.values, 1.0, sign * _numbers(b))
        return network.scaled(a.values, _numbers(b) if kind == "Mul" else 1 / _numbers(b))
    expect(isinstance(b, _Varying) and kind != "Div", "its first operand is a constant")
    if kind == "Mul":
        return network.scaled(b.values, _numbers(a))
    return network.scaled(b.values, sign, _numbers(a))


def _product(network: Network, a: Any, b: Any, bias: Floats | float = 0.0) -> Indices:
    """NumPy's matmul, of a varying tensor and a constant in either order."""
    varies_first = isinstance(a, _Varying)
    expect(varies_first or isinstance(b, _Varying), "both of its factors are constants")
    a, b = (a.values, _numbers(b)) if varies_first else (_numbers(a), b.values)
    rows = np.atleast_2d(a)[..., np.newaxis, :]
    columns = (b[np.newaxis] if b.ndim == 1 else b.swapaxes(-1, -2))[..., np.newaxis, :, :]
    expect(rows.shape[-1] == columns.shape[-1], "its factors do not fit")
    y = network.linear(rows, columns, bias) if varies_first else network.linear(columns, rows, bias)
    return y.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


def _gemm(network: Network, options: dict[str, Any], a: Any, b: Any, c: Any = None) -> Indices:
    def factor(x: Any, flipped: bool, scale: float) -> Any:
        if isinstance(x, _Varying):
            return _Varying(x.values.T if flipped else x.values)
        return scale * _numbers(x.T if flipped else x)

    alpha, bias = (
        options.get("alpha", 1.0),
        0.0 if c is None else factor(c, False, options.get("beta", 1.0)),
    )
    expect(not isinstance(bias, _Varying), "its bias varies")
    a, b = factor(a, options.get("transA", 0), alpha), factor(b, options.get("transB", 0), alpha)
    return _product(network, a, b, bias)


def _windows(x: Indices, options: dict[str, Any], kernel: tuple[int, ...]) -> Indices:
    """[batch, channels, *places, taps], with 0 for padding."""
    axes, mode = len(kernel), options.get("auto_pad", b"NOTSET")
    expect(x.ndim == axes + 2 and axes <= 2, "it is not over one or two axes")
    expect(mode in (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER"), "its auto_pad is unknown")
    expect(mode == b"NOTSET" or not any(options.get("pads", ())), "it has pads and auto_pad")
    expect(not options.get("ceil_mode"), "it has ceil_mode")
    strides, gaps = (np.array(options.get(name, [1] * axes)) for name in ("strides", "dilations"))
    spans, sizes = (np.array(kernel) - 1) * gaps + 1, np.array(x.shape[2:])
    pads = np.reshape(
        options.get("pads", [0] * 2 * axes) if mode == b"NOTSET" else [0] * 2 * axes, (2, axes)
    )
    if mode.startswith(b"SAME"):
        total = (sizes - 1) // strides * strides + spans - sizes
        expect(total.min() >= 0 and gaps.max() == 1, "runtimes disagree on its padding")
        before = (total + (mode == b"SAME_LOWER")) // 2
        pads = np.stack([before, total - before])
    expect(
        min(*strides, *gaps) > 0 and np.prod(1.0 + sizes + pads.sum(0)) <= MOST_VALUES,
        "its window is invalid",
    )
    padded = np.pad(x, [(0, 0), (0, 0), *pads.T])
    views = sliding_window_view(padded, tuple(spans), tuple(range(2, x.ndim)))
    steps = (slice(None, None, step) for step in (1, 1, *strides, *gaps))
    windows: Indices = views[tuple(steps)]
    expect(windows.size <= MOST_WEIGHTS, "its windows are too large")
    return windows.reshape(*windows.shape[: x.ndim], -1)


def _convolution(
    network: Network, options: dict[str, Any], x: Indices, weight: Any, bias: Any = None
) -> Indices:
    filters, groups = _numbers(weight), options.get("group", 1)
    kernel = tuple(options.get("kernel_shape", filters.shape[2:]))
    fits = filters.shape[1] * groups == x.shape[1] and kernel == filters.shape[2:]
    expect(fits, "its filters do not fit")
    windows = _windows(x, options, kernel)
    places = windows.shape[2:-1]
    # [batch, group, filter, place, channel × tap]
    sources = windows.reshape(len(x), groups, 1, -1, math.prod(places), windows.shape[-1])
    sources = sources.swapaxes(3, 4).reshape(len(x), groups, 1, math.prod(places), -1)
    shifts = 0.0 if bias is None else _numbers(bias).reshape(groups, -1, 1)
    y = network.linear(sources, filters.reshape(groups, len(filters) // groups, 1, -1), shifts)
    return y.reshape(len(x), len(filters), *places)


def _pool(network: Network, kind: str, options: dict[str, Any], x: Indices) -> Indices:
    kernel = x.shape[2:] if kind.startswith("Global") else tuple(options["kernel_shape"])
    windows, inside = _windows(x, options, kernel), _windows(np.ones_like(x), options, kernel)
    expect(inside.any(axis=-1).all(), "a window holds nothing but padding")
    if kind.endswith("MaxPool"):  # Padding becomes a repeat of a value that is inside.
        windows = np.where(inside, windows, windows.max(axis=-1, keepdims=True))
        return network.nonlinear(x, None, windows)
    counted = np.ones_like(inside) if options.get("count_include_pad") else inside
    return network.linear(windows, 1 / counted.sum(axis=-1, keepdims=True))
