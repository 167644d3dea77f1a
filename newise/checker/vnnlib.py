"""Reads the linear part of VNN-LIB 1.0, and of 2.0 with one real input and one real output.

A strict comparison is read as the weak one, which only adds points that a proof must rule out.
"""

from __future__ import annotations

import itertools
import math
import re
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from .basics import BadFileError, expect
from .claims import Case, Condition
from .network import Network

MOST_TERMS = 2**24
_TOKEN = re.compile(r";[^\r\n]*|[()]|[^\s();\[]*\[[0-9,\s]{0,99}\]|[^\s();]+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_ONE = ("", 0)

_Sum: TypeAlias = dict[tuple[str, int], Fraction]
_Names: TypeAlias = dict[str, tuple[str, int]]


def read_property(text: str, network: Network) -> list[Case]:
    """A case for each box, in the order in which multiplying the assertions out gives them."""
    expect(not network.has_open_axes, "for a property, only the model's first axis may be open")
    inputs, names = network.input_tensor.size, dict[str, tuple[str, int]]()
    always, choices = list[Condition](), []
    for command, *arguments in _parsed(text):
        if command == "assert":
            [formula] = arguments
            ways = _ways(formula, names)
            choices.append(ways) if len(ways) != 1 else always.extend(ways[0])
        elif command == "declare-const":
            name, kind = arguments
            match = re.fullmatch(r"([XY])_(0|[1-9][0-9]*)", name)
            if not match or kind != "Real":
                raise BadFileError(f"the checker does not cover the variable {name!r}")
            names[name] = match[1], int(match[2])
        elif command != "vnnlib-version":
            expect(
                command == "declare-network" and not names,
                f"the checker does not cover {command!r} here",
            )
            names = _declared(arguments[1:], network)
    wanted = {("X", at) for at in range(inputs)} | {("Y", at) for at in range(len(network.outputs))}
    expect({*names.values()} == wanted, "the property's variables are not those of the model")

    shared_ends, shared = _ends_and_rest(always)
    groups: dict[frozenset[Any], list[list[Condition]]] = {}
    for way in _product(choices, len(shared)):
        ends, rest = _ends_and_rest(way)
        groups.setdefault(frozenset(ends.items()), []).append(shared + rest)
    expect(len(groups) * inputs <= MOST_TERMS, "the property has too many boxes")
    cases = []
    for own_ends, clauses in groups.items():
        box = np.full((2, inputs), np.inf)
        for (is_upper, at), end in (*shared_ends.items(), *own_ends):
            box[is_upper, at] = min(box[is_upper, at], math.nextafter(end, math.inf))
        number = {c: at for at, c in enumerate(dict.fromkeys(itertools.chain(*clauses)))}
        for terms, bound in number if network.only_order else ():
            compares = [v[0] for v, _ in terms] == ["Y", "Y"] and not sum(w for _, w in terms)
            expect(compares and not bound, "after a softmax, the checker only compares outputs")
        listed = [frozenset(number[each] for each in clause) for clause in clauses]
        cases.append(Case(-box[0], box[1], list(number), listed, np.zeros(inputs)))
    return cases


def _parsed(text: str) -> list[Any]:
    expect(not re.search("[\v\f\x1c-\x1e\x85\u2028\u2029]", text), "a line ends in an odd way")
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack[-1])
            stack.pop()
        elif not token.startswith(";"):
            stack[-1].append("".join(token.split()))
    expect(len(stack) == 1, "the property is cut off")
    return stack[0]


def _declared(tensors: list[Any], network: Network) -> _Names:
    names: _Names = {}
    kinds = [(each[0], each[2], len(each)) for each in tensors]
    plain = [("declare-input", "real", 4), ("declare-output", "real", 4)]
    expect(kinds == plain, "the checker covers one real input and one real output")
    for (_, name, _, axes), letter, actual in zip(
        tensors, "XY", (network.input_tensor, network.outputs), strict=True
    ):
        shape = [int(each) for each in axes.strip("[]").split(",") if each]
        ours, theirs = ([n for n in each if n != 1] for each in (shape, actual.shape))
        fits = math.prod(shape) == actual.size and (
            ours == theirs or min(len(ours), len(theirs)) < 2
        )
        expect(fits, f"the property's {name!r} does not have the model's shape")
        for at, index in enumerate(np.ndindex(*shape)):
            names[name + (f"[{','.join(map(str, index))}]" if shape else "")] = letter, at
    return names


def _ways(formula: Any, names: _Names) -> list[list[Condition]]:
    """The formula holds where all the conditions of any one way do."""
    operator, *parts = formula
    if operator == "or":
        return [way for part in parts for way in _ways(part, names)]
    if operator == "and":
        return _product([_ways(part, names) for part in parts])
    signs = {"<=": [1], "<": [1], ">=": [-1], ">": [-1], "=": [1, -1], "==": [1, -1]}.get(operator)
    if signs is None or len(parts) != 2:
        raise BadFileError(f"the checker does not cover {operator!r} here")
    total = _sum(["-", *parts], names)
    bound, terms = -total.pop(_ONE, Fraction(0)), sorted(p for p in total.items() if p[1])
    return [[Condition(tuple((v, sign * w) for v, w in terms), sign * bound) for sign in signs]]


def _product(factors: list[list[list[Condition]]], more: int = 0) -> list[list[Condition]]:
    longest = 1 + more + sum(max(map(len, ways), default=0) for ways in factors)
    expect(math.prod(map(len, factors)) * longest <= MOST_TERMS, "the property has too many ways")
    return [list(itertools.chain(*chosen)) for chosen in itertools.product(*factors)]


def _sum(term: Any, names: _Names) -> _Sum:
    if isinstance(term, str):
        expect(term in names or _NUMBER.fullmatch(term), f"{term!r} is no number or variable")
        return {names[term]: Fraction(1)} if term in names else {_ONE: Fraction(term)}
    operator, parts = term[0], [_sum(part, names) for part in term[1:]]
    if operator == "*":
        *numbers, last = sorted(parts, key=lambda part: part.keys() != {_ONE})
        expect(all(part.keys() == {_ONE} for part in numbers), "the checker covers no products")
        for part in numbers:
            last = {variable: part[_ONE] * weight for variable, weight in last.items()}
            digits = (n.bit_length() for w in last.values() for n in w.as_integer_ratio())
            expect(max(digits) < 2**14, "a product has too many digits")
        return last
    expect(operator in ("+", "-") and parts, f"the checker does not cover {operator!r} here")
    total: _Sum = {}
    for at, part in enumerate(parts):
        sign = -1 if operator == "-" and (at or len(parts) == 1) else 1
        for variable, weight in part.items():
            total[variable] = total.get(variable, 0) + sign * weight
    return total


def _ends_and_rest(way: list[Condition]) -> tuple[dict[tuple[int, int], Fraction], list[Condition]]:
    """The most that −x or x can be, under (0, input) or (1, input); and the other conditions."""
    ends, rest = dict[tuple[int, int], Fraction](), []
    for condition in way:
        match condition.terms:
            case [(("X", at), weight)]:
                end, key = condition.bound / abs(weight), (int(weight > 0), at)
                ends[key] = min(end, ends.get(key, end))
            case _:
                rest.append(condition)
    return ends, rest
