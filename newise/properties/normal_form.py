"""Multiplies a formula out into cases: a box each, with the clauses and choices that hold in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from newise.errors import InputError
from newise.properties import Bound, Case, Choice, Clause, Condition, LazyCases, Property
from newise.properties.boxes import Box
from newise.properties.formulas import AllOf, AnyOf, Formula

MOST_ALTERNATIVES = 1_000_000
MOST_COMPARISONS = 2**25
FEW_CASES = 64
"""Up to this many are bounded side by side faster than a search would find them."""


class _Branch(NamedTuple):
    """All of the bounds and choices, and any of the clauses. Bounds are most of a file."""

    bounds: tuple[Bound, ...]
    clauses: list[Clause]
    choices: tuple[Choice, ...] = ()


class _UnboundedError(InputError):
    pass


def to_property(
    formula: Formula,
    inputs: int,
    outputs: int,
    input_name: Callable[[int], str],
    *,
    whole: frozenset[int] = frozenset(),
) -> Property:
    """Cases with an empty box are left out, and those with the same box are merged.

    `whole` holds the inputs that take only whole numbers.
    """
    expansion = _Expansion(inputs, keeps_choices=True)
    try:
        cases = _cases(expansion.branches(formula), inputs, whole, input_name)
    except _UnboundedError as unbounded:
        if not expansion.made_choices:
            raise
        try:  # Each combination of alternatives can be bounded though no hull is.
            return Property(inputs, outputs, _plain_cases(formula, inputs, whole))
        except InputError:
            raise unbounded from None
    if any(case.choices for case in cases):
        plain = partial(_plain_cases, formula, inputs, whole)
        return Property(inputs, outputs, LazyCases(cases, plain))
    return Property(inputs, outputs, cases)


def _plain_cases(formula: Formula, inputs: int, whole: frozenset[int]) -> tuple[Case, ...]:
    branches = _Expansion(inputs, keeps_choices=False).branches(formula)
    return _cases(branches, inputs, whole, "input {}".format)


class _Expansion:
    """Each product is counted before it is made, so one that explodes is refused at once."""

    def __init__(self, inputs: int, *, keeps_choices: bool) -> None:
        self.made_choices = False
        self._inputs, self._keeps_choices = inputs, keeps_choices
        self._comparisons = 0

    def branches(self, formula: Formula) -> list[_Branch]:
        if isinstance(formula, AnyOf):
            return self._union(formula)
        own: list[Bound] = []
        conditions, factors = [], []
        for part in formula.parts if isinstance(formula, AllOf) else (formula,):
            if isinstance(part, Bound):
                own.append(part)
            elif isinstance(part, Condition):
                conditions.append(part)
            else:
                factors.append(self.branches(part))
        bounds, clause = tuple(own), tuple(conditions)
        if not factors:
            return [_Branch(bounds, [clause])]
        choices = []
        if self._keeps_choices and self._are_many(factors):
            choices = [tuple(each.bounds for each in f) for f in factors if _only_bounds(f)]
            factors = [factor for factor in factors if not _only_bounds(factor)]
            self.made_choices |= bool(choices)
        return self._product([_Branch(bounds, [clause], tuple(choices))], factors)

    def _are_many(self, factors: list[list[_Branch]]) -> bool:
        """A lone `or` stays a list of boxes, unless it lists the values of some of the inputs."""
        several = [factor for factor in factors if len(factor) > 1]
        if math.prod(map(len, several[:FEW_CASES])) <= FEW_CASES:
            return False
        boxes = (Box(branch.bounds).ends for branch in several[0])
        return len(several) > 1 or all(a == b and len(a) < self._inputs for a, b in boxes)

    def _union(self, formula: AnyOf) -> list[_Branch]:
        union: list[_Branch] = []
        everywhere: list[Clause] = []
        alternatives = 0
        for part in formula.parts:
            for branch in self.branches(part):
                alternatives += len(branch.clauses)
                if branch.bounds or branch.choices:
                    union.append(branch)
                else:
                    everywhere += branch.clauses
            check_alternatives(alternatives)
        return [*union, _Branch((), everywhere)] if everywhere else union

    def _product(self, product: list[_Branch], factors: list[list[_Branch]]) -> list[_Branch]:
        if not all(factors):
            return []
        count, bounds, clauses, conditions = _sizes(product)
        for other in map(_sizes, factors):
            count, bounds = count * other[0], bounds * other[0] + other[1] * count
            clauses, conditions = clauses * other[2], conditions * other[2] + other[3] * clauses
            check_alternatives(clauses)
            self._comparisons += bounds + conditions
        if self._comparisons > MOST_COMPARISONS:
            raise InputError(_too_many(MOST_COMPARISONS, "comparisons"))
        for factor in factors:
            product = [
                _Branch(
                    one.bounds + two.bounds,
                    [a + b for a in one.clauses for b in two.clauses],
                    one.choices + two.choices,
                )
                for one in product
                for two in factor
            ]
        return product


def _only_bounds(factor: list[_Branch]) -> bool:
    return len(factor) > 1 and not any(each.choices or any(each.clauses) for each in factor)


def _sizes(branches: list[_Branch]) -> tuple[int, int, int, int]:
    """How many branches, bounds, clauses and conditions there are."""
    clauses = [clause for branch in branches for clause in branch.clauses]
    bounds = sum(len(branch.bounds) for branch in branches)
    bounds += sum(sum(map(len, choice)) for branch in branches for choice in branch.choices)
    return len(branches), bounds, len(clauses), sum(map(len, clauses))


def check_alternatives(count: int) -> None:
    if count > MOST_ALTERNATIVES:
        raise InputError(_too_many(MOST_ALTERNATIVES, "alternatives"))


def _too_many(limit: int, what: str) -> str:
    return f"multiplying out the property's 'or's gives more than the limit of {limit:,} {what}"


def _cases(
    branches: list[_Branch], inputs: int, whole: frozenset[int], input_name: Callable[[int], str]
) -> tuple[Case, ...]:
    merged: dict[object, tuple[Any, list[Clause]]] = {}
    for (bounds, choices), alike in groupby(branches, attrgetter("bounds", "choices")):
        clauses = [clause for branch in alike for clause in branch.clauses]
        for box, some, left in _boxes(_Branch(bounds, clauses, choices), inputs, whole):
            if not box.is_bounded(inputs):
                at, is_upper = next(box.missing(inputs))
                raise _UnboundedError(
                    f"unbounded inputs are not supported: {input_name(at)} has no "
                    f"{'upper' if is_upper else 'lower'} bound, and none was found to follow "
                    "from the linear constraints on inputs"
                )
            lower, upper, opened = box.frozen()
            # Pairs of integers hash much faster than fractions.
            is_alone = len(branches) == 1 and some is clauses
            ends = is_alone or tuple(map(Fraction.as_integer_ratio, lower + upper))
            fields = lower, upper, opened, left
            merged.setdefault((ends, opened, left), (fields, []))[1].extend(some)
            if 2 * inputs * len(merged) > MOST_COMPARISONS:  # Derived ends were not yet counted.
                raise InputError(_too_many(MOST_COMPARISONS, "comparisons"))
    return tuple(
        Case(lower, upper, _distinct(clauses), opened[0], opened[1], choices, whole)
        for (lower, upper, opened, choices), clauses in merged.values()
    )


def _distinct(clauses: list[Clause]) -> tuple[Clause, ...]:
    """Their last numbers often tell them apart, which spares hashing the rest."""
    if len({clause[-1].bound.numerator for clause in clauses if clause}) == len(clauses):
        return tuple(clauses)
    return tuple(dict.fromkeys(clauses))


def _boxes(
    branch: _Branch, inputs: int, whole: frozenset[int]
) -> Iterator[tuple[Box, list[Clause], tuple[Choice, ...]]]:
    """Those that are not empty. There are several if its clauses imply different ends."""
    box, choices = Box(branch.bounds), branch.choices
    if choices:
        if not all(left := [box.cut_to_hull(choice) for choice in choices]):
            return
        choices = tuple(choice for choice in left if len(choice) > 1 and all(choice))
    box.round_inward(whole)
    if box.is_empty:
        return
    if box.is_bounded(inputs):
        yield box, branch.clauses, choices
        return
    groups: dict[object, tuple[list[Condition], list[Clause]]] = {}
    for clause in branch.clauses:
        linear = [each for each in clause if not (each.outputs or each.products)]
        groups.setdefault(tuple(map(id, linear)), (linear, []))[1].append(clause)
    for linear, clauses in groups.values():
        completed = Box(box.bounds())
        if completed.complete(linear, inputs):
            completed.round_inward(whole)
            if not completed.is_empty:
                yield completed, clauses, choices
