"""The radius search, on made-up losses."""

import math

import numpy as np
import pytest

from newise.engine import RadiusSearch


def search(loss, start=0.01, cap=1e6, passes=None):
    """The finished search and the radii it tried. By default a loss under 1 passes."""
    state, tried, passed = RadiusSearch(start, cap, 1e-3), [], []
    while not state.done:
        radius = state.radius
        assert 0 <= radius <= cap
        assert len(tried) < 100
        tried.append(radius)
        success = passes(radius) if passes else loss(radius) < 1
        passed += [radius] * success
        state.record(success, loss(radius))
    assert state.proved == max(passed, default=None)
    return state, tried


def assert_just_below(found, true):
    assert true * (1 - 1.1e-3) <= found < true


@pytest.mark.parametrize("power", [0.5, 1, 1.3, 2, 5])
@pytest.mark.parametrize("true", [3e-4, 0.009, 0.01, 0.011, 0.2])
def test_a_power_law_takes_few_passes(true, power):
    state, tried = search(lambda radius: (radius / true) ** power)
    assert_just_below(state.proved, true)
    assert len(tried) <= 5


@pytest.mark.parametrize("true", [1e-11, 1e-6, 40, 9e5])
def test_a_distant_radius_is_reached(true):
    state, tried = search(lambda radius: (radius / true) ** 1.2)
    assert_just_below(state.proved, true)
    assert len(tried) <= 10


LOSSES = {
    "steepening": lambda ratio: 0.6 * ratio + 0.4 * ratio**6,
    "saturating": lambda ratio: math.tanh(ratio) / math.tanh(1),
    "nearly flat": lambda ratio: math.tanh(4 * ratio) / math.tanh(4),
    "jump": lambda ratio: ratio / 2 if ratio < 1 else 3 * ratio,
    "step": lambda ratio: 0.5 if ratio < 1 else 2,
    "nothing lost": lambda ratio: 0 if ratio < 1 else ratio,
    "negative": lambda ratio: -1e-9 if ratio < 1 else 2,
    "infinite": lambda ratio: ratio / 3 if ratio < 1 else math.inf,
    "nan": lambda ratio: ratio / 3 if ratio < 1 else math.nan,
}


@pytest.mark.parametrize("name", LOSSES)
def test_other_shapes_of_loss(name):
    for true in np.geomspace(1e-5, 10, 41).tolist():
        state, tried = search(lambda radius, true=true: LOSSES[name](radius / true))
        assert_just_below(state.proved, true)
        assert len(tried) <= 50


def test_losses_that_are_all_nan_leave_bisection():
    state, _ = search(lambda _: math.nan, passes=lambda radius: radius < 0.37)
    assert_just_below(state.proved, 0.37)


@pytest.mark.parametrize("seed", range(10))
def test_erratic_outcomes_end_on_a_radius_that_passed(seed):
    random = np.random.default_rng(seed)
    state, tried = search(lambda _: random.lognormal(0, 3), passes=lambda _: random.random() < 0.6)
    assert state.proved in tried


@pytest.mark.parametrize("loss", [0, 1e-9, 0.5])
@pytest.mark.parametrize("cap", [0, 0.001, 1 / 3, 1e6])
def test_the_search_stops_at_its_cap(cap, loss):
    state, _ = search(lambda _: loss, cap=cap)
    assert state.proved == cap


@pytest.mark.parametrize("loss", [1, 2, math.inf, math.nan])
def test_nothing_is_proved_if_nothing_passes(loss):
    state, _ = search(lambda _: loss)
    assert state.proved is None


def test_radii_survive_printing():
    _, tried = search(lambda radius: (radius / 0.0123456789) ** 1.7)
    assert all(float(f"{radius:.6g}") == radius for radius in tried)
