"""Back-substitution with dense matrices in float64: slow, plain, and careless of rounding."""

from dataclasses import replace
from functools import cache

import numpy as np

from newise.graph import network as ir
from support.reference_forward import forward

DUAL = {"inf": 1, "2": 2, "1": np.inf}


def _sech_squared(z):
    return np.cosh(np.clip(z, -300, 300)) ** -2.0


# The odd part of each S-curve, and its derivative.
_CURVES = {
    "sigmoid": (lambda z: np.tanh(z / 2) / 2, lambda z: _sech_squared(z / 2) / 4),
    "tanh": (np.tanh, _sech_squared),
    "arctan": (np.arctan, lambda z: 1 / (1 + z * z)),
}
_CONVEX = {
    "elu": (lambda z: np.where(z > 0, z, np.expm1(-abs(z))), lambda z: np.exp(np.minimum(z, 0))),
    "softplus": (lambda z: np.logaddexp(0, z), lambda z: (1 + np.tanh(z / 2)) / 2),
}


def _bisect(is_left, low, high):
    for _ in range(45):
        middle = (low + high) / 2
        left = is_left(middle)
        low, high = np.where(left, middle, low), np.where(left, high, middle)
    return low


def _line_above_curve(rule, kind, low, high):
    f, df = _CURVES[kind]
    middle, wide = (low + high) / 2, high - low > 1e-9
    chord = np.where(wide, (f(high) - f(low)) / np.where(wide, high - low, 1), df(middle))
    concave_side = np.maximum(low, 0), np.maximum(high, 0)
    tangent = df(_bisect(lambda t: f(t) - f(low) < df(t) * (t - low), *concave_side))
    above = (high <= 0) | ((low < 0) & (df(high) >= chord))
    below = (low >= 0) | ((high > 0) & (df(low) >= chord))
    if_above, if_below, otherwise = {
        "newise": (chord, df(high), df(high)),
        "deepcert": (chord, chord, tangent),
        "verinet": (chord, df(middle), tangent),
        "robustverifier": (df(middle),) * 3,
    }[rule]
    slope = np.where(above, if_above, np.where(below, if_below, otherwise))
    touch = np.clip(_bisect(lambda t: df(t) > slope, *concave_side), low, high)
    return slope, np.max([f(z) - slope * z for z in (low, touch, high)], axis=0)


def activation_lines(rule, activation, low, high):
    """(slope, intercept) of the lower line and of the upper line."""
    if activation.kind in _CONVEX:
        f, df = _CONVEX[activation.kind]
        touch, wide = low if rule == "newise" else (low + high) / 2, high - low > 1e-9
        chord = np.where(wide, (f(high) - f(low)) / np.where(wide, high - low, 1), df(high))
        return (df(touch), f(touch) - df(touch) * touch), (chord, f(high) - chord * high)
    if activation.kind != "relu":
        level = 0.5 if activation.kind == "sigmoid" else 0
        upper_slope, above = _line_above_curve(rule, activation.kind, low, high)
        lower_slope, below = _line_above_curve(rule, activation.kind, -high, -low)
        return (lower_slope, level - below), (upper_slope, level + above)
    leak, unstable = activation.leak, (low < 0) & (high > 0)
    exact = np.where(low >= 0, 1, leak)
    chord = (high - leak * low) / np.where(unstable, high - low, 1)
    floor = np.where((high > -low) & (rule != "newise"), 1, leak)
    return (
        (np.where(unstable, floor, exact), np.zeros_like(low)),
        (np.where(unstable, chord, exact), np.where(unstable, high - chord * high, 0)),
    )


def _alone(network, node):
    """The function of a node with one operand."""
    source = replace(network.nodes[node.operands[0]], operation=ir.Input(), operands=())
    single = ir.Network((source, replace(node, operands=(0,))))
    return lambda points: forward(single, points)[-1]


@cache
def _matrix(network, node):
    """(matrix, bias) of a linear node; for max-pool, the 0/1 matrix of its windows."""
    size, apply = network.nodes[node.operands[0]].size, _alone(network, node)
    bias = apply(np.zeros(size))[0]
    return (apply(np.eye(size)) - bias).T, bias


def _pool_lines(windows, low, high):
    rows = np.arange(len(windows))
    below, above, shift = np.zeros(windows.shape), np.zeros(windows.shape), np.zeros(len(rows))
    below[rows, np.where(windows, low, -np.inf).argmax(axis=1)] = 1
    for row, window in enumerate(windows):
        *others, top = sorted(np.flatnonzero(window), key=high.__getitem__)
        start = max([low[top], *high[others]])
        slope = (high[top] - start) / (high[top] - low[top]) if start > low[top] else 1
        above[row, top], shift[row] = slope, start - slope * low[top]
    return (below, np.zeros(len(rows))), (above, shift)


class Reference:
    """The range of every node over one ball, cut by `limits` if its norm is L∞."""

    def __init__(self, network, method, centre, radius, norm="inf", limits=None):
        self.network, self.method, self.norm = network, method, norm
        if limits is not None:
            assert norm == "inf"
            low = np.maximum(centre - radius, limits[0])
            high = np.minimum(centre + radius, limits[1])
            centre, radius = (low + high) / 2, (high - low) / 2
        self.centre, self.radius = centre, radius
        self.ranges, self.lines = [(centre - radius, centre + radius)], {}
        for index in range(1, len(network.nodes)):
            self.ranges.append(self._range(index))

    def margins(self, pairs):
        identity = np.eye(self.network.output_size)
        return self._least(len(self.ranges) - 1, identity[pairs[:, 0]] - identity[pairs[:, 1]])

    def _range(self, index):
        node = self.network.nodes[index]
        operation, (low, high) = node.operation, self.ranges[node.operands[0]]
        if isinstance(operation, ir.Activation | ir.MaxPool):
            if self.method != "ibp":
                self.lines[index] = self._relax(node, low, high)
            points = [low, high, np.clip(0, low, high)]
            values = _alone(self.network, node)(points)
            return values.min(axis=0), values.max(axis=0)
        if not self._substitutes(node):
            return self._interval(node)
        identity = np.eye(node.size)
        low, high = self._least(index, identity), -self._least(index, -identity)
        readers = [each.operation for each in self.network.nodes if index in each.operands]
        if readers == [ir.Activation("relu")]:  # One that intervals show to be off stays off.
            ceiling = self._interval(node)[1]
            high = np.where(ceiling <= 0, np.minimum(high, ceiling), high)
        return low, high

    def _interval(self, node):
        operation, (low, high) = node.operation, self.ranges[node.operands[0]]
        if isinstance(operation, ir.Add):
            other_low, other_high = self.ranges[node.operands[1]]
            return low + other_low, high + other_high
        matrix, bias = _matrix(self.network, node)
        middle, spread = matrix @ (low + high) / 2 + bias, abs(matrix) @ (high - low) / 2
        return middle - spread, middle + spread

    def _substitutes(self, node):
        if self.method != "ibp":
            return isinstance(node.operation, ir.Dense | ir.Convolution | ir.Add)
        source = self.network.nodes[node.operands[0]]
        while isinstance(source.operation, ir.Scale | ir.IndexMap):
            source = self.network.nodes[source.operands[0]]
        return isinstance(node.operation, ir.Dense | ir.Convolution) and not source.operands

    def _relax(self, node, low, high):
        if isinstance(node.operation, ir.MaxPool):
            return _pool_lines(_matrix(self.network, node)[0] > 0, low, high)
        lines = activation_lines(self.method, node.operation, low, high)
        return [(np.diag(slope), intercept) for slope, intercept in lines]

    def _least(self, start, rows):
        """Lower bounds of rows · (the node `start`)."""
        pending, total = {start: rows}, np.zeros(len(rows))
        while pending and (index := max(pending)):
            rows, node = pending.pop(index), self.network.nodes[index]
            positive, negative = np.maximum(rows, 0), np.minimum(rows, 0)
            if index in self.lines:
                (below, low), (above, high) = self.lines[index]
                total += positive @ low + negative @ high
                rows = positive @ below + negative @ above
            elif isinstance(node.operation, ir.Activation | ir.MaxPool):
                low, high = self.ranges[index]
                total += positive @ low + negative @ high
                continue
            elif not isinstance(node.operation, ir.Add):
                matrix, bias = _matrix(self.network, node)
                total += rows @ bias
                rows = rows @ matrix
            for operand in node.operands:
                pending[operand] = pending.get(operand, 0) + rows
        if pending:
            spread = np.linalg.norm(pending[0] * self.radius, DUAL[self.norm], axis=1)
            total += pending[0] @ self.centre - spread
        return total
