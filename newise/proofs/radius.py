"""Proves claims for a batch: at given radii, or at the largest radii that can be found.

At the engine's deadline, each function gives what the passes before it have proved.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from newise.engine import Engine, Slopes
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
from newise.proofs.secant import TOLERANCE, RadiusSearch

if TYPE_CHECKING:
    from newise.proofs.quadratic import Prover

CAP = 1e6
"""No search goes beyond this many times the input's largest entry (or 1, if that is larger)."""

_USUAL_GAIN = 1.04  # of `optimized` over `verinet`; only the search's speed depends on it
_JUST_ABOVE = 1.003  # A backing rule that fails its first pass needs no second.
_ENOUGH = 0.25  # The search needs the size of a margin near zero, and only the sign of a large one.
_NEAR_MISS = 1.5  # a share of the margin lost, below which warm starts might still prove it
_CLOSED_PRODUCTS, _CLOSED_RIVALS = 6e8, 32  # the most for which `optimized` tries a closed form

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
    proved, losses = np.zeros(len(claims), np.bool_), np.full(len(claims), np.inf)
    with suppress(OutOfTimeError):
        if method != "optimized":
            return _attempt(engine, claims, method)[0]
        leader, *others = backing(engine.network)
        for each in (leader, method, *others):
            rows = np.flatnonzero(~proved)
            proved[rows], lost = _attempt(engine, claims.select(rows), each)
            losses[rows] = np.fmin(losses[rows], lost)
    rows = np.flatnonzero(~proved)
    if _has_closed_form(engine, claims.select(rows)):
        wanted = claims.regions.radii[rows]
        reached = _closed_radii(engine, claims.select(rows), wanted, np.full(len(rows), np.inf))
        proved[rows] = (reached > 0) & (reached >= wanted)
    # The search carries slopes from radius to radius, so it can prove a little more than one pass.
    rows = np.flatnonzero(~proved & (losses < _NEAR_MISS))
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
        return [RadiusSearch(cap, cap) for cap in caps]
    if method != "optimized":
        return _finish(engine, claims, method, [RadiusSearch(start, cap) for cap in caps])

    leader, *others = backing(engine.network)
    first = _finish(engine, claims, leader, [RadiusSearch(start, cap) for cap in caps])
    searches = [
        RadiusSearch(_USUAL_GAIN * (known.proved or start), known.cap, known.proved)
        for known in first
    ]
    # Sketches err alike for both methods, so one pass just below the corrected guess may do.
    aims = [known.surprise() * (1 - TOLERANCE / 4) for known in first]
    if _has_closed_form(engine, claims):
        wanted = np.array([known.proved or 0 for known in first])
        for row, radius in enumerate(_closed_radii(engine, claims, wanted, np.array(caps))):
            if radius:  # Lines then need only fail once, a little above it.
                first[row].proved = float(radius)
                searches[row] = RadiusSearch(_JUST_ABOVE * radius, caps[row], radius)
    best = _better(first, _finish(engine, claims, method, searches, aims))
    for other in others:
        # Each retraces its own search, so none of them can find a larger radius alone.
        searches = [RadiusSearch(start, known.cap, to_beat=known.proved) for known in best]
        best = _better(best, _finish(engine, claims, other, searches))
    return best


def quadratic_prover(
    engine: Engine, claim: Claims, clauses: Indices | None = None
) -> Prover | None:
    from newise.proofs.quadratic import Prover  # SciPy is slow to load.

    return Prover.of(engine, claim, clauses)


def _has_closed_form(engine: Engine, claims: Claims) -> bool:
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


def _closed_radii(engine: Engine, claims: Claims, wanted: Floats, caps: Floats) -> Floats:
    from newise.proofs.one_layer import closed_radii  # SciPy is slow to load.

    return closed_radii(engine, claims, wanted, caps)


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


def _better(these: list[RadiusSearch], those: list[RadiusSearch]) -> list[RadiusSearch]:
    return [
        max(pair, key=lambda search: -1.0 if search.proved is None else search.proved)
        for pair in zip(these, those, strict=True)
    ]


def _attempt(
    engine: Engine,
    claims: Claims,
    method: LinearMethod,
    slopes: Slopes | None = None,
    enough: float = 0,
) -> tuple[NDArray[np.bool_], Floats]:
    """Whether one pass proves each claim, and the largest share of a margin that it lost."""
    found = engine.bound(claims.regions, method, claims.pairs, slopes=slopes, enough=enough)
    proved = ((found.margins > 0) & np.isfinite(found.margins)).all(axis=1)
    return np.asarray(proved), claims.losses(found.outputs, found.margins)


def _finish(
    engine: Engine,
    claims: Claims,
    method: LinearMethod,
    searches: list[RadiusSearch],
    aims: list[float] | None = None,
) -> list[RadiusSearch]:
    """Runs the searches, on sketches first where that pays. `aims` scale the sketches' roots."""
    slopes = (
        engine.new_slopes(len(claims), claims.pairs.shape[1]) if method == "optimized" else None
    )

    def run(active: list[RadiusSearch], sketching: bool) -> None:
        nonlocal slopes
        while len(rows := np.flatnonzero([not search.done for search in active])):
            part = claims.select(rows, np.array([active[row].radius for row in rows]))
            kept = slopes and Slopes(slopes.positions[rows], slopes.resume)
            if sketching:
                losses = engine.sketch(part, method, kept, _ENOUGH)
                passed = losses < 1
            else:
                passed, losses = _attempt(engine, part, method, kept, _ENOUGH)
            for row, outcome, loss in zip(rows, passed.tolist(), losses.tolist(), strict=True):
                active[row].record(outcome, loss)
            if slopes and kept:
                slopes.positions[rows] = kept.positions
                slopes = Slopes(slopes.positions, resume=True)

    with suppress(OutOfTimeError):
        if method != "ibp" and engine.sketches_pay:
            guides = [search.guide() for search in searches]
            run(guides, sketching=True)
            for at, (search, guide) in enumerate(zip(searches, guides, strict=True)):
                search.follow(guide, aims[at] if aims else _JUST_ABOVE)
        run(searches, sketching=False)
    return searches
