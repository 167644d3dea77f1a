"""What NeWise proves, it can store, and the checker accepts."""

import numpy as np
import onnx
import pytest
from support.onnx_models import Graph
from support.paths import MODELS, OUTSIDE, SAMPLES
from support.proof_files import Stored, an_input, box_property, dense, residual

import newise
from newise.checker.steps import STEPS
from newise.cli import main

CURVES = ["Sigmoid", "Tanh", "Atan", "Relu"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_radius(graph, **options):
    onnx.save(graph.model(), "model.onnx")
    network = newise.load("model.onnx")
    inputs = an_input(network)
    [result] = newise.certify(network, inputs, **options)
    radii = newise.write_proof("proof.zip", "model.onnx", inputs, [result])
    assert 0 < 0.999 * result.radius <= radii[0] <= result.radius
    assert (
        f"class {result.label} beats" in newise.check("model.onnx", "proof.zip")[-1]
        or "threshold" in options
    )
    return Stored("proof.zip")


@pytest.mark.sanitize("cpu")
@pytest.mark.parametrize("build", [dense, residual])
@pytest.mark.parametrize("curve", CURVES)
def test_every_method_of_lines(build, curve, method):
    assert "quadratic" not in stored_radius(build(curve), method=method).names


@pytest.mark.parametrize("build", [dense, residual])
@pytest.mark.parametrize("curve", ["Tanh", "LeakyRelu"])
@pytest.mark.parametrize("clip", [None, (0.05, 0.9), (0.05, np.inf)])
def test_every_norm(build, curve, norm, clip):
    stored_radius(build(curve), norm=norm, clip=clip)


@pytest.mark.slow
@pytest.mark.parametrize("build", [dense, residual])
@pytest.mark.parametrize("curve", ["Sigmoid", "Relu"])
def test_quadratic_bounds(build, curve, norm):
    stored = stored_radius(build(curve), method="quadratic", norm=norm)
    assert "quadratic" in stored.names or norm == "1"


def test_the_closed_form():
    assert "quadratic" in stored_radius(dense("Tanh", (20, 30, 3))).names


def test_a_target_a_normalisation_and_a_threshold():
    stored_radius(residual("Relu"), mean=[0.1, 0.2], std=[0.5, 0.3])
    assert (
        "(x - [[[0.1]], [[0.2]]]) / [[[0.5]], [[0.3]]]"
        in newise.check("model.onnx", "proof.zip")[1]
    )
    stored_radius(dense("Tanh"), target=3)
    assert "beats class 3 " in newise.check("model.onnx", "proof.zip")[-1]
    graph = dense("Tanh", (6, 8, 8, 1))
    graph.Sigmoid(graph.nodes[-1].output[0])
    for threshold, side in ((0.02, "above"), (0.98, "below")):
        stored_radius(graph, threshold=threshold)
        assert f"is {side} {threshold} " in newise.check("model.onnx", "proof.zip")[-1]


@pytest.mark.sanitize("cpu")
@pytest.mark.usefixtures("lines_only")
@pytest.mark.parametrize(
    ("curve", "inputs"), [("Relu", 4), ("Relu", 24), ("Tanh", 3), ("Tanh", 24)]
)
def test_branch_and_bound(curve, inputs, norm):
    """Few inputs are split themselves, and otherwise neurons are."""
    onnx.save(dense(curve, (inputs, 8, 8, 3)).model(), "model.onnx")
    network = newise.load("model.onnx")
    x = an_input(network)
    [lines] = newise.certify(network, x, norm=norm, effort=30, attack=True)
    eps = min(1.03 * lines.radius, (lines.radius + lines.attack_radius) / 2)
    [result] = newise.certify(network, x, norm=norm, eps=eps, timeout=60)
    assert newise.write_proof("proof.zip", "model.onnx", x, [result]) == {0: result.radius}
    assert newise.check("model.onnx", "proof.zip")


def test_the_commands_store_and_check_radii(capsys):
    model, images = (
        str(MODELS / name) for name in ("fashion_mlp_sigmoid.onnx", "fashion_images.npy")
    )
    np.save("few.npy", np.load(images)[:3])
    assert main(["certify", model, "few.npy", "--method", "ibp", "optimized", "--proof", "p"]) == 0
    assert "p holds the proof of 3 inputs" in capsys.readouterr().out
    assert main(["check", model, "p"]) == 0
    assert capsys.readouterr().out.count("beats every other class") == 3
    assert main(["check", str(MODELS / "fashion_cnn_tanh.onnx"), "p"]) == 1
    assert "another model" in capsys.readouterr().err
    assert main(["check", model, "few.npy"]) == 2
    assert main(["certify", model, "few.npy", "--eps", "1", "--proof", "none"]) == 0
    assert "none was not written" in capsys.readouterr().out


@pytest.mark.slow
def test_the_commands_store_and_check_a_property(tmp_path, capsys):
    onnx.save(dense("Relu", (2, 8, 2)).model(), "model.onnx")
    for name, level in (("holds", 100), ("other", 101), ("fails", -100)):
        (tmp_path / name).write_text(box_property([0, 0], [1, 1], 2, f"(>= Y_0 {level})"))
    (tmp_path / "same").write_text("; a comment\n" + (tmp_path / "holds").read_text())
    assert main(["verify", "model.onnx", "fails", "--proof", "p"]) == 0
    assert not (tmp_path / "p").exists()
    assert main(["verify", "model.onnx", "holds", "--proof", "holds"]) == 2
    assert main(["verify", "model.onnx", "holds", "--proof", "p"]) == 0
    for name, status in (("holds", 0), ("same", 0), ("other", 1), ("absent", 2)):
        assert main(["check", "model.onnx", "p", "--property", name]) == status
    assert "not about that property" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("erf.onnx x.npy", "does not cover Erf"),
        ("model.onnx x.npy --within 1", "--within"),
        ("model.onnx x.npy --arithmetic float32", "only real arithmetic"),
        ("model.onnx x.npy --perturb brightness", "--perturb"),
    ],
)
def test_what_no_proof_covers_is_refused_before_the_work(flags, complaint, capsys):
    onnx.save(dense("Relu").model(), "model.onnx")
    (graph := Graph([1, 6])).Erf("x")
    onnx.save(graph.model(), "erf.onnx")
    np.save("x.npy", np.zeros((1, 6)))
    assert main(["certify", *flags.split(), "--proof", "p"]) == 2
    printed = capsys.readouterr()
    assert complaint in printed.err and not printed.out


def test_a_false_property_gets_no_file(tmp_path):
    onnx.save(dense("Relu", (2, 8, 2)).model(), "model.onnx")
    (tmp_path / "fails").write_text(box_property([0, 0], [1, 1], 2, "(>= Y_0 -100)"))
    with pytest.raises(newise.NoProofError):
        newise.write_proof("p", "model.onnx", property="fails")
    assert not (tmp_path / "p").exists()


def test_proofs_of_format_version_1_still_hold():
    """The samples are never made again. Between them they have every kind of step."""
    folder, names = SAMPLES / "proofs" / "1", set()
    for model, proof in (("model.onnx", "radii.zip"), ("small.onnx", "property.zip")):
        assert newise.check(folder / model, folder / proof)
        names.update(Stored(folder / proof).names)
    assert names >= {*list(STEPS)[:9]}


@pytest.mark.slow
@pytest.mark.needs_data("suite")
@pytest.mark.parametrize("name", ["mnist_1x100_tanh", "mnist_6x200_sigmoid", "mnist_cnn3_sigmoid"])
def test_default_radii_of_the_suite(name):
    model, inputs = (
        OUTSIDE / "suite" / f"{name}.onnx",
        np.load(OUTSIDE / "suite" / f"{name}.npy")[:2],
    )
    results = newise.certify(newise.load(model), inputs)
    radii = newise.write_proof("p", model, inputs, results)
    assert all(radii[each.index] >= 0.999 * each.radius for each in results)
    assert len(newise.check(model, "p")) == 3
