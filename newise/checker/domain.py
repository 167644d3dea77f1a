"""A part of a case that is still open, and lower bounds on sums of its values.

A **violation** is an input of the part that meets one of its clauses. All that a domain knows is
true of its violations, so if a range is empty or no clause is left, it has none.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from .basics import TINY, Floats, Indices, finite_or_nothing
from .claims import Case
from .network import Linear, Network, Neurons

Relaxation: TypeAlias = Callable[[Neurons, Floats], Iterator[tuple[Indices, Floats, Floats]]]
"""Given the coefficients a of a layer's neurons h, yields values z, their coefficients m, and
costs, such that Σ a·h ≥ Σ m·z + Σ cost. Each array has a column for each row."""


class Domain:
    def __init__(self, network: Network, case: Case) -> None:
        self.network, self.case, self.clauses = network, case, set(range(len(case.clauses)))
        self.lower, self.upper = np.full(network.count, -np.inf), np.full(network.count, np.inf)
        self.lower[: network.inputs.stop] = 0, *case.lower
        self.upper[: network.inputs.stop] = 0, *case.upper
        self.size = np.zeros(network.count)
        """Bounds each value, and for a linear one the sum of its terms' sizes."""
        self.cuts = np.zeros((len(case.lower), 0)), np.zeros(0)
        """Weights, [inputs, cuts], and constants. Each cut's sum is at most 0."""
        self.forms: Any = None
        self._current = 0  # Layers that start at this value or later may narrow further.

    @property
    def is_closed(self) -> bool:
        return not self.clauses or bool((self.lower > self.upper).any())

    def copy(self) -> Domain:
        other = copy.copy(self)
        other.lower, other.upper, other.size = (
            self.lower.copy(),
            self.upper.copy(),
            self.size.copy(),
        )
        return other

    def narrow(self, values: Indices, lower: Floats | float, upper: Floats | float) -> None:
        np.fmax.at(self.lower, values, lower)
        np.fmin.at(self.upper, values, upper)
        self._current = min(self._current, int(values.min()) + 1)

    def refresh(self, last: int) -> int:
        """Interval arithmetic, through the layer of this value. Gives the end of that layer."""
        lower, upper, size, stop = self.lower, self.upper, self.size, self.network.inputs.stop
        size[:stop] = np.maximum(abs(lower[:stop]), abs(upper[:stop]))
        for layer in self.network.layers:
            own = layer.values
            if own.start > last:
                break
            stop = own.stop
            if own.start < self._current:
                continue
            low, high, size[own] = self._interval(layer)
            error = self.network.rounding * size[own] + TINY
            lower[own] = np.maximum(lower[own], finite_or_nothing(low - error))
            upper[own] = np.minimum(upper[own], -finite_or_nothing(-high - error))
            self._current = stop
        return int(stop)

    def _interval(self, layer: Linear | Neurons) -> tuple[Floats, Floats, Floats]:
        if isinstance(layer, Linear):
            middle, radius, size = (
                layer.bias.copy(),
                np.zeros(len(layer.bias)),
                abs(layer.bias) + TINY,
            )
            for elements, sources, weights, sizes in layer.blocks:
                low, high = self.lower[sources] / 2, self.upper[sources] / 2
                middle[elements] += weights @ (low + high)
                radius[elements] = sizes @ (high - low + TINY)
                size[elements] += sizes @ (self.size[sources] + TINY)
            return middle - radius, middle + radius, size
        low, high = self.lower[layer.windows].max(axis=1), self.upper[layer.windows].max(axis=1)
        if layer.curve is not None:
            least = layer.curve.least(np.array([[1.0], [-1.0]]), np.zeros(1), low, high)
            low, high = least[0], -least[1]
        return low, high, np.maximum(abs(low), abs(high)) + TINY

    def substitute(self, rows: Floats, relax: Relaxation) -> tuple[Floats, Floats]:
        """Rewrites sums of values, [values, rows], until only the inputs' coefficients count.

        Each sum is then at least that of the inputs, plus its total and less its error. A
        coefficient's rounding is paid for by the size of the value that it multiplies.
        """
        total, sizes = np.zeros((2, rows.shape[1]))
        for layer in reversed(self.network.layers):
            if layer.values.start >= len(rows):
                continue
            a = rows[layer.values]
            live = np.asarray(a.any(axis=1))
            sizes += self.size[layer.values][live] @ abs(a[live])
            if isinstance(layer, Linear):
                total += layer.bias[live] @ a[live]
                for elements, sources, weights, _ in layer.blocks:
                    if (chosen := live[elements]).any():
                        rows[sources] += weights[chosen].T @ a[elements[chosen]]
                continue
            for sources, m, costs in relax(layer, a):
                if (np.diff(sources) > 0).all():  # This is only quicker.
                    rows[sources] += m
                else:
                    np.add.at(rows, sources, m)
                total += costs.sum(axis=0)
                sizes += self.size[sources] @ abs(m) + abs(costs).sum(axis=0)
        underflow = TINY * (1 + self.size[: len(rows)].max()) ** 2
        return total, self.network.rounding * sizes + underflow

    def least(self, a: Floats) -> Floats:
        """Of sums of the inputs, [inputs, rows]. A ball bounds a part, and the box the rest."""
        case, live = self.case, np.flatnonzero(a.any(axis=1))
        a, centre, values = a[live], case.centre[live, np.newaxis], live + 1
        lower, upper = self.lower[values, np.newaxis], self.upper[values, np.newaxis]
        total, sizes = np.zeros(a.shape[1]), (self.size[values] + abs(centre[:, 0])) @ abs(a)
        if case.norm < np.inf and len(live):
            room = np.maximum(np.where(a > 0, centre - lower, upper - centre), 0)
            part = np.copysign(_part_for_ball(abs(a), room, case), a)
            dual = np.linalg.norm(part, 2 if case.norm == 2 else np.inf, axis=0)
            lost = case.radius * (dual + TINY)
            a, total, sizes = a - part, (part * centre).sum(axis=0) - lost, sizes + lost
        total += np.minimum(a * lower, a * upper).sum(axis=0)
        return total - self.network.rounding * sizes - TINY

    def clip(self) -> None:
        """No input can add more to a cut's sum than that has to spare at its least."""
        inputs = self.network.inputs
        for weights, constant in zip(self.cuts[0].T, self.cuts[1], strict=True):
            lower, upper = self.lower[inputs], self.upper[inputs]
            terms = np.append(np.minimum(weights * lower, weights * upper), constant)
            least = terms.sum() - self.network.rounding * abs(terms).sum() - TINY
            if not np.isfinite(least):
                continue
            if least > 0:
                self.clauses = set()
                return
            room = -least / abs(weights) * (1 + self.network.rounding)
            low = np.where(weights < 0, np.nextafter(upper - room, -np.inf), -np.inf)
            high = np.where(weights > 0, np.nextafter(lower + room, np.inf), np.inf)
            self.narrow(np.arange(inputs.start, inputs.stop), low, high)


def _part_for_ball(sizes: Floats, room: Floats, case: Case) -> Floats:
    """Any part up to the whole is sound. At the best, the worst point just reaches the sphere."""
    is_round = case.norm == 2
    high = np.linalg.norm(sizes, axis=0) / case.radius if is_round else sizes.max(axis=0)
    low = np.zeros_like(high)
    for _ in range(24):
        level = (low + high) / 2
        steps = np.fmin(sizes / level, room) if is_round else room * (sizes > level)
        inside = np.linalg.norm(steps, case.norm, axis=0) <= case.radius
        low, high = np.where(inside, low, level), np.where(inside, level, high)
    return np.asarray(np.fmin(sizes, high * room if is_round else high))
