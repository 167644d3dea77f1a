"""Counterexamples that are planted in a network, where no attack is likely to look."""

from fractions import Fraction

import numpy as np
import pytest
from support.random_networks import Layers, hard_points
from support.reference_forward import forward

import newise
from newise.engine import Engine
from newise.engine.budget import Budget
from newise.engine.restrictions import FREE, Restrictions
from newise.graph.builder import Builder
from newise.proofs.radius import quadratic_prover
from newise.proofs.solver.attacks import Attack
from newise.proofs.solver.conditions import clause_margins, condition_margins, outward_boxes
from newise.proofs.verify import decide
from newise.properties import Case, Condition, Property

pytestmark = pytest.mark.slow

HOSTS = {
    "few inputs": ((4,), "dense:20 relu dense:20 relu dense:1"),
    "shallow": ((30,), "dense:30 relu dense:1"),
    "dense": ((30,), "dense:150 relu dense:150 relu dense:150 relu dense:1"),
    "curves": ((30,), "dense:60 tanh dense:60 sigmoid dense:60 tanh dense:1"),
    "convolutions": ((1, 7, 7), "same:6 relu same:6 relu residual relu dense:1"),
    "light visits": ((30,), "dense:40 relu dense:40 relu dense:1 ballast"),
    "light visits and pools": ((1, 6, 6), "same:3 relu overlapping dense:20 relu dense:1 ballast"),
    "products": ((30,), "dense:50 gelu dense:50 gate dense:40 relu dense:1"),
}


class Host(Layers):
    def ballast(self, x):
        """Adds many deep, unstable neurons of no weight, which make a full visit dear."""
        builder = self.builder
        deep = self.chain(builder.input, "dense:200 relu dense:200 relu dense:4")
        [centre] = forward(builder.finish(deep), np.zeros((1, builder.input.size)))[-1]
        weights = self.random.normal(size=(1000, 4))
        unstable = builder.activation(builder.dense(deep, weights, -weights @ centre), "relu")
        return builder.add(x, builder.dense(unstable, np.zeros((1, 1000))))


def conditions_in_box(lower, upper, outputs, conditions):
    """Can each (output, sign, bound) have sign × output ≤ bound?"""
    clause = tuple(Condition(((at, Fraction(s)),), Fraction(bound)) for at, s, bound in conditions)
    case = Case(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), (clause,))
    return Property(len(lower), outputs, (case,))


def planted(name, seed, width, depth):
    """A network that dips at one point to `depth` below the level that the property forbids.

    The dip is a pyramid over four random directions, with `width` as a share of the box's. It
    stands where the output is least already, so that it barely crosses the level. `depth` is a
    share of the output's range.
    """
    shape, design = HOSTS[name]
    layers, random, radius = Host(shape, seed), np.random.default_rng(seed), 0.03
    builder, size = layers.builder, int(np.prod(shape))
    host = layers.chain(builder.input, design)
    plain, secret = builder.finish(host), np.zeros(size)
    for step in range(20):  # Frank-Wolfe
        values = forward(plain, secret + 1e-6 * np.eye(size + 1, size, -1))[-1].ravel()
        secret += (-radius * np.sign(values[1:] - values[0]) - secret) * 2 / (step + 2)
    least, opposite = forward(plain, np.array([secret, -secret]))[-1].ravel()
    height = opposite - least
    level = least - (1 - depth) * height

    directions = random.normal(size=(4, size)) / (width * radius * np.sqrt(size))
    directions = np.vstack([directions, -directions])
    away = builder.activation(
        builder.dense(builder.input, directions, -directions @ secret), "relu"
    )
    dip = builder.activation(builder.dense(away, -np.ones((1, 8)), 1.0), "relu")
    network = builder.finish(builder.add(host, builder.dense(dip, [[-height]])))
    assert forward(network, secret[np.newaxis])[-1].item() == pytest.approx(least - height)
    return network, conditions_in_box([-radius] * size, [radius] * size, 1, [(0, 1, level)])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("width", [0.3, 1e-3])
@pytest.mark.parametrize("name", HOSTS)
def test_a_planted_counterexample_is_never_proved_away(name, width, seed):
    network, unwanted = planted(name, seed, width, depth=1e-3)
    precision = ("float32", "float64")[seed]
    verdict = decide(network, unwanted, Budget(visits=600), False, {"precision": precision})
    assert verdict.status != "unsat"


@pytest.mark.sanitize("cpu")
@pytest.mark.parametrize("name", ["shallow", "dense", "curves"])
def test_the_same_networks_are_proved_if_the_dip_is_too_shallow(name):
    """So the search does close domains around the planted point."""
    network, unwanted = planted(name, 0, 0.3, depth=-0.03)
    verdict = decide(network, unwanted, Budget(visits=3000), False, {})
    assert verdict.status == "unsat"
    assert verdict.domains > 1


def test_the_attack_finds_a_witness_that_must_be_exactly_at_a_corner():
    """The first output counts false clauses, and the second how far inputs are from 0 or 1."""
    random, size = np.random.default_rng(0), 60
    signs = random.choice([-1, 0, 1], (150, size), p=[0.05, 0.9, 0.05])
    secret = random.integers(2, size=size)
    signs = signs[(signs * (2 * secret - 1) > 0).any(axis=1)]
    builder, unit = Builder((size,)), np.eye(size)
    biases = np.r_[1 - (signs < 0).sum(axis=1), np.zeros(size), -np.ones(size)]
    hidden = builder.dense(builder.input, np.vstack([-signs, unit, 2 * unit]), biases)
    sums = np.repeat([[1, 0, 0], [0, 1, -1]], [len(signs), size, size], axis=1)
    network = builder.finish(builder.dense(builder.activation(hidden, "relu"), sums))
    cases = conditions_in_box([0] * size, [1] * size, 2, [(0, 1, 0), (1, 1, 0)]).cases

    targets = clause_margins(network, cases, outward_boxes(cases))
    attack = Attack(Engine(targets.network), targets.claims)
    points = [point for seed in range(8) for _, point, _ in attack.points(seed)]
    assert points
    assert (forward(network, np.array(points))[-1] <= 0).all(axis=1).any()


@pytest.mark.parametrize("name", ["shallow", "dense", "curves", "convolutions"])
def test_ranges_from_a_quadratic_pass_keep_the_planted_point(name):
    network, unwanted = planted(name, 0, 0.3, depth=1e-3)
    margins = condition_margins(network, unwanted.cases, outward_boxes(unwanted.cases))
    engine = Engine(margins.network)
    prover = quadratic_prover(engine, margins.claims)
    assert not prover.attempt(np.inf, refining=0).proved
    known = Restrictions(ranges=prover.ranges[np.inf])

    points = hard_points(margins.network, margins.claims.regions, 0, margins.claims.pairs[0])
    values = np.hstack(forward(margins.network, points, np.longdouble))
    assert ((known.ranges[:, 0] <= values) & (values <= known.ranges[:, 1])).all()
    slices = engine.branch(margins.claims, margins.clauses, Budget(visits=500), known)
    assert not any(progress.proved for progress in slices)


@pytest.mark.sanitize("cpu")
def test_proved_ranges_shorten_a_search_and_must_fit_the_network():
    network, unwanted = planted("dense", 0, 0.3, depth=-0.03)
    margins = condition_margins(network, unwanted.cases, outward_boxes(unwanted.cases))
    engine = Engine(margins.network)
    prover = quadratic_prover(engine, margins.claims)
    prover.attempt(np.inf, refining=0)

    def visits(ranges):
        known = Restrictions(ranges=ranges)
        *_, last = engine.branch(margins.claims, margins.clauses, Budget(visits=5000), known)
        assert last.proved
        return last.visits

    assert visits(prover.ranges[np.inf]) < visits(FREE.ranges)
    with pytest.raises(newise.InputError, match="ranges must fit"):
        visits(prover.ranges[np.inf][1:])
