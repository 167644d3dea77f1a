"""Fixtures that repeat a test for each value of an option. NEWISE_DEVICE chooses the device."""

import os
import sys

import mpmath
import pytest
from support.devices import instruction_sets
from support.paths import MODELS, OUTSIDE, ROOT

from newise.engine import cuda_launcher
from newise.options import LINEAR_METHODS, NORMS, PRECISIONS

# The benchmarks are not installed. They go last, as the checkout's newise/ lacks the compiled core.
sys.path.extend([str(ROOT), str(MODELS)])
if cuda_launcher() == "host":
    sys.path.insert(0, str(ROOT / "tests" / "support" / "stand_ins"))
elif "NEWISE_SEPARATE_ARRAYS" in os.environ:  # A pool would hide their ends from compute-sanitizer.
    import cupy

    cupy.cuda.set_allocator(None)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked slow")
    parser.addoption("--sanitized", choices=("cpu", "cuda"), help="only what .ci/sanitize repeats")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    if back_end := config.getoption("sanitized"):
        items[:] = [item for item in items if is_sanitized(item, back_end)]
    for item in items:
        for marker in item.iter_markers("needs_data"):
            if not (folder := OUTSIDE / marker.args[0]).is_dir():
                item.add_marker(pytest.mark.skip(reason=f"needs the data in {folder}"))


def is_sanitized(item, back_end):
    """A test's own markers replace its module's. `without` lists parameter values to leave out."""
    own = [marker for marker in item.own_markers if marker.name == "sanitize"]
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {value for value in values if isinstance(value, str)}
    return any(
        back_end in marker.args and names.isdisjoint(marker.kwargs.get("without", ()))
        for marker in own or item.iter_markers("sanitize")
    )


@pytest.fixture(params=LINEAR_METHODS)
def method(request):
    """A method of the core. `quadratic` has the tests in tests/quadratic."""
    return request.param


@pytest.fixture
def exact_arithmetic():
    """Enough bits to add products of any doubles exactly. Curves are computed to 200."""
    with mpmath.workprec(5000):
        yield


@pytest.fixture
def lines_only(monkeypatch):
    """Quadratic bounds fit no network, so a timeout goes to branch and bound alone."""
    monkeypatch.setattr("newise.quadratic.plan.Plan.of", lambda *_, **__: None)


@pytest.fixture(params=["newise", "deepcert", "verinet", "robustverifier"])
def rule(request):
    """A method that is plain back-substitution with one published choice of slopes."""
    return request.param


@pytest.fixture(params=NORMS)
def norm(request):
    return request.param


@pytest.fixture(params=PRECISIONS)
def precision(request):
    return request.param


@pytest.fixture(params=instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("NEWISE_ISA", request.param)
    return request.param
