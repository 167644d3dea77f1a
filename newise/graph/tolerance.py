"""Turns "each output stays near a value" into a claim about classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from newise.graph import statistics
from newise.graph.builder import Builder
from newise.graph.network import Floats, Indices, Network
from newise.graph.rounded import Constant


def excesses(network: Network, point: Floats, value: Constant, tolerances: Floats) -> Network:
    """The network in which class 0 wins while each output is within its tolerance of `value`.

    Class 0 scores zero, and each other class by how much an output is too high or too low.
    `value` encloses the outputs at the flat `point`, after any head.
    """
    builder, y = Builder.after(statistics.with_head(network))
    builder.name = "tolerance"
    outputs = output_of_class(tolerances)
    signs = np.r_[0, np.resize([1.0, -1.0], len(outputs) - 1)]
    allowed = np.r_[0, tolerances[outputs[1:]]]
    centre = value.rearranged(lambda array: array[outputs])
    shift = -centre * Constant.of(signs) - Constant.beside(allowed)
    scored = builder.finish(builder.scale(builder.index_map(y, outputs), signs, shift))
    if (original := network.replay) is None:
        return scored

    def replay(inputs: Floats) -> Floats:
        # The runtime is compared with itself, as a user who checks the point would.
        values = original(np.concatenate([point.reshape(1, *inputs.shape[1:]), inputs]))
        with np.errstate(invalid="ignore"):
            changes = values[1:].astype(np.float64) - values[0]
            scores: Floats = np.where(signs, signs * changes[:, outputs], 0) - allowed
        return scores

    return replace(scored, replay=replay, half_inputs=network.half_inputs)


def output_of_class(tolerances: Floats) -> Indices:
    """−1 for class 0. An output with an infinite tolerance has no classes."""
    return np.append(-1, np.flatnonzero(np.isfinite(tolerances)).repeat(2))
