"""Other regions and `--within` on the command line: reports, stored results and plots."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import write_files
from support.data_sets import FILES, certify, refusal, timeless
from support.onnx_models import run

import newise
from newise.formats.inputs.values import read_values

WEIGHTS = np.random.default_rng(0).integers(3, size=(8, 8)) / 2
DIRECTIONS = np.random.default_rng(1).normal(size=(3, 1, 8, 8))
RUNS = {
    "--per-feature w.npy --clip-lower 0 --norm 2": (
        {"per_feature": WEIGHTS, "clip_lower": 0, "norm": 2},
        "x + W t with t within the radius of 0, where x is each certified input (weights W from "
        "w.npy, L2 norm, in the input file's units, clipped to lower limits 0,",
    ),
    "--clip-upper 1": ({"clip_upper": 1}, "clipped to upper limits 1,"),
    "--directions d.npy": ({"directions": DIRECTIONS}, "x + D t with t within"),
    "--perturb Contrast brightness --clip 0 1 --eps 1/4": (
        {"perturb": ["brightness", "contrast"], "clip": (0, 1), "eps": 0.25},
        "x + t1 + t2 x with t within 0.25 of 0",
    ),
    "--perturb patch:1x2 --clip 0 1": (
        {"perturb": "patch:1x2", "clip": (0, 1)},
        "for any values in any one 1x2 patch of each certified input",
    ),
    "--within 0.1 inf 1": (
        {"within": [0.1, np.inf, 1]},
        "each output stays within its tolerance (0.1 inf 1) of its value at the input",
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()
    np.save("w.npy", WEIGHTS)
    np.save("d.npy", DIRECTIONS)


@pytest.mark.parametrize(("flags", "name"), [*zip(RUNS, ["a.csv", "a.jsonl"] * 3, strict=True)])
def test_a_run_is_reported_stored_and_resumed(flags, name, capsys):
    (keywords, words), out = RUNS[flags], Path(name)
    line = *FILES, *flags.split(), "--attack", "--output", out
    status, printed, _ = certify(capsys, *line)
    assert status == 0 and words in " ".join(printed.split())
    results = newise.certify(newise.load(FILES[0]), np.load(FILES[1]), attack=True, **keywords)
    assert timeless(out) == [replace(result, seconds=0) for result in results]

    lines = out.read_text().splitlines(keepends=True)
    assert lines[-1].startswith(("2,", '{"format_version": 2,')) and len(lines[-1]) < 1200
    out.write_text("".join(lines[:3]) + lines[3][:40])
    assert certify(capsys, *line, "--resume")[0] == 0
    assert timeless(out) == [replace(result, seconds=0) for result in results]
    plain = refusal(capsys, *FILES, "--attack", "--output", out, "--resume")
    assert f"{flags.split()[0]} " in plain and "(now off)" in plain


def test_a_file_of_weights_may_move_but_not_change(capsys):
    line = *FILES, "--output", "out.csv", "--resume", "--per-feature"
    assert certify(capsys, *line, "w.npy")[0] == 0
    Path("w.npy").rename("moved.npy")
    assert certify(capsys, *line, "moved.npy")[0] == 0
    np.save("moved.npy", WEIGHTS.T)
    assert "made with --per-feature array 8x8 with digest" in refusal(capsys, *line, "moved.npy")


def test_a_record_that_lost_its_region_is_no_plain_ball(capsys):
    assert certify(capsys, *FILES, "--per-feature", 2, "--output", "out.jsonl")[0] == 0
    record = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert record.pop("per_feature") == [2]
    Path("out.jsonl").write_text(json.dumps(record) + "\n")
    with pytest.raises(newise.InputError, match="not as newise stores"):
        timeless("out.jsonl")


def test_values_are_reported_without_classes(capsys):
    Path("x.csv").write_text("sex,income,target\n0,1,0.73\n1,-2,0.27\n")
    line = "people.onnx x.csv --within 0.01 --eps 0.025 --save-attack p.npy --require-accuracy 1/2"
    status, printed, errors = certify(capsys, *line.split(), "--per-feature", 1, 2)
    assert status == 1 and "Certified share at 0.025 is 0.00%" in errors
    report = printed.partition("\n")[2] + errors
    assert "falsified" in report
    assert not [word for word in ("class", "label", "accuracy", "rival") if word in report]
    inputs, found = np.array([[0, 1], [1, -2]]), np.load("p.npy")
    assert (abs(found - inputs) <= [0.025, 0.05]).all()
    assert (abs(run(Path("people.onnx"), found) - run(Path("people.onnx"), inputs)) > 0.01).all()


def test_a_patch_has_a_gate_and_a_position(capsys):
    line = *FILES, "--perturb", "patch:8x7", "--clip", 0, 1, "--require-accuracy", 1, "--json"
    status, printed, errors = certify(capsys, *line)
    assert status == 1 and "for a patch of 8x7 is 0.00%" in errors
    for record in map(json.loads, printed.splitlines()):
        assert record["status"] == "falsified" and record["position"] in ([0, 0], [0, 1])


@pytest.mark.slow
def test_a_plot_names_what_the_radius_measures(capsys):
    matplotlib = pytest.importorskip("matplotlib")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        line = *FILES, "--perturb", "contrast", "--within", 1, "--plot", "plot.svg"
        assert certify(capsys, *line, "--save-attack", "points.png")[0] == 0
    text = Path("plot.svg").read_text()
    assert "size of t in x + t x (L-infinity norm)" in text and "accuracy" not in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--per-feature 1 2 x", "'x' is not a finite number"),
        ("--per-feature absent.npy", "--per-feature: cannot read absent.npy"),
        ("--within 5%", "give numbers separated by spaces, or one file"),
        ("--per-feature in.png", "is a picture"),
        ("--per-feature people.csv", "per_feature has shape (30, 3)"),
        ("--directions labels.npy", "directions has shape (6,)"),
        ("--per-feature w.npy --save-attack w.npy", "would overwrite w.npy"),
        ("--perturb patch:2x2 --clip 0 1 --radii 1", "a patch has no radius"),
        ("--within 1 --labels labels.npy", "takes no labels"),
        ("--within 1 --target 0", "no label, target or threshold"),
    ],
)
def test_bad_flags_are_refused(flags, message, capsys):
    status, _, errors = certify(capsys, *FILES, *flags.split())
    assert status == 2 and message in errors


@pytest.mark.parametrize(
    "text",
    [
        "15\n2\n",
        "15;2\n",
        "2026 data sheet\n\nsensor,noise\nspeed,15\n2nd pressure,2\n",
        ",0\n0,15\n1,2\n",
        ",0,1\nnoise,15,2\n",
    ],
)
def test_values_are_read_under_titles_and_beside_names(text):
    Path("w.csv").write_text(text)
    assert read_values("w.csv")[0].ravel().tolist() == [15, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,noise\nspeed,15 rpm\npressure,2 kPa\nvalve,0.01\n", "line 2 has '15 rpm'"),
        ("sensor,noise\nspeed,-15%\npressure,2\nvalve,0.01\n", "line 2 has '-15%'"),
        ("sensor,noise\nspeed,ask\nvalve,0.01\n", "line 2 has no value"),
        ("1/255\n0.2\n", "line 1 has '1/255'"),
        ("name,a,b,c\nwarm,-,1/2,-\nsurge,10,1,0\n", "line 2 has '1/2'"),
        (",0\n1,2\n0,15\n", "numbers the rows in another order"),
    ],
)
def test_no_row_of_values_is_lost_or_moved(text, message):
    Path("w.csv").write_text(text)
    with pytest.raises(newise.InputError, match=message):
        read_values("w.csv")


@pytest.mark.parametrize(("shape", "expected"), [((1, 4, 4), 0), ((1, 2, 8), 2)])
def test_a_patch_on_a_flat_model_needs_square_images(shape, expected, capsys):
    graph = "g (float[1,16] x) => (float[1,16] y) { y = Neg(x) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), "flat.onnx"
    )
    np.save("x.npy", np.linspace(0, 1, 16).reshape(shape))
    line = "flat.onnx x.npy --layout nchw --perturb patch:2x2 --clip 0 1"
    status, _, errors = certify(capsys, *line.split())
    assert status == expected and ("have the shape (2, 8)" in errors) == bool(expected)
