"""Lowers a claim to a `Property` of networks side by side, one for each application.

The solver finds twins and ties in conditions on the networks' own inputs. So the user's variables
are solved for in terms of those inputs, and what is left becomes equalities between inputs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.graph.network import IndexMap, Input, Network, Node
from newise.properties import Bound, Condition, Property, Variable, symbols
from newise.properties.arrays import truth_of
from newise.properties.formulas import Formula, Polynomial, all_of, any_of, arithmetic, variable
from newise.properties.normal_form import to_property
from newise.properties.pieces import Pieces
from newise.properties.symbols import (
    Application,
    Free,
    Largest,
    Output,
    Point,
    Symbol,
    Truth,
    constant,
    difference,
    substituted,
    symbols_in,
)


class Lowered(NamedTuple):
    """The arguments of `verify` and `save_property`."""

    networks: tuple[Network, ...]
    unwanted: Property


class SpareVariables(Network):
    """An identity network, whose inputs are the variables that no real network's inputs fix."""

    @staticmethod
    def of(size: int) -> SpareVariables:
        copy = Node("copy", IndexMap(np.arange(size, dtype=np.int64)), (0,), (size,))
        return SpareVariables((Node("variables", Input(), (), (size,)), copy))


@standard_arithmetic
def as_property(claim: Any, *, given: Any = None) -> Lowered:
    """The networks that a claim applies, and the property that its violations meet."""
    lowering = Lowering.of(claim, given)
    return Lowered(lowering.networks, lowering.violations())


class Lowering:
    """Gives places to all that the premise, the claim and some further polynomials depend on."""

    def __init__(self, given: Truth, claim: Truth, further: Iterable[Polynomial]) -> None:
        self._given, self._claim = given, claim
        self._free: dict[Symbol, Free] = {}
        self._outputs: dict[Symbol, Output] = {}
        self._visited: set[object] = set()
        self._collect(chain(further, *map(symbols.polynomials_in, (claim, given))))
        self._values: dict[Symbol, Polynomial] = {}
        """Each variable and output, in the property's inputs and outputs."""
        applications = self._place_outputs()
        self._inputs = [each for one in applications for each in one.inputs]
        self._names = [
            f"input {at} of network {number}"
            for number, one in enumerate(applications)
            for at in range(len(one.inputs))
        ]
        self._whole: set[int] = set()
        self._solved: dict[Symbol, Polynomial] = {}
        self._ties = self._eliminate(len(applications))
        self.networks = (*(each.network for each in applications), *self._place_spares())
        self._pieces = Pieces(lambda polynomial: substituted(polynomial, self._values))
        self._premises = all_of([*self._domain(), self._pieces.formula(given)])

    @staticmethod
    def of(claim: Any, given: Any, further: Iterable[Polynomial] = ()) -> Lowering:
        """From what the user wrote."""
        return Lowering(truth_of(True if given is None else given), truth_of(claim), further)

    def violations(self) -> Property:
        broken = self._pieces.formula(symbols.negated(self._claim))
        unwanted = self._property(all_of([self._premises, broken]))
        if not unwanted.compact_cases:
            self.region()
        return unwanted

    def region(self) -> Property:
        """Holds wherever the premise does."""
        region = self._property(self._premises)
        if not region.compact_cases:
            raise InputError("no values of the variables meet `given`, so any claim would hold")
        return region

    def goal(self, polynomial: Polynomial) -> Condition:
        """A condition whose terms less its bound are this polynomial."""
        is_smooth = not any(isinstance(s.meaning, Largest) for s in symbols_in(polynomial))
        terms = substituted(polynomial, self._values)
        linear = sorted((key, w) for key, w in terms.items() if isinstance(key, Variable))
        if not is_smooth or len(linear) < len(terms.keys() - {None}):
            raise InputError(
                "the expression must be linear in variables and outputs, without abs, max or "
                "products; for abs(e), take the extremes of e"
            )
        outputs = tuple((key.at, weight) for key, weight in linear if key.is_output)
        inputs = tuple((key.at, weight) for key, weight in linear if not key.is_output)
        return Condition(outputs, -terms.get(None, Fraction(0)), inputs)

    def point(
        self,
        inputs: Sequence[Fraction],
        run: Callable[[Network, tuple[Fraction, ...]], Sequence[Fraction]],
    ) -> Point:
        """Where the property's inputs have these values."""

        def value(linear: dict[Any, Fraction]) -> Fraction:
            terms = (w if key is None else w * inputs[key.at] for key, w in linear.items())
            return sum(terms, Fraction(0))

        return Point({symbol: value(self._values[symbol]) for symbol in self._free}, run)

    def _property(self, formula: Formula) -> Property:
        sizes = len(self._names), sum(each.output_size for each in self.networks)
        return to_property(formula, *sizes, self._names.__getitem__, whole=frozenset(self._whole))

    def _collect(self, polynomials: Iterable[Polynomial]) -> None:
        for symbol in chain.from_iterable(map(symbols_in, polynomials)):
            meaning = symbol.meaning
            if isinstance(meaning, Free):
                if symbol not in self._free:
                    members: Any = meaning.group or (symbol,)
                    self._free |= {each: each.meaning for each in members}
                continue
            if isinstance(meaning, Output):
                self._outputs[symbol] = meaning
            owner = meaning.application if isinstance(meaning, Output) else meaning
            if owner not in self._visited:
                self._visited.add(owner)
                self._collect(owner.inputs if isinstance(owner, Application) else owner.options)

    def _place_outputs(self) -> list[Application]:
        """The distinct applications, in the order in which they were made."""
        distinct: list[Application] = []
        starts: dict[Application, int] = {}
        for symbol, output in sorted(self._outputs.items(), key=lambda pair: pair[0].at):
            one = output.application
            if one not in starts:
                same = (d for d in distinct if d.network is one.network and d.inputs == one.inputs)
                if (first := next(same, one)) is one:
                    starts[one] = sum(each.network.output_size for each in distinct)
                    distinct.append(one)
                starts[one] = starts[first]
            self._values[symbol] = variable(True, starts[one] + output.at)
        return distinct

    def _eliminate(self, applications: int) -> list[int]:
        """Gaussian elimination, a variable for an input. Gives the inputs that solved for none."""
        mentions = list(map(symbols_in, self._inputs))
        uses, ties = Counter(chain.from_iterable(mentions)), []
        solved = self._solved
        # An input that is one variable comes first, so that the variable's range stays a box.
        for at in sorted(range(len(mentions)), key=lambda at: len(mentions[at])):
            row, pivot = self._inputs[at], None
            if all(key is None or key in self._free for key in row):
                while solved.keys() & row.keys():
                    row = substituted(row, solved)
                # Solving for one of a few directions that many inputs share would skew their box.
                unknowns = sorted(symbols_in(row), key=uses.__getitem__)
                unknowns = [s for s in unknowns if len(unknowns) == 1 or uses[s] <= applications]
                pivot = next((each for each in unknowns if self._can_solve(row, each)), None)
            if pivot is None:
                ties.append(at)
                continue
            rest = difference(variable(False, at), {k: w for k, w in row.items() if k != pivot})
            solved[pivot] = arithmetic("/", [rest, constant(row[pivot])])
            if self._free[pivot].whole:
                self._whole.add(at)
        return ties

    def _can_solve(self, row: dict[Any, Fraction], symbol: Symbol) -> bool:
        """Whether the variable's restriction to some values can pass to the input."""
        if self._free[symbol].group and row.keys() - {symbol, None}:
            return False
        if not self._free[symbol].whole:
            return True
        others = row.keys() - {None}
        are_whole = (
            self._free[k].whole if k in self._free else k.at in self._whole for k in others
        )
        has_whole_weights = all(weight.denominator == 1 for weight in row.values())
        return abs(row[symbol]) == 1 and has_whole_weights and all(are_whole)

    def _place_spares(self) -> list[Network]:
        first = len(self._names)
        for symbol, free in self._free.items():
            if symbol not in self._solved:
                self._values[symbol] = variable(False, len(self._names))
                if free.whole:
                    self._whole.add(len(self._names))
                self._names.append(free.name)
        for symbol, value in reversed(self._solved.items()):  # Each uses only later ones.
            self._values[symbol] = substituted(value, self._values)
        if not self._names:
            self._names.append("a constant")
            self._inputs.append({})
            self._ties.append(0)
        return [SpareVariables.of(len(self._names) - first)] if len(self._names) > first else []

    def _domain(self) -> Iterator[Formula]:
        compared = self._pieces.compared
        for symbol, free in self._free.items():
            for relation, end in ((">=", free.lower), ("<=", free.upper)):
                if isinstance(end, Fraction):
                    yield compared(relation, difference(symbol.alone, constant(end)))
            if free.group and symbol is free.group[0]:
                cold, hot = (
                    [compared("=", difference(each.alone, value)) for each in free.group]
                    for value in ({}, constant(Fraction(1)))
                )
                yield any_of(
                    all_of([*cold[:at], one, *cold[at + 1 :]]) for at, one in enumerate(hot)
                )
        for at, polynomial in enumerate(self._inputs):
            for is_upper, end in enumerate(symbols.enclosure(polynomial)):
                if isinstance(end, Fraction):
                    yield Bound(at, bool(is_upper), end, False)
        for at in self._ties:
            yield compared("=", difference(variable(False, at), self._inputs[at]))
