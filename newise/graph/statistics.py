"""Layers that scale values by a statistic of their own: normalisation and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from newise.graph.builder import Builder, Tensor
from newise.graph.compound import reduced
from newise.graph.network import Head, Network
from newise.graph.noise import of_head
from newise.graph.rounded import Constant
from newise.graph.window import Window

_FAR_BELOW = -(2.0**20)


def standardized(
    builder: Builder, x: Tensor, axes: Sequence[int], epsilon: float, centred: bool = True
) -> Tensor:
    """x / √(mean of x² + epsilon) over these axes, after taking off the mean if `centred`."""
    if centred:
        x = builder.add(x, _mean(builder, x, axes, sign=-1.0))
    variance = _mean(builder, builder.activation(x, "square"), axes, bias=epsilon)
    result = builder.multiply(x, builder.activation(builder.known(variance, epsilon), "rsqrt"))
    count = x.size // variance.size
    # The squares add up to at most the count. If the sum is zero, the others balance the largest.
    largest = math.nextafter(math.sqrt(count - centred), math.inf) if epsilon >= 0 else math.inf
    return builder.known(result, -largest, largest)


def log_softmax(
    builder: Builder, x: Tensor, axes: Sequence[int], allowed: ArrayLike = True
) -> Tensor:
    """Among the `allowed` elements, of which each row needs one. The others become zero.

    Taking any one number off a row changes nothing. Its largest element keeps exp from overflowing,
    and where that one dominates, leaves only the differences that matter to be relaxed.
    """
    kept = np.broadcast_to(np.asarray(allowed, bool), x.shape)

    def masked(y: Tensor) -> Tensor:
        return builder.index_map(y, np.where(kept, y.indices(), -1))

    # The peak passes over a masked element if that is far below one of its row that is kept.
    stand_in = np.where(kept, x.indices(), -1).max(tuple(axes), keepdims=True)
    rivals = builder.index_map(x, np.where(kept, x.indices(), stand_in))
    peak = reduced(builder, builder.scale(rivals, bias=_FAR_BELOW * ~kept), axes, builder.max_pool)
    x = builder.known(masked(_less(builder, x, peak)), most=0)
    total = reduced(builder, masked(builder.activation(x, "exp")), axes, builder.sum_pool)
    total = builder.known(total, least=1)  # That is the peak's own term.
    return builder.known(masked(_less(builder, x, builder.activation(total, "log"))), most=0)


def softmax(builder: Builder, x: Tensor, axes: Sequence[int], allowed: ArrayLike = True) -> Tensor:
    """As the exponential of `log_softmax`, which needs no product."""
    shares = builder.activation(log_softmax(builder, x, axes, allowed), "exp")
    return builder.index_map(shares, np.where(allowed, shares.indices(), -1))


def after_head(builder: Builder, logits: Tensor, head: Head | None) -> Tensor:
    if head is None:
        return logits
    outputs = (softmax if head == "softmax" else log_softmax)(builder, logits, [0])
    return builder.noisy(outputs, of_head(logits.size)) if builder.rounds else outputs


def with_head(network: Network) -> Network:
    """The same function, with any head written as layers."""
    if network.head is None:
        return network
    builder, logits = Builder.after(network)
    builder.name = network.head
    return builder.finish(after_head(builder, logits, network.head), replay=network.replay)


def _mean(
    builder: Builder, x: Tensor, axes: Sequence[int], sign: float = 1.0, bias: float = 0.0
) -> Tensor:
    """sign × the mean over these axes + bias, in one node."""

    def pool(rows: Tensor, window: Window) -> Tensor:
        weight = Constant.of(sign) / Constant.of(math.prod(window.kernel))
        filters = weight.broadcast_to((rows.shape[0], 1, *window.kernel))
        return builder.convolution(rows, filters, bias, window, rows.shape[0])

    return reduced(builder, x, axes, pool)


def _less(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    return builder.add(x, builder.scale(y, -1.0))
