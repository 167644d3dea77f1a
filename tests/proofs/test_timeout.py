"""`certify` with a timeout, on a clock that only calls of the core advance."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from support.random_networks import Layers
from support.reference_forward import forward

import newise
from newise.engine import Engine
from newise.engine.budget import Budget

NETWORK = Layers((2,), 0).network("dense:12 tanh dense:12 relu dense:12 sigmoid dense:3")
POINT = np.zeros(2)


@pytest.fixture
def passes(monkeypatch, lines_only):
    """The passes and searches so far. Each takes 1000 s, and branch and bound may make no visit."""
    newise.certify(NETWORK, POINT)  # The first search on a network has one pass more.
    made = []
    clock = SimpleNamespace(monotonic=lambda: 1000.0 * len(made))

    def timed(call):
        def timed_call(engine, batch, method, *rest, **keywords):
            found = call(engine, batch, method, *rest, **keywords)
            made.extend([method] if len(batch) else [])
            return found

        return timed_call

    monkeypatch.setattr(Engine, "_pass", timed(Engine._pass))
    monkeypatch.setattr(Engine, "search", timed(Engine.search))
    monkeypatch.setattr("newise.engine.budget.time", clock)
    monkeypatch.setattr("newise.proofs.certify.time", clock)
    monkeypatch.setattr("newise.proofs.answers.time", clock)
    monkeypatch.setattr("newise.proofs.certify.Budget", lambda deadline: Budget(deadline, 0))
    return made


def test_the_radius_grows_with_the_time_up_to_that_of_no_limit(passes):
    [plain] = newise.certify(NETWORK, POINT)
    [quick] = newise.certify(NETWORK, POINT, method="ibp")
    needed, radii = len(passes), []
    for allowed in range(needed + 1):
        passes.clear()
        [result] = newise.certify(NETWORK, POINT, timeout=1000 * allowed)
        assert len(passes) <= max(allowed, 1)  # The prediction is always made.
        assert result.status == ("certified" if result.radius else "unknown")
        radii.append(result.radius)
    assert radii == sorted(radii)
    assert (radii[0], radii[-1]) == (0, plain.radius)
    assert quick.radius in radii
    corners = plain.radius * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert (forward(NETWORK, corners)[-1].argmax(axis=1) == plain.label).all()


def test_a_radius_is_decided_only_by_a_finished_pass(passes):
    eps = 0.99 * newise.certify(NETWORK, POINT, method="verinet")[0].radius
    statuses = [
        newise.certify(NETWORK, POINT, eps=eps, timeout=1000 * allowed)[0].status
        for allowed in range(5)
    ]
    assert statuses == ["unknown"] * 3 + ["certified"] * 2  # the prediction, ibp, then verinet


@pytest.mark.parametrize("allowed", [3, 6, 9])
def test_the_limit_is_for_each_input_whatever_the_methods(passes, allowed):
    passes.clear()
    methods, timeout = ["optimized", "deepcert", "verinet"], 1000 * allowed
    results = newise.certify(NETWORK, np.zeros((2, 2)), method=methods, timeout=timeout)
    assert len(passes) == 2 * allowed
    assert [result.method for result in results] == methods * 2
    radii = [result.radius for result in results]
    assert radii[:3] == radii[3:]
    assert radii[0] == max(radii)
    for result in results[1:3]:
        [whole] = newise.certify(NETWORK, POINT, method=result.method)
        assert result.radius == whole.radius or result.timeout == timeout


def test_a_wrong_label_is_never_certified_in_a_hurry(passes):
    wrong = (newise.certify(NETWORK, POINT)[0].label + 1) % 3
    statuses = [
        newise.certify(NETWORK, POINT, labels=wrong, timeout=timeout)[0].status
        for timeout in (0, 2000)
    ]
    assert statuses == ["unknown", "misclassified"]


def test_half_of_no_limit_is_no_limit():
    assert Budget().part(1 / 2) == Budget()
    assert not Budget(time.monotonic() - 1).part(1 / 2).seconds_left
