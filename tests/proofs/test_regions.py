"""`certify` on each kind of region and with `within`, against brute force and onnxruntime."""

from fractions import Fraction

import numpy as np
import pytest
from support.onnx_models import Graph, run
from support.random_networks import Layers
from support.reference_bounds import DUAL
from support.reference_forward import forward
from support.regions import INPUTS, KINDS, SHAPE, basis, limits, patched, points

import newise
from newise.engine.budget import Budget
from newise.graph.builder import Builder

CURVED = Layers(SHAPE, 0).network("dense:9 tanh dense:7 sigmoid dense:4")
LINEAR = Layers(SHAPE, 0).network("dense:4")
PATIENCE = 1e6


def saved(folder, outputs=4, last=None, shape=SHAPE, seed=0):
    graph = Graph([1, *shape], seed=seed)
    hidden = graph.Tanh(graph.MatMul(graph.Flatten("x"), graph.normal(np.prod(shape), 8)))
    scores = graph.MatMul(hidden, graph.normal(8, outputs))
    if last:
        getattr(graph, last)(scores)
    path = graph.save(folder)
    return path, newise.load(path)


def norm_for(kind, turn=0):
    return ("inf", "2", "1")[(list(KINDS).index(kind) + turn) % 3]


@pytest.fixture
def few_visits(monkeypatch):
    monkeypatch.setattr("newise.proofs.certify.Budget", lambda deadline: Budget(deadline, 200))


def assert_in_region(point, x, radius, options, norm):
    """Exactly for weights. Along directions, the point is a rounded one of the region."""
    rows, (low, high) = basis(x, options), limits(options)
    assert (point == point.astype(np.float32)).all()
    assert (low <= point.ravel()).all() and (point.ravel() <= high).all()
    change = (point - x).ravel()
    free = (point.ravel() - low > 1e-6) & (high - point.ravel() > 1e-6)
    if directed := {"perturb", "directions"} & options.keys():
        t = np.linalg.lstsq(rows.T[free], change[free])[0]
        if np.linalg.matrix_rank(rows.T[free]) < len(rows):
            return  # Clipping has hidden a variable.
    else:
        t = change[rows.any(axis=0)] / rows.sum(axis=1)
        assert not change[~rows.any(axis=0)].any()
    assert np.linalg.norm(t, float(norm)) <= radius * (1 + 1e-4 * bool(directed))
    np.testing.assert_allclose(np.clip(x.ravel() + t @ rows, low, high), point.ravel(), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_true_radius_is_bracketed(kind, norm, tmp_path):
    (path, network), options = saved(tmp_path), KINDS[kind]
    methods = ["ibp", "newise", "optimized"]
    results = newise.certify(network, INPUTS, norm=norm, method=methods, attack=True, **options)
    assert any(result.attack_radius for result in results)
    for result in results:
        x, radius = INPUTS[result.index], result.radius
        assert result.status == "certified" and not result.is_plain
        near = forward(network, points(x, radius, options, norm))[-1]
        assert (near.argmax(axis=1) == result.label).all()
        if result.attack_radius is not None:
            [scores] = run(path, [result.counterexample])
            assert scores[result.attack_class] > scores[result.label]
            assert radius < result.attack_radius
            assert_in_region(result.counterexample, x, result.attack_radius, options, norm)


@pytest.mark.parametrize("kind", ["weights", "directions", "brightness"])
def test_a_linear_model_gets_its_exact_radius(kind, norm):
    options = {"norm": norm, "std": 0.5, "attack": True, **KINDS[kind]}
    weight = LINEAR.nodes[-1].operation.weight
    classes = newise.certify(LINEAR, INPUTS, **options)
    values = newise.certify(LINEAR, INPUTS, within=[1, 2, np.inf, 0.5], **options)
    for x, of_class, of_value in zip(INPUTS, classes, values, strict=True):
        [y], slopes = forward(LINEAR, [x / 0.5])[-1], weight @ basis(x, KINDS[kind]).T / 0.5
        rivals = np.arange(4) != y.argmax()
        sizes = np.linalg.norm(slopes[y.argmax()] - slopes[rivals], DUAL[norm], axis=1)
        reaches = [1, 2, np.inf, 0.5] / np.linalg.norm(slopes, DUAL[norm], axis=1)
        for result, exact in ((of_class, (y.max() - y[rivals]) / sizes), (of_value, reaches)):
            assert 0.997 * exact.min() < result.radius < exact.min() < result.attack_radius
            assert result.attack_radius < 1.02 * exact.min()
        assert of_value.attack_output == reaches.argmin()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("within", [None, 0.05])
def test_what_a_hundredth_of_the_points_show_is_found(kind, within):
    options, tried = KINDS[kind], 0
    for seed, x in enumerate(INPUTS):
        norm = norm_for(kind, seed)
        network = Layers(SHAPE, seed).network("dense:9 sin dense:7 relu dense:4")
        [y] = forward(network, [x])[-1]
        for eps in 0.01 * 1.5 ** np.arange(20):
            near = forward(network, points(x, eps, options, norm, 1000, surface=False))[-1]
            broken = abs(near - y).max(1) > within if within else near.argmax(1) != y.argmax()
            if broken.mean() >= 0.01:
                [result] = newise.certify(
                    network, x, eps=eps, norm=norm, within=within, attack=True, **options
                )
                assert result.status == "falsified"
                tried += 1
                break
    assert tried


def test_a_narrow_dip_that_gradients_lead_away_from_is_found_and_not_proved():
    """Class 1 wins only for a brightness from 0.29 to 0.31, and elsewhere the model is flat."""
    builder = Builder((1,))
    sides = builder.activation(
        builder.dense(builder.input, [[1]] * 3, [-0.28, -0.3, -0.32]), "relu"
    )
    network = builder.finish(builder.dense(sides, [[0, 0, 0], [100, -200, 100]], [1, 0]))
    [result] = newise.certify(network, [0.0], perturb="brightness", attack=True)
    assert 0.2897 < result.radius < 0.29 < result.attack_radius < 0.2903
    results = newise.certify(network, [[0.0]] * 2, perturb="brightness", eps=[0.28, 1], attack=True)
    assert [each.status for each in results] == ["certified", "falsified"]


@pytest.mark.parametrize("kind", ["mask", "brightness", "clipped contrast", "lighting"])
def test_pieces_close_the_gap_for_two_variables(kind):
    network = Layers(SHAPE, 1).network("dense:20 tanh dense:20 tanh dense:20 tanh dense:4")
    options = {"norm": norm_for(kind), "attack": True, **KINDS[kind]}
    results = [each for each in newise.certify(network, INPUTS, **options) if each.attack_radius]
    assert results
    for result in results:
        assert 0.99 * result.attack_radius < result.radius < result.attack_radius
        eps = 0.98 * result.radius
        [decided] = newise.certify(network, INPUTS[result.index], eps=eps, **options)
        assert (decided.status, decided.radius) == ("certified", eps)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_quadratic_bounds_and_branching_stay_below_the_attack(kind, few_visits):
    norm, x = norm_for(kind), INPUTS[0]
    options = {"norm": norm, "within": 0.2, "effort": 0, **KINDS[kind]}
    [plain] = newise.certify(CURVED, x, **options)
    [quadratic] = newise.certify(CURVED, x, method="quadratic", **options)
    [timed] = newise.certify(CURVED, x, timeout=PATIENCE, **options)
    assert plain.radius <= quadratic.radius and plain.radius <= timed.radius
    radius = max(quadratic.radius, timed.radius)
    assert radius < (timed.attack_radius or np.inf)
    near = forward(CURVED, [x, *points(x, radius, KINDS[kind], norm)])[-1]
    assert abs(near - near[0]).max() < 0.2


@pytest.mark.parametrize(
    ("outputs", "last"), [(1, None), (1, "Sigmoid"), (3, None), (3, "Softmax"), (3, "LogSoftmax")]
)
def test_values_stay_within_their_tolerances(outputs, last, tmp_path):
    path, network = saved(tmp_path, outputs, last)
    within = np.array([0.02, 0.05, 0.01])[:outputs]
    results = newise.certify(network, INPUTS, within=within, attack=True, mean=0.1, std=2)
    for x, result in zip(INPUTS, results, strict=True):
        assert (result.label, result.predicted, result.attack_class) == (None, None, None)
        assert result.within == tuple(within)
        tried = [x, result.counterexample, *points(x, result.radius, {}, count=50)]
        first, *values = run(path, (np.array(tried) - 0.1) / 2)
        excess = abs(np.array(values) - first) - within
        assert excess[0, result.attack_output] > 0 > excess[1:].max()
        assert 0.5 * result.attack_radius < result.radius < result.attack_radius


def test_the_rounding_of_the_value_is_charged():
    """y = x + 2^53 is 2^53 + 1 at x = 1, which no double equals."""
    builder = Builder((1,))
    network = builder.finish(builder.dense(builder.input, [[1]], 2.0**53))
    options = {"precision": "float64", "attack": True}
    [result] = newise.certify(network, [1.0], within=1000, **options)
    assert 0 < result.radius <= 1000 < result.attack_radius
    [result] = newise.certify(network, [1.0], within=0.5, eps=0.75, **options)
    assert result.status == "unknown"


def test_an_undefined_value_proves_nothing():
    builder = Builder((1,))
    network = builder.finish(builder.activation(builder.input, "log"))
    results = newise.certify(network, [[-1.0], [1.0]], within=0.1, attack=True)
    assert [each.status for each in results] == ["unknown", "certified"]


def test_a_counterexample_is_inside_weights_that_no_double_equals():
    builder = Builder((2,))
    network = builder.finish(builder.dense(builder.input, [[0, 0], [1, 1]], [3001.5, 0]))
    x, weights = np.array([3000, 0.1]), [Fraction(1, 3), 0]
    [result] = newise.certify(network, x, per_feature=weights, attack=True, precision="float64")
    moved, held = map(Fraction, result.counterexample)
    assert held == x[1] and moved + held > 3001.5
    assert result.radius < 4.2 < 3 * (moved - 3000) <= result.attack_radius < 4.21


def test_thresholds_targets_and_labels_go_with_a_region(tmp_path):
    path, network = saved(tmp_path, 1, "Sigmoid")
    options = {"perturb": "brightness", "attack": True}
    [[value]] = run(path, INPUTS[:1])
    level = float(value) / 2
    [result] = newise.certify(network, INPUTS[0], threshold=level, **options)
    assert result.label == 1 and 0.99 * result.attack_radius < result.radius
    assert 0.99 * level < run(path, [result.counterexample]) <= level
    [wrong] = newise.certify(network, INPUTS[0], threshold=level, labels=0, **options)
    assert (wrong.status, wrong.attack_radius) == ("misclassified", 0)
    [every] = newise.certify(LINEAR, INPUTS[0], **options)
    for target in {0, 1, 2, 3} - {every.label, every.attack_class}:
        [result] = newise.certify(LINEAR, INPUTS[0], target=target, **options)
        assert result.attack_class == target and result.radius > every.attack_radius


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("within", [None, 3.0])
def test_patches_agree_with_brute_force(seed, within, tmp_path, few_visits):
    path, network = saved(tmp_path, shape=(1, 4, 5), seed=seed)
    images = np.random.default_rng(seed).uniform(size=(6, 1, 4, 5)).astype(np.float32)
    options = {"perturb": "patch:1x2", "clip": (0, 1), "within": within, "timeout": PATIENCE}
    results = newise.certify(network, images, method=["newise", "optimized"], **options)
    for result in results:
        x, shares = images[result.index], []
        [y] = forward(network, [x])[-1]
        for place in np.ndindex(4, 4):
            near = forward(network, patched(x, (1, 2), *place))[-1]
            broken = abs(near - y).max(1) > within if within else near.argmax(1) != y.argmax()
            shares.append(broken.mean())
        assert (result.position is None) == (result.status == "certified")
        assert result.status != "certified" or not any(shares)
        assert result.status == "falsified" or max(shares) < 0.01
        assert result.status != "unknown" or result.method == "newise"
        if result.status == "falsified":
            point, (row, column) = result.counterexample.copy(), result.position
            before, after = run(path, [x, point])
            assert abs(after - before).max() > within if within else after.argmax() != y.argmax()
            assert 0 <= point.min() <= point.max() <= 1
            point[:, row, column : column + 2] = x[:, row, column : column + 2]
            np.testing.assert_array_equal(point, x)


@pytest.mark.parametrize(
    ("shape", "layout"), [((3, 4, 4), None), ((4, 4, 3), None), ((48,), "nchw"), ((48,), "nhwc")]
)
def test_a_patch_covers_every_channel_of_its_pixels(shape, layout):
    """Class 1 needs all three channels of the pixel in row 2 and column 1."""
    weight = np.zeros((4, 4, 3))
    weight[2, 1] = 1
    weight = np.moveaxis(weight, 2, 0) if shape[0] == 3 or layout == "nchw" else weight
    builder = Builder(shape)
    network = builder.finish(builder.dense(builder.input, [np.zeros(48), weight.ravel()], [2.5, 0]))
    options = {"perturb": "patch:1x1", "model_layout": layout}
    [result] = newise.certify(network, np.zeros(shape), clip=(0, 1), **options)
    assert (result.status, result.position) == ("falsified", (2, 1))
    [result] = newise.certify(network, np.zeros(shape), clip=(0, 0.8), **options)
    assert result.status == "certified"


def test_a_patch_that_had_no_time_is_unknown():
    [result] = newise.certify(CURVED, INPUTS[0], perturb="patch:1x1", clip=(0, 1), timeout=0)
    assert result.status == "unknown" and result.position is not None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": 0}, "must be positive"),
        ({"within": np.nan}, "must be positive"),
        ({"within": np.inf}, "nothing to prove"),
        ({"within": [1, 2]}, "one for each of the 4 outputs"),
        ({"within": 1, "labels": 0}, "no label, target or threshold"),
        ({"perturb": "patch:9x9", "clip": (0, 1)}, "does not fit"),
        ({"perturb": "patch:1x1", "clip": (0, 1), "eps": 0.1}, "no radius"),
    ],
)
def test_bad_claims_are_refused_at_once(options, message):
    with pytest.raises(newise.InputError, match=message):
        newise.iter_certify(CURVED, INPUTS, **options)
