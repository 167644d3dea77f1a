"""The passes that turn a builder's list of nodes into a network's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from newise.errors import InputError
from newise.graph.network import Affine, IndexMap, Node, Scale


def finished(nodes: Sequence[Node], output: int) -> tuple[Node, ...]:
    """The nodes that `output` needs, simplified exactly, checked and made read-only."""
    return tuple(_frozen(node) for node in pruned(_shifts_folded(pruned(nodes, output)), -1))


def check_weights(nodes: Sequence[Node], most: float) -> None:
    for node in nodes:
        if isinstance(node.operation, Affine) and not node.operation.weight_error <= most:
            raise InputError(f"layer {node.name!r} has a weight that float64 cannot represent")


def survivors(nodes: Sequence[Node], output: int) -> list[int]:
    """For each finished node, the original one whose value it has."""
    needed = _live(nodes, output)
    return [needed[index] for index in _live(_shifts_folded(pruned(nodes, output)), -1)]


def _live(nodes: Sequence[Node], output: int) -> list[int]:
    live = {0, output % len(nodes)}
    for index in reversed(range(len(nodes))):
        if index in live:
            live.update(nodes[index].operands)
    return sorted(live)


def pruned(nodes: Sequence[Node], output: int) -> list[Node]:
    """The input and the nodes that `output` depends on, renumbered."""
    number = {old: new for new, old in enumerate(_live(nodes, output))}
    return [
        replace(nodes[index], operands=tuple(number[operand] for operand in nodes[index].operands))
        for index in number
    ]


def _shifts_folded(nodes: list[Node]) -> list[Node]:
    """Make x + constant the bias of x's layer, if that has none and nothing else reads it."""
    readers = Counter(operand for node in nodes for operand in node.operands)
    folded = list(nodes)
    for index, node in enumerate(nodes):
        shift = node.operation
        if not isinstance(shift, Scale) or shift.weight_error or (shift.weight != 1).any():
            continue
        layer = folded[node.operands[0]]
        linear = layer.operation
        if (
            isinstance(linear, Affine)
            and readers[node.operands[0]] == 1
            and layer.limit == node.limit == np.inf
            and not (linear.bias.any() or linear.bias_error.any())
        ):
            biased = replace(linear, bias=shift.bias, bias_error=shift.bias_error)
            folded[index] = replace(layer, operation=biased, known_range=node.known_range)
    return folded


def _frozen(node: Node) -> Node:
    operation = node.operation
    arrays: dict[str, Any]
    if isinstance(operation, IndexMap):
        arrays = {"source": np.ascontiguousarray(operation.source, np.int64)}
    elif isinstance(operation, Affine):
        arrays = {
            field: np.ascontiguousarray(getattr(operation, field), np.float64)
            for field in ("weight", "bias", "bias_error")
        }
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError(f"layer {node.name!r} has a weight or bias that is NaN or infinite")
    else:
        return node
    for array in arrays.values():
        array.flags.writeable = False
    return replace(node, operation=replace(operation, **arrays))
