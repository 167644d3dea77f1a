"""The method `quadratic`: passes that go on from those of `optimized`, one region at a time."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from newise.engine import Bounds, Engine, RadiusSearch, Ranges
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims, differences
from newise.engine.regions import Regions
from newise.graph.network import Floats, Indices
from newise.options import DEFAULT_EFFORT
from newise.quadratic.passes import QuadraticPass
from newise.quadratic.plan import Plan
from newise.quadratic.team import working

TOLERANCE = 3e-3
"""Searches for forms are noisier than lines, so a radius is found only to within this share."""

_ONLY = np.arange(1)

# These only share out the time.
_USUAL_GAIN = 1.3  # over `optimized`
_WITHIN_REACH = 50  # times a margin: a loss that refined ranges might make up
_LONGEST_REFINING = 60  # seconds, where there is no deadline
_SURVEY, _NEAR = 0.25, 0.03  # Plain passes get this share of the time, and stop at such a step.
_HOPE = 0.035  # what refining adds to a radius, for each unit of the loss's exponent above 1
_REFINED_SLOPES = 1.9, 5  # between which that exponent is taken to lie afterwards
_FIRST_SHARE = 0.44  # of the time left, for a pass that is not the last
_AMPLE, _THOROUGH = 24, 8  # With time for so many plain passes, later ones have this effort.
_NEAR_MISS = 0.06  # of a margin
_CAUTION = 0.1  # of its gain, which the last pass forgoes if another has failed


def narrow(
    engine: Engine, regions: Regions, pairs: Indices | None, ranges: Ranges, found: Bounds
) -> None:
    """Improves bounds in place. They must hold the range of every node."""
    if (plan := Plan.of(engine)) is None:
        return
    regions = regions.on_host()
    for row, (lower, upper) in enumerate(zip(found.lower, found.upper, strict=True)):
        if not np.isfinite([lower, upper]).all():
            continue
        with working(engine.budget):
            region = regions.select(np.array([row]))
            whole = QuadraticPass(engine.network, plan, region, lower, upper)
            if pairs is not None:
                found.margins[row] = whole.margins(pairs[row], found.margins[row])
            if ranges != "none":
                whole.narrow_outputs()


class Trial(NamedTuple):
    proved: bool
    loss: float
    """About the largest share of a margin that was lost."""


@dataclass(frozen=True, eq=False)
class Prover:
    """Tries one claim at any radii."""

    engine: Engine
    plan: Plan
    claim: Claims
    clauses: Indices
    ranges: dict[float, Floats] = field(default_factory=dict)
    """The ends of every node's elements that are proved so far, under the latest radius."""

    @staticmethod
    def of(engine: Engine, claim: Claims, clauses: Indices | None = None) -> Prover | None:
        """None where the method does not fit. By default each margin is a clause of its own."""
        if (plan := Plan.of(engine)) is None:
            return None
        lines = engine.on_cpu().with_effort(min(engine.effort, DEFAULT_EFFORT))
        clauses = np.arange(claim.pairs.shape[1]) if clauses is None else clauses
        return Prover(lines, plan, Claims(claim.regions.on_host(), claim.pairs), clauses)

    def attempt(self, radius: float, refining: float | None = None, measure: bool = False) -> Trial:
        """`refining` is the time for hidden neurons' own forms, in place of the effort's number."""
        engine, claim = self.engine, self.claim.select(_ONLY, np.array([radius]))
        found = engine.bound(claim.regions, "optimized", claim.pairs, "every_node")
        lower, upper = ends = np.vstack([found.lower, found.upper])
        if not np.isfinite(ends).all():
            return Trial(False, np.inf)
        if (earlier := self.ranges.get(radius)) is not None:
            lower[:], upper[:] = np.fmax(lower, earlier[:, 0]), np.fmin(upper, earlier[:, 1])
        self.ranges.clear()
        self.ranges[radius] = ends.T  # The pass narrows them in place.
        known = np.where(np.isfinite(found.margins[0]), found.margins[0], -np.inf)
        with working(engine.budget):
            whole = QuadraticPass(engine.network, self.plan, claim.regions, lower, upper, refining)
            # Refined ranges cost too much to be lost to a search that ended a little short.
            near = (_NEAR_MISS if refining else 0) * differences(found.outputs, claim.pairs)[0]
            proved, guesses = whole.try_clauses(claim.pairs[0], self.clauses, known, measure, near)
        return Trial(proved, float(claim.losses(found.outputs, guesses[np.newaxis])[0]))

    def settles(self, radius: float) -> bool:
        """Whether the radius is proved in time: by a pass, or by one that refines if it is near."""
        with suppress(OutOfTimeError):
            proved, loss = self.attempt(radius, refining=0)
            if proved or not (self.plan.can_refine and loss < _WITHIN_REACH):
                return proved
            seconds = min(self.engine.budget.seconds_left * 0.6, _LONGEST_REFINING)
            return self.attempt(radius, seconds).proved
        return False

    def largest_radius(self, proved: float, cap: float) -> RadiusSearch:
        """Above one that lines have `proved`, with the work that the effort sets."""
        search = RadiusSearch.above(proved, _USUAL_GAIN * proved, cap, TOLERANCE)
        with suppress(OutOfTimeError):
            search.slope = self._likely_slope(proved)
            while not search.done:
                search.record(*self.attempt(search.radius, measure=True))
        return search

    def largest_in_time(self, proved: float, cap: float) -> float:
        """Plain passes find about where proofs stop, and passes that refine go on from there."""
        budget, start = self.engine.budget, min(_USUAL_GAIN * proved, (proved + 2 * cap) / 3)
        search, survey = RadiusSearch.above(proved, start, cap, TOLERANCE), budget.part(_SURVEY)
        with suppress(OutOfTimeError):
            search.slope = slope = self._likely_slope(proved)
            longest = 0.0
            while not search.done:
                last, seconds = search.radius, self._timed(search, 0)
                is_near, longest = abs(search.radius / last - 1) < _NEAR, max(longest, seconds)
                can_refine = self.plan.can_refine and budget.seconds_left > 2.5 * longest
                if can_refine and (search.done or is_near or survey.seconds_left < seconds):
                    proved = search.proved or proved
                    reached = proved if search.done else max(search.radius, proved)
                    start = reached + min(_HOPE * (slope - 1) * reached, (cap - reached) / 3)
                    slope = float(np.clip(search.slope, *_REFINED_SLOPES))
                    search = RadiusSearch.above(proved, start, cap, TOLERANCE)
                    search.slope = slope
                    self._refining_search(search, longest)
                    break
        return search.proved or proved

    def _refining_search(self, search: RadiusSearch, plain: float) -> None:
        """Refined ranges are of little use at another radius, so each pass needs its own time.

        `plain` is the time of a pass that does not refine.
        """
        budget, seconds, prover = self.engine.budget, 1.5 * plain, self
        if budget.seconds_left > _AMPLE * plain:
            prover = replace(self, plan=replace(self.plan, effort=max(self.plan.effort, _THOROUGH)))
            plain *= 3
        while not search.done and (left := budget.seconds_left) > max(seconds / 2, plain):
            refining = _FIRST_SHARE * left - plain
            if left < 2 * seconds:  # This is the last pass.
                if search.failed < np.inf:
                    search.radius -= _CAUTION * (search.radius - (search.proved or 0))
                refining = min(left - 1.3 * plain, 0.8 * left)
            seconds = prover._timed(search, min(max(refining, 0), _LONGEST_REFINING))

    def _likely_slope(self, proved: float) -> float:
        """The exponent of the loss, which is somewhat less than that of lines."""
        claims = self.claim.select(np.zeros(2, int), proved * np.array([1, 1.1]))
        low, high = np.fmax(self.engine.sketch(claims, "optimized"), 1e-3)
        with np.errstate(all="ignore"):  # Either loss may be infinite.
            return float(np.fmin(np.fmax(0.75 * np.log(high / low) / np.log(1.1), 1.2), 8))

    def _timed(self, search: RadiusSearch, refining: float) -> float:
        began = time.monotonic()
        search.record(*self.attempt(search.radius, refining, measure=True))
        return time.monotonic() - began
