"""What runtimes compute lies inside the float32 bounds, with no tolerance."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from support.onnx_models import Graph
from support.paths import OUTSIDE

import newise
from newise.graph import noise
from newise.options import METHODS

HALF = onnx.TensorProto.FLOAT16
LEVELS = onnxruntime.GraphOptimizationLevel
CURVES = ["Relu", "Sigmoid", "Tanh", "Atan", "Elu", "Softplus", "LeakyRelu", "HardSigmoid", "Abs"]


def runs(model, points):
    """onnxruntime's outputs, without and with its rewriting of the graph."""
    for level in LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 4
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        [source] = session.get_inputs()
        shape = [size if isinstance(size, int) else 1 for size in source.shape]
        kind = {"tensor(float16)": np.float16, "tensor(double)": float}.get(source.type, np.float32)
        feeds = ({source.name: x.reshape(shape).astype(kind)} for x in points)
        yield np.array([session.run(None, feed)[0].ravel() for feed in feeds])


def assert_encloses(model, centres, eps, executions=runs, **options):
    """At the centres, and at corners and inner points of the ball around the first."""
    network, random = newise.load(model), np.random.default_rng(0)
    centres = centres.reshape(-1, *network.input_shape)
    steps = random.uniform(-1, 1, (8, *network.input_shape))
    steps[::2] = np.sign(steps[::2])
    for inputs, radius, points in (
        (centres, 0, centres),
        (centres[0], eps, centres[0] + eps * steps),
    ):
        low, high = newise.bounds(network, inputs, eps=radius, arithmetic="float32", **options)
        assert np.isfinite([low, high]).all()
        for outputs in executions(model, points):
            assert (low <= outputs).all() and (outputs <= high).all()


def random_graph(seed):
    """Images, then vectors. Large offsets and unequal scales make rounding matter."""
    graph = Graph([1, 4, 6, 6], seed=seed)
    random, normal = graph.random, graph.normal

    def numbers(*shape):
        return normal(*shape) * random.choice([0.1, 1, 30])

    def curve(x):
        return getattr(graph, random.choice(CURVES))(x)

    def convolved(x):
        return graph.Conv(x, normal(4, 4, 3, 3) / 4, numbers(4), pads=[1] * 4)

    def normalised(x):
        mean, variance = numbers(4), random.uniform(0.1, 2, 4)
        return graph.BatchNormalization(x, np.sqrt(variance), mean, mean, variance)

    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    layers = [
        lambda x: curve(normalised(convolved(x))),
        lambda x: graph.Relu(graph.Add(convolved(curve(convolved(x))), x)),
        lambda x: graph.Sum(convolved(x), convolved(x), numbers(4, 1, 1)),
        lambda x: graph.Mean(x, curve(x), graph.Neg(x)),
        lambda x: graph.Div(graph.Sub(x, numbers(4, 1, 1)), graph.Sqrt(random.uniform(1, 2, 6))),
        lambda x: graph.Mul(convolved(x), graph.Div(normal(4, 1, 1), 3.0)),
        lambda x: graph.Mul(x, graph.Sigmoid(x)),
        lambda x: graph.Sub(x, graph.GlobalAveragePool(x)),
        lambda x: graph.AveragePool(x, **window),
        lambda x: graph.MaxPool(x, **window),
        lambda x: graph.Clip(convolved(x), -0.3, random.choice([0.7, 3e38])),
        lambda x: graph.Max(x, convolved(x)),
        lambda x: graph.PRelu(x, normal(4, 1, 1)),
        lambda x: graph.ConvTranspose(x, normal(4, 4, 3, 3) / 4, pads=[1] * 4),
        lambda x: graph.Conv(graph.Concat(x, convolved(x), axis=1), normal(4, 8, 1, 1)),
        lambda x: graph.MatMul(graph.Transpose(x, perm=[0, 1, 3, 2]), normal(6, 6)),
        lambda x: graph.Cast(graph.Cast(x, to=HALF), to=onnx.TensorProto.FLOAT),
    ]
    x = "x"
    for at in seed % len(layers), *random.integers(len(layers), size=2):
        x = layers[at](x)
    x = graph.Gemm(graph.Flatten(x), normal(144, 8) / 12, numbers(8), alpha=0.3, beta=1.7)
    x = graph.Add(graph.MatMul(curve(x), normal(8, 3)), normal(3))
    getattr(graph, random.choice(["Identity", "Softmax", "LogSoftmax", "Sigmoid"]))(x)
    return graph.model(), normal(4, 144)


@pytest.mark.parametrize("seed", range(68))
def test_random_graphs(seed):
    assert_encloses(*random_graph(seed), 1e-6, method="verinet", precision="float64")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    for seed in range(3):
        assert_encloses(*random_graph(seed), 1e-3, method=method)


def in_pytorch(model, points):
    """An interpreter for the operators above that PyTorch has under one name."""
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    pool = {"kernel_size": 3, "stride": 1, "padding": 1}
    operators = {
        "Conv": lambda x, w, b=None, pads=(0,), strides=1, **_: f.conv2d(x, w, b, strides, pads[0]),
        "ConvTranspose": lambda x, w, **_: f.conv_transpose2d(x, w, padding=1),
        "BatchNormalization": lambda x, w, b, mean, variance: f.batch_norm(x, mean, variance, w, b),
        "Gemm": lambda x, w, b, transB=0, **rest: torch.addmm(b, x, w.T if transB else w, **rest),
        "Sum": lambda *terms: sum(terms),
        "Mean": lambda *terms: torch.stack(terms).mean(0),
        "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
        "AveragePool": lambda x, **_: f.avg_pool2d(x, count_include_pad=False, **pool),
        "MaxPool": lambda x, **_: f.max_pool2d(x, **pool),
        "PRelu": lambda x, slopes: f.prelu(x, slopes.ravel()),
        "Concat": lambda *parts, axis: torch.cat(parts, axis),
        "Transpose": lambda x, perm: x.permute(perm),
        "Cast": lambda x, to: x.half() if to == HALF else x.float(),
        "Flatten": lambda x, **_: x.flatten(1),
        "HardSigmoid": lambda x: (0.2 * x + 0.5).clip(0, 1),
        "Softmax": lambda x: x.softmax(-1),
        "LogSoftmax": lambda x: x.log_softmax(-1),
        "Identity": torch.clone,
        "LeakyRelu": f.leaky_relu,
        "Elu": f.elu,
        "Softplus": f.softplus,
    }
    [source] = model.graph.input
    shape = [axis.dim_value for axis in source.type.tensor_type.shape.dim[1:]]
    values = {w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in model.graph.initializer}
    values[source.name] = torch.tensor(np.float32(points).reshape(-1, *shape))
    for node in model.graph.node:
        operator = operators.get(node.op_type) or getattr(torch, node.op_type.lower())
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        values[node.output[0]] = operator(*map(values.get, node.input), **options)
    yield values[model.graph.output[0].name].numpy()


@pytest.mark.parametrize("seed", range(34))
def test_random_graphs_in_pytorch(seed):
    assert_encloses(*random_graph(seed), 1e-6, in_pytorch, method="verinet", precision="float64")


@pytest.mark.slow
@pytest.mark.needs_data("suite")
@pytest.mark.parametrize("executions", [runs, in_pytorch])
def test_suite_networks(executions):
    paths = sorted((OUTSIDE / "suite").glob("*.onnx"))
    assert len(paths) == 12
    for path in paths:
        centres = np.load(path.with_suffix(".npy"))[:3].astype(float)
        assert_encloses(onnx.load(path), centres, 1e-5, executions, method="verinet")


@pytest.mark.parametrize("executions", [runs, in_pytorch])
@pytest.mark.parametrize(
    ("name", "kind", "exact"),
    [
        ("Sigmoid", "sigmoid", lambda z: np.exp(-np.logaddexp(0, -z))),
        ("Tanh", "tanh", np.tanh),
        ("Atan", "arctan", np.arctan),
        ("Elu", "elu", lambda z: np.where(z > 0, z, np.expm1(z.clip(max=0)))),
        ("Softplus", "softplus", lambda z: np.logaddexp(0, z)),
    ],
)
def test_curves_err_by_at_most_half_of_what_is_assumed(name, kind, exact, executions):
    random = np.random.default_rng(0)
    sizes = np.r_[random.uniform(0, 20, 2**19), 2 ** random.uniform(-149, 48, 2**17), 0]
    z = np.float32([*sizes, *-sizes]).astype(float)[np.newaxis]
    graph = Graph(z.shape)
    getattr(graph, name)("x")
    relative, absolute, _ = noise.CURVES[kind]
    for outputs in executions(graph.model(), z):
        assert (abs(outputs - exact(z)) <= (relative * abs(exact(z)) + absolute) / 2).all()


@pytest.mark.parametrize("executions", [runs, in_pytorch])
@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_heads(name, classes, executions):
    graph = Graph([1, classes])
    getattr(graph, name)("x")
    logits = graph.normal(40, classes) * np.geomspace(1e-6, 1e6, 40)[:, np.newaxis]
    assert_encloses(graph.model(), logits, 1e-6, executions, method="ibp")
    network = newise.load(graph.model())
    low, high = newise.bounds(
        network, logits[:30], eps=0, rows=np.eye(classes)[:2], arithmetic="float32", method="ibp"
    )
    for outputs in executions(graph.model(), logits[:30]):
        assert (low <= outputs[:, :2]).all() and (outputs[:, :2] <= high).all()


def summed(terms):
    return float(np.cumsum(np.float32(terms), dtype=np.float32)[-1])


@pytest.mark.parametrize("count", [20, 63, 64, 1000])
@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize("small", [1 - 2**-10, 1 + 2**-10])
def test_the_worst_order_of_a_sum_is_covered_and_nearly_reaches_the_bound(count, cancels, small):
    """Beside 1, each small term is lost or doubled."""
    terms = np.array([1, *[small * 2.0**-24] * count, *[-1] * cancels])
    graph = Graph([1, len(terms)])
    graph.MatMul("x", terms[:, np.newaxis])
    network, ones = newise.load(graph.model()), np.ones(len(terms))
    [[low]], [[high]] = newise.bounds(network, ones, eps=0, arithmetic="float32")
    orders = [terms, terms[::-1], np.sort(terms), *(graph.random.permutation(terms) for _ in "abc")]
    assert all(low <= summed(order) <= high for order in orders)
    if count == 1000:
        assert abs(summed(terms) - terms.sum()) > 0.97 * (high - low) / 2


@pytest.mark.parametrize("count", [30, 500])
def test_a_residual_that_starts_the_sum_meets_all_its_roundings(count):
    graph, small = Graph([1, count]), 2.0**-24 * (1 - 2**-10)
    graph.Add(graph.MatMul("x", np.full((count, count), small)), "x")
    low, _ = newise.bounds(newise.load(graph.model()), np.ones(count), eps=0, arithmetic="float32")
    assert (low <= summed([1, *[small] * count])).all()


def test_copies_of_one_value_do_not_share_their_rounding():
    graph = Graph([1, 1])
    graph.Add(graph.MatMul("x", [[2.0**24]]), [[0.75, 1.25]])
    network = newise.load(graph.model())
    [[low]], [[high]] = newise.bounds(network, [1.0], eps=0, rows=[-1, 1], arithmetic="float32")
    assert low <= np.diff(network.replay(np.ones((1, 1)))).item() == 2 <= high


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_inputs_of_other_types(dtype):
    graph = Graph([1, 5], dtype=dtype)
    graph.Cast(graph.Relu("x"), to=onnx.TensorProto.FLOAT)
    model = graph.model()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_encloses(model, graph.normal(9, 5) * np.geomspace(1e-9, 1e4, 5), 1e-9)


def test_a_folded_constant_is_rounded():
    graph = Graph([1, 1])
    graph.Add("x", graph.Sub(graph.Add([64.0], [1e-6]), [64.0]))
    assert_encloses(graph.model(), np.zeros(1), 1e-9)


def test_normalisation_is_charged():
    graph = Graph([1, 1])
    graph.Identity("x")
    x, options = np.float32(1000.1), {"mean": 1000.1, "std": 1e-3, "arithmetic": "float32"}
    [[low]], [[high]] = newise.bounds(newise.load(graph.model()), [x], eps=0, **options)
    assert low <= (x - np.float32(1000.1)) / np.float32(1e-3) <= high


def test_each_layer_that_is_listed_holds_the_runtime_s_tensor():
    graph = Graph([1, 100])
    weights = graph.normal(100, 4)
    total = graph.MatMul("x", weights)
    curve = graph.Tanh(total)
    network, x = newise.load(graph.model()), graph.normal(1, 100)
    layers = newise.layer_bounds(network, x, eps=0, arithmetic="float32")
    assert [layer.kind for layer in layers] == ["input", "input", "dense", "tanh"]
    for layer, name in zip(layers[2:], (total, curve), strict=True):
        for outputs in runs(graph.model(name), x):
            assert (layer.lower <= outputs).all() and (outputs <= layer.upper).all()
    below, low, above, high = newise.linear_bounds(network, x, eps=1e-9, arithmetic="float32")
    assert (below @ x[0] + low <= outputs).all() and (outputs <= above @ x[0] + high).all()


def test_a_clip_s_distant_limit_acts_inside_a_sum():
    graph = Graph([1, 1])
    graph.Mul(graph.Clip(graph.Mul("x", 2.0**30), -(2.0**50), 2.0**50), 2.0**-40)
    network = newise.load(graph.model())
    assert network.replay(np.array([[2.0**30]])) == 2**10
    assert newise.bounds(network, [2.0**30], eps=0, arithmetic="float32")[0] <= 2**10
    assert_encloses(graph.model(), np.ones(1), 1e-3)


def test_a_sum_is_merged_across_a_cast_that_changes_nothing():
    """onnxruntime drops the cast, and starts the sum from the bias."""
    graph = Graph([1, 2**14])
    total = graph.Cast(graph.MatMul("x", np.ones((2**14, 2))), to=onnx.TensorProto.FLOAT)
    graph.Add(total, [2.0**24] * 2)
    assert_encloses(graph.model(), np.full(2**14, 0.99 / 256), 1e-9, method="ibp")


def test_a_sum_is_merged_across_an_imprecise_factor():
    count = 1000
    graph = Graph([1, count])
    factor = graph.Sub(graph.Add([100.0], [1.00001]), [100.0])
    graph.Add(graph.Mul(graph.MatMul("x", np.full((count, 1), 0.9)), factor), [2.0**24])
    low, _ = newise.bounds(newise.load(graph.model()), np.ones(count), eps=0, arithmetic="float32")
    assert low <= summed([2**24, *[0.9] * count])

    graph = Graph([1, 1])
    graph.Mul("x", graph.Mul([1e-38], [0.3]))
    with pytest.raises(newise.InputError, match="Mul by a computed constant"):
        newise.bounds(newise.load(graph.model()), [1.0], eps=0, arithmetic="float32")


def test_a_broadcast_sum_may_start_from_any_term():
    graph = Graph([1, 1])
    graph.Sum("x", graph.Neg("x"), [[0.75, 1.25]])
    network = newise.load(graph.model())
    [[low]], [[high]] = newise.bounds(network, [2.0**24], eps=0, rows=[-1, 1], arithmetic="float32")
    assert low <= summed([2**24, 1.25, -(2**24)]) - summed([2**24, 0.75, -(2**24)]) == 2 <= high


def test_a_scalar_factor_that_is_applied_after_the_next_product_cannot_overflow():
    """onnxruntime gives infinity at 2^40."""
    graph = Graph([1, 2])
    x = graph.Mul(graph.Mul("x", [2.0**49, 2.0**48]), 2.0**-49)
    graph.Mul(graph.MatMul(x, np.eye(2) * 2.0**49), [2.0**-49, 2.0**-48])
    with pytest.raises(newise.InputError, match="may overflow"):
        newise.bounds(newise.load(graph.model()), [2.0**40, 1], eps=0, arithmetic="float32")


@pytest.mark.parametrize(("half", "one"), [(0.5, 1.0), (0.500004, 1.0), (0.5, 1.000009)])
def test_a_formula_near_to_gelu_is_replaced_by_gelu(half, one):
    graph = Graph([1, 64])
    x = graph.Neg("x")
    cubic = graph.Mul(graph.Add(graph.Mul(graph.Mul(x, 0.044715), x), 1.0), graph.Mul(x, 0.79788))
    graph.Neg(graph.Mul(graph.Add(graph.Tanh(cubic), one), graph.Mul(x, half)))
    assert_encloses(graph.model(), np.linspace(-6, 6, 64), 1e-9, precision="float64")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # PyTorch's exporter warns of its own internals.
def test_a_module_rounds_the_steps_that_its_exporter_folds():
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    nn, x = torch.nn, torch.ones(1, 1, 1, 1)
    module = nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), nn.ReLU6(), nn.Flatten()).eval()
    with torch.no_grad():
        module[0].weight[:], module[0].bias[:], module[1].running_mean[:] = 1, 2**26, 2**26
    network = pickle.loads(pickle.dumps(newise.load(module, example=x)))
    low, high = newise.bounds(network, x.numpy(), eps=0, arithmetic="float32")
    assert low <= module(x).item() == 0 and network.replay(x.numpy()) <= high < np.inf
