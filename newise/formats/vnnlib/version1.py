"""Reads VNN-LIB 1.0, a subset of SMT-LIB whose variables are X_0, X_1, ... and Y_0, Y_1, ..."""

from __future__ import annotations

import re
from itertools import count

from newise.errors import InputError
from newise.formats.vnnlib.parser import RELATIONS, Parser
from newise.properties import Property
from newise.properties.formulas import Formula, quoted
from newise.properties.normal_form import to_property

_INDEX = "(?:0|[1-9][0-9]{0,8})"
_VARIABLE = re.compile(rf"([XY])_({_INDEX})")
_PLAIN_DECLARATIONS = re.compile(rf"(?:\(declare-const [XY]_{_INDEX} Real\)\s+){{1,512}}")
_SETTINGS = ("set-logic", "set-info", "set-option")
_REQUESTS = ("check-sat", "get-model", "get-value", "exit")


def read(text: str) -> Property:
    parser = _Parser(text)
    formula = parser.parse()
    inputs = [at for at in parser.elements.values() if at >= 0]
    outputs = [~at for at in parser.elements.values() if at < 0]
    if not inputs:
        raise InputError("the file is empty, or declares no input")
    sizes, whole = (_size("X", inputs), _size("Y", outputs)), frozenset(parser.whole)
    del parser  # Its table of names is large.
    return to_property(formula, *sizes, "X_{}".format, whole=whole)


def _size(letter: str, indices: list[int]) -> int:
    if max(indices, default=0) >= len(indices):
        declared = set(indices)
        missing = next(at for at in count() if at not in declared)
        raise InputError(f"{letter}_{missing} is not declared")
    return len(indices)


class _Parser(Parser):
    _TOKEN = re.compile(r'\s*([^\s()"|]+|"[^"]*"|\|[^|]*\||\S)')
    _RELATIONS = RELATIONS
    _CHAINS = True

    def __init__(self, text: str) -> None:
        self.elements: dict[str, int] = {}
        self.whole: set[int] = set()
        super().__init__(text, self.elements.get)

    def _script(self) -> list[Formula]:
        assertions, request = [], None
        while command := self._command():
            if command in _SETTINGS or command in _REQUESTS:
                request = command if command in _REQUESTS else request
                self._skip_arguments()
                continue
            if command not in ("assert", "declare-const", "declare-fun"):
                raise InputError(f"expected assert or declare-const, not {quoted(command)}")
            if request is not None:
                raise InputError(f"{command} must come before {request}")
            if command == "assert":
                assertions += self._assertions()
            elif not self._declare_many():
                self._declare(as_function=command == "declare-fun")
        return assertions

    def _skip_arguments(self) -> None:
        depth = 1
        while depth:
            token = self._next()
            if token == "assert":  # A misplaced bracket must not hide it.
                raise InputError("a ')' is missing before this assertion")
            depth += (token == "(") - (token == ")")

    def _declare_many(self) -> bool:
        """A shortcut for a run of plain declarations. Whether it applied."""
        if (run := _PLAIN_DECLARATIONS.match(self._text, self._command_start)) is None:
            return False
        names = run[0].split()[1::3]
        new = {name: int(name[2:]) if name[0] == "X" else ~int(name[2:]) for name in names}
        if len(new) < len(names) or not self.elements.keys().isdisjoint(new):
            return False
        self.elements.update(new)
        self._end = run.end()
        return True

    def _declare(self, *, as_function: bool) -> None:
        name = self._next()
        match = _VARIABLE.fullmatch(name)
        if match is None:
            raise InputError(
                f"{quoted(name)} is not an input X_0, X_1, ... or an output Y_0, Y_1, ...; "
                "hidden nodes and other variables are not supported"
            )
        if name in self.elements:
            raise InputError(f"{name} is declared twice")
        if as_function:
            self._expect("(")
            self._expect(")")
        at = int(match[2])
        if (sort := self._next()) == "Int" and match[1] == "X":
            self.whole.add(at)
        elif sort != "Real":
            raise InputError(
                f"the element type {quoted(sort)} is not supported, only Real, or Int for an input"
            )
        self.elements[name] = at if match[1] == "X" else ~at
        self._expect(")")
