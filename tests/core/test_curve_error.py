"""The arithmetic of docs/internals/curves.md, redone with the constants in csrc/math.

Errors are in roundoffs, and single letters are the page's.
"""

import hashlib
import re
from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
from mpmath import exp, factorial, ln2, mpf, pi
from support.paths import ROOT

PAGE = (ROOT / "docs/internals/curves.md").read_text()
HEADERS = ("curve_shape", "elementary", "s_curves", "convex_curves")
SOURCE = "".join((ROOT / f"csrc/math/{name}.h").read_text() for name in HEADERS)
CODE = re.sub(r"//.*|\s", "", SOURCE)

RHO, LOG_TAU, ARCTAN_TAU = 0.3466, 0.3334, 0.4143


def in_code(pattern):
    """What stands for each @ at the one place where the code has this pattern."""
    expression = re.escape(pattern.replace(" ", "")).replace("@", r"(-?[\d.]+(?:e-?\d+)?)")
    [found] = re.finditer(expression, CODE)
    return [float(number) for number in found.groups()]


@dataclass
class Format:
    """The code's constants as one precision stores them."""

    name: str

    def __post_init__(self):
        self.type, self.column = np.dtype(self.name).type, ("float32", "float64").index(self.name)
        limits = np.finfo(self.name)
        self.u, self.tiny = self.stored(limits.eps) / 2, self.stored(limits.tiny)
        self.cut_off = self.chosen("kExpCutOff = kSingle<V> ? @ : @;")
        self.exp_terms = self.chosen("<ExpSeries, (kSingle<V> ? @ : @)>(rest)")
        self.log_terms = self.chosen("<OddReciprocals, (kSingle<V> ? @ : @)>(ratio * ratio)")
        self.arctan_terms = self.chosen("<OddReciprocals, (kSingle<V> ? @ : @)>(-rest * rest)")
        self.inverse_ln2 = self.constant("kRounder<V> - x * T(@)")
        self.high, self.low = self.constant("kLn2High = @;"), self.constant("kLn2Low = T(@)")
        self.largest_n = int(self.cut_off / ln2 * (1 + 3 * self.u) + 0.5)

    def stored(self, number):
        return mpf(float(self.type(number)))

    def constant(self, pattern):
        return self.stored(*in_code(pattern))

    def chosen(self, pattern):
        return int(in_code(pattern)[self.column])

    def is_within(self, roundings, stored, true):
        return abs(stored - true) <= roundings * self.u * abs(true)


@pytest.fixture
def form(precision):
    with mpmath.workprec(200):
        yield Format(precision)


def entries(*formulas):
    """Each with the page's allowance for products of errors, rounded up."""
    return [int(mpmath.ceil(formula * mpf("100.1"))) / 100 for formula in formulas]


def with_total(*formulas):
    found = entries(*formulas)
    return [*found, round(sum(found), 2)]


def tables(form):
    """The page's tables of errors, by the first cell of each."""
    u, rho = form.u, mpf(RHO)
    exponential = with_total(
        2 * form.largest_n * abs(form.low) + rho,
        exp(rho) * rho**form.exp_terms / factorial(form.exp_terms) / u,
        (1 + 3 * rho) * exp(2 * rho),
    )
    tau, power = mpf(LOG_TAU), 2 * form.log_terms + 1
    logarithm = with_total(
        4 * tau / (1 - tau**2),
        2 * tau**power / (power * (1 - tau**2) * u),
        4 * tau / (1 - tau**2),
    )
    tau, power = mpf(ARCTAN_TAU), 2 * form.arctan_terms + 1
    arctan = with_total(
        3 * tau / (1 + tau**2), tau**power / (power * u), 2 * tau / (1 - tau**2), pi / 2, pi / 2
    )
    e, g, a = exponential[-1], logarithm[-1], arctan[-1]
    return {
        "Relative error of exp": exponential,
        "Absolute error of log": logarithm,
        "Absolute error of arctan": arctan,
        "Error of a value": entries(e / 2 + 4, e / 4 + 2, a, e + 1, e / 2 + g),
        "Relative error of a slope": entries(e + 6, e + 6, 3, e, e + 2),
    }


def on_page(heading, form):
    [table] = re.findall(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    return [float(row.split("|")[form.column - 3]) for row in table.splitlines()]


def test_the_totals_are_within_the_promise(form):
    [promised] = in_code("kCurveError = @;")
    *series, values, slopes = tables(form).values()
    assert max(table[-1] for table in series) < 6  # as the comments in elementary.h say
    assert max(values) < 7 <= promised
    assert max(slopes) < 11 <= promised
    assert f"Here {promised:.0f} is `kCurveError`" in PAGE


def test_the_page_has_these_numbers(form):
    for heading, numbers in tables(form).items():
        assert on_page(heading, form) == numbers, heading
    assert on_page("Limit", form) == [form.cut_off, form.largest_n, form.exp_terms]


def test_the_stored_constants(form):
    assert form.is_within(1, form.inverse_ln2, 1 / ln2)
    assert form.is_within(1, form.low, ln2 - form.high)
    assert form.is_within(1, form.constant("steep ? splat<V>(@)"), pi / 2)
    assert form.is_within(1, form.constant("middling ? splat<V>(@)"), pi / 4)
    term = 1.0
    for k in range(form.exp_terms):
        term /= max(k, 1)
        assert form.is_within(k, form.stored(term), 1 / factorial(k))
    for k in range(max(form.log_terms, form.arctan_terms)):
        assert form.is_within(k, form.stored(1 / (2 * k + 1)), mpf(1) / (2 * k + 1))
    assert 4 * max(form.exp_terms, form.log_terms, form.arctan_terms) + 10 <= 100


def test_the_reduced_arguments_are_small(form):
    assert ln2 / 2 + (3 * form.cut_off + 1) * form.u <= RHO
    assert (1 + 3 * form.u) / 3 <= LOG_TAU
    low, high = form.constant("middling = x > T(@)"), form.constant("steep = x > T(@)")
    largest = max(low, (1 - low) / (1 + low), (high - 1) / (high + 1), 1 / high)
    assert largest * (1 + 4 * form.u) <= ARCTAN_TAU


def test_the_exact_steps_of_the_exponential(form):
    assert form.high == mpf(355) / 512
    assert 355 * form.largest_n < 2**24
    assert ln2 - RHO > 0.25
    assert 2 * ln2 - RHO > 0.5
    assert RHO + abs(form.low) < 0.5
    assert RHO + form.largest_n * abs(form.low) < 1
    assert mpf(2) ** (-form.largest_n - 1) >= form.tiny


def test_the_slope_floor_covers_the_cut_off(form):
    [floor] = in_code("kSlopeFloor = kTiny<T> * @;")
    limit = exp(-form.cut_off) * (1 + 6 * form.u) / form.tiny
    assert 5 < limit < (1536, 4432)[form.column]
    assert 4 * (1 + 7 * form.u) * limit < 18000 <= floor
    assert (18000 + 400) * form.tiny < 1e-4 * form.u


def test_the_rest_is_as_derived_where_the_power_changes(form):
    """Runs steps 1 to 4 of the exponential in the precision itself, with no fused operation."""
    random = np.random.default_rng(0)
    edges = (np.arange(form.largest_n) + 0.5) * np.log(2)
    nearby = edges * (1 + 8 * float(form.u) * random.uniform(-1, 1, (3, len(edges))))
    x = np.r_[nearby.ravel(), random.uniform(0, 2, 500), 0, form.cut_off].astype(form.name)
    rounder = form.type(0.75 / form.u)
    n = rounder - (rounder - x * form.type(form.inverse_ln2))
    first = n * form.type(form.high) - x
    rest = first + n * form.type(form.low)
    allowed = tables(form)["Relative error of exp"][0] * form.u
    for point, power, part, found in np.c_[x, n, first, rest].tolist():
        assert 0 <= power <= form.largest_n
        assert part == power * form.high - point
        assert abs(found) <= RHO
        assert abs(found - (mpf(power) * ln2 - point)) <= allowed


def test_the_code_has_the_operations_that_the_page_counts():
    """After any change but to comments or layout, check the page and then renew the digest."""
    spans = [
        ("kSingle=", "template<intOdd>"),
        ("kExpCutOff=", "template<intTerms=7"),
        ("Vlog_of_one_plus(", "Verf_of_positive("),
        *[(f"struct{name}{{", "point_with") for name in ("Tanh", "Sigmoid", "Arctan")],
        *[(f"struct{name}{{", "};}};") for name in ("Elu", "Softplus")],
    ]
    parts = [CODE[(at := CODE.index(start)) : CODE.index(end, at)] for start, end in spans]
    assert hashlib.sha256("".join(parts).encode()).hexdigest()[:16] == "98e8ac60d706e5ac"
