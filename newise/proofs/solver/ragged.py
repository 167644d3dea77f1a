"""Layers for rows of unequal length, in memory that is linear in the rows' entries.

A robustness property has a condition for each class, and each names two classes. As a matrix it
would be nearly all zeros, and grow with the square of the classes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from functools import reduce

import numpy as np

from newise.decimals import DOWN, UP, to_double
from newise.errors import InputError
from newise.graph.builder import Builder, Numbers, Tensor
from newise.graph.limits import LARGEST_TENSOR
from newise.graph.network import Floats
from newise.graph.rounded import Constant
from newise.graph.window import Window
from newise.properties import Terms

MOST_TERMS = 2**20  # where no matrix can hold them
_SMALL_MATRIX = 2**16
# A gathered term is an element of a layer, with a coefficient in each row of the core's tiles.
_WEIGHTS_FOR_A_TERM = 128


def numbers_stored(rows: Sequence[Terms], columns: int) -> int:
    """How many weights `weighted_sums` makes, before any padding."""
    return len(rows) * columns if _suits_a_matrix(rows, columns) else sum(map(len, rows))


def weighted_sums(
    builder: Builder, x: Tensor, rows: Sequence[Terms], bias: Numbers = 0.0
) -> Tensor:
    """For each row, its bias + Σ coefficient × element of x."""
    if _suits_a_matrix(rows, x.size):
        return builder.dense(x, matrix(rows, x.size), bias)
    if sum(map(len, rows)) > MOST_TERMS:
        raise InputError(f"the conditions have more than the limit of {MOST_TERMS:,} terms")

    def sums(group: list[int], width: int) -> Tensor:
        sources = [[at for at, _ in rows[row]] + [-1] * (width - len(rows[row])) for row in group]
        packed = [tuple(enumerate(weight for _, weight in rows[row])) for row in group]
        terms = builder.scale(builder.index_map(x, [sources]), matrix(packed, width))
        return builder.sum_pool(terms, Window.of((1, width)))

    return builder.scale(_by_length(builder, x, rows, sums), bias=bias)


def maxima(builder: Builder, x: Tensor, rows: Sequence[Sequence[int]]) -> Tensor:
    """For each row, the largest of those elements of x, or zero if it lists none."""

    def largest(group: list[int], width: int) -> Tensor:
        sources = [[*rows[row], *[rows[row][0]] * (width - len(rows[row]))] for row in group]
        return builder.max_pool(builder.index_map(x, [sources]), Window.of((1, width)))

    return _by_length(builder, x, rows, largest)


def matrix(rows: Sequence[Terms], columns: int) -> Constant:
    values: Floats = np.zeros((len(rows), columns))
    errors = np.zeros_like(values)
    for row, terms in enumerate(rows):
        for column, number in terms:
            low, high = to_double(number, DOWN), to_double(number, UP)
            if not -np.inf < low <= high < np.inf:
                raise InputError("a number in the property is too large for float64")
            values[row, column], errors[row, column] = low, high - low
    return Constant(values, errors)


def _suits_a_matrix(rows: Sequence[Terms], columns: int) -> bool:
    affordable = max(_SMALL_MATRIX, _WEIGHTS_FOR_A_TERM * sum(map(len, rows)))
    return len(rows) * columns <= min(affordable, LARGEST_TENSOR)


def _by_length(
    builder: Builder, x: Tensor, rows: Sequence[Sized], pool: Callable[[list[int], int], Tensor]
) -> Tensor:
    """An element for each row: zero if it is empty, and otherwise from pool(its group, width).

    A group's rows are within a factor of two in length, so padding at most doubles them.
    """
    groups: dict[int, list[int]] = {}
    for row, entries in enumerate(rows):
        if entries:
            groups.setdefault((len(entries) - 1).bit_length(), []).append(row)

    def placed(group: list[int]) -> Tensor:
        source = np.full(len(rows), -1)
        source[group] = np.arange(len(group))
        pooled = pool(group, max(len(rows[row]) for row in group)) if group else x
        return builder.index_map(pooled, source)

    return reduce(builder.add, map(placed, groups.values() or [[]]))
