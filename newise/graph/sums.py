"""Finds the sums that a runtime may compute in one go, and bounds their errors in any order.

A **tree** is a set of linear nodes in which each element goes to one element of a last node, the
root. That element is a sum of **terms**: biases, and values from outside times weights.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from newise.errors import InputError
from newise.graph.network import Add, Affine, IndexMap, Indices, Node, Scale
from newise.graph.noise import LARGEST_CONSTANT, UNDERFLOW, UNIT, Noise, accumulated

_LAYER_ROUNDINGS = 4  # of a term: its product, a factor such as Gemm's alpha, and two to spare
_SCALE_ROUNDINGS = 8  # A factor may first be computed, as from a variance.
_LONG_SUM = 64  # terms, from which a tighter charge is worth a further node
_MOST_ROUNDINGS = 2**17


@dataclass(frozen=True, eq=False)
class Tree:
    root: int
    terms: Indices
    """How many can be other than zero, for each element."""
    products: int
    """The most roundings that a term meets in being multiplied."""
    gain: float
    """At least any product of weights on a term's way."""

    @property
    def roundings(self) -> int:
        """The most that a term meets."""
        return max(int(self.terms.max()) - 1, 0) + self.products

    def charges(self) -> tuple[float, Noise]:
        """The relative error of each term, and then the noise on their sum.

        An addition errs by u of a partial sum. That has at most the positive terms, or at most the
        negative ones, so its size is at most (Σ|terms| + |sum|) / 2.
        """
        count, whole = int(self.terms.max()), accumulated(self.roundings)
        underflow = (count + 1) * (self.products + 1) * self.gain * UNDERFLOW
        if count < _LONG_SUM:
            return whole, Noise(0, underflow)
        half = count * UNIT / 2
        return (half + self.products * UNIT) * (1 + 4 * whole), Noise(half, underflow)


def trees(nodes: Sequence[Node]) -> dict[int, Tree]:
    """The tree of each node that is in one."""
    readers = Counter(operand for node in nodes for operand in node.operands)
    grown: dict[int, Tree] = {}
    parent: dict[int, int] = {}
    for index, node in enumerate(nodes):
        if not _is_linear(node):
            continue
        goes_on = isinstance(node.operation, Scale | Add | IndexMap)
        parts = []
        for at in node.operands:
            if goes_on and at in grown and readers[at] == 1:
                parent[at] = index
                parts.append(grown[at])
            else:
                gain = 1.0 if goes_on else _deferred_gain(nodes, at)
                parts.append(Tree(at, np.ones(nodes[at].size, np.int64), 0, gain))
        grown[index] = _checked(_joined(index, node, parts), node)
    for index in sorted(parent, reverse=True):
        grown[index] = grown[parent[index]]
    return grown


def _is_linear(node: Node) -> bool:
    """Copies of one element would share its error, where the runtime rounds each sum anew."""
    if isinstance(node.operation, IndexMap):
        read = node.operation.source[node.operation.source >= 0]
        return len(np.unique(read)) == len(read)
    is_cast = node.limit < math.inf
    return isinstance(node.operation, Affine | Add) and not is_cast


def _deferred_gain(nodes: Sequence[Node], at: int) -> float:
    """How much larger a layer's operand is, if the runtime applies its scalar factors later."""
    gain = 1.0
    while isinstance(operation := nodes[at].operation, Scale | IndexMap):
        if isinstance(operation, Scale):
            if operation.bias.any() or np.ptp(operation.weight):
                break
            factor = min(abs(float(operation.weight.flat[0])), 1.0)
            gain = gain / factor if factor else math.inf
        at = nodes[at].operands[0]
    return gain


def _joined(index: int, node: Node, parts: Sequence[Tree]) -> Tree:
    operation, terms = node.operation, parts[0].terms
    products, gain = max(each.products for each in parts), max(each.gain for each in parts)
    if isinstance(operation, IndexMap):
        terms = np.where(operation.source < 0, 0, terms[operation.source])
    elif isinstance(operation, Affine):
        if isinstance(operation, Scale):
            products += _SCALE_ROUNDINGS
        else:
            rows = operation.weight.reshape(len(operation.weight), -1)
            terms = np.count_nonzero(rows, axis=1).repeat(node.size // len(rows))
            products += _LAYER_ROUNDINGS
        terms, gain = terms + 1, gain * max(1.0, float(abs(operation.weight).max()))
    else:
        terms = terms + parts[1].terms
    return Tree(index, terms, products, gain)


def _checked(tree: Tree, node: Node) -> Tree:
    """Within these limits, no partial result of values within their own limit overflows."""
    layer = node.operation
    bias = (abs(layer.bias) + layer.bias_error).max() if isinstance(layer, Affine) else 0
    if max(tree.gain, bias) > LARGEST_CONSTANT:
        raise InputError(f"layer {node.name!r} has weights or biases that may overflow float32")
    if tree.roundings > _MOST_ROUNDINGS:
        raise InputError(
            f"layer {node.name!r} sums more than {_MOST_ROUNDINGS:,} terms, "
            "too many to bound in float32"
        )
    return tree
