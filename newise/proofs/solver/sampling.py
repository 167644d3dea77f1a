"""Points that meet a search's restrictions, for an attack. Nothing here is trusted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from newise.engine.regions import Regions
from newise.engine.restrictions import Restrictions
from newise.graph.network import Floats, Shape
from newise.options import Norm

_PROJECTIONS = 60
_SPARE = 2.0**-21  # of a constraint's terms, so that it still holds after rounding to float32
_MOST_MOVES = 1000  # of one coordinate each, in spreading points out
_SWEEPS = 20


@dataclass(frozen=True, eq=False)
class Points:
    """Each has a box of its own, in which its choices and whole numbers are settled."""

    values: Floats
    lower: Floats
    upper: Floats

    def select(self, rows: np.ndarray) -> Points:
        return Points(self.values[rows], self.lower[rows], self.upper[rows])


def points_in(
    regions: Regions, row: int, restrictions: Restrictions, count: int, random: np.random.Generator
) -> Points:
    """Roughly uniform in the region, with each alternative of a choice as likely as another."""
    centre, radius = regions.centres[row], regions.radii[row]
    limits = (-np.inf, np.inf) if regions.limits is None else [end[row] for end in regions.limits]
    lower, upper = (np.tile(np.clip(centre + way * radius, *limits), (count, 1)) for way in (-1, 1))
    for inputs, lows, highs in restrictions.choices:
        chosen = random.integers(len(lows), size=count)
        _cut(lower, upper, inputs, lows[chosen], highs[chosen])
    whole = np.isin(np.arange(lower.shape[1]), restrictions.whole)
    values = _uniform(lower, upper, whole, random)
    if (
        regions.norm != "inf"
    ):  # Unless the limits are narrow, few points of the box are in the ball.
        is_outside = np.linalg.norm(values - centre, float(regions.norm), axis=1) > radius
        offsets = _in_unit_ball(values.shape, regions.norm, random)
        values[is_outside] = centre + radius * offsets[is_outside]
    if len(restrictions.bounds):
        values = _projected(values, lower, upper, restrictions)
        _spread(values, lower, upper, whole, restrictions, random)
    return _settled(values, lower, upper, restrictions)


def repaired(box: tuple[Floats, Floats], restrictions: Restrictions, values: Floats) -> Points:
    """Near these points, with the nearest alternatives."""
    lower, upper = (np.tile(end, (len(values), 1)) for end in box)
    for inputs, lows, highs in restrictions.choices:
        own = values[:, np.newaxis, inputs]
        chosen = abs(own - own.clip(lows, highs)).sum(axis=2).argmin(axis=1)
        _cut(lower, upper, inputs, lows[chosen], highs[chosen])
    return _settled(values, lower, upper, restrictions)


def are_inside(values: Floats, restrictions: Restrictions) -> np.ndarray:
    weights = restrictions.weights.reshape(-1, values.shape[1]).T
    slack = 1e-9 * (abs(values) @ abs(weights))
    return np.asarray((values @ weights <= restrictions.bounds + slack).all(axis=1))


def _cut(lower: Floats, upper: Floats, inputs: np.ndarray, low: Floats, high: Floats) -> None:
    ends = lower[:, inputs], upper[:, inputs]
    lower[:, inputs], upper[:, inputs] = low.clip(*ends), high.clip(*ends)


def _settled(values: Floats, lower: Floats, upper: Floats, restrictions: Restrictions) -> Points:
    whole = restrictions.whole
    nearest = np.rint(values[:, whole]).clip(np.ceil(lower[:, whole]), np.floor(upper[:, whole]))
    lower[:, whole] = upper[:, whole] = nearest
    return Points(_projected(values.clip(lower, upper), lower, upper, restrictions), lower, upper)


def _uniform(
    lower: Floats, upper: Floats, whole: np.ndarray, random: np.random.Generator
) -> Floats:
    lower, upper = (
        np.where(whole, np.ceil(lower), lower),
        np.where(whole, np.floor(upper) + 1, upper),
    )
    share = random.random(lower.shape)
    values = (1 - share) * lower + share * upper
    return np.where(whole, np.floor(values), values)


def _in_unit_ball(shape: Shape, norm: Norm, random: np.random.Generator) -> Floats:
    points = (random.normal if norm == "2" else random.laplace)(size=shape)
    points /= np.linalg.norm(points, float(norm), axis=1, keepdims=True)
    return np.asarray(points * random.random((shape[0], 1)) ** (1 / shape[1]))


def _projected(values: Floats, lower: Floats, upper: Floats, restrictions: Restrictions) -> Floats:
    """Each step takes a point onto the constraint that it breaks most, in units of its box."""
    weights, scales = restrictions.weights.astype(np.float64), (upper - lower) ** 2
    for _ in range(_PROJECTIONS * bool(len(weights))):
        sums = values @ weights.T - restrictions.bounds
        lengths = np.sqrt(scales @ (weights**2).T)
        spare = _SPARE * (abs(values) * (scales > 0)) @ abs(weights).T
        excess = np.where(lengths > 0, sums + spare, 0)
        if (excess <= 0).all():
            break
        worst = (excess / np.where(lengths > 0, lengths, 1)).argmax(axis=1)
        normal = weights[worst]
        free = np.where(normal > 0, values > lower, values < upper)
        direction, rows = normal * scales * free, np.arange(len(values))
        rate = (direction * normal).sum(axis=1)
        needed = np.where(excess[rows, worst] > 0, (excess + spare)[rows, worst], 0)
        step = needed / np.where(rate > 0, rate, np.inf)
        values = (values - step[:, np.newaxis] * direction).clip(lower, upper)
    return values


def _spread(
    values: Floats,
    lower: Floats,
    upper: Floats,
    whole: np.ndarray,
    restrictions: Restrictions,
    random: np.random.Generator,
) -> None:
    """Redraws one coordinate at a time within what the others leave it (Gibbs sampling)."""
    weights = restrictions.weights.astype(np.float64)
    room = restrictions.bounds - values @ weights.T
    moving = np.flatnonzero(weights.any(axis=0) & (lower < upper).any(axis=0))
    for at in np.tile(random.permutation(moving), _SWEEPS)[:_MOST_MOVES]:
        rows = np.flatnonzero(weights[:, at])
        column, old = weights[rows, at], values[:, at]
        ends = old[:, np.newaxis] + room[:, rows] / column
        low = np.maximum(lower[:, at], ends[:, column < 0].max(axis=1, initial=-np.inf))
        high = np.minimum(upper[:, at], ends[:, column > 0].min(axis=1, initial=np.inf))
        drawn = _uniform(low, high, whole[at], random)
        new = np.where((low <= drawn) & (drawn <= high), drawn, old)
        room[:, rows] -= np.outer(new - old, column)
        values[:, at] = new
