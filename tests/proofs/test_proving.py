"""`prove` agrees with brute force on small networks, and with onnxruntime on the bundled pump."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import onnxruntime
import pytest
from support.claims import EXAMPLES
from support.paths import MODELS
from support.random_networks import Layers
from support.reference_forward import forward

import newise
from newise.engine.budget import Budget
from newise.graph.builder import Builder
from newise.graph.window import Window
from newise.proofs.verify import decide

LOWER, UPPER = np.array([600, 80, 5, 0.125]), np.array([3000, 300, 90, 1])
PUMP, PRUNED = (newise.load(MODELS / f"{name}.onnx") for name in ("pump", "pump_pruned"))
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 201)] * 2, indexing="ij"), axis=-1)
LIMIT = 300  # Seconds. It only keeps a fault from hanging the tests.
each_seed = pytest.mark.parametrize("seed", range(3))


def small(seed, inputs=2, outputs=1):
    return Layers((inputs,), seed).network(f"dense:6 tanh dense:5 sigmoid dense:{outputs}")


def run(network, points):
    outputs = forward(network, points.reshape(-1, points.shape[-1]))[-1]
    return outputs.reshape(*points.shape[:-1], -1)


def assert_turns_at(claim, threshold, room, given=None):
    """`claim` is a function of a limit, and brute force says that it holds above `threshold`."""
    assert newise.prove(claim(threshold + room), given=given, timeout=LIMIT).status == "holds"
    false_claim = claim(threshold - room)
    result = newise.prove(false_claim, given=given, timeout=LIMIT)
    assert result.status == "violated"
    assert not result.value(false_claim).all()
    assert given is None or result.value(given).all()
    return result


@each_seed
def test_a_gap_between_two_networks_under_a_constraint(seed):
    one, other, x = small(seed), small(seed + 10), newise.variables([-1, -1], 1)
    gaps = abs(run(one, GRID) - run(other, GRID))[GRID @ [1, 2] <= 0.501]
    assert_turns_at(
        lambda most: abs(one(x) - other(x)) <= most, gaps.max(), 0.01, x @ [1, 2] <= 0.5
    )


@each_seed
def test_monotonicity_once_a_slope_is_added(seed):
    network, x, step = small(seed), newise.variables([-1, -1], 1), newise.variables(0, np.inf)
    moved, slopes = x + step * np.array([1, 0]), np.diff(run(network, GRID), axis=0) * 100

    def claim(slope):
        return network(moved) + slope * step >= network(x)

    assert_turns_at(claim, -slopes.min(), 0.02, moved <= 1)


@each_seed
@pytest.mark.parametrize(("norm", "dual"), [(np.inf, 1), (1, np.inf), (2, 2)])
def test_a_lipschitz_constant_is_the_steepest_slope(seed, norm, dual):
    network, (x, y) = small(seed), newise.variables(-1, 1, shape=(2, 2))
    slopes = np.linalg.norm(np.gradient(run(network, GRID)[..., 0], 0.01), dual, axis=0)
    change = network(x) - network(y)

    def claim(constant):
        if norm == 2:
            return change**2 <= constant**2 * ((x - y) ** 2).sum()
        return abs(change) <= constant * np.linalg.norm(x - y, norm)

    assert_turns_at(claim, slopes.max(), slopes.max() / 5)


@each_seed
def test_whole_numbers_and_categories(seed):
    network = small(seed, inputs=7, outputs=3)
    x = newise.variables(0, [4, *[1] * 6], whole=[0], one_hot=[[1, 2, 3], [4, 5, 6]])
    points = [[n, *a, *b] for n, a, b in product(range(5), np.eye(3), np.eye(3))]
    spread = np.ptp(run(network, np.array(points)), axis=1).max()
    outputs = network(x)
    result = assert_turns_at(lambda most: outputs.max() - outputs.min() <= most, spread, 1e-3)
    assert result.value(x).tolist() in points


@each_seed
def test_variables_that_no_input_determines(seed):
    network, t = small(seed, inputs=5), newise.variables([-1, -1], 1)
    directions = np.random.default_rng(seed).normal(size=(2, 5))
    highest = run(network, GRID @ directions).max()
    result = assert_turns_at(lambda most: network(t @ directions) <= most, highest, 0.01)
    assert run(network, result.value(t @ directions)) > highest - 0.0101


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_neither_a_claim_nor_its_opposite_is_proved_against_a_sample(example):
    def outputs(network, inputs):
        return map(Fraction, run(network, np.array(inputs, float)))

    opposite = replace(
        example, claim=lambda *values: np.logical_not(np.all(example.claim(*values)))
    )
    refuted = [
        each
        for each in (example, opposite)
        if any(each.at(values, outputs)[0] for values in each.samples(30))
    ]
    assert refuted
    for each in refuted:
        _, claim, given = each.symbolic()
        lowered = newise.as_property(claim, given=given)
        assert decide(*lowered, Budget(visits=40), False, {}).status != "unsat"


def test_outputs_are_probabilities_after_a_softmax():
    network, x = (
        Layers((2,), 0).network("dense:4 tanh dense:3", "softmax"),
        newise.variables([-1, -1], 1),
    )
    scores = np.exp(run(network, GRID))
    highest = (scores[..., 1] / scores.sum(axis=-1)).max()
    assert_turns_at(lambda most: network(x)[1] <= most, highest, 0.01)


def test_the_witness_gives_any_expression_the_value_that_onnxruntime_does():
    x, unused = newise.variables(LOWER, UPPER), newise.variables(2, 3)
    result = newise.prove(abs(PUMP(x) - PRUNED(x)) <= 0.01, timeout=LIMIT)
    assert result.status == "violated" and not result
    point = result.value(x)
    assert result.value(x, exact=True).tolist() == list(map(Fraction, point))
    assert ((point >= LOWER) & (point <= UPPER)).all() and result.value(unused) == 2
    for name, network in {
        "pump": PUMP,
        "pump_half": newise.load(MODELS / "pump_half.onnx"),
    }.items():
        session = onnxruntime.InferenceSession(MODELS / f"{name}.onnx")
        [[expected]] = session.run(None, {"readings": np.float32([point])})
        np.testing.assert_allclose(result.value(2 * network(x)), 2 * expected, rtol=1e-6)


def test_a_network_with_no_file_is_evaluated_at_a_witness_too():
    x = newise.variables([0.5, 0.25], 1)
    result = newise.prove(x.sum() > 1, timeout=LIMIT)
    np.testing.assert_allclose(result.value(small(0)(x)), run(small(0), result.value(x)))


def test_a_claim_without_networks_or_variables():
    x = newise.variables(LOWER, UPPER)
    assert newise.prove(PUMP(x) == PUMP(x))
    assert newise.prove(True)
    assert newise.prove(False, given=x[0] >= 3000).value(x[0]) == 3000


def test_only_a_violated_claim_has_a_witness():
    x = newise.variables(LOWER, UPPER)
    result = newise.prove(abs(PUMP(x) - PRUNED(x)) <= 0.05, timeout=0)
    assert result.status == "timeout" and not result
    with pytest.raises(newise.InputError, match="the status is 'timeout'"):
        result.value(x)


@each_seed
def test_extremes_bracket_those_of_a_grid(seed):
    one, other = small(seed, outputs=2), small(seed + 10, outputs=2)
    x = newise.variables([-1, -1], 1)
    expression = one(x) - 2 * other(x) + x[0] / 4 + 3
    values = (run(one, GRID) - 2 * run(other, GRID) + GRID[..., :1] / 4 + 3)[GRID.sum(-1) <= 0.501]
    quick = newise.extremes(expression, given=x.sum() <= 0.5)
    close = newise.extremes(expression, given=x.sum() <= 0.5, timeout=LIMIT)
    for found in quick, close:
        assert np.all((found.lower <= values.min(0)) & (values.max(0) <= found.upper))
        assert np.all(found.where_largest(x).sum(axis=1) <= 0.5 + 1e-12)
        np.testing.assert_allclose(found.where_least(expression).diagonal(), found.least)
        np.testing.assert_allclose(found.where_largest(expression).diagonal(), found.largest)
    np.testing.assert_allclose([close.lower, close.least], [values.min(0)] * 2, atol=0.01)
    np.testing.assert_allclose([close.upper, close.largest], [values.max(0)] * 2, atol=0.01)


@pytest.mark.parametrize("timeout", [None, LIMIT])
def test_a_margin_between_probabilities_is_not_one_between_logits(timeout):
    network = Layers((2,), 0).network("dense:4 tanh dense:3", "softmax")
    scores = np.exp(run(network, GRID))
    margins = (scores[..., 0] - scores[..., 1]) / scores.sum(axis=-1)
    p = network(newise.variables([-1, -1], 1))
    found = newise.extremes(p[0] - p[1], timeout=timeout)
    assert found.lower <= margins.min() and margins.max() <= found.upper
    ends = margins.min(), margins.max()
    np.testing.assert_allclose([found.least, found.largest], ends, atol=0.01)


def test_an_impossible_premise_has_no_extremes():
    flow = PUMP(newise.variables(LOWER, UPPER))
    with pytest.raises(newise.InputError, match="no values of the variables meet"):
        newise.extremes(flow, given=flow >= 100)


def test_pools_of_the_same_values_in_another_shape_differ():
    def pooled(shape):
        builder = Builder((20,))
        image = builder.reshape(builder.input, (1, *shape))
        return builder.finish(builder.max_pool(image, Window.of((2, 2), (2, 2))))

    x = newise.variables(0, 1, shape=20)
    assert newise.prove(pooled((4, 5))(x) == pooled((5, 4))(x), timeout=LIMIT).status == "violated"


def test_a_pool_of_rising_values_is_monotone():
    network = Layers((1, 4, 4), 0, non_negative=True).network("conv relu max_pool dense:1")
    low, high = newise.variables(-1, 1, shape=(2, 1, 4, 4))
    assert newise.prove(network(high) >= network(low), given=high >= low, timeout=LIMIT)


@pytest.mark.parametrize(("length", "fill"), [(120, 2**19), (6, 3)])
def test_a_chain_of_constraints_even_if_some_stay_cuts(length, fill, monkeypatch):
    monkeypatch.setattr("newise.proofs.solver.coordinates._MOST_FILL", fill)
    x = newise.variables(-1, 1, shape=length)
    smooth, reach = abs(x[1:] - x[:-1]) <= 0.01, 0.01 * (length - 1)
    assert_turns_at(lambda most: x[-1] - x[0] <= most, reach, reach / 10, smooth)


def test_extremes_of_constants_and_of_variables_alone():
    x = newise.variables(LOWER, UPPER)
    found = newise.extremes(np.stack([(PUMP(x) - PUMP(x))[0] + 2, x[2] - x[1]]), timeout=LIMIT)
    np.testing.assert_allclose([found.lower, found.least], [[2, -295]] * 2, rtol=2e-3)
    np.testing.assert_allclose([found.upper, found.largest], [[2, 10]] * 2, rtol=4e-2)


def test_extremes_without_time_still_bound_and_name_no_point():
    x = newise.variables(LOWER, UPPER)
    found = newise.extremes(PUMP(x)[0], timeout=0)
    assert found.lower < 0.5 and found.upper > 10
    assert np.isnan([found.least, found.largest]).all()
    assert np.isnan(found.where_least(x)).tolist() == [True] * 4


@pytest.mark.parametrize("bent", [abs, np.square, lambda y: y[:0]])
def test_extremes_need_a_linear_expression(bent):
    with pytest.raises(newise.InputError, match=r"must be linear|is empty"):
        newise.extremes(bent(PUMP(newise.variables(LOWER, UPPER))))
