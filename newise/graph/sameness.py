"""Finds the elements that are exactly equal when some inputs are, by numbering their values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from newise.graph import network as ir
from newise.graph.network import Indices, Network, Node

Multiple: TypeAlias = tuple[Fraction | float, int]
"""A factor, and the number of the value that it multiplies."""

_ZERO: Multiple = (0, -1)
_MOST_WEIGHTS = 2**20  # of a layer that is compared row by row


def output_values(network: Network, sources: Indices) -> list[Multiple]:
    """Each output, where input i has the value of input sources[i]. Equal numbers are equal values.

    It can miss an equality, but never invents one.
    """
    numbering = _Numbering()
    values = [[numbering.named(("input", at)) for at in sources.tolist()]]
    for node in network.nodes[1:]:
        shapes = tuple(network.nodes[at].shape for at in node.operands)
        values.append(numbering.of(node, [values[at] for at in node.operands], shapes))
    return values[-1]


def moved_by(network: Network, inputs: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """For each node, the elements that may change when these inputs do."""
    moved = [inputs]
    for node in network.nodes[1:]:
        operands = [moved[at] for at in node.operands]
        match node.operation:
            case ir.Dense(weight=weight):
                moved.append(np.asarray(weight[:, operands[0]].any(axis=1)))
            case ir.IndexMap(source=source):
                moved.append(operands[0][source] & (source >= 0))
            case ir.Scale() | ir.Add() | ir.Activation() | ir.Multiply(summed=False):
                moved.append(np.logical_or.reduce(operands))
            case _:
                moved.append(np.full(node.size, any(each.any() for each in operands)))
    return moved


class _Numbering:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def named(self, definition: Hashable) -> Multiple:
        return 1, self._numbers.setdefault(definition, len(self._numbers))

    def of(self, node: Node, operands: list[list[Multiple]], shapes: Hashable) -> list[Multiple]:
        operation, first = node.operation, operands[0]
        kind: Hashable = operation
        if isinstance(operation, ir.Affine):
            # Constants that were rounded alike may still differ, unless they are the same ones.
            is_exact = not (operation.weight_error or operation.bias_error.any())
            kind = id(operation.weight), id(operation.bias_error)
            if is_exact and isinstance(operation, ir.Convolution):
                constants = operation.weight.tobytes(), operation.bias.tobytes()
                kind = *constants, operation.weight.shape, operation.stencil, operation.groups
            elif is_exact and operation.weight.size <= _MOST_WEIGHTS:
                return self._by_rows(operation, first)
        match operation:
            case ir.IndexMap(source=source):
                return [first[at] if at >= 0 else _ZERO for at in source.tolist()]
            case ir.Add():
                pairs = zip(*operands, strict=True)
                return [self._sum(((1, a), (1, b)), 0) for a, b in pairs]
            case ir.Activation() | ir.Multiply(summed=False):
                _, function = self.named(kind)
                return [self.named((function, *each)) for each in zip(*operands, strict=True)]
        _, whole = self.named((kind, node.shape, shapes, *map(tuple, operands)))
        return [self.named(("element", whole, at)) for at in range(node.size)]

    def _by_rows(self, layer: ir.Affine, operand: list[Multiple]) -> list[Multiple]:
        """Zeros are passed over, so that the blocks of one matrix can be equal."""
        rows: Iterable[Iterable[tuple[float, Multiple]]]
        if isinstance(layer, ir.Scale):
            rows = ([term] for term in zip(layer.weight.tolist(), operand, strict=True))
        else:
            rows = (zip(row.tolist(), operand, strict=True) for row in layer.weight)
        return list(map(self._sum, rows, layer.bias.tolist()))

    def _sum(self, terms: Iterable[tuple[float, Multiple]], bias: float) -> Multiple:
        totals: dict[int, Fraction | float] = {}
        for weight, (factor, number) in terms:
            if factor == 1 and number not in totals:
                totals[number] = weight
            elif weight and factor:
                earlier = Fraction(totals.get(number, 0))
                totals[number] = earlier + Fraction(weight) * Fraction(factor)
        kept = sorted((number, total) for number, total in totals.items() if total)
        if bias or len(kept) > 1:
            return self.named(("sum", bias, *kept))
        return (kept[0][1], kept[0][0]) if kept else _ZERO
