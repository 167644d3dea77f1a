"""Bounds on a final softmax, from bounds on the logits before it.

They use ln p_i = −ln Σ_j exp(y_j − y_i), which falls as each difference grows.
"""

from __future__ import annotations

import numpy as np

from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.network import ROUNDOFF, Floats
from newise.graph.noise import of_head
from newise.options import Method
from newise.proofs.methods import tightest

_MOST_JOINT_CLASSES = 32  # Beyond this, a row for every pair of classes costs too much.


def bound_head(engine: Engine, regions: Regions, method: Method) -> tuple[Floats, Floats]:
    classes = engine.network.output_size
    pairs = None
    if classes <= _MOST_JOINT_CLASSES:
        every_pair = np.indices((classes, classes)).reshape(2, -1).T
        pairs = np.broadcast_to(every_pair, (len(regions), classes * classes, 2))
    found = tightest(engine, regions, method, pairs, "output")
    lower, upper = np.empty_like(found.lower), np.empty_like(found.upper)
    with np.errstate(all="ignore"):
        for row, (low, high) in enumerate(zip(found.lower, found.upper, strict=True)):
            if pairs is None:
                lower[row], upper[row] = _against(low, high, np.inf), _against(high, low, -np.inf)
            else:
                lower[row], upper[row] = _from_differences(low, high, found.margins[row])
        # Each step of a sum, and exp below, is allowed 16 roundoffs of 1 + the result's size.
        error = 16 * (classes + 1) * ROUNDOFF
        lower = lower * (1 + error) - error
        upper = np.minimum(upper * (1 - error) + error, 0)
        if engine.network.head == "softmax":
            tiny = np.finfo(np.float64).tiny
            lower, upper = np.maximum(np.exp(lower) - tiny, 0), np.exp(upper) + tiny
        if engine.network.rounds:  # The noise has room for the rounding of these steps.
            relative, absolute, _ = of_head(classes)
            lower -= relative * abs(lower) + absolute
            upper += relative * abs(upper) + absolute
    return lower, upper


def _from_differences(low: Floats, high: Floats, margins: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest ln p_i, where `margins` bounds every y_i − y_j below."""
    least = np.nextafter(np.subtract.outer(low, high), -np.inf)
    least = np.maximum(least, margins.reshape(least.shape))
    np.fill_diagonal(least, 0)
    return -np.logaddexp.reduce(-least, axis=1), -np.logaddexp.reduce(least, axis=0)


def _against(own: Floats, rivals: Floats, outward: float) -> Floats:
    """Each ln p_i, where y_i is its entry of `own` and every other logit its entry of `rivals`.

    All classes share one sum, and each takes its own term out. That leaves at least half, except
    for the largest term, whose rivals are therefore summed again. For n classes what is left is
    within 3n + 17 roundoffs of itself, and the result within 3n + 17 ln n + 36 roundoffs of 1 + its
    size. From 7 classes on, that and a final exp are less than `bound_head` allows.
    """
    top = rivals.argmax()
    rest = np.delete(rivals, top)
    peaks, terms = np.full(len(own), rivals[top]), _shares_of_largest(rivals)
    sums = terms.sum() - terms
    peaks[top], sums[top] = rest.max(), _shares_of_largest(rest).sum()
    log_probabilities: Floats = -np.logaddexp(0, np.nextafter(peaks - own, outward) + np.log(sums))
    return log_probabilities


def _shares_of_largest(logits: Floats) -> Floats:
    """exp(y − max y), which is 1 at the largest even if that is infinite."""
    peak = logits.max()
    return np.where(logits == peak, 1, np.exp(logits - peak))
