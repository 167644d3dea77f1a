"""Reads VNN-LIB 2.0 over the reals, from the syntax tree that the official parser gives."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from newise.errors import InputError, require
from newise.formats.vnnlib.queries import DeclaredNetwork, DeclaredTensor, Query
from newise.graph.limits import LARGEST_TENSOR
from newise.isolation import isolated
from newise.properties import formulas
from newise.properties.formulas import Formula, Polynomial, all_of, any_of, quoted
from newise.properties.normal_form import to_property

_COMPARISONS = {
    "LessEqual": "<=",
    "LessThan": "<",
    "GreaterEqual": ">=",
    "GreaterThan": ">",
    "Equal": "=",
    "NotEqual": "distinct",
}
_LONG_INDEX = re.compile(r"[\[,]\s*-?\d{10}")


def read(text: str) -> Query:
    """`text` has no comments, and no NUL, at which the official parser would silently stop."""
    require("vnnlib", "vnnlib", "VNN-LIB 2.0")
    parser = import_module("vnnlib")
    # The official parser keeps only an index's lowest 32 bits, which would name another element.
    if match := _LONG_INDEX.search(text):
        line = text.count("\n", 0, match.end()) + 1
        raise InputError(f"line {line}: an index or size is longer than the limit of 9 digits")
    failure = "the VNN-LIB 2.0 parser crashed or ran out of time on the file"
    return isolated(lambda: _read(parser, text), 30 + len(text) / 2**17, failure)


def _read(parser: ModuleType, text: str) -> Query:
    try:
        tree = parser.parse_query_string(text)
    except (IndexError, OverflowError):  # It converts each number, though only the text is used.
        raise InputError("a number is outside the range of the VNN-LIB 2.0 parser") from None
    except (parser.VNNLibException, RuntimeError, ValueError) as error:
        raise InputError(_explained(str(error))) from None
    if not re.match(r"\s*\(vnnlib-version\s*<2\.0>", text):
        raise InputError("the only vnnlib-version that is supported is <2.0>")
    network = _network(tree.networks)
    reader = _Reader(network)
    formula = all_of(reader.assertion(each.expr) for each in tree.assertions)
    sizes = network.input.size, network.output.size
    unwanted = to_property(formula, *sizes, network.input.element)
    return Query(
        replace(unwanted, input_shape=network.input.shape, output_shape=network.output.shape),
        network,
    )


def _explained(message: str) -> str:
    """Syntax errors come as a sentence, and type errors as JSON."""
    try:
        first = json.loads(message, strict=False)["errors"][0]
    except (ValueError, LookupError):
        return message.removeprefix("Parse error: ")[:200]
    place = f"line {first['line']}: " if first.get("line", 0) > 0 else ""
    symbol = quoted(first.get("offendingSymbol", ""))
    return f"{place}{first.get('message', '')}: {symbol}. {first.get('hint', '')[:200]}"


def _network(networks: Any) -> DeclaredNetwork:
    if len(networks) != 1:
        raise InputError(f"several networks are not supported, and the query has {len(networks)}")
    [network] = networks
    if network.hidden:
        raise InputError(f"hidden nodes are not supported: {quoted(network.hidden[0].name)}")
    if len(network.inputs) != 1 or len(network.outputs) != 1:
        raise InputError("several input or output tensors are not supported")
    return DeclaredNetwork(network.name, _tensor(network.inputs[0]), _tensor(network.outputs[0]))


def _tensor(definition: Any) -> DeclaredTensor:
    # To the official parser, `Real` and an invented type are both unknown; its text tells which.
    tensor = DeclaredTensor(definition.name, str(definition).split()[2], tuple(definition.shape))
    if tensor.element_type not in ("real", "Real"):
        raise InputError(
            f"the element type {quoted(tensor.element_type)} of {tensor.name} is not supported, "
            "only real: proofs are about the network's function over the reals"
        )
    if min(tensor.shape, default=1) < 1 or tensor.size > LARGEST_TENSOR:
        raise InputError(f"{tensor.name} must have from 1 to {LARGEST_TENSOR:,} elements")
    return tensor


class _Reader:
    def __init__(self, network: DeclaredNetwork) -> None:
        self._network = network
        self._line = 1

    def assertion(self, node: Any) -> Formula:
        try:
            return self._formula(node, 1)
        except InputError as error:
            raise InputError(f"line {self._line}: {error}") from None

    def _formula(self, node: Any, depth: int) -> Formula:
        formulas.check_depth(depth)
        kind = type(node).__name__
        if kind in _COMPARISONS:
            sides = self._term(node.lhs, depth), self._term(node.rhs, depth)
            return formulas.compare(_COMPARISONS[kind], *sides)
        join = {"And": all_of, "Or": any_of}[kind]
        return join([self._formula(part, depth + 1) for part in node.args])

    def _term(self, node: Any, depth: int) -> Polynomial:
        kind = type(node).__name__
        if kind in ("Var", "Float", "Int"):
            self._line = node.line
            return self._variable(node) if kind == "Var" else formulas.number(node.lexeme)
        formulas.check_depth(depth + 1)
        if kind == "Negate":
            operator, operands = "-", [node.expr]
        elif kind == "Minus":
            operator, operands = "-", [node.head, *node.rest]
        else:
            operator, operands = {"Plus": "+", "Multiply": "*"}[kind], node.args
        return formulas.arithmetic(operator, [self._term(each, depth + 1) for each in operands])

    def _variable(self, node: Any) -> Polynomial:
        is_output = node.name == self._network.output.name
        tensor = self._network.output if is_output else self._network.input
        indices, at = node.indices, 0
        if len(indices) != len(tensor.shape):
            raise InputError(f"{indices} does not name an element of {tensor.heading}")
        for index, size in zip(indices, tensor.shape, strict=True):
            if not 0 <= index < size:  # The official parser lets a negative one through.
                raise InputError(f"{indices} does not name an element of {tensor.heading}")
            at = at * size + index
        return formulas.variable(is_output, at)
