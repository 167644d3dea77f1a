"""Finds points at which float32's rounding alone may meet a clause. No split gets past one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.network import Floats
from newise.proofs.solver.attacks import Attack, nearest_corners
from newise.proofs.solver.conditions import Margins
from newise.proofs.solver.sampling import are_inside, points_in

_GUESSES = 32


def in_doubt(
    engine: Engine, margins: Margins, attack: Attack, seed: int
) -> tuple[int, Floats] | None:
    """A case's row, and a point at which a pass cannot rule out all its clauses.

    The attack's best point has the least margin. Rounding may be larger elsewhere, so by turns a
    random point or corner is tried in its place.
    """
    if seed % 2 == 0 and attack.nearest is not None:
        row, point, _ = attack.nearest
    else:
        random = np.random.default_rng(seed)
        row = int(random.integers(len(margins.claims)))
        if not len(points := _drawn(attack, row, 1, random)):
            return None
        point = random.choice(points)
    alone = Regions(point[np.newaxis], np.zeros(1))
    [leads] = engine.bound(alone, "verinet", margins.claims.pairs[[row]]).margins
    clauses = margins.clauses[row]
    return None if set(clauses[clauses >= 0]) <= set(clauses[leads > 0]) else (row, point)


def guesses(attack: Attack, row: int, point: Floats) -> Iterator[tuple[int, Floats, float]]:
    """For a witness, as `Attack.points` gives them. Exact margins say nothing of where one is."""
    for each in point, *_drawn(attack, row, _GUESSES, np.random.default_rng(0)):
        yield row, each, 0.0


def _drawn(attack: Attack, row: int, count: int, random: np.random.Generator) -> Floats:
    """Allowed points of a region: random ones, and for a box the corners nearest to them."""
    region = attack.claims.regions.select(np.array([row]))
    points = points_in(region, 0, attack.restrictions, count, random).values
    if np.isinf(region.radii).all() and not attack.restrictions:
        points = np.vstack([nearest_corners(region, points[np.newaxis])[0], points])
    return np.asarray(points[are_inside(points, attack.restrictions)])
