"""The elements of symbolic arrays: polynomials in symbols, and truths about those."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import Any, TypeAlias, cast

from newise.graph.network import Network
from newise.properties import Variable
from newise.properties.formulas import OPPOSITES, Polynomial, arithmetic, check_depth, factors_of

End: TypeAlias = Fraction | float
"""Of a range. It is a float only if it is infinite."""

RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "distinct": operator.ne,
}
_ONE = Fraction(1)
_serials = count(2**48)  # Past any position, so symbols and placed variables can share a sum.


@dataclass(eq=False)
class Free:
    """One of the user's variables."""

    name: str
    lower: End
    upper: End
    whole: bool
    example: Fraction
    """A value that it can take, for a witness that does not depend on it."""
    group: tuple[Symbol, ...] = ()
    """Its one-hot group, which includes itself."""


@dataclass(frozen=True, eq=False)
class Application:
    network: Network
    inputs: tuple[Polynomial, ...]


@dataclass(frozen=True, eq=False)
class Output:
    application: Application
    at: int


@dataclass(frozen=True, eq=False)
class Largest:
    """The first of the largest options, or its position. `abs` and `min` are made of this too."""

    options: tuple[Polynomial, ...]
    is_position: bool
    depth: int

    def value(self, at: int) -> Polynomial:
        """If this option wins."""
        return constant(Fraction(at)) if self.is_position else self.options[at]


class Symbol(Variable):
    """A variable with a meaning, and a serial number in place of a position in a property."""

    meaning: Free | Output | Largest

    @staticmethod
    def of(meaning: Free | Output | Largest) -> Symbol:
        symbol = Symbol(isinstance(meaning, Output), next(_serials))
        symbol.meaning = meaning
        return symbol

    @property
    def alone(self) -> Polynomial:
        return {self: _ONE}


@dataclass(frozen=True, eq=False)
class Comparison:
    """`excess` stands in this relation to 0."""

    relation: str
    excess: Polynomial


@dataclass(frozen=True, eq=False)
class Joined:
    """Holds if all of the parts do, or else if any does."""

    needs_all: bool
    parts: tuple[Truth, ...]
    depth: int


Truth: TypeAlias = Comparison | Joined


def constant(value: Fraction) -> Polynomial:
    return {None: value} if value else {}


def is_constant(polynomial: Polynomial) -> bool:
    return polynomial.keys() <= {None}


def total(terms: Iterable[Polynomial]) -> Polynomial:
    return arithmetic("+", [{}, *terms])


def difference(left: Polynomial, right: Polynomial) -> Polynomial:
    return arithmetic("-", [left, right])


def symbols_in(polynomial: Polynomial) -> list[Symbol]:
    """Each once, in order of appearance. Those within a `Largest` or an input are not listed."""
    found = dict.fromkeys(each for key in polynomial for each in factors_of(key))
    return [each for each in found if isinstance(each, Symbol)]


def substituted(polynomial: Polynomial, values: dict[Symbol, Polynomial]) -> Polynomial:
    def term(key: Any, weight: Fraction) -> Polynomial:
        if not any(each in values for each in factors_of(key)):
            return {key: weight}
        parts = [values.get(each, {each: _ONE}) for each in factors_of(key)]
        return arithmetic("*", parts if weight == 1 else [{None: weight}, *parts])

    return total(term(key, weight) for key, weight in polynomial.items())


def largest(options: Sequence[Polynomial], *, is_position: bool = False) -> Polynomial:
    if not is_position:
        options = [inner for option in options for inner in _options_of(option)]
    if len(options) == 1 or all(map(is_constant, options)):
        at = max(range(len(options)), key=lambda at: options[at].get(None, 0))
        return constant(Fraction(at)) if is_position else options[at]
    inner = (symbol.meaning for option in options for symbol in symbols_in(option))
    check_depth(depth := 1 + max((m.depth for m in inner if isinstance(m, Largest)), default=0))
    return Symbol.of(Largest(tuple(options), is_position, depth)).alone


def _options_of(option: Polynomial) -> Sequence[Polynomial]:
    """c max(a, b) + d is max(c a + d, c b + d) for c > 0, so a chain of maxima stays flat."""
    terms = [(key, weight) for key, weight in option.items() if key is not None]
    if len(terms) == 1 and isinstance(key := terms[0][0], Symbol) and terms[0][1] > 0:
        meaning = key.meaning
        if isinstance(meaning, Largest) and not meaning.is_position:
            if option == key.alone:
                return meaning.options
            return [substituted(option, {key: each}) for each in meaning.options]
    return [option]


def joined(needs_all: bool, parts: Iterable[Truth]) -> Truth:
    flat: list[Truth] = []
    for part in parts:
        is_alike = isinstance(part, Joined) and part.needs_all == needs_all
        flat += cast(Joined, part).parts if is_alike else [part]
    if len(flat) == 1:
        return flat[0]
    check_depth(depth := 1 + max((p.depth for p in flat if isinstance(p, Joined)), default=0))
    return Joined(needs_all, tuple(flat), depth)


def negated(truth: Truth) -> Truth:
    if isinstance(truth, Comparison):
        return Comparison(OPPOSITES[truth.relation], truth.excess)
    return Joined(not truth.needs_all, tuple(map(negated, truth.parts)), truth.depth)


def polynomials_in(truth: Truth) -> Iterator[Polynomial]:
    if isinstance(truth, Comparison):
        yield truth.excess
    else:
        for part in truth.parts:
            yield from polynomials_in(part)


def enclosure(polynomial: Polynomial) -> tuple[End, End]:
    """A range that holds every value, by interval arithmetic. It has no outputs of a network."""
    lower: list[End] = []
    upper: list[End] = []
    for key, weight in polynomial.items():
        ends: list[End] = [weight]
        for symbol in factors_of(key):
            ends = [_times(one, other) for one in ends for other in _range(symbol.meaning)]
            ends = [min(ends), max(ends)]
        lower.append(ends[0])
        upper.append(ends[-1])
    return _sum_of_ends(lower), _sum_of_ends(upper)


def _range(meaning: Free | Largest) -> tuple[End, End]:
    if isinstance(meaning, Free):
        return meaning.lower, meaning.upper
    if meaning.is_position:
        return Fraction(0), Fraction(len(meaning.options) - 1)
    lower, upper = zip(*map(enclosure, meaning.options), strict=True)
    return max(lower), max(upper)


def _times(one: End, other: End) -> End:
    if isinstance(one, Fraction) and isinstance(other, Fraction):
        return one * other
    return (math.inf if (one > 0) == (other > 0) else -math.inf) if one and other else Fraction(0)


def _sum_of_ends(ends: list[End]) -> End:
    infinite = [end for end in ends if isinstance(end, float)]
    return infinite[0] if infinite else sum(ends, Fraction(0))


class Point:
    """Evaluates exactly, given the values of free variables and a way to run a network."""

    def __init__(
        self,
        values: dict[Symbol, Fraction],
        run: Callable[[Network, tuple[Fraction, ...]], Sequence[Fraction]],
    ) -> None:
        self._values, self._run = dict(values), run
        self._outputs: dict[Application, Sequence[Fraction]] = {}

    def value(self, polynomial: Polynomial) -> Fraction:
        terms = (
            math.prod(map(self._of, factors_of(key)), start=w) for key, w in polynomial.items()
        )
        return sum(terms, Fraction(0))

    def holds(self, truth: Truth) -> bool:
        if isinstance(truth, Comparison):
            return RELATIONS[truth.relation](self.value(truth.excess), 0)
        return (all if truth.needs_all else any)(map(self.holds, truth.parts))

    def _of(self, symbol: Symbol) -> Fraction:
        if symbol not in self._values:
            self._values[symbol] = self._computed(symbol.meaning)
        return self._values[symbol]

    def _computed(self, meaning: Free | Output | Largest) -> Fraction:
        if isinstance(meaning, Free):
            return meaning.example
        if isinstance(meaning, Largest):
            values = list(map(self.value, meaning.options))
            return Fraction(values.index(max(values))) if meaning.is_position else max(values)
        application = meaning.application
        if application not in self._outputs:
            inputs = tuple(map(self.value, application.inputs))
            self._outputs[application] = self._run(application.network, inputs)
        return self._outputs[application][meaning.at]
