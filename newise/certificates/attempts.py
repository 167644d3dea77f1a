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
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims
from newise.engine.regions import Regions
from newise.engine.restrictions import FREE, Restrictions
from newise.graph.builder import Builder
from newise.graph.network import Indices, Network
from newise.options import LinearMethod, Norm
from newise.proofs.methods import backing
from newise.proofs.radius import closed_radii, has_closed_form, quadratic_prover
from newise.proofs.solver.conditions import excesses_in
from newise.properties import Condition

_MOST_JOURNAL = 2**29  # bytes
_FEW_VISITS = 1000  # Up to here a tree is smaller, and quicker to check, than quadratic bounds are.
_MORE_EFFORT = 2, 20  # A search carries slopes from pass to pass, and one pass must match that.


def with_conditions(network: Network, case: Case) -> Network:
    """Output c is condition c's sum less its bound, and the last is zero."""

    def terms(condition: Any, letter: str) -> Any:
        return tuple((at, weight) for (kind, at), weight in condition.terms if kind == letter)

    rows = [Condition(terms(each, "Y"), each.bound, terms(each, "X")) for each in case.conditions]
    builder = Builder(network.input_shape)
    outputs = builder.apply(network, builder.input)
    return builder.finish(
        excesses_in(builder, builder.input, outputs, [*rows, Condition((), Fraction(0))])
    )


@dataclass(frozen=True, eq=False)
class Attempts:
    """Each gives the steps of what the engine takes for a proof. The checker has the last word."""

    engine: Engine
    claim: Claims
    clauses: Indices

    @staticmethod
    def of(engine: Engine, case: Case) -> Attempts:
        """The engine's network is `with_conditions`. A clause without any has only the zero."""
        zero = len(case.conditions)
        listed = [(c, at) for at, each in enumerate(case.clauses) for c in sorted(each) or [zero]]
        conditions, clauses = np.array(listed).T
        pairs = np.stack(np.broadcast_arrays(conditions, zero), axis=-1)[np.newaxis]
        regions = Regions.boxes(case.lower[np.newaxis], case.upper[np.newaxis])
        if np.isfinite(case.radius):
            norm: Norm = "inf" if np.isinf(case.norm) else "2" if case.norm == 2 else "1"
            regions = Regions(
                case.centre[np.newaxis], np.array([case.radius]), norm, regions.limits
            )
        return Attempts(engine, Claims(regions, pairs), clauses)

    def steps(self, quadratic: bool, branching: bool) -> Iterator[list[Step]]:
        yield from self._by_lines()
        with suppress(OutOfTimeError):
            if branching:
                yield from self._by_branching([], FREE, _FEW_VISITS)
            journal, known, radius = list[Any](), FREE, float(self.claim.regions.radii[0])
            engine = self.engine.noting(journal).within(self.engine.budget.part(1 / 2))
            if (quadratic or branching) and (
                prover := quadratic_prover(engine, self.claim, self.clauses)
            ):
                if (
                    prover.settles(radius)
                    if branching
                    else prover.attempt(radius, measure=True).proved
                ):
                    yield self._translated(journal)
                known = Restrictions(ranges=prover.ranges.get(radius, FREE.ranges))
            if branching:
                yield from self._by_branching(journal, known, None)

    def _by_lines(self) -> Iterator[list[Step]]:
        engine, claim = self.engine, self.claim
        for rule in backing(engine.network):
            yield from self._by_pass(engine, rule)
        for more in _MORE_EFFORT:
            yield from self._by_pass(engine.with_effort(engine.effort + more), "optimized")
        if has_closed_form(engine, claim) and len(set(self.clauses)) == len(self.clauses):
            journal, radii = list[Any](), claim.regions.radii
            if closed_radii(engine.noting(journal), claim, radii, radii)[0] >= radii[0]:
                yield self._translated(journal)

    def _by_pass(self, engine: Engine, method: LinearMethod) -> Iterator[list[Step]]:
        journal: list[Any] = []
        [margins] = (
            engine.noting(journal).bound(self.claim.regions, method, self.claim.pairs).margins
        )
        if np.isin(self.clauses, self.clauses[margins > 0]).all():
            yield self._translated(journal, coarse=True)
            if method == "optimized":
                yield self._translated(journal)

    def _by_branching(
        self, journal: list[Any], known: Restrictions, visits: int | None
    ) -> Iterator[list[Step]]:
        engine, budget = self.engine.noting(journal), replace(self.engine.budget, visits=visits)
        for progress in engine.branch(self.claim, self.clauses[np.newaxis], budget, known):
            if progress.proved:
                yield self._translated(journal)
            if journal[-1].bytes > _MOST_JOURNAL:
                break

    def _translated(self, journal: list[Any], coarse: bool = False) -> list[Step]:
        is_box = self.claim.regions.norm == "inf"
        translation = Translation(self.engine.network, self.claim.pairs[0, :, 0], is_box, coarse)
        with np.errstate(all="ignore"):
            return list(translation.steps(journal))
