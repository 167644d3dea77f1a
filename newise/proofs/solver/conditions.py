"""Appends a property's conditions to a network, so that the engine sees only margins."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import chain, starmap
from typing import TypeAlias, TypeVar

import numpy as np

from newise.engine.claims import Claims
from newise.engine.regions import Regions
from newise.errors import InputError
from newise.graph.builder import Builder, Tensor
from newise.graph.limits import LARGEST_TENSOR
from newise.graph.network import Indices, Network
from newise.graph.products import power
from newise.proofs.solver.ragged import matrix, maxima, numbers_stored, weighted_sums
from newise.properties import Case, Condition, Monomial

Front: TypeAlias = Callable[[Builder], Tensor]
"""Gives a network's inputs from the builder's, which have the same shape."""
_Item = TypeVar("_Item")

_ALWAYS = Condition((), Fraction(1))
_ZERO = Condition((), Fraction(0))
_BYTES_FOR_A_WEIGHT = 32  # its value and its error, for the proof and for the attack


@dataclass(frozen=True, eq=False)
class Margins:
    """A network whose last output is zero, and a row of pairs with it for each case."""

    network: Network
    claims: Claims
    clauses: Indices
    """[case, margin]: equal along one clause, and −1 where a row is only padded."""


def excess(condition: Condition, inputs: Sequence[Fraction], outputs: Sequence[float]) -> Fraction:
    """The condition's sum less its bound."""

    def value(is_output: bool, at: int) -> Fraction:
        return Fraction(outputs[at]) if is_output else inputs[at]

    terms = [weight * value(True, at) for at, weight in condition.outputs]
    terms += (weight * value(False, at) for at, weight in condition.inputs)
    terms += (math.prod(starmap(value, key), start=weight) for key, weight in condition.products)
    return sum(terms, -condition.bound)


def multiple(condition: Condition, factor: Fraction) -> Condition:
    """Both sides are multiplied, so a factor below zero turns the comparison round."""
    return Condition(
        tuple((at, factor * weight) for at, weight in condition.outputs),
        factor * condition.bound,
        tuple((at, factor * weight) for at, weight in condition.inputs),
        condition.strict,
        tuple((monomial, factor * weight) for monomial, weight in condition.products),
    )


def outward_boxes(cases: Sequence[Case]) -> Regions:
    lower, upper = map(np.array, zip(*(case.outer_box for case in cases), strict=True))
    if not np.isfinite([lower, upper]).all():
        raise InputError("an input's bound is too large for float64")
    return Regions.boxes(lower, upper)


def check_memory(network: Network, cases: Sequence[Case], limit: int | None) -> None:
    """Refuses before the conditions' layers are made."""
    longest = max(sum(len(clause) or 1 for clause in case.clauses) for case in cases)
    if len(cases) * longest > LARGEST_TENSOR:
        raise InputError(
            f"{len(cases):,} boxes with up to {longest:,} conditions each are more than the limit "
            f"of {LARGEST_TENSOR:,} conditions"
        )
    conditions = _distinct(cases)
    weights = numbers_stored([each.outputs for each in conditions], network.output_size)
    if any(each.inputs for each in conditions):
        weights += numbers_stored([each.inputs for each in conditions], network.nodes[0].size)
    least = _BYTES_FOR_A_WEIGHT * weights
    if limit is not None and limit < least:
        raise InputError(f"this property needs a memory limit of over {least >> 20}M")


def condition_margins(
    network: Network, cases: Sequence[Case], boxes: Regions, front: Front | None = None
) -> Margins:
    """An output for each condition, which is at most zero where that holds."""
    builder, excesses, place = _excesses(network, cases, front)
    rows = [
        [
            (place[each], at)
            for at, clause in enumerate(case.clauses)
            for each in clause or [_ALWAYS]
        ]
        for case in cases
    ]
    return _margins(builder.finish(excesses), boxes, rows)


def clause_margins(
    network: Network, cases: Sequence[Case], boxes: Regions, front: Front | None = None
) -> Margins:
    """An output for each clause: the largest of its conditions', for an attack to push down."""
    builder, excesses, place = _excesses(network, cases, front)
    clauses = _numbered(clause for case in cases for clause in case.clauses)
    members = [[place[each] for each in clause or [_ALWAYS]] for clause in clauses]
    rows = [[(clauses[clause], at) for at, clause in enumerate(case.clauses)] for case in cases]
    return _margins(builder.finish(maxima(builder, excesses, [*members, []])), boxes, rows)


def _margins(network: Network, boxes: Regions, rows: list[list[tuple[int, int]]]) -> Margins:
    width = max(map(len, rows))
    table = np.array([row + [(row[0][0], -1)] * (width - len(row)) for row in rows], np.int64)
    pairs = np.stack(np.broadcast_arrays(table[..., 0], network.output_size - 1), axis=-1)
    return Margins(network, Claims(boxes, pairs), table[..., 1])


def _distinct(cases: Sequence[Case]) -> list[Condition]:
    clauses = (clause or [_ALWAYS] for case in cases for clause in case.clauses)
    return list(dict.fromkeys(each for clause in clauses for each in clause))


def _numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    return {item: at for at, item in enumerate(dict.fromkeys(items))}


def _excesses(
    network: Network, cases: Sequence[Case], front: Front | None
) -> tuple[Builder, Tensor, dict[Condition, int]]:
    """Each distinct condition's sum less its bound, and then a zero."""
    conditions, builder = _distinct(cases), Builder(network.input_shape)
    builder.name = "property"
    inputs = builder.input if front is None else front(builder)
    excesses = excesses_in(builder, inputs, builder.apply(network, inputs), [*conditions, _ZERO])
    return builder, excesses, {condition: at for at, condition in enumerate(conditions)}


def excesses_in(
    builder: Builder, inputs: Tensor, outputs: Tensor, rows: Sequence[Condition]
) -> Tensor:
    """As `excess`, in layers."""
    bounds = matrix([((0, -each.bound),) for each in rows], 1).reshape((-1,))
    excesses = weighted_sums(builder, outputs, [each.outputs for each in rows], bounds)
    if any(each.inputs for each in rows):
        excesses = builder.add(excesses, weighted_sums(builder, inputs, [c.inputs for c in rows]))
    if monomials := dict.fromkeys(monomial for each in rows for monomial, _ in each.products):
        products, column = _products(builder, inputs, outputs, monomials)
        terms = [tuple((column[key], weight) for key, weight in each.products) for each in rows]
        excesses = builder.add(excesses, weighted_sums(builder, products, terms))
    return excesses


def _products(
    builder: Builder, inputs: Tensor, outputs: Tensor, monomials: Iterable[Monomial]
) -> tuple[Tensor, dict[Monomial, int]]:
    """Their values, and each one's place. Those with the same powers share their layers."""
    variables = builder.concat([builder.reshape(inputs, (-1,)), outputs])
    groups: dict[tuple[int, ...], list[Monomial]] = {}
    for monomial in monomials:
        groups.setdefault(tuple(Counter(monomial).values()), []).append(monomial)
    parts = []
    for powers, group in groups.items():
        bases = np.array(
            [[at + inputs.size * is_output for is_output, at in Counter(each)] for each in group]
        )
        factors = (
            power(builder, builder.index_map(variables, column), exponent)
            for column, exponent in zip(bases.T, powers, strict=True)
        )
        parts.append(reduce(builder.multiply, factors))
    return builder.concat(parts), _numbered(chain.from_iterable(groups.values()))
