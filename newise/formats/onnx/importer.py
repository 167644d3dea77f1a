"""Turns an ONNX model into a network, and checks that against onnxruntime."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx

from newise.errors import InputError
from newise.formats import crosscheck
from newise.formats.input_shapes import Known
from newise.formats.limits import report
from newise.formats.onnx import joining, open_axes, outputs, quantised, reader
from newise.formats.onnx.execution import traced_nodes
from newise.formats.onnx.runtime import Runtime, exposing, without_halves
from newise.formats.onnx.trace import Trace
from newise.graph.network import Floats, Network, Shape, Source


class _Reading(NamedTuple):
    """A network and the runtime's values at some of its nodes, or else what is unsupported."""

    network: Network | None
    observed: dict[int, Floats]
    unsupported: tuple[str, ...] = ()


def convert(
    model: onnx.ModelProto, output: str | None, input_shape: Known
) -> tuple[Network | None, tuple[str, ...]]:
    """The network, or None and one line for each kind of thing that is unsupported."""
    batch = _fixed_first_axis(model)
    open_axes.close(model, input_shape)
    network, observed, unsupported = _batched_or_whole(model, output, batch)
    if network is not None:
        crosscheck.check(network, observed)
    return network, unsupported


def _fixed_first_axis(model: onnx.ModelProto) -> int:
    """The size of a first axis that the file fixes for all inputs alike, or else 1."""
    shapes = [each.type.tensor_type.shape.dim for each in reader.model_inputs(model.graph)]
    sizes = {int(axes[0].dim_value) if axes else 1 for axes in shapes}
    return max(1, *sizes) if len(sizes) == 1 and max(map(len, shapes)) > 1 else 1


def _batched_or_whole(model: onnx.ModelProto, output: str | None, batch: int) -> _Reading:
    """Operators and shapes decide whether a fixed first axis is a batch. Values have no say."""
    if batch == 1:
        return _read(model, output, 1)
    try:
        batched = _read(model, output, batch)
    except InputError:
        return _read(model, output, 1)
    if batched.network is None and (whole := _read(model, output, 1)).network is not None:
        return whole
    return batched


def _read(file: onnx.ModelProto, chosen: str | None, batch: int) -> _Reading:
    model = joining.joined(file, batch)
    outputs.narrow(model, chosen)
    trace = Trace(quantised.without_requantising(model), batch)
    if unsupported := trace.unsupported | quantised.integer_arithmetic(model.graph):
        return _Reading(None, {}, report(unsupported))
    output, head = trace.output()
    original = Runtime(model, batch)
    traced, skipped = trace.shapes(), int(batch > 1)
    sources = reader.model_inputs(file.graph)
    ins = {each.name: reader.traced_shape(each)[skipped:] for each in sources}
    known = ins | traced  # It lacks only a final softmax, which is then the one output.
    outs = {each.name: known.get(each.name, output.shape) for each in model.graph.output}
    network = trace.builder.finish(output, head, original.replay)
    network = replace(network, half_inputs=joining.halves(file, batch), tensors=(ins, outs))
    source = Source(network.nodes, partial(traced_nodes, model, batch))
    position = {node: index for index, node in enumerate(trace.builder.kept(output))}
    names = {position[node]: group for node, group in trace.landmarks.items() if node in position}
    names.pop(0, None)
    wanted = sorted({model.graph.output[0].name}.union(*names.values()))
    # Rounding to float16 would need a tolerance in which a wrong layer could hide.
    if (precise := without_halves(model)) is not model:
        original.replay(np.zeros(network.input_shape))  # The file itself must run too.
    _check_levels(trace, model, batch)
    runtime = Runtime(exposing(precise, wanted, shapes_of=list(traced)), batch)
    for (name, shape), actual in zip(traced.items(), runtime.shapes(list(traced)), strict=True):
        _check_shape(name, shape, actual, batch)
    inputs = crosscheck.probes(network.nodes[0].size)
    values = dict(zip(wanted, runtime.run(wanted, inputs), strict=True))
    observed = {
        index: np.hstack([values[name].reshape(len(inputs), -1) for name in group])
        for index, group in names.items()
    }
    return _Reading(replace(network, source=source), {0: inputs, **observed})


def _check_levels(trace: Trace, model: onnx.ModelProto, batch: int) -> None:
    """Rounding on the way to a quantised weight can move it by a whole level, for every input."""
    if not (levels := trace.constant_levels()):
        return
    names = list(levels)
    found = Runtime(exposing(model, names), batch).constants(names)
    for name, actual in zip(names, found, strict=True):
        if (np.resize(levels[name], actual.shape) != actual).any():  # It repeats over a batch.
            raise InputError(
                f"the quantised constant {name!r} has other levels in onnxruntime than in exact "
                "arithmetic; store it in the file, as onnxruntime's quant_pre_process does"
            )


def _check_shape(name: str, traced: Shape, actual: Shape, batch: int) -> None:
    """A later pool could hide a wrong shape from the comparison of values."""
    if batch > 1 and (traced[:1], actual) != ((1,), (batch, *traced[1:])):
        raise InputError("the first axis is not a batch")
    if batch == 1 and actual != traced:
        raise InputError(
            f"{name!r} has the shape {traced} by the ONNX standard, but {actual} in onnxruntime"
        )
