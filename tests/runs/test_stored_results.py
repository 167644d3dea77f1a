"""`--output` and `--resume`."""

import csv
import json
import shutil
import signal
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.data_sets import (
    FILES,
    certify,
    line_count,
    refusal,
    save_model,
    save_random_set,
    start,
    timeless,
    timeless_json,
    wait_until,
)
from support.paths import SAMPLES

import newise

SAMPLE_FLAGS = ("--label", 0, "--attack", "--clip", 0, 1, "--method", "ibp", "verinet")


@pytest.fixture(autouse=True)
def three_inputs(tmp_path, monkeypatch):
    """Their true radii are 1/4 and 1/2, and the last is of class 1."""
    monkeypatch.chdir(tmp_path)
    save_model(np.eye(2), [0, 0])
    np.save("inputs.npy", [[0.75, 0.25], [1, 0], [0.25, 0.5]])


@pytest.fixture(params=["out.jsonl", "out.csv"])
def out(request):
    return Path(request.param)


def test_the_file_holds_the_api_s_results_rounded_safely(capsys, out):
    assert certify(capsys, *FILES, *SAMPLE_FLAGS, "--output", out)[0] == 0
    options = {"labels": 0, "attack": True, "clip": (0, 1), "method": ["ibp", "verinet"]}
    results = newise.certify(newise.load(FILES[0]), np.load(FILES[1]), **options)
    assert timeless(out) == [replace(result, seconds=0) for result in results]
    lines = out.read_text().splitlines()
    rows = (
        [json.loads(line, parse_float=str) for line in lines]
        if out.suffix == ".jsonl"
        else csv.DictReader(lines)
    )
    for row, result in zip(rows, results, strict=True):
        assert int(row["format_version"]) == 1
        assert Fraction(row["radius"]) <= Fraction(result.radius)
        assert Fraction(row["attack_radius"]) >= Fraction(result.attack_radius)


@pytest.mark.slow
def test_a_file_cut_anywhere_is_completed(capsys, out):
    words = *FILES, *SAMPLE_FLAGS, "--output", out, "--resume", "--json"
    printed = timeless_json(certify(capsys, *words)[1])
    whole, expected = out.read_bytes(), timeless(out)
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for cut in (0, 3, 40, *(end - back for end in ends for back in (0, 1, 2, 150))):
        out.write_bytes(whole[:cut])
        status, text, _ = certify(capsys, *words, "--threads", 1, "--max-memory", "1G")
        assert (status, timeless_json(text), timeless(out)) == (0, printed, expected)
        assert line_count(out) == len(ends)
        if cut >= ends[-3]:  # Finished inputs keep even their times.
            assert out.read_bytes().startswith(whole[: ends[-3]])


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "out"), [(signal.SIGKILL, "a.csv"), (signal.SIGINT, "a.jsonl")])
def test_a_stopped_run_resumes_to_the_same_results(capsys, stop, out):
    save_random_set(1000)
    words = *FILES, "--method", "verinet", "--radii", 0.1, "--require-accuracy", 0.5
    expected = certify(capsys, *words, "--output", "whole.csv")
    # Nobody reads the pipe, which fills up and holds the run part-way.
    with start(*words, "--output", out, "--json") as process:
        wait_until(lambda: line_count(out) > 20)
        assert "another run" in refusal(capsys, *words, "--output", out, "--resume")
        process.send_signal(stop)
        assert process.communicate()[1] == ""
    assert line_count(out) < 1000
    status, text, errors = certify(capsys, *words, "--output", out, "--resume")
    assert (status, text.replace(out, "whole.csv"), errors) == expected
    assert timeless(out) == timeless("whole.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("other.onnx inputs.npy", "with another model"),
        ("model.onnx other.npy", "with other inputs"),
        ("model.onnx inputs.npy --label 0", "with other labels"),
        ("model.onnx inputs.npy --norm 2 --effort 3", "--norm inf (now 2), --effort 2 (now 3)"),
        ("model.onnx inputs.npy --attack", "with --attack off (now on)"),
        ("model.onnx inputs.npy --eps 0", "with --eps off (now 0.0)"),
    ],
)
def test_another_run_s_file_is_refused_and_kept(capsys, out, words, cause):
    save_model(np.eye(2), [0, 1e-7], path="other.onnx")
    np.save("other.npy", np.load("inputs.npy")[::-1])
    certify(capsys, *FILES, "--output", out)
    torn = out.read_bytes()[:-9]
    out.write_bytes(torn)
    assert refusal(capsys, *words.split(), "--output", out, "--resume").endswith(cause)
    assert "--resume" in refusal(capsys, *FILES, "--output", out)
    assert out.read_bytes() == torn


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: ["my notes"], "line 1"),
        (lambda lines: ['{"index": 0}\n'], "line 1"),
        (lambda lines: [*lines[:-2], lines[-2][:50] + "\n", lines[-1]], "damaged"),
        (lambda lines: [*lines[:-2], lines[-1], lines[-2]], "out of order"),
        (lambda lines: [line.replace("\n", "\r") for line in lines], "line 1"),
        (lambda lines: [*lines, lines[-1]], "out of order"),
        (lambda lines: [*lines[:-1], lines[-1].replace("1,", "4,", 1)], "format version 4"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused_and_kept(capsys, out, spoil, cause):
    certify(capsys, *FILES, "--output", out)
    text = "".join(spoil(out.read_text().splitlines(keepends=True)))
    out.write_text(text)
    assert cause in refusal(capsys, *FILES, "--output", out, "--resume")
    assert out.read_bytes() == text.encode()


def test_version_1_files_open_and_resume(capsys, out):
    sample = SAMPLES / f"results_v1{out.suffix}"
    first, _, second, _ = stored = list(newise.read_results(sample))
    assert (first.status, first.clip, first.attack_class) == ("certified", (0, 1), 1)
    assert 0.249 < first.radius < 0.25 < first.attack_radius < 0.251
    assert (second.index, second.method, second.eps) == (1, "ibp", None)
    shutil.copy(sample, out)
    status, text, _ = certify(capsys, *FILES, *SAMPLE_FLAGS, "--output", out, "--resume")
    assert (status, "3 inputs: 2 certified, 1 misclassified" in text) == (0, True)
    assert list(newise.read_results(out))[:-2] == stored


def test_a_csv_keeps_the_columns_of_the_release_that_began_it(capsys):
    certify(capsys, *FILES, "--output", "whole.csv")
    rows = list(csv.DictReader(Path("whole.csv").read_text().splitlines()))
    columns = [*(name for name in rows[0] if name != "threshold"), "later"]
    with Path("out.csv").open("w", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, columns, restval="some text", extrasaction="ignore")
        writer.writeheader()
        writer.writerow(rows[0])
    assert certify(capsys, *FILES, "--output", "out.csv", "--resume")[0] == 0
    assert timeless("out.csv") == timeless("whole.csv")


def test_file_names_stay_text(capsys):
    names = ["'a.png", "+1.png", "=SUM(1,2).png", "@a.png", '[red]"\n\x1b[2J.png']
    save_model(np.eye(4), np.zeros(4))
    Path("images").mkdir()
    for name in names:
        Image.fromarray(np.uint8([[200, 0, 0, 0]])).save(Path("images", name))
    words = "model.onnx", "images", "--scale", 255
    text = certify(capsys, *words, "--output", "out.csv")[1]
    spelled = [*names[:4], r'[red]"\n\x1b[2J.png']
    assert all(name in text for name in spelled)
    cells = [row["name"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    assert sorted(cells) == sorted([*(f"'{name}" for name in names[:4]), spelled[4]])
    assert sorted(result.name for result in timeless("out.csv")) == spelled
    certify(capsys, *words, "--output", "out.jsonl")
    assert sorted(result.name for result in timeless("out.jsonl")) == names
    assert "an input" in refusal(capsys, *words, "--plot", "images/plot.png")
