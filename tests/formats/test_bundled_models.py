"""The files in models/ are what their README says, and can be certified."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from support.paths import MODELS

import newise

IMAGES = np.load(MODELS / "fashion_images.npy")
LABELS = np.load(MODELS / "fashion_labels.npy")
LSTM = MODELS / "digits_lstm.onnx"
PUMP_DOMAIN = [600, 80, 5, 0.1], [3000, 300, 90, 1]

TABLE6 = {
    "mnist": "ffnn_3x50 ffnn_3x100 ffnn_3x200 ffnn_3x400 ffnn_3x700 ffnn_5x100 "
    "cnn_3layer_2_3 cnn_3layer_4_3 cnn_4layer_5_3 cnn_5layer_5_3 cnn_6layer_5_3",
    "fashion": "ffnn_2x100 ffnn_2x200 ffnn_3x100 ffnn_3x200 ffnn_4x100 "
    "cnn_3layer_2_3 cnn_3layer_4_3 cnn_4layer_5_3 cnn_5layer_5_3",
}
TABLE6_MODELS = [
    MODELS / "table6" / f"{dataset}_{name}.onnx"
    for dataset, names in TABLE6.items()
    for name in names.split()
]
each_table6_model = pytest.mark.parametrize("path", TABLE6_MODELS, ids=lambda path: path.stem)


@pytest.fixture(params=["fashion_mlp_sigmoid", "fashion_cnn_tanh"])
def model(request):
    return MODELS / f"{request.param}.onnx"


def classify(model, images):
    (logits,) = onnxruntime.InferenceSession(model).run(None, {"image": images})
    assert logits.shape == (len(images), 10)
    return logits.argmax(axis=1)


def test_samples():
    assert IMAGES.shape == (20, 1, 28, 28)
    assert LABELS.shape == (20,)
    assert (IMAGES.min(), IMAGES.max()) == (0, 1)
    np.testing.assert_array_equal(np.load(MODELS / "fashion_image.npy"), IMAGES[0])


def test_models_classify_the_samples(model):
    assert classify(model, IMAGES[:1]) == LABELS[0]
    assert np.mean(classify(model, IMAGES) == LABELS) >= 0.8


@pytest.mark.parametrize("path", sorted(MODELS.rglob("*.onnx")), ids=lambda path: path.stem)
def test_models_are_valid_and_record_no_source_paths(path):
    proto = onnx.load(path)
    onnx.checker.check_model(proto, full_check=True)
    for part in (proto, proto.graph, *proto.graph.node):
        assert not part.doc_string
        assert not part.metadata_props


def test_corners_of_the_certified_box_keep_the_label(model):
    (result,) = newise.certify(newise.load(model), IMAGES[0], method="newise")
    assert (result.status, result.label) == ("certified", LABELS[0])
    assert result.radius > 1e-3
    signs = np.random.default_rng(0).choice([-1, 1], size=(200, 1, 28, 28))
    corners = (IMAGES[0] + result.radius * signs).astype(np.float32)
    assert np.all(classify(model, corners) == LABELS[0])


def test_the_lstm_is_as_accurate_as_stated_on_the_digits_that_its_samples_come_from():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    images, labels = (digits.images[1500:] / 16).astype(np.float32), digits.target[1500:]
    accuracy = np.mean(classify(LSTM, images) == labels)
    assert f"{accuracy:.2%} of the other 297" in (MODELS / "README.md").read_text(encoding="utf-8")
    for name, expected in {
        "image": images[0],
        "images": images[:20],
        "labels": labels[:20],
    }.items():
        np.testing.assert_array_equal(np.load(MODELS / f"digits_{name}.npy"), expected)


def test_corners_of_the_lstms_certified_box_keep_the_label():
    image = np.load(MODELS / "digits_image.npy")
    (result,) = newise.certify(newise.load(LSTM), image)
    assert (result.status, result.label) == ("certified", 1)
    assert result.radius > 0.01
    corners = image + result.radius * np.random.default_rng(0).choice([-1, 1], size=(200, 8, 8))
    assert np.all(classify(LSTM, corners.astype(np.float32)) == 1)


def pump_flow(name, readings):
    session = onnxruntime.InferenceSession(MODELS / f"{name}.onnx")
    return session.run(None, {"readings": readings.astype(np.float32)})[0][..., 0]


def test_the_pumps_flow_rises_with_every_sensor_but_temperature():
    axes = np.linspace(*PUMP_DOMAIN, 16).T
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    flow = pump_flow("pump", grid.reshape(-1, 4)).reshape(grid.shape[:-1])
    rises = [bool(np.all(np.diff(flow, axis=sensor) > 0)) for sensor in range(4)]
    assert rises == [True, True, False, True]


def test_the_pumps_copies_differ_from_it_as_stated():
    full, pruned, half = (weights(MODELS / f"pump{end}.onnx") for end in ("", "_pruned", "_half"))
    kept = pruned[1] != 0
    assert kept.mean() == 0.75
    assert np.abs(full[1][~kept]).max() <= np.abs(full[1][kept]).min()
    for ours, theirs in zip(full, half, strict=True):
        np.testing.assert_array_equal(ours.astype(np.float16), theirs)
    readings = np.load(MODELS / "pump_readings.npy")
    assert readings.shape == (20, 4)
    np.testing.assert_array_equal(readings, readings.clip(*PUMP_DOMAIN))
    for name, tolerance in {"pump_pruned": 0.05, "pump_half": 0.002}.items():
        assert 0 < np.abs(pump_flow(name, readings) - pump_flow("pump", readings)).max() < tolerance


def test_the_folder_is_under_15_megabytes():
    files = [path for path in MODELS.rglob("*") if "__pycache__" not in path.parts]
    assert sum(path.stat().st_size for path in files if path.is_file()) < 15_000_000


def evaluated_images(dataset):
    with np.load(MODELS / "table6" / f"{dataset}.npz") as archive:
        return archive["pixels"], archive["labels"]


def weights(path):
    graph = onnx.load(path).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return [arrays[node.input[1]] for node in graph.node if node.op_type in ("Conv", "Gemm")]


@pytest.mark.parametrize("dataset", TABLE6)
def test_table6_images(dataset):
    pixels, labels = evaluated_images(dataset)
    assert (pixels.dtype, pixels.shape) == (np.uint8, (100, 1, 28, 28))
    assert (labels.dtype, labels.shape) == (np.int64, (100,))
    assert set(labels) == set(range(10))


@each_table6_model
def test_table6_models_are_sigmoid_with_non_negative_weights(path):
    operators = [node.op_type for node in onnx.load(path).graph.node]
    assert set(operators) <= {"Conv", "Sigmoid", "Flatten", "Gemm"}
    assert operators.count("Sigmoid") == len(weights(path)) - 1
    for weight in weights(path):
        assert weight.min() >= 0


@each_table6_model
def test_table6_models_have_the_layers_that_their_names_say(path):
    _, kind, size = path.stem.split("_", 2)
    numbers = [int(number) for number in re.findall(r"\d+", size)]
    if kind == "ffnn":
        depth, width = numbers
        expected = [(width, 784), *[(width, width)] * (depth - 1), (10, width)]
    else:
        depth, filters, kernel = numbers
        side = 28 - (depth - 1) * (kernel - 1)
        channels = [1, *[filters] * (depth - 2)]
        expected = [(filters, count, kernel, kernel) for count in channels]
        expected.append((10, filters * side**2))
    assert [weight.shape for weight in weights(path)] == expected


@each_table6_model
def test_table6_models_classify_the_evaluated_images(path):
    dataset = path.stem.split("_")[0]
    pixels, labels = evaluated_images(dataset)
    accuracy = np.mean(classify(path, pixels / np.float32(255)) == labels)
    assert accuracy >= {"mnist": 0.85, "fashion": 0.70}[dataset]  # The paper's weakest networks.
