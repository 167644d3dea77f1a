"""What is particular to the CUDA back end. NEWISE_DEVICE=cuda runs the other tests on it too."""

import sys

import numpy as np
import pytest
from support.devices import ON_GPU
from support.paths import MODELS
from support.random_networks import Layers, graph, regions
from support.reference_forward import forward
from support.small_networks import CURVED, INPUTS, radii

import newise
from newise.cli import main
from newise.engine import Engine, cuda_counts, cuda_launcher
from newise.engine.regions import Regions
from newise.graph.builder import Builder
from newise.graph.window import Window

pytestmark = pytest.mark.sanitize("cuda")

gpu_only = pytest.mark.skipif(not ON_GPU, reason="needs NEWISE_DEVICE=cuda")
host_only = pytest.mark.skipif(cuda_launcher() != "host", reason="needs the host launcher")


def test_a_missing_back_end_or_cupy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    missing = "nvcc" if cuda_launcher() == "none" else "pip install .cupy"
    with pytest.raises(newise.InputError, match=missing):
        newise.certify(CURVED, INPUTS, device="cuda")


def test_auto_stays_on_the_cpu(monkeypatch):
    monkeypatch.delenv("NEWISE_DEVICE", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert (radii(CURVED, INPUTS) == radii(CURVED, INPUTS, device="cpu")).all()


@gpu_only
@pytest.mark.parametrize("name", ["sigmoid", "relu", "plain cnn", "resnet"])
def test_radii_are_the_cpu_s(name, method):
    network = graph(name)
    inputs = np.random.default_rng(0).uniform(size=(3, *network.input_shape))
    found = radii(network, inputs, method=method)
    np.testing.assert_allclose(
        found, radii(network, inputs, method=method, device="cpu"), rtol=2e-3
    )


@gpu_only
@pytest.mark.parametrize(
    "name",
    [
        *(
            "mixed",
            "forks",
            "pools",
            "groups",
            "layouts",
            "poles",
            "products",
            "attention",
            "steps",
        ),
        *("gates", "powers and waves", "recurrent"),
    ],
)
def test_every_kernel_gives_the_cpu_s_numbers(name, norm):
    network = graph(name)
    # Equal limits would give a pool's elements equal ranges, and rounding would choose among them.
    limits = np.random.default_rng(0).uniform(0, 0.1, (2, network.nodes[0].size))
    batch = regions(network, norm, (-limits[0], 1 + limits[1]))
    pairs = np.tile([[0, 1], [1, 0], [0, 2]], (3, 1, 1))

    def numbers(device):
        engine = Engine(network, "float64", effort=1, device=device)
        found = [engine.bound(batch, rule, pairs, "every_node") for rule in ("ibp", "verinet")]
        offsets = np.zeros((3, 3, network.nodes[0].size))
        distances = engine.attack(batch, pairs, 3, offsets, np.ones(3))[1]
        tuned = engine.bound(batch, "optimized", pairs).margins
        return np.hstack([distances, *(b.lower for b in found), *(b.margins for b in found)]), tuned

    (plain, tuned), (expected, expected_tuned) = numbers("cuda"), numbers("cpu")
    np.testing.assert_allclose(plain, expected, rtol=1e-6, atol=1e-6)
    # Steps are spent by the tile, and the two devices' tiles differ.
    if (name, norm) != ("steps", "1"):  # There the radius's last bit moves the CPU's own by 8%.
        np.testing.assert_allclose(tuned, expected_tuned, rtol=0.02, atol=0.02)


@gpu_only
@pytest.mark.parametrize("name", ["mixed", "pools", "products", "gates"])
def test_float32_kernels_enclose_the_network(name):
    """Few launches, so that compute-sanitizer can run it."""
    network = graph(name)
    batch = regions(network, "2", (0, 1))
    found = Engine(network, effort=1, device="cuda").bound(batch, "optimized", None, "every_node")
    values = np.hstack(forward(network, batch.centres))
    assert np.isfinite(found.lower[:2]).all()
    assert (found.lower <= values).all() and (values <= found.upper).all()


@gpu_only
def test_a_layer_wider_than_a_tile_agrees_with_the_cpu():
    network = Layers((3,), 0).network("dense:5 tanh dense:531 sigmoid dense:3")
    query = {"inputs": regions(network, "inf").centres, "eps": 0.1, "method": "verinet"}
    expected = newise.bounds(network, **query, device="cpu")
    np.testing.assert_allclose(newise.bounds(network, **query), expected, atol=1e-3)


@gpu_only
def test_a_batch_is_cut_to_fit_the_memory():
    inputs = np.random.default_rng(0).uniform(size=(131, 6))
    query = {"inputs": inputs, "eps": np.linspace(0, 0.1, 131), "method": "verinet"}
    expected = newise.bounds(CURVED, **query, device="cpu")
    for limit in (None, "200K"):
        np.testing.assert_allclose(
            newise.bounds(CURVED, **query, max_memory=limit), expected, atol=1e-4
        )


@gpu_only
@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cupy_arrays_give_what_numpy_arrays_do(dtype, device):
    import cupy

    inputs, options = INPUTS.astype(dtype), {"clip": (0, 1), "attack": True, "device": device}
    labels = np.arange(5) % 4
    found = newise.certify(CURVED, cupy.asarray(inputs), labels=cupy.asarray(labels), **options)
    expected = newise.certify(CURVED, inputs, labels=labels, **options)
    assert [(r.radius, r.attack_radius) for r in found] == [
        (r.radius, r.attack_radius) for r in expected
    ]
    box = {"lower": inputs, "upper": inputs + dtype(0.1)}
    moved = {key: cupy.asarray(value) for key, value in box.items()}
    np.testing.assert_array_equal(
        newise.bounds(CURVED, **moved, device=device), newise.bounds(CURVED, **box, device=device)
    )


@gpu_only
def test_a_subnormal_input_is_not_flushed():
    import cupy

    builder = Builder((1,))
    network = builder.finish(builder.dense(builder.input, [[1e30]]))
    point = cupy.asarray(np.array([1e-38], np.float32))
    lower, upper = newise.bounds(network, lower=point, upper=point)
    np.testing.assert_allclose([lower, upper], 1e-8, rtol=1e-5)


@host_only
def test_inputs_on_the_device_stay_there():
    import cupy

    cupy.downloaded.clear()
    newise.certify(CURVED, cupy.asarray(INPUTS), clip=(0, 1), device="cuda")
    assert 0 < max(cupy.downloaded) <= len(INPUTS)


def counted(engine, method, count, radius=0.02):
    """What one pass with two margins asks of the launcher."""
    inputs = np.random.default_rng(0).uniform(size=(count, engine.network.nodes[0].size))
    regions, pairs = (
        Regions(inputs, np.full(count, radius)),
        np.tile([[0, 1], [0, 2]], (count, 1, 1)),
    )
    before = cuda_counts()
    engine.bound(regions, method, pairs, enough=0.9)
    return {name: total - before[name] for name, total in cuda_counts().items()}


@host_only
def test_a_pass_on_six_layers_takes_few_launches():
    """Five convolutions of five channels on 28x28 pixels, which are over 300 tiles."""
    builder, random = Builder((1, 28, 28)), np.random.default_rng(0)
    x = builder.input
    for _ in range(5):
        filters = random.normal(size=(5, x.shape[0], 3, 3)) / 3
        x = builder.activation(builder.convolution(x, filters), "sigmoid")
    network = builder.finish(builder.dense(x, random.normal(size=(10, x.size))))
    engine = Engine(network, device="cuda")
    counted(engine, "ibp", 1)  # The first pass makes the arrays.
    assert counted(engine, "verinet", 1)["launches"] <= 200


@host_only
@pytest.mark.parametrize("layers", ["dense:6 tanh dense:6 relu", "same:2 sigmoid same:2 relu"])
def test_a_large_group_waits_no_more_often_than_one_input(layers):
    engine = Engine(Layers((1, 2, 2), 0).network(f"{layers} dense:3"), device="cuda")
    counted(engine, "optimized", 1000)  # The first pass makes the arrays.
    one, many = (counted(engine, "optimized", count) for count in (1, 1000))
    assert many == one
    assert one["synchronisations"] <= 3


@gpu_only
@pytest.mark.parametrize("name", ["mixed", "forks", "pools", "layouts", "products", "attention"])
def test_the_order_of_threads_changes_no_bit(name, norm, monkeypatch):
    """It would if two threads of a launch used one number that either of them writes.

    A real GPU chooses its own order each time.
    """
    network, found = graph(name), []
    batch, pairs = regions(network, norm, (0, 1)), np.tile([[0, 1], [0, 2]], (3, 1, 1))
    engine = Engine(network, effort=1, device="cuda")
    for order in ("forward", "backward", "shuffled"):
        monkeypatch.setenv("NEWISE_THREAD_ORDER", order)
        bounds = engine.bound(batch, "optimized", pairs, "every_node")
        points, _ = engine.attack(
            batch, pairs, 2, np.zeros((3, 2, network.nodes[0].size)), np.ones(3)
        )
        found.append(
            np.hstack([bounds.lower, bounds.upper, bounds.margins, points[:, 0]]).tobytes()
        )
    assert len(set(found)) == 1


@gpu_only
@pytest.mark.parametrize(
    "window", [{"before": (1, 1), "after": (1, 0)}, {"stride": (2, 1), "dilation": (1, 2)}]
)
@pytest.mark.parametrize("separate", [False, True])
def test_wide_convolutions_give_the_cpu_s_numbers(window, precision, separate, monkeypatch):
    if separate:
        monkeypatch.setenv("NEWISE_SEPARATE_ARRAYS", "1")
    builder, random = Builder((1, 4, 4)), np.random.default_rng(0)
    x = builder.activation(
        builder.convolution(builder.input, random.normal(size=(32, 1, 1, 1))), "tanh"
    )
    x = builder.convolution(
        x, random.normal(size=(33, 32, 2, 2)) / 8, window=Window.of((2, 2), **window)
    )
    x = builder.activation(x, "tanh")
    network = builder.finish(builder.dense(x, random.normal(size=(3, x.size)) / 8))
    batch, pairs = (
        Regions(random.uniform(size=(2, 16)), np.full(2, 0.1)),
        np.tile([[0, 1]], (2, 1, 1)),
    )
    for method in ("verinet", "optimized"):  # The second also goes forward.
        found, expected = (
            Engine(network, precision, effort=0, device=device).bound(batch, method, pairs).margins
            for device in ("cuda", "cpu")
        )
        np.testing.assert_allclose(found, expected, atol=1e-3)


@gpu_only
def test_tiles_that_do_not_fit_at_once_go_in_waves():
    network = Layers((2, 10, 10), 0).network("same:3 tanh same:3 tanh same:3 tanh dense:3")
    query = {"inputs": np.full(network.input_shape, 0.5), "eps": 0.05, "method": "verinet"}
    np.testing.assert_allclose(
        newise.bounds(network, **query, max_memory="2M"),
        newise.bounds(network, **query, device="cpu"),
        atol=1e-3,
    )


@host_only
def test_a_fault_of_the_device_is_one_line(monkeypatch, capsys):
    def fail(size):
        raise RuntimeError("cudaErrorIllegalAddress: an illegal\nmemory access")

    monkeypatch.setattr("cupy.cuda.alloc", fail)
    files = [str(MODELS / name) for name in ("fashion_mlp_sigmoid.onnx", "fashion_image.npy")]
    assert main(["certify", *files, "--device", "cuda"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "the GPU failed: cudaErrorIllegalAddress: an illegal memory access" in line
