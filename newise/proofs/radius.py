"""Proves claims for a batch: at given radii, or at the largest radii that can be found.

At the engine's deadline, each function gives what the passes before it have proved.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from newise.engine import Engine, RadiusSearch
from newise.engine.budget import OutOfTimeError
from newise.engine.claims import Claims
from newise.engine.gpu import on_host
from newise.engine.regions import Regions
from newise.graph.front import PERTURBATION
from newise.graph.network import (
    Activation,
    Convolution,
    Dense,
    Floats,
    Indices,
    MaxPool,
    Multiply,
    Network,
)
from newise.options import LinearMethod, Method, Norm
from newise.proofs.methods import backing

if TYPE_CHECKING:
    from newise.proofs.quadratic import Prover

TOLERANCE = 1e-3
"""A rule's search ends within this share of the radius at which its proofs stop."""

CAP = 1e6
"""No search goes beyond this many times the input's largest entry (or 1, if that is larger)."""

_OPTIMIZED_TOLERANCE = 3e-3  # Its passes cost several times a rule's.
_CLOSED_PRODUCTS, _CLOSED_RIVALS = 6e8, 32  # the most for which `optimized` tries a closed form

# Only the search's speed depends on these.
_ROUGH_TOLERANCE, _ROUGH_AIM = 0.1, 0.97
_USUAL_GAIN = 1.04  # of `optimized` over `verinet`
_OPTIMIZED_AIM = 0.993  # Its sketches hope for a little more than a rule's do.

# Shares of a margin that was lost.
_NEAR_MISS = 0.5  # beyond the whole: the most that warm starts might make up
_ANY_MISS = 0.05  # what they try to even where passes are costly
_CLEAR_FAILURE = 1.002  # beyond which a rule hardly ever passes at a larger radius

_starts: WeakKeyDictionary[Network, dict[Norm, float]] = WeakKeyDictionary()


def prove(engine: Engine, claims: Claims, method: Method) -> NDArray[np.bool_]:
    """Whether each claim is proved at its own radius."""
    if method == "quadratic":
        proved = prove(engine, claims, "optimized")
        with suppress(OutOfTimeError):
            for row in np.flatnonzero(~proved):
                if prover := quadratic_prover(engine, claims.select(np.array([row]))):
                    proved[row], _ = prover.attempt(float(claims.regions.radii[row]))
        return proved
    leader, *others = backing(engine.network)
    proved = np.zeros(len(claims), np.bool_)
    losses = np.full((2 + len(others), len(claims)), np.inf)
    with suppress(OutOfTimeError):
        if method != "optimized":
            return _attempt(engine, claims, method)[0]
        for lost, each in zip(losses, (leader, method, *others), strict=True):
            rows = np.flatnonzero(~proved)
            proved[rows], lost[rows] = _attempt(engine, claims.select(rows), each)
    rows = np.flatnonzero(~proved)
    if has_closed_form(engine, claims.select(rows)):
        wanted = claims.regions.radii[rows]
        reached = closed_radii(engine, claims.select(rows), wanted, np.full(len(rows), np.inf))
        proved[rows] = (reached > 0) & (reached >= wanted)
    # The search carries slopes from radius to radius, so where steps gained much it may gain more.
    least = np.fmin.reduce(losses)
    with np.errstate(invalid="ignore"):
        hope = np.fmin(_NEAR_MISS, _ANY_MISS + losses[0] - least)
    rows = np.flatnonzero(~proved & (least < 1 + (hope if engine.sketches_pay else _NEAR_MISS)))
    for row, search in zip(rows, largest_radii(engine, claims.select(rows), method), strict=True):
        proved[row] = search.proved is not None and search.proved >= claims.regions.radii[row]
    return proved


def largest_radii(engine: Engine, claims: Claims, method: Method) -> list[RadiusSearch]:
    """A search for each claim, with its answer. The claims' own radii are ignored."""
    if method == "quadratic":
        searches = largest_radii(engine, claims, "optimized")
        for row, known in enumerate(searches):
            if known.proved and (
                prover := quadratic_prover(engine, claims.select(np.array([row])))
            ):
                searches[row] = prover.largest_radius(known.proved, known.cap)
        return searches
    caps = radius_caps(claims.regions).tolist()
    try:
        start = starting_radius(engine, claims.regions.norm)
    except OutOfTimeError:
        return [RadiusSearch(cap, cap, TOLERANCE) for cap in caps]
    if method != "optimized":
        return _finish(
            engine, claims, method, [RadiusSearch(start, cap, TOLERANCE) for cap in caps]
        )

    # A rough search with the leading rule gives an early result, and a start.
    rough = [RadiusSearch(start, cap, _ROUGH_TOLERANCE) for cap in caps]
    for search in rough:
        search.aim = _ROUGH_AIM
    _finish(engine, claims, backing(engine.network)[0], rough)
    best = list(map(_better, rough, _optimized_searches(engine, claims, rough, start)))
    with suppress(OutOfTimeError):
        for rule in backing(engine.network):
            rows = _contested(engine, claims, rule, best)
            # Each retraces its own search, and so finds the radius that it would alone.
            searches = [RadiusSearch(start, caps[row], TOLERANCE, best[row].proved) for row in rows]
            _finish(engine, claims.select(rows), rule, searches)
            for row, search in zip(rows, searches, strict=True):
                best[row] = _better(best[row], search)
    return best


def _optimized_searches(
    engine: Engine, claims: Claims, rough: list[RadiusSearch], start: float
) -> list[RadiusSearch]:
    closed = np.zeros(len(claims))
    if has_closed_form(engine, claims):
        wanted, caps = np.array([(known.proved or 0, known.cap) for known in rough]).T
        closed = closed_radii(engine, claims, wanted, caps)
    searches, tolerance = [], TOLERANCE if engine.is_tiny else _OPTIMIZED_TOLERANCE
    for known, radius in zip(rough, closed.tolist(), strict=True):
        if radius:  # Lines then need only fail once, a little above it.
            above = (1 + tolerance / 2) * radius
            search = RadiusSearch.above(radius, above, known.cap, tolerance)
        else:
            likely = _USUAL_GAIN * (known.root() or known.proved or start)
            search = RadiusSearch(likely, known.cap, tolerance, known.proved)
            search.aim, search.slope = _OPTIMIZED_AIM * _surprise(known), known.slope
        searches.append(search)
    return _finish(engine, claims, "optimized", searches)


def _surprise(search: RadiusSearch) -> float:
    """Where passes stop, as a multiple of where sketches did. These err alike for all methods."""
    root = search.root()
    return root / search.guess if root and search.guess else 1.0


def _contested(
    engine: Engine, claims: Claims, rule: LinearMethod, best: list[RadiusSearch]
) -> Indices:
    """The rows where the rule might prove more than the best: it does not clearly fail there.

    A sketch cannot decide this, as it may be far out on a badly scaled network.
    """
    if engine.is_tiny:
        return np.arange(len(best))
    radii = np.array([known.proved or 0 for known in best])
    rows = np.flatnonzero((radii > 0) & (radii < [known.cap for known in best]))
    lost = _attempt(engine, claims.select(rows, radii[rows]), rule)[1]
    return np.union1d(rows[~(lost > _CLEAR_FAILURE)], np.flatnonzero(radii == 0))


def quadratic_prover(
    engine: Engine, claim: Claims, clauses: Indices | None = None
) -> Prover | None:
    from newise.proofs.quadratic import Prover  # SciPy is slow to load.

    return Prover.of(engine, claim, clauses)


def has_closed_form(engine: Engine, claims: Claims) -> bool:
    """Whether the network has one hidden layer of a smooth curve, and is small enough."""
    nodes = engine.network.nodes
    hidden = [node for node in nodes if isinstance(node.operation, Activation | MaxPool | Multiply)]
    if len(hidden) != 1 or not (engine.effort and len(claims)) or claims.regions.norm == "1":
        return False
    curve, is_dense = hidden[0].operation, any(isinstance(n.operation, Dense) for n in nodes)
    neurons, rivals = hidden[0].size, claims.pairs.shape[1]
    products = rivals * neurons**2 * (neurons + nodes[0].size)
    is_small = products <= _CLOSED_PRODUCTS and rivals <= _CLOSED_RIVALS
    return isinstance(curve, Activation) and curve.kind != "relu" and is_dense and is_small


def closed_radii(engine: Engine, claims: Claims, wanted: Floats, caps: Floats) -> Floats:
    from newise.proofs import one_layer  # SciPy is slow to load.

    return one_layer.closed_radii(engine, claims, wanted, caps)


def radius_caps(regions: Regions) -> Floats:
    """Where a search stops."""
    scales = np.clip(on_host(np.abs(regions.centres).max(axis=1)), 1, 1e200)
    return np.asarray(np.minimum(regions.covering_radii(), CAP * scales))


def starting_radius(engine: Engine, norm: Norm) -> float:
    """The radius that moves a typical first-layer neuron far enough for its curve to matter."""
    known = _starts.setdefault(engine.network, {})
    if norm not in known:
        nodes = engine.network.nodes
        layers = (node for node in nodes if isinstance(node.operation, Dense | Convolution))
        layer = next((node for node in layers if node.name != PERTURBATION), nodes[0])
        first = sum(node.size for node in nodes[: nodes.index(layer)])
        unit = Regions(np.zeros((1, nodes[0].size)), np.ones(1), norm)
        found = engine.bound(unit, "ibp", ranges="every_node")
        with np.errstate(all="ignore"):
            width = float((found.upper - found.lower)[0, first : first + layer.size].mean())
        known[norm] = float(f"{0.6 / width:.1e}") if 1e-30 < width < 1e30 else 1.0
    return known[norm]


def _better(*searches: RadiusSearch) -> RadiusSearch:
    return max(searches, key=lambda search: -1.0 if search.proved is None else search.proved)


def _attempt(
    engine: Engine, claims: Claims, method: LinearMethod
) -> tuple[NDArray[np.bool_], Floats]:
    """Whether one pass proves each claim, and the largest share of a margin that it lost."""
    found = engine.bound(claims.regions, method, claims.pairs, enough=0)
    proved = ((found.margins > 0) & np.isfinite(found.margins)).all(axis=1)
    return np.asarray(proved), claims.losses(found.outputs, found.margins)


def _finish(
    engine: Engine, claims: Claims, method: LinearMethod, searches: list[RadiusSearch]
) -> list[RadiusSearch]:
    with suppress(OutOfTimeError):
        engine.search(claims, method, searches)
    return searches
