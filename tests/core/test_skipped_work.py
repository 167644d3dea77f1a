"""Rows that cannot matter and coefficients that are zero are left out, and no bound shows it."""

from functools import cache

import numpy as np
import pytest
from support.enclosures import PAIRS, assert_below, pairs_for
from support.random_networks import Layers, hard_points, regions, values_at
from support.reference_bounds import Reference

from newise.engine import Engine
from newise.engine.regions import Regions

pytestmark = [pytest.mark.slow, pytest.mark.sanitize("cpu")]

# Wide enough for the products to drop zeros.
DESIGNS = {
    "dense": ((9,), "dense:70 relu dense:61 relu dense:50 relu dense:4"),
    "convolutions": ((2, 7, 6), "same:7 relu same:9 relu conv:8 relu dense:4"),
    "residuals": ((2, 5, 6), "same:7 batch_norm relu residual relu residual relu dense:4"),
    "ranges that pass on": ((2, 5, 5), "same:7 relu same:7 relu tanh dense:50 relu dense:4 relu"),
    "curves": ((1, 9, 9), "same:3 tanh same:3 sigmoid same:2 tanh dense:4"),
}


@cache
def network_of(name):
    return Layers(DESIGNS[name][0], 0).network(DESIGNS[name][1])


def boxes_for(network):
    """A point, two sizes of cube, and a corner of the input alone, as a patch is."""
    centre = regions(network, "inf").centres[0]
    widths = np.outer([0, 0.01, 0.2, 0.3], np.ones_like(centre))
    widths[3, 2:] = 0
    return centre, widths, Regions.boxes(centre - widths, centre + widths)


@pytest.mark.parametrize("rule", ["newise", "verinet"])
@pytest.mark.parametrize("name", DESIGNS)
def test_margins_are_those_of_plain_back_substitution(name, rule, instruction_set):
    network = network_of(name)
    centre, widths, batch = boxes_for(network)
    expected = [Reference(network, rule, centre, width).margins(PAIRS) for width in widths]
    for precision, tolerance in [("float32", 1e-3), ("float64", 1e-5)]:
        found = Engine(network, precision).bound(batch, rule, pairs_for(batch)).margins
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", DESIGNS)
def test_optimized_margins_hold_and_are_as_tight_as_with_every_row(name, precision):
    network = network_of(name)
    engine, batch = Engine(network, precision), boxes_for(network)[2]
    found, whole = (
        engine.bound(batch, "optimized", pairs_for(batch), ranges).margins
        for ranges in ("none", "every_node")
    )
    for row, margins in enumerate(found):
        points = hard_points(network, batch, row, PAIRS)
        values = values_at(network, points, PAIRS, np.longdouble)[:, -len(PAIRS) :]
        assert_below(margins, values.min(axis=0), name)
        assert (whole[row] - margins <= 0.05 * (values[0] - whole[row]) + 1e-4).all()
