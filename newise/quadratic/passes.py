"""One quadratic pass over one region: narrower ranges a layer at a time, and then the outputs."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from newise.engine.budget import UNLIMITED, Budget, report
from newise.engine.regions import Regions
from newise.graph import network as ir
from newise.graph.network import Floats, Indices, Network
from newise.quadratic.ball import Ball
from newise.quadratic.bands import Bands, curve_bands, fitted_lines, maximum_bands
from newise.quadratic.findings import Leaders
from newise.quadratic.layers import Layer, Map, taps
from newise.quadratic.plan import QUICK_SEARCH, Plan
from newise.quadratic.relaxation import Relaxation, Rows
from newise.quadratic.rows import RowBounds, both_ends
from newise.quadratic.shared import SharedForms
from newise.quadratic.squares import SQUARE, balanced, factors

_NARROWEST = 1e-3  # of a layer's mean range: a search needs some room in each
_USUAL_CUT = 0.25  # of a range, that an own form takes off one end
_SLACK = 0.03  # of a range, that it gives back to be proved sooner, if that is slow


class _Neurons(NamedTuple):
    """What a layer computes, from inputs that this map gives and that lie in these ranges."""

    operation: ir.Operation
    linear: Map
    lower: Floats
    upper: Floats


class QuadraticPass:
    """`lower` and `upper` hold proved ranges of every node, which this narrows in place.

    Hidden neurons get forms of their own as the plan says, or else for `refining` seconds.
    """

    def __init__(
        self,
        network: Network,
        plan: Plan,
        region: Regions,
        lower: Floats,
        upper: Floats,
        refining: float | None = None,
    ) -> None:
        self._network, self._plan = network, plan
        ends = np.cumsum([node.size for node in network.nodes[:-1]])
        self._ranges = list(zip(np.split(lower, ends), np.split(upper, ends), strict=True))
        relaxation, hidden = Relaxation.of(Ball.of(region)), plan.layers.hidden
        shared = SharedForms(relaxation)
        self._bounds = RowBounds(relaxation, shared.forms, plan)
        for at, layer in enumerate(hidden):
            neurons = self._neurons(layer)
            # Lines are exact for one function of the inputs, but a product's ranges add up two.
            if (
                layer.operand.reads.stop > relaxation.inputs.stop
                or neurons.linear is not layer.operand
            ):
                seconds = refining and refining / min(len(hidden) - at, 2.5)
                spent = self._narrow(layer, neurons, seconds)
                refining = refining and max(refining - spent, 0)
            relaxation = relaxation.extended(*self._banded(layer, neurons))
            count = layer.values.stop - layer.values.start
            shared.extend(relaxation, plan.factorises(count, len(relaxation)))
            self._bounds = RowBounds(relaxation, shared.forms, plan)
            report((at + 1) / (len(hidden) + 1))

    def margins(self, pairs: Indices, known: Floats) -> Floats:
        """Lower bounds of y_i − y_j, no worse than those `known`."""
        return self._best(self._rows(self._plan.layers.outputs.differences(pairs)), known)

    def narrow_outputs(self) -> None:
        lower, upper = self._ranges[-1]
        rows = both_ends(self._rows(self._plan.layers.outputs))
        least, most = np.split(self._best(rows, np.concatenate([lower, -upper])), 2)
        lower[:], upper[:] = least, -most

    def try_clauses(
        self, pairs: Indices, clauses: Indices, known: Floats, measure: bool, near: Floats
    ) -> tuple[bool, Floats]:
        """Whether each clause has a margin that is proved positive, and a guess at every margin."""
        rows, known = self._rows(self._plan.layers.outputs.differences(pairs)), known.copy()
        still_open = np.flatnonzero(~np.isin(clauses, clauses[known > 0]) | measure)
        shared = self._bounds.with_shared_forms(rows.select(still_open))
        known[still_open] = np.fmax(known[still_open], shared)
        order = np.lexsort([-known, clauses])
        best = order[np.unique(clauses[order], return_index=True)[1]]
        proved, known[best] = self._bounds.try_all(
            rows.select(best), known[best], measure, near[best]
        )
        return proved, known

    def _rows(self, linear: Map) -> Rows:
        return self._bounds.relaxation.rows(linear)

    def _best(self, rows: Rows, known: Floats) -> Floats:
        best: Floats = np.fmax(known, self._bounds.with_shared_forms(rows))
        if len(rows) <= self._plan.own_outputs:
            own = self._bounds.with_own_forms(rows, self._plan.own_search, np.zeros(len(rows)))
            best = np.fmax(best, own)
        return best

    def _neurons(self, layer: Layer) -> _Neurons:
        node = self._network.nodes[layer.node]
        if not isinstance(node.operation, ir.Multiply):
            return _Neurons(node.operation, layer.operand, *self._ranges[node.operands[0]])
        pairs = factors(self._network, node)
        ranges = np.hstack([self._ranges[operand] for operand in node.operands])
        weights, lower, upper = balanced(*ranges[:, pairs])
        linear = layer.operand.combinations(np.tile(pairs, (2, 1)), weights)
        return _Neurons(SQUARE, linear, lower, upper)

    def _narrow(self, layer: Layer, neurons: _Neurons, seconds: float | None) -> float:
        """The ranges of the neurons' inputs. Gives the time spent on own forms."""
        (curve, linear, lower, upper), bounds = neurons, self._bounds
        if not self._plan.shares_forms(2 * len(lower), len(bounds.relaxation)):
            return 0
        rows, count = both_ends(self._rows(linear)), len(lower)
        best = np.fmax(np.concatenate([lower, -upper]), bounds.with_shared_forms(rows))
        began = time.monotonic()
        ends = self._plan.own_ends(bounds.neurons) if seconds is None else len(rows) * (seconds > 0)
        if ends and bounds.neurons and bounds.has_own_forms and isinstance(curve, ir.Activation):
            gains = _gains(curve, best[:count], -best[count:]) * self._readership(layer)
            chosen = np.argsort(-gains.ravel(), kind="stable")[: min(ends, (gains > 0).sum())]
            budget = UNLIMITED if seconds is None else Budget(began + seconds)
            slack = (
                _SLACK
                * np.tile(-best[count:] - best[:count], 2)[chosen]
                * min(1, bounds.neurons / 800)
            )
            own = bounds.with_own_forms(rows.select(chosen), QUICK_SEARCH, slack, budget)
            best[chosen] = np.fmax(best[chosen], own)
        lower[:], upper[:] = best[:count], -best[count:]
        return time.monotonic() - began

    def _readership(self, layer: Layer) -> Floats:
        """For each neuron, the norm of the weights that read it."""
        layers = self._plan.layers
        squares = np.zeros(layers.hidden[-1].values.stop)
        for reader in (*(each.operand for each in layers.hidden), layers.outputs):
            squares[reader.reads] += (reader.weight**2).sum(axis=0)
        return np.sqrt(squares[layer.values])

    def _banded(self, layer: Layer, neurons: _Neurons) -> tuple[Map, Bands]:
        """A layer's bands, and the map that gives the input of each."""
        node, pieces = self._network.nodes[layer.node], self._plan.pieces
        operation, linear, lower, upper = neurons
        room = np.maximum(_NARROWEST * np.mean(upper - lower) - (upper - lower), 0) / 2
        lower, upper = lower - room, upper + room
        match operation:
            case ir.Activation() as curve:
                bands = curve_bands(curve, lower, upper, pieces)
            case ir.MaxPool(stencil):
                image = self._network.nodes[node.operands[0]].shape
                pixels = taps(stencil, image[1:], node.shape[1:])
                planes = np.arange(image[0]).reshape(-1, 1, 1) * (image[1] * image[2])
                windows = np.where(pixels < 0, -1, planes + pixels).reshape(node.size, -1)
                leaders, bands = maximum_bands(windows, lower, upper, pieces)
                linear = linear.rows(leaders)
                if (journal := self._plan.journal) is not None:
                    journal.append(Leaders(len(self._bounds.relaxation.layers), leaders))
            case _:
                raise TypeError(f"{node.kind} has no bands")
        if not isinstance(node.operation, ir.Multiply):
            least, most = self._ranges[layer.node]
            np.fmax(least, bands[1].min(axis=1), out=least)
            np.fmin(most, bands[2].max(axis=1), out=most)
        return linear, bands


def _gains(curve: ir.Activation, lower: Floats, upper: Floats) -> Floats:
    """[2, neurons]: how much straighter each curve gets if the lower or upper end moves in."""

    def crookedness(low: Floats, high: Floats) -> Floats:
        bands = curve_bands(curve, low, high, 16)
        bands[0] -= (low / 2 + high / 2)[:, np.newaxis]
        return np.sqrt(fitted_lines(bands)[1])

    cut, whole = _USUAL_CUT * (upper - lower), crookedness(lower, upper)
    gains = whole - np.stack([crookedness(lower + cut, upper), crookedness(lower, upper - cut)])
    return np.where(gains > 1e-3 * np.nan_to_num(whole).mean(), gains, 0)
