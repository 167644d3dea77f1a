"""`bounds` and `layer_bounds`: proved ranges of a network's values over balls or boxes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from newise.engine import checks
from newise.engine.arithmetic import standard_arithmetic
from newise.engine.gpu import is_cupy, on_host
from newise.engine.perturbation import ARRAY_KEYWORDS
from newise.engine.regions import Regions
from newise.engine.settings import Options, Settings, input_rows
from newise.errors import InputError
from newise.graph.network import Floats, Network
from newise.proofs.heads import bound_head
from newise.proofs.methods import tightest
from newise.proofs.views import View, united, views
from newise.results import LayerBounds

if TYPE_CHECKING:
    from typing_extensions import Unpack


@standard_arithmetic
def bounds(
    network: Network,
    inputs: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    **options: Unpack[Options],
) -> tuple[Floats, Floats]:
    """Lower and upper bounds of the model's outputs, with one row an input.

    Give `inputs` and `eps` for balls, or `lower` and `upper` for boxes. A patch needs no `eps`.
    """
    settings, parts = _request(network, inputs, eps, lower, upper, options)

    def bound(view: View) -> tuple[Floats, Floats]:
        if network.head:
            return bound_head(view.engine, view.regions, settings.method)
        found = tightest(view.engine, view.regions, settings.method, ranges="output")
        return found.lower, found.upper

    return united(parts, bound)


@standard_arithmetic
def layer_bounds(
    network: Network,
    inputs: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    **options: Unpack[Options],
) -> list[LayerBounds]:
    """As `bounds`, for every layer from the input to the outputs before any final softmax."""
    settings, parts = _request(network, inputs, eps, lower, upper, options)
    nodes = settings.engine.network.nodes
    ends = np.cumsum([node.size for node in nodes], dtype=np.int64)

    def bound(view: View) -> tuple[Floats, Floats]:
        found = tightest(view.engine, view.regions, settings.method, ranges="every_node")
        return found.lower[:, -ends[-1] :], found.upper[:, -ends[-1] :]  # after any map in front

    lows, highs = (np.split(side, ends[:-1], axis=1) for side in united(parts, bound))
    return [
        LayerBounds(node.name, node.kind, node.shape, low, high)
        for node, low, high in zip(nodes, lows, highs, strict=True)
    ]


def _request(
    network: Network,
    inputs: ArrayLike | None,
    eps: checks.Reals | None,
    lower: ArrayLike | None,
    upper: ArrayLike | None,
    options: Options,
) -> tuple[Settings, Iterator[View]]:
    if inputs is not None and lower is None and upper is None:
        rows = input_rows(network, inputs)
        settings = Settings.of(network, rows, options)
        radii = settings.perturbation.radii(eps, rows.shape)
        if radii is not None or settings.perturbation.patch is not None:
            return settings, views(settings, rows, radii, _chunk_size(settings))
    if inputs is not None or eps is not None or lower is None or upper is None:
        raise InputError("give either inputs and eps, or lower and upper")

    lows = input_rows(network, lower, "lower").astype(np.float64, copy=False)
    highs = input_rows(network, upper, "upper").astype(np.float64, copy=False)
    if len(lows) != len(highs):
        raise InputError(f"lower holds {len(lows)} boxes and upper holds {len(highs)}")
    if is_cupy(lows) != is_cupy(highs):
        lows, highs = on_host(lows), on_host(highs)
    for box, element in np.argwhere(lows > highs):
        raise InputError(f"box {box} is empty: lower is above upper at element {element}")
    if options.get("clip") is not None or checks.norm_named(options.get("norm", "inf")) != "inf":
        raise InputError("a box takes neither a norm nor a clip range")
    for name in (*ARRAY_KEYWORDS, "perturb"):
        if options.get(name) is not None:
            raise InputError(f"a box takes no {name}, which describes a region around an input")
    settings = Settings.of(network, lows, options)
    size, owners = _chunk_size(settings), np.arange(len(lows))
    chunks = (slice(start, start + size) for start in range(0, len(lows), size))
    return settings, (
        View(settings.engine, Regions.boxes(lows[at], highs[at]), owners[at]) for at in chunks
    )


def _chunk_size(settings: Settings) -> int:
    engine = settings.engine
    elements = max(engine.network.nodes[0].size, engine.network.output_size)
    return max(16, engine.batch_elements // elements)
