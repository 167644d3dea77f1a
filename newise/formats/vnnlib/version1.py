"""Parses VNN-LIB 1.0, a subset of SMT-LIB whose variables are X_0, X_1, ... and Y_0, Y_1, ..."""

from __future__ import annotations

import re
from itertools import count, islice, pairwise

from newise.errors import InputError
from newise.properties import Property, formulas
from newise.properties.formulas import OPPOSITES, Formula, Polynomial, all_of, any_of, quoted
from newise.properties.normal_form import to_property

_TOKEN = re.compile(r';.*|([()]|"[^"]*"|\|[^|]*\||[^\s();]+)')  # A comment captures nothing.
_VARIABLE = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")
_SETTINGS = ("set-logic", "set-info", "set-option")
_REQUESTS = ("check-sat", "get-model", "get-value", "exit")


def read(text: str) -> Property:
    parser = _Parser(text)
    try:
        formula = parser.script()
    except InputError as error:
        raise InputError(f"{parser.place()}: {error}") from None
    if not parser.declared["X"]:
        raise InputError("the file is empty, or declares no input")
    inputs, outputs = (_size(letter, parser.declared[letter]) for letter in "XY")
    return to_property(formula, inputs, outputs, "X_{}".format, whole=frozenset(parser.whole))


def _size(letter: str, indices: set[int]) -> int:
    missing = next(at for at in count() if at not in indices)
    if missing < len(indices) or not indices:
        raise InputError(f"{letter}_{missing} is not declared")
    return missing


class _Parser:
    """Recursive descent. An error is about the token that was read last."""

    def __init__(self, text: str) -> None:
        self.declared: dict[str, set[int]] = {"X": set(), "Y": set()}
        self.whole: set[int] = set()
        self._text = text
        self._tokens: list[str] = list(filter(None, _TOKEN.findall(text)))
        self._read = self._command_start = 0
        self._words: dict[str, Polynomial] = {}
        self._seen: dict[object, Formula] = {}

    def place(self) -> str:
        """Found again from the text, so that a good file pays nothing for positions."""
        tokens = (match for match in _TOKEN.finditer(self._text) if match[1])
        offset = next(islice(tokens, self._read - 1, None)).start()
        line = self._text.count("\n", 0, offset) + 1
        column = offset - self._text.rfind("\n", 0, offset)
        return f"line {line}, column {column}"

    def script(self) -> Formula:
        assertions, request = [], None
        while self._read < len(self._tokens):
            self._expect("(")
            self._command_start = self._read
            command = self._next()
            if command in _SETTINGS or command in _REQUESTS:
                request = command if command in _REQUESTS else request
                self._skip_arguments()
                continue
            if command not in ("assert", "declare-const", "declare-fun"):
                raise InputError(f"expected assert or declare-const, not {quoted(command)}")
            if request is not None:
                raise InputError(f"{command} must come before {request}")
            if command == "assert":
                assertions.append(self._formula(True, 1))
            else:
                self._declare(as_function=command == "declare-fun")
            self._expect(")")
        return all_of(assertions)

    def _next(self) -> str:
        if self._read == len(self._tokens):
            self._read = self._command_start
            raise InputError("the file ends before this '(' is closed")
        self._read += 1
        return self._tokens[self._read - 1]

    def _expect(self, wanted: str) -> None:
        if (token := self._next()) != wanted:
            raise InputError(f"expected {wanted!r}, not {quoted(token)}")

    def _closes(self) -> bool:
        if self._next() == ")":
            return True
        self._read -= 1
        return False

    def _skip_arguments(self) -> None:
        depth = 1
        while depth:
            token = self._next()
            if token == "assert":  # A misplaced bracket must not hide it.
                raise InputError("a ')' is missing before this assertion")
            depth += (token == "(") - (token == ")")

    def _declare(self, *, as_function: bool) -> None:
        name = self._next()
        match = _VARIABLE.fullmatch(name)
        if match is None:
            raise InputError(
                f"{quoted(name)} is not an input X_0, X_1, ... or an output Y_0, Y_1, ...; "
                "hidden nodes and other variables are not supported"
            )
        if name in self._words:
            raise InputError(f"{name} is declared twice")
        if as_function:
            self._expect("(")
            self._expect(")")
        if (sort := self._next()) == "Int" and match[1] == "X":
            self.whole.add(int(match[2]))
        elif sort != "Real":
            raise InputError(
                f"the element type {quoted(sort)} is not supported, only Real, or Int for an input"
            )
        self.declared[match[1]].add(int(match[2]))
        self._words[name] = formulas.variable(match[1] == "Y", int(match[2]))

    def _formula(self, holds: bool, depth: int) -> Formula:
        """The next formula, or its negation unless `holds`: De Morgan's laws move `not` inward."""
        token = self._next()
        both, either = (all_of, any_of) if holds else (any_of, all_of)
        if token in ("true", "false"):
            return both(()) if token == "true" else either(())
        if token != "(":
            raise InputError(f"expected a comparison in brackets, not {quoted(token)}")
        formulas.check_depth(depth)
        operator, start = self._next(), self._read
        if operator in OPPOSITES:
            # A file with many boxes repeats most of its comparisons between two words.
            key = (holds, operator, *self._tokens[start : start + 3])
            if key in self._seen:
                self._read += 3
                return self._seen[key]
            links = self._comparisons(operator, holds, depth)
            if self._read == start + 3:
                self._seen[key] = links[0]
            return links[0] if len(links) == 1 else both(links)
        if operator in ("and", "or"):
            parts = [self._formula(holds, depth + 1)]
            while not self._closes():
                parts.append(self._formula(holds, depth + 1))
            return both(parts) if operator == "and" else either(parts)
        if operator not in ("not", "=>"):
            raise InputError(f"expected and, or, not or a comparison, not {quoted(operator)}")
        parts = [self._formula(not holds, depth + 1)]
        if operator == "=>":
            parts.append(self._formula(holds, depth + 1))
        self._expect(")")
        return either(parts)

    def _comparisons(self, operator: str, holds: bool, depth: int) -> list[Formula]:
        """Of each operand with the next."""
        start, terms = self._read, self._terms(depth)
        end, self._read = self._read, start
        if len(terms) < 2 or (operator == "distinct" and len(terms) > 2):
            raise InputError(f"{operator!r} needs two operands, not {len(terms)}")
        relation = operator if holds else OPPOSITES[operator]
        links = [formulas.compare(relation, *pair) for pair in pairwise(terms)]
        self._read = end
        return links

    def _terms(self, depth: int) -> list[Polynomial]:
        """Operands, up to the closing bracket."""
        terms = []
        while (token := self._next()) != ")":
            if token == "(":
                terms.append(self._arithmetic(depth + 1))
                continue
            if token not in self._words:
                self._words[token] = formulas.number(token)
            terms.append(self._words[token])
        return terms

    def _arithmetic(self, depth: int) -> Polynomial:
        formulas.check_depth(depth)
        operator, start = self._next(), self._read
        if operator not in ("+", "-", "*", "/"):
            raise InputError(f"expected +, -, * or /, not {quoted(operator)}")
        operands = self._terms(depth)
        end, self._read = self._read, start
        if not operands:
            raise InputError(f"{operator!r} needs an operand")
        result = formulas.arithmetic(operator, operands)
        self._read = end
        return result
