"""Tries random points of a ball. With few variables, they find what gradients lead away from."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from newise.engine import Engine
from newise.engine.claims import Claims
from newise.engine.restrictions import FREE
from newise.graph.network import Floats
from newise.proofs.counterexamples import Counterexample, confirmed
from newise.proofs.radius import radius_caps, starting_radius
from newise.proofs.solver.sampling import points_in

_MOST_VARIABLES = 64
_POINTS = 2048  # They all miss a hundredth of the ball once in a billion.
_GROWTH, _MOST_RADII = 4.0, 12
_STEPS, _ROUNDS = 32, 3  # along the way back to the centre
_FINALISTS = 3


def sampled(
    engine: Engine, claim: Claims, known: Counterexample | None, eps: float | None
) -> Counterexample | None:
    """A counterexample within `eps`, or without that a nearer one. Failing this, the known one."""
    regions, broken = claim.regions, np.inf if known is None else known.radius
    if regions.centres.shape[1] > _MOST_VARIABLES or broken <= (eps or 0):
        return known
    radii = np.array([broken if eps is None else eps])
    if np.isinf(radii[0]):
        radii = starting_radius(engine, regions.norm) * _GROWTH ** np.arange(_MOST_RADII)
    for radius in np.unique(np.minimum(radii, radius_caps(regions)[0])):
        ball, random = regions.select(np.arange(1), np.array([radius])), np.random.default_rng(0)
        offsets = points_in(ball, 0, FREE, _POINTS, random).values - regions.centres
        offsets = offsets[breaks(engine, claim, offsets)]
        nearest = np.argsort(np.linalg.norm(offsets, float(regions.norm), axis=1))[:_FINALISTS]
        found = confirmed(engine, claim, [_drawn_in(engine, claim, offsets[at]) for at in nearest])
        if found is not None and found.radius < broken:
            return found
    return known


def breaks(engine: Engine, claim: Claims, offsets: Floats) -> NDArray[np.bool_]:
    """Whether each point seems to break the one claim."""
    [outputs], [pairs] = engine.values(claim.regions.centres + offsets), claim.pairs
    return np.asarray((outputs[:, pairs[:, 0]] < outputs[:, pairs[:, 1]]).any(axis=1))


def _drawn_in(engine: Engine, claim: Claims, offset: Floats) -> Floats:
    """About the first point on the way out to this offset that breaks the claim too."""
    low, high = 0.0, 1.0
    for _ in range(_ROUNDS):
        shares = np.linspace(low, high, _STEPS + 1)
        first = np.append(breaks(engine, claim, np.outer(shares[1:-1], offset)), True).argmax()
        low, high = shares[first : first + 2]
    return high * offset
