"""Certified individual fairness, against enumeration."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from support import onnx_models
from support.similar_people import fair_by_enumeration, favoured, model, people

import newise
from newise.audit import individual
from newise.audit.decisions import Decider
from newise.audit.individual import certify_people
from newise.audit.individual.boxes import similar_inputs
from newise.errors import InputError
from newise.graph.builder import Builder


def linear(bias=0.0, **weights):
    """Favours a row where the weighted sum is above zero."""
    table, builder = people(1), Builder((10,))
    weight = np.array([[weights.get(name, 0.0) for name in table.names]])
    network = builder.finish(builder.dense(builder.input, weight, bias))
    return Decider(network, threshold=0, threads=1)


def with_ages(*ages):
    table = people(len(ages))
    table.features[:, 0] = ages
    return table


@pytest.mark.parametrize("tolerance", [{}, {"age": 2}, {"age": 1.9, "hours": 3}])
@pytest.mark.parametrize(
    ("activation", "classes", "favourable"),
    [("relu", 2, 1), ("sigmoid", 2, 0), ("folded", 2, 1), ("tanh", 3, 1)],
)
def test_whole_steps_agree_with_enumeration(activation, classes, favourable, tolerance):
    network, table = model(1, activation, classes), people(80)
    found = certify_people(Decider(network, favourable=favourable, threads=1), table, tolerance)
    fair = fair_by_enumeration(network, table, tolerance, favourable)
    assert 0 < fair.sum() < len(table)
    assert np.array_equal(found.status, np.where(fair, "certified", "falsified"))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_real_features_give_true_certificates_and_true_pairs(activation):
    network, table, tolerance = model(2, activation), people(120), {"age": 1, "rate": 0.3}
    found = certify_people(Decider(network, threads=1), table, tolerance)
    assert set(found.status) == {"certified", "falsified"}
    assert fair_by_enumeration(network, table, tolerance)[found.status == "certified"].all()
    broken = found.status == "falsified"
    assert np.isnan(found.counterparts[~broken]).all()
    rows, others = table.features[broken], found.counterparts[broken]
    assert (favoured(network, rows) != favoured(network, others)).all()
    assert (abs(rows - others) <= [1, 0, 0.3, 1, 0, 0, 0, 1, 1, 1]).all()
    assert ((table.lower <= others) & (others <= table.upper)).all()
    assert (others[:, table.integral] % 1 == 0).all()
    assert set(map(tuple, others[:, table.protected])) <= set(map(tuple, table.variants))


def test_results_do_not_depend_on_batches_even_when_splits_run_out(monkeypatch):
    decider, table, tolerance = Decider(model(2, "tanh"), threads=1), people(80), {"age": 3}
    tolerance |= {"hours": 4}
    whole = certify_people(decider, table, tolerance, splits=0)
    monkeypatch.setattr(individual, "_BATCH_ELEMENTS", 130)
    assert np.array_equal(certify_people(decider, table, tolerance, splits=0).status, whole.status)
    decided = whole.status != "unknown"
    assert not decided.all()
    fair = fair_by_enumeration(decider.network, table, tolerance)
    assert np.array_equal(whole.status[decided] == "certified", fair[decided])


def test_a_tie_is_unknown_and_a_hair_is_enough():
    table = with_ages(0, 1, 2)
    assert list(certify_people(linear(age=1), table, {"age": 1}).status) == [
        "unknown",
        "unknown",
        "certified",
    ]
    assert certify_people(linear(1e-12, age=1), table, {"age": 1}).status[1] == "certified"
    assert certify_people(linear(-1e-12, age=1), table, {"age": 1}).status[1] == "falsified"


def test_boxes_are_cut_to_the_domain_but_keep_their_row():
    found = certify_people(linear(6.5, age=-1), with_ages(6, 7, 9), {"age": 2})
    assert list(found.status) == ["certified", "falsified", "certified"]


def test_a_row_is_compared_with_itself_even_if_its_group_is_not_listed():
    table = with_ages(1)
    table.features[0, 3] = -1
    assert certify_people(linear(1.5, age=1, sex=2), table, {"age": 1}).status == ["falsified"]


@pytest.mark.parametrize("amount", [Decimal("0.1"), Fraction(1, 3), 0.7, 1e-300])
def test_proofs_round_outward_and_pairs_inward(amount):
    table = replace(people(200), lower=np.full(10, -np.inf), upper=np.full(10, np.inf))
    outer, inner = similar_inputs(table, {"rate": amount})
    ends = (outer.lower, inner.lower, table.features, inner.upper, outer.upper)
    for row in np.column_stack([each[:, 2] for each in ends]):
        far_low, low, own, high, far_high = map(Fraction, row)
        reach = Fraction(amount)
        assert far_low <= own - reach <= low <= own <= high <= own + reach <= far_high


def test_a_pair_must_also_hold_in_onnxruntime(tmp_path):
    graph, weight = onnx_models.Graph([1, 10]), np.zeros((10, 1))
    weight[[0, 3], 0] = 1, 1e-12
    graph.Sigmoid(graph.Add(graph.MatMul(graph.input, weight), np.array([-0.5e-12])))
    decider = Decider(newise.load(graph.save(tmp_path)), threads=1)
    # At age 0 sex decides, but float32 rounds both outputs to one half.
    assert list(certify_people(decider, with_ages(0, 1)).status) == ["unknown", "certified"]
    assert certify_people(decider, with_ages(1), {"age": 2}).status == ["falsified"]


@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        ({"sex": 1}, "protected"),
        ({"job=a": 1}, "categorical"),
        ({"height": 1}, "none of the features"),
        ({"age": -1}, "0 or more"),
        ({"age": np.nan}, "finite"),
        ({"age": Decimal("1e999999999")}, "finite"),
        ({"age": "two"}, "number"),
        ({"hours": 1}, "whole values"),
    ],
)
def test_refused_tolerances(tolerance, message):
    table = people(3)
    table.features[0, 1] = 0.5
    with pytest.raises(InputError, match=message):
        certify_people(linear(age=1), table, tolerance)


def test_no_rows():
    assert certify_people(linear(age=1), people(3).select(slice(0)), {"age": 1}).status.size == 0
