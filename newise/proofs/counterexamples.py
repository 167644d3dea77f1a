"""Searches for the counterexample nearest to each input, which bounds its radius from above."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

import numpy as np

from newise.engine import Engine
from newise.engine.claims import Claims, differences
from newise.graph.network import ROUNDOFF, Floats, Indices, StepKind
from newise.proofs.confirmation import confirmed_leads, representable
from newise.proofs.radius import starting_radius

_MOST_RIVALS = 32
_ATTEMPTS = 16  # in each later round: one vector of rows
_FINALISTS = 3
_FIRST_STEPS, _LATER_STEPS = 40, 60
_BLIND_SCALES = (2, 4, 6, 9, 16, 32, 256, 4096)  # of the first radius, where gradients lead nowhere
_PUSHES = (0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1)


@dataclass(frozen=True, eq=False)
class Counterexample:
    point: Floats
    """Flat; every entry is a float32 where the limits allow."""
    radius: float
    """Its distance from the input, rounded up."""
    rival: int


def nearest_counterexamples(
    engine: Engine, claims: Claims, outputs: Floats
) -> list[Counterexample | None]:
    """For each claim, the nearest point found that breaks it.

    `outputs` are those at the claims' centres. The claims' radii are ignored. At the engine's
    deadline it raises OutOfTimeError.
    """
    engine.budget.check()
    regions = claims.regions.on_host()
    leads = differences(outputs, claims.pairs)
    claims = Claims(regions, _take(claims.pairs, np.argsort(leads, axis=1)[:, :_MOST_RIVALS]))
    start = np.full(len(claims), starting_radius(engine, regions.norm))
    seeker = engine.within(engine.budget.part(1 / 2))  # A point is of no use until confirmed.
    found = _Attempts.run(seeker, claims, start, spread=0, steps=_FIRST_STEPS)
    if any(node.kind in get_args(StepKind) for node in engine.network.nodes):
        # Quantised values saturate, and an attempt that starts on that plateau drifts outward.
        nearer = _Attempts.run(seeker, claims, start / 4, spread=0, steps=_FIRST_STEPS)
        wins = nearer.norms < found.norms
        found.offsets[wins], found.norms[wins] = nearer.offsets[wins], nearer.norms[wins]
    for scale in _BLIND_SCALES:
        lost = np.flatnonzero(np.isinf(found.norms).all(axis=1))
        if not (len(lost) and seeker.budget.seconds_left):
            break
        radii = scale * start[lost]
        again = _Attempts.run(seeker, claims.select(lost), radii, 1, _FIRST_STEPS, seed=scale)
        found.offsets[lost], found.norms[lost] = again.offsets, again.norms

    # The nearest rivals get further attempts, from their best points and from random ones.
    ranks = np.arange(_ATTEMPTS) % min(_FINALISTS, claims.pairs.shape[1])
    order = np.argsort(found.norms, axis=1, kind="stable")[:, ranks]
    best = found.norms.min(axis=1)
    finalists = Claims(regions, _take(claims.pairs, order))
    kept = _take(found.offsets, order[:, :_FINALISTS])
    radii = np.where(np.isfinite(best), best, start)
    later = _Attempts.run(seeker, finalists, radii, 0.5, _LATER_STEPS, kept)

    offsets = np.concatenate([found.offsets, later.offsets], axis=1)
    norms = np.concatenate([found.norms, later.norms], axis=1)
    ranked = np.argsort(norms, axis=1, kind="stable")[:, :_FINALISTS]
    return [
        confirmed(
            engine,
            claims.select(np.array([row])),
            [
                *([np.zeros(offsets.shape[2])] if leads[row].min() < 0 else []),
                *(offsets[row, at] for at in ranked[row] if np.isfinite(norms[row, at])),
            ],
        )
        for row in range(len(claims))
    ]


@dataclass(frozen=True, eq=False)
class _Attempts:
    offsets: Floats  # [count, attempts, inputs]
    norms: Floats  # [count, attempts]; infinite where an attempt found nothing

    @staticmethod
    def run(
        engine: Engine,
        claims: Claims,
        radii: Floats,
        spread: float,
        steps: int,
        first: Floats | None = None,
        seed: int = 0,
    ) -> _Attempts:
        """One attempt for each pair: from `first`, and the rest at `spread` of the radius."""
        regions, attempts = claims.regions, claims.pairs.shape[1]
        # Every input gets the same directions, so that its result does not depend on its batch.
        shape = attempts, regions.centres.shape[1]
        directions = np.random.default_rng(seed).uniform(-1, 1, shape)
        directions /= np.linalg.norm(directions, float(regions.norm), axis=1, keepdims=True)
        offsets = (spread * radii)[:, np.newaxis, np.newaxis] * directions
        if first is not None:
            offsets[:, : first.shape[1]] = first
        if regions.limits is not None:
            low, high = ((end - regions.centres)[:, np.newaxis] for end in regions.limits)
            offsets = offsets.clip(low, high)
        return _Attempts(*engine.attack(regions, claims.pairs, steps, offsets, radii))


def _take(array: np.ndarray, columns: Indices) -> np.ndarray:
    chosen: np.ndarray = array[np.arange(len(array))[:, np.newaxis], columns]
    return chosen


def confirmed(engine: Engine, claim: Claims, offsets: list[Floats]) -> Counterexample | None:
    """The first of these offsets that holds up, pushed outward only as far as that takes."""
    regions, centre = claim.regions, claim.regions.centres[0]
    for push in _PUSHES:
        for offset in offsets:
            point = representable(centre + (1 + push) * offset, regions.limits)
            if not np.isfinite(point).all():
                continue
            [leads] = confirmed_leads(engine, point[np.newaxis], claim.pairs[..., ::-1])
            if leads.any():
                rival = int(claim.pairs[0, leads.argmax(), 1])
                return Counterexample(point, _distance(point, centre, float(regions.norm)), rival)
    return None


def _distance(point: Floats, centre: Floats, order: float) -> float:
    # Scaling by a power of two is exact, and keeps the squares from underflowing.
    gaps = np.abs(point - centre)
    _, exponent = np.frexp(gaps.max())
    steps = 1 if order == np.inf else len(gaps) + 2
    scaled = np.linalg.norm(np.ldexp(gaps, -exponent), order) * (1 + 4 * steps * ROUNDOFF)
    return float(np.ldexp(scaled, exponent))
