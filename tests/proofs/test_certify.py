"""`certify` and the arguments of the API."""

from dataclasses import replace

import numpy as np
import pytest
from support.devices import cpu_only
from support.random_networks import REPEATS, Layers, graph, hard_points
from support.reference_forward import forward
from support.small_networks import CURVED, INPUTS, LINEAR, distances, mirrored_sigmoids, radii

import newise
from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.builder import Builder
from newise.options import DEFAULT_METHOD
from newise.proofs.radius import CAP

pytestmark = pytest.mark.sanitize("cuda", without=REPEATS)


def predictions(network, inputs):
    return forward(network, inputs)[-1].argmax(axis=1)


def assert_just_below(found, true):
    assert np.all(found < true)
    np.testing.assert_allclose(found, true, rtol=1.5e-3)


def test_a_linear_classifier_gets_its_exact_radius(norm, method, precision):
    found = radii(LINEAR, INPUTS, norm=norm, method=method, precision=precision)
    assert_just_below(found, distances(INPUTS, norm).min(axis=1))


def test_a_target_is_the_only_rival(method):
    table = distances(INPUTS)
    targets = table.argsort(axis=1)[:, -2]
    results = newise.certify(LINEAR, INPUTS, target=targets, method=method)
    assert [result.target for result in results] == targets.tolist()
    assert_just_below(np.array([result.radius for result in results]), table[range(5), targets])


def test_radii_stay_in_raw_units(norm, method):
    mean, std = np.linspace(-1, 1, 6), np.linspace(0.2, 3, 6)
    found = radii(LINEAR, INPUTS, mean=mean, std=std, norm=norm, method=method)
    assert_just_below(found, distances((INPUTS - mean) / std, norm, std).min(axis=1))


def test_clipping_comes_before_normalisation(method):
    options = {"eps": 0.1, "mean": 0.5, "std": 0.25, "clip": (0, 1), "method": method}
    found = newise.bounds(Layers((1,), 0).network(""), [[0.5], [0.95]], **options)
    np.testing.assert_allclose(np.hstack(found), [[-0.4, 0.4], [1.4, 2]], atol=1e-5)


def test_mirrored_sigmoids_tie_at_zero(method, precision):
    [radius] = radii(mirrored_sigmoids(), [0.3], method=method, precision=precision)
    assert 0.29 < radius < 0.3


def test_a_clip_range_that_holds_no_rival_caps_the_search(norm, method):
    [result] = newise.certify(mirrored_sigmoids(), [0.3], clip=(0.1, 1), norm=norm, method=method)
    assert (result.status, result.capped) == ("certified", True)
    assert result.radius == pytest.approx(0.7)


def test_a_constant_classifier_stops_at_the_cap(norm, method, precision):
    builder = Builder((3,))
    network = builder.finish(builder.dense(builder.input, np.zeros((2, 3)), [0, 1]))
    [result] = newise.certify(network, [0, 0.5, 1], norm=norm, method=method, precision=precision)
    assert (result.status, result.label) == ("certified", 1)
    assert (result.radius, result.capped) == (CAP, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sigmoid", "relu", "forks", "pools", "resnet", "+dense"])
def test_a_found_radius_is_proved_again_and_survives_attack(name, norm, method):
    network = graph(name)
    x = np.random.default_rng(0).uniform(size=network.input_shape)
    [found] = newise.certify(network, x, norm=norm, method=method)
    [again] = newise.certify(network, x, eps=found.radius, norm=norm, method=method)
    assert found.status == again.status == "certified"
    assert again.radius == found.radius > 0
    pairs = np.array([(found.label, other) for other in range(network.output_size)])
    ball = Regions.balls(x.reshape(1, -1), found.radius, norm, None)
    assert set(predictions(network, hard_points(network, ball, 0, pairs))) == {found.label}


def test_each_input_may_have_its_own_eps(method):
    eps = distances(INPUTS).min(axis=1) * [0.99, 1.01, 0, 100, 0.5]
    results = newise.certify(LINEAR, INPUTS, eps=eps, method=method)
    assert [result.status == "certified" for result in results] == [True, False, True, False, True]
    assert [result.radius for result in results] == [eps[0], 0, 0, 0, eps[4]]
    assert [result.eps for result in results] == eps.tolist()


@pytest.mark.parametrize("eps", [None, 1e-4])
@pytest.mark.parametrize("wrong", [[0, 1, 0, 0, 1], [1] * 5])
def test_a_wrong_prediction_is_reported_as_misclassified(wrong, eps):
    predicted = predictions(CURVED, INPUTS)
    labels = (predicted + wrong) % 4
    results = newise.certify(CURVED, INPUTS, labels=labels, eps=eps)
    assert [(r.label, r.predicted) for r in results] == list(zip(labels, predicted, strict=True))
    assert [r.status for r in results] == ["misclassified" if w else "certified" for w in wrong]
    assert [r.radius for r in results] == list(np.where(wrong, 0, radii(CURVED, INPUTS, eps=eps)))


def test_a_result_says_what_it_proved():
    [plain] = newise.certify(CURVED, INPUTS[0])
    assert (plain.method, plain.norm, plain.precision) == (DEFAULT_METHOD, "inf", "float32")
    assert (plain.eps, plain.target, plain.clip, plain.mean, plain.std) == (None,) * 5
    assert not plain.capped
    options = {"method": "deepcert", "clip": (0, 1), "mean": (0.5,), "std": (2,), "eps": 1e-3}
    [result] = newise.certify(CURVED, INPUTS[0], norm=2, precision="float64", **options)
    assert {key: getattr(result, key) for key in options} == options
    assert (result.norm, result.precision) == ("2", "float64")


@cpu_only
def test_a_radius_does_not_depend_on_the_batch(method):
    inputs = np.random.default_rng(1).uniform(size=(70, 6))
    results = list(newise.iter_certify(CURVED, inputs, method=method, threads=3))
    assert [result.index for result in results] == list(range(70))
    alone = [radii(CURVED, x, method=method, threads=1, max_memory="64M")[0] for x in inputs[::23]]
    assert [result.radius for result in results[::23]] == alone


def test_a_softmax_head_does_not_change_a_radius():
    assert (radii(replace(CURVED, head="softmax"), INPUTS) == radii(CURVED, INPUTS)).all()


def test_inputs_may_have_any_real_type_and_layout():
    whole = np.arange(12).reshape(2, 6) % 5
    forms = [whole.tolist(), whole.astype(np.uint8), whole.astype(">f4"), whole[:, None]]
    forms += [np.asfortranarray(whole, np.float64), np.repeat(whole * 1.0, 2, axis=1)[:, ::2]]
    for form in forms:
        assert (radii(CURVED, form) == radii(CURVED, whole * 1.0)).all()


@pytest.mark.parametrize("query", [newise.iter_certify, newise.bounds, newise.layer_bounds])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": np.zeros(5)}, r"shape \(5,\)"),
        ({"inputs": np.zeros((2, 3))}, r"shape \(2, 3\)"),
        ({"inputs": np.zeros((0, 6))}, "empty"),
        ({"inputs": [0, 0, np.nan, 0, 0, 0]}, "NaN"),
        ({"inputs": np.full(6, np.inf)}, "infinity"),
        ({"inputs": np.zeros(6, complex)}, "real numbers"),
        ({"inputs": [[1, 2], [3]]}, "not an array"),
        ({"inputs": np.full(6, 2**53 + 1)}, "cannot represent"),
        ({"eps": -0.1}, "eps"),
        ({"eps": np.nan}, "eps"),
        ({"eps": np.inf}, "eps"),
        ({"eps": [0.1, 0.2]}, "one value for each input"),
        ({"method": "best"}, "method must be one of"),
        ({"method": []}, "method must be one of"),
        ({"effort": -1}, "effort"),
        ({"norm": 3}, "norm must be one of"),
        ({"precision": "float16"}, "precision must be one of"),
        ({"device": "abacus"}, "device must be one of"),
        ({"clip": (1, 0)}, "clip"),
        ({"clip": (0, np.nan)}, "clip"),
        ({"clip": (0, 0.5)}, "outside the clip range"),
        ({"std": 0}, "std must be positive"),
        ({"mean": [0, 1]}, "mean has 2 values"),
        ({"mean": np.nan}, "mean"),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"max_memory": "plenty"}, "memory limit"),
    ],
)
def test_bad_arguments_are_refused_at_once(query, arguments, message):
    with pytest.raises(newise.InputError, match=message):
        query(CURVED, **{"inputs": INPUTS, "eps": 0.1, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": 4}, "label must be a class from 0 to 3"),
        ({"labels": -1}, "label must be a class"),
        ({"labels": 0.5}, "label must be a class"),
        ({"labels": [0, 1]}, "one value for each input"),
        ({"target": 4}, "target must be a class"),
        ({"labels": 1, "target": 1}, "another class"),
        ({"target": predictions(CURVED, INPUTS)[3]}, "another class"),
        ({"max_memory": 1}, "memory limit of at least"),
    ],
)
def test_impossible_claims_are_refused(arguments, message):
    with pytest.raises(newise.InputError, match=message):
        newise.certify(CURVED, INPUTS, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lower": INPUTS, "upper": INPUTS - np.eye(5, 6, -2)}, "box 2 is empty"),
        ({"lower": INPUTS, "upper": INPUTS[:2]}, "5 boxes"),
        ({"lower": INPUTS, "upper": INPUTS, "norm": 2}, "neither a norm"),
        ({"lower": INPUTS, "upper": INPUTS, "eps": 0.1}, "either"),
        ({"lower": INPUTS}, "either"),
        ({"inputs": INPUTS}, "either"),
    ],
)
def test_bad_boxes_are_refused(arguments, message):
    with pytest.raises(newise.InputError, match=message):
        newise.bounds(CURVED, **arguments)


def test_an_image_in_another_layout_is_refused():
    with pytest.raises(newise.InputError, match="transpose"):
        newise.certify(graph("pools"), np.zeros((8, 7, 2)))


def test_a_single_output_needs_a_threshold():
    with pytest.raises(newise.InputError, match=r"one output.*--threshold"):
        newise.certify(Layers((6,), 0).network("dense:1"), INPUTS)


def test_a_misspelt_keyword_is_an_error():
    with pytest.raises(TypeError, match="epsilon"):
        newise.certify(CURVED, INPUTS, epsilon=0.1)


@cpu_only
def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("NEWISE_ISA", "abacus")
    with pytest.raises(newise.InputError, match="abacus"):
        newise.certify(CURVED, INPUTS)


DEEP = Layers((20,), 0).network("dense:130 tanh " * 4 + "dense:4")


@pytest.mark.slow
@cpu_only
@pytest.mark.parametrize("method", ["verinet", "optimized"])
@pytest.mark.parametrize("lie", [1e-4, 0.3, 3, 1e4])
def test_sketches_only_guide_the_search(lie, method, monkeypatch):
    inputs = np.random.default_rng(0).uniform(size=(2, 20))
    expected, real_search, guesses = radii(DEEP, inputs, method=method), Engine.search, []

    def misled(engine, claims, method, searches):
        for search in searches:
            search.aim = lie
        real_search(engine, claims, method, searches)
        guesses.extend(search.guess for search in searches)

    monkeypatch.setattr(Engine, "search", misled)
    np.testing.assert_allclose(radii(DEEP, inputs, method=method), expected, rtol=3e-3)
    assert any(guesses)
