"""Chooses the margins that a problem's proof bounds: plain ones, or also those of twins."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from newise.engine import Engine
from newise.engine.budget import Budget
from newise.engine.claims import Claims, differences
from newise.engine.regions import Regions
from newise.engine.settings import Computation
from newise.graph.network import Floats
from newise.graph.twins import both_ways
from newise.proofs.solver import pairing
from newise.proofs.solver.conditions import Margins, condition_margins
from newise.proofs.solver.problems import Problem
from newise.proofs.solver.sampling import points_in

# Shares of what a plain bound loses, that one by differences may leave.
_TWINS_PAY = 0.8
_MOSTLY_ROUNDING = 1e-4  # Such close twins are bounded in float64.

_SMALLER = 1 / 8  # of a region: twins that differ more may pay only after some splits


class ProofMargins(NamedTuple):
    margins: Margins
    engine: Engine
    has_twins: bool


def proof_margins(problem: Problem, computation: Computation, budget: Budget) -> ProofMargins:
    """With twins, each margin is followed in its clause by the same one, by differences."""
    plain = condition_margins(problem.network, problem.cases, problem.regions, problem.front)
    engine = computation.engine(plain.network).within(budget)
    if problem.is_relaxed:
        return ProofMargins(plain, engine, False)
    with np.errstate(all="ignore"):
        random = np.random.default_rng(0)
        points = points_in(problem.regions, 0, problem.restrictions, pairing.POINTS, random).values
        if not (twins := pairing.find_twins(engine, points)):
            return ProofMargins(plain, engine, False)
        pairs, network = plain.claims.pairs.repeat(2, axis=1), both_ways(plain.network, twins)
        pairs[:, 1::2] += plain.network.output_size
        trials = _whole_and_part(problem.regions, points[0])
        found = engine.for_network(network).bound(trials, "verinet", pairs[[0, 0]])
        losses = differences(found.outputs, pairs[[0, 0]]) - found.margins
        share = np.fmin.reduce(losses[:, 1::2] / losses[:, ::2], axis=None)
    if not share < _TWINS_PAY:
        return ProofMargins(plain, engine, False)
    if share < _MOSTLY_ROUNDING:
        computation = replace(computation, precision="float64")
    both = Margins(network, Claims(problem.regions, pairs), plain.clauses.repeat(2, axis=1))
    return ProofMargins(both, computation.engine(network).within(budget), True)


def _whole_and_part(regions: Regions, point: Floats) -> Regions:
    """The first region, and a small part of it."""
    twice = regions.select(np.zeros(2, np.int64))
    if twice.limits is None or np.isfinite(twice.radii[0]):
        return replace(twice, radii=twice.radii * [1, _SMALLER])
    shares = np.array([[0], [1 - _SMALLER]])
    return Regions.boxes(*(end + shares * (point - end) for end in twice.limits))
