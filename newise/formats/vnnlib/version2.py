"""Reads VNN-LIB 2.0, whose variables are the elements of real or float32 tensors."""

from __future__ import annotations

import re
from dataclasses import replace

from newise.errors import InputError
from newise.formats.vnnlib.parser import RELATIONS, Parser
from newise.graph.limits import LARGEST_TENSOR
from newise.graph.network import Shape
from newise.properties import Property
from newise.properties.declarations import DeclaredNetwork, DeclaredTensor
from newise.properties.formulas import Formula, quoted
from newise.properties.normal_form import to_property

MOST_TENSORS = 1024
MOST_AXES = 32

_NAME = "[A-Za-z][A-Za-z0-9_]*"
_INDEXED = re.compile(rf"({_NAME})\s*(?:\[([^][()]*)\])?")
_WHOLE = re.compile(r"\s*-?[0-9]{1,9}\s*")
_RELATED = ("equal-to", "isomorphic-to")
_KEYWORDS = f"vnnlib-version|declare-[a-z]+|{'|'.join(_RELATED)}"


def read(text: str) -> Property:
    parser = _Parser(text)
    formula, networks, tensors = parser.parse(), tuple(parser.networks.values()), parser.tensors
    inputs, outputs = tensors.sizes
    unwanted = to_property(formula, inputs, outputs, tensors.input_name)
    [first, *others] = networks
    shapes = (
        side[0].shape if len(side) == 1 and not others else ()
        for side in (first.inputs, first.outputs)
    )
    return replace(unwanted, input_shape=next(shapes), output_shape=next(shapes), networks=networks)


class _Tensors:
    """Numbers the inputs' elements in the order of their declarations, and the outputs' apart."""

    def __init__(self) -> None:
        self.sizes = [0, 0]
        self._declared: dict[str, tuple[DeclaredTensor, bool, int]] = {}
        self._rows: dict[str, tuple[bool, int, int]] = {}

    def add(self, tensor: DeclaredTensor, is_output: bool) -> None:
        if tensor.name in self._declared:
            raise InputError(f"{quoted(tensor.name)} is declared twice")
        if len(self._declared) == MOST_TENSORS:
            raise InputError(f"there are more tensors than the limit of {MOST_TENSORS:,}")
        self._declared[tensor.name] = tensor, is_output, self.sizes[is_output]
        self.sizes[is_output] += tensor.size

    def input_name(self, at: int) -> str:
        return next(
            tensor.element(at - first)
            for tensor, is_output, first in self._declared.values()
            if not is_output and at < first + tensor.size
        )

    def element(self, word: str) -> int | None:
        """Quick for a word that differs from an earlier one only in its last index."""
        row = word[:-1].rstrip("0123456789")
        digits = word[len(row) : -1]
        if (known := self._rows.get(row)) and word[-1] == "]" and 0 < len(digits) < 10:
            is_output, first, size = known
            if (last := int(digits)) < size:
                return ~(first + last) if is_output else first + last
        if (match := _INDEXED.fullmatch(word)) is None or match[1] not in self._declared:
            return None
        tensor, is_output, first = self._declared[match[1]]
        indices, at = _numbers(match[2] or ""), 0
        pairs = list(zip(indices, tensor.shape, strict=False))
        if len(indices) != len(tensor.shape) or not all(0 <= i < size for i, size in pairs):
            raise InputError(f"{list(indices)} does not name an element of {tensor.heading}")
        for index, size in pairs:
            at = at * size + index
        if indices and row.rstrip().endswith((",", "[")):
            self._rows[row] = is_output, first + at - indices[-1], tensor.shape[-1]
        return ~(first + at) if is_output else first + at


def _numbers(text: str) -> Shape:
    parts = text.split(",", MOST_AXES) if text.strip() else []
    if len(parts) > MOST_AXES:
        raise InputError(f"there are more axes than the limit of {MOST_AXES}")
    if not all(map(_WHOLE.fullmatch, parts)):
        raise InputError(f"expected whole numbers within the limit of 9 digits, not {quoted(text)}")
    return tuple(int(part.strip()) for part in parts)


class _Parser(Parser):
    _TOKEN = re.compile(
        rf"\s*([()]|{_KEYWORDS}|{_NAME}(?:\s*\[[^][()]*\])?|-?[0-9][0-9.]*(?:[eE][+-]?[0-9]+)?"
        r'|<[0-9]+\.[0-9]+>|[<>=!]=|=>|"[^"]*"|\S)'
    )
    _RELATIONS = RELATIONS | {"==": "=", "!=": "distinct"}
    _CHAINS = False

    def __init__(self, text: str) -> None:
        self.networks: dict[str, DeclaredNetwork] = {}
        self.tensors = _Tensors()
        super().__init__(text, self.tensors.element)

    def _script(self) -> list[Formula]:
        if self._command() != "vnnlib-version":
            raise InputError("the file must begin with (vnnlib-version <2.0>)")
        if self._next() != "<2.0>":
            raise InputError("the only vnnlib-version that is supported is <2.0>")
        self._expect(")")
        while (command := self._command()) == "declare-network":
            self._declare_network()
        if not self.networks:
            raise InputError("a declare-network must follow the version")
        assertions = []
        while command:
            if command != "assert":
                raise InputError(f"expected assert, not {quoted(command)}")
            assertions += self._assertions()
            command = self._command()
        return assertions

    def _name(self) -> str:
        if not re.fullmatch(_NAME, name := self._next()):
            raise InputError(f"expected a name, not {quoted(name)}")
        return name

    def _declare_network(self) -> None:
        if (name := self._name()) in self.networks:
            raise InputError(f"the network {quoted(name)} is declared twice")
        inputs: list[DeclaredTensor] = []
        outputs: list[DeclaredTensor] = []
        relation, other = None, None
        while not self._closes():
            self._expect("(")
            kind = self._next()
            if kind in _RELATED and not (relation or inputs):
                relation, other = kind, self._name()
                if other not in self.networks:
                    raise InputError(f"no network {quoted(other)} is declared before this one")
                self._expect(")")
            elif kind == "declare-input" and not outputs:
                inputs.append(self._tensor(is_output=False))
            elif kind == "declare-output" and inputs:
                outputs.append(self._tensor(is_output=True))
            elif kind == "declare-hidden":
                raise InputError(f"hidden nodes are not supported: {quoted(self._next())}")
            else:
                order = "equal-to or isomorphic-to, then inputs, then outputs"
                raise InputError(f"expected {order}, not {quoted(kind)}")
        if not outputs:
            raise InputError(f"the network {quoted(name)} needs an input and an output")
        equal_to = other if relation == "equal-to" else None
        self.networks[name] = DeclaredNetwork(name, tuple(inputs), tuple(outputs), equal_to)

    def _tensor(self, *, is_output: bool) -> DeclaredTensor:
        name, kind = self._name(), _INDEXED.fullmatch(self._next())
        if kind is None or kind[2] is None:
            raise InputError("expected an element type and a shape, such as real [1,5]")
        if kind[1] not in ("real", "Real", "float32"):
            raise InputError(
                f"the element type {quoted(kind[1])} of {name} is not supported, "
                "only real and float32"
            )
        if any(self.tensors.sizes) and self._runs.is_float32 != (kind[1] == "float32"):
            raise InputError("the tensors must all be real, or all be float32")
        self._runs.is_float32 = kind[1] == "float32"
        tensor = DeclaredTensor(name, kind[1], _numbers(kind[2]))
        if min(tensor.shape, default=1) < 1 or tensor.size > LARGEST_TENSOR:
            raise InputError(f"{name} must have from 1 to {LARGEST_TENSOR:,} elements")
        if not self._closes():
            if not re.fullmatch('"[^"]*"', label := self._next()):
                raise InputError(f"expected ')' or an ONNX name in quotes, not {quoted(label)}")
            tensor = replace(tensor, onnx_name=label[1:-1])
            self._expect(")")
        self.tensors.add(tensor, is_output)
        return tensor
