"""The checker's curves against mpmath, and its readers against onnxruntime and by hand."""

import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from support.onnx_models import Graph, run
from support.paths import SAMPLES
from support.proof_files import box_property, dense, residual

from newise import checker
from newise.checker.claims import Case
from newise.checker.curves import CURVE_ERROR, S_CURVES, Hinge
from newise.checker.domain import Domain
from newise.checker.reader import read_model
from newise.checker.vnnlib import read_property

EXACT = {"Tanh": mpmath.tanh, "Atan": mpmath.atan, "Sigmoid": lambda z: 1 / (1 + mpmath.exp(-z))}


@pytest.mark.parametrize("name", S_CURVES)
def test_values_and_slopes_are_within_the_stated_error(name):
    random = np.random.default_rng(0)
    z = np.concatenate(
        [random.normal(0, 4, 200), 10 ** random.uniform(-320, 3, 100), [0, 32, 64, -1e300]]
    )
    with mpmath.workprec(200), np.errstate(over="ignore"):
        for point, value, slope in zip(z, *S_CURVES[name].at(z), strict=True):
            assert abs(EXACT[name](mpmath.mpf(point)) - value) < CURVE_ERROR / 4
            assert abs(mpmath.diff(EXACT[name], point) - slope) < CURVE_ERROR / 4


@pytest.mark.parametrize(
    ("curve", "plain"),
    [
        (S_CURVES["Tanh"], np.tanh),
        (S_CURVES["Atan"], np.arctan),
        (S_CURVES["Sigmoid"], lambda z: 1 / (1 + np.exp(-z))),
        (Hinge(), lambda z: np.maximum(z, 0)),
        (Hinge(-0.5), lambda z: np.where(z > 0, z, -0.5 * z)),
        (Hinge(bend=0.7), lambda z: np.maximum(z, 0.7)),
    ],
)
def test_the_least_cost_is_that_of_a_fine_grid(curve, plain):
    random = np.random.default_rng(0)
    lower, upper = np.sort(random.normal(0, 3, (2, 600)), axis=0)
    a = random.normal(size=600) * (random.random(600) > 0.1)
    m = np.where(a == 0, 1, a) * random.uniform(-0.2, 1.2, 600) ** 3
    z = np.linspace(lower, upper, 4001)
    with np.errstate(all="ignore"):
        gaps = (a * plain(z) - m * z).min(axis=0) - curve.least(a, m, lower, upper)
    assert gaps.min() > -1e-14
    assert gaps.max() < 5e-3


def moves(graph):
    x = graph.Transpose(graph.Reshape("x", [1, 4, 18]), perm=[0, 2, 1])
    first, second = graph.Split(x, [3, 1], axis=2, outputs=2)
    x = graph.Concat(second, graph.Slice(first, [-1], [-9], [2], [-1]), axis=2)
    x = graph.Gather(graph.Pad(x, [0, 1, 0, 0, 0, 2]), [0, 3, 3, 18], axis=1)
    graph.Squeeze(graph.Unsqueeze(graph.Dropout(x), [1]), [0])


def arithmetic(graph):
    x = graph.Div(graph.Sub(graph.normal(2, 1, 6), graph.Mul(graph.normal(6), "x")), [3.0])
    graph.Sub(graph.Add(x, x), graph.LeakyRelu(graph.Sub(x, [0.5]), alpha=0.3))


def products(graph):
    x = graph.MatMul(graph.normal(5, 6), graph.MatMul("x", graph.normal(2, 6, 3)))
    x = graph.Reshape(graph.MatMul(x, graph.normal(3)), [2, 5])
    graph.Gemm(x, graph.normal(2, 4), graph.normal(4), transA=1, alpha=0.3, beta=-2.0)


def old_padding(graph):
    graph.opset = 9
    x = graph.GlobalMaxPool(graph.Pad("x", pads=[0, 0, 1, 0, 0, 0, 0, 2]))
    graph.Add(graph.Unsqueeze(graph.Squeeze(x), axes=[1, 0]), graph.normal(2, 1, 1))


WINDOWS = [
    {"strides": [2, 1], "pads": [1, 0, 0, 1]},
    {"dilations": [2, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    {"auto_pad": "SAME_LOWER"},
]
BUILDERS = [
    moves,
    arithmetic,
    products,
    old_padding,
    lambda g: g.Neg(g.ReduceMean("x", [-1, 1])),
    lambda g: g.Add(g.ReduceMean("x", [2], keepdims=0), g.Constant(value_floats=[1.0] * 6)),
    lambda g: g.Reshape("x", g.Concat(g.Shape("x", end=2), [0, -1], axis=0)),
    lambda g: g.GlobalAveragePool(g.Atan("x")),
    lambda g: g.Conv(g.Reshape("x", [1, 8, 9]), g.normal(3, 8, 2), strides=[2]),
    *(lambda g, w=w: g.Conv("x", g.normal(4, 1, 3, 2), g.normal(4), group=2, **w) for w in WINDOWS),
    *(lambda g, w=w: g.MaxPool("x", kernel_shape=[3, 2], **w) for w in WINDOWS),
    *(
        lambda g, w=w, pad=pad: g.AveragePool("x", kernel_shape=[3, 2], count_include_pad=pad, **w)
        for w in WINDOWS
        for pad in (0, 1)
    ),
]


def outputs_at(path, x):
    network = read_model(path.read_bytes(), x.shape)
    domain = Domain(network, Case(x.ravel(), x.ravel(), [], [], x.ravel()))
    with np.errstate(all="ignore"):
        domain.refresh(network.count)
    return domain.lower[network.outputs], domain.upper[network.outputs]


@pytest.mark.parametrize("build", BUILDERS)
def test_operators_mean_what_they_do_to_onnxruntime(build, tmp_path):
    build(graph := Graph([1, 2, 6, 6]))
    x, path = graph.normal(1, 2, 6, 6).astype(np.float32).astype(float), graph.save(tmp_path)
    for end in outputs_at(path, x):
        np.testing.assert_allclose(end, run(path, x)[0], atol=2e-5)


def test_a_final_softmax_is_left_out(tmp_path):
    x, path = np.full((1, 2, 6, 6), 0.5), residual("Tanh").save(tmp_path)
    shares = np.exp(outputs_at(path, x)[0])
    np.testing.assert_allclose(shares / shares.sum(), run(path, x)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda g: g.Exp(g.Erf("x")), "Erf, Exp"),
        (lambda g: g.Mul("x", "x"), "Mul"),
        (lambda g: g.Div([1.0], "x"), "Div"),
        (lambda g: g.Pad("x", [0, 0, 0, 1, 0, 0, 0, 1], 2.0), "not pad with zeros"),
        (lambda g: g.Concat("x", np.ones((1, 1, 6, 6)), axis=1), "mixes"),
        (lambda g: g.Relu(g.Softmax(g.Flatten("x"))), "follows a softmax"),
        (lambda g: g.Softmax("x"), "a part of the outputs"),
        (lambda g: g.MaxPool("x", kernel_shape=[2, 2], ceil_mode=1), "ceil_mode"),
        (lambda g: g.MaxPool("x", kernel_shape=[2, 2], pads=[1] * 4, auto_pad=""), "auto_pad"),
        (lambda g: g.Relu("x", domain="."), "Relu of"),
        (lambda g: g.Relu("x", alpha=0.5), "alpha"),
        (lambda g: g.Slice("x", [-9], [-99], [2], [-1]), "no elements"),
        (lambda g: g.Pad("x", [0, 0, 0, 0, 0, 0, 0, 10**9]), "too large"),
        (lambda g: setattr(g, "dtype", np.dtype("uint8")) or g.Add("x", "x"), "not of floats"),
    ],
)
def test_what_is_not_covered_is_named(build, complaint):
    build(graph := Graph([1, 2, 6, 6]))
    with pytest.raises(checker.BadFileError, match=complaint):
        read_model(graph.model().SerializeToString(), (1, 2, 6, 6))


def test_both_versions_of_a_property_give_its_cases():
    network = read_model(dense("Relu", (2, 3, 2)).model().SerializeToString(), (1, 2))
    unwanted = "(or (and (<= (* -2 X_0) -1) (> Y_0 (+ Y_1 0.1))) (and (= Y_1 3e0) (< Y_0 X_1)))"
    first = box_property([0, -1], [1, 2], 2, unwanted)
    second = "(vnnlib-version <2.0>) (declare-network f (declare-input X real [1, 2])"
    second += "(declare-output Y real [2])) ; (assert false)\r" + first[first.index("(assert") :]
    for at in "01":
        second = second.replace(f"X_{at}", f"X[0, {at}]").replace(f"Y_{at}", f"Y[{at}]")
    for text in (first, second):
        narrow, wide = read_property(text, network)
        np.testing.assert_allclose([narrow.lower, wide.lower], [[0.5, -1], [0, -1]], atol=1e-15)
        assert (narrow.lower < [0.5, -1]).all() and (narrow.upper > [1, 2]).all()
        assert narrow.conditions == [(((("Y", 0), -1), (("Y", 1), 1)), Fraction(-1, 10))]
        assert [bound for _, bound in wide.conditions] == [3, -3, 0]
        assert wide.clauses == [{0, 1, 2}]


@pytest.mark.parametrize(
    ("shape", "unwanted", "complaint"),
    [
        ([1, "any"], "(>= Y_0 Y_1)", "first axis"),
        ([1, 2], "(>= Y_0 0.5)", "only compares"),
        ([1, 2], "(>= Y_0 (* " + "1e999 " * 999 + "Y_1))", "too many digits"),
        ([1, 2], "(>= Y_0 " + "[" * 10**5 + ")", "no number"),
    ],
    ids=range(4),
)
def test_a_property_that_is_not_covered_is_refused(shape, unwanted, complaint):
    (graph := Graph(shape)).Softmax("x")
    network = read_model(graph.model().SerializeToString(), (1, 2))
    with pytest.raises(checker.BadFileError, match=complaint):
        read_property(box_property([0, 0], [1, 1], 2, unwanted), network)


def test_weights_and_values_that_underflow_keep_a_size(tmp_path):
    graph = Graph([1, 1], dtype=np.float64)
    graph.LeakyRelu(graph.Gemm("x", [[-1e-300]], alpha=1e-30), alpha=1e-30)
    lower, upper = outputs_at(graph.save(tmp_path), np.array([[1e300]]))
    assert lower <= -1e-60 <= upper


@pytest.mark.slow
def test_the_folder_works_away_from_newise(tmp_path):
    shutil.copytree(Path(checker.__file__).parent, tmp_path / "audit")
    program = "import sys; sys.modules['newise'] = sys.modules['scipy'] = None; import audit\n"
    program += "print(audit.check(*sys.argv[1:])[-1])"
    files = [SAMPLES / "proofs" / "1" / name for name in ("model.onnx", "radii.zip")]
    printed = subprocess.check_output(
        [sys.executable, "-c", program, *files], cwd=tmp_path, text=True
    )
    assert "beats every other class" in printed
