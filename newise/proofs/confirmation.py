"""Searches are not trusted: a point that one finds counts only once it is confirmed here."""

from __future__ import annotations

from typing import Any

import numpy as np

from newise.engine import Engine
from newise.engine.claims import differences
from newise.graph.network import Floats, Indices, Network
from newise.proofs.methods import leads_at


def representable(
    point: Floats, limits: tuple[Floats, Floats] | None, network: Network | None = None
) -> Floats:
    """The nearest point inside the limits that a runtime reads without rounding, if any.

    That is in float32, or in float16 where the file of `network` takes those.
    """
    low, high = (-np.inf, np.inf) if limits is None else (limits[0][0], limits[1][0])
    single, half = (_rounded_inward(point, low, high, kind) for kind in (np.float32, np.float16))
    is_half = network is not None and network.half_inputs
    fits = is_half & np.isfinite(half) & (low <= half) & (half <= high)
    inside: Floats = np.clip(np.where(fits, half, single), low, high)
    return inside


def is_read_exactly(network: Network, point: Floats) -> bool:
    """Whether rounding this flat point to the file's types, float32 at most, changes nothing."""
    with np.errstate(over="ignore"):
        read = np.where(network.half_inputs, point.astype(np.float16), point.astype(np.float32))
    return bool((read == point).all())


def _rounded_inward(
    point: Floats, low: Floats | float, high: Floats | float, kind: type[np.floating[Any]]
) -> Floats:
    with np.errstate(over="ignore"):
        near = np.clip(point, low, high).astype(kind)
        near = np.where(near < low, np.nextafter(near, kind(np.inf)), near)
        near = np.where(near > high, np.nextafter(near, kind(-np.inf)), near)
    return near.astype(np.float64)


def replayed(network: Network, points: Floats) -> Floats | None:
    """What the original file gives at these points, if it is of a kind that can be run."""
    if network.replay is None:
        return None
    return network.replay(points.reshape(-1, *network.input_shape))


def confirmed_leads(engine: Engine, points: Floats, pairs: Indices) -> Floats:
    """A positive lower bound of y_i − y_j where the original file agrees that i wins, or else 0.

    The bound is about exact arithmetic, so neither that nor the runtime's rounding decides alone.
    A claim about every execution is broken by one, so there it is the runtime's own lead.
    """
    if engine.network.rounds and (outputs := replayed(engine.network, points)) is not None:
        with np.errstate(invalid="ignore"):
            leads = differences(outputs, pairs)
        return np.where(leads > 0, leads, 0)
    leads = leads_at(engine, points, pairs)
    wins = np.isfinite(leads) & (leads > 0)
    if wins.any() and (outputs := replayed(engine.network, points)) is not None:
        wins &= differences(outputs, pairs) > 0
    return np.where(wins, leads, 0)
