"""Brackets the largest value of a sum: a proved bound above it, and a value that it reaches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.engine.budget import UNLIMITED, Budget
from newise.engine.regions import Regions
from newise.engine.settings import Computation, Options
from newise.graph.network import Floats, Network
from newise.proofs.methods import tightest
from newise.proofs.solver.conditions import excess, multiple
from newise.proofs.solver.fit import fitting_parts
from newise.proofs.solver.margins import proof_margins
from newise.proofs.solver.problems import Division, Problem, Task
from newise.proofs.solver.search import solve
from newise.proofs.solver.subjects import joined
from newise.proofs.solver.witnesses import Witness
from newise.properties import Case, Condition, Property

TOLERANCE = 1e-3
"""A bracket is closed at this share of the spread of the values that were reached."""

_ROUNDING = 1e-5  # of a value's size and of 1: a gap that no split would close
_LOWEST = -np.finfo(np.float32).max.item()
_CHEAP = 1 / 30  # of an attempt's time: after such a proof the next step is longer


class Extreme(NamedTuple):
    bound: float
    """−∞ if the region is proved empty."""
    attained: float
    """−∞ if no point was found."""
    point: Floats | None


@standard_arithmetic
def largest(
    networks: Network | Sequence[Network],
    region: Property,
    goals: Sequence[Condition],
    budget: Budget,
    options: Options,
) -> list[Extreme]:
    """Of each goal's terms less its bound, over the points where `region` holds.

    Without a deadline, it makes one pass and one attack.
    """
    computation = Computation.of({**options, "device": "cpu"})
    cases = [case for case in region.compact_cases if not case.is_empty]
    zeros = (Fraction(0),) * region.inputs
    holder = Case(zeros, zeros, (_both_signs(goals),))  # to have them checked, and restated
    parts = fitting_parts(networks, replace(region, cases=(holder, *cases)))
    network, (holder, *restated) = joined(parts, [holder, *cases], set(holder.clauses[0]))
    whole = Division(parts, network, restated, computation, UNLIMITED).direct(restated)
    bounds = _one_pass(whole, holder.clauses[0], computation)

    def tasks(wanted: Condition) -> Iterable[Task]:
        asked = [replace(each, clauses=tuple((*c, wanted) for c in each.clauses)) for each in cases]
        return Division.of(parts, asked, computation, budget).tasks()

    return _bracketed(goals, bounds, tasks, computation, budget)


def output_extremes(
    network: Network, regions: Regions, bounds: Floats, computation: Computation, budget: Budget
) -> list[Extreme]:
    """Of each output over the regions, and then of each one's negative, from proved bounds."""
    goals = [Condition(((at, Fraction(1)),), Fraction(0)) for at in range(network.output_size)]
    computation = replace(computation, device="cpu")
    engine = replace(computation, precision="float64").engine(network)

    def tasks(wanted: Condition) -> Iterable[Task]:
        def confirm(row: int, point: Floats) -> Witness | None:
            inside = _pulled_inside(regions.select(np.array([row])), point)
            [outputs] = engine.values(inside[np.newaxis])[0]
            if not np.isfinite(outputs).all():
                return None
            found = Witness(tuple(map(Fraction, inside.tolist())), outputs)
            return found if _value(wanted, found) <= 0 else None

        return [[Problem(network, [Case((), (), ((wanted,),))] * len(regions), regions, confirm)]]

    return _bracketed(_both_signs(goals), bounds, tasks, computation, budget)


@dataclass
class _Bracket:
    goal: Condition
    bound: float
    attained: float = -math.inf
    point: Floats | None = None
    too_hard: float = -math.inf
    """A level that the time did not suffice for."""
    share: float = 1 / 2
    """Of the gap, that the next proof is to leave."""

    @property
    def floor(self) -> float:
        return max(self.attained, self.too_hard)

    def reach(self, witness: Witness | None) -> None:
        if witness is not None and (value := _value(self.goal, witness)) > self.attained:
            self.attained, self.point = value, np.array(witness.inputs, np.float64)

    def extreme(self) -> Extreme:
        # A runtime's rounding can take a value just past a bound that holds over the reals.
        is_rounding = 0 < self.attained - self.bound <= _ROUNDING * (abs(self.attained) + 1)
        return Extreme(self.bound, self.bound if is_rounding else self.attained, self.point)


def _bracketed(
    goals: Sequence[Condition],
    bounds: Floats,
    tasks: Callable[[Condition], Iterable[Task]],
    computation: Computation,
    budget: Budget,
) -> list[Extreme]:
    """`bounds` follows `_both_signs`. tasks(condition) asks whether that holds in the region."""
    brackets = {
        goal: _Bracket(goal, bound)
        for goal, bound in zip(_both_signs(goals), bounds.tolist(), strict=True)
    }
    opposite = {goal: brackets[_negated(goal)] for goal in brackets}
    for goal, bracket in brackets.items():
        level = -opposite[goal].bound  # Every point reaches this, so the attack's best comes back.
        if budget.seconds_left and level < math.inf:
            wanted = _at_least(goal, max(level, _LOWEST))
            found = solve(tasks(wanted), computation, replace(budget, visits=1), True)
            if found.status == "unsat" and level >= _LOWEST:
                return [Extreme(-math.inf, -math.inf, None)] * len(goals)
            for each in bracket, opposite[goal]:
                each.reach(found.witness)

    def openness(each: _Bracket) -> float:
        """The gap, in units of one that is small enough."""
        other = opposite[each.goal]
        floor = max(each.floor, -other.bound)
        if not math.isfinite(each.bound - floor):
            return 0
        spread = max(each.attained + other.attained, 0)
        size = abs(floor) + min(1, abs(floor) + spread or 1)
        return (each.bound - floor) / max(TOLERANCE * spread, _ROUNDING * size)

    wanted_brackets = [brackets[goal] for goal in dict.fromkeys(goals)]
    while 0 < budget.seconds_left < math.inf:
        if not (waiting := [each for each in wanted_brackets if openness(each) > 1]):
            break
        bracket, turn = max(waiting, key=openness), budget.part(1 / (len(waiting) + 1 / 2))
        floor, seconds = max(bracket.floor, -opposite[bracket.goal].bound), turn.seconds_left
        level = floor + bracket.share * (bracket.bound - floor)
        found = solve(tasks(_at_least(bracket.goal, level)), computation, turn, True)
        bracket.reach(found.witness)
        if found.status == "unsat":
            bracket.bound = level
        elif found.status != "sat":
            bracket.too_hard = level
        is_cheap = found.status == "unsat" and turn.seconds_left > (1 - _CHEAP) * seconds
        bracket.share = max(bracket.share / 2, 1 / 16) if is_cheap else 1 / 2
    return [brackets[goal].extreme() for goal in goals]


def _one_pass(
    problems: Iterable[Problem], goals: Sequence[Condition], computation: Computation
) -> Floats:
    """An upper bound of each goal throughout the problems' regions."""
    bounds, clauses = np.full(len(goals), -np.inf), tuple((_negated(goal),) for goal in goals)
    for problem in problems:
        asked = replace(problem, cases=[replace(each, clauses=clauses) for each in problem.cases])
        margins, engine, _ = proof_margins(asked, computation, UNLIMITED)
        least = tightest(engine, asked.regions, "optimized", margins.claims.pairs).margins
        least = np.where(np.isfinite(least), least, -np.inf).reshape(len(least), len(goals), -1)
        bounds = np.maximum(bounds, -least.max(axis=2).min(axis=0))
    return bounds


def _both_signs(goals: Sequence[Condition]) -> tuple[Condition, ...]:
    return tuple(dict.fromkeys([*goals, *map(_negated, goals)]))


def _negated(goal: Condition) -> Condition:
    return multiple(goal, Fraction(-1))


def _at_least(goal: Condition, level: float) -> Condition:
    return _negated(replace(goal, bound=goal.bound + Fraction(level), strict=False))


def _value(goal: Condition, witness: Witness) -> float:
    return float(excess(goal, witness.inputs, witness.outputs.tolist()))


def _pulled_inside(region: Regions, point: Floats) -> Floats:
    centre, radius = region.centres[0], region.radii[0] * (1 - 1e-9)
    offset = np.nan_to_num(point - centre)
    if region.norm == "inf":
        offset = offset.clip(-radius, radius)
    elif (length := np.linalg.norm(offset, float(region.norm))) > radius:
        offset *= radius / length
    limits = (-np.inf, np.inf) if region.limits is None else [end[0] for end in region.limits]
    return np.asarray(np.clip(centre + offset, *limits))
