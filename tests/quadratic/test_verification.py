"""The verifier trusts nothing: whatever is proposed, what it proves holds in exact arithmetic."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support.exact_forward import doubtful, exact, exact_forward, true_network, with_constants
from support.faults import UnsoundError, assert_ordered, mutate
from support.random_networks import Layers

from newise.engine import Engine
from newise.engine.regions import Regions
from newise.quadratic import verification
from newise.quadratic.ball import Ball
from newise.quadratic.bands import curve_bands, fitted_lines
from newise.quadratic.layers import layers_of
from newise.quadratic.relaxation import Relaxation
from newise.quadratic.verification import Forms, Multipliers, least_values, proved_form

pytestmark = pytest.mark.usefixtures("exact_arithmetic", "silent_overflow")

NETWORK = Layers((2,), 3).network("dense:3 tanh residual sigmoid dense:2")
BOX = Regions.boxes(np.array([[-1.0, -0.5]]), np.array([[1.0, 1.5]]))
WILD = [0, -1, 1e-320, 1e-40, 1e12, 1e30, -1e30, 1e300, np.inf, -np.inf, np.nan]
each_path = pytest.mark.parametrize("path", ["factorising", "schur"])


@pytest.fixture
def silent_overflow():
    with np.errstate(all="ignore"):
        yield


def relaxed(network=NETWORK, region=BOX, pieces=3):
    """The relaxation of a network, and the rows of its outputs."""
    found = Engine(network, "float64", device="cpu").bound(region, "verinet", ranges="every_node")
    ends = np.cumsum([node.size for node in network.nodes[:-1]])
    ranges = np.split(np.vstack([found.lower, found.upper]), ends, axis=1)
    layers, relaxation = layers_of(network, 10**6), Relaxation.of(Ball.of(region))
    for layer in layers.hidden:
        node = network.nodes[layer.node]
        bands = curve_bands(node.operation, *ranges[node.operands[0]], pieces)
        relaxation = relaxation.extended(layer.operand, bands)
    return relaxation, relaxation.rows(layers.outputs)


def matrix_of(relaxation):
    """[values, values]: each neuron's weights."""
    matrix = np.zeros((len(relaxation), len(relaxation)))
    for layer in relaxation.layers:
        weight = layer.inputs.weight
        matrix[layer.values, layer.inputs.reads] = sparse.csr_array(weight).toarray()
    return matrix


def of_neurons(relaxation, field):
    """With zeros for the inputs."""
    inputs = np.zeros(relaxation.inputs.stop)
    return np.concatenate([inputs, *map(field, relaxation.layers)])


def random_form(relaxation, random, path):
    """Its rewards are far too large. The Schur test's witness is the best there is."""
    slopes, rewards = random.normal(size=(2, len(relaxation)))
    prices = random.uniform(0.1, 1, len(relaxation))
    rewards = 100 * np.where(random.uniform(size=len(rewards)) < 0.7, abs(rewards), -abs(rewards))
    rewards[relaxation.inputs] = 0
    if path == "factorising":
        return [slopes, prices, rewards]
    sizes, rewards = linear_model(abs(matrix_of(relaxation)), abs(slopes)), abs(rewards)
    witness = np.linalg.matrix_power(sizes / prices @ sizes.T * rewards / 1000, 16).sum(axis=1)
    return [slopes, prices, rewards, witness / witness.max()]


def linear_model(matrix, slopes):
    """The matrix that takes δu to δz."""
    model = matrix
    for _ in range(len(slopes)):
        model = matrix + matrix * slopes @ model
    return model


def spoiled(arrays, random):
    """Copies with a wild number in one place, in several, or as a factor of a whole array."""
    for at, number in itertools.product(range(len(arrays)), WILD):
        changed = [each.copy() for each in arrays]
        if random.integers(3):
            changed[at].flat[random.integers(changed[at].size, size=random.choice([1, 4]))] = number
        else:
            changed[at] *= number
        yield changed


def assert_form_holds(relaxation, form):
    """Where it is tightest, at several distances, and with the noise at its worst.

    Gives the largest ratio of its two sides without noise.
    """
    slopes, prices, rewards = form.slopes, form.prices[:, 0], form.rewards[:, 0]
    assert_ordered(0, prices, np.finfo(float).max)
    matrix = matrix_of(relaxation)
    model = linear_model(matrix, slopes) / np.sqrt(prices)
    ratios, directions = np.linalg.eigh(
        np.nan_to_num(model.T * rewards @ model).clip(-1e200, 1e200)
    )
    moves = directions[:, -1] / np.sqrt(prices) + slopes * (model @ directions[:, -1])
    moves /= abs(moves / relaxation.reach).max()
    noise = of_neurons(relaxation, lambda layer: layer.inputs.noise) * np.sign(matrix @ moves)
    for share in (1, 1e-3, 0):
        values = share * moves + slopes * (noise + linear_model(matrix, slopes) @ (slopes * noise))
        values = exact(np.nan_to_num(values).clip(-relaxation.reach, relaxation.reach))
        z = values @ matrix.T + np.nan_to_num(noise)
        funds = (values - z * slopes) ** 2 @ prices + form.allowances[0]
        assert_ordered(z**2 @ rewards, funds)
    return ratios[-1]


def assert_forms_hold(path, network=NETWORK):
    (relaxation, _), random = relaxed(network), np.random.default_rng(0)
    forms = (proved_form(relaxation, *random_form(relaxation, random, path)) for _ in range(12))
    return [assert_form_holds(relaxation, form) for form in forms]


@each_path
def test_rewards_are_lowered_until_a_form_holds(path):
    assert max(assert_forms_hold(path)) > (0.999 if path == "factorising" else 0.5)


@each_path
def test_a_form_allows_for_uncertain_constants(path):
    assert_forms_hold(path, doubtful(NETWORK, 1e-4, 1e-4))


@each_path
def test_a_true_form_is_kept(path):
    (relaxation, _), random = relaxed(), np.random.default_rng(0)
    slopes, prices, rewards, *witness = random_form(relaxation, random, path)
    form = proved_form(relaxation, slopes, prices, rewards * 1e-6, *witness)
    np.testing.assert_allclose(form.rewards[:, 0], rewards * 1e-6, rtol=1e-12)
    assert form.allowances < 1e-10


def test_the_schur_test_is_exact_without_negative_weights():
    relaxation, _ = relaxed(Layers((2,), 0, True).network("dense:3 tanh dense:3 tanh dense:2"))
    slopes, *rest = random_form(relaxation, np.random.default_rng(0), "schur")
    assert assert_form_holds(relaxation, proved_form(relaxation, abs(slopes), *rest)) > 0.99


@each_path
def test_wild_proposals_give_true_forms(path):
    (relaxation, _), random = relaxed(), np.random.default_rng(0)
    for proposal in spoiled(random_form(relaxation, random, path), random):
        assert_form_holds(relaxation, proved_form(relaxation, *proposal))


LIES = {
    "a factor of zero": ("cholesky", lambda real, matrix: 0 * matrix),
    "a factor of NaN": ("cholesky", lambda real, matrix: np.nan * matrix),
    "another's factor": ("cholesky", lambda real, matrix: real(np.eye(len(matrix)))),
    "small eigenvalues": ("eigvalsh", lambda real, matrix: real(matrix) / 2),
    "a wrong solution": ("solve", lambda real, *system: real(*system) * 0.5 + 0.1),
}


@pytest.mark.parametrize("lie", LIES)
def test_lapack_is_not_trusted(lie):
    name, liar = LIES[lie]
    real = getattr(np.linalg, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np.linalg, name, lambda *arguments: liar(real, *arguments))
        assert_forms_hold("factorising")


def test_forms_with_other_slopes_are_not_joined():
    relaxation, _ = relaxed()
    one, other = (
        proved_form(relaxation, *random_form(relaxation, np.random.default_rng(seed), "schur"))
        for seed in range(2)
    )
    assert one.joined(one).rewards.shape == (len(relaxation), 2)
    with pytest.raises(ValueError, match="slopes"):
        one.joined(other)


def line_multipliers(relaxation, rows):
    """The slopes of fitted lines, and the multipliers of plain back-substitution with them."""
    slopes = of_neurons(relaxation, lambda layer: np.nan_to_num(fitted_lines(layer.bands)[0]))
    outputs, matrix = rows.coefficients(len(relaxation), np.float64), matrix_of(relaxation)
    reaching = outputs + linear_model(matrix, slopes).T @ (slopes[:, None] * outputs)
    return slopes, -slopes[:, None] * reaching


def exact_dual(relaxation, rows, forms, found):
    """What `least_values` computes over a box, without rounding and with each minimum exact."""
    anchor, multipliers, scales = map(exact, (found.anchor, found.inputs, found.scales))
    matrix, objective = matrix_of(relaxation), exact(rows.coefficients(len(relaxation), float))
    prices, rewards = forms.prices @ scales, forms.rewards @ scales
    outputs = objective - matrix.T @ multipliers
    z = matrix @ anchor + of_neurons(relaxation, lambda layer: layer.inputs.shift)[:, None]
    totals = (objective * anchor).sum(axis=0) + rows.shift - forms.allowances @ scales
    ball = relaxation.ball
    ends = [[[0, 0], *[[-low, high]] * 2] for low, high in np.hstack([ball.below, ball.above])]
    bands = [*ends, *(band for layer in relaxation.layers for band in layer.bands.swapaxes(0, 1))]
    for at, row in np.ndindex(anchor.shape):
        knots, *edges = exact(bands[at])
        # The ends of each piece, and then their middles.
        dz, dh = (
            np.stack([each[..., :-1], (each[..., :-1] + each[..., 1:]) / 2, each[..., 1:]], -1)
            for each in (knots - z[at, row], np.array(edges) - anchor[at, row])
        )
        costs = dh * outputs[at, row] + (dz * rewards[at, row] + multipliers[at, row]) * dz
        costs -= (dh - dz * forms.slopes[at]) ** 2 * prices[at, row]
        totals[row] += min(least_of_parabola(*piece) for piece in costs.reshape(-1, 3))
    return totals


def least_of_parabola(start, middle, end):
    bend = 2 * (start + end) - 4 * middle
    share = min(max((start - end + bend) / (2 * bend), 0), 1) if bend > 0 else 0
    return min(end, start + share * (end - start) - bend * share * (1 - share))


def assert_below_exact_dual(multiplier=1.0, scale=1.0, reward=1.0, allowance=0.0, count=12):
    """With no noise, so that only the charge for rounding can cover rounding."""
    (relaxation, rows), random = relaxed(), np.random.default_rng(0)
    quiet = [replace(each, inputs=without_noise(each.inputs)) for each in relaxation.layers]
    relaxation = replace(relaxation, layers=tuple(quiet))
    rows = without_noise(rows).select(np.arange(count) % 2)
    slopes, prices, rewards = random_form(relaxation, random, "factorising")
    forms = Forms(slopes, prices[:, None], reward * rewards[:, None], np.array([allowance]))
    anchor, inputs = random.uniform(-1, 1, (2, len(relaxation), len(rows)))
    inputs[relaxation.inputs] = 0
    inputs[relaxation.layers[0].values.stop :] *= multiplier  # These never reach the ball's charge.
    scales = scale * random.uniform(size=(1, len(rows)))
    found = Multipliers(anchor * relaxation.reach[:, None], inputs, scales)
    bounds, dual = (each(relaxation, rows, forms, found) for each in (least_values, exact_dual))
    assert_ordered(bounds, dual)
    return (dual - bounds) / abs(dual)


def without_noise(rows):
    return replace(rows, noise=0 * rows.noise)


@pytest.mark.sanitize("cpu")
@pytest.mark.parametrize(
    ("multiplier", "scale"), [(0, 0), (1, 1), (1e9, 0), (0, 1e9), (1e-320, 1e-320)]
)
def test_a_bound_is_just_below_its_exact_value(multiplier, scale):
    assert assert_below_exact_dual(multiplier, scale, reward=0).max() < 1e-9


def test_dips_between_knots_and_allowances_are_charged():
    assert_below_exact_dual(allowance=100.0)


def assert_bounds_hold(network, region, points, wild=False):
    """For lines' multipliers with a little of a proved form. Gives what each bound gives away."""
    (relaxation, rows), random = relaxed(network, region), np.random.default_rng(0)
    networks = [true_network(network, random) for _ in range(4)]
    least = np.vstack([exact_forward(each, points)[-1] for each in networks]).min(axis=0)
    slopes, multipliers = line_multipliers(relaxation, rows)
    _, prices, rewards = random_form(relaxation, random, "factorising")
    forms = [proved_form(relaxation, slopes, prices, each) for each in (rewards, 0 * rewards)]
    anchor = random.uniform(-1, 1, multipliers.shape) * relaxation.reach[:, None]
    proposals = [
        [anchor, multipliers, np.full((1, len(rows)), scale)] for scale in (0.0, 0.01, 1.0)
    ]
    proposals += [each for start in proposals * wild for each in spoiled(start, random)]
    bounds = [
        least_values(relaxation, rows, form, Multipliers(*each))
        for form in forms
        for each in proposals
    ]
    assert_ordered(np.array(bounds), least)
    return (least - bounds[0]).astype(float)


def rim(norm, radius, clip, count=16):
    """A ball about (0.5, 0.25), and points near its edge."""
    centre, angles = np.array([[0.5, 0.25]]), np.arange(count) * 2 * np.pi / count
    steps = np.c_[np.cos(angles), np.sin(angles)]
    steps *= radius * (1 - 1e-9) / np.linalg.norm(steps, float(norm), axis=1, keepdims=True)
    points = (exact(centre) + steps).clip(*(clip or (-np.inf, np.inf)))
    return Regions.balls(centre, radius, norm, clip), points


@pytest.mark.parametrize("clip", [None, (0, 0.6), (0.25, 0.5)])
def test_the_most_over_a_ball_against_brute_force(norm, clip):
    (region, points), random = rim(norm, 0.3, clip, count=400), np.random.default_rng(0)
    ball, coefficients = Ball.of(region), random.normal(size=(2, 30))
    offsets = points.astype(float) - ball.centre
    most, rounding = (offsets @ coefficients).max(axis=0), 1e-15
    assert_ordered(most - rounding, ball.most(coefficients))
    assert (ball.most(coefficients) < most + 0.01).all()
    prices = abs(coefficients)
    assert_ordered(offsets**2 @ prices - rounding, ball.most_squares(prices))


@pytest.mark.sanitize("cpu")
@pytest.mark.parametrize("clip", [None, (0, 0.6)])
def test_wild_multipliers_give_true_bounds(norm, clip):
    assert assert_bounds_hold(NETWORK, *rim(norm, 0.3, clip), wild=True).max() < 0.1


@pytest.mark.parametrize("radius", [0, 5e-324, 1e-170, 1e-17, 1e25, 1e160, 1e300])
def test_any_radius_gives_true_bounds(radius, norm):
    for clip in (None, (0, 1)):
        assert_bounds_hold(NETWORK, *rim(norm, radius, clip))


def straight(centre=0.0, width=1.0, scale=1.0, weight_error=0.0, bias_error=0.0):
    """A network that is linear on a box, where its bounds are exact but for their charges."""
    network = with_constants(
        Layers((2,), 0).network("dense:3 relu dense:12"),
        lambda old: {
            "weight": old.weight * scale,
            "bias": (old.bias + 9 * (abs(centre) + width) * (len(old.bias) == 3)) * scale,
        },
    )
    ends = np.array([[centre - width] * 2, [centre + width] * 2])
    corners = np.array(list(itertools.product(*ends.T)))
    return doubtful(network, weight_error, bias_error), Regions.boxes(*ends[:, None]), corners


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (0.3, 0), (1e9, 1e-6), (0, 1e-300)])
def test_bounds_that_are_nearly_exact_still_hold(centre, width):
    assert assert_bounds_hold(*straight(centre, width)).max() < 1e-10 * (1 + centre)


@pytest.mark.parametrize("scale", [1e-320, 1e-161, 1e-30, 1e14, 1e100, 1e153])
def test_any_weights_give_true_bounds(scale):
    assert_bounds_hold(*straight(scale=scale), wild=True)


def test_bounds_allow_for_uncertain_constants():
    for errors in (1e-6, 0), (0, 1e-6):
        assert assert_bounds_hold(*straight(0, 1, 1, *errors)).max() < 1e-3


def knots_only(monkeypatch):
    """The core's least costs without their dips: each knot is made a band of its own."""
    real = verification.sites()

    class Sites:
        def least_costs(self, bands, slope, **costs):
            def at_knot(neuron, knot):
                band = np.repeat(bands[:, [neuron], knot, None], 2, axis=2)
                own = {name: each[[neuron]] for name, each in costs.items()}
                return real.least_costs(bands=band, slope=slope[[neuron]], **own)

            found = np.array([at_knot(*place) for place in np.ndindex(bands.shape[1:])])
            return found.reshape(*bands.shape[1:], -1).min(axis=1).sum(axis=0)

    monkeypatch.setattr(verification, "sites", Sites)


def test_a_core_without_dips_is_noticed(monkeypatch):
    knots_only(monkeypatch)
    assert_below_exact_dual(reward=0)
    with pytest.raises(UnsoundError):
        assert_below_exact_dual()


CHECKS = {
    "factorising": lambda: assert_forms_hold("factorising"),
    "schur": lambda: assert_forms_hold("schur"),
    "noisy factorising": lambda: test_a_form_allows_for_uncertain_constants("factorising"),
    "noisy schur": lambda: test_a_form_allows_for_uncertain_constants("schur"),
    "wild factorising": lambda: test_wild_proposals_give_true_forms("factorising"),
    "wild schur": lambda: test_wild_proposals_give_true_forms("schur"),
    "wrong factor": lambda: test_lapack_is_not_trusted("a factor of zero"),
    "no factor": lambda: test_lapack_is_not_trusted("a factor of NaN"),
    "large multipliers": lambda: assert_below_exact_dual(1e9, 0, reward=0, count=60),
    "large scales": lambda: assert_below_exact_dual(0, 1e9, reward=0),
    "allowance": test_dips_between_knots_and_allowances_are_charged,
    "wild multipliers": lambda: test_wild_multipliers_give_true_bounds("inf", None),
    "ball": lambda: test_the_most_over_a_ball_against_brute_force("2", None),
    "clipped ball": lambda: test_the_most_over_a_ball_against_brute_force("1", (0, 0.6)),
    "constants": test_bounds_allow_for_uncertain_constants,
}
FACTORISING, SCHUR = verification._by_factorising, verification._by_schur_test
MUTATIONS = {
    "no norm check": (proved_form, "max(excess, 1)", "1", "factorising"),
    "a lax norm check": (proved_form, "max(excess, 1)", "max(excess / 1.001, 1)", "factorising"),
    "losses are free": (FACTORISING, "losses @ mix, mix]", "losses @ mix]", "factorising"),
    "prices are ignored": (FACTORISING, "np.sqrt(prices)", "np.ones_like(prices)", "factorising"),
    "a lax schur test": (SCHUR, "np.max(raised", "np.max(0.5 * raised", "schur"),
    "signed weights": (SCHUR, "relaxation.unsigned", "relaxation", "schur"),
    "signed slopes": (SCHUR, "abs(slopes)", "slopes", "schur"),
    "any witness": (SCHUR, "_tame(witness, 1 / _LARGEST)", "witness", "wild schur"),
    "any prices": (proved_form, "_tame(prices, 1 / _LARGEST)", "prices", "wild factorising"),
    "failure is ignored": (proved_form, "rewards[:] = allowance", "allowance", "no factor"),
    "lapack is trusted": (verification._norm_above, "2 * residual", "0", "wrong factor"),
    "no drift": (FACTORISING, "slop[own] @", "0 * slop[own] @", "noisy factorising"),
    "no allowance": (proved_form, "allowance = float", "allowance = 0 * float", "noisy schur"),
    "allowances are free": (least_values, " - forms.allowances @ scales", "", "allowance"),
    "any scales": (least_values, "found.scales, 0", "found.scales", "wild multipliers"),
    "no rounding": (verification._rounding, "16 *", "0 *", "large scales"),
    "exact squares": (least_values, " + squares @ scales + worst", "", "large scales"),
    "exact products": (least_values, " + slop @ abs(multipliers)", "", "large multipliers"),
    "free squares": (least_values, " + ball.most_squares(prices)", "", "large scales"),
    "any anchor": (
        least_values,
        "-reach[:, np.newaxis], reach[:, np.newaxis]",
        "None, 1e99",
        "wild multipliers",
    ),
    "quiet rows": (least_values, "rows.noise + ", "", "constants"),
    "quiet neurons": (verification._spans_and_slop, "noise + _r", "_r", "constants"),
    "exact weights": (Relaxation.rows, "linear.error * whole + ", "", "constants"),
    "exact biases": (Relaxation.rows, " + linear.bias_error", "", "constants"),
    "a smaller ball": (Ball.most, "self.radius * dual", "0.999 * self.radius * dual", "ball"),
    "a free box": (Ball.most, "((sizes - parts) * room)", "(0 * room)", "clipped ball"),
}


@pytest.mark.parametrize("fault", MUTATIONS)
def test_a_broken_verifier_is_noticed(fault, monkeypatch):
    *change, check = MUTATIONS[fault]
    mutate(monkeypatch, *change)
    with pytest.raises(UnsoundError):
        CHECKS[check]()
