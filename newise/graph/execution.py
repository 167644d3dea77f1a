"""Widens a network's constants until it covers every float32 execution of its file.

A bound holds for every choice of constants within their errors, made anew for each element at
each point. So a proof about the result is an ordinary one.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

from newise.errors import InputError
from newise.graph import noise
from newise.graph.network import Activation, Affine, Multiply, Network, Node, Scale
from newise.graph.noise import LARGEST_VALUE, Noise
from newise.graph.simplify import finished
from newise.graph.sums import trees
from newise.options import Arithmetic

_Layer = TypeVar("_Layer", bound=Affine)

_ABOVE = 1 + 2.0**-50  # for the rounding of an error bound's own few operations

_executed: WeakKeyDictionary[Network, Network] = WeakKeyDictionary()


def executed(network: Network, arithmetic: Arithmetic) -> Network:
    """The network that a claim in this arithmetic is about. Call it before adding any layer."""
    if arithmetic == "real" or network.rounds:
        return network
    if network not in _executed:
        source = network.source
        if source is None or source.nodes is not network.nodes:
            raise InputError(
                "float32 arithmetic is modelled only for the operators of an ONNX file, as it was "
                "loaded; export this model to ONNX"
            )
        _executed[network] = charged(replace(network, nodes=source.trace(), source=None))
    return _executed[network]


def charged(network: Network) -> Network:
    """With the errors of rounding its input, and of computing each of its nodes in float32."""
    old, tree_of = network.nodes, trees(network.nodes)
    nodes: list[Node] = []
    places: list[int] = []

    def noisy(at: int, error: Noise) -> int:
        nodes.append(error.after(at, nodes[at]))
        return len(nodes) - 1

    for index, node in enumerate(old):
        operation, tree = node.operation, tree_of.get(index)
        operands = [places[at] for at in node.operands]
        after, is_value = _noise_of(node), tree is None or tree.root == index
        if tree is not None and tree.roundings:
            # A term is charged once, where it enters the tree.
            share, last = tree.charges()
            enters = [tree_of.get(at) is not tree for at in node.operands]
            if isinstance(operation, Affine):
                operation = _widened(operation, share * enters[0], share, last.absolute)
            else:
                entry = Noise(share, limit=math.inf)
                pairs = zip(operands, enters, strict=True)
                operands = [noisy(at, entry) if is_new else at for at, is_new in pairs]
            if is_value and (last.relative or not isinstance(operation, Affine)):
                after = last
        limit = min(node.limit, LARGEST_VALUE) if is_value and after is None else math.inf
        nodes.append(replace(node, operation=operation, operands=tuple(operands), limit=limit))
        places.append(len(nodes) - 1 if after is None else noisy(len(nodes) - 1, after))
    last_node = noisy(places[-1], noise.TIES) if network.head else places[-1]
    return replace(network, nodes=finished(nodes, last_node), approximates=True, rounds=True)


def held_values(network: Network) -> list[tuple[int, str]]:
    """The nodes that enclose a tensor of the runtime's, each with the kind of its operation."""
    nodes = network.nodes

    def kind(node: Node) -> str:
        layer = node.operation
        is_noise = isinstance(layer, Scale) and (layer.weight == 1).all() and not layer.bias.any()
        return kind(nodes[node.operands[0]]) if network.rounds and is_noise else node.kind

    return [
        (index, kind(node))
        for index, node in enumerate(nodes)
        if not network.rounds or node.limit < math.inf or index in (0, len(nodes) - 1)
    ]


def _noise_of(node: Node) -> Noise | None:
    """Of a node that is no sum. None if it only selects values, or changes their signs."""
    operation = node.operation
    if not node.operands or operation == Multiply():
        return noise.ROUNDING
    if operation in (Activation("relu"), Activation("relu", -1.0)):
        return None
    if isinstance(operation, Activation | Multiply):
        if node.kind not in noise.CURVES:
            raise InputError(f"float32 arithmetic is not modelled for the layer {node.name!r}")
        return noise.CURVES[node.kind]
    return None


def _widened(layer: _Layer, of_weights: float, of_bias: float, underflow: float) -> _Layer:
    error = layer.weight_error
    bias_error = layer.bias_error + of_bias * (abs(layer.bias) + layer.bias_error) + underflow
    return replace(
        layer,
        weight_error=(error + of_weights * (1 + error)) * _ABOVE,
        bias_error=bias_error * _ABOVE,
    )
