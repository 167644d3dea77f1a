"""Proves a claim about one or two variables on small boxes, where lines lose almost nothing."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from newise.engine import Engine, printable
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims
from newise.engine.regions import Regions
from newise.graph.network import Floats
from newise.options import Norm
from newise.proofs.radius import TOLERANCE
from newise.proofs.random_attack import breaks

MOST_VARIABLES = 2

_BATCH = 8
_BOXES = 128  # that may be bounded, for each unit of effort and each variable squared
_INSIDE = 1 - 1e-5  # covers the rounding of a norm, and that to six digits


def radius_by_pieces(engine: Engine, claim: Claims, proved: float, goal: float) -> float:
    """A proved radius from `proved` up to `goal`, for a claim whose centre is zero.

    The open boxes always cover what is not yet proved of the ball of radius `goal`. So the claim
    holds short of the nearest of them, and that one is halved or closed first.
    """
    regions, norm, variables = claim.regions, claim.regions.norm, claim.regions.centres.shape[1]
    boxes = np.full((1, 2, variables), goal) * [[-1], [1]]  # [count, ends, variables]
    if regions.limits is not None:
        boxes = boxes.clip(*regions.limits)
    left, hopeless = _BOXES * engine.effort * variables**2, np.inf
    with suppress(OutOfTimeError), np.errstate(over="ignore"):
        while left > 0:
            is_near = _distances(boxes, norm) * _INSIDE <= goal
            boxes = boxes[is_near & (_norms(abs(boxes).max(axis=1), norm) >= proved * _INSIDE)]
            near = _distances(boxes, norm)
            chosen = np.argsort(near, kind="stable")[:_BATCH]
            if not len(chosen := chosen[near[chosen] * (1 + TOLERANCE / 2) < hopeless]):
                break
            batch, near = boxes[chosen], near[chosen]
            corners = _corners(batch)
            lost = breaks(engine.on_cpu(), claim, corners.reshape(-1, variables))
            lost = lost.reshape(len(batch), -1)
            hopeless = min([hopeless, *_norms(corners[lost], norm)])
            # A box is halved untried if a corner fails, or if it dwarfs its distance.
            widths = (batch[:, 1] - batch[:, 0]).max(axis=1)
            tried = ~lost.any(axis=1) & (widths <= np.maximum(near, 2 * proved or goal))
            failed, left = ~tried, left - max(tried.sum(), 1)
            pieces = Regions.boxes(batch[tried, 0], batch[tried, 1])
            margins = engine.bound(pieces, "verinet", claim.pairs.repeat(len(pieces), 0)).margins
            failed[tried] = ~((margins > 0) & np.isfinite(margins)).all(axis=1)
            hopeless = min([hopeless, *near[failed & (widths < TOLERANCE / 8 * near)]])
            boxes = np.concatenate([np.delete(boxes, chosen, 0), _halves(batch[failed])])
    reach = float(_distances(boxes, norm).min(initial=np.inf)) * _INSIDE
    return goal if reach >= goal else min(max(proved, printable(reach)), goal)


def _norms(points: Floats, norm: Norm) -> Floats:
    """`hypot` neither overflows nor underflows."""
    combine = {"inf": np.maximum, "2": np.hypot, "1": np.add}[norm]
    return np.asarray(combine.reduce(abs(points), axis=1))


def _distances(boxes: Floats, norm: Norm) -> Floats:
    return _norms(np.clip(0, boxes[:, 0], boxes[:, 1]), norm)


def _corners(boxes: Floats) -> Floats:
    """[count, corners, variables]"""
    variables = boxes.shape[2]
    return boxes[:, list(np.ndindex((2,) * variables)), np.arange(variables)]


def _halves(boxes: Floats) -> Floats:
    """Each box is cut across its longest side."""
    rows, sides = np.arange(len(boxes)), (boxes[:, 1] - boxes[:, 0]).argmax(axis=1)
    first, second = boxes.copy(), boxes.copy()
    first[rows, 1, sides] = second[rows, 0, sides] = (boxes[rows, :, sides] / 2).sum(axis=1)
    return np.concatenate([first, second])
