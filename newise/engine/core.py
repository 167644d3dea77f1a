"""The compiled core behind a Python interface. No other module computes with it."""

from __future__ import annotations

import copy
import math
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise import _core
from newise.engine import checks, gpu
from newise.engine.budget import UNLIMITED, Budget, OutOfTimeError, report
from newise.engine.claims import Claims
from newise.engine.regions import Regions
from newise.engine.restrictions import FREE, Restrictions
from newise.errors import InputError
from newise.graph import network as ir
from newise.graph.network import Floats, Indices, Network
from newise.options import DEFAULT_EFFORT, Device, LinearMethod, Precision

instruction_sets, cuda_launcher = _core.instruction_sets, _core.cuda_launcher
cuda_counts = _core.cuda_counts

printable = _core.printable

Entry: TypeAlias = _core.Entry
Page: TypeAlias = _core.Page
Progress: TypeAlias = _core.Progress
RadiusSearch: TypeAlias = _core.RadiusSearch
Ranges: TypeAlias = Literal["none", "output", "every_node"]

_SLICE = 0.2  # seconds of branch and bound, between which the caller may do something else
_REPORT_SECONDS = 0.1  # of a call, after which it reports its progress and hears Ctrl-C
_PRODUCTS_A_SECOND = {"float32": 5e10, "float64": 2.5e10}  # on one thread, only for a forecast
_ENOUGH = 0.25  # A search needs the size of a margin near zero, and only the sign of a large one.
_NORMS = _core.Norm.__members__
_METHODS = _core.Method.__members__
_RANGES = _core.Ranges.__members__
_prepared: WeakKeyDictionary[
    Network, dict[tuple[Precision, str | gpu.Stream], tuple[_core.Engine, int]]
]
_prepared = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Bounds:
    """What one pass found, with a row for each region. An infinite bound proves nothing."""

    outputs: Floats
    """The outputs at the centre, in float64: close, but not a proof."""
    margins: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Slopes:
    """The margins' slopes, which an `optimized` pass writes, and starts from if `resume` is set."""

    positions: NDArray[Any]
    resume: bool = False


class Engine:
    """A network prepared for one precision. Preparing it again costs nothing."""

    def __init__(
        self,
        network: Network,
        precision: Precision = "float32",
        threads: int = 1,
        max_memory: int | None = None,
        effort: int = DEFAULT_EFFORT,
        device: Device = "auto",
    ) -> None:
        self.network = network
        self._precision = precision
        self.effort = effort
        self.max_memory = max_memory
        self.threads = threads
        self.budget = UNLIMITED
        self.journal: list[Any] | None = None
        self.on_gpu = gpu.is_chosen(device)
        self.batch_elements = 2**24 if self.on_gpu else 2**20  # that are worth one call
        if self.on_gpu:
            place = gpu.current_stream(cuda_launcher() != "none")
            self._core, free_memory = _prepare(network, precision, place)
            max_memory = max_memory or free_memory
        else:
            self._core, _ = _prepare(network, precision, _instruction_set())
        self._memory = max_memory or 0
        # A sketch saves only the hidden rows, counted here in rows through the whole network.
        # On a GPU a dense layer is a single tile, which leaves nothing to sample.
        self.sketches_pay = self._core.hidden_work > 250 and not self.on_gpu
        self.is_tiny = self._core.pass_products < 1e6  # A pass then costs less than calling it.

    def on_cpu(self) -> Engine:
        return self.for_network(self.network).noting(self.journal)

    def for_network(self, network: Network, precision: Precision | None = None) -> Engine:
        """On the CPU, with the same options."""
        options = precision or self._precision, self.threads, self.max_memory, self.effort
        return Engine(network, *options, device="cpu").within(self.budget)

    def with_effort(self, effort: int) -> Engine:
        other = copy.copy(self)
        other.effort = effort
        return other

    def within(self, budget: Budget) -> Engine:
        """The same engine, with passes that raise OutOfTimeError at the budget's deadline."""
        limited = copy.copy(self)
        limited.budget = budget
        return limited

    def noting(self, journal: list[Any] | None) -> Engine:
        """The same engine, whose passes and trees each add a `Page` of their choices."""
        other = copy.copy(self)
        other.journal = journal
        return other

    def _new_page(self) -> Page | None:
        if self.journal is None:
            return None
        self.journal.append(page := Page())
        return page

    @property
    def pass_seconds(self) -> float:
        """Roughly how long one pass of a rule takes for one input, on the CPU."""
        threads = min(self.threads, checks.thread_count(None))
        return self._core.pass_products / (threads * _PRODUCTS_A_SECOND[self._precision])

    def _resources(self, budget: Budget) -> _core.Resources:
        # Only the main thread hears Ctrl-C. Another may still be running when Python shuts down,
        # and must not call it then.
        listener = report if threading.current_thread() is threading.main_thread() else None
        watch = _core.Watch(
            seconds=budget.seconds_left, listener=listener, interval=_REPORT_SECONDS
        )
        return _core.Resources(threads=self.threads, memory=self._memory, watch=watch)

    def bound(
        self,
        regions: Regions,
        method: LinearMethod,
        pairs: Indices | None = None,
        ranges: Ranges = "none",
        *,
        slopes: Slopes | None = None,
        enough: float = np.inf,
    ) -> Bounds:
        """One pass. For each (i, j) of `pairs`, [count, margins, 2], bounds y_i − y_j below.

        `optimized` stops improving margins that keep more than the share `enough` of their value.
        """
        return self._pass(regions, method, pairs, ranges, slopes, enough, sketch=False)

    def search(self, claims: Claims, method: LinearMethod, searches: list[RadiusSearch]) -> None:
        """Finishes a search for each claim, on sketches first where that pays."""
        with _core_call():
            self._core.search(
                regions=self._readable(claims.regions),
                method=_METHODS[method],
                pairs=claims.pairs,
                effort=self._effort(_ENOUGH, sketch=self.sketches_pay and method != "ibp"),
                searches=searches,
                resources=self._resources(self.budget),
            )

    def sketch(self, claims: Claims, method: LinearMethod) -> Floats:
        """A cheap guess at the largest share of a margin that a pass would lose. It is no proof."""
        found = self._pass(claims.regions, method, claims.pairs, "none", None, np.inf, sketch=True)
        return claims.losses(found.outputs, found.margins)

    def _pass(
        self,
        regions: Regions,
        method: LinearMethod,
        pairs: Indices | None,
        ranges: Ranges,
        slopes: Slopes | None,
        enough: float,
        sketch: bool,
    ) -> Bounds:
        if len(regions):
            self.budget.check()  # The core does not read the clock in a short pass.
        resume = slopes is not None and slopes.resume
        with _core_call():
            found = self._core.bound(
                regions=self._readable(regions),
                method=_METHODS[method],
                pairs=np.empty((len(regions), 0, 2), np.int64) if pairs is None else pairs,
                ranges=_RANGES[ranges],
                effort=self._effort(enough, resume, sketch),
                positions=None if slopes is None else slopes.positions,
                resources=self._resources(self.budget),
                page=self._new_page(),
            )
        return Bounds(found.outputs, found.margins, found.lower, found.upper)

    def _effort(self, enough: float, resume: bool = False, sketch: bool = False) -> _core.Effort:
        return _core.Effort(
            hidden_steps=self.effort,
            margin_steps=5 * (self.effort + 1),
            enough=enough,
            resume=resume,
            sketch=sketch,
        )

    def forms(self, regions: Regions, method: LinearMethod) -> Floats:
        """Linear functions above the outputs and above their negatives, for an engine on the CPU.

        They are [count, 2, outputs, inputs + 1], each with its constant last.
        """
        with _core_call():
            return self._core.forms(
                regions=self._readable(regions),
                method=_METHODS[method],
                effort=self._effort(np.inf),
                resources=self._resources(self.budget),
            )

    def new_slopes(self, count: int, margins: int) -> Slopes:
        """Room to carry slopes from pass to pass."""
        return Slopes(np.zeros((count, self._core.site_elements, margins), self._precision))

    def attack(
        self,
        regions: Regions,
        pairs: Indices,
        steps: int,
        offsets: Floats,
        radii: Floats,
        *,
        fixed: bool = False,
    ) -> tuple[Floats, Floats]:
        """For each pair, the least offset found that makes its margin negative, and its norm.

        Attempts start at `offsets`, [count, margins, inputs], in balls of `radii`, [count]. A norm
        is infinite where nothing was found. With `fixed` the balls keep their size, and the
        offsets with the least margins come back, with those margins. Nothing here is a proof,
        so at the deadline it gives what it has found.
        """
        with np.errstate(over="ignore"):
            points = offsets.swapaxes(1, 2).astype(self._precision, order="C")
            norms = np.repeat(radii[:, np.newaxis], pairs.shape[1], axis=1).astype(self._precision)
        with _core_call():
            self._core.attack(
                regions=self._readable(regions),
                pairs=pairs,
                pursuit=_core.Pursuit(steps=steps, fixed=fixed),
                offsets=points,
                norms=norms,
                resources=self._resources(self.budget),
            )
        return points.swapaxes(1, 2).astype(np.float64), norms.astype(np.float64)

    def tree(
        self, claims: Claims, clauses: Indices, budget: Budget, restrictions: Restrictions = FREE
    ) -> _core.Tree:
        """Branch and bound, for an engine on the CPU; see csrc/engine.h."""
        with _core_call():
            return self._core.tree(
                regions=self._readable(claims.regions),
                pairs=claims.pairs,
                clauses=clauses,
                restrictions=_lowered_restrictions(restrictions),
                resources=self._resources(budget),
                page=self._new_page(),
            )

    def branch(
        self, claims: Claims, clauses: Indices, budget: Budget, restrictions: Restrictions = FREE
    ) -> Iterator[Progress]:
        """A tree's progress, a slice at a time, until it finishes or the budget ends."""
        # Made now, so that too little memory is refused.
        tree = self.tree(claims, clauses, budget, restrictions)

        def slices() -> Iterator[Progress]:
            visits, finished = 0, False
            while not finished and budget.allows(visits):
                with _core_call():
                    progress = tree.advance(seconds=_SLICE, visits=budget.visits)
                visits, finished = progress.visits, progress.finished
                yield progress

        return slices()

    def values(
        self, points: ArrayLike, nodes: Iterable[int] = (-1,), runs: Iterable[int] | None = None
    ) -> list[NDArray[Any]]:
        """These nodes' elements at many points, in the working precision, on the CPU. No proof.

        Each of `runs` gives instead the mean of so many consecutive elements, as of a channel.
        """
        rows, graph = self._rows(points, 0), self.network.nodes
        readings = [
            _core.Reading(
                node=range(len(graph))[node],
                run=run,
                values=np.empty((len(rows), graph[node].size // run), rows.dtype),
            )
            for node, run in zip(nodes, repeat(1) if runs is None else runs, strict=False)
        ]
        with _core_call():
            self._core.evaluate(
                points=rows,
                readings=readings,
                gradient=None,
                resources=self._resources(self.budget),
            )
        return [reading.values for reading in readings]

    def gradients(self, points: ArrayLike, seeds: ArrayLike, node: int = -1) -> NDArray[Any]:
        """For each point, the gradient of Σ seed × element of this node, as flat as the seeds."""
        rows = self._rows(points, 0)
        found = np.empty_like(rows)
        gradient = _core.Gradient(
            node=range(len(self.network.nodes))[node], seeds=self._rows(seeds, node), values=found
        )
        with _core_call():
            self._core.evaluate(
                points=rows, readings=[], gradient=gradient, resources=self._resources(self.budget)
            )
        return found

    def _rows(self, array: ArrayLike, node: int) -> NDArray[Any]:
        with np.errstate(over="ignore"), _core.StandardFloatingPoint():
            rows: NDArray[Any] = np.require(array, self._precision, ["C", "W", "A"])
        return rows.reshape(len(rows), self.network.nodes[node].size)

    def first_lines(self, regions: Regions, method: LinearMethod) -> Floats:
        """The lines around the first hidden node, an activation; see csrc/engine.h."""
        with _core_call():
            return self._core.first_lines(regions=self._readable(regions), method=_METHODS[method])

    def _readable(self, regions: Regions) -> _core.Regions:
        """The regions as the core takes them, with arrays copied only if they are otherwise."""

        def rows(array: Floats) -> Floats:
            array = array if self.on_gpu else gpu.on_host(array)
            return array.astype(np.float64, order="C", copy=False)

        limits = regions.limits
        return _core.Regions(
            centres=rows(regions.centres),
            radii=regions.radii,
            norm=_NORMS[regions.norm],
            limits=limits and (rows(limits[0]), rows(limits[1])),
        )


def evaluate(network: Network, inputs: Floats) -> Floats:
    """The outputs before any head, in float64."""
    return Engine(network, "float64", device="cpu").values(inputs)[0]


def sites() -> _core.Sites:
    """What quadratic bounds compute for each neuron; see csrc/quadratic/sites.h."""
    return _core.cpu_sites(_instruction_set())


def _instruction_set() -> str:
    return os.environ.get("NEWISE_ISA") or instruction_sets()[0]


def _prepare(
    network: Network, precision: Precision, place: str | gpu.Stream
) -> tuple[_core.Engine, int]:
    """The core for an instruction set or a stream, and the memory that it may use there."""
    prepared = _prepared.setdefault(network, {})
    if (precision, place) not in prepared:
        with _core_call():
            holders: dict[int, _core.Node] = {}
            graph = _core.Graph([_lowered(node, holders) for node in network.nodes])
            kind = _core.Precision.__members__[precision]
            if isinstance(place, str):
                core = _core.cpu_engine(graph=graph, precision=kind, instruction_set=place)
                prepared[precision, place] = core, 0
            else:
                # Otherwise a caller who makes a stream for each call would fill the device.
                for key in [key for key in prepared if key[0] == precision]:
                    if isinstance(key[1], gpu.Stream) and key[1].device == place.device:
                        del prepared[key]
                memory = place.spare_memory()
                core = _core.cuda_engine(
                    graph=graph,
                    precision=kind,
                    device=place.device,
                    stream=place.address,
                    allocate=place.allocate,
                )
                prepared[precision, place] = core, memory
    return prepared[precision, place]


@contextmanager
def _core_call() -> Iterator[None]:
    """Converting a weight or an argument is arithmetic too, so it needs the standard mode."""
    try:
        with _core.StandardFloatingPoint():
            yield
    except ValueError as error:
        raise InputError(str(error)) from None
    except _core.OutOfTimeError:
        raise OutOfTimeError from None


def _lowered_restrictions(restrictions: Restrictions) -> _core.Restrictions:
    constraints = [
        _core.Constraint(coefficients=(-weights).tolist(), constant=bound)
        for weights, bound in zip(restrictions.weights, restrictions.bounds, strict=True)
    ]
    choices = [
        _core.Choice(inputs=inputs.tolist(), alternatives=np.stack(ends, axis=-1).tolist())
        for inputs, *ends in restrictions.choices
    ]
    whole, ranges = restrictions.whole.tolist(), restrictions.ranges.tolist()
    return _core.Restrictions(constraints=constraints, choices=choices, whole=whole, ranges=ranges)


def _lowered(node: ir.Node, holders: dict[int, _core.Node]) -> _core.Node:
    """`holders` has the first node to hold each array of weights, by the array's identity."""
    operation = node.operation
    axes = (1, 1, *node.shape)
    lowered = _core.Node(
        operation=_core.Operation.__members__[type(operation).__name__],
        operands=node.operands,
        shape=(math.prod(axes[:-2]), *axes[-2:]),
    )
    lowered.least, lowered.most = node.known_range
    lowered.limit = node.limit
    if isinstance(operation, ir.Affine):
        if (holder := holders.setdefault(id(operation.weight), lowered)) is lowered:
            lowered.set_weight(operation.weight)
        else:
            lowered.share_weight(holder)
        lowered.set_bias(operation.bias)
        lowered.set_bias_error(operation.bias_error)
        lowered.weight_error = operation.weight_error
    if isinstance(operation, ir.Convolution):
        lowered.groups = operation.groups
    if isinstance(operation, ir.Convolution | ir.MaxPool):
        stencil = operation.stencil
        y, x = (
            _core.Slide(
                kernel=stencil.kernel[axis],
                stride=stencil.stride[axis],
                padding=stencil.padding[axis],
                dilation=stencil.dilation[axis],
            )
            for axis in range(2)
        )
        lowered.set_stencil(y=y, x=x)
    if isinstance(operation, ir.IndexMap):
        lowered.set_source(operation.source)
    if isinstance(operation, ir.Multiply):
        lowered.summed = operation.summed
    if isinstance(operation, ir.Activation):
        lowered.function = _core.Function.__members__[operation.kind]
        lowered.leak = operation.leak
    return lowered
