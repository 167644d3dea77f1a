"""What a user of `quadratic` sees: its radii, its limits, and its turns under a timeout."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from support.devices import cpu_only
from support.faults import replace_everywhere
from support.paths import MODELS
from support.random_networks import Layers
from support.reference_forward import forward
from support.small_networks import INPUTS, LINEAR, radii

import newise
from newise.cli import main
from newise.engine import Engine
from newise.engine.budget import Budget
from newise.graph.builder import Builder
from newise.properties import Case, Condition, Property
from newise.quadratic.plan import Plan
from newise.quadratic.verification import least_values

MLP, IMAGE = MODELS / "fashion_mlp_sigmoid.onnx", MODELS / "fashion_image.npy"
QUICK = {"method": "quadratic", "effort": 0}
ORIGIN = np.zeros(2)


def grid(lower, upper, count=301):
    return np.stack(np.meshgrid(*np.linspace(lower, upper, count).T), axis=-1).reshape(-1, 2)


@cache
def plane():
    """A network of two inputs, whose class at the origin is 0 and changes nearby."""
    network = Layers((2,), 0).network("dense:12 tanh dense:8 tanh dense:3")
    outputs = forward(network, grid([-1, -1], [1, 1], 21))[-1] - forward(network, ORIGIN)[-1]
    lead = (outputs[:, 1:] - outputs[:, :1]).max() * 0.8
    builder, last = Builder.after(network)
    shift = np.array([lead, 0, 0]) - forward(network, ORIGIN)[-1][0]
    return builder.finish(builder.dense(last, np.eye(3), shift))


@cache
def truth(norm="inf"):
    """The distance to the nearest grid point of another class."""
    points = grid([-2, -2], [2, 2])
    others = points[forward(plane(), points)[-1].argmax(axis=1) != 0]
    return np.linalg.norm(others, float(norm), axis=1).min()


@cache
def by_lines(norm="inf"):
    return radii(plane(), ORIGIN, norm=norm, effort=0)[0]


@cache
def by_quadratics(norm="inf"):
    return radii(plane(), ORIGIN, norm=norm, **QUICK)[0]


def status(eps, **options):
    return newise.certify(plane(), ORIGIN, eps=eps, **options)[0].status


@pytest.mark.slow
def test_the_radius_lies_between_that_of_lines_and_the_truth(norm):
    assert 1.04 * by_lines(norm) < by_quadratics(norm) < truth(norm)


@pytest.mark.slow
def test_one_radius_is_decided(norm):
    eps = [0, by_lines(norm), 1.03 * by_lines(norm), by_quadratics(norm), truth(norm)]
    results = newise.certify(plane(), [ORIGIN] * 5, eps=eps, norm=norm, **QUICK)
    assert [result.radius for result in results] == [*eps[:4], 0]
    assert [result.status == "certified" for result in results] == [True] * 4 + [False]
    assert status(eps[2], norm=norm, effort=0) == "unknown"


@pytest.mark.slow
def test_the_bundled_network_gains_much_and_stays_below_the_attack():
    methods = ["optimized", "quadratic"]
    lines, result = newise.certify(newise.load(MLP), np.load(IMAGE), method=methods, attack=True)
    assert (result.method, result.status) == ("quadratic", "certified")
    assert 1.15 * lines.radius < result.radius < result.attack_radius
    assert result.radius > 0.85 * result.attack_radius


@pytest.mark.filterwarnings("ignore:eps is read as one radius")
@pytest.mark.parametrize("head", [None, "softmax"])
def test_bounds_lie_inside_those_of_optimized(head):
    network = Layers((2,), 1).network("dense:7 tanh dense:5 relu dense:3", head)
    query = {"inputs": [[0, 0], [0.3, 1]], "eps": [1, 0], "effort": 0}
    (low, high), (lower, upper) = (
        newise.bounds(network, **query, method=method) for method in ("optimized", "quadratic")
    )
    assert ((low <= lower) & (upper <= high)).all()
    assert (upper - lower)[0].sum() < 0.95 * (high - low)[0].sum()
    values = forward(network, grid([-1, -1], [1, 1], 51))[-1]
    values = np.exp(values) / np.exp(values).sum(axis=1, keepdims=True) if head else values
    assert ((lower[0] <= values) & (values <= upper[0])).all()


def test_hidden_ranges_lie_inside_those_of_optimized():
    lines, found = (
        newise.layer_bounds(plane(), ORIGIN, eps=1, method=method, effort=0)
        for method in ("optimized", "quadratic")
    )
    for old, new in zip(lines, found, strict=True):
        assert ((old.lower <= new.lower) & (new.upper <= old.upper)).all()
    old, new = ((each[3].upper - each[3].lower).sum() for each in (lines, found))
    assert new < 0.98 * old


def answer(network=None, **options):
    layers = newise.layer_bounds(network or plane(), ORIGIN, eps=1, **QUICK | options)
    return b"".join(layer.lower.tobytes() + layer.upper.tobytes() for layer in layers)


@pytest.mark.slow
@cpu_only
def test_results_repeat_with_any_number_of_threads():
    wide = Layers((2,), 0).network("dense:40 tanh dense:40 tanh dense:3")  # Enough rows to share.
    assert answer(wide, threads=1) == answer(wide, threads=3) == answer(wide, threads=2)
    assert radii(plane(), ORIGIN, threads=3, **QUICK) == by_quadratics()


@pytest.mark.slow
@cpu_only
def test_a_radius_does_not_depend_on_the_batch_or_on_wrong_labels():
    results = newise.certify(plane(), [ORIGIN, ORIGIN], labels=[1, 0], **QUICK)
    assert [(each.status, each.radius) for each in results] == [
        ("misclassified", 0),
        ("certified", by_quadratics()),
    ]


def test_each_result_comes_before_the_next_input_is_begun(monkeypatch):
    def counted(*arguments):
        calls.append(arguments)
        return least_values(*arguments)

    calls, query = [], {"eps": 1.03 * by_lines(), **QUICK}
    replace_everywhere(monkeypatch, least_values, counted)
    results = newise.iter_certify(plane(), [ORIGIN] * 3, **query)
    next(results)
    for_one = len(calls)
    assert len(list(results)) == 2
    assert len(calls) == 3 * for_one > 0


@pytest.mark.parametrize("options", [{}, {"eps": 0.1}, {"timeout": 600}], ids=str)
def test_a_wrong_prediction_is_misclassified(options):
    [result] = newise.certify(plane(), ORIGIN, labels=2, **QUICK, **options)
    assert (result.status, result.predicted, result.radius) == ("misclassified", 0, 0)


def test_a_network_without_activations_gets_the_radii_of_lines(norm):
    found = radii(LINEAR, INPUTS, norm=norm, method="quadratic")
    assert (found == radii(LINEAR, INPUTS, norm=norm)).all()


def test_a_search_stops_where_the_clip_range_does():
    [result] = newise.certify(plane(), ORIGIN, clip=(-0.01, 0.01), **QUICK)
    assert (result.status, result.capped, result.radius) == ("certified", True, pytest.approx(0.01))


def test_a_vast_radius_is_not_proved(norm):
    assert status(1e200, norm=norm, clip=(-2, 2), **QUICK) == "unknown"


@cpu_only
def test_too_little_memory_falls_back_to_lines():
    little = {"max_memory": "256K"}
    assert answer(**little) == answer(method="optimized") != answer()
    assert radii(plane(), ORIGIN, **little, **QUICK) == by_lines()


def test_matrices_are_not_made_after_the_deadline_but_can_be_later():
    engine = Engine(Layers((2,), 0).network("dense:5 tanh dense:3"), device="cpu")
    assert Plan.of(engine.within(Budget.of(0))) is None
    assert Plan.of(engine) is not None


def test_scipy_is_loaded_before_the_first_inputs_time_starts():
    """A misclassified input never asks for it."""
    program = f"""
import sys, numpy, newise
query = newise.load({str(MLP)!r}), numpy.load({str(IMAGE)!r})
wrong = (newise.certify(*query)[0].predicted + 1) % 10
assert "scipy.sparse" not in sys.modules
newise.certify(*query, labels=wrong, timeout=600)
assert "scipy.sparse" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=MODELS)


@pytest.mark.slow
@cpu_only
def test_any_memory_limit_gives_true_bounds():
    values = forward(plane(), grid([-1, -1], [1, 1], 51))[-1]
    for memory in 2 ** np.arange(18, 23):
        lower, upper = newise.bounds(plane(), ORIGIN, eps=1, max_memory=int(memory), **QUICK)
        assert ((lower <= values) & (values <= upper)).all()


@pytest.mark.slow
def test_the_command_line_takes_the_method(capsys):
    lines = radii(newise.load(MLP), np.load(IMAGE), effort=0)[0]
    words = ["--effort", "0", "--eps", str(1.1 * lines), "--json", "--method", "optimized"]
    main(["certify", *words, "quadratic", str(MLP), str(IMAGE)])
    records = map(json.loads, capsys.readouterr().out.splitlines()[:2])
    assert [(each["method"], each["status"]) for each in records] == [
        ("optimized", "unknown"),
        ("quadratic", "certified"),
    ]


def test_the_command_line_shows_an_inputs_bounds_before_it_begins_the_next(
    tmp_path, capsys, monkeypatch
):
    def watched(*arguments, **options):
        shown.append(len(capsys.readouterr().out.splitlines()))
        return bounds(*arguments, **options)

    shown, bounds, path = [], newise.bounds, tmp_path / "two.npy"
    np.save(path, np.load(MODELS / "fashion_images.npy")[:2])
    monkeypatch.setattr(newise, "bounds", watched)
    main(["bounds", str(MLP), str(path), "--eps", "0.01", "--json", "--method", "quadratic"])
    assert shown == [0, 1]


def test_coverage_takes_the_method():
    points = grid([-1, -1], [1, 1], 21)
    lines, found = (
        newise.coverage(plane(), points, 3 * points, input_range=(-1, 1), method=method)
        for method in ("optimized", "quadratic")
    )
    assert found.kmnc == lines.kmnc
    assert found.counts["kmnc"].unreachable > lines.counts["kmnc"].unreachable


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_pass_and_the_next_is_unharmed(threads, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    expected, running, calls = answer(threads=threads), threading.active_count(), itertools.count()

    def interrupted(*arguments):
        if next(calls) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return least_values(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        replace_everywhere(patch, least_values, interrupted)
        with pytest.raises(KeyboardInterrupt):
            answer(threads=threads)
    assert threading.active_count() == running
    assert answer(threads=threads) == expected


@pytest.fixture
def clock(monkeypatch):
    """Only a verification takes time, 1000 s, and a slice of branching, which gets nowhere."""
    clock = SimpleNamespace(now=0.0, verified=0)

    def timed(*arguments):
        clock.now, clock.verified = clock.now + 1000, clock.verified + 1
        return least_values(*arguments)

    def branch(engine, claims, clauses, budget, restrictions=None):
        nothing = {"visits": 0, "regions": [], "points": [], "proved": False, "finished": False}
        while budget.seconds_left:
            clock.now += max(budget.seconds_left / 50, 10)
            yield SimpleNamespace(**nothing)

    by_lines(), by_quadratics()
    replace_everywhere(monkeypatch, least_values, timed)
    monkeypatch.setattr(Engine, "branch", branch)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


@pytest.mark.slow
@pytest.mark.parametrize("method", ["optimized", "quadratic"])
def test_a_timeout_goes_to_quadratic_bounds(method, clock):
    [result] = newise.certify(plane(), ORIGIN, method=method, effort=0, timeout=200_000)
    assert 1.05 * by_lines() < result.radius < min(truth(), result.attack_radius)
    assert status(1.03 * by_lines(), method=method, effort=0, timeout=200_000) == "certified"


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [1, 4, 9, 20, 45])
def test_a_deadline_stops_the_search_with_what_was_proved(allowed, clock):
    [result] = newise.certify(plane(), ORIGIN, timeout=1000 * allowed, threads=1, **QUICK)
    assert clock.verified <= allowed + 1
    assert by_lines() <= result.radius < truth()
    assert result.radius == by_lines() or allowed > 1


def unwanted(*cases):
    """Each case is a box and clauses, of conditions (output, bound) that it is at most that."""

    def case(lower, upper, *clauses):
        conditions = tuple(
            tuple(Condition(((at, Fraction(1)),), Fraction(bound)) for at, bound in clause)
            for clause in clauses
        )
        return Case(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), conditions)

    return Property(8, 3, tuple(case(*each) for each in cases))


CUBE = Layers((8,), 0).network("dense:16 tanh dense:8 sigmoid dense:3")
LEFT, RIGHT = ([-0.5] * 8, [0.25] * 8), ([-0.25] * 8, [0.5] * 8)


@cache
def conditions(side, output):
    """One that no input meets, though lines cannot show it, and one that some input just meets."""
    box = {"left": LEFT, "right": RIGHT}[side]
    corners = list(itertools.product(*zip(*box, strict=True)))
    least = forward(CUBE, corners)[-1][:, output].min()
    lines = newise.bounds(CUBE, lower=box[0], upper=box[1])[0][0, output]
    return (output, lines + 0.4 * (least - lines)), (output, least + 1e-9)


def never(side, output):
    return conditions(side, output)[0]


def sometimes(side, output):
    return conditions(side, output)[1]


PROPERTIES = {
    "one condition": lambda last: [(*LEFT, [last("left", 0)])],
    "clauses": lambda last: [(*LEFT, [never("left", 0)], [last("left", 1)], [never("left", 2)])],
    "a conjunction": lambda last: [(*LEFT, [(0, 100), last("left", 1), (2, 100)])],
    "a short case last": lambda last: [
        (*LEFT, [never("left", 0)], [(0, 100), never("left", 1)]),
        (*RIGHT, [last("right", 2)]),
    ],
    "a short case first": lambda last: [
        (*RIGHT, [never("right", 2)]),
        (*LEFT, [(1, -100)], [(0, 100), last("left", 1)]),
    ],
}


def verdict(cases):
    """Without the attack, so that a false property gets as far as the quadratic pass."""
    return newise.verify(CUBE, unwanted(*cases), timeout=100_000, attack=False).status


@pytest.mark.slow
@pytest.mark.parametrize("name", PROPERTIES)
def test_verify_proves_what_lines_cannot_and_nothing_false(name, clock):
    assert verdict(PROPERTIES[name](sometimes)) == "timeout"
    assert clock.verified
    assert verdict(PROPERTIES[name](never)) == "unsat"


def test_verify_never_rules_out_an_empty_clause(clock):
    assert verdict([(*LEFT, [never("left", 0)], [])]) == "timeout"
    assert clock.verified


def test_a_guess_is_no_proof(monkeypatch):
    """A search's own form, unproved, gives a guess at a bound. Here every guess is far too high."""

    def boastful(relaxation, rows, forms, found):
        is_guess = not forms.allowances.any()  # A proved form always allows for rounding.
        guesses.append(is_guess)
        return least_values(relaxation, rows, forms, found) + 100 * is_guess

    guesses = []
    replace_everywhere(monkeypatch, least_values, boastful)
    assert status(truth(), **QUICK) == "unknown"
    assert any(guesses)
