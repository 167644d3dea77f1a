"""Writes a property as VNN-LIB: 1.0 for one network, and 2.0 for several. Numbers stay exact."""

from __future__ import annotations

import gzip
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.formats.writing import whole_file
from newise.graph.network import Network
from newise.properties import Bound, Case, Clause, Condition, Monomial, Property, Variable
from newise.properties.declarations import DeclaredTensor
from newise.properties.formulas import LONGEST_NUMBER
from newise.properties.lowering import SpareVariables

MOST_WHOLE_VALUES = 1000


@standard_arithmetic
def save_property(
    path: str | os.PathLike[str], networks: Network | Sequence[Network], unwanted: Property
) -> None:
    """Write a VNN-LIB file that means the same as `unwanted`, gzipped if its name ends in .gz."""
    networks = [networks] if isinstance(networks, Network) else list(networks)
    if not isinstance(unwanted, Property) or not all(isinstance(n, Network) for n in networks):
        raise InputError("expected networks and a Property, such as those from as_property")
    if any(isinstance(each, SpareVariables) for each in networks):
        raise InputError(
            "VNN-LIB has no variables but networks' inputs and outputs, and this claim has one "
            "that the inputs do not determine one by one; state it in terms of the inputs"
        )
    writer = _Writer(networks)
    sizes = len(writer.inputs), len(writer.outputs)
    if (unwanted.inputs, unwanted.outputs) != sizes:
        raise InputError(
            f"the property has {unwanted.inputs} inputs and {unwanted.outputs} outputs, "
            f"but the models have {sizes[0]} and {sizes[1]}"
        )
    assertions = (f"(assert {each})" for each in writer.assertions(unwanted.compact_cases))
    content = "\n".join([*writer.declarations, "", *assertions, ""]).encode()
    with whole_file(path) as file:
        file.write(gzip.compress(content, mtime=0) if str(path).endswith(".gz") else content)


class _Writer:
    def __init__(self, networks: list[Network]) -> None:
        self._is_version_2 = len(networks) > 1
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.declarations = ["(vnnlib-version <2.0>)"] if self._is_version_2 else []
        for number, network in enumerate(networks):
            if self._is_version_2:
                self._declare(network, number, networks.index(network))
            else:
                self.inputs = [f"X_{at}" for at in range(network.nodes[0].size)]
                self.outputs = [f"Y_{at}" for at in range(network.output_size)]
                names = self.inputs + self.outputs
                self.declarations = [f"(declare-const {name} Real)" for name in names]

    def _declare(self, network: Network, number: int, original: int) -> None:
        shapes = network.input_shape, network.output_shape or (network.output_size,)
        self.declarations.append(f"(declare-network N{number}")
        if original < number:
            self.declarations.append(f"  (equal-to N{original})")
        for kind, letter, shape, names in zip(
            ("input", "output"), "XY", shapes, (self.inputs, self.outputs), strict=True
        ):
            tensor = DeclaredTensor(f"{letter}{number}", "real", (1, *shape))
            self.declarations.append(f"  (declare-{kind} {tensor.heading})")
            names += map(tensor.element, range(tensor.size))
        self.declarations.append(")")

    def assertions(self, cases: Sequence[Case]) -> Iterable[str]:
        cases = [case for case in cases if not case.is_empty and all(case.choices)]
        if not cases:  # 2.0 has no word for false.
            return [f"(<= {self.inputs[0]} 0.0)", f"(>= {self.inputs[0]} 1.0)"]
        if len(cases) == 1:
            return self._parts(cases[0])
        return [_joined("or", (_joined("and", self._parts(case)) for case in cases), "\n  ")]

    def _parts(self, case: Case) -> Iterator[str]:
        """All hold exactly where the case does."""
        for at, (low, high) in enumerate(zip(case.lower, case.upper, strict=True)):
            yield self._bound(Bound(at, False, low, at in case.open_lower))
            yield self._bound(Bound(at, True, high, at in case.open_upper))
        yield from (self._choice(self._whole_values(case, at)) for at in sorted(case.whole))
        yield from (self._choice(choice) for choice in case.choices if all(choice))
        yield from self._clauses(case.clauses)

    def _whole_values(self, case: Case, at: int) -> Iterator[list[Bound]]:
        first, last = math.floor(case.lower[at]), math.ceil(case.upper[at])
        if last - first >= MOST_WHOLE_VALUES:
            raise InputError(
                f"VNN-LIB has no whole numbers, and {self.inputs[at]} has more values than the "
                f"{MOST_WHOLE_VALUES:,} that can be listed instead"
            )
        for value in range(first, last + 1):
            yield [Bound(at, is_upper, Fraction(value), False) for is_upper in (False, True)]

    def _choice(self, alternatives: Iterable[Iterable[Bound]]) -> str:
        return _joined("or", (_joined("and", map(self._bound, each)) for each in alternatives))

    def _clauses(self, clauses: Sequence[Clause]) -> Iterator[str]:
        """What every clause repeats, such as the ties between inputs, is written once."""
        common = set(clauses[0]).intersection(*clauses[1:])
        yield from (self._condition(each) for each in clauses[0] if each in common)
        rests = [[self._condition(c) for c in clause if c not in common] for clause in clauses]
        if all(rests):
            yield _joined("or", (_joined("and", rest) for rest in rests), "\n  ")

    def _bound(self, bound: Bound) -> str:
        relation = ("<" if bound.is_upper else ">") + ("" if bound.strict else "=")
        return self._compared(relation, [((Variable(False, bound.at),), Fraction(1))], bound.value)

    def _condition(self, condition: Condition) -> str:
        terms: list[tuple[Monomial, Fraction]] = [
            ((Variable(is_output, at),), weight)
            for is_output, linear in ((True, condition.outputs), (False, condition.inputs))
            for at, weight in linear
        ]
        relation = "<" if condition.strict else "<="
        return self._compared(relation, [*terms, *condition.products], condition.bound)

    def _compared(
        self, relation: str, terms: list[tuple[Monomial, Fraction]], bound: Fraction
    ) -> str:
        # A fraction has a finite decimal once its denominator has no factor but 2 and 5.
        common = math.lcm(bound.denominator, *(weight.denominator for _, weight in terms))
        scale = common // math.gcd(common, 10 ** common.bit_length())
        signed = [weight > 0 for _, weight in terms]
        if not bound and len(terms) == 2 and terms[0][1] == -terms[1][1] != 0:  # As Y_0 <= Y_1.
            left, right = (
                self._term(terms[signed.index(s)][0], Fraction(1)) for s in (True, False)
            )
            return f"({relation} {left} {right})"
        terms = terms or [((Variable(False, 0),), Fraction(0))]
        total = _joined("+", (self._term(monomial, scale * weight) for monomial, weight in terms))
        return f"({relation} {total} {self._number(scale * bound)})"

    def _term(self, monomial: Monomial, weight: Fraction) -> str:
        names = [(self.outputs if each.is_output else self.inputs)[each.at] for each in monomial]
        return _joined("*", names if weight == 1 else [self._number(weight), *names])

    def _number(self, value: Fraction) -> str:
        """In full, since 2.0 has no exponents."""
        places = value.denominator.bit_length()
        sign, digits, _ = Decimal(value.numerator * 10**places // value.denominator).as_tuple()
        text = format(Decimal((sign, digits, -places)), "f").rstrip("0")
        if len(text) >= LONGEST_NUMBER:
            raise InputError(f"a number needs more than the limit of {LONGEST_NUMBER} characters")
        if self._is_version_2 and value and not 1e-307 < abs(value) < 1e308:
            raise InputError("a number is outside the range of the official VNN-LIB 2.0 parser")
        return text + "0" if text.endswith(".") else text


def _joined(operator: str, parts: Iterable[str], separator: str = " ") -> str:
    parts = list(parts)
    return parts[0] if len(parts) == 1 else f"({separator.join([operator, *parts])})"
