"""Spends a time limit on one claim, in turns of branch and bound and of quadratic bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from newise.engine import Engine
from newise.engine.budget import Budget
from newise.engine.claims import Claims
from newise.engine.restrictions import FREE, Restrictions
from newise.proofs.counterexamples import Counterexample, confirmed
from newise.proofs.radius import TOLERANCE, quadratic_prover

_TRIAL = 0.02  # of the time left: the first turn of branching

_FIRST_GROWTH = 0.04
_CHEAP = 1 / 40  # of the time left: after such a proof the next step is longer
_LAST = 1 / 8  # of the whole time: one attempt gets all that is left of this


@dataclass
class Bracket:
    """What is known of one claim's true radius."""

    claim: Claims
    proved: float | None
    counterexample: Counterexample | None

    def decide(self, engine: Engine, radius: float) -> None:
        """Branching may settle it at once. If not, a quadratic pass is the likelier to."""
        if self._branch_at(engine, radius, engine.budget.part(_TRIAL)) or self.broken <= radius:
            return
        prover = quadratic_prover(engine.within(engine.budget.part(1 / 2)), self.claim)
        if prover and prover.settles(radius):
            self.proved = radius
        else:
            ranges = prover.ranges.get(radius, FREE.ranges) if prover else FREE.ranges
            self._branch_at(engine, radius, engine.budget, Restrictions(ranges=ranges))

    def raise_radius(self, engine: Engine, cap: float) -> None:
        """Branching has a short turn, and then whatever time quadratic bounds cannot use."""
        self._branch_upward(engine, cap, engine.budget.part(_TRIAL))
        ceiling = min(cap, self.broken)
        is_open = self.proved and self.proved < ceiling / (1 + TOLERANCE)
        if self.proved and is_open and (prover := quadratic_prover(engine, self.claim)):
            self.proved = prover.largest_in_time(self.proved, ceiling)
        self._branch_upward(engine, cap, engine.budget)

    def _branch_at(
        self, engine: Engine, radius: float, budget: Budget, known: Restrictions = FREE
    ) -> bool:
        """Whether this radius was proved in time. A failure may bring a nearer counterexample."""
        claim = self.claim.select(np.arange(1), np.array([radius]))
        # Any one rival breaks the claim, so each is a clause of its own.
        clauses = np.arange(claim.pairs.shape[1])[np.newaxis]
        for progress in engine.branch(claim, clauses, budget, known):
            if progress.proved:
                self.proved = radius
                return True
            offsets = [point - claim.regions.centres[0] for point in progress.points[:1]]
            found = confirmed(engine, claim, offsets)
            if found is not None and found.radius < self.broken:
                self.counterexample = found
            if self.broken <= radius * (1 + TOLERANCE / 10):
                break
        return False

    @property
    def broken(self) -> float:
        return np.inf if self.counterexample is None else self.counterexample.radius

    def _branch_upward(self, engine: Engine, cap: float, budget: Budget) -> None:
        """A proof's cost grows exponentially with the radius, so the steps come from below."""
        whole, growth, too_hard = budget.seconds_left, _FIRST_GROWTH, np.inf
        while self.proved and self.proved < cap and (left := budget.seconds_left) > 0:
            room = min(too_hard, self.broken) / self.proved - 1
            if room < TOLERANCE:
                break
            growth = min(growth, room / 2)
            radius = min(self.proved * (1 + growth), cap)
            if not self._branch_at(
                engine, radius, budget if left < _LAST * whole else budget.part(1 / 2)
            ):
                too_hard = radius
            elif (spent := 1 - budget.seconds_left / left) < _CHEAP:
                growth *= 1.5
            elif spent > 4 * _CHEAP:
                growth /= 2
