"""Refuses a property that names what its networks do not have."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

from newise.engine.settings import check_network
from newise.errors import InputError
from newise.formats.tensors import check_networks
from newise.graph.network import Network, Shape
from newise.properties import Condition, Property


def as_parts(network: Network | Sequence[Network]) -> Sequence[Network]:
    parts: Any = network if isinstance(network, list | tuple) and network else [network]
    for part in parts:
        check_network(part)
    return tuple(parts)


def _check_axes(tensor: str, declared: Shape, actual: Shape) -> None:
    """A flat tensor suits any model. Other axes in another order would name other elements."""
    ours, theirs = ([size for size in shape if size != 1] for shape in (declared, actual))
    if len(ours) > 1 and len(theirs) > 1 and ours != theirs:
        raise InputError(
            f"the property declares an {tensor} of shape {list(declared)}, but the model's "
            f"{tensor} has the shape {list(actual)}, apart from its batch"
        )


def fitting_parts(network: Network | Sequence[Network], unwanted: Property) -> Sequence[Network]:
    """The networks, if the property names only what they have."""
    parts = as_parts(network)
    check_networks(unwanted.networks, parts)
    sizes = sum(part.nodes[0].size for part in parts), sum(part.output_size for part in parts)
    if (unwanted.inputs, unwanted.outputs) != sizes:
        raise InputError(
            f"the property has {unwanted.inputs} inputs and {unwanted.outputs} outputs, but the "
            f"{'models have' if len(parts) > 1 else 'model has'} {sizes[0]} and {sizes[1]}"
        )
    if len(parts) == 1:
        _check_axes("input", unwanted.input_shape, parts[0].input_shape)
        _check_axes("output", unwanted.output_shape, parts[0].output_shape)
    for case in unwanted.compact_cases:
        if not len(case.lower) == len(case.upper) == unwanted.inputs:
            raise InputError(f"a box must give both ends of all {unwanted.inputs} inputs")
        chosen = (bound.at for choice in case.choices for each in choice for bound in each)
        if not all(0 <= at < sizes[0] for at in chain(case.whole, chosen)):
            raise InputError(f"the indices of choices and whole numbers must be below {sizes[0]}")
        for condition in set().union(*case.clauses):
            _check_condition(condition, sizes)
    return parts


def _check_condition(condition: Condition, sizes: tuple[int, int]) -> None:
    for terms, size in zip((condition.inputs, condition.outputs), sizes, strict=True):
        if len({at for at, _ in terms if 0 <= at < size}) < len(terms):
            raise InputError(f"a condition's indices must be distinct, and below {size}")
    sound = {
        monomial
        for monomial, _ in condition.products
        if len(monomial) > 1 and all(0 <= at < sizes[is_output] for is_output, at in monomial)
    }
    if len(sound) < len(condition.products):
        raise InputError("a condition's products must be distinct, each of two or more variables")
