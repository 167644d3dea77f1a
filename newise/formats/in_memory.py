"""Turns a model that is not in a file into the bytes that its file would hold."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from newise.errors import InputError, require
from newise.formats.limits import MOST_BYTES

if TYPE_CHECKING:
    import onnx
    import torch

Model: TypeAlias = "str | os.PathLike[str] | bytes | onnx.ModelProto | torch.nn.Module"


def serialised(model: Any, example: Any) -> tuple[bytes, onnx.ModelProto | None]:
    """For a PyTorch module, also its operators as they are before the exporter merges any."""
    unmerged = None
    # An object's library has been imported already, so none is loaded here just to ask.
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        model, unmerged = _exported(model, example)
    elif example is not None:
        raise InputError("only a PyTorch module takes an example")
    if "onnx" in sys.modules and isinstance(model, sys.modules["onnx"].ModelProto):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise InputError(
            "it is read from an ONNX or Keras file, its bytes, an onnx.ModelProto or a "
            f"torch.nn.Module, not from a {type(model).__name__}"
        )
    if len(model) > MOST_BYTES:
        raise InputError(f"it takes more than {MOST_BYTES} bytes")
    return bytes(model), unmerged


def _exported(module: torch.nn.Module, example: Any) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """As the module computes in evaluation mode. It is left as it was."""
    import torch

    if example is None:
        raise InputError("a PyTorch module needs example=, a batch of one input")
    require("onnxscript", "torch", "reading a PyTorch module")
    is_several = isinstance(example, tuple) and all(hasattr(each, "shape") for each in example)
    inputs = tuple(_as_input(each, module) for each in (example if is_several else [example]))
    modes = {part: part.training for part in module.modules()}
    try:
        program = torch.onnx.export(module.eval(), inputs, verbose=False, optimize=False)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"PyTorch could not export it: {cause}") from error
    finally:
        for part, was_training in modes.items():
            part.training = was_training
    assert program is not None
    unmerged = _with_plain_casts(program.model_proto)
    program.optimize()
    return program.model_proto, unmerged


def _with_plain_casts(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each CastLike becomes a Cast, as the exporter's optimiser would have made it."""
    import onnx

    # Weights are listed as inputs for the inference, which would otherwise copy them.
    graph, typed = model.graph, onnx.helper.make_tensor_value_info
    inputs = [*graph.input, *(typed(w.name, w.data_type, w.dims) for w in graph.initializer)]
    outline = onnx.helper.make_graph(graph.node, "outline", inputs, [])
    outlined = onnx.helper.make_model(outline, opset_imports=model.opset_import)
    values = onnx.shape_inference.infer_shapes(outlined).graph.value_info
    types = {each.name: each.type.tensor_type.elem_type for each in (*inputs, *values)}
    for node in graph.node:
        if node.op_type == "CastLike" and (kind := types.get(node.input[1])):
            node.op_type = "Cast"
            node.attribute.append(onnx.helper.make_attribute("to", kind))
            del node.input[1]
    return model


def _as_input(example: Any, module: torch.nn.Module) -> torch.Tensor:
    """In the type of the module's weights, since NumPy's default type is not PyTorch's."""
    import torch

    types = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
    if isinstance(example, torch.Tensor) and not example.is_floating_point():
        return example  # Such as tokens, which the importer explains.
    try:
        return torch.as_tensor(example, dtype=next(types, torch.get_default_dtype()))
    except (TypeError, ValueError, RuntimeError):
        name = type(example).__name__
        raise InputError(
            f"the example must be a tensor or array, or a tuple of them, not this {name}"
        ) from None
