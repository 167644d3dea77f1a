"""Constraints, choices and whole numbers among the inputs, against an exact program."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.exact_programs import Program, network_of, random_layers
from support.paths import OUTSIDE
from support.reference_forward import forward

import newise
from newise.engine.budget import UNLIMITED, Budget
from newise.graph.builder import Builder
from newise.proofs.solver.extremes import largest
from newise.proofs.verify import decide
from newise.properties import Bound, Case, Condition, Property

pytestmark = pytest.mark.sanitize("cpu")

ONE, ZERO = Fraction(1), Fraction(0)
KINDS = ("cuts", "equalities", "bands", "whole", "one-hot", "whole one-hot", "ranges", "mixed")
VISITS = 200_000


def at_least(level):
    return Condition(((0, -ONE),), -Fraction(level))


class Region:
    """The same inputs as a Case, and in a Program. The middle of the box meets every constraint."""

    def __init__(self, kind, seed, size=6):
        self.random, self.program, self.size = np.random.default_rng(seed), Program(), size
        self.whole = {"whole": range(4), "whole one-hot": range(4), "mixed": [4]}.get(kind, ())
        self.lower = [ZERO if kind == "whole one-hot" else -2 * ONE] * size
        self.inputs = [
            self.program.variable(self.lower[0], 2, at in self.whole) for at in range(size)
        ]
        self.constraints, self.choices = [], []
        if kind in ("cuts", "whole", "mixed"):
            for _ in range(3):
                self.constrain(self.row(), None, Fraction(int(self.random.integers(3, 9)), 3))
        if kind in ("equalities", "bands"):
            for _ in range(2):
                width = Fraction(kind == "bands", 10)
                self.constrain(self.row(), Fraction(1, 7) - width, Fraction(1, 7) + width)
        if kind == "whole one-hot":
            self.constrain(dict.fromkeys(self.whole, ONE), ONE, ONE)
        if kind in ("one-hot", "mixed"):
            for group in ([0, 1], [2, 3]) if kind == "mixed" else ([0, 1, 2], [3, 4]):
                self.choose(group, [[(Fraction(at == one),) * 2 for at in group] for one in group])
        if kind == "ranges":
            for group in [0, 1], [1, 2]:
                starts = self.random.integers(-6, 4, (4, 2)).tolist()
                self.choose(
                    group, [[(Fraction(a, 3), Fraction(a + 2, 3)) for a in each] for each in starts]
                )

    def row(self):
        places = self.random.choice(6, 3, replace=False).tolist()
        return {at: Fraction(int(self.random.choice([-3, -2, 1, 3])), 3) for at in places}

    def constrain(self, terms, low, high):
        self.program.require(terms, -np.inf if low is None else low, high)
        self.constraints.append(Condition((), high, tuple(terms.items())))
        if low is not None:
            self.constraints.append(Condition((), -low, tuple((k, -w) for k, w in terms.items())))

    def choose(self, inputs, alternatives):
        self.program.one_of(inputs, alternatives)
        self.choices.append(
            tuple(
                tuple(
                    Bound(at, bool(end), ends[end], False)
                    for at, ends in zip(inputs, each, strict=True)
                    for end in (0, 1)
                )
                for each in alternatives
            )
        )

    def where(self, *conditions):
        box = tuple(self.lower), (2 * ONE,) * self.size
        case = Case(*box, ((*self.constraints, *conditions),))
        case = replace(case, choices=tuple(self.choices), whole=frozenset(self.whole))
        return Property(self.size, 1, (case,))

    def holds(self, point):
        def meets(bound):
            return (
                point[bound.at] <= bound.value if bound.is_upper else point[bound.at] >= bound.value
            )

        return (
            all(self.lower[0] <= x <= 2 for x in point)
            and all(sum(w * point[at] for at, w in c.inputs) <= c.bound for c in self.constraints)
            and all(any(all(map(meets, each)) for each in choice) for choice in self.choices)
            and all(point[at].denominator == 1 for at in self.whole)
        )


def solved(kind, seed, size=6):
    region = Region(kind, seed, size)
    layers = random_layers(region.random, size, 6, 5, 1)
    [y] = region.program.outputs(region.inputs, layers)
    return region, network_of(layers), region.program.largest({y: 1})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_verdicts_match_an_exact_program(kind, seed, precision):
    region, network, most = solved(kind, seed)
    options = {"precision": precision, "threads": 1}
    for attack in (True, False):
        budget = Budget(visits=VISITS)
        above = region.where(at_least(max(most, -99) + 0.01))
        assert decide(network, above, budget, attack, options).status == "unsat"
        if np.isfinite(most):
            found = decide(network, region.where(at_least(most - 0.01)), budget, attack, options)
            assert found.status == "sat"
            assert region.holds(found.witness.inputs)
            assert forward(network, np.array([found.witness.inputs], float))[-1] >= most - 0.01


@pytest.mark.slow
@pytest.mark.sanitize()
@pytest.mark.parametrize("kind", KINDS)
def test_splitting_neurons_keeps_to_the_restrictions(kind):
    region, network, most = solved(kind, 1, size=30)
    budget = Budget(visits=3000)
    assert decide(network, region.where(at_least(most - 1e-3)), budget, False, {}).status != "unsat"
    assert decide(network, region.where(at_least(most + 0.1)), budget, False, {}).status == "unsat"


@pytest.mark.slow
@pytest.mark.sanitize()
@pytest.mark.parametrize("kind", KINDS)
def test_extremes_are_bracketed(kind):
    region, network, most = solved(kind, 2)
    goal = Condition(((0, ONE),), ZERO)
    [quick] = largest(network, region.where(), [goal], UNLIMITED, {})
    assert -np.inf < quick.attained <= most + 1e-4
    assert most - 1e-4 <= quick.bound
    [close] = largest(network, region.where(), [goal], replace(Budget.of(600), visits=3000), {})
    assert most - 0.05 <= close.attained <= most + 1e-4
    assert most - 1e-4 <= close.bound <= most + 0.05


def plateau(weights, level):
    """1 where weights·x is above the level and −1 below, with no slope to follow far."""
    builder = Builder((len(weights),))
    sharp = builder.dense(builder.input, 1e4 * np.array([weights]), -1e4 * level)
    return builder.finish(builder.activation(sharp, "tanh"))


def first_attack_finds(network, unwanted):
    found = decide(network, unwanted, Budget(visits=1), True, {})
    assert found.status == "sat"
    return found.witness.inputs


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_equal", [False, True])
def test_a_hundredth_of_a_simplex_is_found(seed, is_equal):
    random, size = np.random.default_rng(seed), 20
    weights, shares = (
        random.normal(size=size),
        random.dirichlet(np.ones(size + 1 - is_equal), 20_000),
    )
    network = plateau(weights, np.quantile(shares[:, :size] @ weights, 0.99))
    total = [Condition((), s, tuple((at, s) for at in range(size))) for s in (ONE, -ONE)]
    case = Case((ZERO,) * size, (ONE,) * size, ((*total[: 1 + is_equal], at_least(0.5)),))
    point = first_attack_finds(network, Property(size, 1, (case,)))
    assert min(point) >= 0
    assert sum(point) == 1 if is_equal else sum(point) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_a_hundredth_of_many_categories_is_found(seed):
    random, groups = np.random.default_rng(seed), np.arange(60).reshape(10, 6).tolist()
    weights = random.normal(size=60)
    sums = weights[np.arange(0, 60, 6) + random.integers(6, size=(20_000, 10))].sum(axis=1)
    ones = [Condition((), s, tuple((at, s) for at in g)) for g in groups for s in (ONE, -ONE)]
    case = Case((ZERO,) * 60, (ONE,) * 60, ((*ones, at_least(0.5)),), whole=frozenset(range(60)))
    point = first_attack_finds(plateau(weights, np.quantile(sums, 0.99)), Property(60, 1, (case,)))
    assert all(sorted(point[at] for at in group) == [0] * 5 + [1] for group in groups)


def test_no_whole_number_or_alternative_may_be_left():
    network, box = plateau([1.0], -9), ((Fraction(1, 5),), (Fraction(4, 5),), ((),))
    outside = ((Bound(0, True, ZERO, False),), (Bound(0, False, ONE, False),))
    for case in (
        Case(*box, whole=frozenset([0])),
        Case(*box, choices=(outside,)),
        Case(*box, choices=((),)),
    ):
        assert newise.verify(network, Property(1, 1, (case,))).status == "unsat"
    always = Case(*box, choices=(((),),))
    assert newise.verify(network, Property(1, 1, (always,))).status == "sat"
    with pytest.raises(newise.InputError, match="whole numbers must be below 1"):
        newise.verify(network, Property(1, 1, (Case(*box, whole=frozenset([1])),)))


def test_many_cases_are_searched_in_several_trees():
    network, steps = network_of([(np.ones((1, 1)), np.zeros(1))]), [Fraction(k) for k in range(900)]
    cases = [Case((x,), (x + 1,), ((at_least(x + 2),),)) for x in steps]
    assert newise.verify(network, Property(1, 1, cases)).status == "unsat"
    cases[700] = replace(cases[700], clauses=((at_least(700.5),),))
    [point] = newise.verify(network, Property(1, 1, cases)).witness.inputs
    assert 700.5 <= point <= 701


@pytest.mark.slow
@pytest.mark.sanitize()
@pytest.mark.needs_data("cases")
def test_the_shared_questions_hold():
    folders = sorted((OUTSIDE / "cases" / "questions").iterdir())
    assert folders
    for folder in folders:
        network, unwanted = (
            newise.load(folder / "model.onnx"),
            newise.load_property(folder / "prop.vnnlib"),
        )
        assert decide(network, unwanted, Budget(visits=20_000), True, {}).status == "unsat", folder
