"""A network as one long list of values. Each layer computes the next few from earlier ones.

Value 0 is the number zero, and the inputs follow it. A tensor is an array of values' numbers, so an
operator that only moves elements needs no layer.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .basics import TINY, Floats, Indices, expect
from .curves import Curve, Hinge

MOST_VALUES, MOST_WEIGHTS = 2**19, 2**26
_BLOCK = 256


class Block(NamedTuple):
    """Some of a layer's elements, as a matrix over the values that they read."""

    elements: Indices
    sources: Indices
    weights: Floats
    sizes: Floats


@dataclass(frozen=True, eq=False)
class Linear:
    """Each weight and bias is within eight roundings of the true one, or within TINY."""

    values: slice
    blocks: list[Block]
    bias: Floats


@dataclass(frozen=True, eq=False)
class Neurons:
    """A curve of each value of `operand`, or else the largest value of each of the `windows`."""

    values: slice
    operand: Indices
    curve: Curve | None
    windows: Indices

    def sides(
        self, chosen: Indices, leaders: Indices, lower: Floats, upper: Floats
    ) -> list[tuple[Indices, Curve]]:
        """Curves of one value each. A neuron is at least the first, and at most the last.

        For a pool those values are the `leaders`, [2, values], which lie in their windows.
        """
        if self.curve is not None:
            return [(self.operand[chosen], self.curve)]
        windows, found = self.windows[chosen], list[tuple[Indices, Curve]]()
        for leader, ends in zip(leaders[:, self.values][:, chosen], (lower, upper), strict=True):
            others = np.where(windows == leader[:, np.newaxis], -np.inf, ends[windows])
            found.append((leader, Hinge(bend=others.max(axis=1, keepdims=True))))
        return found


class Network:
    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self.layers: list[Linear | Neurons] = []
        self.neurons: list[Neurons] = []
        self.count, self._weights, self._longest_sum = 1, 0, 0
        self.inputs, self.input_tensor = self._new_values(input_shape)
        self.outputs = np.zeros(0, np.int64)
        self.has_open_axes = False
        """Beside the first, so that the proof chose their sizes."""
        self.only_order = False
        """A final softmax was left out, which keeps only the outputs' order."""

    @property
    def rounding(self) -> float:
        """Sixteen times the relative error of any sum here, which has 64 terms to spare.

        No size is charged for the errors of more than eight such sums.
        """
        return 16 * (max(self.count, self._longest_sum) + 64) * 2.0**-53

    def linear(self, sources: Indices, weights: Floats, bias: Floats | float = 0.0) -> Indices:
        """bias + Σ weight × value, over the last axis. All three broadcast."""
        shape = np.broadcast_shapes(sources.shape, weights.shape, (*np.shape(bias), 1))
        values, tensor = self._new_values(shape[:-1])
        expect(math.prod(shape) <= MOST_WEIGHTS, f"a layer has over {MOST_WEIGHTS:,} products")
        expect(np.isfinite(weights).all() and np.isfinite(bias).all(), "a weight is not finite")
        sources, weights = (
            np.broadcast_to(sources, (1, *shape)),
            np.broadcast_to(weights, (1, *shape)),
        )
        # Elements that read the same values go together, which keeps the matrices small.
        order, blocks = np.argsort(sources.max(axis=-1), axis=None, kind="stable"), []
        for elements in np.split(order, range(_BLOCK, len(order), _BLOCK)):
            at = np.unravel_index(elements, sources.shape[:-1])
            read, columns = np.unique(sources[at].ravel(), return_inverse=True)
            entries = len(elements) * len(read)
            self._weights += entries
            expect(self._weights <= MOST_WEIGHTS, f"its matrices pass {MOST_WEIGHTS:,} entries")
            places = np.arange(0, entries, len(read)).repeat(shape[-1]) + columns
            signed, sizes = (
                np.bincount(places, each.ravel(), entries).astype(float).reshape(-1, len(read))
                for each in (weights[at], abs(weights[at]) + TINY)
            )
            blocks.append(Block(elements, read, signed, sizes))
        self._longest_sum = max(self._longest_sum, shape[-1])
        self.layers.append(Linear(values, blocks, np.broadcast_to(bias, tensor.shape).ravel()))
        return tensor

    def scaled(self, x: Indices, weight: Floats | float, bias: Floats | float = 0.0) -> Indices:
        return self.linear(x[..., np.newaxis], np.asarray(weight)[..., np.newaxis], bias)

    def nonlinear(self, x: Indices, curve: Curve | None, windows: Indices) -> Indices:
        """`windows` has a last axis for the values that each neuron reads."""
        values, tensor = self._new_values(windows.shape[:-1])
        self.neurons.append(Neurons(values, x.ravel(), curve, windows.reshape(tensor.size, -1)))
        self.layers.append(self.neurons[-1])
        return tensor

    def _new_values(self, shape: tuple[int, ...]) -> tuple[slice, Indices]:
        values = slice(self.count, self.count + math.prod(shape))
        expect(values.start < values.stop, "a tensor is empty")
        expect(values.stop <= MOST_VALUES, f"it has more than {MOST_VALUES:,} values")
        self.count = values.stop
        return values, np.arange(values.start, values.stop, dtype=np.int64).reshape(shape)
