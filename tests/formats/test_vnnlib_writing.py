"""A written property means the same to an independent evaluator, and when it is read back."""

from fractions import Fraction

import pytest
from support.claims import EXAMPLES, FIRST, SECOND, meets

import newise
from benchmarks.vnncomp.assertions import all_hold

WRITABLE = {name: example for name, example in EXAMPLES.items() if not example.spare}
X = newise.variables([0, 0, 0], 1)


@pytest.mark.parametrize("example", WRITABLE.values(), ids=WRITABLE)
def test_the_file_holds_exactly_where_the_claim_fails(example, tmp_path):
    _, claim, given = example.symbolic()
    networks, unwanted = newise.as_property(claim, given=given)
    newise.save_property(path := tmp_path / "claim.vnnlib", networks, unwanted)
    text, read_back = path.read_text(), newise.load_property(path)
    assert ("vnnlib-version" in text) == (len(networks) > 1)
    for values in example.samples(40):
        is_violated, inputs, outputs = example.at(values)
        assert all_hold(text, inputs, outputs) == is_violated == meets(read_back, inputs, outputs)
    if len(networks) > 1:  # The official parser reads only 2.0.
        assert len(pytest.importorskip("vnnlib").parse_query_string(text).networks) == len(networks)


def test_a_network_that_is_applied_again_is_declared_equal(tmp_path):
    claim = FIRST(X) + SECOND(X) <= SECOND(1 - X)
    newise.save_property(path := tmp_path / "claim.vnnlib", *newise.as_property(claim))
    networks = pytest.importorskip("vnnlib").parse_query_file(str(path)).networks
    assert [each.equal_to for each in networks] == ["", "", "N1"]


@pytest.mark.parametrize("number", [0.1, 5e-324, -1e300, Fraction(-22, 7), 10**30, 0])
def test_numbers_come_back_exactly(number, tmp_path):
    x = newise.variables(number, [number, 2e300, 2e300])
    networks, unwanted = newise.as_property(FIRST(x)[1] <= number)
    newise.save_property(path := tmp_path / "claim.vnnlib.gz", networks, unwanted)
    assert path.read_bytes().startswith(b"\x1f\x8b")
    [ours], [theirs] = unwanted.cases, newise.load_property(path).cases
    assert (theirs.lower, theirs.upper) == (ours.lower, ours.upper)
    [[condition]] = theirs.clauses
    assert (condition.bound / condition.outputs[0][1], condition.strict) == (number, True)


def test_a_claim_that_cannot_fail_is_written_as_a_contradiction(tmp_path):
    lowered = newise.as_property((FIRST(X) <= 0) | (X <= 1))
    newise.save_property(path := tmp_path / "claim.vnnlib", *lowered)
    assert newise.load_property(path) == newise.Property(3, 3, ())


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (FIRST(X) <= newise.variables(0, 1), "no variables but networks' inputs"),
        (FIRST(newise.variables([0] * 3, 10**9, whole=True)) <= 0, "X_0 has more values"),
        (FIRST(X) <= Fraction(1, 2**4000), "limit of 1200 characters"),
        (FIRST(X) <= SECOND(X) + 5e-324, "range of the official"),
    ],
)
def test_what_the_format_cannot_say_is_refused_and_the_old_file_kept(claim, message, tmp_path):
    (path := tmp_path / "claim.vnnlib").write_text("old")
    with pytest.raises(newise.InputError, match=message):
        newise.save_property(path, *newise.as_property(claim))
    assert path.read_text() == "old"


def test_the_networks_must_fit_the_property(tmp_path):
    unwanted = newise.as_property(FIRST(X) <= SECOND(X)).unwanted
    with pytest.raises(newise.InputError, match="the models have 3 and 3"):
        newise.save_property(tmp_path / "claim.vnnlib", FIRST, unwanted)
