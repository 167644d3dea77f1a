"""Looks for points at which a problem's clauses hold, by sampling and then by gradients."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newise.engine import Engine
from newise.engine.claims import Claims, differences
from newise.engine.regions import Regions
from newise.engine.restrictions import FREE, Restrictions
from newise.graph.network import Floats, Indices
from newise.proofs.solver.sampling import are_inside, points_in, repaired

_MOST_REGIONS, _ATTEMPTS, _STEPS = 16, 32, 40
_MOST_SAMPLES, _SAMPLED_VALUES = 1024, 2**20
_SETTLED = 7  # samples, in whose own boxes an attack goes on
_FINALISTS = 3
_NEARLY_LOST = 1e-3  # A tie can count, and only a replay can tell.
_REDRAWN = 0.3  # of the best point's coordinates, for each attempt that goes on from it
_LEAD_SEEDS = 16  # after which that point is dropped, in case it leads nowhere


class _Lead(NamedTuple):
    """The nearest that an attempt has come to a witness."""

    margin: float
    row: int
    column: int
    point: Floats


@dataclass(eq=False)
class Attack:
    """`claims` has a margin for each clause. Restrictions come with a single region."""

    engine: Engine
    claims: Claims
    restrictions: Restrictions = FREE
    nearest: tuple[int, Floats, float] | None = None
    """Of the points of the latest call, that with the least margin, as `points` gives them."""
    _lead: _Lead | None = None

    def points(self, seed: int) -> Iterator[tuple[int, Floats, float]]:
        """Unchecked points at which a clause seems to hold, each with its row and its margin.

        A call makes a bounded number of attempts, and each seed makes others. In a plain box they
        start, by turns, at random, near the best point so far, at corners, and near it again.
        """
        random, claims = np.random.default_rng(seed), self.claims
        is_box = bool(np.isinf(claims.regions.radii).all()) and not self.restrictions
        self.nearest = None
        if seed % _LEAD_SEEDS == 0:
            self._lead = None
        lead = self._lead if seed % 2 else None
        rows = np.array([lead.row]) if lead else random.permutation(len(claims))[:_MOST_REGIONS]
        values = sum(node.size for node in self.engine.network.nodes)
        count = max(_ATTEMPTS, min(_MOST_SAMPLES, _SAMPLED_VALUES // values) // len(rows))
        samples = [points_in(claims.regions, row, self.restrictions, count, random) for row in rows]
        drawn = np.stack([each.values for each in samples])
        margins = self._margins(rows, drawn)
        regions, starts, searched = claims.regions.select(rows), drawn[:, :_ATTEMPTS], rows
        if self.restrictions.choices or len(self.restrictions.whole):
            best = samples[0].select(np.argsort(margins[0])[:_SETTLED])
            assert regions.limits is not None
            ends = (
                np.vstack([regions.limits[0], best.lower]),
                np.vstack([regions.limits[1], best.upper]),
            )
            regions, searched = Regions.boxes(*ends), np.zeros(len(ends[0]), np.int64)
            starts = starts.clip(ends[0][:, np.newaxis], ends[1][:, np.newaxis])
        columns = np.resize(random.permutation(claims.pairs.shape[1]), _ATTEMPTS)
        if lead:
            columns[:] = lead.column
            starts = np.where(random.random(starts.shape) < _REDRAWN, starts, lead.point)
        elif is_box and seed % 4 == 2:
            starts = nearest_corners(regions, starts)
        centres = regions.centres[:, np.newaxis]
        offsets, reached = self.engine.attack(
            regions,
            claims.pairs[searched][:, columns],
            _STEPS,
            starts - centres,
            regions.radii,
            fixed=True,
        )
        found = centres + offsets
        if self.restrictions:
            found = self.repaired(found.reshape(-1, found.shape[2]))[np.newaxis]
            reached = self._margins(rows, found)
        candidates = [(found, reached, _FINALISTS), (drawn, margins, 1)]
        if is_box:
            box, attempt = divmod(int(np.argsort(reached, axis=None)[0]), _ATTEMPTS)
            if reached[box, attempt] < (self._lead.margin if self._lead else np.inf):
                point = found[box, attempt]
                self._lead = _Lead(reached[box, attempt], rows[box], columns[attempt], point)
            # Steps only come near a corner, and a witness may have to be exactly at one.
            corners = nearest_corners(regions, found)
            candidates.append((corners, self._margins(rows, corners), 1))
        for points, scores, finalists in candidates:
            for at in np.argsort(scores, axis=None)[:finalists]:
                place = np.unravel_index(at, scores.shape)
                candidate = int(rows[place[0]]), points[place], float(scores[place])
                if scores[place] < (self.nearest[2] if self.nearest else np.inf):
                    self.nearest = candidate
                if scores[place] < _NEARLY_LOST:
                    yield candidate

    def repaired(self, points: Floats) -> Floats:
        """Nearby points that meet the restrictions, where that is easy."""
        if not self.restrictions:
            return points
        assert self.claims.regions.limits is not None
        lower, upper = self.claims.regions.limits
        return repaired((lower[0], upper[0]), self.restrictions, np.nan_to_num(points)).values

    def _margins(self, rows: Indices, points: Floats) -> Floats:
        """The least of each point's, for points that are [row, point, input]."""
        flat = points.reshape(-1, points.shape[2])
        [outputs] = self.engine.values(flat)
        pairs = self.claims.pairs[rows].repeat(points.shape[1], axis=0)
        least = differences(outputs, pairs).min(axis=1)
        return np.where(are_inside(flat, self.restrictions), least, np.inf).reshape(
            points.shape[:2]
        )


def nearest_corners(boxes: Regions, points: Floats) -> Floats:
    assert boxes.limits is not None
    lower, upper = (end[:, np.newaxis] for end in boxes.limits)
    return np.where(points - lower < upper - points, lower, upper)
