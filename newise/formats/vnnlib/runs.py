"""A shortcut past the parser for what fills large files: comparisons between two words.

It stops before anything else, mistakes included, so the parser alone decides what is valid.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from typing import TypeAlias

from newise.errors import InputError
from newise.properties import Bound, Condition, formulas
from newise.properties.formulas import Formula, Polynomial, all_of, exact

Element: TypeAlias = Callable[[str], int | None]
"""The number of the input that a word names, or ~ that of the output, if either."""

_LONGEST_RUN = 4096
_REMEMBERED = 2**15  # comparisons, and numbers. A larger table would be slower than none.

# One comparison, or an `and` of several, without the last bracket. The empty pattern ends a run.
_SIMPLE = rf"(?:(\([<>=][^()]*)|\(and((?:\s*\([<>=][^()]*\)){{1,{_LONGEST_RUN}}})\s*)"
OPERANDS = re.compile(rf"\s*{_SIMPLE}\)|")
ASSERTIONS = re.compile(rf"\s*\(assert\s*{_SIMPLE}\)\s*\)|")

_SIDES = {"(<=": (True, False), "(<": (True, True), "(>=": (False, False), "(>": (False, True)}
_ONE, _MINUS_ONE = Fraction(1), Fraction(-1)


def term(word: str, element: Element) -> Polynomial:
    if (at := element(word)) is None:
        return formulas.number(word)
    return formulas.variable(at < 0, max(at, ~at))


class Runs(dict[str, Formula]):
    """Holds recent comparisons by their text, since a file with many boxes repeats most of them."""

    def __init__(self, text: str, relations: Mapping[str, str], element: Element) -> None:
        self._text, self._relations, self._element = text, relations, element
        self._numbers: dict[str, Fraction] = {}

    def read(self, pattern: re.Pattern[str], start: int) -> tuple[list[Formula], int]:
        """Some of the formulas that follow, perhaps none, and where they end."""
        found, last, comparison = [], None, self.__getitem__
        if len(self) > _REMEMBERED:
            self.clear()
            self._numbers.clear()
        with suppress(InputError, KeyError, ValueError):
            for match in islice(pattern.finditer(self._text, start), _LONGEST_RUN):
                one, several = match.groups()
                if one:
                    found.append(comparison(one))
                elif several:
                    found.append(all_of(map(comparison, several[:-1].split(")"))))
                else:
                    break
                last = match
        return found, last.end() if last else start

    def __missing__(self, text: str) -> Formula:
        head, words = text.split(None, 1)
        left, right = words.rsplit(None, 1)  # A tensor's indices may have blanks between them.
        formula: Formula
        if head in _SIDES and right[0] <= "9" and (at := self._element(left)) is not None:
            is_upper, strict = _SIDES[head]
            if (value := self._numbers.get(right)) is None:
                value = self._numbers[right] = exact(right)
            if at >= 0:
                formula = tuple.__new__(Bound, (at, is_upper, value, strict))
            elif is_upper:
                formula = Condition(((~at, _ONE),), value, (), strict)
            else:
                formula = Condition(((~at, _MINUS_ONE),), -value, (), strict)
        else:
            sides = term(left, self._element), term(right, self._element)
            formula = formulas.compare(self._relations[head[1:]], *sides)
        self[text] = formula
        return formula
