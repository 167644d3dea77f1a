"""A network over one region, in offsets from the middle of each range, built a layer at a time.

Every input of the region gives values v and neuron inputs z that satisfy all that is stated here.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from newise.graph.network import Floats, Indices
from newise.quadratic.ball import Ball, distance_above
from newise.quadratic.bands import Bands
from newise.quadratic.layers import Map, Matrix, sum_error
from newise.quadratic.team import checkpoint

Columns: TypeAlias = NDArray[Any]
"""A line for each value or neuron, and a column for each row. Searches use float32."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Quantities that are within `noise` of weight · v[reads] + shift."""

    reads: slice
    weight: Matrix
    shift: Floats
    noise: Floats
    span: Floats
    """At least |weight| · reach + |shift|, and for a neuron that and half its range together."""
    numbers: Indices
    """Which of their map's outputs they are."""

    def __len__(self) -> int:
        return len(self.shift)

    def select(self, chosen: Indices) -> Rows:
        fields = (self.weight, self.shift, self.noise, self.span)
        weight, shift, noise, span = (field[chosen] for field in fields)
        return Rows(self.reads, weight, shift, noise, span, self.numbers[chosen])

    def coefficients(self, values: int, kind: type[np.floating[Any]]) -> Columns:
        """The weights, over all the values."""
        found = np.zeros((values, len(self)), kind)
        found[self.reads] = (
            self.weight.toarray() if sparse.issparse(self.weight) else self.weight
        ).T
        return found

    def times(self, values: Columns) -> Columns:
        """weight · values[reads]"""
        return np.asarray(self._weight(values) @ values[self.reads])

    def back(self, coefficients: Columns) -> Columns:
        """What coefficients of the quantities amount to on values[reads]."""
        return np.asarray(self._weight(coefficients).T @ coefficients)

    def _weight(self, operand: Columns) -> Matrix:
        checkpoint()
        return self._rounded if operand.dtype == np.float32 else self.weight

    @cached_property
    def _rounded(self) -> Matrix:
        return self.weight.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Neurons:
    """A layer. Each neuron's input and its entry of v[values] lie in its band."""

    inputs: Rows
    values: slice
    bands: Bands

    @cached_property
    def rounded(self) -> Columns:
        """The bands in float32, for searches."""
        return self.bands.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The network's own values are `centre` + v, where |v| ≤ `reach`."""

    ball: Ball
    layers: tuple[Neurons, ...]
    centre: Floats
    reach: Floats

    @staticmethod
    def of(ball: Ball) -> Relaxation:
        return Relaxation(ball, (), ball.centre, ball.reach)

    @property
    def inputs(self) -> slice:
        return slice(0, len(self.ball.centre))

    def __len__(self) -> int:
        return len(self.centre)

    def rows(self, linear: Map, middle: Floats | float = 0.0, reach: Floats | float = 0.0) -> Rows:
        """The map's outputs less `middle`, from which they are at most `reach` away."""
        centre, offsets = self.centre[linear.reads], self.reach[linear.reads]
        shift = linear.weight @ centre + linear.bias - middle
        whole, moved = (linear.sizes @ np.stack([abs(centre) + offsets, offsets], axis=1)).T
        noise = linear.error * whole + linear.bias_error
        noise += sum_error(len(centre)) * (whole + abs(linear.bias) + abs(middle))
        # Doubling covers the rounding of these bounds themselves.
        span = 2 * (moved + abs(shift) + reach)
        return Rows(linear.reads, linear.weight, shift, 2 * noise, span, np.arange(len(shift)))

    def extended(self, linear: Map, bands: Bands) -> Relaxation:
        """With one more layer."""
        knots, lowest, highest = bands[0], bands[1].min(axis=1), bands[2].max(axis=1)
        middle, centre = knots[:, 0] / 2 + knots[:, -1] / 2, lowest / 2 + highest / 2
        reach = np.maximum(distance_above(highest, centre), distance_above(centre, lowest))
        # Moving a band rounds it, by no more than evaluating a cost on it does.
        moved = bands - np.stack([middle, centre, centre])[..., np.newaxis]
        inputs = self.rows(linear, middle, abs(moved[0]).max(axis=1))
        values = slice(len(self), len(self) + len(centre))
        layer = Neurons(inputs, values, moved)
        centre, reach = np.concatenate([self.centre, centre]), np.concatenate([self.reach, reach])
        return Relaxation(self.ball, (*self.layers, layer), centre, reach)

    @cached_property
    def unsigned(self) -> Relaxation:
        """With each weight's size in its place."""
        layers = [
            replace(layer, inputs=replace(layer.inputs, weight=abs(layer.inputs.weight)))
            for layer in self.layers
        ]
        return replace(self, layers=tuple(layers))

    def forward(self, slopes: Floats, free: Columns) -> Columns:
        """Each neuron's input, if `free` holds the inputs and the residuals h − slope × z."""
        values, inputs = free.copy(), np.zeros_like(free)
        slopes = slopes.astype(free.dtype)[:, np.newaxis]
        for layer in self.layers:
            inputs[layer.values] = layer.inputs.times(values)
            values[layer.values] += slopes[layer.values] * inputs[layer.values]
        return inputs

    def backward(self, slopes: Floats, coefficients: Columns) -> Columns:
        """The transpose of `forward`."""
        free = np.zeros_like(coefficients)
        slopes = slopes.astype(free.dtype)[:, np.newaxis]
        for layer in reversed(self.layers):
            reaching = coefficients[layer.values] + slopes[layer.values] * free[layer.values]
            free[layer.inputs.reads] += layer.inputs.back(reaching)
        return free
