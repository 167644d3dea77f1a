"""Divides a property into problems that one tree each can search."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from newise.engine.budget import Budget, OutOfTimeError
from newise.engine.regions import Regions
from newise.engine.restrictions import FREE, Restrictions
from newise.engine.settings import Computation
from newise.graph.builder import Builder, Tensor
from newise.graph.network import Floats, Network
from newise.proofs.solver.conditions import Front, condition_margins, outward_boxes
from newise.proofs.solver.coordinates import Coordinates
from newise.proofs.solver.definitions import Definitions
from newise.proofs.solver.sampling import points_in
from newise.proofs.solver.screening import screened
from newise.proofs.solver.subjects import joined
from newise.proofs.solver.tangents import Tangents
from newise.proofs.solver.witnesses import Witness, nearest_inputs, witness_at, witness_near
from newise.properties import Case, Clause, Condition

_LEAST_CONDITIONS = 256  # in a problem, before further cases go to another
_LONG_CLAUSE, _KEPT = 2048, 128  # conditions, and the most of those that are tried first
_MOST_GROUPS = 64  # of one case's clauses, by their constraints on the inputs


@dataclass(frozen=True, eq=False)
class Problem:
    """Does any clause of a case hold in that case's row of `regions`?"""

    network: Network
    cases: Sequence[Case]
    """Only their clauses are read."""
    regions: Regions
    confirm: Callable[[int, Floats], Witness | None]
    """Turns a row and a point of its region into a witness, if that holds up."""
    front: Front | None = None
    restrictions: Restrictions = FREE
    constraints: Clause = ()
    """What the restrictions' cuts say of the network's inputs, for an attack to meet."""
    is_relaxed: bool = False
    """A clause may hold here although there is no witness."""


Task = Sequence[Problem]
"""Problems of which any one settles the same part of a property."""


@dataclass(frozen=True, eq=False)
class Division:
    """`cases` are about `network`, which joins the `parts`."""

    parts: Sequence[Network]
    network: Network
    cases: Sequence[Case]
    computation: Computation
    budget: Budget

    @staticmethod
    def of(
        parts: Sequence[Network], cases: Sequence[Case], computation: Computation, budget: Budget
    ) -> Division:
        network, cases = joined(parts, [case for case in cases if not case.is_empty])
        cases = screened(network, cases, computation, budget)
        return Division(parts, network, cases, computation, budget)

    def tasks(self) -> Iterator[Task]:
        """The cases hold nowhere if these do not. Each is made when it is asked for."""
        others = []
        for case in self.cases:
            tied, rest = self._by_derivatives(case)
            yield from tied
            others.append(rest)
        yield from ([*self._shortened(each), each] for each in self.direct(others))

    def direct(self, cases: Sequence[Case]) -> Iterator[Problem]:
        """Their regions hold every input that meets the constraints of a clause of these cases."""
        plain: list[Case] = []
        for group, constraints in chain.from_iterable(map(_by_constraints, cases)):
            if constraints or group.choices or group.whole:
                yield from self._confined(group, constraints)
            else:
                plain.append(group)
        # Each row goes through all its problem's conditions, which must not outweigh the network.
        most = max(_LEAST_CONDITIONS, sum(node.size for node in self.network.nodes))
        yield from map(self._plain, _batches(plain, most))

    def _shortened(self, problem: Problem) -> Iterator[Problem]:
        """If a clause is very long, the problem with only the conditions that most often fail.

        Each condition's row goes through them all, so their time grows with their square.
        """
        if len(problem.cases) > 1 or max(map(len, problem.cases[0].clauses)) <= _LONG_CLAUSE:
            return
        [case], random = problem.cases, np.random.default_rng(0)
        margins = condition_margins(self.network, [case], problem.regions, problem.front)
        with np.errstate(all="ignore"):
            points = points_in(problem.regions, 0, problem.restrictions, _KEPT, random).values
            [outputs] = self.computation.engine(margins.network).values(points)
            excesses = outputs[:, margins.claims.pairs[0, :, 0]]
            excesses /= excesses.std(axis=0) + np.finfo(np.float32).tiny
        clauses = []
        for at, clause in enumerate(case.clauses):
            if len(clause) > _LONG_CLAUSE:
                worst = np.unique(excesses[:, margins.clauses[0] == at].argmax(axis=1))
                clause = tuple(clause[each] for each in worst)
            clauses.append(clause)
        yield replace(problem, cases=[replace(case, clauses=tuple(clauses))], is_relaxed=True)

    def _plain(self, cases: Sequence[Case]) -> Problem:
        def confirm(row: int, point: Floats) -> Witness | None:
            return witness_near(self.parts, cases[row], point)

        return Problem(self.network, cases, outward_boxes(cases), confirm)

    def _confined(self, case: Case, constraints: Clause) -> Iterator[Problem]:
        """Nothing, if no input meets the constraints. They must be in every clause."""
        definitions = Definitions.of(case, constraints)
        linear = [each for each in constraints if not each.products]
        held = {*linear, *definitions.used}
        clauses = tuple(tuple(c for c in clause if c not in held) for clause in case.clauses)
        rest = definitions.without_them(replace(case, clauses=clauses))
        if (coordinates := Coordinates.of(rest, linear, self.budget)) is None:
            return
        restrictions = coordinates.restrictions(self.budget)
        if not all(each.lower.size for each in restrictions.choices):
            return

        def front(builder: Builder) -> Tensor:
            return definitions.filled_in(builder, coordinates.inputs_in(builder))

        def confirm(row: int, point: Floats) -> Witness | None:
            if not np.isfinite(point).all():
                return None
            exact = definitions.filled(
                coordinates.inputs_of(nearest_inputs(coordinates.space, point))
            )
            # Rounding gives a point that a runtime can read, but may break an equality.
            rounded = witness_near(self.parts, case, np.array(exact, np.float64))
            return rounded or witness_at(self.parts, case, exact)

        boxes, remaining = outward_boxes([coordinates.space]), tuple(coordinates.remaining)
        yield Problem(self.network, [rest], boxes, confirm, front, restrictions, remaining)

    def _by_derivatives(self, case: Case) -> tuple[list[Task], Case]:
        """Tasks for the clauses that compare a network with itself, and the case without those."""
        for tangents in Tangents.candidates(self.parts, self.network, case):
            restated = {
                clause: faces
                for clause in case.clauses
                if self.budget.seconds_left and (faces := tangents.restated(clause)) is not None
            }
            if restated and self._is_defined(tangents.on_the_way):
                tied = replace(case, clauses=tuple(restated))
                tasks = (
                    self._tied(
                        tangents,
                        group,
                        constraints,
                        [f for c in group.clauses for f in restated[c]],
                    )
                    for group, constraints in _by_constraints(tied)
                )
                rest = tuple(clause for clause in case.clauses if clause not in restated)
                return [task for task in tasks if task], replace(case, clauses=rest)
        return [], case

    def _tied(self, tangents: Tangents, case: Case, constraints: Clause, faces: list[Case]) -> Task:
        """Empty if the case is already ruled out."""
        faces = faces and screened(tangents.derivative, faces, self.computation, self.budget)
        if not faces or not (direct := list(self._confined(case, constraints))):
            return []

        def confirm(row: int, point: Floats) -> Witness | None:
            found = (witness_near(self.parts, case, each) for each in tangents.points_near(point))
            return next(filter(None, found), None)

        boxes = outward_boxes(faces)
        return [Problem(tangents.derivative, faces, boxes, confirm, is_relaxed=True), *direct]

    def _is_defined(self, case: Case) -> bool:
        engine = self.computation.engine(self.network).within(self.budget)
        try:
            found = engine.bound(outward_boxes([case]), "verinet", ranges="output")
        except OutOfTimeError:
            return False
        return bool(np.isfinite([found.lower, found.upper]).all())


def _by_constraints(case: Case) -> list[tuple[Case, Clause]]:
    """Cases whose clauses all have the same constraints on inputs, each with those."""
    groups: dict[Clause, list[Clause]] = {}
    for clause in case.clauses:
        own = tuple(each for each in clause if _is_constraint(each))
        groups.setdefault(own, []).append(clause)
    if len(groups) == 1:
        return [(case, next(iter(groups)))]
    if len(groups) > _MOST_GROUPS:
        first, *others = groups
        common = set(first).intersection(*others)
        return [(case, tuple(each for each in first if each in common))]
    return [(replace(case, clauses=tuple(clauses)), own) for own, clauses in groups.items()]


def _is_constraint(condition: Condition) -> bool:
    factors = (factor for monomial, _ in condition.products for factor in monomial)
    return bool(condition.inputs) and not (condition.outputs or any(f.is_output for f in factors))


def _batches(cases: Sequence[Case], most: int) -> Iterator[Sequence[Case]]:
    """Runs of cases with about this many distinct conditions."""
    start, conditions = 0, set[Condition]()
    for end, case in enumerate(cases, 1):
        conditions.update(*case.clauses)
        if len(conditions) >= most or end == len(cases):
            yield cases[start:end]
            start, conditions = end, set()
