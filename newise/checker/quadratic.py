"""Bounds that couple neurons. For a neuron h = f(z), its residual is r = h − slope × z.

An **anchor** gives any values in their ranges to the inputs and the neurons, and δ is a difference
from it. With u for the inputs and the residuals, a **form** says that for every anchor

    Σ reward × δz²  ≤  Σ price × δu² + allowance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.linalg import norm

from .basics import TINY, Floats, Indices, expect
from .domain import Domain
from .network import Linear, Neurons

MOST_ENTRIES = 2**27


@dataclass(frozen=True, eq=False)
class Forms:
    """Arrays have a line for each value, and all but the first two a column for each form."""

    layers: list[Neurons]
    free: Indices
    """The values of the inputs, and of those layers' neurons."""
    leaders: Indices
    slopes: Floats
    prices: Floats
    rewards: Floats
    allowances: Floats


def proved_forms(
    domain: Domain, depth: int, leaders: Indices, slopes: Floats, prices: Floats, rewards: Floats
) -> Forms:
    """These forms over the first `depth` layers, with positive rewards lowered until they hold."""
    network, layers = domain.network, domain.network.neurons[:depth]
    free = np.concatenate([np.r_[each] for each in (network.inputs, *(n.values for n in layers))])
    stop, inputs, count = domain.refresh(free[-1]), network.input_tensor.size, prices.shape[1]
    fits = slopes.shape == free[inputs:].shape and rewards.shape == (len(slopes), count)
    expect(fits and len(prices) == len(free) and count <= 64, "a form does not fit the model")
    blank = np.zeros(stop), np.zeros((stop, count)), np.zeros((stop, count)), np.zeros(count)
    forms = Forms(layers, free, leaders[[0, 0]], *blank)
    forms.slopes[free[inputs:]], forms.rewards[free[inputs:]] = slopes, rewards
    forms.prices[free] = np.maximum(prices, 2.0**-100)
    z_of = forms.leaders[0, :stop].copy()

    def straight(layer: Neurons, a: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
        """a·h = a·slope·z + a·r, and a stays in its place as the residual's coefficient."""
        yield z_of[layer.values], a * forms.slopes[layer.values, np.newaxis], a[:0]

    rewarded = np.flatnonzero(forms.rewards.any(axis=1))
    expect(len(rewarded) * stop <= MOST_ENTRIES, "a form is too large")
    rows = np.zeros((stop, len(rewarded)))
    rows[z_of[rewarded], np.arange(len(rewarded))] = 1
    # The error holds at a violation and at an anchor, so δz = Σ coefficient × δu within twice it.
    drift, span = 2 * domain.substitute(rows, straight)[1], 4 * domain.size[z_of[rewarded]]
    for form, reward in enumerate(forms.rewards[rewarded].T):
        roots = np.sqrt(forms.prices[free, form, np.newaxis])
        gains, losses = (
            rows[free][:, k] * np.sqrt(abs(reward[k])) / roots for k in (reward > 0, reward < 0)
        )
        excess = _excess(gains, losses, network.rounding)
        allowance = 2 * abs(reward) @ (drift * (2 * span + drift)) + TINY
        if np.isfinite(excess + allowance):
            forms.rewards[rewarded, form] = np.where(reward > 0, reward / excess, reward)
            forms.allowances[form] = allowance
        else:
            forms.rewards[:, form] = 0
    return forms


def _excess(gains: Floats, losses: Floats, rounding: float) -> float:
    """An E ≥ 1 for which ‖gainsᵀw‖² ≤ E (‖w‖² + ‖lossesᵀw‖²) for every w. LAPACK only proposes."""
    try:
        # For any mix, gainsᵀw is restᵀ applied to w and lossesᵀw together.
        mix = np.linalg.solve(losses.T @ losses + np.eye(losses.shape[1]), losses.T @ gains)
        rest = np.vstack([gains - losses @ mix, mix])
        gram, unit = rest.T @ rest, np.eye(gains.shape[1])
        level = float(np.linalg.eigvalsh(gram).max(initial=1) * (1 + 1e-7))
        factor = np.linalg.cholesky(level * unit - gram)
    except np.linalg.LinAlgError:
        return np.inf
    # factor × factorᵀ has no negative eigenvalue, so none of the gram's exceeds level + residual.
    residual = norm(factor @ factor.T + gram - level * unit)
    sizes = norm(rest) ** 2 + norm(factor) ** 2 + level * len(unit)
    largest = np.sqrt(level + 2 * residual + rounding * sizes)
    return float(
        (largest + rounding * (norm(gains) + norm(losses) * norm(mix))) ** 2 * (1 + rounding)
    )


def least_with_forms(
    domain: Domain, rows: Floats, given: Floats, coefficients: Floats, scales: Floats, pieces: int
) -> Floats:
    """Adds to each sum its `scales` of the forms, as left side less right, which only lowers it."""
    forms: Forms = domain.forms
    network, free, inputs = domain.network, forms.free, domain.network.inputs
    anchor, m = np.zeros((2, max(len(rows), len(forms.slopes)), rows.shape[1]))
    anchor[free] = np.clip(given, domain.lower[free, np.newaxis], domain.upper[free, np.newaxis])
    m[free[network.input_tensor.size :]], scales = coefficients, np.maximum(scales, 0)
    for layer in network.layers:
        if isinstance(layer, Linear) and layer.values.stop <= len(forms.slopes):
            for elements, sources, weights, _ in layer.blocks:
                shift = layer.bias[elements, np.newaxis]
                anchor[layer.values.start + elements] = weights @ anchor[sources] + shift

    def relax(layer: Neurons, a: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
        own = layer.values
        expect(layer in forms.layers, "a row reaches neurons that the forms leave out")
        z, knots, edges = _band(domain, layer, forms.leaders, pieces)
        slope, mine = forms.slopes[own, np.newaxis], m[own]
        reward, price = forms.rewards[own] @ scales, forms.prices[own] @ scales
        least, tallest = np.full(a.shape, np.inf), np.zeros((len(a), 1))
        farthest = np.zeros(a.shape)
        # The cost is concave in h, so it is least on an edge. Along a piece it is a parabola.
        for tilts, intercepts in edges:
            for at in range(tilts.shape[1]):
                ends = knots.T[at : at + 2, :, np.newaxis]
                rise, intercept = tilts[:, [at]] * ends, intercepts[:, [at]]
                h, dz = rise + intercept, ends - anchor[z]
                dr = h - anchor[own] - slope * dz
                start, end = a * h - mine * ends + reward * dz * dz - price * dr * dr
                bend = reward * (ends[1] - ends[0]) ** 2 - price * (dr[1] - dr[0]) ** 2
                over = np.maximum(bend - abs(end - start), 0)
                dip = np.where(over == 0, 0, over * (over / bend) / 4)
                least = np.minimum(least, np.minimum(start, end) - dip)
                farthest = np.maximum(farthest, abs(dr).max(axis=0))
                tallest = np.maximum(tallest, abs(rise).max(axis=0) + abs(intercept))
        wide = abs(knots).max(axis=1, keepdims=True) + abs(anchor[z])
        tall = tallest + abs(anchor[own])
        # Where a curve is straight its price may be huge, but δr is then next to nothing.
        terms = tall + abs(slope) * wide
        squares = price * terms * (farthest + network.rounding * terms)
        squares += abs(forms.rewards[own]) @ scales * wide**2
        yield z, mine, least - network.rounding * (abs(a) * tall + abs(mine) * wide + 4 * squares)

    padded = np.zeros_like(anchor)
    padded[: len(rows)] = rows
    total, error = domain.substitute(padded, relax)
    # About a centre, −price × (x − anchor)² is −price × (x − centre)² and a linear function.
    case, lower, upper = domain.case, domain.lower[inputs], domain.upper[inputs]
    centre = lower / 2 + upper / 2 if case.norm == np.inf else case.centre
    price, offset = forms.prices[inputs] @ scales, anchor[inputs] - centre[:, np.newaxis]
    squares = np.maximum(centre - lower, upper - centre) ** 2 @ price
    if case.norm < np.inf:
        squares = np.minimum(squares, case.radius * case.radius * price.max(axis=0))
    tilt = 2 * price * offset
    lost = centre @ tilt + (price * offset**2).sum(axis=0) + squares + forms.allowances @ scales
    sizes = 4 * (domain.size[inputs] + abs(centre)) ** 2 @ price + forms.allowances @ scales
    sizes += domain.size[inputs] @ abs(padded[inputs])
    total += domain.least(padded[inputs] + tilt) - lost - error - network.rounding * sizes
    return total


def _band(
    domain: Domain, layer: Neurons, leaders: Indices, pieces: int
) -> tuple[Indices, Floats, list[tuple[Floats, Floats]]]:
    """Each neuron's z, knots that divide its range, and a line below and above for each piece."""
    sides = layer.sides(np.arange(len(layer.windows)), leaders, domain.lower, domain.upper)
    z = sides[0][0]
    lower, upper = domain.lower[z, np.newaxis], domain.upper[z, np.newaxis]
    inner = [np.clip(curve.knots(lower, upper, pieces), lower, upper) for _, curve in sides]
    knots, edges = np.sort(np.hstack([lower, *inner, upper]), axis=1), []
    for sign, (_, curve) in ((np.ones(1), sides[0]), (-np.ones(1), sides[-1])):
        tilts = np.nan_to_num(np.diff(curve.value(knots)) / np.diff(knots), posinf=0, neginf=0)
        edges.append((tilts, sign * curve.least(sign, sign * tilts, knots[:, :-1], knots[:, 1:])))
    return z, knots, edges
