"""Proves, row by row, that no similar person of any protected group gets another decision.

Only the engine's proved margins decide a row. Plain evaluation and gradients merely choose which
point to try.
"""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from newise.arithmetic import standard_arithmetic
from newise.audit.decisions import Decider
from newise.audit.individual.boxes import Boxes, Tolerance, similar_inputs, without_guesses
from newise.audit.people import Flags, People, require_flips
from newise.engine.budget import Budget
from newise.engine.checks import whole_number
from newise.engine.claims import Claims, rival_pairs
from newise.engine.regions import Regions
from newise.engine.restrictions import Restrictions
from newise.graph.network import Floats, Indices
from newise.proofs.confirmation import confirmed_leads, representable
from newise.proofs.methods import leads_at

DEFAULT_SPLITS = 2000
_MOST_SPLITS = 10**6
_BATCH_ELEMENTS = 2**18


@dataclass(frozen=True, eq=False)
class Certificates:
    status: NDArray[np.str_]
    """For each row: certified, falsified or unknown."""
    counterparts: Floats
    """A similar input with the other decision where the row is falsified, and NaN elsewhere."""
    seconds: float


@standard_arithmetic
def certify_people(
    decider: Decider,
    people: People,
    tolerance: Tolerance | None = None,
    *,
    splits: int = DEFAULT_SPLITS,
) -> Certificates:
    """Decides each row over every protected variant and every change within the tolerance.

    Changes stay in stated ranges. A row that needs over about `splits` splits is unknown.
    """
    began = time.perf_counter()
    splits = whole_number("splits", splits, 0, _MOST_SPLITS)
    people = without_guesses(people, tolerance or {})
    outer, inner = similar_inputs(people, tolerance or {})
    if len(outer) and np.array_equal(outer.lower, outer.upper):
        require_flips(people, "a proof", "Give a tolerance on its inputs, or compare the groups")
    proof = _Proof(decider, people, inner, splits)
    step = max(1, _BATCH_ELEMENTS // (len(people.variants) * len(people.names)))
    for start in range(0, len(people), step):
        proof.decide(outer.select(outer.rows[start : start + step]))
    status = np.select([proof.falsified, proof.doubtful], ["falsified", "unknown"], "certified")
    return Certificates(status, proof.counterparts, time.perf_counter() - began)


class _Proof:
    """Bounds many rows at once, and branches on each that is left. An unproved row is marked."""

    def __init__(self, decider: Decider, people: People, inner: Boxes, splits: int) -> None:
        self._decider, self._engine = decider, decider.engine
        self._people, self._inner = people, inner
        self._splits, self._searcher = splits, copy.copy(decider.engine)
        self._searcher.threads = 1
        self._favoured = np.zeros(len(people), np.bool_)
        self.falsified = np.zeros(len(people), np.bool_)
        self.doubtful = np.zeros(len(people), np.bool_)
        self.counterparts = np.full(people.features.shape, np.nan)

    def decide(self, similar: Boxes) -> None:
        points = self._people.features[similar.rows]
        favoured = self._favoured[similar.rows] = self._decider.decide(points)
        proved = _shows(leads_at(self._engine, points, self._pairs(favoured)), favoured)
        self.doubtful[similar.rows[~proved]] = True
        if not proved.any():
            return
        boxes = self._of_every_variant(similar.select(proved))
        # A pair that differs in protected features alone is the plainest evidence, so it is first.
        self._try(boxes.rows, self._with_protected(self._people.features, boxes))

        boxes = self._unsettled(boxes.select(~self.falsified[boxes.rows]))
        rows, starts = np.unique(boxes.rows, return_index=True)
        for row, own in zip(rows, np.split(np.arange(len(boxes)), starts[1:]), strict=False):
            if not self.falsified[row]:
                self._branch(row, boxes.select(own))

    def _of_every_variant(self, similar: Boxes) -> Boxes:
        """In order of rows. A row's own protected values come last, listed as a variant or not."""
        protected, variants = self._people.protected, self._people.variants
        own = similar.lower[:, np.newaxis, protected]
        values = np.concatenate([np.broadcast_to(variants, (len(own), *variants.shape)), own], 1)
        wanted = (values != own).any(axis=2)
        wanted[:, -1] = True
        boxes = similar.select(np.nonzero(wanted)[0])
        boxes.lower[:, protected] = boxes.upper[:, protected] = values[wanted]
        return boxes

    def _with_protected(self, by_row: Floats, boxes: Boxes) -> Floats:
        points, protected = by_row[boxes.rows], self._people.protected
        points[:, protected] = boxes.lower[:, protected]
        return points

    def _unsettled(self, boxes: Boxes) -> Boxes:
        """Those that one pass does not prove. The corner that each slopes down to is tried."""
        if not len(boxes):
            return boxes
        regions = Regions.boxes(boxes.lower, boxes.upper)
        favoured = self._favoured[boxes.rows]
        margins = self._engine.bound(regions, "verinet", self._pairs(favoured)).margins
        unproved = ~_shows(margins, favoured)
        if len(boxes := boxes.select(unproved)):
            slopes = self._lead_gradients(boxes.rows, regions.centres[unproved])
            self._try_near(boxes, np.where(slopes > 0, boxes.lower, boxes.upper))
        return boxes

    def _branch(self, row: int, boxes: Boxes) -> None:
        """On one thread, so that a limit on the splits gives the same answer every time."""
        pairs = self._pairs(self._favoured[boxes.rows])
        # Any one rival takes the favour away, and all must fall behind to give it.
        clauses = np.indices(pairs.shape[:2])[1] * self._favoured[row]
        claims = Claims(Regions.boxes(boxes.lower, boxes.upper), pairs)
        varies = (boxes.lower < boxes.upper).any(axis=0)
        steps = Restrictions(whole=np.flatnonzero(self._people.integral & varies))
        visits = len(boxes) * (1 + 2 * pairs.shape[1]) + 2 * self._splits
        for progress in self._searcher.branch(claims, clauses, Budget(visits=visits), steps):
            if progress.points:
                self._try_near(boxes.select(np.array(progress.regions)), np.array(progress.points))
            if progress.proved or self.falsified[row]:
                return
        self.doubtful[row] = True

    def _try_near(self, boxes: Boxes, points: Floats) -> None:
        """Each point is moved to a similar input that has its box's protected values."""
        low = self._with_protected(self._inner.lower, boxes)
        high = self._with_protected(self._inner.upper, boxes)
        points = np.where(self._people.integral, np.rint(points), points)
        with np.errstate(over="ignore"):  # Without a range, a corner may lie beyond float32.
            self._try(boxes.rows, representable(points, (low[np.newaxis], high[np.newaxis])))

    def _lead_gradients(self, rows: Indices, points: Floats) -> Floats:
        signs = np.where(self._favoured[rows, np.newaxis], 1, -1)
        gradients = signs * self._decider.margin_gradients(points)
        return np.where(np.isfinite(gradients), gradients, 0)

    def _try(self, rows: Indices, points: Floats) -> None:
        """Falsifies each row at the first of its points that is confirmed to be decided apart."""
        suspects = np.flatnonzero(self._decider.decide(points) != self._favoured[rows])
        while len(suspects):
            _, firsts = np.unique(rows[suspects], return_index=True)
            chosen = suspects[firsts]
            chosen = chosen[self._confirmed(rows[chosen], points[chosen])]
            self.falsified[rows[chosen]], self.counterparts[rows[chosen]] = True, points[chosen]
            suspects = np.delete(suspects, firsts)
            suspects = suspects[~self.falsified[rows[suspects]]]

    def _confirmed(self, rows: Indices, points: Floats) -> Flags:
        """Whether the decisions differ in exact arithmetic, and when the original file is run."""
        favoured = self._favoured[rows]
        own, other = (
            _shows(confirmed_leads(self._engine, inputs, self._pairs(decisions)), decisions)
            for inputs, decisions in ((self._people.features[rows], favoured), (points, ~favoured))
        )
        return own & other

    def _pairs(self, favoured: Flags) -> Indices:
        """The favourable class against each other one, or each of those against it."""
        labels = np.full(len(favoured), self._decider.favourable)
        pairs = rival_pairs(labels, None, self._engine.network.output_size)
        return np.where(favoured[:, np.newaxis, np.newaxis], pairs, pairs[..., ::-1])


def _shows(margins: Floats, favoured: Flags) -> Flags:
    """To be favoured is to beat every other class, and one winning rival is enough to deny it."""
    positive = np.isfinite(margins) & (margins > 0)
    return np.where(favoured, positive.all(axis=1), positive.any(axis=1))
