"""The builder's simplifications, the error bounds on rounded constants, and normalisation."""

import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from support.random_networks import Layers
from support.reference_forward import forward

from newise.errors import InputError
from newise.graph.builder import Builder
from newise.graph.normalization import normalized
from newise.graph.rounded import Constant
from newise.graph.window import Window


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def kinds(network):
    return [node.kind for node in network.nodes[1:]]


def assert_computes(network, function):
    inputs = normal(3, *network.input_shape)
    expected = [np.ravel(function(x)) for x in inputs]
    np.testing.assert_allclose(forward(network, inputs)[-1], expected, atol=1e-12)


def assert_encloses(scale, weights, biases):
    """The true constants, given as fractions, lie within the node's stated errors."""
    for stored, true in zip(map(Fraction, scale.weight), weights, strict=True):
        assert abs(stored - true) <= Fraction(scale.weight_error) * abs(stored)
    for stored, error, true in zip(scale.bias, scale.bias_error, biases, strict=True):
        assert abs(Fraction(stored) - true) <= Fraction(error)
    assert scale.weight_error < 1e-14
    assert scale.bias_error.max() < 1e-13


def test_index_maps_compose_and_cancel():
    b = Builder((2, 3, 4))
    there = b.transpose(b.reshape(b.input, (1, 2, 3, 4)), (0, 2, 3, 1))
    assert kinds(b.finish(b.activation(b.transpose(there, (0, 3, 1, 2)), "tanh"))) == ["tanh"]
    network = b.finish(b.index_map(there, [1, -1, 1, 5]))
    assert kinds(network) == ["index map"]
    assert_computes(network, lambda x: [x[1, 0, 0], 0, x[1, 0, 0], x[1, 0, 2]])


@pytest.mark.parametrize(
    ("source", "expected"),
    [([2, 0, 1], []), ([-1, 1, 2, -1, 0], []), ([2, 2, 1], ["index map"]), ([1], ["index map"])],
)
def test_only_permutations_fold_into_dense(source, expected):
    b, weight = Builder((3,)), normal(2, len(source))
    network = b.finish(b.dense(b.index_map(b.input, source), weight))
    assert kinds(network) == [*expected, "dense"]
    assert_computes(network, lambda x: weight @ np.append(x, 0)[source])


def test_a_shift_folds_only_into_an_unshared_layer_without_bias():
    b, weight, shift = Builder((3,)), normal(2, 3), normal(2)
    linear = b.dense(b.input, weight)
    shifted = b.scale(linear, bias=shift)
    assert kinds(b.finish(shifted)) == ["dense"]
    assert kinds(b.finish(b.scale(shifted, bias=0.1))) == ["dense", "scale"]
    shared = b.finish(b.add(linear, shifted))
    assert kinds(shared) == ["dense", "scale", "add"]
    assert_computes(b.finish(shifted), lambda x: weight @ x + shift)
    assert_computes(shared, lambda x: 2 * weight @ x + shift)


def test_a_convolution_with_one_position_is_dense():
    b, weight = Builder((2, 4, 3)), normal(5, 2, 3, 2)
    window = Window.of((3, 2), stride=(9, 9), before=(1, 0), dilation=(1, 2))
    network = b.finish(b.convolution(b.input, weight, np.arange(5), window))
    assert kinds(network) == ["dense"]
    assert_computes(
        network, lambda x: (weight[:, :, 1:] * x[:, :2, ::2]).sum(axis=(1, 2, 3)) + np.arange(5)
    )


def test_nodes_have_the_shapes_and_arrays_that_the_core_needs():
    b, weight = Builder((12,)), normal(2, 2, 3)
    line = b.reshape(b.activation(b.input, "relu", 0.1), (2, 6))
    x = b.add(b.convolution(line, weight, 1.0, Window.of((3,)).same((6,))), line)
    x = b.concat([b.max_pool(x, Window.of((2,))), b.average_pool(x, Window.of((3,)))], axis=1)
    network = b.finish(b.scale(x, [[2.0], [3.0]]))
    for node in network.nodes[1:]:
        shapes = {network.nodes[operand].shape for operand in node.operands}
        if node.kind in ("convolution", "max pool"):
            assert [shape[:2] for shape in [node.shape, *shapes]] == [(2, 1), (2, 1)]
        elif node.kind != "index map":
            assert shapes == {node.shape}
        for field, array in vars(node.operation).items():
            if isinstance(array, np.ndarray):
                assert array.flags.c_contiguous and not array.flags.writeable
                assert array.dtype == (np.int64 if field == "source" else np.float64)
                assert array.ndim == 4 or array.shape == (node.size,)
    assert weight.flags.writeable


def test_bad_constants_and_slopes_are_refused():
    b = Builder((2,))
    b.name = "first"
    for broken in [b.dense(b.input, [[1, np.nan]]), b.scale(b.input, bias=np.inf)]:
        with pytest.raises(InputError, match="'first' has a weight or bias that is NaN"):
            b.finish(broken)
    with pytest.raises(InputError, match="'first' has a weight that float64 cannot represent"):
        b.finish(b.scale(b.input, Constant.of(1e-200) * Constant.of(1e-200)))
    with pytest.raises(InputError, match="at most 1"):
        b.activation(b.input, "relu", 1.5)


@pytest.mark.parametrize("decades", [1, 160])
@pytest.mark.parametrize("seed", range(20))
def test_constant_arithmetic_encloses_the_exact_result(seed, decades):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=6) * 10.0 ** random.integers(-decades, decades, 6)
    numbers = [*numbers, 1.0, 3.0, float(np.float32(0.1)), 2**62 + 1]
    pool = [(Constant.of(number), Fraction(number)) for number in numbers]
    for _ in range(60):
        (a, exact_a), (b, exact_b) = (pool[index] for index in random.integers(len(pool), size=2))
        apply = random.choice([operator.add, operator.sub, operator.mul, operator.truediv])
        result = apply(a, b)
        if np.isfinite([result.value, result.error]).all():
            exact = apply(exact_a, exact_b)
            assert abs(Fraction(float(result.value)) - exact) <= Fraction(float(result.error))
            pool.append((result, exact))


def test_a_product_of_constant_matrices_encloses_the_exact_result():
    a, b = normal(4, 30) * 10 ** normal(30), normal(30, 3)
    a[0], exact = 0, np.vectorize(Fraction, [object])
    found = (Constant.of(a) / Constant.of(3.0)) @ (Constant.of(b) / Constant.of(7.0))
    assert (abs(exact(found.value) - exact(a) @ exact(b) / 21) <= exact(found.error)).all()
    assert not found.error[0].any()
    assert found.is_precise()


def test_batch_norm_carries_its_rounding_error():
    scale, bias, mean, variance = normal(4, 50)
    scale[0], variance = 0, variance**2
    b = Builder((50,))
    network = b.finish(b.batch_norm(b.input, scale, bias, mean, variance, 1e-5))
    with mpmath.workprec(300):
        roots = [Fraction(str(mpmath.sqrt(mpmath.mpf(v) + 1e-5))) for v in variance]
    weights = [Fraction(s) / root for s, root in zip(scale, roots, strict=True)]
    biases = [Fraction(c) - Fraction(m) * w for c, m, w in zip(bias, mean, weights, strict=True)]
    assert_encloses(network.nodes[1].operation, weights, biases)


def test_average_pool_carries_the_error_of_a_third():
    b = Builder((1, 3))
    network = b.finish(b.average_pool(b.input, Window.of((3,)).same((3,))))
    assert_encloses(network.nodes[-1].operation, [Fraction(1, n) for n in (2, 3, 2)], [0] * 3)


def identity(shape):
    b = Builder(shape)
    return b.finish(b.input, "softmax", lambda inputs: inputs.reshape(len(inputs), -1))


@pytest.mark.parametrize(
    ("shape", "along"), [((3, 2, 4), (3, 1, 1)), ((2, 4, 3), (3,)), ((1, 3, 2, 1), (3, 1, 1))]
)
def test_normalization_finds_the_channel_axis(shape, along):
    mean, std = np.array([0.1, 0.2, 0.3]), np.array([0.7, 0.3, 0.9])
    network, inputs = normalized(identity(shape), mean, std), normal(2, *shape)
    assert_computes(network, lambda x: (x - mean.reshape(along)) / std.reshape(along))
    np.testing.assert_allclose(network.replay(inputs), forward(network, inputs)[-1], atol=1e-12)
    assert network.head == "softmax"


def test_normalization_carries_its_rounding_error():
    scale = normalized(identity((2,)), [0.1, 0.0], [0.3]).nodes[1].operation
    assert_encloses(scale, [1 / Fraction(0.3)] * 2, [-Fraction(0.1) / Fraction(0.3), 0])


@pytest.mark.parametrize(
    ("shape", "mean", "std", "message"),
    [
        ((3, 2, 3), [0, 0, 0], [1], "both"),
        ((2, 3, 4), [0], [1, 1, 1], "neither"),
        ((2, 3), [0, 0], [1, 1, 1], "2 values but std has 3"),
        ((2,), [], [1], "0 values"),
        ((2,), [0], [0], "positive"),
        ((2,), [np.nan], [1], "finite"),
    ],
)
def test_bad_normalization(shape, mean, std, message):
    with pytest.raises(InputError, match=message):
        normalized(identity(shape), mean, std)


def test_a_network_can_be_applied_to_any_tensor():
    inner = Layers((2, 3), 0).network("dense:5 tanh dense:2")
    builder = Builder((6,))
    outer = builder.finish(builder.apply(inner, builder.scale(builder.input, 2.0)))
    points = np.random.default_rng(0).normal(size=(4, 6))
    assert np.array_equal(forward(outer, points)[-1], forward(inner, 2 * points)[-1])
