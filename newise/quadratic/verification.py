"""Turns what a search proposes into proofs. Nothing that is passed to it is trusted.

docs/internals/soundness.md has the argument. δ is the difference between the network's values at
an input and any **anchor**. A **form** is the inequality

    Σ reward × δz²  ≤  Σ price × δu² + allowance,

where u lists the inputs and each neuron's residual h − slope × z.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.linalg import norm

from newise.engine import sites
from newise.graph.network import Floats, Indices
from newise.quadratic.layers import sum_error
from newise.quadratic.relaxation import Columns, Relaxation, Rows
from newise.quadratic.team import checkpoint

# With sizes and multipliers below this, nothing overflows, and all underflow adds up to less than
# the other.
_LARGEST, _UNDERFLOW = 2.0**100, 2.0**-300


@dataclass(frozen=True, eq=False)
class Forms:
    """A column for each form. All have the same slopes, and a line for each value."""

    slopes: Floats
    prices: Floats
    rewards: Floats
    allowances: Floats

    @staticmethod
    def beside(forms: Sequence[Forms]) -> Forms:
        """Of one relaxation."""
        if not all(np.array_equal(forms[0].slopes, each.slopes) for each in forms):
            raise ValueError("forms with different slopes cannot be added")
        columns = ((each.prices, each.rewards, each.allowances) for each in forms)
        return Forms(forms[0].slopes, *map(np.hstack, zip(*columns, strict=True)))

    def joined(self, later: Forms) -> Forms:
        """`later` is about the same relaxation, with more layers."""
        more = (0, len(later.slopes) - len(self.slopes)), (0, 0)
        slopes = np.append(self.slopes, later.slopes[len(self.slopes) :])
        longer = Forms(
            slopes, np.pad(self.prices, more), np.pad(self.rewards, more), self.allowances
        )
        return Forms.beside([longer, later])


@dataclass(frozen=True, eq=False)
class Multipliers:
    """For each row: an anchor, a multiplier of each neuron's input, and a scale for each form."""

    anchor: Columns
    inputs: Columns
    scales: Columns


def proved_form(
    relaxation: Relaxation,
    slopes: Floats,
    prices: Floats,
    rewards: Floats,
    witness: Floats | None = None,
) -> Forms:
    """This form, with its positive rewards lowered until it holds. At worst it has none.

    With a `witness`, any positive number for each neuron, nothing is factorised.
    """
    slopes, rewards = _tame(slopes), _tame(rewards, -_LARGEST if witness is None else 0)
    prices = _tame(prices, 1 / _LARGEST)
    rewards[relaxation.inputs] = rewards[abs(rewards) < 1 / _LARGEST] = 0
    spans, slop = _spans_and_slop(relaxation)
    try:
        if witness is None:
            excess, drift = _by_factorising(relaxation, slopes, prices, rewards, slop)
        else:
            excess, drift = _by_schur_test(relaxation, slopes, prices, rewards, slop, witness)
    except np.linalg.LinAlgError:
        excess, drift = np.inf, slop
    # The linear model gives each δz only to within its drift.
    allowance = float(abs(rewards) @ (drift * (2 * spans + drift))) * (1 + _rounding(relaxation))
    if np.isfinite(excess) and np.isfinite(allowance):
        rewards[rewards > 0] /= max(excess, 1) * (1 + sum_error(0))
    else:
        rewards[:] = allowance = 0
    return Forms(slopes, prices[:, np.newaxis], rewards[:, np.newaxis], np.array([allowance]))


def least_values(relaxation: Relaxation, rows: Rows, forms: Forms, found: Multipliers) -> Floats:
    """A lower bound on each row over the region, given that the forms hold."""
    reach, inputs, ball = relaxation.reach, relaxation.inputs, relaxation.ball
    anchor = np.clip(_tame(found.anchor), -reach[:, np.newaxis], reach[:, np.newaxis])
    multipliers, scales = _tame(found.inputs), _tame(found.scales, 0)
    outputs = rows.coefficients(len(relaxation), np.float64)

    # Each row, less its forms, is split into a cost for each neuron and one for the inputs.
    total = np.einsum("vr,vr->r", outputs, anchor) + rows.shift - forms.allowances @ scales
    for layer in reversed(relaxation.layers):
        own = layer.values
        total += sites().least_costs(
            bands=layer.bands,
            slope=forms.slopes[own],
            z=layer.inputs.times(anchor) + layer.inputs.shift[:, np.newaxis],
            h=anchor[own],
            output=outputs[own],
            input=multipliers[own],
            reward=forms.rewards[own] @ scales,
            price=forms.prices[own] @ scales,
        )
        outputs[layer.inputs.reads] -= layer.inputs.back(multipliers[own])
    prices, start = forms.prices[inputs] @ scales, anchor[inputs]
    worst = ball.most(-outputs[inputs] - 2 * prices * start) + ball.most_squares(prices)
    total -= worst + np.einsum("ir,ir->r", outputs[inputs] + prices * start, start)

    rounding, (spans, slop) = _rounding(relaxation), _spans_and_slop(relaxation)
    squares = spans**2 @ abs(forms.rewards) + forms.allowances
    squares += (2 * reach + abs(forms.slopes) * spans) ** 2 @ forms.prices
    error = rows.noise + slop @ abs(multipliers) + rounding * (rows.span + squares @ scales + worst)
    bounds = np.nextafter(total - (error + _UNDERFLOW), -np.inf)
    largest = np.max([spans.max(), reach.max(), ball.radius])
    in_range = (largest <= _LARGEST) & (abs(outputs).max(axis=0) <= _LARGEST**3)
    return np.where(in_range & np.isfinite(bounds), bounds, -np.inf)


def _by_factorising(
    relaxation: Relaxation, slopes: Floats, prices: Floats, rewards: Floats, slop: Floats
) -> tuple[float, Floats]:
    """A factor by which the positive rewards are too large at most, and each neuron's drift."""
    rounding, drift = _rounding(relaxation), np.zeros(len(relaxation))

    def substituted(chosen: Indices) -> Floats:
        """√|reward| × δz for each chosen neuron, as a column of coefficients of √price × δu."""
        roots, free = np.sqrt(abs(rewards[chosen])), np.zeros((len(relaxation), len(chosen)))
        for layer in reversed(relaxation.layers):
            own = layer.values
            first, later = np.searchsorted(chosen, [own.start, own.stop])
            coefficients = slopes[own, np.newaxis] * free[own, first:]
            coefficients[chosen[first:later] - own.start, range(later - first)] = roots[first:later]
            free[layer.inputs.reads, first:] += layer.inputs.back(coefficients)
            drift[chosen[first:]] += (slop[own] @ abs(coefficients) + _UNDERFLOW) / roots[first:]
        free /= np.sqrt(prices)[:, np.newaxis]
        return free

    # The form says ‖gainsᵀu‖² ≤ ‖u‖² + ‖lossesᵀu‖². For any `mix`, gainsᵀu is restᵀ(u, lossesᵀu),
    # so it is enough that `rest` has a norm of at most 1.
    gains = substituted(np.flatnonzero(rewards > 0))
    rest, error = gains, rounding * norm(gains)
    if (rewards < 0).any():
        losses = substituted(np.flatnonzero(rewards < 0))
        inner = losses.T @ losses + np.eye(losses.shape[1])
        checkpoint()
        mix = np.linalg.solve(inner, losses.T @ gains)
        checkpoint()
        rest = np.vstack([gains - losses @ mix, mix])
        error = rounding * (norm(gains) + norm(losses) * norm(mix))
    return float((_norm_above(rest, rounding) + error) ** 2 * (1 + rounding)), drift


def _norm_above(matrix: Floats, rounding: float) -> float:
    """At least the largest singular value. LAPACK only proposes a level and a factor."""
    gram, unit = matrix.T @ matrix, np.eye(matrix.shape[1])
    checkpoint()
    try:
        level = 1 - 1e-6
        factor = np.linalg.cholesky(level * unit - gram)
    except np.linalg.LinAlgError:
        level = np.linalg.eigvalsh(gram)[-1] * (1 + 1e-6)
        factor = np.linalg.cholesky(level * unit - gram)
    checkpoint()
    # factor × factorᵀ is positive semidefinite, whatever the factor is.
    residual = norm(factor @ factor.T + gram - level * unit)
    sizes = norm(matrix) ** 2 + norm(factor) ** 2 + abs(level) * len(unit) + residual
    return float(np.sqrt(level + 2 * residual + rounding * sizes))


def _by_schur_test(
    relaxation: Relaxation,
    slopes: Floats,
    prices: Floats,
    rewards: Floats,
    slop: Floats,
    witness: Floats,
) -> tuple[float, Floats]:
    """As `_by_factorising`, with every weight and slope replaced by its size.

    No eigenvalue of a non-negative matrix exceeds the most by which it raises an entry of a
    positive vector. The rewards' roots are taken into the witness.
    """
    unsigned, slopes, witness = relaxation.unsigned, abs(slopes), _tame(witness, 1 / _LARGEST)
    free = unsigned.backward(slopes, (rewards * witness + _UNDERFLOW)[:, np.newaxis])[:, 0]
    sources = np.stack([(free + _UNDERFLOW) / prices, slopes * slop], axis=1) + _UNDERFLOW
    raised, drift = (unsigned.forward(slopes, sources) + _UNDERFLOW).T
    excess = np.max(raised / witness, where=rewards > 0, initial=0)
    return float(excess * np.exp(len(relaxation.layers) * _rounding(relaxation))), 2 * (
        drift + slop
    )


def _spans_and_slop(relaxation: Relaxation) -> tuple[Floats, Floats]:
    """For each neuron, the most that |δz| can be, and the error of one product with its weights."""
    spans, noise = np.zeros((2, len(relaxation)))
    for layer in relaxation.layers:
        spans[layer.values], noise[layer.values] = layer.inputs.span, layer.inputs.noise
    return spans, noise + _rounding(relaxation) * spans


def _rounding(relaxation: Relaxation) -> float:
    """No sum is longer than twice the values, and no size is charged for over sixteen sums."""
    return 16 * sum_error(2 * len(relaxation))


def _tame(numbers: Columns, least: float = -_LARGEST) -> Floats:
    """A float64 copy within limits, with no NaN."""
    return np.where(np.isnan(numbers), 0, numbers).astype(np.float64).clip(least, _LARGEST)
