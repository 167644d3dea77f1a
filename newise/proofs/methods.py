"""What a method's name stands for. `optimized` is backed by the rules, and `quadratic` by it."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

import numpy as np

from newise.engine import Bounds, Engine, Ranges
from newise.engine.claims import differences
from newise.engine.regions import Regions
from newise.graph.network import Activation, BendingKind, Floats, Indices, Network
from newise.options import LinearMethod, Method


def backing(network: Network) -> tuple[LinearMethod, ...]:
    """Local steps can end below another method's bound, so `optimized` also consults these."""
    curves = {node.kind for node in network.nodes if isinstance(node.operation, Activation)}
    if curves <= set(get_args(BendingKind)):  # The rules all give these the same lines.
        return "verinet", "ibp"
    if curves <= {"relu", *get_args(BendingKind)}:  # Only `newise` has other lines for a ReLU.
        return "verinet", "newise", "ibp"
    return "verinet", "newise", "deepcert", "robustverifier", "ibp"


def usual_passes(method: Method, searches: bool) -> int:
    """About how many passes of a rule would take as long as this method does for one input."""
    at_one_radius = {"ibp": 0, "optimized": 8, "quadratic": 12}.get(method, 1)
    return 3 * at_one_radius if searches else at_one_radius


def tightest(
    engine: Engine,
    regions: Regions,
    method: Method,
    pairs: Indices | None = None,
    ranges: Ranges = "none",
) -> Bounds:
    """As `Engine.bound`; for `optimized`, intersected with every rule's bounds."""
    if method == "quadratic":
        from newise.proofs.quadratic import narrow  # SciPy is slow to load.

        best = tightest(engine, regions, "optimized", pairs, "every_node")
        narrow(engine, regions, pairs, ranges, best)
        kept = {"none": 0, "output": engine.network.output_size}.get(ranges, best.lower.shape[1])
        first = best.lower.shape[1] - kept
        return replace(best, lower=best.lower[:, first:].copy(), upper=best.upper[:, first:].copy())
    best = engine.bound(regions, method, pairs, ranges)
    for other in backing(engine.network) if method == "optimized" else ():
        found = engine.bound(regions, other, pairs, ranges)
        np.maximum(best.margins, found.margins, out=best.margins)
        np.maximum(best.lower, found.lower, out=best.lower)
        np.minimum(best.upper, found.upper, out=best.upper)
    return best


def leads_at(engine: Engine, points: Floats, pairs: Indices) -> Floats:
    """Proved lower bounds of y_i − y_j at single points."""
    regions = Regions(points, np.zeros(len(points)))
    found = engine.bound(regions, "ibp", pairs)
    # In a deep network, intervals magnify even the rounding errors beyond use.
    doubtful = ((differences(found.outputs, pairs) > 0) & ~(found.margins > 0)).any(axis=1)
    rows = np.flatnonzero(doubtful)
    found.margins[rows] = engine.bound(regions.select(rows), "verinet", pairs[rows]).margins
    return found.margins
