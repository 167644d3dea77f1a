"""A shortcut past the parser for what fills large files: runs of comparisons without brackets.

It leaves everything else to the parser, mistakes included.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, filterfalse, pairwise
from typing import TypeAlias

from newise.decimals import fraction
from newise.errors import InputError
from newise.properties import Bound, Condition, Terms
from newise.properties.formulas import Formula, Polynomial, all_of, nearest_single, number

Element: TypeAlias = Callable[[str], int | None]
"""The number of the input that a word names, or ~ that of the output, if either."""

_LONGEST_RUN = 2**16  # characters
_REMEMBERED = 2**13  # comparisons. A table too large for the processor's cache is slower than none.

_ONE = r"\s*\([<>=][^()]*\)"
_AND = rf"\s*\(and(?:{_ONE})+\s*\)"
OPERANDS = re.compile(rf"(?:{_ONE})+|(?P<grouped>(?:{_AND})+)", re.ASCII)
ASSERTIONS = re.compile(rf"(?:\s*\(assert(?:{_ONE}|{_AND})\s*\))+", re.ASCII)

# The parts of a variable's comparison with a number. Any other comparison captures nothing.
_PLAIN = re.compile(
    r"\((?:([<>]=?)\s+([^\s()]+(?:|\s[0-9, ]*\]))\s+"
    r"(-?[0-9]{1,40})(?![0-9])\.?([0-9]{0,40})(|[eE][+-]?[0-9]+)\s*\)|)",
    re.ASCII,
)
_SIDES = {"<=": (True, False), "<": (True, True), ">=": (False, False), ">": (False, True)}
_TENS = [10**power for power in range(41)]


class Runs:
    """Remembers recent comparisons, since a file with many boxes repeats most of them."""

    def __init__(self, text: str, element: Element) -> None:
        self._text, self._element = text, element
        self._known: dict[str, Formula] = {}
        self._mistake_before = 0
        self.is_float32 = False
        """Whether each constant stands for the nearest float32."""

    def constant(self, lexeme: str) -> Polynomial:
        exact = number(lexeme)
        if not (self.is_float32 and exact):
            return exact
        return {None: single} if (single := nearest_single(exact[None])) else {}

    def read(
        self, pattern: re.Pattern[str], start: int, parse: Callable[[str], Formula]
    ) -> tuple[list[Formula], int]:
        """Some of the formulas that follow, perhaps none, and where they end."""
        if start < self._mistake_before:
            return [], start
        if (run := pattern.match(self._text, start, start + _LONGEST_RUN)) is None:
            return [], start
        # Each text is a comparison without its opening bracket, and any closing ones that follow.
        texts = run[0].replace("(assert", "").replace("(and", "").split("(")[1:]
        try:  # Only alternatives repeat enough to be worth remembering.
            found = list((self._recalled if pattern is OPERANDS else self._made)(texts, parse))
        except InputError:
            self._mistake_before = run.end()
            return [], start
        if run.lastgroup == "grouped":
            ends = accumulate(group.count("(") for group in run[0].split("(and"))
            found = [all_of(found[first:end]) for first, end in pairwise(ends)]
        return found, run.end()

    def _recalled(self, texts: list[str], parse: Callable[[str], Formula]) -> Iterator[Formula]:
        known = self._known
        if len(known) > _REMEMBERED:
            known.clear()
        new = list(dict.fromkeys(filterfalse(known.__contains__, texts)))
        known.update(zip(new, self._made(new, parse), strict=True))
        return map(known.__getitem__, texts)

    def _made(self, texts: list[str], parse: Callable[[str], Formula]) -> Iterator[Formula]:
        last, at = "", None
        for text, parts in zip(texts, _PLAIN.findall("(".join(["", *texts])), strict=True):
            relation, name, whole, decimals, exponent = parts
            if name != last:
                last, at = name, self._element(name)
            if at is None:
                yield parse(f"({text}")
                continue
            is_upper, strict = _SIDES[relation]
            top, bottom = int(whole + decimals), _TENS[len(decimals)]
            if exponent:
                scale = number(f"1{exponent}")[None]
                top, bottom = top * scale.numerator, bottom * scale.denominator
            if self.is_float32:
                top, bottom = nearest_single(Fraction(top, bottom)).as_integer_ratio()
            if at >= 0:
                yield tuple.__new__(Bound, (at, is_upper, fraction(top, bottom), strict))
            else:
                bound = fraction(top if is_upper else -top, bottom)
                yield Condition(_alone(~at, is_upper), bound, (), strict)


@lru_cache(maxsize=256)
def _alone(at: int, is_positive: bool) -> Terms:
    return ((at, Fraction(1 if is_positive else -1)),)
