"""`bounds`, `linear_bounds` and `layer_bounds`: what encloses a network's values over regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from newise.arithmetic import standard_arithmetic
from newise.decimals import UP
from newise.engine import checks
from newise.engine.budget import Budget
from newise.engine.gpu import is_cupy, on_host
from newise.engine.perturbation import ARRAY_KEYWORDS
from newise.engine.regions import Regions
from newise.engine.settings import Options, Settings, in_arithmetic, input_rows
from newise.errors import InputError
from newise.graph.builder import Builder
from newise.graph.execution import held_values
from newise.graph.limits import check_size
from newise.graph.network import Floats, Network
from newise.graph.rounded import Constant
from newise.graph.statistics import with_head
from newise.proofs.methods import tightest
from newise.proofs.outputs import narrow_by_twins, output_ranges
from newise.proofs.solver.extremes import output_extremes
from newise.proofs.views import View, united, views
from newise.results import LayerBounds

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Brackets(tuple[Floats, Floats]):
    """`(lower, upper)`, beside values that points of the regions give. NaN where none was found."""

    least: Floats
    largest: Floats


@standard_arithmetic
def bounds(
    network: Network,
    inputs: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    rows: checks.Reals | None = None,
    timeout: float | None = None,
    arithmetic: str = "real",
    **options: Unpack[Options],
) -> tuple[Floats, Floats]:
    """Lower and upper bounds of the model's outputs, with one row an input.

    Give `inputs` and `eps` for balls, or `lower` and `upper` for boxes. A patch needs no `eps`.
    With `rows`, a matrix C, the bounds are of C·y. With `timeout`, each input's are narrowed for
    up to that many seconds, and the result is a `Brackets`. With `arithmetic="float32"` they hold
    for every float32 execution of an ONNX model.
    """
    network = in_arithmetic(network, arithmetic)
    network = network if rows is None else _combined(network, rows)
    settings, parts = _request(network, inputs, eps, lower, upper, options)
    if timeout is None:
        return united(parts, lambda view: output_ranges(view.engine, view.regions, settings.method))
    checks.seconds("timeout", timeout)
    if settings.method not in ("optimized", "quadratic"):
        raise InputError("a timeout continues the method optimized or quadratic")
    budgets: dict[int, Budget] = {}

    def bracket(view: View) -> tuple[Floats, Floats]:
        """Beside each side's bounds are the values reached on that side."""
        sides = np.empty((2, len(view.owners), 2 * network.output_size))
        whole = with_head(view.engine.network)
        for owner in np.unique(view.owners).tolist():
            budget = budgets.setdefault(owner, Budget.of(timeout))
            regions = view.regions.select(own := np.flatnonzero(view.owners == owner)).on_host()
            low, high = output_ranges(view.engine, regions, "optimized")
            known = np.concatenate([high.max(axis=0), -low.min(axis=0)])
            found = output_extremes(whole, regions, known, settings.computation, budget)
            table = np.array([(each.bound, each.attained) for each in found]).reshape(2, -1, 2)
            sides[0, own], sides[1, own] = 0.0 - table[1].T.ravel(), table[0].T.ravel()
        return sides[0], sides[1]

    (low, least), (high, largest) = (np.hsplit(side, 2) for side in united(parts, bracket))
    found = Brackets((low, high))
    found.least, found.largest = (np.where(np.isinf(x), np.nan, x) for x in (least, largest))
    return found


@standard_arithmetic
def linear_bounds(
    network: Network,
    inputs: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    rows: checks.Reals | None = None,
    arithmetic: str = "real",
    **options: Unpack[Options],
) -> tuple[Floats, Floats, Floats, Floats]:
    """`(lower_A, lower_b, upper_A, upper_b)`, with one entry for each input.

    At every flat x of its region, lower_A·x + lower_b ≤ y ≤ upper_A·x + upper_b holds exactly.
    The arguments are those of `bounds`.
    """
    network = in_arithmetic(network, arithmetic)
    network = with_head(network) if rows is None else _combined(network, rows)
    settings, parts = _request(network, inputs, eps, lower, upper, {**options, "device": "cpu"})
    if (method := settings.method) == "quadratic":
        raise InputError("the method quadratic gives no linear bounds; use optimized")
    chunks: Iterable[Regions] = (view.regions for view in parts)
    if settings.perturbation.is_mapped or settings.perturbation.patch is not None:
        # The functions are of the model's inputs, so they are found over a box around those.
        options["method"] = "ibp"
        [box, *_] = layer_bounds(network, inputs, eps=eps, **options)
        chunks = [Regions.boxes(box.lower, box.upper)]
    forms = np.concatenate([settings.engine.forms(regions, method) for regions in chunks])
    above, below = forms[:, 0], 0.0 - forms[:, 1]
    return below[..., :-1], below[..., -1], above[..., :-1], above[..., -1]


@standard_arithmetic
def layer_bounds(
    network: Network,
    inputs: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    arithmetic: str = "real",
    **options: Unpack[Options],
) -> list[LayerBounds]:
    """As `bounds`, for every layer from the input to the outputs before any final softmax."""
    network = in_arithmetic(network, arithmetic)
    settings, parts = _request(network, inputs, eps, lower, upper, options)
    nodes = settings.engine.network.nodes
    ends = np.cumsum([node.size for node in nodes], dtype=np.int64)

    def bound(view: View) -> tuple[Floats, Floats]:
        found = tightest(view.engine, view.regions, settings.method, ranges="every_node")
        outputs = found.lower[:, -nodes[-1].size :], found.upper[:, -nodes[-1].size :]
        narrow_by_twins(view.engine, view.regions, settings.method, *outputs)
        return found.lower[:, -ends[-1] :], found.upper[:, -ends[-1] :]  # after any map in front

    lows, highs = (np.split(side, ends[:-1], axis=1) for side in united(parts, bound))
    return [
        LayerBounds(nodes[at].name, kind, nodes[at].shape, lows[at], highs[at])
        for at, kind in held_values(settings.engine.network)
    ]


def _combined(network: Network, rows: checks.Reals) -> Network:
    """The network whose outputs are the rows' weighted sums of this one's, after any head."""
    matrix = np.atleast_2d(checks.doubles("rows", rows, UP))
    if matrix.ndim > 2 or matrix.shape[1] != network.output_size or not len(matrix):
        raise InputError(
            f"rows has shape {matrix.shape}, but needs one or more rows of {network.output_size} "
            "values, one for each output"
        )
    check_size(matrix.shape)
    if not np.isfinite(matrix).all():
        raise InputError("rows holds NaN or infinity")
    builder, outputs = Builder.after(with_head(network))
    builder.name = "rows"
    return builder.finish(builder.dense(outputs, Constant.beside(matrix)))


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
