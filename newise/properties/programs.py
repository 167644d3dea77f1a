"""Small linear programs, solved in exact fractions, so that an answer needs no further check."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

Row: TypeAlias = tuple[Mapping[Any, Fraction], Fraction]
"""Σ coefficient × variable ≤ bound, with the coefficients by variable."""

# A sum of slacks (numbered from 0) and of free variables (below 0). None holds the constant.
_Sum: TypeAlias = dict[Any, Fraction]
_GOAL = "goal"


def maximum(
    goal: Mapping[Any, Fraction], rows: Sequence[Row], most_work: int = 200_000
) -> Fraction | float:
    """The largest value of the goal where all the rows hold, or −∞ if they hold nowhere.

    It is +∞ if there is no largest, or none was found in `most_work` products of two numbers.
    """
    numbers: dict[Hashable, int] = {}

    def numbered(terms: Mapping[Any, Fraction], sign: int, constant: Fraction) -> _Sum:
        pairs = ((numbers.setdefault(name, ~len(numbers)), w) for name, w in terms.items() if w)
        return {None: Fraction(constant)} | {at: sign * Fraction(w) for at, w in pairs}

    sums: dict[Any, _Sum] = {at: numbered(a, -1, bound) for at, (a, bound) in enumerate(rows)}
    sums[_GOAL] = numbered(goal, 1, Fraction(0))
    for free in numbers.values():  # A free variable's own row restricts nothing, so it is dropped.
        if holders := [at for at in sums if at != _GOAL and free in sums[at]]:
            most_work -= _pivot(sums, min(holders, key=lambda at: len(sums[at])), free)
            del sums[free]
        if most_work < 0:
            return math.inf

    def rising(terms: _Sum) -> int | None:  # Taking the lowest number avoids cycles (Bland's rule).
        return min((at for at, w in terms.items() if at is not None and w > 0), default=None)

    while most_work >= 0:
        slacks = [at for at in sums if at != _GOAL]
        if short := [at for at in slacks if sums[at][None] < 0]:
            if (entering := rising(sums[leaving := min(short)])) is None:
                return -math.inf
        elif any(at is not None and at < 0 for at in sums[_GOAL]):
            break
        elif (entering := rising(sums[_GOAL])) is None:
            return sums[_GOAL][None]
        elif falling := [at for at in slacks if sums[at].get(entering, 0) < 0]:
            _, leaving = min((-sums[at][None] / sums[at][entering], at) for at in falling)
        else:
            break
        most_work -= len(sums) // 16 + _pivot(sums, leaving, entering)
    return math.inf


def _pivot(sums: dict[Any, _Sum], leaving: int, entering: int) -> int:
    """Solves one sum for a variable, puts that into the others, and counts the products."""
    old = sums.pop(leaving) | {leaving: Fraction(-1)}
    divisor = -old.pop(entering)
    solved = {at: weight / divisor for at, weight in old.items()}
    holders = [terms for terms in sums.values() if entering in terms]
    for terms in holders:
        factor = terms.pop(entering)
        for at, weight in solved.items():
            terms[at] = terms.get(at, 0) + factor * weight
            if at is not None and not terms[at]:
                del terms[at]
    sums[entering] = solved
    return (len(holders) + 1) * len(solved)
