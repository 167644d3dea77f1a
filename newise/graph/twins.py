"""Rewrites a network so that each of two similar neurons is the other plus their difference.

Two copies that are relaxed apart each lose their whole relaxation error, however alike they are.
Here the first copy's error cancels between them, and what is left shrinks with their difference.
The result encloses the same function for any pairs at all, so no proof depends on their choice.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from newise.graph.builder import Builder, Tensor
from newise.graph.changes import change, difference
from newise.graph.network import Activation, Indices, Network, Node


class Twin(NamedTuple):
    """Where a node's elements have their partners: in an earlier node of its kind, or in itself."""

    node: int
    partners: Indices | None = None
    """For an activation: each element's, or −1. A partner in its own node has none itself.

    None pairs whole nodes, whose operands have the same shapes.
    """


def both_ways(network: Network, twins: Mapping[int, Twin]) -> Network:
    """Its outputs are the network's, and then the same again by differences. `twins` is by node.

    A difference keeps an error however small the region is, so neither way is always the tighter.
    """
    builder, plain = Builder.after(network)
    builder.name = "twins"
    tensors = [Tensor(index, node.shape) for index, node in enumerate(network.nodes)]
    for index, node in enumerate(network.nodes):
        ends = [tensors[at] for at in node.operands]
        if (twin := twins.get(index)) is None:
            if tuple(x.node for x in ends) != node.operands:
                tensors[index] = builder.repeat(node, ends)
            continue
        partner = network.nodes[twin.node]
        if partner.operation != node.operation:
            raise ValueError("twins must compute the same function")
        starts = [tensors[at] for at in partner.operands]
        if twin.partners is None:
            tensors[index] = _following(builder, node, tensors[twin.node], starts, ends)
        else:
            leader = None if twin.node == index else tensors[twin.node]
            tensors[index] = _partly(builder, node, twin.partners, leader, starts[0], ends[0])
    return builder.finish(builder.concat([plain, builder.reshape(tensors[-1], (-1,))]))


def _following(
    builder: Builder, node: Node, leader: Tensor, starts: list[Tensor], ends: list[Tensor]
) -> Tensor:
    steps = [difference(builder, *pair) for pair in zip(ends, starts, strict=True)]
    return builder.add(leader, change(builder, node, starts, steps, ends))


def _partly(
    builder: Builder,
    node: Node,
    partners: Indices,
    leader: Tensor | None,
    start: Tensor,
    end: Tensor,
) -> Tensor:
    """An activation of which some elements have partners. Without a leader, it is its own."""
    assert isinstance(node.operation, Activation)
    paired, single = np.flatnonzero(partners >= 0), np.flatnonzero(partners < 0)
    if leader is None and (partners[partners[paired]] >= 0).any():
        raise ValueError("a partner in the same node must have none itself")

    def picked(x: Tensor, elements: Indices) -> Tensor:
        is_planes = len(elements) % (node.size // node.shape[0]) == 0  # Rows then keep windows.
        return builder.index_map(x, elements.reshape(-1, *node.shape[1:] * is_planes))

    def placed(x: Tensor, elements: Indices) -> Tensor:
        source = np.full(node.size, -1)
        source[elements] = np.arange(len(elements))
        return builder.index_map(x, source.reshape(node.shape))

    alone = None
    if len(single):
        operand = picked(end, single)
        alone = placed(builder.repeat(replace(node, shape=operand.shape), [operand]), single)
    leader = leader or alone
    assert leader is not None
    leaders, starts = (picked(x, partners[paired]) for x in (leader, start))
    moved = placed(_following(builder, node, leaders, [starts], [picked(end, paired)]), paired)
    return builder.add(alone, moved) if alone else moved
