"""Evaluates a VNN-LIB file at one point, exactly. It shares no code with NeWise's readers."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import pairwise, product
from typing import Any, NamedTuple

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "distinct": operator.ne,
}
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "=>": lambda premise, conclusion: conclusion or not premise,
}


class Network(NamedTuple):
    name: str
    model: str
    """The name of the network whose model it has: its own, unless it is equal to another."""
    inputs: list[list[str]]
    """For each tensor, its elements' names."""
    outputs: list[list[str]]


def networks(text: str) -> list[Network]:
    """Those that a 2.0 file declares."""
    found: dict[str, Network] = {}
    for command in _expressions(text):
        if command[0] == "declare-network":
            name, parts = command[1], command[2:]
            model = next((found[each[1]].model for each in parts if each[0] == "equal-to"), name)
            inputs, outputs = (
                [_elements(each) for each in parts if each[0] == kind]
                for kind in ("declare-input", "declare-output")
            )
            found[name] = Network(name, model, inputs, outputs)
    return list(found.values())


def all_hold(text: str, inputs: Sequence[Fraction], outputs: Sequence[Fraction]) -> bool:
    """Whether every assertion is true of these flat inputs and outputs, in their declared order."""
    values: dict[str, Any] = {"true": True, "false": False}
    declared = networks(text)
    sides = [each.inputs for each in declared], [each.outputs for each in declared]
    for letter, side, numbers in zip("XY", sides, (inputs, outputs), strict=True):
        names = [name for tensors in side for tensor in tensors for name in tensor]
        names = names or [f"{letter}_{at}" for at in range(len(numbers))]
        values.update(zip(names, numbers, strict=True))
    commands = _expressions(text)
    whole = (each[1] for each in commands if each[0].startswith("declare-") and each[-1] == "Int")
    return all(values[name] % 1 == 0 for name in whole) and all(
        _value(command[1], values) for command in commands if command[0] == "assert"
    )


@lru_cache(maxsize=1)
def _expressions(text: str) -> list[Any]:
    code = re.sub(r";.*", "", text)
    code = re.sub(r"\s*\[[^\]]*\]", lambda indices: "".join(indices[0].split()), code)
    stack: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", code):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0]


def _elements(declaration: list[str]) -> list[str]:
    name, sizes = declaration[1], re.findall(r"\d+", declaration[2].partition("[")[2])
    places = product(*(map(str, range(int(size))) for size in sizes))
    return [f"{name}[{','.join(place)}]" if place else name for place in places]


def _value(expression: Any, values: dict[str, Any]) -> Any:
    if isinstance(expression, str):
        return values[expression] if expression in values else Fraction(expression)
    head, operands = expression[0], [_value(each, values) for each in expression[1:]]
    if head in _RELATIONS:
        return all(_RELATIONS[head](*pair) for pair in pairwise(operands))
    if head == "not":
        return not operands[0]
    if head == "-" and len(operands) == 1:
        return -operands[0]
    return reduce(_OPERATIONS[head], operands)
