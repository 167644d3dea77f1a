"""What one method found over a data set. It keeps two numbers an input, and no result."""

from __future__ import annotations

from collections import Counter
from fractions import Fraction

import numpy as np

from newise.decimals import DOWN, UP, to_double
from newise.graph.network import Floats
from newise.results import Result, Status


class Summary:
    def __init__(self, capacity: int) -> None:
        self.count = self.correct = self.attacked = self.capped = 0
        self.statuses: Counter[Status] = Counter()
        self._proved = np.empty(capacity)
        self._broken = np.empty(capacity)

    def add(self, result: Result) -> None:
        correct = result.label == result.predicted
        broken = np.inf if result.attack_radius is None else result.attack_radius
        if result.status == "falsified" and result.attack_radius is None:  # A patch has no radius.
            broken = 0
        self._proved[self.count] = result.radius if result.status == "certified" else -np.inf
        self._broken[self.count] = broken if correct else 0
        self.count += 1
        self.correct += correct
        self.attacked += broken < np.inf
        self.capped += result.capped
        self.statuses[result.status] += 1

    @property
    def proved(self) -> Floats:
        """The certified inputs' radii, rising."""
        radii = self._proved[: self.count]
        return np.sort(radii[radii >= 0])

    @property
    def broken(self) -> Floats:
        """The distances at which inputs are known to be wrong, rising: 0 if they are already."""
        radii = self._broken[: self.count]
        return np.sort(radii[radii < np.inf])

    def certified_at(self, radius: Fraction) -> int:
        """At least this many inputs are robust at the radius."""
        return int((self.proved >= to_double(radius, UP)).sum())

    def unbroken_at(self, radius: Fraction) -> int:
        """At most this many inputs are robust at the radius."""
        return self.count - int((self.broken <= to_double(radius, DOWN)).sum())

    def quartiles(self) -> list[float]:
        """Of the certified radii. One that falls between two radii is the lower."""
        radii = self.proved
        return [float(radii[(len(radii) - 1) * k // 4]) for k in (1, 2, 3)] if len(radii) else []
