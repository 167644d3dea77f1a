"""Restates a case's inputs so that its box holds as many of its linear constraints as it can.

Where a sum of inputs has a narrow range, or a single value, that sum takes the place of one of
them. Attack and proof then both stay inside the constraint. The other constraints become cuts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from newise.decimals import DOWN, UP, Direction, to_double
from newise.engine.budget import Budget
from newise.engine.restrictions import Alternatives, Restrictions
from newise.graph.builder import Builder, Tensor
from newise.graph.network import Floats
from newise.proofs.solver.ragged import weighted_sums
from newise.properties import Bound, Case, Choice, Condition, Terms

_Sum: TypeAlias = dict[int, Fraction]
_Ends: TypeAlias = tuple[Fraction, Fraction]

_ZERO, _ONE = Fraction(0), Fraction(1)
_NARROW = Fraction(1, 2)  # of the range of the input that a sum would replace
_MOST_CUT_WEIGHTS = 2**20  # Leaving out a cut only makes the search wider.
_MOST_FILL = 2**19  # terms that substitutions add, after which a constraint stays a cut
_LARGEST_GROUP = 256  # of whole numbers that is restated as a choice


@dataclass(frozen=True, eq=False)
class Coordinates:
    space: Case
    """The box, choices and whole numbers of the coordinates, which are as many as the inputs."""
    solved: Mapping[int, _Sum]
    """The inputs that are not coordinates themselves, as sums of coordinates."""
    cuts: Sequence[tuple[_Sum, Fraction]]
    """Each is a sum of coordinates, and the most that it may be."""
    remaining: Sequence[Condition]
    """The constraints on the inputs that the box of the coordinates does not hold."""

    @staticmethod
    def of(case: Case, constraints: Sequence[Condition], budget: Budget) -> Coordinates | None:
        """None if no input meets the constraints, which count as if they were not strict."""
        return _Elimination(case, budget).run(constraints)

    def inputs_of(self, point: Sequence[Fraction]) -> tuple[Fraction, ...]:
        return tuple(
            sum((w * point[k] for k, w in self.solved[at].items()), _ZERO)
            if at in self.solved
            else value
            for at, value in enumerate(point)
        )

    def inputs_in(self, builder: Builder) -> Tensor:
        """As layers, where the builder's input is the coordinates."""
        z, rows = builder.input, [tuple(each.items()) for each in self.solved.values()]
        source, place = z.indices(), np.full(z.shape, -1)
        sums: list[Terms] = []
        for at, terms in zip(self.solved, rows, strict=True):
            is_copy = len(terms) == 1 and terms[0][1] == 1
            source.flat[at] = terms[0][0] if is_copy else -1
            if not is_copy:
                place.flat[at] = len(sums)
                sums.append(terms)
        copies = builder.index_map(z, source)
        if not sums:
            return copies
        return builder.add(copies, builder.index_map(weighted_sums(builder, z, sums), place))

    def restrictions(self, budget: Budget) -> Restrictions:
        """They allow every point of the space that meets the cuts."""
        space, size = self.space, len(self.space.lower)
        tables = [_table(space, choice) for choice in space.choices if all(choice)]
        cuts = [cut for table in tables for cut in _cuts_of(*table)] + list(self.cuts)
        cuts = cuts[: _MOST_CUT_WEIGHTS // size]
        weights, bounds = np.zeros((len(cuts), size), np.float32), np.zeros(len(cuts))
        for row, (terms, bound) in enumerate(cuts):
            budget.check()
            unit = max(map(abs, terms.values()))
            excess = {}
            for at, weight in terms.items():
                # A weight that underflows would be read differently by different processors.
                weights[row, at] = float(weight / unit) if abs(weight / unit) > 1e-30 else 0
                excess[at] = Fraction(float(weights[row, at])) - weight / unit
            bounds[row] = to_double(bound / unit + _range(excess, space.lower, space.upper)[1], UP)
        choices = tuple(
            Alternatives(np.array(inputs, np.int64), _doubles(lower, DOWN), _doubles(upper, UP))
            for inputs, lower, upper in tables
        )
        return Restrictions(weights, bounds, choices, np.array(sorted(space.whole), np.int64))


class _Elimination:
    """Gaussian elimination on sums that lie between two ends, the narrowest first."""

    def __init__(self, case: Case, budget: Budget) -> None:
        self._budget, self._fill = budget, 0
        self._case, self._lower, self._upper = case, list(case.lower), list(case.upper)
        chosen = (bound.at for choice in case.choices for each in choice for bound in each)
        self._discrete = {*case.whole, *chosen}
        self._solved: dict[int, _Sum] = {}
        self._readers: defaultdict[int, set[int]] = defaultdict(set)

    def run(self, constraints: Sequence[Condition]) -> Coordinates | None:
        case, bands = self._case, self._bands(constraints)
        if any(low > high for low, high in bands.values()):
            return None
        groups = [_one_hot(case, *band) for band in bands.items()]
        groups = [group for group in groups if group]
        left = [
            (terms, ends)
            for terms, ends in sorted(bands.items(), key=lambda band: band[1][1] - band[1][0])
            if not self._substitute(terms, *ends)
        ]
        left += [(((at, _ONE),), (case.lower[at], case.upper[at])) for at in self._solved]

        sums = [self._in_coordinates(terms) for terms, _ in left]
        for terms, (_, ends) in zip(sums, left, strict=True):
            if not self._narrow_box(terms, *ends):
                return None
        cuts, remaining = [], []
        for terms, (original, ends) in zip(sums, left, strict=True):
            for sign, end, reach in zip((-1, 1), ends, self._range(terms), strict=True):
                if sign * reach > sign * end:
                    cuts.append(({at: sign * w for at, w in terms.items()}, sign * end))
                    inputs = tuple((at, sign * weight) for at, weight in original)
                    remaining.append(Condition((), sign * end, inputs))
        return Coordinates(self._space([*case.choices, *groups]), self._solved, cuts, remaining)

    def _bands(self, constraints: Sequence[Condition]) -> dict[Terms, _Ends]:
        """Constraints that are multiples of each other give the two ends of one sum."""
        bands: dict[Terms, _Ends] = {}
        for constraint in constraints:
            nonzero = sorted(term for term in constraint.inputs if term[1])
            unit = nonzero[-1][1] if nonzero else _ONE
            terms = tuple((at, weight / unit) for at, weight in nonzero)
            low, high = bands.get(terms) or self._range(dict(terms))
            end = constraint.bound / unit
            bands[terms] = (low, min(high, end)) if unit > 0 else (max(low, end), high)
        return bands

    def _substitute(self, terms: Terms, low: Fraction, high: Fraction) -> bool:
        row = self._in_coordinates(terms)
        inputs = [at for at in row if at not in self._solved]
        # Discrete inputs must stay coordinates, unless one is simply a copy of another.
        is_copy = low == high == 0 and len(row) == len(inputs) == 2 and not sum(row.values())
        reaches = [
            (at not in self._discrete, abs(row[at]) * (self._upper[at] - self._lower[at]), at)
            for at in inputs
        ]
        is_free, reach, pivot = max(reaches, default=(False, _ZERO, 0))
        if len(row) < 2 or not (is_free or is_copy) or not reach or high - low > _NARROW * reach:
            return False
        # Along a chain of constraints each solution is a term longer than the last.
        fill = max(len(row) - len(terms), 0) + sum(
            max(len(row.keys() - self._solved[reader].keys()) - 1, 0)
            for reader in self._readers[pivot]
        )
        if fill and self._fill + fill > _MOST_FILL:
            return False
        self._fill += fill
        if not is_free:
            self._discrete.update(inputs)
        weight = row.pop(pivot)
        solution = {at: -each / weight for at, each in row.items()}
        if low or high:  # The pivot's place now holds the sum itself.
            solution[pivot] = 1 / weight
        self._lower[pivot], self._upper[pivot] = low, high
        for reader in self._readers.pop(pivot, ()):
            old = self._solved[reader]
            self._solve(reader, _added(old, old.pop(pivot, _ZERO), solution))
        self._solve(pivot, solution)
        return True

    def _solve(self, at: int, terms: _Sum) -> None:
        self._solved[at] = terms
        for coordinate in terms:
            self._readers[coordinate].add(at)

    def _in_coordinates(self, terms: Terms) -> _Sum:
        total: _Sum = {}
        self._budget.check()
        for at, weight in terms:
            _added(total, weight, self._solved.get(at, {at: _ONE}))
        return total

    def _range(self, terms: _Sum) -> _Ends:
        self._budget.check()
        return _range(terms, self._lower, self._upper)

    def _narrow_box(self, terms: _Sum, low: Fraction, high: Fraction) -> bool:
        """A sum in which one coordinate varies only bounds that. Returns whether any is left."""
        least, most = self._range(terms)
        if least > high or most < low:
            return False
        varying = [at for at in terms if self._lower[at] < self._upper[at]]
        if len(varying) == 1:
            [at] = varying
            cut = [max(low - least, _ZERO), max(most - high, _ZERO)][:: 1 if terms[at] > 0 else -1]
            self._lower[at] += cut[0] / abs(terms[at])
            self._upper[at] -= cut[1] / abs(terms[at])
        return True

    def _space(self, choices: Sequence[Choice]) -> Case:
        def place(at: int) -> int:
            if at not in self._solved:
                return at
            [(original, weight)] = self._solved[at].items()
            assert weight == 1
            return original

        case = self._case
        return Case(
            tuple(self._lower),
            tuple(self._upper),
            case.clauses,
            frozenset(
                at
                for at in case.open_lower.difference(self._solved)
                if self._lower[at] == case.lower[at]
            ),
            frozenset(
                at
                for at in case.open_upper.difference(self._solved)
                if self._upper[at] == case.upper[at]
            ),
            tuple(
                dict.fromkeys(
                    tuple(tuple(b._replace(at=place(b.at)) for b in each) for each in choice)
                    for choice in choices
                )
            ),
            frozenset(map(place, case.whole)),
        )


def _added(total: _Sum, factor: Fraction, terms: _Sum) -> _Sum:
    for at, weight in terms.items():
        total[at] = total.get(at, _ZERO) + factor * weight
        if not total[at]:
            del total[at]
    return total


def _range(terms: _Sum, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> _Ends:
    ends = [sorted((weight * lower[at], weight * upper[at])) for at, weight in terms.items()]
    return sum((low for low, _ in ends), _ZERO), sum((high for _, high in ends), _ZERO)


def _one_hot(case: Case, terms: Terms, ends: _Ends) -> Choice:
    """Whole numbers that are not negative and add up to 1, as a choice. Otherwise it is empty."""
    group = [at for at, weight in terms if weight == 1 and at in case.whole and case.lower[at] >= 0]
    if ends != (_ONE, _ONE) or not len(terms) == len(group) <= _LARGEST_GROUP:
        return ()
    return tuple(
        tuple(Bound(at, end, Fraction(at == one), False) for at in group for end in (False, True))
        for one in group
    )


_Table: TypeAlias = list[list[Fraction]]


def _table(case: Case, choice: Choice) -> tuple[list[int], _Table, _Table]:
    """A choice's inputs, and each alternative's lower and upper ends for them."""
    inputs = sorted({bound.at for each in choice for bound in each})
    column = {at: place for place, at in enumerate(inputs)}
    lower, upper = (
        [[ends[at] for at in inputs] for _ in choice] for ends in (case.lower, case.upper)
    )
    for low, high, alternative in zip(lower, upper, choice, strict=True):
        for at, is_upper, value, _ in alternative:
            ends, tighter = (high, min) if is_upper else (low, max)
            ends[column[at]] = tighter(ends[column[at]], value)
    kept = [
        row
        for row in range(len(choice))
        if all(map(Fraction.__le__, map(Fraction, lower[row]), upper[row]))
    ]
    return inputs, [lower[row] for row in kept], [upper[row] for row in kept]


def _cuts_of(inputs: list[int], lower: _Table, upper: _Table) -> Iterator[tuple[_Sum, Fraction]]:
    """The box around a one-hot group lets all of it be 1 at once. Its sum does not."""
    for sign, table in ((-1, lower), (1, upper)):
        signed = [[sign * end for end in row] for row in table]
        if signed and (most := max(map(sum, signed))) < sum(map(max, zip(*signed, strict=True))):
            yield dict.fromkeys(inputs, Fraction(sign)), Fraction(most)


def _doubles(table: _Table, direction: Direction) -> Floats:
    return np.array([[to_double(end, direction) for end in row] for row in table], ndmin=2)
