"""Joins the networks that a property is about into one, without a head."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, chain, pairwise

import numpy as np

from newise.graph.builder import Builder
from newise.graph.network import Head, Network
from newise.graph.noise import keeping_order
from newise.graph.statistics import after_head
from newise.properties import Case, Condition, Variable


def spans(sizes: Sequence[int]) -> list[range]:
    """Where parts of these sizes lie, when they are laid end to end."""
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def joined(
    parts: Sequence[Network], cases: Sequence[Case], by_value: Collection[Condition] = ()
) -> tuple[Network, Sequence[Case]]:
    """The network on all the parts' inputs, and the cases in terms of its outputs.

    Those are the parts' logits. If a condition would mean something else for logits, the outputs
    after each head follow, and it names those. The conditions `by_value` must keep their values,
    and not only their truth.
    """
    places = spans([part.output_size for part in parts])
    heads = [(part.head, place) for part, place in zip(parts, places, strict=True) if part.head]
    rounds = any(part.rounds for part in parts)

    @cache
    def restated(condition: Condition) -> Condition:
        is_value = condition in by_value
        suits = all(_suits_logits(condition, *each, is_value, rounds) for each in heads)
        return condition if suits else _shifted(condition, places[-1].stop)

    conditions = {each for case in cases if heads for clause in case.clauses for each in clause}
    needs_heads = any(restated(each) != each for each in conditions)
    if any(each.outputs and restated(each) == each for each in conditions):
        parts = list(map(keeping_order, parts))
    if len(parts) == 1 and not needs_heads:
        return parts[0], cases
    inputs = spans([part.nodes[0].size for part in parts])
    builder = Builder(parts[0].input_shape if len(parts) == 1 else (inputs[-1].stop,))
    outputs = [
        builder.apply(part, builder.index_map(builder.input, np.reshape(own, part.input_shape)))
        for part, own in zip(parts, inputs, strict=True)
    ]
    if needs_heads:
        outputs += [
            after_head(builder, y, part.head) for y, part in zip(outputs, parts, strict=True)
        ]
        cases = [
            replace(case, clauses=tuple(tuple(map(restated, clause)) for clause in case.clauses))
            for case in cases
        ]
    return builder.finish(builder.concat(outputs)), cases


def _suits_logits(
    condition: Condition, head: Head, place: range, by_value: bool, rounds: bool
) -> bool:
    """A softmax keeps the logits' order, and a log-softmax only shifts them, unless it rounds."""
    factors = chain.from_iterable(monomial for monomial, _ in condition.products)
    if any(each.is_output and each.at in place for each in factors):
        return False
    weights = [weight for at, weight in condition.outputs if weight and at in place]
    rest = condition.bound or condition.inputs or condition.products
    compares = len(weights) == len(condition.outputs) == 2 and not (rest or by_value)
    return not weights or (
        sum(weights) == 0 and (compares or (head == "log_softmax" and not rounds))
    )


def _shifted(condition: Condition, by: int) -> Condition:
    products = tuple(
        (tuple(Variable(is_output, at + by * is_output) for is_output, at in monomial), weight)
        for monomial, weight in condition.products
    )
    outputs = tuple((at + by, weight) for at, weight in condition.outputs)
    return replace(condition, outputs=outputs, products=products)
