"""Rows, linear bounds, twins and timeouts in `bounds`, against samples and grids."""

import json

import numpy as np
import pytest
from scipy.special import softmax
from support.exact_programs import applied, random_layers
from support.onnx_models import Graph
from support.paths import OUTSIDE
from support.random_networks import GRAPHS, RANDOM_GRAPHS, Layers, graph, hard_points, regions
from support.reference_forward import forward

import newise
from newise.cli import main
from newise.graph.builder import Builder
from newise.graph.changes import difference

pytestmark = pytest.mark.sanitize("cpu", without=RANDOM_GRAPHS)

SMALL = Layers((2,), 1).network("dense:9 tanh dense:7 relu dense:3")
SQUARE = np.stack(np.meshgrid(*[np.linspace(-1, 1, 401)] * 2), axis=-1).reshape(-1, 2)
PATIENCE = 600  # seconds; the brackets close long before


def assert_enclosed(network, forms, points):
    points = points.astype(np.longdouble)
    outputs = forward(network, points, np.longdouble)[-1]
    low_slopes, low, high_slopes, high = forms
    slack = 1e-17 * (1 + abs(outputs))
    assert (points @ low_slopes.T + low <= outputs + slack).all()
    assert (points @ high_slopes.T + high >= outputs - slack).all()


@pytest.mark.slow
@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("name", GRAPHS)
def test_linear_bounds_enclose_the_outputs(name, norm):
    network = graph(name)
    balls = regions(network, norm, (0, 1))
    inputs = balls.centres.reshape(-1, *network.input_shape)
    method = {"inf": "optimized", "2": "verinet", "1": "ibp" if len(name) % 2 else "optimized"}[
        norm
    ]
    forms = newise.linear_bounds(
        network, inputs, eps=balls.radii, norm=norm, clip=(0, 1), method=method
    )
    assert forms[0].shape == forms[2].shape == (3, network.output_size, network.nodes[0].size)
    assert np.isfinite(forms[1][:2]).all()
    for row in range(3):
        points = hard_points(network, balls, row, np.zeros((0, 2), int))
        assert_enclosed(network, [each[row] for each in forms], points)


def test_linear_bounds_are_as_tight_as_the_rules_ranges():
    slopes, low, *_ = newise.linear_bounds(SMALL, [0.2, 0.1], eps=0.3, method="verinet")
    least = slopes[0] @ [0.2, 0.1] - 0.3 * abs(slopes[0]).sum(axis=1) + low[0]
    lower, _ = newise.bounds(SMALL, [0.2, 0.1], eps=0.3, method="verinet")
    assert least == pytest.approx(lower[0], abs=1e-4)


def test_linear_bounds_of_other_regions_are_in_the_models_inputs():
    forms = newise.linear_bounds(SMALL, [1.0, 2.0], eps=1, per_feature=[0.5, 0.01])
    assert_enclosed(SMALL, [each[0] for each in forms], [1, 2] + SQUARE[::97] * [0.5, 0.01])
    assert abs(forms[0]).min() > 0


def test_linear_bounds_say_nothing_where_the_network_may_be_undefined():
    slopes, low, _, high = newise.linear_bounds(Layers((1,), 0).network("log tanh"), [0.5], eps=1)
    assert (slopes.item(), low.item(), high.item()) == (0, -np.inf, np.inf)


def test_rows_are_bounded_jointly():
    rows = np.array([[1, -1, 0], [0.1, 2, -3]])
    lower, upper = newise.bounds(SMALL, [0, 0], eps=0.05, rows=rows)
    values = forward(SMALL, 0.05 * SQUARE)[-1] @ rows.T
    assert ((lower <= values) & (values <= upper)).all()
    low, high = newise.bounds(SMALL, [0, 0], eps=0.05)
    assert ((upper - lower) < (high - low) @ abs(rows).T).any()
    for wrong in [1, 2], np.zeros((0, 3)), [1, 2, np.nan]:
        with pytest.raises(newise.InputError, match="rows"):
            newise.bounds(SMALL, [0, 0], eps=0.05, rows=wrong)


@pytest.mark.slow
@pytest.mark.sanitize()
@pytest.mark.parametrize(
    ("norm", "head"), [("inf", None), ("2", None), ("1", None), ("inf", "softmax")]
)
def test_a_timeout_closes_in_on_a_grids_extremes(norm, head):
    network = Layers((2,), 1).network("dense:6 tanh dense:2", head)
    values = forward(network, SQUARE[np.linalg.norm(SQUARE, float(norm), axis=1) <= 1])[-1]
    values = softmax(values, axis=1) if head else values
    lower, upper = found = newise.bounds(network, [0, 0], eps=1, norm=norm, timeout=PATIENCE)
    ends, spread = [values.min(axis=0), values.max(axis=0)], np.ptp(values, axis=0)
    assert ((lower <= found.least) & (lower <= ends[0]) & (ends[0] - lower < 0.01 * spread)).all()
    assert ((found.largest <= upper) & (ends[1] <= upper) & (upper - ends[1] < 0.01 * spread)).all()
    assert (abs(np.vstack([found.least, found.largest]) - ends) < 0.01 * spread).all()


def test_no_time_leaves_one_pass():
    found = newise.bounds(SMALL, [0, 0], eps=1, timeout=0)
    assert np.array_equal(found, newise.bounds(SMALL, [0, 0], eps=1))
    assert np.isnan([found.least, found.largest]).all()
    with pytest.raises(newise.InputError, match="continues the method"):
        newise.bounds(SMALL, [0, 0], eps=1, timeout=1, method="ibp")


@pytest.mark.parametrize("layout", ["branches", "blocks"])
@pytest.mark.parametrize("curve", ["tanh", "relu"])
def test_a_network_less_itself_is_zero_but_for_rounding(layout, curve):
    builder, layers = Builder((6,)), random_layers(np.random.default_rng(0), 6, 20, 20, 2)
    if layout == "branches":
        y = difference(builder, *(applied(builder, builder.input, layers, curve) for _ in range(2)))
    else:
        joins = np.ones((2, 1)), np.eye(2), np.array([[1, -1]])
        both = [
            (np.kron(j, w), np.kron(j.sum(axis=1), b))
            for j, (w, b) in zip(joins, layers, strict=True)
        ]
        y = applied(builder, builder.input, both, curve)
    lower, upper = newise.bounds(builder.finish(y), np.zeros(6), eps=1)
    assert -1e-9 < lower.min() <= lower.max() <= 0 <= upper.min() <= upper.max() < 1e-9


@pytest.mark.sanitize()
def test_the_command_shows_rows_and_reached_values(tmp_path, capsys):
    model = Graph([1, 2])
    model.Tanh(model.input)
    np.save(tmp_path / "x.npy", np.zeros(2, np.float32))
    np.save(tmp_path / "rows.npy", [[1, -1]])
    words = ["bounds", str(model.save(tmp_path)), str(tmp_path / "x.npy"), "--eps", "1"]
    words += ["--rows", str(tmp_path / "rows.npy"), "--timeout", str(PATIENCE)]
    assert main([*words, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    ends = [record[name][0] for name in ("lower", "least", "largest", "upper")]
    assert ends == sorted(ends) == pytest.approx(2 * np.tanh([-1, -1, 1, 1]), rel=3e-3)
    assert record["rows"] == [1, -1]
    assert main(words) == 0
    assert capsys.readouterr().out.split()[:6] == [
        "input",
        "row",
        "lower",
        "least",
        "largest",
        "upper",
    ]


@pytest.mark.sanitize()
@pytest.mark.needs_data("cases")
def test_the_controller_less_itself_is_zero_in_one_pass():
    network = newise.load(OUTSIDE / "cases" / "controller" / "ctl.diff_self.onnx")
    ends = newise.bounds(network, lower=[250, 0.5, 0, -1], upper=[400, 5, 3000, 1])
    assert np.abs(ends).max() < 1e-9
