"""How tight `optimized` is. That it is sound is tested with every other method."""

import numpy as np
import pytest
from support.devices import ON_GPU, cpu_only
from support.random_networks import GRAPHS, RANDOM_GRAPHS, Layers, graph, regions
from support.small_networks import radii

import newise
from newise.engine import Engine
from newise.graph.builder import Builder
from newise.options import LINEAR_METHODS

pytestmark = pytest.mark.sanitize("cuda", without=RANDOM_GRAPHS)


def test_the_worked_example_of_the_paper(precision, instruction_set):
    builder = Builder((2,))
    hidden = builder.activation(builder.dense(builder.input, [[1, -1], [1, 1]]), "sigmoid")
    network = builder.finish(builder.dense(hidden, [[7, -1]]))
    lower, upper = np.ravel(
        newise.bounds(network, lower=[-1, -1], upper=[1, 1], precision=precision)
    )
    true_lower = 7 / (1 + np.exp(2)) - 0.5
    assert 0.30 <= lower <= true_lower
    assert 6 - true_lower <= upper <= 5.70


@pytest.mark.slow
@pytest.mark.parametrize("name", GRAPHS[::3])
def test_no_other_method_is_tighter(name, norm):
    network = graph(name)
    batch = regions(network, norm)
    inputs = batch.centres.reshape(-1, *network.input_shape)
    best = newise.bounds(network, inputs, eps=batch.radii, norm=norm)
    for method in LINEAR_METHODS:
        lower, upper = newise.bounds(network, inputs, eps=batch.radii, norm=norm, method=method)
        assert (lower <= best[0]).all(), method
        assert (upper >= best[1]).all(), method
    results = newise.certify(network, inputs, norm=norm, method=list(LINEAR_METHODS))
    radii = np.reshape([result.radius for result in results], (len(inputs), len(LINEAR_METHODS)))
    share = 0.997 if ON_GPU else 1  # There a search's last digits depend on its batch.
    assert (radii[:, LINEAR_METHODS.index("optimized")] >= share * radii.max(axis=1)).all()


@pytest.mark.slow
@pytest.mark.sanitize()
@cpu_only
@pytest.mark.parametrize("effort", [0, 2])
@pytest.mark.parametrize("kind", ["tanh", "relu", "elu", "softplus"])
def test_no_other_method_proves_more_where_sketches_guide_the_search(kind, effort):
    """Mostly positive weights mislead the sketches, and favour `newise`."""
    builder, random = Builder((20,)), np.random.default_rng(0)
    x = builder.input
    for size in (130, 130, 130, 130, 4):
        weights = random.normal(size=(size, x.size))
        weights = np.where(random.random(weights.shape) < 0.97, abs(weights), weights)
        x = builder.dense(x, 10 * weights / x.size, random.normal(size=size))
        x = builder.activation(x, kind) if size > 4 else x
    network = builder.finish(x)
    assert Engine(network).sketches_pay
    inputs = np.random.default_rng(0).uniform(size=(6, 20))
    best = radii(network, inputs, effort=effort)
    for method in set(LINEAR_METHODS) - {"optimized"}:
        assert (radii(network, inputs, method=method) <= best).all(), method


@pytest.mark.parametrize("kind", ["sigmoid", "tanh", "arctan", "relu", "leaky", "elu", "softplus"])
@pytest.mark.parametrize("layer", ["dense:20", "same:3"])
def test_steps_tighten_every_activation_layer_and_norm(kind, layer, norm):
    network = Layers((2, 4, 4), 0).network(f"{layer} {kind} " * 3 + "dense:4")
    batch = regions(network, norm)
    x, eps = batch.centres[2].reshape(network.input_shape), batch.radii[2]

    def width(**options):
        lower, upper = newise.bounds(network, x, eps=eps, norm=norm, **options)
        return (upper - lower).sum()

    best_rule = min(width(method=method) for method in LINEAR_METHODS if method != "optimized")
    assert width(effort=6) < width(effort=0) < 0.995 * best_rule


def test_several_methods_give_what_each_gives_alone():
    network, inputs = graph("tanh"), np.random.default_rng(0).uniform(size=(3, 5))
    methods = ["ibp", "optimized", "verinet"]
    together = newise.certify(network, inputs, method=methods)
    assert [(r.index, r.method) for r in together] == [(i, m) for i in range(3) for m in methods]
    for at, method in enumerate(methods):
        alone = newise.certify(network, inputs, method=method)
        assert [r.radius for r in together[at::3]] == [r.radius for r in alone]
    with pytest.raises(newise.InputError, match="one method"):
        newise.bounds(network, inputs, eps=0.1, method=methods)
