"""Turns a model with one output into two classes: 1 where the output is above a threshold."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from newise.decimals import DOWN, UP, to_double
from newise.errors import InputError
from newise.graph.network import Activation, Dense, Floats, IndexMap, Network, Node
from newise.graph.noise import CURVES
from newise.graph.simplify import finished

Threshold: TypeAlias = float | Fraction | Decimal

_CURVE_RANGES = {"sigmoid": (0, 1), "tanh": (-1, 1)}
_LOG_DIGITS = 60


def exact_threshold(network: Network, threshold: Threshold | None) -> Fraction | None:
    """The stated threshold or its default, and None for a model with several outputs."""
    if network.output_size > 1:
        if threshold is not None:
            raise InputError(
                f"a threshold is for a model with one output, and this has {network.output_size}"
            )
        return None
    if network.head is not None:
        raise InputError(f"the model ends in a {network.head} over one output, which is constant")
    curve, _, _ = _final_curve(network)
    if threshold is None:
        if curve == "sigmoid":
            return Fraction(1, 2)
        raise InputError(
            "the model has one output and no final sigmoid: give --threshold, "
            "above which the class is 1 (0 for a logit), or use --within or bounds"
        )
    try:
        exact = Fraction(threshold.item() if isinstance(threshold, np.generic) else threshold)
        nearest = float(exact)
    except (ValueError, TypeError, ArithmeticError):
        raise InputError(f"the threshold must be a finite number, not {threshold!r}") from None
    low, high = _CURVE_RANGES.get(curve or "", (-math.inf, math.inf))
    if not low < exact < high:
        raise InputError(
            f"the threshold must lie between {low} and {high}, as the final {curve} does, "
            f"not at {nearest}"
        )
    return exact


def two_classes(network: Network, threshold: Fraction) -> Network:
    """The network whose outputs are (threshold, output), so that a tie goes to class 0.

    A final sigmoid or tanh is increasing, so it is inverted on the threshold instead of relaxed.
    """
    curve, node, element = _final_curve(network)
    low = high = threshold
    if curve is not None:
        error = CURVES[curve].relative + CURVES[curve].absolute
        slack = Fraction(error if network.rounds else 0)
        least, most = _CURVE_RANGES[curve]
        if least + slack < threshold < most - slack:
            low, high = _inverse(curve, threshold - slack)[0], _inverse(curve, threshold + slack)[1]
        else:  # The runtime's error alone can take the curve's limit across the threshold.
            node, element = len(network.nodes) - 1, 0
    level = float((low + high) / 2 if network.rounds else low)
    error = to_double(max(high - Fraction(level), Fraction(level) - low), UP)

    weight = np.zeros((2, network.nodes[node].size))
    weight[1, element] = 1
    scores = Dense(weight, np.array([level, 0.0]), 0.0, np.array([error, 0.0]))
    nodes = finished([*network.nodes, Node("threshold", scores, (node,), (2,))], -1)
    original, floor = network.replay, to_double(threshold, DOWN)
    if original is None:
        return replace(network, nodes=nodes)

    def replay(inputs: Floats) -> Floats:
        # A double is above the threshold exactly when it is above the floor. NaN is in no class.
        output = original(inputs)
        return np.hstack([output <= floor, output > floor]).astype(np.float64)

    return replace(network, nodes=nodes, replay=replay)


def _final_curve(network: Network) -> tuple[str | None, int, int]:
    """The sigmoid or tanh that gives the output, if any, and the node and element to compare."""
    node, element = network.nodes[-1], 0
    while isinstance(node.operation, IndexMap) and node.operation.source[element] >= 0:
        element = int(node.operation.source[element])
        node = network.nodes[node.operands[0]]
    if network.rounds and node.operands:
        before = network.nodes[node.operands[0]]
        node = before if before.kind in _CURVE_RANGES else node  # Only its noise reads a curve.
    if isinstance(node.operation, Activation) and node.operation.kind in _CURVE_RANGES:
        return node.operation.kind, node.operands[0], element
    return None, len(network.nodes) - 1, 0


def _inverse(curve: str, value: Fraction) -> tuple[Fraction, Fraction]:
    """Encloses the point at which the curve has this value."""
    if curve == "sigmoid":
        return _log_bracket(value / (1 - value))
    low, high = _log_bracket((1 + value) / (1 - value))
    return low / 2, high / 2


def _log_bracket(ratio: Fraction) -> tuple[Fraction, Fraction]:
    """Encloses ln(ratio). Decimal's logarithm of an integer is correctly rounded; ln 1 is 0."""
    above, below = (Fraction(Context(_LOG_DIGITS).ln(n)) for n in ratio.as_integer_ratio())
    error = (above + below) / 10 ** (_LOG_DIGITS - 1)
    return above - below - error, above - below + error
