"""Ctrl-C and deadlines end the core's work part of the way through, and spoil nothing."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.devices import ON_GPU
from support.random_networks import Layers

from newise.engine import Engine, RadiusSearch
from newise.engine.budget import UNLIMITED, Budget, OutOfTimeError, reporting_to
from newise.engine.claims import Claims, rival_pairs
from newise.engine.regions import Regions

pytestmark = pytest.mark.sanitize("cpu", "cuda")


@pytest.fixture(autouse=True)
def report_at_every_checkpoint(monkeypatch):
    monkeypatch.setattr("newise.engine.core._REPORT_SECONDS", 0)


@cache
def deep(on_gpu=ON_GPU):
    """The CPU stops after so many multiplications, and a GPU also after so many steps."""
    width, depth = (4, 24) if on_gpu else (256, 5)
    return Layers((8,), 0).network(f"dense:{width} tanh " * depth + "dense:3")


def claims_on(network, count, radius):
    centres = np.zeros((count, network.nodes[0].size))
    labels = Engine(network, device="cpu").values(centres)[0].argmax(axis=1)
    return Claims(Regions.balls(centres, radius, "inf", None), rival_pairs(labels, None, 3))


def run_bound(engine):
    claims = claims_on(engine.network, 1, 0.01)
    return lambda: engine.bound(claims.regions, "verinet", claims.pairs).margins


def run_search(engine):
    def work():
        search = RadiusSearch(1e-4, 1, 1e-3)
        engine.search(claims, "verinet", [search])
        return search.proved

    claims = claims_on(engine.network, 1, 0)
    return work


def run_attack(engine):
    claims = claims_on(engine.network, 1, 0.01)
    start = np.zeros((1, 2, 8)), np.ones(1)
    return lambda: engine.attack(claims.regions, claims.pairs, 10, *start)[1]


def run_values(engine):
    points = np.random.default_rng(0).normal(size=(8000 if ON_GPU else 200, 8))
    return lambda: engine.on_cpu().values(points)[0]


def press_ctrl_c(share):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("prepare", [run_bound, run_search, run_attack, run_values])
def test_ctrl_c_ends_a_call_and_the_next_is_unharmed(prepare, threads, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    work = prepare(Engine(deep(), threads=threads))
    expected = work()
    with pytest.raises(KeyboardInterrupt), reporting_to(press_ctrl_c):
        for _ in range(1000):  # The other threads can finish before this one has had its turn.
            work()
    np.testing.assert_array_equal(work(), expected)


@pytest.mark.parametrize("prepare", [run_bound, run_search, run_attack, run_values])
def test_progress_rises_within_one_call(prepare):
    work, shares = prepare(Engine(deep())), []
    with reporting_to(shares.append):
        work()
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert 0 <= shares[0] < 0.5 < shares[-1] <= 1


def test_another_thread_never_calls_python_during_a_pass():
    work, shares = run_bound(Engine(deep())), []

    def listened():
        with reporting_to(shares.append):
            work()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(listened).result()
    assert not shares


@pytest.mark.parametrize("threads", [1, 3])
def test_a_pass_that_meets_its_deadline_gives_nothing(threads, monkeypatch):
    monkeypatch.setattr(Budget, "check", lambda budget: None)  # so that the core must notice
    engine = Engine(deep(), threads=threads)
    expected = run_bound(engine)()
    with pytest.raises(OutOfTimeError):
        run_bound(engine.within(Budget(deadline=0)))()
    np.testing.assert_array_equal(run_bound(engine)(), expected)


def test_an_attack_without_time_claims_no_distance():
    # On either device, the first checkpoint comes before any attempt begins.
    network = Layers((8,), 0).network("dense:8 tanh " * 70 + "dense:600 " * 2 + "dense:3")
    assert np.isinf(run_attack(Engine(network).within(Budget(deadline=0)))()).all()


class FailedVisitError(Exception):
    pass


def fail(share):
    raise FailedVisitError


def test_a_search_that_is_cut_short_keeps_only_a_radius_that_passed():
    engine, kept = Engine(deep(), threads=1), []
    claims = claims_on(engine.network, 1, 0)
    for last_share in (0, 0.3, 0.6, 0.8):
        search = RadiusSearch(1e-4, 1, 1e-3)
        search.aim = 0.1  # so that it needs several passes

        def stop(share, last_share=last_share):
            if share >= last_share:
                raise OutOfTimeError

        with pytest.raises(OutOfTimeError), reporting_to(stop):
            engine.search(claims, "verinet", [search])
        assert not search.done
        kept.append(search.proved)
    assert kept[:2] == [None, None]
    for radius in kept[2:]:
        at_radius = claims_on(engine.network, 1, radius)
        assert (engine.bound(at_radius.regions, "verinet", claims.pairs).margins > 0).all()


@pytest.mark.sanitize("cpu")
@pytest.mark.parametrize("visits", [0, 1, 5])
def test_a_visit_that_throws_does_not_close_its_domains(visits):
    """The claim is false, so a tree that lost its only domains would prove a falsehood."""
    network = deep(on_gpu=False)
    engine, claims = Engine(network, device="cpu"), claims_on(network, 1, 3.0)
    claims = replace(claims, pairs=claims.pairs[:, :1])
    points = np.random.default_rng(0).uniform(-3, 3, (500, 8))
    label, rival = engine.values(points)[0][:, claims.pairs[0, 0]].T
    assert (label < rival - 0.01).any()

    tree = engine.tree(claims, np.zeros((1, 1), int), UNLIMITED)
    while tree.advance(seconds=np.inf, visits=visits).visits < visits:
        pass
    for _ in range(20):
        try:
            with reporting_to(fail):
                progress = tree.advance(seconds=np.inf)
            break
        except FailedVisitError:
            continue
    assert (progress.finished, progress.proved) == (True, False)
