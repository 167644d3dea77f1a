"""float16 and quantised models, against onnxruntime and the standard's formulas."""

import pickle
from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from support.onnx_models import Graph
from support.paths import OUTSIDE

import newise
from newise.graph.digest import model_digest
from newise.proofs.solver.witnesses import witness_near
from newise.properties import Case, Condition, Property

CONTROLLER = OUTSIDE / "cases/controller"


def at_points(network, x):
    return newise.bounds(network, x, eps=0, precision="float64")


def mlp(dtype, wrap=lambda g, x: x):
    g = Graph([1, 4], dtype=dtype)
    first, second = (g.normal(*shape).astype(np.float16) for shape in [(4, 8), (8, 2)])
    wrap(g, g.MatMul(g.Tanh(g.MatMul(g.input, first)), second))
    return g.model()


def test_a_float16_model_is_the_graph_of_its_weights_and_replays_in_float16():
    half, single = (newise.load(mlp(dtype)) for dtype in (np.float16, np.float32))
    assert model_digest(half) == model_digest(single)
    x = np.random.default_rng(0).normal(size=(20, 4))
    outputs = pickle.loads(pickle.dumps(half)).replay(x)
    np.testing.assert_array_equal(outputs, outputs.astype(np.float16))
    np.testing.assert_array_equal(outputs, half.replay(x.astype(np.float16)))
    np.testing.assert_allclose(outputs, single.replay(x), atol=0.02)


def test_weights_that_the_file_casts_to_float16_are_the_rounded_ones():
    g = Graph([1, 3])
    weight = g.normal(3, 3).astype(np.float32)
    halves = (g.Cast(each, to=TensorProto.FLOAT16) for each in (g.input, weight))
    g.Cast(g.MatMul(*halves), to=TensorProto.FLOAT)
    found = at_points(newise.load(g.model()), np.eye(3))
    np.testing.assert_allclose(found, [weight.astype(np.float16).astype(float)] * 2, atol=1e-12)


def reaching(low, high, least):
    """Some input in [low, high] has an output of at least `least`."""
    condition = Condition(((0, Fraction(-1)),), -Fraction(least))
    return Property(1, 1, (Case((Fraction(low),), (Fraction(high),), ((condition,),)),))


@pytest.fixture
def half_identity():
    g = Graph([1, 1], dtype=np.float16)
    return newise.load(g.model(g.Relu(g.input)))


def test_a_witness_is_a_float16_inside_the_box(half_identity):
    witness = newise.verify(half_identity, reaching("0.1", "0.7", "0.6")).witness
    [x] = witness.inputs
    assert Fraction("0.6") <= x <= Fraction("0.7")
    assert x == float(np.float16(float(x))) == witness.outputs[0]


@pytest.mark.parametrize(
    ("box", "least", "counts"),
    [
        # Neither box holds a float16. The first is read as 1, and the second as 1.00098.
        (("1.0001", "1.0003"), "0.9", True),
        (("1.0001", "1.0003"), "1.00005", False),
        (("1.0006", "1.0008"), "1.0009", False),
    ],
)
def test_a_point_that_float16_cannot_hold_must_violate_before_and_after_rounding(
    half_identity, box, least, counts
):
    [case] = reaching(*box, least).cases
    assert (witness_near([half_identity], case, np.array([2.0])) is not None) == counts


def round_trip(g, x, scale, zero, **options):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero, **options), scale, zero, **options)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("axis", [None, 1, -1])
@pytest.mark.parametrize("to_float", [False, True])
def test_levels_agree_with_the_standards_reference(dtype, axis, to_float):
    g, limits = Graph([1, 3, 3], opset=21), np.iinfo(dtype)
    scale, zero = np.array([0.7, 1.1, 3]) / limits.max, np.array([3, limits.min, 101], dtype)
    grid = (scale[0], zero[0]) if axis is None else (scale, zero)
    levels = g.QuantizeLinear(g.input, *grid, axis=axis)
    if to_float:
        g.DequantizeLinear(levels, *grid, axis=axis)
    else:
        g.Cast(levels, to=TensorProto.FLOAT)
    x = g.normal(50, 3, 3).astype(np.float32)
    expected = ReferenceEvaluator(g.model()).run(None, {"x": x})[0].reshape(50, 9)
    lower, upper = at_points(newise.load(g.model()), x)
    assert ((lower - 1e-6 <= expected) & (expected <= upper + 1e-6)).all()
    assert np.mean(upper - lower < 1e-6) > 0.95


@pytest.mark.parametrize("scale", [0.1, 0.013, 1 / 255, 0.25])
def test_bounds_hold_the_runtimes_level_on_both_sides_of_every_tie(scale):
    g = Graph([1, 255])
    network = newise.load(g.model(g.Cast(g.QuantizeLinear(g.input, scale), to=TensorProto.FLOAT)))
    ties = ((np.arange(255) + 0.5) * np.float32(scale)).astype(np.float32)
    x = np.array([np.nextafter(ties, np.float32(-1)), ties, np.nextafter(ties, np.float32(99))])
    (lower, upper), levels = at_points(network, x), network.replay(x)
    assert ((lower <= levels) & (levels <= upper)).all()


def quantised_cnn(requantise=True, other=0.05):
    """As onnxruntime's quantiser writes one, but with one weight left for the file to quantise."""
    g, grid = Graph([1, 1, 5, 5]), (0.05, np.int8(-128))
    scales, zeros = np.array([0.01, 0.02]), np.zeros(2, np.int8)
    filters = g.random.integers(-127, 127, (2, 1, 2, 2), dtype=np.int8)
    weight = g.DequantizeLinear(filters, scales, zeros, axis=0)
    bias = g.DequantizeLinear(np.int32([900, -400]), scales * 0.02, axis=0)
    x = round_trip(g, g.Conv(round_trip(g, g.input, 0.02, np.uint8(128)), weight, bias), *grid)
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.Flatten(round_trip(g, x, *grid) if requantise else x)
    x = round_trip(g, x, other, grid[1]) if requantise else x
    g.MatMul(x, round_trip(g, g.normal(8, 3), 0.03, np.int8(0)))
    return newise.load(g.model())


@pytest.mark.parametrize("method", ["ibp", "verinet", "optimized"])
def test_bounds_enclose_a_quantised_network(method):
    network, random = quantised_cnn(), np.random.default_rng(1)
    centre = random.normal(size=(1, 1, 5, 5))
    outputs = network.replay(centre + random.uniform(-0.05, 0.05, (300, 1, 5, 5)))
    lower, upper = newise.bounds(network, centre, eps=0.05, method=method)
    assert (lower <= outputs).all()
    assert (outputs <= upper).all()


def test_only_requantising_that_changes_nothing_is_skipped():
    assert model_digest(quantised_cnn()) == model_digest(quantised_cnn(requantise=False))
    assert [node.kind for node in quantised_cnn(other=0.07).nodes].count("round") == 3


@pytest.mark.parametrize(
    "between",
    [
        lambda g, x: g.Add(x, x),
        lambda g, x: g.Concat(x, g.input, axis=1),
        lambda g, x: g.Max(x, 0.123),
        lambda g, x: round_trip(g, x, 0.1, np.int8(5)),
    ],
)
def test_a_value_that_may_have_left_its_levels_is_rounded_again(between):
    g, grid = Graph([1, 2]), (0.1, np.int8(0))
    round_trip(g, between(g, round_trip(g, g.input, *grid)), *grid)
    assert [node.kind for node in newise.load(g.model()).nodes].count("round") > 1


def test_a_saturated_level_is_exact():
    g = Graph([1, 2])
    network = newise.load(g.model(round_trip(g, g.input, 0.5, np.uint8(0))))
    found = newise.bounds(network, [[-3.0, 200.0]], eps=1)
    np.testing.assert_allclose(found, [[[0, 127.5]]] * 2, atol=1e-3)


def test_levels_may_be_moved_and_compared():
    g = Graph([1, 1, 4])
    levels = g.MaxPool(g.QuantizeLinear(g.input, 0.1, np.int8(0)), kernel_shape=[2])
    network = newise.load(g.model(g.DequantizeLinear(g.Flatten(levels), 0.1)))
    found = at_points(network, [[[0.31, -2, 0.08, 50]]])
    np.testing.assert_allclose(found, [[[0.3, 0.1, 12.7]]] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, q: g.Add(q, q), "Add of quantised integers"),
        (lambda g, q: g.Div(g.Flatten(q), np.uint8(2)), "Div of quantised integers"),
        (lambda g, q: g.Cast(q, to=TensorProto.INT8), "Cast to int8"),
        (lambda g, q: g.DequantizeLinear(q, 0.0), "scale that is not positive"),
        (lambda g, q: g.DequantizeLinear(q, [1.0, 2.0]), "or 3 of each"),
        (lambda g, q: g.DequantizeLinear(q, g.input), "must be constant"),
        (lambda g, q: g.DequantizeLinear(q, np.ones((1, 2)), block_size=2), "block_size = 2"),
        (lambda g, q: g.QuantizeLinear(g.input, 1.0, output_dtype=TensorProto.INT4), "to int4"),
        (lambda g, q: g.QuantizeLinear(g.input, 1.0, output_dtype=17), "to float8"),
    ],
)
def test_refusal(build, message):
    g = Graph([1, 3], opset=21)
    with pytest.raises(newise.InputError, match=message):
        newise.load(g.model(build(g, g.QuantizeLinear(g.input, 0.1))))


def test_a_computed_constant_gets_its_level_unless_rounding_decides_it():
    def model(square):
        g = Graph([1, 1])
        level = g.QuantizeLinear(g.Sqrt([square]), 0.125)
        return g.model(g.Add(g.input, g.DequantizeLinear(level, 0.125)))

    np.testing.assert_allclose(newise.bounds(newise.load(model(2.0)), [0.0], eps=0), 11 / 8)
    with pytest.raises(newise.InputError, match="between two levels"):
        newise.load(model(np.nextafter(np.float32(11.5 / 8) ** 2, np.float32(9))))


@pytest.mark.parametrize(
    ("dtype", "weight"),
    [
        (np.float32, lambda g: g.Add(g.Mul([242.78683], [305.45596]), [-74156.0])),
        (np.float16, lambda g: g.Div([1.0478515625], [0.37255859375])),
    ],
)
def test_a_computed_constant_is_refused_if_onnxruntime_reaches_another_level(dtype, weight):
    """The exact values are 37 and 23 levels, and those that onnxruntime computes 38 and 22."""
    g = Graph([1, 1], dtype=dtype, opset=21)
    level = g.QuantizeLinear(weight(g), 0.125)
    with pytest.raises(newise.InputError, match="other levels in onnxruntime"):
        newise.load(g.model(g.Mul(g.input, g.DequantizeLinear(level, 0.125))))


def test_a_weight_is_refused_if_its_scales_type_decides_its_level():
    """10.049 / 0.1 rounds to 101 in float32, and to 100 in float16, as onnxruntime has it."""
    g = Graph([1, 1], opset=23)
    g.weights.append(numpy_helper.from_array(np.float16(0.1), "scale"))
    level = g.QuantizeLinear([10.049], "scale", np.uint8(0))
    with pytest.raises(newise.InputError, match="float16 and float32 round differently"):
        newise.load(g.model(g.Add(g.input, g.DequantizeLinear(level, 1.0, np.uint8(0)))))


def in_float64(model, x):
    """The controller's formulas on its stored numbers, [count, 1]."""
    values = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    values = {name: array.astype(np.float64) for name, array in values.items()} | {"x": x}
    formulas = {
        "Sub": np.subtract,
        "Div": np.divide,
        "Tanh": np.tanh,
        "Gemm": lambda x, weight, bias: x @ weight.T + bias,
        "QuantizeLinear": lambda x, scale, zero: (np.rint(x / scale) + zero).clip(-128, 127),
        "DequantizeLinear": lambda x, scale, zero: (x - zero) * scale,
    }
    for node in model.graph.node:
        values[node.output[0]] = formulas[node.op_type](*(values[name] for name in node.input))
    return values[model.graph.output[0].name]


@pytest.mark.needs_data("cases")
@pytest.mark.parametrize("eps", [0, 1e-3, 0.05])
@pytest.mark.parametrize("name", ["ctl.half.onnx", "ctl.qdq.onnx"])
def test_bounds_enclose_the_controllers_exact_outputs(name, eps):
    network, model = newise.load(CONTROLLER / name), onnx.load(CONTROLLER / name)
    centres = np.load(CONTROLLER / "ctl.npy")[:10].astype(np.float64)
    offsets = np.random.default_rng(0).uniform(-eps, eps, (500, 4))
    for centre, lower, upper in zip(
        centres, *newise.bounds(network, centres, eps=eps), strict=True
    ):
        exact = in_float64(model, centre + offsets)
        assert lower <= exact.min() <= exact.max() <= upper
        assert np.median(abs(network.replay(centre + offsets) - exact)) < 0.01


@pytest.mark.parametrize("build", [lambda: newise.load(mlp(np.float16)), quantised_cnn])
def test_a_counterexample_changes_the_class_of_the_file_itself(build):
    network = build()
    x = np.random.default_rng(2).normal(size=(4, *network.input_shape)) / 2
    found = [
        each for each in newise.certify(network, x, attack=True) if each.counterexample is not None
    ]
    assert found
    for result in found:
        assert network.replay(result.counterexample[np.newaxis]).argmax() != result.predicted
