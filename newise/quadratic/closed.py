"""Forms in closed form, for one hidden layer of a smooth curve. Nothing here is trusted.

Each neuron lies above a parabola that touches its curve at the anchor, and that parabola's bend is
its reward. An input that the gradient presses against its limit can pay a price for nothing, and
the others pay a floor. So the anchor, one floor and the radius are all there is to find.

Arrays are [inputs, rivals, elements], so that no input's result depends on the others.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from newise.engine.regions import Regions
from newise.graph import network as ir
from newise.graph.network import Floats, Indices
from newise.quadratic.bands import curve_values
from newise.quadratic.layers import Layers
from newise.quadratic.relaxation import Columns
from newise.quadratic.team import checkpoint

_POWER_STEPS = 4, 1, 1, 1, 1, 1, 1, 1, 1, 3  # in each step of the anchor and the radius
_ROOM = 1.06  # Power iteration finds a little less than the largest eigenvalue.
_DAMPING = np.float32(0.7)
_ENTRIES, _DENSITY = 1024, 128  # of the table on each side of zero, and in each unit of arsinh z


@dataclass(frozen=True, eq=False)
class ClosedForms:
    """For each input a radius at which its margins seem provable, and the means to prove them."""

    radii: Floats
    anchors: Columns
    prices: Columns
    rewards: Columns
    multipliers: Columns


def closed_search(
    layers: Layers, curve: ir.Activation, regions: Regions, pairs: Indices, spare: float
) -> ClosedForms:
    """In L∞ or L2, and so that the share `spare` of each margin is left."""
    first, last, is_box = layers.hidden[0].operand, layers.outputs, regions.norm == "inf"
    weight, at = first.weight.astype(np.float32), _Parabolas.of(curve).at
    reading = (last.weight[pairs[..., 0]] - last.weight[pairs[..., 1]]).astype(np.float32)
    shift = last.bias[pairs[..., :1]] - last.bias[pairs[..., 1:]]
    centres, squares = regions.centres[:, np.newaxis], weight**2
    z_centre = (centres @ first.weight.T + first.bias).astype(np.float32)
    below, above = np.full((2, 1, 1, 1), np.inf, np.float32)
    if regions.limits and is_box:
        below, above = np.abs(np.subtract(regions.limits, regions.centres), dtype="f")[:, :, None]

    # As the check will charge it. It matters only where the weights' errors stand for float32's.
    noise = 2 * (first.error * abs(centres) @ first.sizes.T + first.bias_error).astype(np.float32)
    totals = 4 * abs(weight).sum(axis=1)

    def lengths(vectors: Columns) -> Columns:
        """Of the parts that each have a price: every input of a box, or the whole of a ball."""
        return abs(vectors) if is_box else np.sqrt(_dots(vectors, vectors))

    h, slopes, _ = at(z_centre, reading)
    margins, gradients = _dots(reading, h) + shift, (reading * slopes) @ weight
    sizes = lengths(gradients)
    radii = (margins / sizes.sum(axis=2, keepdims=True)).min(1, keepdims=True).astype(np.float32)
    # The anchor is measured from the region's middle, as a share of the way to its edge.
    place, floor = gradients / -(sizes + 1e-30), sizes.mean(axis=2, keepdims=True) / (2 * radii)
    strongest = np.full_like(reading, reading.shape[2] ** -0.5)
    for power_steps in _POWER_STEPS:
        checkpoint()
        tried, down, up = radii, np.minimum(below, radii), np.minimum(above, radii)
        reach = (up + down) / 2 + 1e-30
        anchors = place * reach
        h, slopes, rewards = at(z_centre + (anchors + (up - down) / 2) @ weight.T, reading)
        gradients, roots = (reading * slopes) @ weight, np.sqrt(rewards)
        shares = np.sqrt(rewards @ squares) if is_box else np.ones_like(floor)
        shares = shares / shares.mean(axis=2, keepdims=True) + 1e-6
        free = lengths(gradients) / (2 * reach)
        prices = np.maximum(free, floor * shares)
        for _ in range(power_steps):
            strongest = roots * (((roots * strongest) @ weight / prices) @ weight.T)
            excess = np.sqrt(_dots(strongest, strongest))
            strongest /= excess
            floor *= np.clip(_ROOM * excess, 0.8, 2)
            prices = np.maximum(free, floor * shares)

        # What the bound gives up beyond the margin at the anchor.
        paid = prices * anchors
        unpaid = gradients + 2 * paid
        lost = _dots(unpaid - paid, anchors) + _dots(lengths(unpaid) + prices * reach, reach)
        spans = totals * reach.mean(axis=2, keepdims=True)
        lost += _dots(noise, abs(reading * slopes) + 2 * rewards * spans)
        losses = 1 + spare - (_dots(reading, h) + shift - lost) / margins
        radii = radii / losses.max(1, keepdims=True).clip(0.5, 2).astype(np.float32) ** _DAMPING
        place += _DAMPING * (gradients / (-2 * prices * reach) - place)
    prices = np.broadcast_to(prices, anchors.shape)
    return ClosedForms(tried.ravel().astype(float), anchors, prices, rewards, -reading * slopes)


def _dots(first: Columns, second: Columns) -> Columns:
    return np.asarray(np.einsum("...e,...e", first, second))[..., np.newaxis]


@dataclass(frozen=True, eq=False)
class _Parabolas:
    """A table of a curve's tangents, and of how far parabolas must bend to stay on each side."""

    tangents: Columns
    bends: Columns

    @staticmethod
    @lru_cache(maxsize=8)
    def of(curve: ir.Activation) -> _Parabolas:
        z = np.sinh(np.arange(-_ENTRIES, _ENTRIES + 1) / _DENSITY)
        h = curve_values(curve, z)
        slopes = np.gradient(h, z)
        runs = z[4::8, np.newaxis] - z[::8]
        gaps = (h[4::8, np.newaxis] - h[::8] - slopes[::8] * runs) / runs**2
        bends = [np.interp(z, z[::8], side.max(axis=0).clip(1e-9)) for side in (gaps, -gaps)]
        tangents = np.stack([slopes, h - slopes * z])
        return _Parabolas(tangents.astype(np.float32), np.concatenate(bends).astype(np.float32))

    def at(self, z: Columns, reading: Columns) -> tuple[Columns, Columns, Columns]:
        """The curve's value and slope, and the bend that keeps a parabola under reading × curve."""
        entries = np.rint(_DENSITY * np.arcsinh(z)).astype(np.intp) + _ENTRIES
        entries = entries.clip(0, 2 * _ENTRIES)
        slopes, intercepts = self.tangents.take(entries, axis=1)
        bends = self.bends[entries + (reading > 0) * (2 * _ENTRIES + 1)]
        return slopes * z + intercepts, slopes, abs(reading) * bends
