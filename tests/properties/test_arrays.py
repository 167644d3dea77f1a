"""Symbolic arrays index, broadcast and compute as NumPy does on fractions."""

import copy
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from support.claims import FIRST

import newise
from newise.properties.arrays import polynomials_of, truths_of
from newise.properties.symbols import Point

VALUES = np.random.default_rng(0).integers(-3, 4, (2, 3, 4)).astype(object) * Fraction(1, 2)
PLAIN = np.arange(12).reshape(3, 4) - 5


def assigned(x):
    y = x.copy()
    view = y[0]
    view *= 2
    y[1, :, 0] = 7
    y[1, 2, 3] -= x[0, 0, 0]
    scalar = y[0, 0, 0]
    scalar += 1
    return y + x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1, ::-1, None, [0, 3]],
        lambda x: x[:, PLAIN > 0],
        lambda x: PLAIN - x / 3 + (+x) * PLAIN[0] - (-x),
        lambda x: np.int64(2) * x**3 + Fraction(1, 3) * np.square(x) + x**0,
        lambda x: x ** abs(PLAIN[0]),
        lambda x: sum(x) + x.sum() + np.sum(x, axis=(0, -1), keepdims=True),
        lambda x: np.mean(x, 1) + x[:, :0].sum(1),
        lambda x: x.max(0) + np.min(x, axis=(0, 1)) + x.min(-1, keepdims=True),
        lambda x: x.argmax(1) + np.argmin(x, axis=1) * 3 + x.argmax(),
        lambda x: abs(x) + np.minimum(PLAIN, x) + x.clip(None, 1) + np.clip(x, -1, x[0] + 3),
        lambda x: x @ PLAIN.T,
        lambda x: PLAIN.T @ x,
        lambda x: PLAIN[:, 0] @ x,
        lambda x: x @ x[0, 0],
        lambda x: x[0, 0] @ x[1, 1],
        lambda x: x @ x.transpose(0, 2, 1),
        lambda x: np.dot(PLAIN, x[0].T),
        lambda x: np.concatenate([x[0], PLAIN], axis=1).reshape(-1, 6).T.flatten(),
        lambda x: np.stack([x[0, 0, 0], 5, x.sum()]),
        lambda x: np.roll(np.flip(np.moveaxis(x, 0, 2), 1), 1).ravel(),
        lambda x: np.append(x[None].squeeze(0), 0.5).sum(),
        lambda x: np.take(np.tile(np.delete(x, 2), 2), 30),
        lambda x: np.where(PLAIN > 0, x, 1),
        lambda x: (PLAIN[0] * 1 < x) | ~(x != 0) & (PLAIN > -3),
        lambda x: np.all(x >= -1, axis=2) != (x > 1).any(-1),
        lambda x: copy.deepcopy(x) - copy.copy(x)[0],
        assigned,
    ],
)
def test_values_and_shapes_are_those_of_numpy(function):
    x = newise.variables(-2, 2, shape=VALUES.shape)
    symbols = [symbol for each in polynomials_of(x).flat for symbol in each]
    point = Point(dict(zip(symbols, VALUES.flat, strict=True)), None)
    result, expected = function(x), function(VALUES)
    assert result.shape == np.shape(expected)
    if isinstance(result, newise.Claim):
        values = map(point.holds, truths_of(result).flat)
    else:
        values = map(point.value, polynomials_of(result).flat)
    assert list(values) == np.ravel(expected).tolist()


def test_norms_are_sums_and_maxima_of_absolute_values():
    x = newise.variables([1, -3], [1, -3])
    norms = np.stack([np.linalg.norm(x, 1), np.linalg.norm(x, ord=np.inf)])
    assert list(map(Point({}, None).value, polynomials_of(norms))) == [4, 3]


@pytest.mark.parametrize(
    ("number", "value"),
    [
        (0.1, Fraction(3602879701896397, 2**55)),
        (np.float32(0.1), Fraction(13421773, 2**27)),
        (np.float16([0.1]), Fraction(819, 2**13)),
        (Decimal("0.1"), Fraction(1, 10)),
        ([2**70 + 1, 0.5], 2**70 + 1),
    ],
)
def test_numbers_stand_for_their_exact_values(number, value):
    for expression in (number + newise.variables(0, 0), newise.variables(number, number)):
        assert Point({}, None).value(polynomials_of(expression).flat[0]) == value


def add_into_plain(x):
    plain = np.zeros(3)
    plain += x


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: 0 <= x[0] <= 1, r"\(a <= x\) & \(x <= b\)"),
        (lambda x: x[0] > 0 and x[1] > 0, "write &"),
        (lambda x: max(x), "np.maximum"),
        (lambda x: x > 0 & x, "needs brackets"),
        (lambda x: (x > 0) + 1, "expected numbers, not a claim"),
        (lambda x: (x > 0) & 1, "expected a claim"),
        (lambda x: 1 / x, "only division by constants"),
        (lambda x: x / [1, 0, 1], "division by zero"),
        (lambda x: x**0.5, "whole number from 0 to 16"),
        (lambda x: x**-1, "whole number from 0 to 16"),
        (lambda x: 2**x, "whole number from 0 to 16"),
        (lambda x: np.tanh(x), "numpy.tanh is not supported"),
        (lambda x: np.sort(x), "numpy.sort is not supported"),
        (lambda x: np.linalg.norm(x), "the other side's square"),
        (lambda x: np.where(x > 0, x, 0), "must be a plain array"),
        (lambda x: x + [1, 2], r"shapes \[3\] and \[2\]"),  # noqa: RUF005
        (lambda x: x @ PLAIN.T, r"shapes \[3\] and \[4, 3\]"),
        (lambda x: x <= np.nan, "finite number, not nan"),
        (lambda x: x <= "1", "finite number, not '1'"),
        (lambda x: x[:0].max(), "empty array"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (lambda x: x[x.argmax()], "cannot be an index"),
        (pickle.dumps, "cannot be pickled"),
        (add_into_plain, "a = a \\+ x"),
        (lambda x: FIRST(np.zeros(3)), "newise.variables"),
        (lambda x: FIRST(x[:2]), r"shape \[3\], not \[2\]"),
        (lambda x: FIRST(abs(FIRST(x))), "cannot depend on a network's output"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(newise.InputError, match=message):
        mistake(newise.variables([0, 0, 0], 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lower": [0, 2, 0]}, "variable 1 of 3 is empty"),
        ({"lower": np.inf, "upper": np.inf}, "is empty"),
        ({"lower": 0.2, "upper": 0.8, "whole": True}, "no whole number"),
        ({"lower": np.nan}, "finite number"),
        ({"lower": [0, 0]}, r"\[2\] and \[3\], do not fit each other"),
        ({"shape": 4}, "do not fit shape"),
        ({"upper": 1, "shape": (2**20, 2**20)}, "more variables than the limit"),
        ({"whole": [3]}, "positions below 3"),
        ({"whole": [0.5]}, "boolean mask"),
        ({"whole": [0, 1, 0]}, "repeats a position"),
        ({"one_hot": [0, 1]}, "list of groups"),
        ({"one_hot": [[0, 1], [1, 2]]}, "in two one-hot groups"),
        ({"lower": [1, 1, 0], "one_hot": [[0, 1]]}, "one member be 1"),
        ({"one_hot": [[]]}, "one member be 1"),
    ],
)
def test_bad_variables_are_refused(arguments, message):
    with pytest.raises(newise.InputError, match=message):
        newise.variables(**{"lower": 0, "upper": [1, 1, 1]} | arguments)
