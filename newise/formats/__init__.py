"""Reads model files. A format's libraries are imported only when such a file is read."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.formats.files import read_bytes
from newise.formats.in_memory import Model, serialised
from newise.formats.input_shapes import InputShape, Known, check_taken, checked
from newise.formats.limits import HOW_TO_EXPORT, MOST_BYTES
from newise.graph.network import ActivationKind, Head, Network, Node, Source

ACTIVATIONS: dict[str, ActivationKind] = {
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "arctan": "arctan",
    "atan": "arctan",
    "relu": "relu",
}
"""The names that a user can give to a function stored as code."""

_KERAS_SIGNATURES = (b"\x89HDF", b"PK\x03\x04")
_PICKLE_SIGNATURES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


@dataclass(frozen=True)
class Description:
    """What a model file holds. `network` is None when anything is `unsupported`.

    `outputs` names all of the file's outputs, whichever were chosen.
    """

    network: Network | None
    operators: dict[str, int]
    unsupported: tuple[str, ...]
    outputs: tuple[str, ...] = ()


@standard_arithmetic
def describe(
    path: Model,
    activation: str | None = None,
    output: str | None = None,
    *,
    example: Any = None,
    input_shape: InputShape = None,
) -> Description:
    """Read a model, reporting what is unsupported. A broken file is still an InputError."""
    if hasattr(activation, "shape"):
        raise InputError("give the example by its name, as in load(module, example=x)")
    custom = ACTIVATIONS.get(str(activation).lower())
    if activation is not None and custom is None:
        raise InputError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}")
    known = checked(input_shape)
    try:
        if isinstance(path, str | os.PathLike) and example is None:
            content, unmerged, folder = read_bytes(path, MOST_BYTES), None, Path(path).parent
        else:
            (content, unmerged), folder = serialised(path, example), None
        if content.startswith(_PICKLE_SIGNATURES):
            raise InputError(
                "the file is a pickle, which can run code and so is never opened; "
                f"convert a scikit-learn model with skl2onnx, or {HOW_TO_EXPORT}"
            )
        if content.startswith(_KERAS_SIGNATURES):
            description = _describe_keras(content, custom, output, known)
        else:
            description = _describe_onnx(content, folder, output, known)
        if isinstance(known, tuple) and description.network is not None:
            check_taken(known, description.network.input_shape)
        if unmerged is not None and (network := description.network) is not None:
            trace = partial(_traced, unmerged.SerializeToString(), output, known, network.head)
            network = replace(network, source=Source(network.nodes, trace))
            description = replace(description, network=network)
        return description
    except InputError as error:
        raise InputError(f"{_name(path)}: {error}") from error


@standard_arithmetic
def load(
    path: Model,
    activation: str | None = None,
    output: str | None = None,
    *,
    example: Any = None,
    input_shape: InputShape = None,
) -> Network:
    """Read an ONNX or Keras model, or raise one InputError that lists everything unsupported.

    `path` may also be a file's bytes, an `onnx.ModelProto`, or a `torch.nn.Module` with an
    `example` batch of one input.

    `activation` says what a Keras model's Lambda layers and custom activation compute, since
    stored code is never run: "sigmoid", "tanh", "arctan" or "relu". `output` names one of the
    model's outputs; by default all are joined, apart from labels.

    `input_shape` is the shape of one input, for a file that leaves more than its batch size open.
    Of a model with several inputs, it maps their names to their shapes.
    """
    description = describe(path, activation, output, example=example, input_shape=input_shape)
    if description.network is None:
        raise InputError(f"{_name(path)} is not supported: {'; '.join(description.unsupported)}")
    return description.network


def _traced(
    content: bytes, output: str | None, known: Known, head: Head | None
) -> tuple[Node, ...]:
    """For float32 arithmetic. PyTorch rounds each step that its exporter folds into a weight."""
    found = _describe_onnx(content, None, output, known)
    if found.network is None or found.network.source is None or found.network.head != head:
        reasons = "; ".join(found.unsupported) or "this module's last layer"
        raise InputError(f"float32 arithmetic is not modelled for {reasons}")
    return found.network.source.trace()


def _name(model: Model) -> str:
    return str(model) if isinstance(model, str | os.PathLike) else "the model"


def _describe_keras(
    content: bytes, custom: ActivationKind | None, output: str | None, input_shape: Known
) -> Description:
    from newise.formats.keras import importer, reader

    model = reader.read(content)
    network, unsupported = importer.convert(model, custom, output, input_shape)
    names = importer.output_names(model)
    return Description(network, reader.count_layers(model), unsupported, names)


def _describe_onnx(
    content: bytes, folder: Path | None, output: str | None, input_shape: Known
) -> Description:
    from newise.formats.onnx import importer, reader

    model = reader.read(content, folder)
    names = tuple(reader.one_line(each.name) for each in model.graph.output)
    operators = reader.count_operators(model)
    network, unsupported = importer.convert(model, output, input_shape)
    return Description(network, operators, unsupported, names)
