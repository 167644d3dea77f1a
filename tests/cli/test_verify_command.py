"""`newise verify` and `newise supports`, and the VNN-COMP scripts and runner that call them."""

import csv
import gzip
import json
import os
import re
import subprocess
import sys
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import onnx_models
from support.onnx_models import Graph
from support.paths import MODELS, ROOT

import newise
from benchmarks.vnncomp.replay import replays
from newise.cli.supports.options import QUESTIONS
from newise.formats.tensors import check_networks

pytestmark = pytest.mark.slow  # These start processes.

HOLDS, VIOLATED = "(>= Y_0 1.5)", "(>= Y_0 0.79)"
PRODUCT = "y = MatMul(x, w)"


def version_1(lower, upper, outputs, condition):
    names = [f"X_{at}" for at in range(len(lower))]
    lines = [f"(declare-const {name} Real)" for name in names + [f"Y_{j}" for j in range(outputs)]]
    lines += map("(assert (<= {} {} {}))".format, lower, names, upper)
    return "\n".join([*lines, f"(assert {condition})"])


def version_2(shape, lower, upper, condition):
    lines = [
        "(vnnlib-version <2.0>)",
        f"(declare-network f (declare-input x real {list(shape)}) (declare-output y real [1,1]))",
    ]
    for place, low, high in zip(product(*map(range, shape)), lower, upper, strict=True):
        lines.append(f"(assert (and (>= x{list(place)} {low}) (<= x{list(place)} {high})))")
    return "\n".join([*lines, f"(assert {condition.replace('Y_0', 'y[0,0]')})"])


def two_networks(relation, condition):
    second = f"g ({relation} f) (declare-input u real [3]) (declare-output v real [1])"
    text = version_2((1, 3), ["0.1", "0.1", "0.2"], ["0.7", "0.3", "0.2"], condition)
    ties = "".join(f"(assert (== u[{at}] x[0,{at}]))" for at in range(3))
    return text.replace("(assert", f"(declare-network {second})\n(assert", 1) + ties


def save_text(name, signature, body):
    text = f'<ir_version: 8, opset_import: ["" : 13]> model {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), name)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """y = relu(x0 − x1) + x2 is at most 0.8, at a corner that is not a float32."""
    monkeypatch.chdir(tmp_path)
    graph = Graph([1, 3])
    hidden = graph.Relu(graph.MatMul("x", [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]]))
    graph.MatMul(hidden, [[1.0], [1.0]])
    graph.save(tmp_path)
    box = ["0.1", "0.1", "0.2"], ["0.7", "0.3", "0.2"]
    for name, condition in (("holds", HOLDS), ("violated", VIOLATED)):
        Path(f"{name}.vnnlib").write_text(version_1(*box, 1, condition))
        Path(f"{name}2.vnnlib").write_text(version_2((1, 3), *box, condition))
    Path("pair.vnnlib").write_text(two_networks("isomorphic-to", "(> v[0] (+ y[0,0] 0.1))"))
    Path("twice.vnnlib").write_text(two_networks("equal-to", "(> v[0] y[0,0])"))
    save_text("other.onnx", "(float[1,3] x) => (float[1,1] y) <float[3,1] w = {1, -1, 2}>", PRODUCT)


def run(*arguments, program=(sys.executable, "-m", "newise"), **settings):
    command = [*program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **settings)


def output(*arguments, **settings):
    process = run(*arguments, **settings)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def check_witness(inputs, outputs):
    x0, x1, x2 = map(Fraction, inputs)
    assert Fraction("0.1") <= x0 <= Fraction("0.7") and Fraction("0.1") <= x1 <= Fraction("0.3")
    assert (x0, x1, x2) == (float(np.float32(x0)), float(np.float32(x1)), Fraction("0.2"))
    [replayed] = onnx_models.run(Path("model.onnx"), np.array([[x0, x1, x2]], float))
    assert list(map(float, outputs)) == replayed.tolist() and replayed[0] >= 0.79


def test_a_witness_is_shown_by_default_and_written_in_the_competitions_format():
    shown = output("verify", "model.onnx", "--result", "result", "violated.vnnlib")
    assert shown.startswith("sat\nThe property is violated")
    pattern = r"sat\n\(\(X_0 (\S+)\)\n\(X_1 (\S+)\)\n\(X_2 (\S+)\)\n\(Y_0 (\S+)\)\)\n"
    values = re.fullmatch(pattern, Path("result").read_text()).groups()
    assert tuple(re.findall(r"_\d = (\S+)", shown)) == values
    check_witness(values[:3], values[3:])


def test_json_holds_the_exact_witness():
    options = "--json", "--no-attack", "--precision", "float64", "--threads", 1
    record = json.loads(
        output("verify", "model.onnx", "violated.vnnlib", *options), parse_float=str
    )
    assert record["status"] == "sat"
    check_witness(**record["witness"])


def test_a_proof_says_so_and_a_vacuous_one_says_why():
    shown = output("verify", "model.onnx", "holds.vnnlib", "--result", "result")
    assert shown.startswith("unsat\nThe property holds:")
    assert Path("result").read_text() == "unsat\n"
    Path("empty.vnnlib").write_text(version_1([1, 0, 0], [0, 1, 1], 1, VIOLATED))
    assert "contradict each other" in output("verify", "model.onnx", "empty.vnnlib")


def test_the_bundled_example_holds():
    files = "fashion_mlp_sigmoid.onnx", "fashion_boot.vnnlib.gz"
    assert output("verify", *(MODELS / name for name in files)).startswith("unsat\n")


def test_the_standards_form():
    network = "--network", "f=model.onnx"
    assert output("verify", "holds2.vnnlib", *network, "--timeout", 60) == "unsat\n"
    assert output("verify", "holds2.vnnlib", *network, "--timeout", 0) == "timed-out\n"
    shown = output("verify", "violated2.vnnlib", *network, "--result", "result")
    lines = shown.splitlines()
    assert (lines[0], lines[1], lines[5]) == ("sat", "x real [1,3]", "y real [1,1]")
    check_witness(lines[2:5], lines[6:])
    assert Path("result").read_text() == shown
    assert output("verify", "violated2.vnnlib", *network, "--serialise-assignments", "a") == "sat\n"
    x, y = (onnx.numpy_helper.to_array(onnx.load_tensor(f"a/{name}.pb")) for name in "xy")
    assert (x.shape, y.shape) == ((1, 3), (1, 1))
    assert y[0, 0] == pytest.approx(x[0] @ [1, -1, 1]) and y[0, 0] >= 0.79


def test_two_networks_give_one_witness_with_every_tensor():
    models = "--network", "g=other.onnx", "--network", "f=model.onnx"
    shown = output("verify", "pair.vnnlib", *models, "--result", "result", "--json")
    witness = json.loads(shown)["witness"]
    x, y, u, v = (witness["tensors"][name] for name in "xyuv")
    assert (witness["inputs"], witness["outputs"], u) == (x + u, y + v, x)
    assert [*y, *v] == pytest.approx([max(x[0] - x[1], 0) + 0.2, x[0] - x[1] + 0.4])
    result = Path("result").read_text()
    assert re.findall(r"(\w) real", result) == list("xyuv")
    files = {"f": Path("model.onnx"), "g": Path("other.onnx")}
    assert replays(files, Path("pair.vnnlib"), result)
    assert not replays({**files, "g": files["f"]}, Path("pair.vnnlib"), result)
    assert output("verify", "pair.vnnlib", *models, "--serialise-assignments", "a") == "sat\n"
    assert sorted(path.stem for path in Path("a").iterdir()) == sorted("xyuv")


@pytest.mark.parametrize(
    "words",
    [
        "model.onnx twice.vnnlib",
        "twice.vnnlib --network f=model.onnx",
        "[('f','model.onnx'),('g','./model.onnx')] twice.vnnlib",
        "tie.vnnlib --network f=model.onnx --network g=./model.onnx",
    ],
)
def test_one_model_twice_ties_exactly(words):
    Path("tie.vnnlib").write_text(two_networks("isomorphic-to", "(> v[0] y[0,0])"))
    assert output("verify", *words.split(), "--timeout", 60).startswith("unsat\n")


def several_tensors(inputs="a real [2,3]; b real [1]", outputs="p real [2,3]; q real [1]"):
    """p = a + b and q = −b."""
    signature = "(float[N,2,3] a, float[N,1] b) => (float[N,2,3] p, float[N,1] q)"
    save_text("several.onnx", signature, "p = Add(a, b) q = Neg(b)")
    sides = ("input", inputs), ("output", outputs)
    parts = (f"(declare-{kind} {each})" for kind, side in sides for each in side.split(";"))
    return f"(vnnlib-version <2.0>) (declare-network f {' '.join(parts)})"


def test_a_lone_outputs_quoted_name_must_be_the_chosen_one():
    text = several_tensors(outputs='y real [1] "q"') + "(assert (< 1.0 0.0))"
    Path("query").write_text(text)
    unwanted = newise.load_property("query")
    assert newise.verify(newise.load("several.onnx", output="q"), unwanted).status == "unsat"
    with pytest.raises(newise.InputError, match=r"takes 'q' as an output of f.*\['p'\]"):
        newise.verify(newise.load("several.onnx", output="p"), unwanted)


def test_several_tensors_and_a_product():
    text = several_tensors() + "(assert (and (>= b[0] 1.0) (<= b[0] 2.0)))"
    text += "".join(f"(assert (== a[{at // 3},{at % 3}] {at}.0))" for at in range(6))
    Path("sat").write_text(text + "(assert (< (* p[1,0] q[0]) -9.0))")
    Path("unsat").write_text(text + "(assert (< (* p[1,0] q[0]) -10.5))")
    result = output("verify", "sat", "--network", "f=several.onnx")
    assert replays(Path("several.onnx"), Path("sat"), result)
    assert output("verify", "unsat", "--network", "f=several.onnx") == "unsat\n"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"inputs": "u real [1]; v real [2,3]"}, "input has the shape [1, 2, 3]"),
        ({"inputs": "u real [3,2]; v real [1]"}, "declares u real [3,2] for f"),
        ({"inputs": "b real [6]; a real [1]"}, "'b' stands in the place of 'a'"),
        ({"inputs": 'u real [6] "b"; v real [1] "a"'}, "in its model's order, ['a', 'b']"),
        ({"outputs": "q real [6]; z real [1]"}, "'q' stands in the place of 'p'"),
        ({"outputs": 'y real [7] "p"'}, "takes 'p' as an output of f"),
        ({"outputs": 'y real [6] "hidden"; z real [1]'}, "outputs are ['p', 'q']"),
        ({"inputs": "u real [3]; v real [3]; w real [1]"}, "declares 3 inputs of f"),
        ({"outputs": "y real [5]; z real [2]"}, "output has the shape [1, 2, 3]"),
        ({"outputs": "y real [6]"}, "output has the shape [7]"),
    ],
)
def test_tensors_that_are_not_the_models_are_refused(declared, message):
    Path("query").write_text(several_tensors(**declared) + "(assert (< 1.0 0.0))")
    networks = newise.load_property("query").networks
    with pytest.raises(newise.InputError, match=re.escape(message)):
        check_networks(networks, [newise.load("several.onnx")])


def test_the_standards_questions():
    answers = {name: output("supports", f"--{name}").split() for name in QUESTIONS}
    assert all(answers.values()) and answers["onnx-element-types"] == ["real", "float32"]
    assert {"Gemm", "Sigmoid", "Softmax"} <= set(answers["onnx-operators"])
    assert answers["onnx-opset-versions"] == ["7", str(onnx.defs.onnx_opset_version())]
    assert output("--name") == "NeWise\n"
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", output("--version"))
    assert run("supports").returncode == 2


def test_variables_and_witnesses_follow_the_declared_input(tmp_path):
    graph = Graph([1, 4, 5, 3])
    image = graph.Conv(graph.Transpose("x", perm=[0, 3, 1, 2]), graph.normal(2, 3, 2, 2))
    graph.Gemm(graph.Flatten(graph.Transpose(image, perm=[0, 2, 3, 1])), graph.normal(24, 1))
    model = graph.save(tmp_path)
    point = graph.random.permutation(60) / 64
    [[y]] = onnx_models.run(model, point[np.newaxis])
    near = f"(and (>= Y_0 {y - 0.001:f}) (<= Y_0 {y + 0.001:f}))"
    far = f"(or (<= Y_0 {y - 0.001:f}) (>= Y_0 {y + 0.001:f}))"
    Path("near").write_text(version_1(point, point, 1, near))
    Path("far").write_text(version_2((1, 4, 5, 3), point, point, far))
    Path("other").write_text(version_2((1, 3, 4, 5), point, point, far))
    assert json.loads(output("verify", model, "near", "--json"))["witness"]["inputs"] == [*point]
    assert "and 50 more" in output("verify", model, "near")
    assert output("verify", model, "far").startswith("unsat\n")
    assert "the model's input has the shape [4, 5, 3]" in run("verify", model, "other").stderr


def test_the_timeout_ends_a_load_that_never_would():
    os.mkfifo("silent")
    shown = output("verify", "silent", "holds.vnnlib", "--timeout", 0.5, "--result", "result")
    assert shown.startswith("timeout\nUndecided") and Path("result").read_text() == "timeout\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.onnx absent.vnnlib", "absent.vnnlib: cannot read"),
        ("model.onnx holds.vnnlib --timeout soon", "'soon' is not a finite number"),
        ("model.onnx holds.vnnlib --timeout -1", "--timeout must be"),
        ("holds2.vnnlib", "give either"),
        ("holds2.vnnlib --network g=model.onnx", "declares the network 'f', not 'g'"),
        ("holds2.vnnlib --network f=model.onnx --network f=model.onnx", "given two models"),
        ("model.onnx pair.vnnlib", "the network 'g' of pair.vnnlib has no model"),
        ("twice.vnnlib --network f=model.onnx --network g=other.onnx", "has another model"),
        ("[('f',open('x','w'))] pair.vnnlib", "has no model"),
        ("holds.vnnlib --network f=model.onnx", "names no network"),
    ],
)
def test_bad_input_replaces_an_earlier_result(arguments, message):
    Path("result").write_text("unsat\n")
    process = run("verify", *arguments.split(), "--result", "result")
    assert (process.returncode, process.stdout, Path("result").read_text()) == (2, "", "error\n")
    assert message in process.stderr


@pytest.mark.parametrize("failure", ["1 / 0", "os.kill(os.getpid(), 9)"])
def test_an_internal_failure_is_an_error(failure):
    script = (
        "import os, sys, newise.cli, newise.cli.verify.worker as worker;"
        f"worker.decide = lambda *_, **__: {failure}; sys.exit(newise.cli.main())"
    )
    Path("result").write_text("unsat\n")
    words = "verify", "model.onnx", "holds.vnnlib", "--result", "result"
    process = run(*words, program=(sys.executable, "-c", script))
    assert (process.returncode, process.stdout, Path("result").read_text()) == (3, "", "error\n")
    assert "internal error" in process.stderr


def test_the_result_never_overwrites_a_model_or_property():
    Path("plain").write_text("kept")
    model = Path("model.onnx").read_bytes()
    assert "overwrite" in run("verify", "--result", "model.onnx", "holds.vnnlib").stderr
    assert "overwrite" in run("verify", "model.onnx", "plain", "--result", "./plain").stderr
    assert "overwrite" in run("verify", "[('f', 'plain')]", "any", "--result", "plain").stderr
    assert (Path("model.onnx").read_bytes(), Path("plain").read_text()) == (model, "kept")


def test_the_competitions_scripts():
    settings = {"program": ["sh"], "env": {**os.environ, "NEWISE_PYTHON": sys.executable}}
    scripts, instance = ROOT / "benchmarks" / "vnncomp", ("any", "model.onnx", "holds.vnnlib")
    output(scripts / "prepare_instance.sh", "v1", *instance, **settings)
    output(scripts / "run_instance.sh", "v1", *instance, "the result", "300.0", **settings)
    assert Path("the result").read_text() == "unsat\n"
    instance = "any", "[('f', './model.onnx'), ('g', 'other.onnx')]", "pair.vnnlib"
    output(scripts / "run_instance.sh", "v1", *instance, "the result", "300.0", **settings)
    assert Path("the result").read_text().startswith("sat\nx real [1,3]\n")
    assert run(scripts / "install_tool.sh", "v2", **settings).returncode == 2


def bench(listing):
    Path("list.csv").write_text(listing)
    words = "vnncomp", "list.csv", "--output", "out.csv"
    process = run(*words, program=(sys.executable, ROOT / "benchmarks"))
    total = re.search(r"\| all .*", process.stdout)[0].replace("|", " ").split()
    with Path("out.csv").open() as file:
        return process.returncode, total, list(csv.DictReader(file))


def test_the_runner_takes_a_competitions_list():
    Path("packed.onnx.gz").write_bytes(gzip.compress(Path("model.onnx").read_bytes()))
    names = "violated", "violated2", "absent"
    lines = "".join(f"packed.onnx,{name}.vnnlib,60\n" for name in names)
    lines += "\"[('f', 'packed.onnx'), ('g', 'other.onnx')]\",pair.vnnlib,60"
    status, total, rows = bench(lines)
    assert (status, total[1:6]) == (0, ["4", "3", "0", "1", "0"])
    assert [row["replayed"] for row in rows] == ["True", "True", "", "True"]


def test_the_runner_counts_a_contradiction_as_wrong():
    header = "benchmark,onnx,vnnlib,timeout_s,verdict,abcrown_verdict,abcrown_s,"
    header += "best_cpu_tool,best_cpu_s\n"
    status, total, _ = bench(header + "toy,model.onnx,holds.vnnlib,60,sat,sat,7.5,nnenum,2\n")
    assert (status, total[1:4], total[-4:]) == (1, ["1", "0", "1"], ["1", "2.00", "1", "7.50"])


def test_the_replay_rejects_a_false_witness():
    def accepted(*inputs):
        pairs = "".join(f"(X_{at} {value})\n" for at, value in enumerate(inputs))
        return replays(Path("model.onnx"), Path("violated.vnnlib"), f"sat\n({pairs}(Y_0 9))")

    assert accepted(0.7, 0.1, 0.2)
    assert not any([accepted(0.70001, 0.1, 0.2), accepted(0.6, 0.1, 0.2), accepted(0.7, 0.1)])
