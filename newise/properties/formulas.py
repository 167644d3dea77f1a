"""Exact polynomials, and formulas without negation. Both versions' readers build these."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

from newise.decimals import fraction
from newise.errors import InputError
from newise.properties import Bound, Condition, Monomial, Variable

DEEPEST_NESTING = 100
LONGEST_NUMBER = 1200  # Any double can be written out in full.
LARGEST_EXPONENT = 1000
MOST_BITS = 2**14
HIGHEST_DEGREE = 16
MOST_PRODUCTS = 100_000  # of two terms, in one multiplication

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE]([+-]?\d+))?", re.ASCII)


Polynomial: TypeAlias = dict[Variable | Monomial | None, Fraction]
"""Coefficients, none of them zero. The key None holds the constant. Never changed once made."""


@dataclass(frozen=True)
class AllOf:
    """True if it has no parts."""

    parts: tuple[Formula, ...]


@dataclass(frozen=True)
class AnyOf:
    """False if it has no parts."""

    parts: tuple[Formula, ...]


Formula: TypeAlias = Bound | Condition | AllOf | AnyOf

OPPOSITES = {"<=": ">", ">": "<=", ">=": "<", "<": ">=", "=": "distinct", "distinct": "="}
"""Each comparison, and the one that holds exactly where it does not."""

_ZERO, _ONE = Fraction(0), Fraction(1)


def check_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise InputError(f"expressions are nested deeper than the limit of {DEEPEST_NESTING}")


def quoted(word: str) -> str:
    return repr(word if len(word) <= 40 else f"{word[:40]}...")


def variable(is_output: bool, at: int) -> Polynomial:
    return {Variable(is_output, at): _ONE}


def number(lexeme: str) -> Polynomial:
    """The decimal's exact value."""
    match = _NUMBER.fullmatch(lexeme)
    if match is None:
        raise InputError(f"{quoted(lexeme)} is not a declared variable or a number such as -0.5")
    if len(lexeme) > LONGEST_NUMBER:
        raise InputError(f"a number is longer than the limit of {LONGEST_NUMBER} characters")
    if match[1] and abs(int(match[1])) > LARGEST_EXPONENT:
        raise InputError(f"{quoted(lexeme)} has an exponent past the limit of {LARGEST_EXPONENT}")
    value = fraction(*Decimal(lexeme).as_integer_ratio())
    return {None: value} if value else {}


def nearest_single(value: Fraction) -> Fraction:
    """The nearest float32, rounded once and with ties to even."""
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, -126) - 23)
    if abs(nearest := round(value / step) * step) >= 2**128:
        raise InputError("a number is too large for float32")
    return nearest


def arithmetic(operator: str, operands: Sequence[Polynomial]) -> Polynomial:
    """+, -, * or /, from left to right. A - with one operand negates it."""
    first, *rest = operands
    if operator == "+":
        return _sum(operands)
    if operator == "-":
        return _sum([first, *map(_negated, rest)]) if rest else _negated(first)
    if operator == "*":
        return reduce(_product, operands)
    if not rest:
        raise InputError("'/' needs a divisor")
    if any(each.keys() - {None} for each in rest):
        raise InputError("only division by constants is supported: this '/' joins variables")
    if not all(rest):
        raise InputError("division by zero")
    for divisor in rest:
        first = _product(first, {None: 1 / divisor[None]})
    return first


def compare(operator: str, left: Polynomial, right: Polynomial) -> Formula:
    if operator == "=":
        return all_of([compare("<=", left, right), compare(">=", left, right)])
    if operator == "distinct":
        return any_of([compare("<", left, right), compare(">", left, right)])
    strict, is_upper = "=" not in operator, "<" in operator
    if len(left) == 1 and right.keys() <= {None}:  # Nearly all of a file, so it skips arithmetic.
        [(key, weight)] = left.items()
        if isinstance(key, Variable) and not key.is_output and weight == 1:
            return Bound(key.at, is_upper, right.get(None, _ZERO), strict)
    excess = arithmetic("-", [left, right] if is_upper else [right, left])
    bound = -excess.get(None, _ZERO)
    terms = sorted((key, weight) for key, weight in excess.items() if isinstance(key, Variable))
    products = sorted((factors_of(key), w) for key, w in excess.items() if len(factors_of(key)) > 1)
    if not (terms or products):
        return AllOf(()) if (bound > 0 if strict else bound >= 0) else AnyOf(())
    inputs = tuple((key.at, weight) for key, weight in terms if not key.is_output)
    outputs = tuple((key.at, weight) for key, weight in terms if key.is_output)
    if len(inputs) == 1 and not (outputs or products):
        [(at, weight)] = inputs
        return Bound(at, weight > 0, bound / weight, strict)
    return Condition(outputs, bound, inputs, strict, tuple(products))


def all_of(parts: Iterable[Formula]) -> Formula:
    return _joined(AllOf, parts)


def any_of(parts: Iterable[Formula]) -> Formula:
    return _joined(AnyOf, parts)


def _joined(kind: type[AllOf] | type[AnyOf], parts: Iterable[Formula]) -> Formula:
    flat: list[Formula] = []
    for part in parts:
        if isinstance(part, kind):
            flat += part.parts
        else:
            flat.append(part)
    return flat[0] if len(flat) == 1 else kind(tuple(flat))


def _negated(term: Polynomial) -> Polynomial:
    return {key: -value for key, value in term.items()}


def _sum(terms: Iterable[Polynomial]) -> Polynomial:
    total: Polynomial = {}
    for term in terms:
        for key, value in term.items():
            total[key] = _checked(total[key] + value) if key in total else value
    return {key: value for key, value in total.items() if value}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    if min(len(left), len(right)) > 1 and len(left) * len(right) > MOST_PRODUCTS:
        raise InputError(f"a product has more than the limit of {MOST_PRODUCTS:,} terms")
    return _sum({_joint(a, b): _checked(u * v)} for a, u in left.items() for b, v in right.items())


def _joint(
    one: Variable | Monomial | None, other: Variable | Monomial | None
) -> Variable | Monomial | None:
    if one is None or other is None:
        return one or other
    factors = tuple(sorted(factors_of(one) + factors_of(other)))
    if len(factors) > HIGHEST_DEGREE:
        raise InputError(f"a product has more than the limit of {HIGHEST_DEGREE} variable factors")
    return factors


def factors_of(key: Any) -> tuple[Any, ...]:
    """The variables of one term of a polynomial."""
    return (key,) if isinstance(key, Variable) else key or ()


def _checked(value: Fraction) -> Fraction:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MOST_BITS:
        raise InputError(f"arithmetic gives a number past the limit of {MOST_BITS:,} bits")
    return value
