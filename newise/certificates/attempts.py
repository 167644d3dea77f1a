"""Proves one of the checker's cases again with a journal, by ever dearer means."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from newise.certificates.steps import Translation
from newise.checker.claims import Case
from newise.checker.steps import Step
from newise.engine import Engine
from newise.engine.budget import Budget, OutOfTimeError
from newise.engine.claims import Claims
from newise.engine.regions import Regions
from newise.engine.restrictions import FREE, Restrictions
from newise.graph.builder import Builder
from newise.graph.network import Indices, Network
from newise.options import LinearMethod
from newise.proofs.methods import backing
from newise.proofs.radius import closed_radii, has_closed_form, quadratic_prover
from newise.proofs.solver.conditions import excesses_in
from newise.properties import Condition

_MOST_JOURNAL = 2**29  # bytes
_FEW_VISITS = 1000  # Up to here a tree is smaller, and quicker to check, than quadratic bounds are.
# Further effort, tried in turn. A search carries slopes from pass to pass, and one must match that.
_MORE_FOR_LINES, _MORE_FOR_FORMS = (2, 20), (0, 4)


@dataclass(frozen=True, eq=False)
class Attempts:
    """Each gives the steps of what the engine takes for a proof. The checker has the last word."""

    engine: Engine
    claim: Claims
    conditions: Indices
    """The case's number for each margin."""
    clauses: Indices

    @staticmethod
    def of(engine: Engine, case: Case, regions: Regions, pairs: Indices | None = None) -> Attempts:
        """Without the `pairs` of outputs that its conditions compare, they become a last layer."""
        zero = len(case.conditions)  # A clause without conditions has only this, which is no proof.
        listed = [(c, at) for at, each in enumerate(case.clauses) for c in sorted(each) or [zero]]
        conditions, clauses = np.array(listed).T
        if pairs is None:
            engine = engine.for_network(_with_conditions(engine.network, case))
            pairs = np.stack(np.broadcast_arrays(conditions, zero), axis=-1)[np.newaxis]
        return Attempts(engine, Claims(regions, pairs), conditions, clauses)

    def by_lines(self) -> Iterator[list[Step]]:
        engine, claim = self.engine, self.claim
        for rule in backing(engine.network):
            yield from self._by_pass(engine, rule)
        for more in _MORE_FOR_LINES:
            yield from self._by_pass(engine.with_effort(engine.effort + more), "optimized")
        if has_closed_form(engine, claim) and len(set(self.clauses)) == len(self.clauses):
            journal, radii = list[Any](), claim.regions.radii
            if closed_radii(engine.noting(journal), claim, radii, radii)[0] >= radii[0]:
                yield self._translated(journal)

    def by_quadratic_passes(self) -> Iterator[list[Step]]:
        """The first repeats the pass with which the method `quadratic` proved the radius."""
        for more in _MORE_FOR_FORMS:
            journal: list[Any] = []
            engine = self.engine.with_effort(self.engine.effort + more).noting(journal)
            prover = quadratic_prover(engine, self.claim, self.clauses)
            if prover and prover.attempt(self._radius, measure=True).proved:
                yield self._translated(journal)

    def by_branching(self, budget: Budget) -> Iterator[list[Step]]:
        """With a turn for quadratic bounds, as under any time limit."""
        journal, known = list[Any](), FREE
        with suppress(OutOfTimeError, _ViolatedError):
            yield from self._by_tree([], known, replace(budget, visits=_FEW_VISITS))
            engine = self.engine.noting(journal).within(budget.part(1 / 2))
            if prover := quadratic_prover(engine, self.claim, self.clauses):
                if prover.settles(self._radius):
                    yield self._translated(journal)
                known = Restrictions(ranges=prover.ranges.get(self._radius, FREE.ranges))
            yield from self._by_tree(journal, known, budget)

    @property
    def _radius(self) -> float:
        return float(self.claim.regions.radii[0])

    def _by_pass(self, engine: Engine, method: LinearMethod) -> Iterator[list[Step]]:
        journal: list[Any] = []
        [margins] = (
            engine.noting(journal).bound(self.claim.regions, method, self.claim.pairs).margins
        )
        if np.isin(self.clauses, self.clauses[margins > 0]).all():
            yield self._translated(journal, coarse=True)
            if method == "optimized":
                yield self._translated(journal)

    def _by_tree(
        self, journal: list[Any], known: Restrictions, budget: Budget
    ) -> Iterator[list[Step]]:
        engine = self.engine.noting(journal)
        for progress in engine.branch(self.claim, self.clauses[np.newaxis], budget, known):
            if progress.proved:
                yield self._translated(journal)
            if progress.points:
                raise _ViolatedError
            if journal[-1].bytes > _MOST_JOURNAL:
                break

    def _translated(self, journal: list[Any], coarse: bool = False) -> list[Step]:
        is_box = self.claim.regions.norm == "inf"
        translation = Translation(self.engine.network, self.conditions, is_box, coarse)
        with np.errstate(all="ignore"):
            return list(translation.steps(journal))


class _ViolatedError(Exception):
    """A tree met a point that meets a clause, or does but for rounding."""


def _with_conditions(network: Network, case: Case) -> Network:
    """Output c is condition c's sum less its bound, and the last is zero."""

    def terms(condition: Any, letter: str) -> Any:
        return tuple((at, weight) for (kind, at), weight in condition.terms if kind == letter)

    rows = [Condition(terms(each, "Y"), each.bound, terms(each, "X")) for each in case.conditions]
    builder, zero = Builder(network.input_shape), Condition((), Fraction(0))
    outputs = builder.apply(network, builder.input)
    return builder.finish(excesses_in(builder, builder.input, outputs, [*rows, zero]))
