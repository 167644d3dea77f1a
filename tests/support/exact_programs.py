"""The true extremes of small ReLU networks, from a mixed-integer program that HiGHS solves."""

from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from newise.graph.builder import Builder

_BIG = 50  # above any neuron's size in these tests


def random_layers(random, *sizes):
    pairs = pairwise(sizes)
    return [(random.normal(size=(b, a)) / a**0.5, random.normal(size=b) / 3) for a, b in pairs]


def applied(builder, x, layers, curve="relu"):
    for weight, bias in layers[:-1]:
        x = builder.activation(builder.dense(x, weight, bias), curve)
    return builder.dense(x, *layers[-1])


def network_of(layers, curve="relu"):
    builder = Builder((layers[0][0].shape[1],))
    return builder.finish(applied(builder, builder.input, layers, curve))


class Program:
    """Variables are numbers, and a sum is a dict of their coefficients."""

    def __init__(self):
        self._ranges, self._rows = [], []

    def variable(self, low, high, whole=False):
        self._ranges.append((float(low), float(high), whole))
        return len(self._ranges) - 1

    def require(self, terms, low=-np.inf, high=np.inf):
        self._rows.append((terms, float(low), float(high)))

    def one_of(self, inputs, alternatives):
        """Each alternative has a (low, high) for each of the inputs."""
        chosen = [self.variable(0, 1, whole=True) for _ in alternatives]
        self.require(dict.fromkeys(chosen, 1), 1, 1)
        for at, ranges in zip(inputs, zip(*alternatives, strict=True), strict=True):
            lows, highs = (
                {s: -r[end] for s, r in zip(chosen, ranges, strict=True)} for end in (0, 1)
            )
            self.require({at: 1, **lows}, low=0)
            self.require({at: 1, **highs}, high=0)

    def outputs(self, inputs, layers):
        for depth, (weight, bias) in enumerate(layers):
            sums = [self.variable(-_BIG, _BIG) for _ in bias]
            for z, row, shift in zip(sums, weight, bias, strict=True):
                self.require({z: 1, **dict(zip(inputs, -row, strict=True))}, shift, shift)
            inputs = list(map(self._relu, sums)) if depth < len(layers) - 1 else sums
        return inputs

    def largest(self, goal):
        def dense(terms):
            row = np.zeros(len(self._ranges))
            row[list(terms)] = [float(weight) for weight in terms.values()]
            return row

        rows, lows, highs = zip(*self._rows, strict=True)
        lower, upper, whole = np.transpose(self._ranges)
        constraints = LinearConstraint(list(map(dense, rows)), lows, highs)
        found = milp(
            -dense(goal), integrality=whole, bounds=Bounds(lower, upper), constraints=constraints
        )
        return -found.fun if found.status == 0 else -np.inf

    def _relu(self, z):
        h, is_on = self.variable(0, _BIG), self.variable(0, 1, whole=True)
        self.require({h: 1, z: -1}, low=0)
        self.require({h: 1, is_on: -_BIG}, high=0)
        self.require({h: 1, z: -1, is_on: _BIG}, high=_BIG)
        return h
