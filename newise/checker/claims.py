"""What a proof claims: that in each of some regions, no input meets any of some clauses."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .basics import Floats, expect
from .network import Network


class Condition(NamedTuple):
    """Σ weight × variable ≤ bound. A variable is ("X", input) or ("Y", output)."""

    terms: tuple[tuple[tuple[str, int], Fraction], ...]
    bound: Fraction


@dataclass(frozen=True, eq=False)
class Case:
    """The inputs of a box, and for the norm 1 or 2 also of a ball. A clause lists conditions."""

    lower: Floats
    upper: Floats
    conditions: list[Condition]
    clauses: list[frozenset[int]]
    centre: Floats
    radius: float = math.inf
    norm: float = math.inf

    def __post_init__(self) -> None:
        expect(np.isfinite([self.lower, self.upper]).all(), "the claim leaves an input unbounded")


def robustness(claim: dict[str, Any], network: Network) -> tuple[Case, str]:
    """The ways in which a label could fail to win near a centre, and the claim in words."""
    centre, radius = np.array(claim["centre"], np.float64), float(claim["radius"])
    low, high = map(float, claim["clip"] or (-math.inf, math.inf))
    norm = {"inf": math.inf, "2": 2, "1": 1}[claim["norm"]]
    expect(centre.shape == (network.input_tensor.size,), "a centre does not fit the model")
    expect(low <= centre.min() and centre.max() <= high, "a centre is outside its clip range")
    expect(radius >= 0, "a radius is negative")
    label, target, outputs = claim["label"], claim["target"], len(network.outputs)
    rivals = [each for each in range(max(outputs, 2)) if each != label and target in (None, each)]
    is_class = type(label) is int and 0 <= label < max(outputs, 2)
    expect(is_class and rivals, "a label or a target is not one of the model's classes")
    if outputs == 1:
        expect(not network.only_order, "a softmax of one output is constant")
        sign, threshold = Fraction(1 if label else -1), float(claim["threshold"])
        conditions = [Condition(((("Y", 0), sign),), sign * Fraction(threshold))]
        outcome = f"the output is {'above' if label else 'below'} {threshold!r}"
    else:
        conditions = [
            Condition(((("Y", label), Fraction(1)), (("Y", each), Fraction(-1))), Fraction(0))
            for each in rivals
        ]
        beaten = "every other class" if target is None else f"class {rivals[0]}"
        outcome = f"class {label} beats {beaten}"
    lower = np.maximum(np.nextafter(centre - radius, -np.inf), low)
    upper = np.minimum(np.nextafter(centre + radius, np.inf), high)
    clauses = [frozenset([at]) for at in range(len(conditions))]
    shown = Context(6, ROUND_FLOOR).create_decimal_from_float(radius).normalize()
    first = ", ".join(map(repr, centre[:4].tolist())) + ", ..." * (len(centre) > 4)
    words = f"{outcome} at every point within {shown:f} of ({first}) in the L{norm} norm"
    words += f", and between {low!r} and {high!r}" if claim["clip"] else ""
    words += (
        f"; the centre has the SHA-256 {hashlib.sha256(centre.astype('<f8').tobytes()).hexdigest()}"
    )
    return Case(lower, upper, conditions, clauses, centre, radius, norm), words
