"""`bounds` on regions that are not plain balls."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.commands import write_files
from support.random_networks import Layers
from support.reference_bounds import DUAL
from support.reference_forward import forward
from support.regions import INPUTS, KINDS, SHAPE, basis, patched, points

import newise
from newise.cli import main

CURVED = Layers(SHAPE, 0).network("dense:9 tanh dense:7 sigmoid dense:4")
LINEAR = Layers(SHAPE, 0).network("dense:4")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["ibp", "optimized", "quadratic"])
def test_every_point_and_layer_is_inside(kind, method, norm):
    options = {"eps": 0.4, "norm": norm, "method": method, **KINDS[kind]}
    layers = newise.layer_bounds(CURVED, INPUTS[:2], **options)
    lower, upper = newise.bounds(CURVED, INPUTS[:2], **options)
    for row, x in enumerate(INPUTS[:2]):
        values = forward(CURVED, points(x, 0.4, KINDS[kind], norm))
        assert (lower[row] <= values[-1]).all() and (values[-1] <= upper[row]).all()
        for layer, value in zip(layers, values, strict=True):
            assert (layer.lower[row] <= value).all() and (value <= layer.upper[row]).all()


@pytest.mark.parametrize("kind", ["weights", "mask", "directions", "brightness", "shadow"])
def test_a_linear_model_gets_its_exact_range(kind, norm):
    lower, upper = newise.bounds(LINEAR, INPUTS, eps=0.3, norm=norm, std=0.5, **KINDS[kind])
    for row, x in enumerate(INPUTS):
        slopes = basis(x, KINDS[kind]) @ LINEAR.nodes[-1].operation.weight.T / 0.5
        exact = 0.3 * np.linalg.norm(slopes, DUAL[norm], axis=0)
        np.testing.assert_allclose((upper - lower)[row] / 2, exact, atol=1e-4)


@pytest.mark.parametrize("name", ["per_feature", "directions"])
def test_the_tails_of_a_bell_curve_may_underflow(name):
    bell = np.reshape([1, 1e-5, 1e-200, 1e-310, 5e-324, 0], SHAPE)
    found = newise.bounds(CURVED, INPUTS, eps=0.1, **{"per_feature": bell, name: bell})
    cut = bell * (bell > 1e-100)
    expected = newise.bounds(CURVED, INPUTS, eps=0.1, **{"per_feature": cut, name: cut})
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_patch_gives_the_union_of_its_positions():
    network, x = Layers((3, 4, 5), 0).network("dense:3"), np.full((3, 4, 5), 0.25)
    lower, upper = newise.bounds(network, [x, 2 * x], perturb="patch:2x3", clip=(0, 1))
    for row, image in enumerate([x, 2 * x]):
        boxes = [patched(image, (2, 3), *at) for at in np.ndindex(3, 3)]
        ends = {"lower": np.min(boxes, axis=1), "upper": np.max(boxes, axis=1)}
        lows, highs = newise.bounds(network, **ends)
        np.testing.assert_array_equal([lower[row], upper[row]], [lows.min(0), highs.max(0)])


@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 5, 3)])
def test_weights_by_channel_and_by_pixel(shape):
    network, first = Layers(shape, 0).network("dense:2"), shape[0] == 3
    channels, pixels = np.array([1, 0, 2.0]), np.arange(20.0).reshape(4, 5)
    for given, whole in (
        (channels, channels[:, None, None] if first else channels),
        (pixels, pixels if first else pixels[..., None]),
    ):
        [layer, _] = newise.layer_bounds(network, np.zeros(shape), eps=1, per_feature=given)
        np.testing.assert_allclose(layer.upper[0], np.broadcast_to(whole, shape).ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_feature": [1, 2, 3, 4]}, r"shape \(4,\), but the model takes \(2, 3\)"),
        ({"per_feature": np.ones((3, 2))}, r"shape \(3, 2\)"),
        ({"per_feature": [1, -1]}, "not negative, not -1"),
        ({"per_feature": np.inf}, "must be finite"),
        ({"per_feature": 0}, "nothing can move"),
        ({"clip_lower": np.nan}, "holds NaN"),
        ({"clip_lower": 0.5}, "outside its limits"),
        ({"clip_lower": 2, "clip": (0, 1)}, "lower limit 2.0, above its upper 1.0"),
        ({"directions": np.ones((2, 5))}, "directions has shape"),
        ({"directions": np.full(SHAPE, np.nan)}, "directions holds NaN"),
        ({"directions": np.zeros((0, *SHAPE))}, "directions is empty"),
        ({"perturb": "blur"}, "brightness, contrast or a size"),
        ({"perturb": "patch:1x1", "eps": None}, "finite limits"),
        ({"perturb": "patch:1x1", "clip": (0, 1)}, "no radius"),
        ({"perturb": "patch:3x1", "clip": (0, 1), "eps": None}, "does not fit an image of 2x3"),
        ({"perturb": ["patch:1x1", "contrast"], "clip": (0, 1)}, "takes any values"),
        ({"perturb": "patch:1x1 patch:1x2"}, "one patch at a time"),
    ],
)
def test_bad_regions_are_refused(options, message):
    with pytest.raises(newise.InputError, match=message):
        newise.bounds(CURVED, INPUTS, **{"eps": 0.1} | options)


def test_a_box_takes_no_region():
    with pytest.raises(newise.InputError, match="a box takes no per_feature"):
        newise.bounds(CURVED, lower=INPUTS, upper=INPUTS, per_feature=2)


def test_radii_that_could_be_meant_by_feature_get_a_warning():
    network, inputs, eps = Layers((4,), 0).network("dense:2"), np.eye(4), [1, 0.02, 15, 0.01]
    with pytest.warns(UserWarning, match="per_feature") as caught:
        found = newise.bounds(network, inputs, eps=[eps])
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for row in range(4):
            alone = newise.bounds(network, inputs[row], eps=eps[row])
            np.testing.assert_array_equal(np.array(found)[:, row], np.array(alone)[:, 0])
        newise.bounds(network, inputs, eps=np.transpose([eps]))


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25\n",
        "0.5\n0.25\n",
        "sex;income\n0,5;0,25\n",
        "Noise\n\nsex,income\n.5,.25\n",
        "sensor,noise\nsex,0.5\nincome,0.25\n",
    ],
)
def test_values_are_typed_or_in_a_file(text, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_files()
    Path("w.csv").write_text(text)
    np.save("w.npy", [0.5, 0.25])
    np.save("x.npy", [1.0, 2.0])
    records = []
    for values in ("0.5 1/4", "w.csv", "w.npy"):
        line = f"bounds people.onnx x.npy --eps 1 --per-feature {values} --clip-lower -inf 1.9"
        assert main([*line.split(), "--json"]) == 0
        records.append(json.loads(capsys.readouterr().out))
    assert records[0] == records[1] == records[2] and records[0]["per_feature"] == [0.5, 0.25]
    ends = 1 / (1 + np.exp([-2.4, -3.75]))
    np.testing.assert_allclose(records[0]["lower"] + records[0]["upper"], ends, atol=1e-5)
