"""PGD and Carlini-Wagner, as robustness studies run them: one altered input for each input."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.adversarial.budget import allowed_box, narrowest, rounded_into
from newise.adversarial.subject import Subject, generator, softmax
from newise.arithmetic import standard_arithmetic
from newise.decimals import DOWN
from newise.engine import checks
from newise.engine.classifier import ClassifierOptions
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Network

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_ITERATIONS = 10**6
_CLEAR_LEAD = 1e-4  # Of the logits' size, so that another runtime's rounding keeps the class.


@standard_arithmetic
def pgd(
    network: Network,
    inputs: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    eps: checks.Reals,
    step: float | None = None,
    iterations: int = 40,
    clip: Sequence[float] | None = None,
    seed: int = 0,
    progress: Callable[[], None] = lambda: None,
    **options: Unpack[ClassifierOptions],
) -> NDArray[Any]:
    """Points [count, *input_shape] of high cross-entropy, within `eps` in L∞ and within `clip`.

    From a random start, each iteration moves `step` (2.5 eps / iterations) along the gradient's
    sign. The best iterate is kept. `progress` is called once for each finished input.
    """
    model = Subject(network, inputs, labels, clip, options)
    radii = checks.radii(eps, len(model.rows), DOWN)[:, np.newaxis]
    iterations = checks.whole_number("iterations", iterations, 1, _MOST_ITERATIONS)
    step = None if step is None else _positive("step", step)
    random = generator(seed)

    def attack(block: slice) -> Floats:
        centres, truth = model.rows[block].astype(np.float64), model.labels[block]
        low, high = allowed_box(centres, radii[block], model.clip)
        stride = radii[block] * (2.5 / iterations) if step is None else step
        start = centres + radii[block] * random.uniform(-1, 1, centres.shape)
        points = start.clip(low, high)
        best, best_loss = points.copy(), np.full(len(points), -np.inf)
        fooled = np.zeros(len(points), bool)
        for remaining in range(iterations, -1, -1):
            logits = model.logits(points)
            rivals = _rivals_over_label(logits, truth)
            # The cross-entropy rises with this log of the odds, whose gradient does not vanish.
            loss, wrong = np.logaddexp.reduce(rivals, axis=1), logits.argmax(axis=1) != truth
            better = np.where(wrong == fooled, loss > best_loss, wrong)
            best[better], best_loss[better] = points[better], loss[better]
            fooled |= wrong
            if remaining:
                seeds = softmax(rivals)
                seeds[np.arange(len(seeds)), truth] = -1
                slope = model.engine.gradients(points, seeds)
                points += stride * ((slope > 0).view(np.int8) - (slope < 0).view(np.int8))
                np.minimum(np.maximum(points, low, out=points), high, out=points)
        return rounded_into(best, low, high)

    return _by_blocks(model, attack, progress)


@standard_arithmetic
def carlini_wagner(
    network: Network,
    inputs: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    eps: checks.Reals | None = None,
    constant: float = 10,
    rate: float = 0.1,
    iterations: int = 50,
    clip: Sequence[float] | None = None,
    progress: Callable[[], None] = lambda: None,
    **options: Unpack[ClassifierOptions],
) -> NDArray[Any]:
    """The misclassified points nearest in L2 that were found, and the input where none was.

    Adam lowers ‖change‖² + constant × max(the label's lead, 0), projected into `clip` and into
    `eps` in L∞. Its step starts at `rate` times half the allowed range and falls to zero.
    """
    model = Subject(network, inputs, labels, clip, options)
    count = len(model.rows)
    radii = np.full(count, np.inf) if eps is None else checks.radii(eps, count, DOWN)
    iterations = checks.whole_number("iterations", iterations, 1, _MOST_ITERATIONS)
    constant, rate = _positive("constant", constant), _positive("rate", rate)
    width = math.inf if model.clip is None else model.clip[1] - model.clip[0]
    reach = np.minimum(radii, width / 2)
    reach[np.isinf(reach)] = 1

    def attack(block: slice) -> Floats:
        centres, truth = model.rows[block].astype(np.float64), model.labels[block]
        low, high = allowed_box(centres, radii[block, np.newaxis], model.clip)
        points, each = rounded_into(centres, low, high), np.arange(len(centres))
        best = points.copy()
        nearest = np.where(model.predict(points) == truth, np.inf, 0)
        momentum, variance = np.zeros_like(points), np.zeros_like(points)
        for done in range(iterations + 1):
            logits, change = model.logits(points), points - centres
            rivals, distance = _rivals_over_label(logits, truth), np.square(change).sum(axis=1)
            wrong = rivals.max(axis=1) > _CLEAR_LEAD * np.abs(logits).max(axis=1)
            better = wrong & (distance < nearest)
            best[better], nearest[better] = points[better], distance[better]
            if done == iterations:
                break
            seeds, weight = np.zeros_like(logits), constant * ~wrong
            seeds[each, truth], seeds[each, rivals.argmax(axis=1)] = weight, -weight
            slope = 2 * change + np.nan_to_num(model.engine.gradients(points, seeds))
            momentum += 0.1 * (slope - momentum)
            variance += 0.001 * (slope * slope - variance)
            unbiased = math.sqrt(1 - 0.999 ** (done + 1)) / (1 - 0.9 ** (done + 1))
            stride = rate * (1 - done / iterations) * unbiased * reach[block, np.newaxis]
            points -= stride * momentum / (np.sqrt(variance) + 1e-12)
            points = rounded_into(points, low, high)
        return best

    return _by_blocks(model, attack, progress)


def _rivals_over_label(logits: Floats, labels: Indices) -> Floats:
    """Each logit less the label's, with −∞ for the label itself."""
    own = np.arange(len(logits)), labels
    leads: Floats = logits - logits[own][:, np.newaxis]
    leads[own] = -np.inf
    return leads


def _by_blocks(
    model: Subject, attack: Callable[[slice], Floats], progress: Callable[[], None]
) -> NDArray[Any]:
    parts = []
    for block in model.blocks():
        parts.append(narrowest(attack(block)))
        for _ in parts[-1]:
            progress()
    return model.shaped(np.concatenate(parts))


def _positive(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)
