"""The range of each output after one pass, through any head and by the differences of any twins."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.network import Floats, Network
from newise.graph.twins import both_ways
from newise.options import Method
from newise.proofs.heads import bound_head
from newise.proofs.methods import tightest
from newise.proofs.solver import pairing

_with_twins: WeakKeyDictionary[Network, Network | None] = WeakKeyDictionary()


def output_ranges(engine: Engine, regions: Regions, method: Method) -> tuple[Floats, Floats]:
    if engine.network.head:
        return bound_head(engine, regions, method)
    found = tightest(engine, regions, method, ranges="output")
    narrow_by_twins(engine, regions, method, found.lower, found.upper)
    return found.lower, found.upper


def narrow_by_twins(
    engine: Engine, regions: Regions, method: Method, lower: Floats, upper: Floats
) -> None:
    """Improves the outputs' ranges in place. The published rules stay as they were published."""
    if method not in ("optimized", "quadratic"):
        return
    if (network := engine.network) not in _with_twins:
        # The pairs come from points of every scale, so that no result depends on its batch.
        random, scales = np.random.default_rng(0), np.geomspace(0.1, 100, pairing.POINTS)
        points = scales[:, np.newaxis] * random.normal(size=(len(scales), network.nodes[0].size))
        twins = pairing.find_twins(engine.on_cpu(), points)
        _with_twins[network] = both_ways(network, twins) if twins else None
    if (both := _with_twins[network]) is not None:
        # What is left of close twins is mostly rounding.
        found = tightest(engine.for_network(both, "float64"), regions, "optimized", ranges="output")
        np.maximum(lower, found.lower[:, network.output_size :], out=lower)
        np.minimum(upper, found.upper[:, network.output_size :], out=upper)
