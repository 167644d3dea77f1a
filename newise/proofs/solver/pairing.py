"""Finds the neurons that are twins, from their values at some points. No proof depends on it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from newise.engine import Engine
from newise.graph.changes import has_slope
from newise.graph.network import Activation, Floats, Indices, MaxPool, Multiply, Network
from newise.graph.twins import Twin

POINTS = 24
"""As many as tell neurons apart."""

_MOST_VALUES = 2**22
_ALIKE = 0.5  # A difference, as a share of a layer's spread. That of unrelated ones is √2.
_NEAREST = 0.3  # The same, of their spread, for a neuron that was chosen for being the nearest.
_MOST_PAIRED = 0.75  # of the smaller group, which must then have found partners
_MOST_COMPARED = 2**22  # pairs of neurons, in all
_MOST_CANDIDATES = 2**16  # pairs of nodes


def find_twins(engine: Engine, points: Floats) -> dict[int, Twin]:
    """In two branches, or in the halves of one layer, as with block-diagonal weights."""
    if engine.network.rounds:  # Each of two equal neurons would have an error of its own.
        return {}
    nodes, candidates = engine.network.nodes, list(_candidates(engine.network))
    read = sorted({at for pair in candidates for node in pair for at in nodes[node].operands})
    if not candidates or len(candidates) > _MOST_CANDIDATES:
        return {}
    points = points[: max(2, _MOST_VALUES // sum(nodes[at].size for at in read))]
    values = dict(
        zip(read, (each.astype(np.float64) for each in engine.values(points, read)), strict=True)
    )
    found: dict[int, tuple[float, Twin]] = {}
    compared = 0
    with np.errstate(all="ignore"):
        for node, other in candidates:
            ours, theirs = ([values[at] for at in nodes[each].operands] for each in (node, other))
            shapes = [[nodes[at].shape for at in nodes[each].operands] for each in (node, other)]
            half = nodes[node].size // 2 if node == other else 0
            if half:
                ours, theirs = [ours[0][:, half:]], [ours[0][:, :half]]
            partners: Indices | None = None
            if node != other and shapes[0] == shapes[1] and nodes[node].shape == nodes[other].shape:
                distance = max(map(_distance, ours, theirs))
            elif half and ours[0].shape == theirs[0].shape:
                distance, partners = _distance(ours[0], theirs[0]), np.arange(half)
            else:
                distance = np.inf
            pairs = ours[0].shape[1] * theirs[0].shape[1]
            can_match = isinstance(nodes[node].operation, Activation)
            if not distance < _ALIKE and can_match and compared + pairs <= _MOST_COMPARED:
                distance, partners = _matched(ours[0], theirs[0])
                compared += pairs
            if partners is not None:
                partners = np.concatenate([np.full(half, -1), partners])
            if distance < found.get(node, (_ALIKE,))[0]:
                found[node] = distance, Twin(other, partners)
    return {node: twin for node, (_, twin) in found.items()}


def _candidates(network: Network) -> Iterator[tuple[int, int]]:
    """Nodes that compute the same function, where the later does not read the earlier."""
    ancestors: list[int] = []  # as bits
    alike: dict[object, list[int]] = {}
    for index, node in enumerate(network.nodes):
        ancestors.append(1 << index)
        for operand in node.operands:
            ancestors[index] |= ancestors[operand]
        if isinstance(node.operation, Activation | MaxPool | Multiply) and has_slope(node):
            earlier = alike.setdefault(node.operation, [])
            yield from ((index, other) for other in earlier if not ancestors[index] >> other & 1)
            if isinstance(node.operation, Activation) and node.size > 1:
                yield index, index
            earlier.append(index)


def _distance(ours: Floats, theirs: Floats) -> float:
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - theirs.mean()))


def _matched(ours: Floats, theirs: Floats) -> tuple[float, Indices]:
    """Each neuron with its nearest, for a copy whose neurons were reordered or partly removed."""
    squares = (ours**2).sum(axis=0)[:, np.newaxis] + (theirs**2).sum(axis=0) - 2 * ours.T @ theirs
    partners = squares.argmin(axis=1)
    shares = (
        np.linalg.norm(ours - theirs[:, partners], axis=0) / np.sqrt(len(ours)) / ours.std(axis=0)
    )
    partners = np.where(shares < _NEAREST, partners, -1)
    if len(set(partners[partners >= 0])) < _MOST_PAIRED * min(ours.shape[1], theirs.shape[1]):
        return np.inf, partners
    return float(shares[partners >= 0].mean()), partners
