"""Claims that hold over the reals and fail in float32 are never proved about float32."""

import json
import pickle
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import finish, start
from support.onnx_models import Graph
from support.paths import MODELS

import newise
from newise.formats.vnnlib import load_property
from newise.graph.builder import Builder
from newise.options import METHODS
from newise.properties.formulas import nearest_single

SINGLE = {"arithmetic": "float32"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(graph):
    onnx.save(graph.model(), "model.onnx")
    return newise.load("model.onnx")


def query(inputs, outputs, low, high, *assertions, kind="real"):
    box = [f"(and (>= X[0,{at}] {low}) (<= X[0,{at}] {high}))" for at in range(inputs)]
    Path("query.vnnlib").write_text(
        f"(vnnlib-version <2.0>) (declare-network f (declare-input X {kind} [1,{inputs}])"
        f"(declare-output Y {kind} [1,{outputs}]))"
        + "".join(f"(assert {each})" for each in (*box, *assertions))
    )
    return "query.vnnlib"


def absorbing():
    """Its outputs are 1 and 0 over the reals, and 1 and 2x in float32."""
    graph = Graph([1, 1])
    x = graph.Relu(graph.Gemm("x", [[1.0, 1.0]], [0, 2.0**26]))
    x = graph.Relu(graph.Gemm(x, np.eye(2), [0, -(2.0**26)]))
    graph.Gemm(x, [[0.0, 2.0], [0.0, -2.0]], [1.0, 0.0])
    return loaded(graph)


def test_absorption():
    network, path = absorbing(), query(1, 2, 0.0, 1.0, "(>= Y[0,1] Y[0,0])")
    assert newise.verify(network, path, attack=False).status == "unsat"
    assert newise.verify(network, path, attack=False, **SINGLE).status == "unknown"
    verdict = newise.verify(network, path, **SINGLE)
    assert (verdict.status, verdict.arithmetic) == ("sat", "float32")
    assert 2 * verdict.witness.inputs[0] >= 1
    # No execution breaks this, but the bound on rounding cannot show that.
    assert newise.verify(network, query(1, 2, 0.0, 1.0, "(>= Y[0,1] 3.0)"), **SINGLE).status == (
        "unknown"
    )
    for arithmetic, status in ("real", "certified"), ("float32", "unknown"):
        options = {
            "method": ["optimized", "verinet", "quadratic"],
            "precision": "float64",
            "arithmetic": arithmetic,
        }
        results = newise.certify(network, [0.5], eps=0.5, **options)
        assert {(each.status, each.arithmetic) for each in results} == {(status, arithmetic)}


@pytest.mark.slow
def test_near_tie():
    """The bias leaves the worst corner the least real margin at which onnxruntime flips."""
    eps, flips = 1 / 256, 0
    for seed in range(8):
        random = np.random.default_rng(seed)
        weights, x = np.float32(random.normal(size=200)), random.integers(256, size=200) / 256
        corner = x - eps * np.sign(weights)
        bias = np.nextafter(np.float32(-weights.astype(float) @ corner), np.float32(np.inf))
        graph = Graph([1, 200])
        graph.Gemm("x", np.stack([weights, 0 * weights], 1), [bias, 0])
        network, options = loaded(graph), {"eps": eps, "precision": "float64"}
        assert newise.certify(network, x, **options)[0].status == "certified"
        flips += np.diff(network.replay(corner[np.newaxis])).item() >= 0
        results = newise.certify(network, x, method=METHODS, **options, **SINGLE)
        results += newise.certify(network, x, timeout=0.2, **options, **SINGLE)
        assert "certified" not in {each.status for each in results}
    assert flips


@pytest.mark.parametrize("curve", ["Identity", "Tanh", "Relu"])
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_nothing_is_proved_where_a_value_may_overflow(curve, norm):
    graph = Graph([1, 2])
    x = getattr(graph, curve)(graph.MatMul("x", [[2.0**40, 1], [1, 1]]))
    graph.Gemm(x, [[1.0, 0], [1, 0]], [9.0, 0])
    network, options = loaded(graph), {"eps": 1, "norm": norm, "precision": "float64"}
    for x, is_proved in ([2.0, 2], True), ([2.0**90, 2], False):
        results = newise.certify(network, x, method=METHODS, **options, **SINGLE)
        results += newise.certify(network, x, timeout=0.2, **options, **SINGLE)
        assert {each.status == "certified" for each in results} == {is_proved}
        for method in "optimized", "quadratic":
            found = newise.bounds(network, x, method=method, **options, **SINGLE)
            assert (np.isfinite(found) == is_proved).all()
    for relation in "<", "<=":
        path = query(2, 2, 1.0, 2.0**90, f"({relation} Y[0,0] 0.0)")
        assert newise.verify(network, path, precision="float64", **SINGLE).status == "unknown"


def test_a_cast_to_float16_rounds_and_overflows():
    graph = Graph([1, 2])
    graph.Cast(graph.Cast("x", to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT)
    points = [[1.0001, 1], [1.01, 1], [9e4, 7e4]]
    results = newise.certify(loaded(graph), points, eps=0, **SINGLE)
    assert [each.status for each in results] == ["unknown", "certified", "unknown"]


def test_a_softmax_ties_close_logits_and_distant_ones():
    graph = Graph([1, 3])
    graph.Softmax("x")
    network, options = loaded(graph), {"eps": 0, "precision": "float64"}
    for x, claim in ([0, 1e-9, -1], {}), ([0, -200, -300], {"labels": 1, "target": 2}):
        [outputs] = network.replay(np.array([x]))
        assert outputs[1] == outputs[claim.get("target", 0)]
        assert newise.certify(network, x, **options, **claim, **SINGLE)[0].status != "certified"
    assert newise.certify(network, [0, 1e-3, -300], **options, **SINGLE)[0].status == "certified"
    for top, status in (9.0, "unsat"), (300.0, "sat"):
        ends = f"(>= X[0,0] {top})", "(>= X[0,1] 2.0)", "(<= X[0,1] 3.0)", "(<= X[0,2] 1.0)"
        path = query(3, 3, 0.0, top + 1, *ends, "(>= Y[0,2] Y[0,1])")
        assert newise.verify(network, path, **SINGLE).status == status


def test_a_threshold_allows_for_the_final_curve_s_error():
    graph = Graph([1, 1])
    graph.Sigmoid("x")
    network = loaded(graph)
    assert network.replay(np.array([[1e-9]])) == 0.5
    tie, clear = newise.certify(network, [[1e-9], [3.0]], **SINGLE)
    assert tie.status == "unknown" and 2.99 < clear.radius < 3 - 2**-20
    [rare] = newise.certify(network, [-30.0], threshold=1e-9, **SINGLE)
    assert rare.status == "unknown"


def test_a_network_less_itself_does_not_cancel():
    graph = Graph([1, 8])
    first, last = graph.normal(8, 8), graph.normal(8, 1)
    graph.Sub(*(graph.MatMul(graph.Tanh(graph.MatMul("x", first)), last) for _ in "ab"))
    low, high = newise.bounds(loaded(graph), np.ones(8), eps=0, **SINGLE)
    assert low < -1e-6 and high > 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"method": METHODS[:-1]},
        {"norm": 2, "attack": True},
        {"within": 0.5},
        {"perturb": "brightness", "clip": (0, 1)},
        {"mean": 0.01, "std": 0.99},
    ],
)
def test_rounding_costs_little_radius(options):
    path, *_ = sorted(MODELS.glob("fashion_*.onnx"), key=lambda each: each.stat().st_size)
    network, x = newise.load(path), np.load(MODELS / "fashion_images.npy")[0]
    pairs = newise.certify(network, x, **options), newise.certify(network, x, **options, **SINGLE)
    for real, single in zip(*pairs, strict=True):
        assert 0.97 * real.radius < single.radius < 1.005 * real.radius
        assert (real.attack_radius is None) == (single.attack_radius is None)


def test_branching_proves_what_one_pass_cannot():
    graph = Graph([1, 2])
    x = graph.Tanh(graph.MatMul("x", 2 * graph.normal(2, 12)))
    graph.MatMul(graph.Relu(graph.MatMul(x, graph.normal(12, 12))), graph.normal(12, 1))
    network = loaded(graph)
    top = network.replay(np.mgrid[-1:1:60j, -1:1:60j].reshape(2, -1).T).max()
    verdict = newise.verify(network, query(2, 1, -1.0, 1.0, f"(>= Y[0,0] {top + 0.2})"), **SINGLE)
    assert verdict.status == "unsat" and verdict.domains > 1
    [[_]], [[high]] = newise.bounds(network, [0.0, 0], eps=1, timeout=0.5, **SINGLE)
    assert high >= top


def test_what_is_not_modelled_is_refused_by_name_and_all_together():
    graph = Graph([1, 2, 2])
    x = graph.Softmax(graph.Erf("x"))
    x = graph.Div(graph.MatMul(x, x), graph.Add(graph.Abs("x"), graph.Tanh([1.0])))
    x = graph.Sum(x, graph.Mul("x", 2.0**60), [1.0], [2.0])
    half = graph.Cast(x, to=onnx.TensorProto.FLOAT16)
    graph.Cast(graph.Add(half, half), to=onnx.TensorProto.FLOAT)
    with pytest.raises(newise.InputError) as refusal:
        newise.bounds(loaded(graph), np.ones((2, 2)), eps=0, **SINGLE)
    for phrase in (
        *("Erf: layer", "Softmax before", "MatMul without", "Div by", "Tanh of constants"),
        *("Sum of several", "Mul with a constant above", "Add in float16"),
    ):
        assert phrase in str(refusal.value)


def test_a_cast_that_could_tie_probabilities_is_refused():
    graph = Graph([1, 2])
    graph.Cast(graph.Cast(graph.Softmax("x"), to=onnx.TensorProto.FLOAT16), to=1)
    with pytest.raises(newise.InputError, match="Cast to float16 after the final softmax"):
        newise.certify(loaded(graph), [1e-4, 0], **SINGLE)


def test_only_an_unchanged_onnx_file_has_executions():
    network, builder = absorbing(), Builder([1])
    for other in builder.finish(builder.input), replace(network, nodes=network.nodes[:-1]):
        with pytest.raises(newise.InputError, match="export this model to ONNX"):
            newise.bounds(other, [0.0], eps=0, **SINGLE)
    with pytest.raises(newise.InputError, match="arithmetic must be one of"):
        newise.certify(network, [0.0], arithmetic="float16")
    copy = pickle.loads(pickle.dumps(network))
    assert 0 < newise.certify(copy, [0.0], **SINGLE)[0].radius < 0.5


def test_a_float32_query_has_float32_constants_and_witnesses():
    graph = Graph([1, 1])
    graph.Identity("x")
    network, path = loaded(graph), query(1, 1, 0.1, 0.1, "(> (- Y[0,0]) -0.3)", kind="float32")
    [case] = load_property(path).cases
    assert case.lower == case.upper == (float(np.float32(0.1)),)
    assert case.clauses[0][0].bound == float(np.float32(0.3))
    assert newise.verify(network, path).arithmetic == "float32"
    with pytest.raises(newise.InputError, match="declares float32"):
        newise.verify(network, path, arithmetic="real")
    line = f"verify {path} --network f=model.onnx --serialise-assignments out"
    assert finish(start(line))[:2] == (0, "sat\n")
    saved = onnx.numpy_helper.to_array(onnx.load_tensor("out/X.pb"))
    assert saved.dtype == np.float32 and saved == np.float32(0.1)
    Path(path).write_text(Path(path).read_text().replace("float32", "real", 1))
    with pytest.raises(newise.InputError, match="all be real, or all be float32"):
        load_property(path)


def test_constants_are_rounded_once():
    random = np.random.default_rng(0)
    for double in random.normal(size=500) * 2 ** random.uniform(-160, 120, 500):
        assert nearest_single(Fraction(double)) == float(np.float32(double))
    tie = 1 + Fraction(1, 2**24)
    assert nearest_single(tie) == 1 < nearest_single(tie + Fraction(1, 2**90))
    with pytest.raises(newise.InputError, match="too large for float32"):
        nearest_single(Fraction(10**39))


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "verify model.onnx query.vnnlib --no-attack",
        "certify model.onnx x.npy --eps 0.1 --precision float64",
        "bounds model.onnx x.npy --eps 0.1",
    ],
)
def test_commands_name_their_arithmetic_and_warn_of_a_runtime_that_strays(line):
    absorbing(), query(1, 2, 0.0, 1.0, "(>= Y[0,1] Y[0,0])"), np.save("x.npy", [[0.5]])
    status, printed, errors = finish(start(line))
    assert status == 0 and "Arithmetic: real" in printed
    assert ("warning" in errors) != line.startswith("bounds")
    status, printed, errors = finish(start(f"{line} --arithmetic float32 --json"))
    assert (status, json.loads(printed)["arithmetic"], errors) == (0, "float32", "")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run.jsonl", "run.csv"])
def test_a_stored_run_keeps_its_arithmetic(name):
    absorbing(), np.save("x.npy", [[0.5]])
    line = f"certify model.onnx x.npy --output {name}"
    assert finish(start(f"{line} --arithmetic float32"))[0] == 0
    assert [each.arithmetic for each in newise.read_results(name)] == ["float32"]
    assert "--arithmetic float32 (now real)" in finish(start(f"{line} --resume"))[2]
