"""Parses the formulas that both versions of VNN-LIB share. Each version declares its own names."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from itertools import pairwise

from newise.errors import InputError
from newise.formats.vnnlib.runs import ASSERTIONS, OPERANDS, Element, Runs
from newise.properties import formulas
from newise.properties.formulas import OPPOSITES, Formula, Polynomial, all_of, any_of, quoted
from newise.properties.normal_form import check_alternatives

RELATIONS = {name: name for name in OPPOSITES}


class Parser(ABC):
    """Recursive descent over text with no comment or final blank. Errors are at the last token."""

    _TOKEN: re.Pattern[str]
    """Any blanks, and then a token as group 1."""
    _RELATIONS: Mapping[str, str]
    """Each comparison's spelling, and its name in `formulas`."""
    _CHAINS: bool
    """Whether a comparison may have more than two operands."""

    def __init__(self, text: str, element: Element) -> None:
        self._text, self._element = text, element
        self._runs = Runs(text, element)
        self._start = self._end = self._command_start = 0

    def parse(self) -> Formula:
        try:
            return all_of(self._script())
        except InputError as error:
            line = self._text.count("\n", 0, self._start) + 1
            column = self._start - self._text.rfind("\n", 0, self._start)
            raise InputError(f"line {line}, column {column}: {error}") from None

    @abstractmethod
    def _script(self) -> list[Formula]:
        """Reads the whole text, and gives its assertions."""

    def _command(self) -> str | None:
        """The first word of the next one, if the text goes on."""
        if self._end == len(self._text):
            return None
        self._expect("(")
        self._command_start = self._start
        return self._next()

    def _assertions(self) -> list[Formula]:
        """The one whose `assert` was just read, and perhaps those after it."""
        found, end = self._runs.read(ASSERTIONS, self._command_start, self._alone)
        if found:
            self._end = end
        else:
            found = [self._formula(True, 1)]
            self._expect(")")
        return found

    def _alone(self, text: str) -> Formula:
        other = copy(self)
        other._text, other._end = text, 0
        return other._formula(True, 1)

    def _next(self) -> str:
        if (match := self._TOKEN.match(self._text, self._end)) is None:
            self._start = self._command_start
            raise InputError("the file ends before this '(' is closed")
        self._start, self._end = match.span(1)
        return match[1]

    def _expect(self, wanted: str) -> None:
        if (token := self._next()) != wanted:
            raise InputError(f"expected {wanted!r}, not {quoted(token)}")

    def _closes(self) -> bool:
        if self._next() == ")":
            return True
        self._end = self._start
        return False

    def _formula(self, holds: bool, depth: int) -> Formula:
        """The next formula, or its negation unless `holds`: De Morgan's laws move `not` inward."""
        token = self._next()
        both, either = (all_of, any_of) if holds else (any_of, all_of)
        if token in ("true", "false"):
            return both(()) if token == "true" else either(())
        if token != "(":
            raise InputError(f"expected a comparison in brackets, not {quoted(token)}")
        formulas.check_depth(depth)
        operator = self._next()
        if operator in self._RELATIONS:
            return both(self._comparisons(operator, holds, depth))
        if operator in ("and", "or"):
            join = both if operator == "and" else either
            parts: list[Formula] = []
            while not (parts and self._closes()):
                found: list[Formula] = []
                if holds and depth + 2 <= formulas.DEEPEST_NESTING:
                    found, self._end = self._runs.read(OPERANDS, self._end, self._alone)
                parts += found or [self._formula(holds, depth + 1)]
                if join is any_of:
                    check_alternatives(len(parts))
            return join(parts)
        if operator not in ("not", "=>"):
            raise InputError(f"expected and, or, not or a comparison, not {quoted(operator)}")
        parts = [self._formula(not holds, depth + 1)]
        if operator == "=>":
            parts.append(self._formula(holds, depth + 1))
        self._expect(")")
        return either(parts)

    def _comparisons(self, operator: str, holds: bool, depth: int) -> list[Formula]:
        """Of each operand with the next."""
        relation, terms = self._RELATIONS[operator], self._terms(depth)
        if len(terms) < 2 or (len(terms) > 2 and (relation == "distinct" or not self._CHAINS)):
            raise InputError(f"{operator!r} needs two operands, not {len(terms)}")
        relation = relation if holds else OPPOSITES[relation]
        return [formulas.compare(relation, *pair) for pair in pairwise(terms)]

    def _terms(self, depth: int) -> list[Polynomial]:
        """Operands, up to the closing bracket. A later error is about their operator."""
        start, terms = self._start, []
        while (token := self._next()) != ")":
            if token == "(":
                terms.append(self._arithmetic(depth + 1))
            elif (at := self._element(token)) is None:
                terms.append(self._runs.constant(token))
            else:
                terms.append(formulas.variable(at < 0, max(at, ~at)))
        self._start = start
        return terms

    def _arithmetic(self, depth: int) -> Polynomial:
        formulas.check_depth(depth)
        operator = self._next()
        if operator not in ("+", "-", "*", "/"):
            raise InputError(f"expected +, -, * or /, not {quoted(operator)}")
        if not (operands := self._terms(depth)):
            raise InputError(f"{operator!r} needs an operand")
        return formulas.arithmetic(operator, operands)
