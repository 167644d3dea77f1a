"""Bounds and properties over thousands of classes, in memory that is linear in their number."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from support.random_networks import Layers
from support.reference_forward import forward

import newise
from newise.engine.budget import UNLIMITED, Budget
from newise.engine.settings import Computation
from newise.graph.builder import Builder
from newise.proofs.solver import problems, ragged, screening
from newise.proofs.solver.conditions import clause_margins, condition_margins, outward_boxes
from newise.proofs.verify import decide
from newise.properties import Case, Condition, Property

IMAGENET_21K = 21_843
ZERO, ONE = Fraction(0), Fraction(1)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def logit_ranges(kind, classes):
    random = np.random.default_rng(classes)
    noise, widths = random.normal(size=classes), random.uniform(size=classes)
    first = np.arange(classes) == 7
    lower, upper = {
        "ordinary": (3 * noise, 3 * noise + widths),
        "points": (noise, noise),
        "ties": (0 * noise, 0 * noise),
        "offset": (1e12 + noise, 1e12 + noise + widths),
        "confident": (noise + 40 * first, noise + 41 * first),
        "underflowing": (500 * noise, 500 * noise + widths),
        "one wide": (noise, noise + 1e12 * first),
        "huge": (1e150 * noise, 1e150 * (noise + widths)),
    }[kind]
    return lower, upper


@pytest.mark.parametrize("head", ["softmax", "log_softmax"])
@pytest.mark.parametrize("classes", [33, 300])
@pytest.mark.parametrize(
    "kind",
    ["ordinary", "points", "ties", "offset", "confident", "underflowing", "one wide", "huge"],
)
def test_probabilities_are_the_exact_ones_rounded_outward(kind, classes, head):
    builder = Builder((classes,))
    network, (lower, upper) = builder.finish(builder.input), logit_ranges(kind, classes)
    options = {"lower": lower, "upper": upper, "method": "ibp", "precision": "float64"}
    [low], [high] = newise.bounds(network, **options)
    [least], [most] = newise.bounds(replace(network, head=head), **options)
    with mpmath.workprec(200):
        for own, rivals, found, side in ((low, high, least, -1), (high, low, most, 1)):
            for at in {0, 7, int(rivals.argmax()), int(rivals.argmin()), *range(20, 26)}:
                gaps = (mpmath.mpf(rival) - own[at] for rival in np.delete(rivals, at))
                logarithm = -mpmath.log1p(mpmath.fsum(map(mpmath.exp, gaps)))
                exact, slack = logarithm, 1e-11 * (1 - logarithm)
                if head == "softmax":
                    exact = mpmath.exp(logarithm)
                    slack = slack * exact + 1e-300
                assert 0 <= side * (mpmath.mpf(found[at]) - exact) <= slack


def test_logits_that_overflow_give_the_widest_probabilities():
    builder = Builder((1,))
    weights = np.resize([1e300, -1e300, 1.0], (40, 1))
    network = builder.finish(builder.dense(builder.input, weights), "softmax")
    lower, upper = newise.bounds(network, lower=[-1e300], upper=[1e300], precision="float64")
    assert (lower == 0).all()
    assert (upper == 1).all()


def test_a_softmax_takes_memory_linear_in_its_classes():
    def peak(classes):
        network = Layers((4,), 0).network(f"dense:6 tanh dense:{classes}", "softmax")
        return peak_bytes(lambda: newise.bounds(network, np.zeros((2, 4)), eps=0.01))

    assert peak(3000) < 1000 * 3000
    assert peak(IMAGENET_21K) < 1000 * IMAGENET_21K


def beats(rival, label):
    return Condition(((label, ONE), (rival, -ONE)), ZERO)


def around_zero(network, radius, clauses):
    ends = (Fraction(radius),) * network.nodes[0].size
    case = Case(tuple(-end for end in ends), ends, tuple(clauses))
    return Property(len(ends), network.output_size, (case,))


def linear_classifier(classes):
    """With its class at zero, and the radius at which another one first ties with that."""
    random, builder = np.random.default_rng(0), Builder((3,))
    weight, bias = random.normal(size=(classes, 3)), random.normal(size=classes)
    label = int(bias.argmax())
    slopes = np.delete(abs(weight - weight[label]).sum(axis=1), label)
    radius = (np.delete(bias[label] - bias, label) / slopes).min()
    return builder.finish(builder.dense(builder.input, weight, bias), "softmax"), label, radius


@pytest.mark.slow
@pytest.mark.parametrize(("share", "status"), [(0.98, "unsat"), (1.02, "sat")])
def test_robustness_among_thousands_of_classes_is_decided(share, status, tmp_path):
    classes = 4200
    network, label, radius = linear_classifier(classes)
    lines = [f"(declare-const X_{at} Real)" for at in range(3)]
    lines += (f"(declare-const Y_{at} Real)" for at in range(classes))
    lines += (f"(assert (<= {-share * radius} X_{at} {share * radius}))" for at in range(3))
    rivals = (f"(and (>= Y_{at} Y_{label}))" for at in range(classes) if at != label)
    (path := tmp_path / "robust.vnnlib").write_text(
        "\n".join([*lines, "(assert (or", *rivals, "))"])
    )
    verdict = newise.verify(network, newise.load_property(path), max_memory="200M")
    assert verdict.status == status
    if verdict.witness is not None:
        assert forward(network, np.array([verdict.witness.inputs], float))[-1].argmax() != label


@pytest.mark.slow
def test_conditions_take_memory_linear_in_the_classes():
    classes = 3000
    network = Layers((3,), 0).network(f"dense:{classes}")
    rivals = [beats(at, 0) for at in range(1, classes)]
    total = Condition(tuple((at, ONE) for at in range(classes)), ZERO, ((0, ONE),))
    # One long condition, or one long clause, must not pad all the others.
    clauses = [*((each,) for each in rivals), tuple(rivals), (total,)]
    cases = around_zero(network, 1, clauses).cases
    for margins in (condition_margins, clause_margins):
        used = peak_bytes(lambda make=margins: make(network, cases, outward_boxes(cases)))
        assert used < 2000 * classes


@pytest.fixture
def gathered(monkeypatch):
    """Treats every property as one that is too large for a matrix."""
    monkeypatch.setattr(ragged, "_suits_a_matrix", lambda rows, columns: False)


def random_clauses(random, outputs, inputs):
    def terms(size):
        chosen = random.permutation(size)[: random.choice([0, 1, 2, 3, size])]
        return tuple((int(at), Fraction(int(random.integers(-20, 21)), 10)) for at in chosen)

    return [
        tuple(Condition(terms(outputs), Fraction(1, 3), terms(inputs)) for _ in range(length))
        for length in random.choice([1, 2, 3, 9], random.integers(1, 6))
    ]


def excess(condition, inputs, outputs):
    sides = (condition.inputs, inputs), (condition.outputs, outputs)
    return sum(float(w) * values[:, at] for terms, values in sides for at, w in terms) - np.full(
        len(inputs), float(condition.bound)
    )


@pytest.mark.usefixtures("gathered")
@pytest.mark.parametrize("seed", range(12))
def test_gathered_terms_compute_the_conditions(seed):
    random = np.random.default_rng(seed)
    network = Layers((4,), seed).network("dense:5 tanh dense:7")
    clauses = random_clauses(random, 7, 4)
    cases, points = around_zero(network, 1, clauses).cases, random.normal(size=(5, 4))
    outputs = forward(network, points)[-1]
    expected = [[excess(each, points, outputs) for each in clause] for clause in clauses]
    for margins, columns in (
        (condition_margins, [column for clause in expected for column in clause]),
        (clause_margins, [np.max(clause, axis=0) for clause in expected]),
    ):
        made = margins(network, cases, outward_boxes(cases))
        values, [pairs] = forward(made.network, points)[-1], made.claims.pairs
        assert (
            pytest.approx(np.array(columns)) == (values[:, pairs[:, 0]] - values[:, pairs[:, 1]]).T
        )


@pytest.mark.usefixtures("gathered")
@pytest.mark.parametrize("seed", range(8))
def test_verdicts_on_gathered_terms_match_a_dense_grid(seed, precision):
    random = np.random.default_rng(seed)
    network = Layers((2,), seed).network("dense:6 activation dense:7")
    clauses = random_clauses(random, 7, 2)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 201)] * 2), axis=-1).reshape(-1, 2)
    outputs = forward(network, grid)[-1]
    least = min(np.max([excess(c, grid, outputs) for c in each], axis=0).min() for each in clauses)
    for shift, status in ((0.1, "sat"), (-0.1, "unsat")):
        level = Fraction(least + shift)
        moved = [tuple(replace(c, bound=c.bound + level) for c in each) for each in clauses]
        unwanted = around_zero(network, 1, moved)
        for attack in (True, False):
            options = {"precision": precision, "threads": 1}
            assert decide(network, unwanted, Budget(visits=5000), attack, options).status == status


@pytest.mark.usefixtures("gathered")
def test_the_rounding_of_gathered_weights_is_never_a_proof(precision):
    builder, tenth = Builder((1,)), Fraction(1, 10)
    network = builder.finish(builder.dense(builder.input, [[1], [3]]))
    for sign in (1, -1):  # Each is an equality at x = 1, which no double's weights would give.
        touching = Condition(((0, sign * tenth), (1, sign * 2 * tenth)), sign * 7 * tenth)
        unwanted = Property(1, 2, (Case((ONE,), (ONE,), ((touching,),)),))
        options = {"precision": precision}
        assert decide(network, unwanted, Budget(visits=50), False, options).status != "unsat"


def test_what_is_past_a_limit_is_refused(monkeypatch):
    network, label, _ = linear_classifier(1000)
    unwanted = around_zero(network, 1, [(beats(at, label),) for at in range(1000) if at != label])
    [case] = unwanted.cases
    boxes = (replace(case, clauses=case.clauses * 20), *[replace(case, clauses=((),))] * 1000)
    with pytest.raises(newise.InputError, match="limit of 16,777,216 conditions"):
        newise.verify(network, replace(unwanted, cases=boxes))
    monkeypatch.setattr(ragged, "MOST_TERMS", 1000)
    with pytest.raises(newise.InputError, match="limit of 1,000 terms"):
        newise.verify(network, unwanted)


def screened(network, unwanted):
    return screening.screened(network, unwanted.cases, Computation.of({"device": "cpu"}), UNLIMITED)


def test_only_the_nearest_of_many_rivals_are_left_for_the_core():
    network, label, radius = linear_classifier(3000)
    clauses = [(beats(at, label),) for at in range(3000) if at != label]
    assert screened(network, around_zero(network, radius / 100, clauses)) == []
    verdict = newise.verify(network, around_zero(network, radius / 100, clauses))
    assert (verdict.status, verdict.domains) == ("unsat", 0)
    [case] = screened(network, around_zero(network, 1.02 * radius, clauses))
    assert 0 < len(case.clauses) < 30


@pytest.mark.parametrize("seed", range(6))
def test_screening_keeps_every_clause_that_holds_on_a_grid(seed, monkeypatch):
    monkeypatch.setattr(screening, "_MANY_CONDITIONS", 0)
    random = np.random.default_rng(seed)
    network = Layers((2,), seed).network("dense:6 activation dense:7")
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), axis=-1).reshape(-1, 2)
    outputs = forward(network, grid)[-1]

    def moved(condition, shift):
        least = excess(condition, grid, outputs).min()
        return (replace(condition, bound=condition.bound + Fraction(least + shift)),)

    conditions = [c for _ in range(8) for each in random_clauses(random, 7, 2) for c in each]
    barely = tuple(moved(each, 1e-9) for each in conditions)
    never = tuple(moved(each, -1e4) for each in conditions)
    [case] = screened(network, around_zero(network, 1, barely + never))
    assert case.clauses == barely


@pytest.mark.parametrize(("points", "status"), [(1, "sat"), (2, "unsat")])
def test_a_long_clause_is_tried_with_a_few_of_its_conditions(points, status, monkeypatch):
    monkeypatch.setattr(problems, "_LONG_CLAUSE", 50)
    network = Layers((2,), 0).network("dense:8 tanh dense:200")
    outputs = forward(network, np.array([[0.5, -0.5], [-0.5, 0.2]]))[-1]
    clause = [
        Condition(((at, ONE),), Fraction(outputs[at % points, at] + 0.05)) for at in range(200)
    ]
    unwanted = around_zero(network, 1, [tuple(clause)])
    computation = Computation.of({"device": "cpu"})
    [[short, whole]] = problems.Division.of(
        [network], unwanted.cases, computation, UNLIMITED
    ).tasks()
    assert set(short.cases[0].clauses[0]) < set(whole.cases[0].clauses[0])
    assert newise.verify(network, unwanted).status == status
