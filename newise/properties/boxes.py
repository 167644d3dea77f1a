"""The ranges of the inputs: from their bounds, from choices, and from linear constraints."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

from newise.properties import Bound, Choice, Condition
from newise.properties.programs import Row, maximum

Ends: TypeAlias = tuple[Fraction, ...]

_CLOSED = frozenset[int](), frozenset[int]()
_MOST_NARROWINGS = 4  # of one end. A cycle of constraints could narrow it for ever.
_MOST_BITS = 2**14  # of a derived end
_MOST_WORK = 2**20  # for one linear program
_FEW_PROGRAMS = 64


class Box:
    """An input may lack an end. Each pair holds the lower side and then the upper one."""

    def __init__(self, bounds: Iterable[Bound] = ()) -> None:
        self.ends: tuple[dict[int, Fraction], ...] = ({}, {})
        self.open: tuple[set[int], ...] = (set(), set())
        for bound in bounds:
            at, is_upper, value, strict = bound
            if strict or at in (ends := self.ends[is_upper]):
                self.cut(bound)
            else:
                ends[at] = value

    def bounds(self) -> Iterator[Bound]:
        for is_upper in (False, True):
            for at, end in self.ends[is_upper].items():
                yield Bound(at, is_upper, end, at in self.open[is_upper])

    def cut(self, bound: Bound) -> bool:
        """Whether it moved an end."""
        at, is_upper, value, strict = bound
        old = self.ends[is_upper].get(at)
        moves = old is None or (value < old if is_upper else value > old)
        if moves:
            self.ends[is_upper][at] = value
            self.open[is_upper].discard(at)
        if strict and (moves or value == old):
            self.open[is_upper].add(at)
        return moves

    def excludes(self, bound: Bound) -> bool:
        at, is_upper, value, strict = bound
        other = self.ends[not is_upper].get(at)
        if other is None:
            return False
        if value == other:
            return strict or at in self.open[not is_upper]
        return value < other if is_upper else value > other

    @property
    def is_empty(self) -> bool:
        lower, upper = self.ends
        for at, low in lower.items():
            if (high := upper.get(at, low)) is not low:
                (a, b), (c, d) = low.as_integer_ratio(), high.as_integer_ratio()
                if a * d > c * b:  # Quicker than comparing the fractions.
                    return True
        opened = self.open[False] | self.open[True]
        return any(lower.get(at) == upper.get(at) for at in opened) if opened else False

    def is_bounded(self, inputs: int) -> bool:
        return len(self.ends[False]) == inputs == len(self.ends[True])

    def frozen(self) -> tuple[Ends, Ends, tuple[frozenset[int], frozenset[int]]]:
        """A bounded box's lower ends, its upper ones, and which of each are open."""
        (lower, upper), (first, second) = self.ends, self.open
        places = range(len(lower))
        opened = (frozenset(first), frozenset(second)) if first or second else _CLOSED
        return tuple(map(lower.__getitem__, places)), tuple(map(upper.__getitem__, places)), opened

    def missing(self, inputs: int) -> Iterator[tuple[int, bool]]:
        """Each absent end, as (input, is_upper)."""
        for is_upper in (False, True):
            if len(ends := self.ends[is_upper]) < inputs:
                yield from ((at, is_upper) for at in range(inputs) if at not in ends)

    def round_inward(self, whole: Iterable[int]) -> None:
        for at in whole:
            for is_upper, sign in ((False, -1), (True, 1)):
                if (end := self.ends[is_upper].get(at)) is not None:
                    is_open = at in self.open[is_upper]
                    last = math.ceil(sign * end) - 1 if is_open else math.floor(sign * end)
                    self.cut(Bound(at, is_upper, Fraction(sign * last), False))

    def cut_to_hull(self, choice: Choice) -> Choice:
        """Gives the alternatives that can hold in the box. If that is one, the box now says it."""
        boxes = ((each, Box(each)) for each in choice if not any(map(self.excludes, each)))
        left = {bounds: box for bounds, box in boxes if not box.is_empty}
        for bound in next(iter(left), ()):
            ends = [box.ends[bound.is_upper].get(bound.at) for box in left.values()]
            if len(known := [end for end in ends if end is not None]) == len(ends):
                end = max(known) if bound.is_upper else min(known)
                self.cut(bound if len(left) == 1 else bound._replace(value=end, strict=False))
        return tuple(left)

    def complete(self, constraints: Sequence[Condition], inputs: int) -> bool:
        """Adds the missing ends that linear constraints on inputs imply. False if none can hold.

        The ends are closed, so the constraints must still be checked.
        """
        self._propagate(constraints)
        if self.is_empty:
            return False
        if self.is_bounded(inputs):
            return True
        used = {at for each in constraints for at, _ in each.inputs}
        rows: list[Row] = [(dict(each.inputs), each.bound) for each in constraints]
        rows += (_row(bound) for bound in self.bounds() if bound.at in used)
        if maximum({}, rows) == -math.inf:
            return False
        are_many = 2 * inputs - sum(map(len, self.ends)) > _FEW_PROGRAMS
        for at, is_upper in self.missing(inputs):
            sign = 1 if is_upper else -1
            end = maximum({at: Fraction(sign)}, rows, _MOST_WORK) if at in used else math.inf
            if not isinstance(end, Fraction):
                return end > 0
            self.cut(Bound(at, is_upper, sign * end, False))
            if are_many:  # It gives looser ends than a program each would, and far sooner.
                self._propagate(constraints)
        return not self.is_empty

    def _propagate(self, constraints: Sequence[Condition]) -> None:
        """Interval arithmetic, for the missing ends alone. Short constraints come first."""
        readers, narrowings = defaultdict(list), Counter[tuple[int, bool]]()
        for number, each in enumerate(constraints):
            for at, weight in each.inputs:
                readers[at, weight < 0].append(number)
                if at not in self.ends[weight > 0]:
                    narrowings[at, weight > 0] = _MOST_NARROWINGS
        queue = sorted((len(each.inputs), number) for number, each in enumerate(constraints))
        waiting = set(range(len(constraints)))
        while queue:
            waiting.remove(number := heapq.heappop(queue)[1])
            for bound in self._implied(constraints[number], narrowings):
                if self.cut(bound):
                    narrowings[bound[:2]] -= 1
                    for reader in set(readers[bound[:2]]) - waiting:
                        waiting.add(reader)
                        heapq.heappush(queue, (len(constraints[reader].inputs), reader))

    def _implied(self, constraint: Condition, wanted: Counter[tuple[int, bool]]) -> Iterator[Bound]:
        """Each term is at most the bound, less the smallest that the others can be."""
        terms = constraint.inputs
        if not any(wanted[at, weight > 0] for at, weight in terms):
            return
        least = {at: w * self.ends[w < 0][at] for at, w in terms if at in self.ends[w < 0]}
        endless = [(at, weight) for at, weight in terms if at not in least]
        if len(endless) <= 1:
            room = constraint.bound - sum(least.values())
            for at, weight in endless or terms:
                end = (room + least.get(at, 0)) / weight
                size = end.numerator.bit_length() + end.denominator.bit_length()
                if wanted[at, weight > 0] and size <= 2 * _MOST_BITS:
                    yield Bound(at, weight > 0, end, False)


def _row(bound: Bound) -> Row:
    sign = 1 if bound.is_upper else -1
    return {bound.at: Fraction(sign)}, sign * bound.value
