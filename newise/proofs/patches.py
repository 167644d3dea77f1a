"""Decides a claim for any values in any one patch of an image. Each place of the patch is a box."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from newise.engine import Engine
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims, differences
from newise.graph.network import Floats, Indices
from newise.options import Method
from newise.proofs.bracket import Bracket
from newise.proofs.counterexamples import Counterexample, confirmed
from newise.proofs.methods import backing, tightest
from newise.proofs.solver.attacks import Attack
from newise.proofs.views import Patches

_BATCH = 16  # as many boxes as one attack takes
_RANKED_RIVALS = 16


@dataclass
class PatchSearch:
    """One input's claim. `pairs` is [1, rivals, 2]."""

    engine: Engine
    patches: Patches
    centre: Floats
    pairs: Indices
    found: tuple[int, Counterexample] | None = None
    """A place at which the claim fails, whichever method came upon it."""

    def failing_place(self, method: Method, branches: bool) -> int | None:
        """None if every place is proved. Otherwise one with a counterexample, or else unproved."""
        if self.found is not None:
            return self.found[0]
        order = np.arange(len(self.patches))
        is_open = np.ones(len(order), np.bool_)
        dearer: list[Method] = []
        if method in ("optimized", "quadratic"):
            dearer = ["optimized"] if branches else list(dict.fromkeys(("optimized", method)))
            method = backing(self.engine.network)[0]

        def batches() -> Iterator[Indices]:
            places = order[is_open[order]]
            return (places[start : start + _BATCH] for start in range(0, len(places), _BATCH))

        def unproved(places: Indices, methods: list[Method]) -> Indices:
            for each in methods:
                if len(places):
                    claims = self._claims(places)
                    margins = tightest(self.engine, claims.regions, each, claims.pairs).margins
                    is_open[places] = ~((margins > 0) & np.isfinite(margins)).all(axis=1)
                    places = places[is_open[places]]
            return places

        with suppress(OutOfTimeError):
            order = self._weakest_first()
            for places in batches():
                if self._attack(unproved(places, list(dict.fromkeys(("ibp", method))))):
                    break
            for places in batches() if self.found is None else ():
                for place in unproved(places, dearer).tolist():
                    if not (branches and self._branch(place)):
                        return int(place)
                    is_open[place] = False
        if self.found is not None:
            return self.found[0]
        return next(iter(order[is_open[order]].tolist()), None)

    def _claims(self, places: Indices) -> Claims:
        return Claims(self.patches.boxes(self.centre, places), self.pairs.repeat(len(places), 0))

    def _weakest_first(self) -> Indices:
        """By the margin that a linear network with the input's gradient would have left."""
        engine, centre = self.engine.on_cpu(), self.centre[np.newaxis]
        [leads] = differences(engine.values(centre)[0], self.pairs)
        rivals = np.argsort(leads)[:_RANKED_RIVALS]
        seeds = np.zeros((len(rivals), engine.network.output_size))
        np.put_along_axis(seeds, self.pairs[0, rivals], np.array([1.0, -1.0]), axis=1)
        slopes = engine.gradients(centre.repeat(len(rivals), 0), seeds)
        with np.errstate(all="ignore"):
            drops = np.minimum(*(slopes * (end - centre) for end in self.patches.limits))
            left = leads[rivals, np.newaxis] + [self.patches.sums(each) for each in drops]
        return np.argsort(left.min(axis=0), kind="stable")

    def _attack(self, places: Indices) -> bool:
        if not len(places):
            return False
        claims = self._claims(places)
        for row, point, _ in Attack(self.engine.on_cpu(), claims).points(seed=0):
            claim = claims.select(np.array([row]))
            if found := confirmed(self.engine, claim, [point - claim.regions.centres[0]]):
                self.found = int(places[row]), found
                return True
        return False

    def _branch(self, place: int) -> bool:
        claim = self._claims(np.array([place]))
        bracket = Bracket(claim, None, None)
        # A ball twice as large as it need be leaves exactly the box, whatever the rounding.
        bracket.decide(self.engine.on_cpu(), 2 * float(claim.regions.covering_radii()[0]))
        if bracket.counterexample is not None:
            self.found = place, bracket.counterexample
        return bracket.proved is not None
