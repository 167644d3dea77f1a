"""Restates a journal, which is about the engine's nodes, as steps about the checker's layers."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from newise.checker.files import TYPES
from newise.checker.steps import MOST_ROWS, STEPS, Step
from newise.engine import Entry, Page
from newise.graph import network as ir
from newise.graph.network import Floats, Indices, Network
from newise.quadratic.findings import Finding, Leaders

_PIECES = 128  # They are even, so it takes more to match the method's own bands.
_LETTERS = {np.dtype(kind): letter for letter, kind in TYPES.items()}


def encoded(steps: Iterable[Step]) -> Iterator[bytes]:
    for name, arrays in steps:
        yield bytes([1 + list(STEPS).index(name)])
        for array in arrays:
            yield struct.pack(f"<c{array.ndim}I", _LETTERS[array.dtype], *array.shape)
            yield array.tobytes()


def nonlinear_nodes(network: Network) -> list[int]:
    """Each is one layer of the checker's neurons."""
    kinds = ir.Activation | ir.MaxPool
    return [at for at, node in enumerate(network.nodes) if isinstance(node.operation, kinds)]


class Translation:
    """`conditions` gives the checker's number for each of the engine's margins.

    If `coarse`, the slopes of a hidden row are kept to a byte each.
    """

    def __init__(self, network: Network, conditions: Indices, is_box: bool, coarse: bool) -> None:
        self._conditions, self._is_box, self._coarse = conditions, is_box, coarse
        nodes, self._layers = network.nodes, nonlinear_nodes(network)
        self._inputs = nodes[0].size
        is_neuron = np.repeat(
            [at in self._layers for at in range(len(nodes))], [n.size for n in nodes]
        )
        self._neuron_numbers = is_neuron.cumsum() - 1
        self._readers = {nodes[at].operands[0]: layer for layer, at in enumerate(self._layers)}
        self._readers[0] = -1
        self._origins = [_origin(network, nodes[at].operands[0]) for at in self._layers]

    def steps(self, journal: list[Any]) -> Iterator[Step]:
        """Only the last page may have branched."""
        forms = None
        for record in journal:
            if isinstance(record, Leaders):
                leaders = np.stack([record.elements] * 2)
                yield _step("lines", record.layer, np.zeros(leaders.shape), leaders)
            elif isinstance(record, Finding):
                if record.forms is not forms:
                    yield self._forms(record)
                forms = record.forms
                yield self._quadratic(record)
            else:
                yield from self._entries(record)
        for page in journal[-1].children if isinstance(journal[-1], Page) else ():
            yield _step("pick", page.clause)
            yield from self._tree(page)
        yield _step("end")

    def _tree(self, root: Page) -> Iterator[Step]:
        waiting = [root]
        while waiting:
            page = waiting.pop()
            if self._is_box:
                yield _step("clip")
            yield from self._entries(page)
            if page.split_node >= 0:
                name, arrays = _step("split", self._readers[page.split_node], page.split_element)
                yield name, [*arrays, np.array(page.split_at)]
            if not (children := page.children):
                yield _step("end")
            waiting += reversed(children)

    def _entries(self, page: Page) -> Iterator[Step]:
        """Neighbouring tiles of rows that met the same neurons become one step."""
        for (kind, node), run in groupby(page.entries, lambda each: (each.kind, each.node)):
            entries = list(run)
            if kind == "lines":
                slopes, leaders = entries[-1].slopes, entries[-1].rows
                layer = self._layers.index(node)
                yield _step("lines", layer, slopes.reshape(2, -1), leaders.reshape(2, -1))
                continue
            if kind == "rows":  # Threads finish their tiles in any order. Cuts have their own.
                entries.sort(key=lambda each: each.neurons.tobytes())
            for _, alike in groupby(entries, lambda each: each.neurons.tobytes()):
                yield from self._rows(kind, node, list(alike))

    def _rows(self, kind: str, node: int, entries: list[Entry]) -> Iterator[Step]:
        rows, neurons = (
            np.concatenate([e.rows for e in entries]),
            self._neuron_numbers[entries[0].neurons],
        )
        slopes, multipliers, multiples = (
            np.concatenate([getattr(e, name) for e in entries]).reshape(len(rows), -1).T
            for name in ("slopes", "multipliers", "multiples")
        )
        for layer, chosen, columns in self._targets(node, rows):
            for part in (slice(at, at + MOST_ROWS) for at in range(0, len(chosen), MOST_ROWS)):
                own = columns[part]
                scales, codes = _coded(slopes[:, own], self._coarse and node >= 0)
                # The engine bounds the negative of each row from above.
                shifts = 0 - multipliers[:, own]
                yield _step(
                    kind, layer, chosen[part], neurons, scales, codes, shifts, multiples[:, own]
                )

    def _targets(self, node: int, rows: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """A layer, its rows that are multiples of these rows of a node, and which each one is."""
        if node < 0:
            yield -1, self._conditions[rows], np.arange(len(rows))
        for layer, (origin, their_rows) in enumerate(self._origins):
            if origin == node:
                column = np.full(max(rows.max(), their_rows.max()) + 2, -1)
                column[rows] = np.arange(len(rows))
                chosen = np.flatnonzero(column[their_rows] >= 0)
                chosen = chosen[np.argsort(column[their_rows[chosen]], kind="stable")]
                yield layer, chosen, column[their_rows[chosen]]

    def _forms(self, found: Finding) -> Step:
        forms, neurons = found.forms, slice(self._inputs, None)
        return _step(
            "forms", found.depth, forms.slopes[neurons], forms.prices, forms.rewards[neurons]
        )

    def _quadratic(self, found: Finding) -> Step:
        if found.depth == len(self._layers):
            layer, rows = -1, self._conditions[found.rows]
        else:  # The lower ends come first, and then the upper ones.
            layer, size = found.depth, len(self._origins[found.depth][1]) // 2
            rows = 2 * (found.rows % size) + found.rows // size
        coefficients = -found.multipliers.inputs[self._inputs :]
        return _step(
            "quadratic", layer, rows, found.anchors, coefficients, found.multipliers.scales, _PIECES
        )


def _origin(network: Network, node: int) -> tuple[int, Indices]:
    """The last node up to this one that does more than scale or move single elements.

    With it comes, for each row of this node, the row of that one with the same bound, or −1.
    """
    rows = np.arange(2 * network.nodes[node].size)
    while isinstance(operation := network.nodes[node].operation, ir.Scale | ir.IndexMap):
        if isinstance(operation, ir.Scale):
            moved = rows ^ (operation.weight.ravel()[rows // 2] < 0)
        else:
            moved = 2 * operation.source.ravel()[rows // 2] + rows % 2
        rows, node = np.where((rows < 0) | (moved < 0), -1, moved), network.nodes[node].operands[0]
    return node, rows


def _coded(slopes: Floats, coarse: bool) -> tuple[Floats, NDArray[Any]]:
    """Each neuron's base and unit, and codes for which a slope is base + unit × code."""
    if not (coarse and slopes.size):
        return np.repeat([[0.0], [1.0]], len(slopes), axis=1), slopes
    base, unit = slopes.min(axis=1), np.ptp(slopes, axis=1) / 255
    codes = (slopes - base[:, np.newaxis]) / np.maximum(unit, 1e-30)[:, np.newaxis]
    return np.stack([base, unit]), np.rint(codes).clip(0, 255).astype(np.uint8)


def _step(name: str, *numbers: Any) -> Step:
    def stored(array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind == "f":
            single = array.astype("<f4")
            return np.where(np.isfinite(single), single, np.float32(0))
        return array.astype("<i4") if array.dtype.kind == "i" else array

    return name, [stored(np.asarray(each)) for each in numbers]
