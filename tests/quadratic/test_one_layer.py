"""The closed form that `optimized` uses on one hidden layer."""

import numpy as np
import pytest
from support.devices import cpu_only
from support.faults import replace_everywhere
from support.paths import OUTSIDE
from support.random_networks import Layers
from support.reference_forward import forward
from support.small_networks import radii

import newise
from newise.engine import Engine
from newise.proofs import one_layer
from newise.quadratic.closed import closed_search
from newise.quadratic.team import shared_out

POINTS = np.random.default_rng(0).uniform(0, 1, (7, 40))


def network_of(curve):
    return Layers((40,), 0).network(f"dense:30 {curve} dense:4")


@pytest.mark.parametrize("curve", ["sigmoid", "tanh", "arctan", "softplus", "elu"])
@pytest.mark.parametrize(("norm", "clip"), [("inf", None), ("inf", (0, 1)), ("2", None)])
def test_it_gains_on_lines_and_stays_below_the_attack(curve, norm, clip):
    options = {"inputs": POINTS, "norm": norm, "clip": clip}
    results = newise.certify(network_of(curve), **options, attack=True)
    lines = newise.certify(network_of(curve), **options, effort=0)
    gains = [result.radius / other.radius for result, other in zip(results, lines, strict=True)]
    assert min(gains) >= 1
    assert max(gains) > 1.03
    assert all(result.radius < (result.attack_radius or np.inf) for result in results)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_no_point_of_a_grid_within_the_radius_has_another_class(seed, norm):
    network = Layers((2,), seed).network("dense:20 tanh dense:3")
    centres = np.random.default_rng(seed).normal(size=(4, 2))
    square = np.stack(np.meshgrid(*[np.linspace(-1, 1, 81)] * 2), axis=-1).reshape(-1, 2)
    ball = square / np.maximum(np.linalg.norm(square, float(norm), axis=1, keepdims=True), 1)
    for centre, result in zip(centres, newise.certify(network, centres, norm=norm), strict=True):
        outputs = forward(network, centre + result.radius * ball)[-1]
        assert (outputs.argmax(axis=1) == result.label).all()


def test_a_radius_is_the_same_alone_and_passes_as_eps():
    network = network_of("tanh")
    found = radii(network, POINTS, threads=2)
    assert [radii(network, point, threads=1)[0] for point in POINTS] == list(found)
    assert {each.status for each in newise.certify(network, POINTS, eps=found)} == {"certified"}


@cpu_only
def test_its_threads_keep_within_the_limits_on_threads_and_memory(monkeypatch):
    def watched(job, jobs, threads):
        teams.append(threads)
        with monkeypatch.context() as patch:
            patch.setattr(
                Engine, "bound", lambda *given: inner.add(given[0].threads) or bound(*given)
            )
            return shared_out(job, jobs, threads)

    teams, inner, bound = [], set(), Engine.bound
    monkeypatch.setattr(one_layer, "shared_out", watched)
    network = network_of("tanh")
    found = [list(radii(network, POINTS, threads=8, max_memory=most)) for most in ("4M", "1G")]
    assert found[0] == found[1]
    assert 1 < teams[0] < teams[1] == 8
    assert inner == {1}


@pytest.mark.parametrize("spoil", ["radii", "prices", "multipliers"])
def test_what_the_search_claims_is_checked(spoil, monkeypatch):
    def boastful(*arguments):
        found = closed_search(*arguments)
        changed = {"radii": 1.5 * found.radii, "prices": found.prices}
        changed[spoil] = 1.5 * found.radii if spoil == "radii" else 0 * getattr(found, spoil)
        return one_layer.ClosedForms(**{**vars(found), **changed})

    replace_everywhere(monkeypatch, closed_search, boastful)
    results = newise.certify(network_of("tanh"), POINTS, attack=True)
    assert all(0 < result.radius < result.attack_radius for result in results)


@pytest.mark.needs_data("suite")
def test_the_default_method_proves_most_of_the_papers_one_layer_network():
    path = OUTSIDE / "suite" / "mnist_1x100_tanh.onnx"
    results = newise.certify(newise.load(path), np.load(path.with_suffix(".npy"))[:5], attack=True)
    proved, attacked = np.mean([(each.radius, each.attack_radius) for each in results], axis=0)
    assert 0.95 * attacked < proved < attacked


@pytest.mark.slow
def test_sketches_do_not_take_the_search_below_the_closed_form():
    network = Layers((300,), 1).network("dense:300 dense:260 tanh dense:3")
    point = np.random.default_rng(0).uniform(size=300)
    eps = 1.5 * newise.certify(network, point, effort=0)[0].radius
    assert newise.certify(network, point, eps=eps)[0].status == "certified"
    assert newise.certify(network, point)[0].radius >= eps
