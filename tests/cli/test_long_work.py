"""What a command shows before and during work that takes long."""

import io
import re

import pytest
from support.data_sets import certify
from support.paths import MODELS
from support.random_networks import Layers

from newise.cli.output.progress import announce_long_work, progress_bar
from newise.engine import core
from newise.engine.budget import report
from newise.graph.window import Window

KEYWORDS = {"method": "optimized", "eps": None, "device": "cpu", "threads": 1, "timeout": None}


@pytest.fixture(scope="module")
def large():
    layers, window = Layers((3, 48, 48), 0), Window.of((3, 3), (1, 1), (1, 1), (1, 1))
    x = layers.builder.input
    for _ in range(12):
        x = layers.chain(layers.conv(x, 32, window), "relu")
    return layers.builder.finish(layers.dense(x, 2))


@pytest.mark.parametrize(
    ("changes", "ending"),
    [
        ({}, "minutes; --timeout S limits that"),
        ({"timeout": 2.0}, "minutes; after 2 s it gets what has been proved by then"),
        ({"method": "ibp"}, ""),
        ({"device": "cuda"}, ""),
    ],
)
def test_minutes_an_input_are_announced(large, changes, ending, capsys):
    announce_long_work(large, KEYWORDS | changes)
    printed, errors = capsys.readouterr()
    assert (printed, bool(errors)) == ("", bool(ending))
    assert errors.rstrip().endswith(ending)


def test_certify_announces_only_long_work(capsys, monkeypatch):
    words = MODELS / "fashion_mlp_sigmoid.onnx", MODELS / "fashion_image.npy", "--device", "cpu"
    assert certify(capsys, *words)[2] == ""
    monkeypatch.setitem(core._PRODUCTS_A_SECOND, "float32", 1e3)
    status, _, errors = certify(capsys, *words)
    assert status == 0
    assert re.fullmatch(r"newise: a pass over this network takes roughly .*\n", errors)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_long_pass_gets_a_bar_of_its_own(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with progress_bar("Certifying", 3):
        report(0.9)
        report(0.37)
    assert re.search(r"This step.*37%", screen.getvalue())
