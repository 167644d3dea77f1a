"""A property of a network, as the inputs and outputs that would violate it. Numbers are exact."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from newise.decimals import enclosures
from newise.errors import InputError
from newise.graph.network import Floats, Shape
from newise.properties.declarations import DeclaredNetwork

Terms: TypeAlias = tuple[tuple[int, Fraction], ...]
"""(flat index, coefficient), with each index at most once."""


class Variable(NamedTuple):
    is_output: bool
    at: int


Monomial: TypeAlias = tuple[Variable, ...]
"""The product of its variables, which are sorted and may repeat."""


@dataclass(frozen=True)
class Condition:
    """Σ coefficient × output + Σ coefficient × input ≤ bound, or < bound if `strict`."""

    outputs: Terms
    bound: Fraction
    inputs: Terms = ()
    strict: bool = False
    products: tuple[tuple[Monomial, Fraction], ...] = ()
    """Further terms of the sum, each a coefficient times two or more variables."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Fractions hash slowly, and many clauses share each condition."""
        return hash((self.outputs, self.bound, self.inputs, self.strict, self.products))


Clause: TypeAlias = tuple[Condition, ...]
"""Holds where all of its conditions do."""


class Bound(NamedTuple):
    """One end of one input's range."""

    at: int
    is_upper: bool
    value: Fraction
    strict: bool


Choice: TypeAlias = tuple[tuple[Bound, ...], ...]
"""Holds where all the bounds of any one of its alternatives do."""


@dataclass(frozen=True)
class Case:
    """Holds at a point of this box where any one of the clauses does."""

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    clauses: tuple[Clause, ...]
    open_lower: frozenset[int] = frozenset()
    """The inputs that may not equal their lower end."""
    open_upper: frozenset[int] = frozenset()
    choices: tuple[Choice, ...] = ()
    """Each must hold as well, such as that one input of a group is 1 and the others are 0."""
    whole: frozenset[int] = frozenset()
    """The inputs that take only whole numbers."""

    @cached_property
    def _doubles(self) -> Floats:
        """[lower or upper end, input, rounded down or up]."""
        return np.array([enclosures(self.lower), enclosures(self.upper)]).reshape(2, -1, 2)

    @property
    def is_empty(self) -> bool:
        lower, upper, doubles = self.lower, self.upper, self._doubles
        doubtful = (doubles[0, :, 1] > doubles[1, :, 0]).nonzero()[0].tolist()
        return (
            not self.clauses
            or any(lower[at] is not upper[at] and lower[at] > upper[at] for at in doubtful)
            or any(lower[at] == upper[at] for at in (*self.open_lower, *self.open_upper))
        )

    @property
    def outer_box(self) -> tuple[Floats, Floats]:
        """Doubles that enclose the box, for a proof."""
        return self._doubles[0, :, 0].copy(), self._doubles[1, :, 1].copy()

    @cached_property
    def inner_box(self) -> tuple[Floats, Floats]:
        """The first and last doubles of each range, for a witness. They cross if there is none."""
        lower, upper = self._doubles[0, :, 1].copy(), self._doubles[1, :, 0].copy()
        if places := list(self.open_lower):
            lower[places] = np.nextafter(self._doubles[0, places, 0], np.inf)
        if places := list(self.open_upper):
            upper[places] = np.nextafter(self._doubles[1, places, 1], -np.inf)
        return lower, upper


class LazyCases(Sequence[Case]):
    """Acts as the tuple of cases without choices, which is made on first use and may be huge."""

    def __init__(self, compact: tuple[Case, ...], multiply: Callable[[], tuple[Case, ...]]) -> None:
        self.compact, self._multiply = compact, multiply

    @cached_property
    def _plain(self) -> tuple[Case, ...]:
        return self._multiply()

    def __len__(self) -> int:
        return len(self._plain)

    def __getitem__(self, at: Any) -> Any:
        return self._plain[at]

    def __iter__(self) -> Iterator[Case]:
        return iter(self._plain)

    def __add__(self, other: Sequence[Case]) -> tuple[Case, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[Case]) -> tuple[Case, ...]:
        return (*other, *self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, LazyCases):
            return self.compact == other.compact or self._compared() == other._compared()
        return isinstance(other, tuple) and self._compared() == other

    def __hash__(self) -> int:
        return hash(self._compared())

    def __repr__(self) -> str:
        return f"LazyCases({self.compact!r})"

    def _compared(self) -> tuple[Case, ...]:
        try:
            return self._plain
        except InputError:  # There are too many.
            return self.compact


@dataclass(frozen=True)
class Property:
    """The unwanted behaviour: `sat` if any case holds somewhere, and otherwise `unsat`."""

    inputs: int
    outputs: int
    cases: Sequence[Case]
    input_shape: Shape = ()
    """The axes by which its file numbered the elements, if any."""
    output_shape: Shape = ()
    networks: tuple[DeclaredNetwork, ...] = field(default=(), compare=False, repr=False)
    """Those that a VNN-LIB 2.0 file declares. Their tensors are numbered in this order."""

    @property
    def is_float32(self) -> bool:
        """Whether its file declares that type, which asks about float32 arithmetic."""
        return any(each.inputs[0].element_type == "float32" for each in self.networks)

    @property
    def compact_cases(self) -> Sequence[Case]:
        """Cases that hold at the same points as `cases`, with their choices not multiplied out."""
        return self.cases.compact if isinstance(self.cases, LazyCases) else self.cases
