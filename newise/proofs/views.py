"""Restates each input's region as the engine takes it: a ball or a box, around some network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from newise.engine import Engine, checks, evaluate
from newise.engine.gpu import on_host
from newise.engine.perturbation import NEGLIGIBLE
from newise.engine.regions import Regions
from newise.engine.settings import Settings
from newise.errors import InputError
from newise.formats.image_order import image_order
from newise.formats.inputs.layouts import LAYOUTS
from newise.graph import front
from newise.graph.network import ROUNDOFF, Floats, Indices, Network
from newise.graph.rounded import Constant
from newise.proofs.confirmation import representable


@dataclass(frozen=True, eq=False)
class View:
    """Regions whose points `engine` takes. Its network ends in the model's own layers."""

    engine: Engine
    regions: Regions
    owners: Indices
    """The input of each region. Only a patch gives an input several regions."""
    model_input: Callable[[Floats], Floats] = lambda point: point
    """What the model gets for a flat point of a region, rounded to float32 if it was mapped."""


def views(
    settings: Settings, inputs: NDArray[Any], radii: Floats | None, size: int, first: int = 0
) -> Iterator[View]:
    """In the order of the inputs, which count from `first`, with up to `size` regions each.

    Radii that are not given are 0. A patch has none.
    """
    change = settings.perturbation
    radii = np.zeros(len(inputs)) if radii is None else radii
    owners = first + np.arange(len(inputs))
    if change.patch is not None:
        patches = Patches.of(settings)
        for owner, centre in zip(owners, _on_host(inputs), strict=True):
            for start in range(0, len(patches), size):
                places = np.arange(start, min(start + size, len(patches)))
                boxes = patches.boxes(centre, places)
                yield View(settings.engine, boxes, np.full(len(boxes), owner))
    elif change.is_mapped:
        for owner, centre, radius in zip(owners, _on_host(inputs), radii, strict=True):
            yield _mapped(settings, centre, radius, int(owner))
    else:
        for at in (slice(start, start + size) for start in range(0, len(inputs), size)):
            balls = Regions.balls(inputs[at], radii[at], settings.norm, change.limits)
            yield View(settings.engine, balls, owners[at])


def united(
    parts: Iterable[View], bound: Callable[[View], tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    """A row for each input, which holds the lower and upper bounds of all its regions."""

    def merged(owners: Indices, lower: Floats, upper: Floats) -> tuple[Indices, Floats, Floats]:
        inputs, starts = np.unique(owners, return_index=True)
        if len(inputs) == len(owners):
            return owners, lower, upper
        return inputs, np.minimum.reduceat(lower, starts), np.maximum.reduceat(upper, starts)

    found = [merged(view.owners, *bound(view)) for view in parts]
    return merged(*map(np.concatenate, zip(*found, strict=True)))[1:]


@dataclass(frozen=True, eq=False)
class Patches:
    """Every place of a patch inside the image, numbered row by row."""

    order: Indices
    """The feature of each [row, column, channel]."""
    size: tuple[int, int]
    limits: tuple[Floats, Floats]

    @staticmethod
    def of(settings: Settings) -> Patches:
        change, shape = settings.perturbation, settings.engine.network.input_shape
        assert change.patch is not None and change.limits is not None
        layout = change.layout and checks.choice("model_layout", change.layout, LAYOUTS)
        if (order := image_order(shape, layout)) is None:
            raise InputError(
                f"a patch needs a grey or RGB image, and the model takes {shape}; "
                "a flattened one must be square, and needs --model-layout if it is RGB"
            )
        if any(np.greater(change.patch, order.shape[:2])):
            sizes = ("x".join(map(str, each)) for each in (change.patch, order.shape[:2]))
            raise InputError("a patch of {} does not fit an image of {}".format(*sizes))
        return Patches(order, change.patch, change.limits)

    @property
    def _features(self) -> Indices:
        """[rows, columns, ...]: those under the patch at each place."""
        return sliding_window_view(self.order, (*self.size, self.order.shape[2]))

    def __len__(self) -> int:
        return int(self._features.shape[0] * self._features.shape[1])

    def position(self, place: int) -> tuple[int, int]:
        """The row and the column of the patch's top left pixel."""
        return divmod(place, int(self._features.shape[1]))

    def sums(self, values: Floats) -> Floats:
        """For each place, the sum of the features' values under the patch."""
        windows = sliding_window_view(values[self.order].sum(axis=2), self.size)
        return np.asarray(windows.sum(axis=(2, 3)).ravel())

    def boxes(self, centre: Floats, places: Indices) -> Regions:
        free = self._features[np.divmod(places, self._features.shape[1])].reshape(len(places), -1)
        lower, upper = np.tile(centre, (2, len(places), 1))
        for ends, limit in zip((lower, upper), self.limits, strict=True):
            np.put_along_axis(ends, free, limit[free], axis=1)
        return Regions.boxes(lower, upper)


def _on_host(inputs: NDArray[Any]) -> Iterator[Floats]:
    return (row.astype(np.float64) for row in on_host(inputs))


def _mapped(settings: Settings, centre: Floats, radius: float, owner: int) -> View:
    """The input is a constant of the map, so each has a network of its own."""
    change, model, limits = settings.perturbation, settings.engine.network, None
    if change.is_directed:
        named = {"brightness": np.ones_like(centre), "contrast": centre}
        given = () if change.directions is None else change.directions
        directions = Constant.beside(np.array([*(named[name] for name in change.lighting), *given]))
        if change.weights is not None:
            directions *= Constant.beside(change.weights)
        ends = change.limits and (
            Constant.beside(change.limits[0]),
            Constant.beside(change.limits[1]),
        )
        directions, shift = _without_underflow(directions, centre, radius)
        builder, x = front.combined(directions, shift, ends)
        model_input = partial(_along, model, centre, directions.value, change.limits)
    else:
        assert change.weights is not None
        weights, shift = _without_underflow(Constant.beside(change.weights), centre, radius)
        builder, x = front.scaled(model.input_shape, weights, shift)
        limits = change.limits and _scaled_limits(change.limits, weights.value, centre)
        model_input = partial(_by_feature, model, centre, weights.value, change.limits)

    def replay(points: Floats) -> Floats:
        flat = points.reshape(len(points), -1)
        inputs = np.reshape([model_input(point) for point in flat], (-1, *model.input_shape))
        return evaluate(model, inputs) if model.replay is None else model.replay(inputs)

    engine = settings.computation.engine(front.preceded(model, builder, x, replay))
    ball = Regions.balls(np.zeros((1, builder.input.size)), radius, settings.norm, limits)
    return View(engine, ball, np.array([owner]), model_input)


def _without_underflow(
    weights: Constant, centre: Floats, radius: float
) -> tuple[Constant, Constant]:
    """Weights too small for a relative error become zero, and the centre is charged for them."""
    tiny = abs(weights.value) < NEGLIGIBLE
    lost = (tiny & (weights.error > 0)).reshape(-1, len(centre)).sum(axis=0)
    # No search goes beyond the largest float32.
    error = lost * (4 * NEGLIGIBLE * max(radius, 2.0**128))
    return weights.rearranged(lambda array: np.where(tiny, 0, array)), Constant(centre, error)


def _scaled_limits(
    limits: tuple[Floats, Floats], weights: Floats, centre: Floats
) -> tuple[Floats, Floats]:
    """The limits of t, rounded outward. Clipping after the change would give the same points."""
    moves = weights != 0

    def room(gaps: Floats) -> Floats:
        steps = gaps[moves] / weights[moves] * (1 + 8 * ROUNDOFF) + np.finfo(np.float64).tiny
        return np.where(gaps[moves] == 0, 0, steps)

    with np.errstate(over="ignore"):
        return -room(centre - limits[0]), room(limits[1] - centre)


def _by_feature(
    model: Network, centre: Floats, weights: Floats, limits: tuple[Floats, Floats] | None, t: Floats
) -> Floats:
    """Rounded toward the input, so that the point stays in the region of radius |t|."""
    change = np.zeros_like(centre)
    with np.errstate(over="ignore"):
        change[weights != 0] = weights[weights != 0] * t * (1 - 8 * ROUNDOFF)
        point = np.clip(np.nextafter(centre + change, centre), *(limits or (-np.inf, np.inf)))
    between = np.minimum(point, centre)[np.newaxis], np.maximum(point, centre)[np.newaxis]
    return representable(point, between, model)


def _along(
    model: Network,
    centre: Floats,
    directions: Floats,
    limits: tuple[Floats, Floats] | None,
    t: Floats,
) -> Floats:
    """Hardly any point of a line is a float32, so this is the nearest inside the limits."""
    with np.errstate(all="ignore"):
        point = centre + t @ directions
    return representable(point, limits and (limits[0][np.newaxis], limits[1][np.newaxis]), model)
