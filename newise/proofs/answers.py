"""Answers claims by each method, and shares out a time limit among proofs and attacks."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newise.engine import Engine
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims
from newise.graph.network import Floats
from newise.options import Method
from newise.proofs.bracket import Bracket
from newise.proofs.counterexamples import Counterexample, nearest_counterexamples
from newise.proofs.patches import PatchSearch
from newise.proofs.pieces import MOST_VARIABLES, radius_by_pieces
from newise.proofs.radius import largest_radii, prove, radius_caps
from newise.proofs.random_attack import sampled
from newise.results import Status


class Outcome(NamedTuple):
    status: Status
    radius: float = 0.0
    capped: bool = False


class Answer(NamedTuple):
    """One method's answer to one claim."""

    row: int
    method: Method
    outcome: Outcome
    seconds: float
    timeout: float | None
    counterexample: Counterexample | None = None
    position: tuple[int, int] | None = None


class _Proofs(NamedTuple):
    """One method's work on the claims that hold at their centres."""

    outcomes: list[Outcome]
    seconds: float
    cut_short: bool


@dataclass(frozen=True)
class Inquiry:
    """What is asked about each claim. Under a timeout, claims come one at a time."""

    methods: tuple[Method, ...]
    searches: bool
    """For the largest radius. Otherwise each claim's own is decided."""
    attack: bool
    timeout: float | None
    is_mapped: bool
    """The variables are those of a map in front of the model, and zero at the input."""
    samples: bool
    """The attack also tries random points."""

    @property
    def continued(self) -> Method | None:
        """The method that gets an input's spare time."""
        tightest: tuple[Method, ...] = () if self.timeout is None else ("quadratic", "optimized")
        return next((each for each in tightest if each in self.methods), None)

    def of_balls(
        self,
        engine: Engine,
        claims: Claims,
        outputs: Floats,
        refuted: dict[int, Outcome],
        began: float,
    ) -> Iterator[Answer]:
        """`outputs` are those at the centres, where the `refuted` rows already fail."""
        correct = np.delete(np.arange(len(claims)), list(refuted))
        proofs = self._proofs(engine, claims.select(correct))
        # After the proofs, so that under a timeout it takes no time from them.
        attacks = self._attacks(engine, claims, outputs)
        own_seconds = sum(proofs[method].seconds for method in self.methods)
        shared_seconds = time.monotonic() - began - own_seconds

        for method in self.methods:
            began, proof, nearest = time.monotonic(), proofs[method], attacks
            outcomes = refuted | dict(zip(correct.tolist(), proof.outcomes, strict=True))
            if method == self.continued and len(correct):
                outcomes[0], found = self._spend_rest(engine, claims, _best(proofs), attacks[0])
                nearest = [found]
            timeout = self.timeout if method == self.continued or proof.cut_short else None
            seconds = (shared_seconds + proof.seconds + time.monotonic() - began) / len(claims)
            for row, found in enumerate(nearest):
                outcome = outcomes[row]
                is_inside = found is not None and found.radius <= claims.regions.radii[row]
                if outcome.status == "unknown" and is_inside and not self.searches:
                    outcome = Outcome("falsified")
                yield Answer(row, method, outcome, seconds, timeout, found)

    def of_patch(self, search: PatchSearch, refuted: Outcome | None, began: float) -> list[Answer]:
        answers = {}
        for method in sorted(self.methods, key=lambda method: method == self.continued):
            place = None if refuted else search.failing_place(method, method == self.continued)
            found = search.found and search.found[1]
            status: Status = "certified" if place is None else "falsified" if found else "unknown"
            is_timed = method == self.continued or not search.engine.budget.seconds_left
            answers[method] = Answer(
                0,
                method,
                refuted or Outcome(status),
                time.monotonic() - began,
                self.timeout if is_timed else None,
                found,
                None if place is None else search.patches.position(place),
            )
            began = time.monotonic()
        return [answers[method] for method in self.methods]

    def _attacks(
        self, engine: Engine, claims: Claims, outputs: Floats
    ) -> list[Counterexample | None]:
        attacks: list[Counterexample | None] = [None] * len(claims)
        with suppress(OutOfTimeError):
            if self.attack:
                attacks = nearest_counterexamples(engine, claims, outputs)
            for row, known in enumerate(attacks if self.attack and self.samples else ()):
                claim = Claims(
                    claims.regions.select(np.array([row])).on_host(), claims.pairs[[row]]
                )
                eps = None if self.searches else float(claim.regions.radii[0])
                attacks[row] = sampled(engine.on_cpu(), claim, known, eps)
        return attacks

    def _proofs(self, engine: Engine, claims: Claims) -> dict[Method, _Proofs]:
        methods: Iterable[Method] = self.methods
        if self.timeout is not None:
            # The quickest comes first, so that there is something to report at the deadline.
            turns: tuple[Method, ...] = ("ibp", *methods)
            methods = sorted(dict.fromkeys(turns), key=lambda method: method == self.continued)
        proofs: dict[Method, _Proofs] = {}
        for method in methods:
            began = time.monotonic()
            if method != self.continued:
                outcomes = self._outcomes(engine, claims, method)
            elif self._is_decided(proofs) or "optimized" in proofs:
                outcomes = [_best(proofs)] if len(claims) else []
            else:
                outcomes = self._outcomes(engine, claims, "optimized")
            proofs[method] = _Proofs(
                outcomes, time.monotonic() - began, not engine.budget.seconds_left
            )
        return proofs

    def _is_decided(self, proofs: dict[Method, _Proofs]) -> bool:
        """Whether the one input under a timeout needs no more of its time."""
        found = (outcome.status for proof in proofs.values() for outcome in proof.outcomes)
        return self.timeout is not None and not self.searches and "certified" in found

    def _outcomes(self, engine: Engine, claims: Claims, method: Method) -> list[Outcome]:
        is_few = self.is_mapped and claims.regions.centres.shape[1] <= MOST_VARIABLES
        cuts = is_few and method in ("optimized", "quadratic")
        # Pieces gain more than tuned lines do, and sooner.
        first = engine.with_effort(0) if cuts and method == "optimized" else engine
        if self.searches:
            searches = largest_radii(first, claims, method)
            radii, goals = [each.proved for each in searches], [each.cap for each in searches]
        else:
            passed, goals = prove(first, claims, method), claims.regions.radii.tolist()
            radii = [goal if each else None for each, goal in zip(passed, goals, strict=True)]
        for row, goal in enumerate(goals if cuts else ()):
            if radii[row] != goal and (radii[row] or not self.searches):
                claim = claims.select(np.array([row]))
                reach = radius_by_pieces(engine, claim, radii[row] or 0, goal)
                radii[row] = reach if self.searches or reach == goal > 0 else None
        return [
            Outcome("unknown")
            if radius is None
            else Outcome("certified", radius, self.searches and radius == goal)
            for radius, goal in zip(radii, goals, strict=True)
        ]

    def _spend_rest(
        self, engine: Engine, claim: Claims, known: Outcome, found: Counterexample | None
    ) -> tuple[Outcome, Counterexample | None]:
        budget, regions = engine.budget, claim.regions.on_host()
        proved = known.radius if known.status == "certified" else None
        bracket, cap = Bracket(Claims(regions, claim.pairs), proved, found), radius_caps(regions)[0]
        with suppress(OutOfTimeError):
            budget.check()
            if self.searches:
                bracket.raise_radius(engine.on_cpu(), float(cap))
            elif proved is None and regions.radii[0] < bracket.broken:
                bracket.decide(engine.on_cpu(), float(regions.radii[0]))
        if bracket.proved is not None:
            capped = self.searches and bool(bracket.proved == cap)
            known = Outcome("certified", bracket.proved, capped)
        return known, bracket.counterexample


def _best(proofs: dict[Method, _Proofs]) -> Outcome:
    """For one input. Every method backs `optimized`, also where it had no time to consult them."""
    outcomes = (proof.outcomes[0] for proof in proofs.values())
    return max(outcomes, key=lambda outcome: (outcome.status == "certified", outcome.radius))
