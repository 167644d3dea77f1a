"""Lower bounds on any rows over one relaxation: a search, and then its verification."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from newise.engine.budget import UNLIMITED, Budget
from newise.graph.network import Floats, Indices
from newise.quadratic.findings import noted_values
from newise.quadratic.own import Proposal, own_search
from newise.quadratic.plan import FEW_NEURONS, OWN_ROWS_A_JOB, ROWS_A_JOB, Plan
from newise.quadratic.relaxation import Relaxation, Rows
from newise.quadratic.shared import shared_search
from newise.quadratic.team import shared_out
from newise.quadratic.verification import Forms, least_values, proved_form

_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True, eq=False)
class RowBounds:
    """A bound that does not fit the plan is −∞."""

    relaxation: Relaxation
    forms: Forms
    plan: Plan

    @property
    def neurons(self) -> int:
        return len(self.relaxation) - len(self.relaxation.ball.centre)

    @property
    def has_own_forms(self) -> bool:
        return self.plan.factorises(self.neurons, len(self.relaxation))

    def with_shared_forms(self, rows: Rows) -> Floats:
        relaxation, plan, forms = self.relaxation, self.plan, self.forms
        if not len(rows) or not plan.shares_forms(len(rows), len(relaxation)):
            return np.full(len(rows), -np.inf)
        steps = plan.shared_steps * (1 if len(rows) > ROWS_A_JOB // 4 else 2)

        def bound(chosen: Indices) -> Floats:
            part = rows.select(chosen)
            found = shared_search(relaxation, part, forms, steps)
            return noted_values(relaxation, part, forms, found, plan.journal)

        threads = plan.sharing_threads(len(relaxation))
        return np.concatenate(shared_out(bound, _parts(np.arange(len(rows)), ROWS_A_JOB), threads))

    def with_own_forms(
        self, rows: Rows, search: tuple[int, int], slack: Floats, budget: Budget = UNLIMITED
    ) -> Floats:
        """In order, until the budget ends. Each bound may give up its `slack` for speed."""
        if not len(rows) or not self.has_own_forms:
            return np.full(len(rows), -np.inf)

        def bound(part: Indices) -> list[float]:
            if not budget.seconds_left:
                return [-np.inf] * len(part)
            proposals = own_search(self.relaxation, rows.select(part), *search)
            return list(
                map(self._verified, map(rows.select, _parts(part, 1)), proposals, slack[part])
            )

        size = OWN_ROWS_A_JOB * (2 if self.neurons <= FEW_NEURONS else 1)
        return np.concatenate(self._each(bound, _parts(np.arange(len(rows)), size)))

    def try_all(
        self, rows: Rows, known: Floats, measure: bool, near: Floats
    ) -> tuple[bool, Floats]:
        """Whether every row is proved positive, and guesses at their bounds, which prove nothing.

        `known` are proved bounds. Work stops at the first row that fails. With `measure`, the
        least guess is a close one even if all pass. A row that fails by less than `near` gets a
        second, longer search.
        """
        guesses, proposals, near = known.copy(), dict[int, Proposal](), near.copy()
        steps, rank = self.plan.own_search

        def propose(part: Indices) -> None:
            longer = 2 if part[0] in proposals else 1
            found = own_search(self.relaxation, rows.select(part), longer * steps, longer * rank)
            for at, each in zip(part.tolist(), found, strict=True):
                row = rows.select(np.array([at]))
                guess = least_values(self.relaxation, row, each.form, each.multipliers)
                proposals[at], guesses[at] = each, max(guesses[at], guess[0])

        def verified(at: int) -> float:
            return self._verified(rows.select(np.array([at])), proposals[at], guesses[at] / 2)

        while self.has_own_forms:
            least = min((guesses[at] for at in proposals), default=np.inf)
            failing = [at for at in proposals if guesses[at] <= 0]
            if failing and (guesses[failing] > -near[failing]).all():
                near[failing] = 0
                self._each(propose, _parts(np.array(failing), 1))
                continue
            if failing:  # A row that was not tried would do far better than its known bound.
                return False, np.maximum(guesses, least)
            wanted = guesses < least if measure else guesses <= 0
            waiting = [at for at in np.argsort(guesses) if wanted[at] and at not in proposals]
            if not waiting:
                break
            chosen = np.array(waiting[: 2 * OWN_ROWS_A_JOB if proposals else 2])
            self._each(propose, _parts(chosen, (len(chosen) + 1) // 2))
        if not (guesses > 0).all():
            return False, guesses
        doubtful = np.flatnonzero(~(known > 0)).tolist()
        bounds = self._each(verified, doubtful)
        guesses[doubtful] = np.where(np.array(bounds) > 0, guesses[doubtful], bounds)
        return all(bound > 0 for bound in bounds), guesses

    def _verified(self, row: Rows, proposal: Proposal, slack: float) -> float:
        form, rewards = proposal.form, proposal.main_rewards(slack)
        proved = proved_form(self.relaxation, form.slopes, form.prices[:, 0], rewards)
        found = proposal.multipliers
        return float(noted_values(self.relaxation, row, proved, found, self.plan.journal)[0])

    def _each(self, job: Callable[[_T], _R], items: list[_T]) -> list[_R]:
        threads = self.plan.factorising_threads(self.neurons, len(self.relaxation))
        return shared_out(job, items, threads)


def both_ends(rows: Rows) -> Rows:
    """The rows, and then their negatives."""
    twice, signs = rows.select(np.tile(np.arange(len(rows)), 2)), np.repeat([1.0, -1.0], len(rows))
    weight = sparse.diags_array(signs, format="csr") @ twice.weight
    return replace(twice, weight=weight, shift=signs * twice.shift, numbers=np.arange(len(twice)))


def _parts(every: Indices, size: int) -> list[Indices]:
    return [every[start : start + size] for start in range(0, len(every), size)]
