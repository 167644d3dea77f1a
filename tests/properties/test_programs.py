"""The exact simplex method against HiGHS."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

from newise.properties.programs import maximum


def by_variable(weights):
    return {f"x{at}": Fraction(int(weight)) for at, weight in enumerate(weights)}


def test_small_programs_agree_with_highs():
    random, kinds = np.random.default_rng(0), set()
    for _ in range(300):
        rows, columns = random.integers(1, 9), random.integers(1, 5)
        matrix, goal = random.integers(-2, 3, (rows, columns)), random.integers(-2, 3, columns)
        bounds = random.integers(-1, 4, rows)
        system = [(by_variable(a), Fraction(int(b))) for a, b in zip(matrix, bounds, strict=True)]
        found = maximum(by_variable(goal), system)
        if linprog(0 * goal, matrix, bounds, bounds=(None, None)).status:
            expected = -math.inf
        else:
            best = linprog(-goal, matrix, bounds, bounds=(None, None))
            expected = math.inf if best.status else -best.fun
        assert found == pytest.approx(expected)
        kinds.add(expected if math.isinf(expected) else 0)
    assert len(kinds) == 3


def test_running_out_of_work_bounds_nothing():
    system = [({"x": Fraction(3)}, Fraction(1))]
    assert maximum({"x": Fraction(1)}, system) == Fraction(1, 3)
    assert maximum({"x": Fraction(1)}, system, most_work=0) == math.inf
