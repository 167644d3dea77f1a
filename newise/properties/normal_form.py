"""Multiplies a formula out into cases: a box each, with the clauses that apply in it."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from newise.errors import InputError
from newise.properties import Bound, Case, Clause, Condition, Property
from newise.properties.formulas import AllOf, AnyOf, Formula

MOST_ALTERNATIVES = 100_000
MOST_COMPARISONS = 2**24


class _Branch(NamedTuple):
    """All of the bounds, and any of the clauses. Clauses share bounds, which are most of a file."""

    bounds: tuple[Bound, ...]
    clauses: list[Clause]


def to_property(
    formula: Formula, inputs: int, outputs: int, input_name: Callable[[int], str]
) -> Property:
    """Cases with an empty box are left out, and those with the same box are merged."""
    boxes: dict[object, tuple[Case, list[Clause]]] = {}
    branches = _Expansion().branches(formula)
    for branch in branches:
        box = _box(branch.bounds, inputs, input_name)
        if box is not None:
            key = _identity(box) if len(branches) > 1 else None
            boxes.setdefault(key, (box, []))[1].extend(branch.clauses)
    cases = (
        Case(box.lower, box.upper, tuple(dict.fromkeys(clauses)), box.open_lower, box.open_upper)
        for box, clauses in boxes.values()
    )
    return Property(inputs, outputs, tuple(cases))


class _Expansion:
    """Each product is counted before it is made, so one that explodes is refused at once."""

    def __init__(self) -> None:
        self._comparisons = 0

    def branches(self, formula: Formula) -> list[_Branch]:
        if isinstance(formula, AnyOf):
            return self._union(formula)
        parts = formula.parts if isinstance(formula, AllOf) else (formula,)
        bounds = tuple(part for part in parts if isinstance(part, Bound))
        clause = tuple(part for part in parts if isinstance(part, Condition))
        product = [_Branch(bounds, [clause])]
        for part in parts:
            if isinstance(part, AllOf | AnyOf):
                product = self._product(product, self.branches(part))
        return product

    def _union(self, formula: AnyOf) -> list[_Branch]:
        union: list[_Branch] = []
        everywhere: list[Clause] = []
        alternatives = 0
        for part in formula.parts:
            for branch in self.branches(part):
                alternatives += len(branch.clauses)
                if branch.bounds:
                    union.append(branch)
                else:
                    everywhere += branch.clauses
            _check_alternatives(alternatives)
        return [*union, _Branch((), everywhere)] if everywhere else union

    def _product(self, left: list[_Branch], right: list[_Branch]) -> list[_Branch]:
        (bounds, clauses, conditions), other = _sizes(left), _sizes(right)
        _check_alternatives(clauses * other[1])
        self._comparisons += bounds * len(right) + other[0] * len(left)
        self._comparisons += conditions * other[1] + other[2] * clauses
        if self._comparisons > MOST_COMPARISONS:
            raise InputError(_too_many(MOST_COMPARISONS, "comparisons"))
        return [
            _Branch(one.bounds + two.bounds, [a + b for a in one.clauses for b in two.clauses])
            for one in left
            for two in right
        ]


def _sizes(branches: list[_Branch]) -> tuple[int, int, int]:
    """How many bounds, clauses and conditions there are."""
    clauses = [clause for branch in branches for clause in branch.clauses]
    return sum(len(branch.bounds) for branch in branches), len(clauses), sum(map(len, clauses))


def _check_alternatives(count: int) -> None:
    if count > MOST_ALTERNATIVES:
        raise InputError(_too_many(MOST_ALTERNATIVES, "alternatives"))


def _too_many(limit: int, what: str) -> str:
    return f"multiplying out the property's 'or's gives more than the limit of {limit:,} {what}"


def _box(bounds: tuple[Bound, ...], inputs: int, input_name: Callable[[int], str]) -> Case | None:
    """A case with no clauses yet, or None if the bounds contradict each other."""
    lower: dict[int, Bound] = {}
    upper: dict[int, Bound] = {}
    for bound in bounds:
        ends = upper if bound.is_upper else lower
        if bound.at not in ends or _is_tighter(bound, ends[bound.at]):
            ends[bound.at] = bound
    for at in lower.keys() & upper.keys():
        low, high = lower[at], upper[at]
        if low.value >= high.value if low.strict or high.strict else low.value > high.value:
            return None
    for side, ends in (("lower", lower), ("upper", upper)):
        if len(ends) < inputs:
            name = input_name(next(at for at in range(inputs) if at not in ends))
            raise InputError(f"unbounded inputs are not supported: {name} has no {side} bound")
    return Case(
        tuple(lower[at].value for at in range(inputs)),
        tuple(upper[at].value for at in range(inputs)),
        (),
        frozenset(at for at, bound in lower.items() if bound.strict),
        frozenset(at for at, bound in upper.items() if bound.strict),
    )


def _is_tighter(bound: Bound, other: Bound) -> bool:
    if bound.value == other.value:
        return bound.strict
    return bound.value < other.value if bound.is_upper else bound.value > other.value


def _identity(box: Case) -> object:
    """Equal for equal boxes. Pairs of integers hash much faster than fractions."""
    ends = tuple(map(Fraction.as_integer_ratio, box.lower + box.upper))
    return ends, box.open_lower, box.open_upper
