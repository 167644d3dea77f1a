"""Derivatives, twins, equal values and exact ranges, against plain evaluation."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.exact_programs import applied, random_layers
from support.random_networks import ACTIVATIONS, BENDING, GRAPHS, PARTIAL, Layers, graph, regions
from support.reference_forward import forward

import newise
from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.builder import Builder
from newise.graph.changes import derivative, difference, has_slope
from newise.graph.exact_ranges import exact_ranges
from newise.graph.network import Activation, Affine, MaxPool, Multiply
from newise.graph.rounded import Constant
from newise.graph.sameness import moved_by, output_values
from newise.graph.twins import Twin, both_ways

CONTINUOUS = [name for name in GRAPHS if name != "steps"]


def derivative_of(network):
    size = network.nodes[0].size
    builder = Builder((2 * size,))
    x, direction = (
        builder.index_map(builder.input, at) for at in np.arange(2 * size).reshape(2, -1)
    )
    return builder.finish(derivative(builder, network, x, direction, range(len(network.nodes))))


def quotients(network, points, directions, step=1e-6):
    ahead, behind = (forward(network, points + way * directions)[-1] for way in (step, -step))
    return (ahead - behind) / (2 * step)


@pytest.mark.parametrize("curve", [*ACTIVATIONS, *BENDING, *PARTIAL])
def test_each_curves_slope_is_its_difference_quotient(curve):
    network = Layers((1,), 0).network(curve)
    points = np.linspace(0.2 if curve in PARTIAL else -5.03, 5, 50)[:, np.newaxis]
    [slopes] = forward(derivative_of(network), np.hstack([points, np.ones_like(points)]))[-1:]
    assert slopes == pytest.approx(quotients(network, points, 1), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_bounds_on_a_derivative_hold_difference_quotients(name):
    network, random = graph(name), np.random.default_rng(0)
    points, directions = random.uniform(size=(2, 3, network.nodes[0].size))
    lower, upper = newise.bounds(
        derivative_of(network),
        np.hstack([points, directions]),
        eps=2e-6,
        method="verinet",
        precision="float64",
    )
    measured = quotients(network, points, directions)
    slack = 1e-6 * (1 + abs(measured))
    assert ((lower - slack <= measured) & (measured <= upper + slack)).all()


def altered(network, share):
    random = np.random.default_rng(1)

    def change(node):
        if not isinstance(layer := node.operation, Affine):
            return node
        weight = layer.weight * (1 + share * random.uniform(-1, 1, layer.weight.shape))
        return replace(node, operation=replace(layer, weight=weight))

    return replace(network, nodes=tuple(map(change, network.nodes)))


def gap_network(first, second):
    builder = Builder(first.input_shape)
    outputs = (builder.apply(each, builder.input) for each in (first, second))
    return builder.finish(difference(builder, *outputs))


def arbitrary_twins(network, kind):
    """Each non-linear node of the second half follows the first's, wholly or by random elements."""
    random = np.random.default_rng(2)
    sites = [
        at
        for at, node in enumerate(network.nodes)
        if isinstance(node.operation, Activation | MaxPool | Multiply) and has_slope(node)
    ]
    twins = {}
    for first, second in zip(sites, sites[len(sites) // 2 :], strict=False):
        node = network.nodes[second]
        twins[second] = Twin(first)
        if kind != "whole" and isinstance(node.operation, Activation) and node.size > 1:
            partners = random.integers(-1, node.size // 2, node.size)
            partners[-1] = 0
            if kind == "own":
                partners[: node.size // 2] = -1
            twins[second] = Twin(second if kind == "own" else first, partners)
    return twins


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["whole", "random", "own"])
@pytest.mark.parametrize("name", GRAPHS)
def test_any_twins_enclose_the_network(name, kind):
    network = gap_network(graph(name), altered(graph(name), 0.2))
    boxes, random = regions(network, "box"), np.random.default_rng(3)
    engine = Engine(both_ways(network, arbitrary_twins(network, kind)), "float64")
    found = engine.bound(boxes, "verinet", ranges="output")
    for row, (low, high) in enumerate(zip(*boxes.limits, strict=True)):
        shares = np.vstack(
            [random.uniform(size=(40, len(low))), random.integers(2, size=(40, len(low)))]
        )
        values = np.tile(forward(network, low + shares * (high - low))[-1], 2)
        slack = 1e-12 * (1 + abs(values))
        assert ((found.lower[row] - slack <= values) & (values <= found.upper[row] + slack)).all()


def test_only_exact_copies_have_equal_values():
    random = np.random.default_rng(0)
    layers = random_layers(random, 3, 5, 4, 1)
    blocks = [(np.kron(np.eye(2), weight), np.tile(bias, 2)) for weight, bias in layers]

    def values(layers, sources):
        builder = Builder((6,))
        network = builder.finish(applied(builder, builder.input, layers, "tanh"))
        assert list(moved_by(network, np.arange(6) >= 3)[-1]) == [False, True]
        return output_values(network, np.array(sources))

    first, second = values(blocks, [0, 1, 2, 0, 1, 2])
    assert first == second
    assert len(set(values(blocks, [0, 1, 2, 0, 1, 5]))) == 2
    blocks[1][0][5, 7] = np.nextafter(blocks[1][0][5, 7], 9)
    assert len(set(values(blocks, [0, 1, 2, 0, 1, 2]))) == 2


@pytest.mark.parametrize("name", GRAPHS)
def test_a_network_less_itself_is_exactly_zero(name):
    network, sources = graph(name), np.arange(graph(name).nodes[0].size)
    assert not any(factor for factor, _ in output_values(gap_network(network, network), sources))
    other = gap_network(network, altered(network, 1e-9))
    differs = forward(other, np.random.default_rng(0).uniform(size=(4, len(sources))))[-1].any(
        axis=0
    )
    assert all(
        factor
        for (factor, _), is_other in zip(output_values(other, sources), differs, strict=True)
        if is_other
    )


def test_constants_that_were_only_rounded_alike_are_not_equal():
    def scaled(ratio):
        builder = Builder((1,))
        return builder.finish(builder.scale(builder.input, Constant.nearest_to([ratio])))

    third = Fraction(1, 3)
    [(factor, _)] = output_values(
        gap_network(scaled(third), scaled(third + Fraction(1, 10**30))), np.arange(1)
    )
    assert factor


@pytest.mark.parametrize("name", GRAPHS)
def test_exact_ranges_hold_every_nodes_samples(name):
    network, random = graph(name), np.random.default_rng(0)
    low, high = (end[1] for end in regions(network, "box").limits)
    found = Engine(network).bound(Regions.boxes(low[None], high[None]), "ibp", ranges="every_node")
    values = forward(network, random.uniform(low, high, (50, len(low))))
    for count in range(2, len(network.nodes) + 1):
        first = replace(network, nodes=network.nodes[:count])
        lower, upper = exact_ranges(first, (low, high), (found.lower[0], found.upper[0]))
        assert ((lower - 1e-12 <= values[count - 1]) & (values[count - 1] <= upper + 1e-12)).all()
