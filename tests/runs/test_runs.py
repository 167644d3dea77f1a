"""The summary, gate, plot and progress of a data set."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.data_sets import (
    FILES,
    certify,
    refusal,
    save_model,
    save_random_set,
    start,
    timeless_json,
)

import newise
from newise.runs import run
from newise.runs.plot import accuracy_figure
from newise.runs.summary import Summary

LABELLED = (*FILES, "--labels", "labels.npy")


@pytest.fixture(autouse=True)
def known_radii(tmp_path, monkeypatch):
    """Ten inputs whose true radii are 1 to 9, and one that is misclassified."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    save_model(np.eye(2), [0, 0])
    np.save("inputs.npy", [[2.0 * k, 0] for k in (*range(1, 10), -1)])
    np.save("labels.npy", np.zeros(10, int))


def test_the_summary(capsys):
    _, text, _ = certify(capsys, *LABELLED, "--attack", "--radii", 4.5, 0, 5, "100/3")
    assert "Clean accuracy: 90.00% (9 of 10)." in text
    for radius, certified, unbroken in (("0", 9, 9), ("4.5", 5, 5), ("5", 4, 5), ("100/3", 0, 0)):
        assert re.search(rf"\n{radius} .*\({certified} of 10\).*\({unbroken} of 10\)", text)
    found = re.search(r"radius: (\S+)\. Quartiles: (\S+) and (\S+)\.", text).groups()
    for printed, true in zip(found, (5, 3, 7), strict=True):
        assert 0.998 * true < Fraction(printed) < true
    assert "no clean accuracy" in certify(capsys, *FILES)[1]


def test_running_out_of_time_is_not_blamed_on_a_tie(capsys):
    text = certify(capsys, *FILES, "--timeout", 0)[1]
    assert "Unknown: the time ran out" in text
    assert "a tie" not in text


def test_radii_in_grey_levels_are_shown_as_typed(capsys):
    radii = [f"{level}/255" for level in (2, 3, 5, 15)]
    assert re.findall(r"\n(\d+/\d+) ", certify(capsys, *LABELLED, "--radii", *radii)[1]) == radii


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--eps 2.5 --require-accuracy 0.7", 0),
        ("--eps 2.5 --require-accuracy 70.001%", 1),
        ("--radii 2.5 0.5 --require-accuracy 70% --method ibp verinet", 0),
        ("--radii 2.5 0.5 --require-accuracy 0.8 --json", 1),
    ],
)
def test_the_gate(capsys, flags, status):
    found, text, errors = certify(capsys, *LABELLED, *flags.split())
    assert found == status
    assert "accuracy at 2.5 is 70.00% (7 of 10)" in (errors if status else text)
    if "--json" in flags:
        assert [record["index"] for record in timeless_json(text)] == list(range(10))


def test_the_gate_says_when_it_measures_less_than_accuracy(capsys):
    gate = "--eps", 100, "--require-accuracy", 1, "--json"
    errors = certify(capsys, *FILES, *gate)[2]
    assert "Without labels" in errors
    errors = certify(capsys, *LABELLED, *gate, "--target", 1)[2]
    assert "Only class 1" in errors
    assert "Without labels" not in errors


def test_a_large_set_is_summed_up_and_blocks_do_not_matter(capsys, monkeypatch):
    save_random_set(150)
    words = *FILES, "--method", "verinet", "--mean", 0.1, "--attack"
    whole = certify(capsys, *words, "--json")[1]
    monkeypatch.setattr(run, "_BLOCK_ELEMENTS", 1)
    assert timeless_json(certify(capsys, *words, "--json")[1]) == timeless_json(whole)
    text = certify(capsys, *words)[1]
    assert "150 inputs" in text
    assert len(text.splitlines()) < 10


@pytest.mark.parametrize(
    ("value", "flags", "cause"),
    [(np.nan, [], "NaN"), (7, ["--clip", -5, 5], "clip"), (-1, ["--target", 1], "input 140")],
)
def test_a_late_bad_input_is_refused_before_any_work(capsys, monkeypatch, value, flags, cause):
    monkeypatch.setattr(run, "_BLOCK_ELEMENTS", 1)
    inputs = np.tile([1.0, 0], (150, 1))
    inputs[140, 0] = value
    np.save("inputs.npy", inputs)
    assert cause in refusal(capsys, *FILES, *flags, "--json", "--output", "out.csv")
    assert not Path("out.csv").exists()


def test_the_plot(capsys):
    assert certify(capsys, *LABELLED, "--eps", 3, "--plot", "plot.PNG")[0] == 0
    assert Image.open("plot.PNG").format == "PNG"
    summary = Summary(10)
    for result in newise.certify(newise.load(FILES[0]), np.load(FILES[1]), labels=0, attack=True):
        summary.add(result)
    (axes,) = accuracy_figure({"optimized": summary}, True, "distance ε (L2 norm)", None).axes
    assert len(axes.lines) == 2
    for radii, accuracy in (line.get_data() for line in axes.lines):
        steps = np.searchsorted(radii, [0.5, 2.5, 8.5, 9.5]) - 1
        assert accuracy[steps].tolist() == [90, 70, 10, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--resume", "--output"),
        ("--output out.txt", ".jsonl or .csv"),
        ("--output absent/out.csv", "writable"),
        ("--output labels.csv --labels labels.csv --resume", "overwrite"),
        ("--output out.csv --resume --save-attack points.npy", "--save-attack"),
        ("--plot a.png --save-attack ./a.png", "overwrite"),
        ("--plot link.png", "overwrite"),
        ("--plot plot.bmp", ".svg"),
        ("--require-accuracy 0.9", "--radii"),
        ("--require-accuracy 90 --eps 1", "90%"),
        ("--radii 1 --eps 1", "--eps"),
        ("--radii -1", "negative"),
    ],
)
def test_bad_flags_are_refused(capsys, flags, cause):
    Path("labels.csv").write_text("0\n" * 10)
    os.link("inputs.npy", "link.png")
    assert cause in refusal(capsys, *FILES, *flags.split())


@pytest.mark.slow
def test_the_progress_bar_keeps_out_of_stdout(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    shown = b""
    with start(*FILES, "--json", stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # Reading fails once the other end is closed.
            while part := os.read(screen, 4096):
                shown += part
        assert len(timeless_json(process.stdout.read())) == 10
    os.close(screen)
    assert b"10/10" in shown


@pytest.mark.slow
def test_a_plain_run_imports_nothing_for_data_sets():
    command = [sys.executable, "-I", "-X", "importtime", "-m", "newise", "certify", *FILES]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "newise.runs.run" in imported
    assert not imported & {"distributed", "matplotlib", "rich.progress", "newise.runs.stored"}
