"""What `optimized` takes from quadratic bounds: their closed form, for one small hidden layer."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from newise.engine import Engine, printable
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims
from newise.graph import network as ir
from newise.graph.network import Floats, Indices
from newise.quadratic.ball import Ball
from newise.quadratic.bands import curve_bands
from newise.quadratic.closed import ClosedForms, closed_search
from newise.quadratic.findings import noted_values
from newise.quadratic.layers import Layers
from newise.quadratic.plan import Plan
from newise.quadratic.relaxation import Relaxation, Rows
from newise.quadratic.team import shared_out, working
from newise.quadratic.verification import Forms, Multipliers, proved_form

_SPARES = 0.008, 0.04, 0.15  # of each margin, left for what the search overlooks; tried in turn
_PIECES = 48
_INPUTS_A_JOB = 5  # whose arrays stay in the cache


def closed_radii(engine: Engine, claims: Claims, wanted: Floats, caps: Floats) -> Floats:
    """A proved radius for each claim, or zero where none would reach the `wanted` one."""
    proved, plan = np.zeros(len(claims)), Plan.of(engine)
    if plan is None:
        return proved
    [layer], claims = plan.layers.hidden, Claims(claims.regions.on_host(), claims.pairs)
    maps = layer.operand, plan.layers.outputs
    is_plain = [each.reads.start for each in maps] == [0, layer.values.start]
    if not is_plain or any(sparse.issparse(each.weight) for each in maps):
        return proved
    jobs = np.split(np.arange(len(claims)), range(_INPUTS_A_JOB, len(claims), _INPUTS_A_JOB))
    threads = plan.factorising_threads(len(layer.operand.bias), layer.values.stop)
    network = _OneLayer(engine.on_cpu(), plan.layers)
    if threads > 1 and len(jobs) > 1:  # Each job would otherwise start every thread again.
        network.engine.threads = 1

    def job(rows: Indices) -> None:
        for spare in _SPARES:
            part = claims.select(rows)
            found = closed_search(plan.layers, network.curve, part.regions, part.pairs, spare)
            radii = np.minimum(list(map(printable, np.nan_to_num(found.radii))), caps[rows])
            radii[radii < wanted[rows]] = 0
            passed = network.proves(claims.select(rows, radii.clip(0)), found)
            proved[rows[passed]] = radii[passed]
            if not len(rows := rows[(radii > 0) & ~passed]):
                break

    with suppress(OutOfTimeError), working(engine.budget):
        shared_out(job, jobs, threads)
    return proved


@dataclass(frozen=True, eq=False)
class _OneLayer:
    engine: Engine
    layers: Layers

    @property
    def curve(self) -> ir.Activation:
        curve = self.engine.network.nodes[self.layers.hidden[0].node].operation
        assert isinstance(curve, ir.Activation)
        return curve

    def proves(self, claims: Claims, found: ClosedForms) -> NDArray[np.bool_]:
        """Whether each claim with a positive radius is proved. Lines settle its distant rivals."""
        nodes, [layer] = self.engine.network.nodes, self.layers.hidden
        lines = self.engine.bound(claims.regions, "verinet", claims.pairs, "every_node")
        operand = nodes[layer.node].operands[0]
        start = sum(node.size for node in nodes[:operand])
        ranges = np.stack([lines.lower, lines.upper], 1)[..., start : start + nodes[operand].size]
        margins = self.layers.outputs.differences(claims.pairs.reshape(-1, 2))
        doubtful = ~((lines.margins > 0) & np.isfinite(lines.margins))
        passed = (claims.regions.radii > 0) & np.isfinite(ranges).all(axis=(1, 2))
        for row in np.flatnonzero(passed & doubtful.any(axis=1)).tolist():
            ball = Ball.of(claims.regions.select(np.array([row])))
            rivals = np.flatnonzero(doubtful[row])
            bands = curve_bands(self.curve, ranges[row, 0], ranges[row, 1], _PIECES)
            relaxation = Relaxation.of(ball).extended(layer.operand, bands)
            own = margins.rows(row * doubtful.shape[1] + np.arange(doubtful.shape[1]))
            rows = relaxation.rows(own).select(rivals)
            bounds = _verified(relaxation, rows, found, (row, rivals), self.engine.journal)
            passed[row] = (bounds > 0).all()
        return passed


def _verified(
    relaxation: Relaxation,
    rows: Rows,
    found: ClosedForms,
    at: tuple[int, Indices],
    journal: list[Any] | None,
) -> Floats:
    """Each row with a form of its own."""
    inputs, neurons = relaxation.inputs, relaxation.layers[0].values
    anchors, prices, rewards, multipliers = np.zeros((4, len(rows), len(relaxation)))
    anchors[:, inputs], prices[:, inputs] = found.anchors[at], found.prices[at]
    rewards[:, neurons], multipliers[:, neurons] = found.rewards[at], found.multipliers[at]
    slopes = np.zeros(len(relaxation))
    forms = (proved_form(relaxation, slopes, *each) for each in zip(prices, rewards, strict=True))
    chosen = Multipliers(anchors.T, multipliers.T, np.eye(len(rows)))
    return noted_values(relaxation, rows, Forms.beside(list(forms)), chosen, journal)
