"""A lowered claim is met exactly where NumPy, in fractions, finds the claim violated."""

import random
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from support.claims import E0, EXAMPLES, FIRST, SECOND, made_up_outputs, meets
from support.random_networks import Layers

import newise
from newise.properties.arrays import polynomials_of
from newise.properties.lowering import Lowering, SpareVariables

each_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


@each_example
def test_the_property_is_met_exactly_where_the_claim_fails(example):
    _, claim, given = example.symbolic()
    networks, unwanted = newise.as_property(claim, given=given)
    assert isinstance(networks[-1], SpareVariables) == bool(example.spare)
    seen = set()
    for values in example.samples(150):
        is_violated, inputs, outputs = example.at(values)
        assert meets(unwanted, inputs, outputs) == is_violated, values
        seen.add(is_violated)
    assert seen == {False, True}


@each_example
def test_every_point_of_the_property_leads_back_to_a_violation(example):
    variables, claim, given = example.symbolic()
    lowering, generator, found = Lowering.of(claim, given), random.Random(0), 0
    unwanted = lowering.violations()
    for values in example.samples(80):
        _, inputs, _ = example.at(values)
        inputs[generator.randrange(len(inputs))] += Fraction(generator.randint(-1, 1), 2)
        outputs = []
        for at, network in enumerate(lowering.networks):
            is_spare, own = isinstance(network, SpareVariables), inputs[3 * at : 3 * at + 3]
            outputs += own if is_spare else made_up_outputs(network, own)
        if meets(unwanted, inputs, outputs):
            point = lowering.point(inputs, made_up_outputs)
            recovered = [np.frompyfunc(point.value, 1, 1)(polynomials_of(v)) for v in variables]
            assert example.at(recovered) == (True, inputs, outputs)
            found += 1
    assert found


def clauses_of(claim, given=None):
    [case] = newise.as_property(claim, given=given).unwanted.compact_cases
    return case.clauses


def test_a_step_becomes_ties_between_two_inputs_and_a_strict_violation():
    x, t = newise.variables([0] * 3, 4), newise.variables(0, 2)
    before = FIRST(x)
    networks, unwanted = newise.as_property(FIRST(x + t * E0)[0] >= before[0], given=x[0] + t <= 5)
    [case] = unwanted.compact_cases
    assert (networks, case.upper) == ((FIRST, FIRST), (4, 4, 4, 5, 4, 4))
    rises = [((at, -1), (at + 3, 1)) for at in range(3)]
    falls = [((at, 1), (at + 3, -1)) for at in range(3)]
    assert set(case.clauses[0]) == {
        newise.Condition(((0, -1), (3, 1)), 0, strict=True),
        newise.Condition((), 2, rises[0]),
        *(newise.Condition((), 0, terms) for terms in falls + rises[1:]),
    }


def test_applying_a_network_again_to_the_same_input_adds_no_copy():
    x = newise.variables([0] * 3, 1)
    networks, unwanted = newise.as_property([FIRST(x)[0] <= FIRST(x + 0)[1], SECOND(x)[2] <= 1])
    assert networks == (FIRST, SECOND)
    terms = {each.outputs for clause in unwanted.compact_cases[0].clauses for each in clause}
    assert terms == {(), ((0, -1), (1, 1)), ((5, -1),)}


def test_several_inputs_along_a_first_axis_are_several_applications():
    outputs = FIRST(newise.variables(0, 1, shape=(2, 3)))
    assert outputs.shape == (2, 3)
    assert newise.as_property(outputs[0] <= outputs[1]).networks == (FIRST, FIRST)


@pytest.mark.parametrize(
    "claim",
    [
        lambda y: y.argmax() == 7,
        lambda y: y.argmax() != 7,
        lambda y: np.delete(y, 7).max() < y[7],
        lambda y: np.delete(y, 7).max() > y[7],
        lambda y: reduce(np.minimum, y[1:]) <= y[0],
    ],
)
def test_a_maximum_costs_one_comparison_for_each_option(claim):
    network = Layers((2,), 0).network("dense:120")
    assert sum(map(len, clauses_of(claim(network(newise.variables([0, 0], 1)))))) == 119


def test_a_ball_around_an_image_is_a_box_with_exact_ends():
    network, eps = Layers((1, 28, 28), 0).network("dense:10"), Fraction("0.01")
    image = np.random.default_rng(0).random((1, 28, 28), np.float32).round(1)
    x = image + newise.variables(-eps, eps, shape=image.shape)
    lowered = newise.as_property(network(x).argmax() == 3, given=[x >= 0, x <= 1])
    [case] = lowered.unwanted.compact_cases
    pixels = list(map(Fraction, image.ravel().tolist()))
    assert case.lower == tuple(max(0, pixel - eps) for pixel in pixels)
    assert case.upper == tuple(min(1, pixel + eps) for pixel in pixels)
    assert [len(clause) for clause in case.clauses] == [1] * 9


def test_one_hot_groups_are_not_multiplied_out():
    network = Layers((60,), 0).network("dense:1")
    x = newise.variables(0, 1, shape=60, one_hot=np.arange(60).reshape(12, 5))
    [case] = newise.as_property(network(x) <= 1).unwanted.compact_cases
    assert [len(choice) for choice in case.choices] == [5] * 12


@pytest.mark.parametrize(
    ("claim", "given", "message"),
    [
        (lambda x: abs(x).sum() <= 1, None, r"n absolute values needs 2\*\*n"),
        (lambda x: None, None, "expected a claim"),
        (lambda x: x, None, "expected a claim, not numbers"),
        (lambda x: x <= 0, lambda x: x[0] > 1, "no values of the variables meet"),
        (lambda x: x[0] >= newise.variables(0, np.inf), None, "variable 0 of 1 has no"),
    ],
)
def test_what_cannot_be_lowered_is_refused(claim, given, message):
    x = newise.variables(-1, 1, shape=40)
    with pytest.raises(newise.InputError, match=message):
        newise.as_property(claim(x), given=given and given(x))
