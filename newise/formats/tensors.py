"""The tensors of a model's file, which its network holds flattened and joined."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from newise.engine.checks import long_axes
from newise.errors import InputError
from newise.graph.network import Network, Shape
from newise.properties.declarations import DeclaredNetwork, DeclaredTensor


def check_networks(declared: Sequence[DeclaredNetwork], networks: Sequence[Network]) -> None:
    """Each element that a VNN-LIB 2.0 file names must be that element of its model."""
    if not declared:
        return
    names = [each.name for each in declared]
    if len(networks) != len(declared):
        raise InputError(
            f"the property needs one network for each of {', '.join(names)}, in that order, "
            f"not {len(networks)}"
        )
    for each, network in zip(declared, networks, strict=True):
        if each.equal_to and network is not networks[names.index(each.equal_to)]:
            raise InputError(f"{each.name} is equal-to {each.equal_to}: give one network for both")
        inputs: Mapping[str, Shape] = {"": network.input_shape}
        outputs: Mapping[str, Shape] = {"": (network.output_size,)}
        if network.tensors is not None:
            inputs, outputs = network.tensors
            if len(inputs) == 1:
                inputs = dict.fromkeys(inputs, network.input_shape)
        _check_tensors(each.name, "input", each.inputs, inputs)
        _check_tensors(each.name, "output", each.outputs, outputs)


def _check_tensors(
    network: str, kind: str, declared: Sequence[DeclaredTensor], actual: Mapping[str, Shape]
) -> None:
    """One declared tensor may stand for all of the model's, joined."""
    for name in (tensor.onnx_name for tensor in declared):
        if name and (name not in actual or len(declared) < len(actual)):
            raise InputError(
                f"the property takes {name!r} as an {kind} of {network}, but its model's {kind}s "
                + ("have no ONNX names" if "" in actual else f"are {list(actual)}")
                + "; --model-output chooses another" * (kind == "output" and "" not in actual)
            )
    if len(declared) == 1 < len(actual):
        actual = {"": (sum(map(math.prod, actual.values())),)}
    if len(declared) != len(actual):
        raise InputError(
            f"the property declares {len(declared)} {kind}s of {network}, but its model has "
            f"{len(actual)}; only an ONNX model's can be declared one by one"
        )
    for tensor, (name, shape) in zip(declared, actual.items(), strict=True):
        meant = tensor.onnx_name or (tensor.name if tensor.name in actual else name)
        if meant != name:
            raise InputError(
                f"declare the {kind}s of {network} in its model's order, {list(actual)}: "
                f"{meant!r} stands in the place of {name!r}"
            )
        # A flat tensor suits any axes. Other axes in another order would name other elements.
        ours, theirs = long_axes(tensor.shape), long_axes(shape)
        if tensor.size != math.prod(shape) or (min(len(ours), len(theirs)) > 1 and ours != theirs):
            raise InputError(
                f"the property declares {tensor.heading} for {network}, but the model's "
                f"{kind} has the shape {list(shape)}"
            )
