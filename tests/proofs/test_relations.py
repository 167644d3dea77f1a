"""Claims about two networks or one network twice, ties, products and probabilities."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import softmax
from support.exact_programs import Program, applied, network_of, random_layers
from support.random_networks import Layers
from support.reference_forward import forward

from newise.engine.budget import Budget
from newise.graph.builder import Builder
from newise.graph.changes import difference
from newise.graph.compound import maximum, minimum
from newise.proofs.verify import decide
from newise.properties import Case, Condition, Property, Variable

ONE, ZERO = Fraction(1), Fraction(0)
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 301)] * 2), axis=-1).reshape(-1, 2)


def verdict(networks, *clauses, attack=True, visits=20_000):
    parts = networks if isinstance(networks, list) else [networks]
    size, outputs = sum(n.nodes[0].size for n in parts), sum(n.output_size for n in parts)
    unwanted = Property(size, outputs, (Case((-ONE,) * size, (ONE,) * size, clauses),))
    return decide(networks, unwanted, Budget(visits=visits), attack, {"threads": 1})


def status(networks, *clauses, **options):
    return verdict(networks, *clauses, **options).status


def above(level, strict=False, **terms):
    """Σ weight × variable ≥ level, for keywords such as y0=1 and x2=-1."""
    outputs, inputs = (
        tuple((int(name[1:]), -Fraction(w)) for name, w in terms.items() if name[0] == letter)
        for letter in "yx"
    )
    return Condition(outputs, -Fraction(level), inputs, strict)


def step(first, second, low=0, high=0):
    """The second input less the first is between these."""
    return tuple(
        above(s * end, **{f"x{second}": s, f"x{first}": -s}) for s, end in ((1, low), (-1, high))
    )


def tied(size, skip=()):
    return sum((step(at, size + at) for at in range(size) if at not in skip), ())


def joint(layout, first, second, curve="relu"):
    """Networks with the inputs of both and the outputs of both."""
    if layout == "two":
        one = network_of(first, curve)
        return [one, one if second is first else network_of(second, curve)]
    if layout == "blocks":
        pairs = zip(first, second, strict=True)
        return network_of([(block_diag(a, b), np.r_[c, d]) for (a, c), (b, d) in pairs], curve)
    builder = Builder((2 * first[0][0].shape[1],))
    halves = (builder.index_map(builder.input, at) for at in builder.input.indices().reshape(2, -1))
    outputs = [
        applied(builder, x, each, curve) for x, each in zip(halves, (first, second), strict=True)
    ]
    return builder.finish(builder.concat(outputs))


def copy_of(layers, kind, random):
    if kind == "pruned":
        return [(w * (abs(w) > 0.1), b) for w, b in layers]
    rounded = [(w.astype(np.float16).astype(float), b) for w, b in layers]
    if kind == "reordered":
        order = random.permutation(len(layers[0][1]))
        (w, b), (v, c) = rounded[:2]
        rounded[:2] = (w[order], b[order]), (v[:, order], c)
    return rounded


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rounded", "pruned", "reordered"])
@pytest.mark.parametrize("layout", ["two", "branches", "blocks"])
def test_a_gap_between_copies_matches_an_exact_program(layout, kind):
    random, program = np.random.default_rng(len(layout)), Program()
    first = random_layers(random, 5, 5, 3, 1)
    second, inputs = copy_of(first, kind, random), [program.variable(-1, 1) for _ in range(5)]
    [y], [z] = (program.outputs(inputs, each) for each in (first, second))
    gap, sign = max((program.largest({y: s, z: -s}), s) for s in (1, -1))
    both = joint(layout, first, second)
    for attack in (True, False):
        assert status(both, (*tied(5), above(0.8 * gap, y0=sign, y1=-sign)), attack=attack) == "sat"
    assert status(both, (*tied(5), above(2 * gap, y0=sign, y1=-sign))) == "unsat"


@pytest.mark.parametrize("curve", ["tanh", "sigmoid", "gelu", "relu"])
def test_the_error_shrinks_with_the_difference(curve):
    random = np.random.default_rng(0)
    first = random_layers(random, 40, 20, 20, 1)
    second = [(w * (1 + 1e-5 * random.normal(size=w.shape)), b) for w, b in first]
    clause = (*tied(40), above(0.02, y0=1, y1=-1))
    assert status(joint("two", first, second, curve), clause, visits=1) == "unsat"


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["two", "blocks"])
def test_a_small_step_of_one_input_matches_an_exact_program(layout):
    program, layers = Program(), random_layers(np.random.default_rng(3), 4, 6, 5, 1)
    inputs, moved = [program.variable(-1, 1) for _ in range(4)], program.variable(-1, 1)
    program.require({moved: 1, inputs[0]: -1}, -0.01, 0.01)
    [y], [z] = (program.outputs(each, layers) for each in (inputs, [moved, *inputs[1:]]))
    gap, near = program.largest({y: 1, z: -1}), (*tied(4, [0]), *step(0, 4, -0.01, 0.01))
    both = joint(layout, layers, layers)
    assert status(both, (*near, above(0.9 * gap, y0=1, y1=-1))) == "sat"
    assert status(both, (*near, above(1.5 * gap, y0=1, y1=-1))) == "unsat"


def gradients(network):
    ahead, behind = (
        [forward(network, GRID + s * e)[-1][:, 0] for e in np.eye(2)] for s in (1e-6, -1e-6)
    )
    return (np.array(ahead) - behind).T / 2e-6


@pytest.mark.slow
@pytest.mark.parametrize("curve", ["tanh", "relu", "silu"])
@pytest.mark.parametrize("layout", ["two", "branches", "blocks"])
def test_the_least_slope_matches_a_grid(layout, curve):
    """With a slope of zero this is monotonicity. Its sides are equal where the copies are."""
    layers = random_layers(np.random.default_rng(len(layout)), 2, 8, 6, 1)
    slopes, both = gradients(network_of(layers, curve))[:, 0], joint(layout, layers, layers, curve)
    for shift, expected in (-0.05, "unsat"), (0.05, "sat"):
        least = slopes.min() + shift * np.ptp(slopes)
        falls = above(0, True, y0=1, y1=-1, x2=least, x0=-least)
        assert status(both, (*tied(2, [0]), above(0, x2=1, x0=-1), falls)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("curve", ["tanh", "relu"])
@pytest.mark.parametrize("norm", ["inf", "1", "2"])
def test_a_lipschitz_constant_matches_a_grid(norm, curve):
    network = network_of(random_layers(np.random.default_rng(1), 2, 8, 6, 1), curve)
    steepest = np.linalg.norm(
        gradients(network), {"inf": 1, "1": np.inf, "2": 2}[norm], axis=1
    ).max()
    for factor, expected in (1.2, "unsat"), (0.9, "sat"):
        k = Fraction(factor * steepest)
        faces = (
            [(1, 0), (-1, 0), (0, 1), (0, -1)]
            if norm == "inf"
            else [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        )
        clause = tuple(
            above(0, True, y0=1, y1=-1, x0=a * k, x2=-a * k, x1=b * k, x3=-b * k) for a, b in faces
        )
        if norm == "2":
            sides = [(True, 0, 1, -ONE), (False, 0, 2, k * k), (False, 1, 3, k * k)]
            products = tuple(
                ((Variable(kind, i), Variable(kind, j)), weight * times)
                for kind, a, b, weight in sides
                for i, j, times in ((a, a, 1), (a, b, -2), (b, b, 1))
            )
            clause = (Condition((), ZERO, (), True, products),)
        assert status([network, network], clause, visits=100_000) == expected


FALLS = (above(0, x1=1, x0=-1), above(0, True, y0=1, y1=-1))


def test_weights_that_are_not_negative_make_a_network_monotone():
    network = Layers((1,), 0, non_negative=True).network("dense:9 relu dense:9 tanh dense:1 relu")
    assert status([network, network], FALLS, visits=1) == "unsat"


@pytest.mark.parametrize("trouble", ["jump", "gap", "undefined", "narrow"])
def test_a_derivative_proves_nothing_that_is_false(trouble):
    builder = Builder((1,))
    x = builder.input
    if trouble == "jump":
        y = difference(builder, x, builder.activation(x, "floor"))
    elif trouble == "gap":
        y = builder.scale(x, 1.0, builder.gap(1e-9))
    elif trouble == "undefined":
        y = builder.add(x, builder.activation(builder.constant(np.array([-1.0])), "log"))
    else:
        ramps = builder.activation(builder.dense(x, np.ones((2, 1)), [-0.3, -0.300001]), "relu")
        y = builder.add(x, builder.dense(ramps, [[-3.0, 3.0]]))
    network = builder.finish(y)
    assert status([network, network], FALLS, attack=False, visits=2000) != "unsat"


def test_one_place_on_the_way_serves_only_one_output():
    """From −1 to 1, x² stays and x³ − x too, yet at no point are both of their slopes small."""
    builder = Builder((1,))
    square, cube = (builder.activation(builder.input, kind) for kind in ("square", "cube"))
    network = builder.finish(builder.concat([square, difference(builder, cube, builder.input)]))
    flat = [
        above(0, True, **{f"y{at}": s, f"y{2 + at}": -s}, x1=0.1, x0=-0.1)
        for at in (0, 1)
        for s in (1, -1)
    ]
    assert status([network, network], tuple(flat)) == "sat"


def test_copies_with_equal_inputs_never_differ():
    network = Layers((3,), 0).network("dense:5 round batch_norm dense:1")
    assert status([network, network], (*tied(3), above(0, True, y0=1, y1=-1)), visits=1) == "unsat"
    assert status([network, network], (*tied(3), above(0, y0=1, y1=-1)), visits=20) != "unsat"


def test_exact_ends_refute_strict_comparisons():
    layers = Layers((2,), 0)
    builder, x = layers.builder, layers.chain(layers.builder.input, "dense:5 tanh dense:1")
    clipped = builder.finish(
        minimum(builder, maximum(builder, builder.scale(x, 99.0, 2.0), 0.5), 6.0)
    )
    ends = forward(clipped, GRID)[-1]
    assert (ends.min(), ends.max()) == (0.5, 6)
    for level, sign in (6, 1), (-0.5, -1):
        assert status(clipped, (above(level, True, y0=sign),), visits=1) == "unsat"
        assert status(clipped, (above(level, y0=sign),), visits=20) != "unsat"
        assert status(clipped, (above(level - 1e-9, True, y0=sign),), attack=False) != "unsat"


def test_comparisons_that_contradict_each_other_hold_nowhere():
    network = Layers((2,), 0).network("dense:3")
    layer = network.nodes[1].operation
    network = replace(
        network,
        nodes=(
            network.nodes[0],
            replace(network.nodes[1], operation=replace(layer, bias=np.zeros(3))),
        ),
    )
    cycle = [above(0, y0=1, y1=-1), above(0, y1=1, y2=-1), above(0, y2=2, y0=-2)]
    assert status(network, (*cycle[:2], replace(cycle[2], strict=True)), visits=1) == "unsat"
    assert status(network, tuple(cycle), visits=500) != "unsat"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_products_match_a_grid(seed):
    random, network = (
        np.random.default_rng(seed),
        Layers((2,), seed).network("dense:6 activation dense:2"),
    )
    names = [Variable(kind, at) for kind in (False, True) for at in (0, 1)]
    values = np.hstack([GRID, forward(network, GRID)[-1]])
    picks = {
        tuple(sorted(random.integers(4, size=random.integers(2, 4)).tolist())): random.normal()
        for _ in range(4)
    }
    total = sum(weight * values[:, pick].prod(axis=1) for pick, weight in picks.items())
    products = tuple((tuple(names[at] for at in pick), Fraction(w)) for pick, w in picks.items())
    for shift, expected in (-0.02, "unsat"), (0.02, "sat"):
        level = Fraction(total.min() + shift * np.ptp(total))
        assert status(network, (Condition((), level, products=products),)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("head", ["softmax", "log_softmax"])
@pytest.mark.parametrize("copies", [1, 2])
def test_probabilities_match_a_grid(head, copies):
    network = Layers((2,), 4).network("dense:6 tanh dense:4", head)
    outputs = softmax(forward(network, GRID)[-1], axis=1)
    outputs = outputs if head == "softmax" else np.log(outputs)
    last = 4 * copies - 1
    values = outputs[:, 3] + outputs[:, 0] / 2
    for shift, expected in (0.02, "unsat"), (-0.02, "sat"):
        wanted = above(values.max() + shift * np.ptp(values), **{f"y{last}": 1, "y0": 0.5})
        found = verdict([network] * copies, (*tied(2)[: 4 * (copies - 1)], wanted))
        assert found.status == expected
        assert found.witness is None or len(found.witness.outputs) == 4 * copies


@pytest.mark.parametrize(("shift", "expected"), [(0.02, "unsat"), (-0.02, "sat")])
def test_an_input_may_be_a_product_of_others(shift, expected):
    network = Layers((3,), 2).network("dense:6 tanh dense:1")
    inside = GRID[abs(3 * GRID.prod(axis=1)) <= 1]
    values = forward(network, np.column_stack([inside, 3 * inside.prod(axis=1)]))[-1]
    product = (Variable(False, 0), Variable(False, 1))
    equal = [Condition((), ZERO, ((2, s),), products=((product, -3 * s),)) for s in (ONE, -ONE)]
    found = verdict(network, (*equal, above(values.max() + shift * np.ptp(values), y0=1)))
    assert found.status == expected
    if found.witness:
        x, gain, scaled = found.witness.inputs
        assert scaled == 3 * x * gain
