"""Who gets the favourable outcome."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.audit.people import Flags
from newise.engine.classifier import Classifier
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Network
from newise.graph.threshold import Threshold


class Rule(Protocol):
    def decide(self, points: Floats) -> Flags:
        """True for each row of `points` that gets the favourable outcome."""


class Decider(Classifier):
    """A network's decisions. Every class but `favourable` is unfavourable; ties go to the first."""

    @standard_arithmetic
    def __init__(
        self,
        network: Network,
        *,
        favourable: int = 1,
        threshold: Threshold | None = None,
        threads: int | None = None,
    ) -> None:
        # Tables are often unscaled, and float32 would blur decisions near the boundary.
        super().__init__(
            network, {"threshold": threshold, "precision": "float64", "threads": threads}
        )
        classes = self.two_class.output_size
        if favourable not in range(classes):
            raise InputError(
                f"the favourable class is {favourable!r}, but the model's are 0 to {classes - 1}"
            )
        self.favourable = int(favourable)

    def decide(self, points: Floats) -> Flags:
        return np.asarray(self.predict(points) == self.favourable)

    def margins(self, points: Floats) -> Floats:
        """The favourable class's logit less the best other's."""
        scores = self.logits(points)
        return np.asarray(
            scores[:, self.favourable] - scores[np.arange(len(scores)), self._rivals(scores)]
        )

    def probabilities(self, points: Floats) -> Floats:
        """The margin's sigmoid, so that one half is the decision boundary under any threshold."""
        return np.asarray(np.exp(-np.logaddexp(0, -self.margins(points))))

    def margin_gradients(self, points: Floats) -> Floats:
        seeds = np.zeros((len(points), self.two_class.output_size))
        rivals = 1 - self.favourable if seeds.shape[1] == 2 else self._rivals(self.logits(points))
        seeds[:, self.favourable] = 1
        seeds[np.arange(len(points)), rivals] = -1
        return self.engine.gradients(points, seeds)

    def _rivals(self, scores: Floats) -> Indices:
        others = scores.copy()
        others[:, self.favourable] = -np.inf
        return np.asarray(others.argmax(axis=1))
