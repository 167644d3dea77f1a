"""Searches problems by attack, branch and bound, and quadratic bounds, in turns."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Literal, TypeAlias

import numpy as np

from newise.engine import Engine
from newise.engine.budget import Budget, OutOfTimeError
from newise.engine.claims import Claims
from newise.engine.restrictions import Restrictions
from newise.engine.settings import Computation
from newise.errors import InputError
from newise.graph.network import Floats
from newise.proofs.radius import quadratic_prover
from newise.proofs.solver.attacks import Attack
from newise.proofs.solver.conditions import (
    Margins,
    check_memory,
    clause_margins,
)
from newise.proofs.solver.doubt import guesses, in_doubt
from newise.proofs.solver.margins import proof_margins
from newise.proofs.solver.problems import Problem, Task
from newise.proofs.solver.witnesses import Witness

Answer: TypeAlias = Literal["sat", "unsat", "unknown", "timeout"]

_ATTACK_SHARE = 0.1  # of the time, after the first attack
_LAST_ATTACKS = 8  # before a search ends undecided
_WAIT_SHARE, _LEAST_WAIT = 0.04, 0.5  # of the time, and seconds, before quadratic bounds are tried
_OPEN_TASKS = 4  # at once, so that a hard one does not hide another's witness
_RELAXED_TURNS = 3  # for each that the problem itself gets
_PATIENCE = 8  # points that meet a relaxed problem and give no witness


@dataclass(frozen=True)
class Outcome:
    status: Answer
    witness: Witness | None
    domains: int


def solve(tasks: Iterable[Task], computation: Computation, budget: Budget, attack: bool) -> Outcome:
    """`unsat` if every task is, and `sat` at the first witness."""
    waiting, running = iter(tasks), deque[list[_Search]]()
    room = 1 if computation.max_memory or budget.visits is not None else _OPEN_TASKS
    status: Answer = "unsat"
    domains, quadratic_share = 0, 1 / 2
    try:
        while True:
            for task in islice(waiting, int(len(running) < room)):
                budget.check()
                memory = computation.max_memory
                # Each problem has an engine for its proof, and one for its attack.
                share = replace(computation, max_memory=memory and -(-memory // (2 * len(task))))
                running.appendleft(
                    [_Search(each, share, budget, attack, quadratic_share) for each in task]
                )
                quadratic_share /= 2
            if not running:
                return Outcome(status, None, domains)
            searches = running.popleft()
            search = min(searches, key=lambda each: each.turns_taken)
            domains -= search.domains
            try:
                answer = search.step()
            finally:
                domains += search.domains
            if search.witness is not None:
                return Outcome("sat", search.witness, domains)
            if answer is not None:
                searches.remove(search)
            if answer != "unsat" and searches:
                running.append(searches)
            elif answer != "unsat" and status != "timeout":
                status = answer or status
    except OutOfTimeError:
        return Outcome("timeout", None, domains)


class _Search:
    """One problem's. `step` does a fraction of a second's work, and in the end gives the answer."""

    def __init__(
        self,
        problem: Problem,
        computation: Computation,
        budget: Budget,
        attack: bool,
        quadratic_share: float,
    ) -> None:
        self.domains, self.turns_taken = 0, 0.0
        self.witness: Witness | None = None
        self._problem, self._computation, self._budget = problem, computation, budget
        self._may_attack, self._quadratic_share = attack, quadratic_share
        self._seconds = 0.0
        self._misses = 0
        self._steps = self._run()

    def step(self) -> Answer | None:
        began = time.monotonic()
        with np.errstate(all="ignore"):  # A point that overflows is never confirmed.
            answer = next(self._steps)
        self._seconds += time.monotonic() - began
        self.turns_taken = self._seconds / (_RELAXED_TURNS if self._problem.is_relaxed else 1)
        return "unknown" if answer is None and self._misses > _PATIENCE else answer

    def _run(self) -> Iterator[Answer | None]:
        problem, computation, budget = self._problem, self._computation, self._budget
        memory = computation.max_memory
        check_memory(problem.network, problem.cases, memory and 2 * memory)
        try:
            margins, engine, has_twins = proof_margins(problem, computation, budget)
            slices = engine.branch(margins.claims, margins.clauses, budget, problem.restrictions)
        except InputError as error:
            if "memory" not in str(error):
                raise
            raise InputError(f"{error} for the proof, and as much again for the attack") from None
        cases = [
            replace(case, clauses=tuple(clause + problem.constraints for clause in case.clauses))
            for case in problem.cases
        ]
        targets = clause_margins(problem.network, cases, problem.regions, problem.front)
        attacker = computation.engine(targets.network).within(budget)
        attack, seeds = Attack(attacker, targets.claims, problem.restrictions), count()
        # Most problems are settled before this. A budget of visits is for branching alone.
        quadratic_turn = max(_LEAST_WAIT, _WAIT_SHARE * min(budget.seconds_left, 60))
        if budget.visits is not None or has_twins or problem.restrictions or problem.is_relaxed:
            quadratic_turn = math.inf
        attacking, earlier, rounds = 0.0, 0, problem.network.rounds
        while budget.allows(self.domains):
            if (self._may_attack or rounds) and attacking <= _ATTACK_SHARE * self._seconds:
                began, seed = time.monotonic(), next(seeds)
                found = attack.points(seed)
                if self._may_attack:
                    self._try(found)
                else:  # Its points then serve only to tell when to give up.
                    deque(found, 0)
                if (
                    rounds
                    and not self.witness
                    and (doubt := in_doubt(engine, margins, attack, seed))
                ):
                    self._try(guesses(attack, *doubt) if self._may_attack else ())
                    yield self._give_up(attack, seeds)
                attacking += time.monotonic() - began
            elif self._seconds > quadratic_turn:
                quadratic_turn = math.inf
                hurried = engine.within(budget.part(self._quadratic_share))
                proved, ranges = _try_quadratics(hurried, margins)
                if proved:
                    yield "unsat"
                if ranges is not None:  # Narrower ranges are worth more than the few splits so far.
                    known, earlier = Restrictions(ranges=ranges), self.domains
                    del slices  # Two trees would not fit the memory limit.
                    slices = engine.branch(margins.claims, margins.clauses, budget, known)
            elif (progress := next(slices, None)) is None:
                break
            else:
                self.domains = earlier + progress.visits
                if progress.points:
                    points = attack.repaired(np.array(progress.points))
                    self._try(zip(progress.regions, points, [-1.0] * len(points), strict=True))
                if progress.proved:
                    yield "unsat"
                if progress.finished and budget.seconds_left:
                    yield self._give_up(attack, seeds)
            yield None
        budget.check()
        yield "timeout"

    def _give_up(self, attack: Attack, seeds: Iterator[int]) -> Answer:
        for seed in islice(seeds, _LAST_ATTACKS * self._may_attack):
            self._try(attack.points(seed))
        return "unknown"

    def _try(self, points: Iterable[tuple[int, Floats, float]]) -> None:
        if self.witness is not None:
            return
        for row, point, margin in points:
            self.witness = self._problem.confirm(row, point)
            self._misses += self._problem.is_relaxed and margin < 0
            if self.witness is not None or self._misses > _PATIENCE:
                return


def _try_quadratics(engine: Engine, margins: Margins) -> tuple[bool, Floats | None]:
    """Whether every clause of every case is ruled out; if not, a sole case's proved ranges."""
    for row, clauses in enumerate(margins.clauses):
        case = margins.claims.select(np.array([row]))
        real = Claims(case.regions, case.pairs[:, clauses >= 0])
        prover = quadratic_prover(engine, real, clauses[clauses >= 0])
        radius = float(case.regions.radii[0])
        if not (prover and prover.settles(radius)):
            return False, prover.ranges.get(radius) if prover and len(margins.claims) == 1 else None
    return True, None
