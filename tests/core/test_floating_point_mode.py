"""Another library may leave the thread flushing tiny numbers to zero. NeWise must not notice."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

import newise
from newise import _core, arithmetic
from newise.engine import Engine
from newise.engine.regions import Regions
from newise.graph.builder import Builder

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.slow
TINY = np.array([1], np.uint32).view(np.float32)


def is_flushing():
    return not TINY.astype(np.float64).view(np.uint64)[0]


@pytest.fixture
def flush():
    def start():
        if not torch.set_flush_denormal(True):
            pytest.skip("this processor has no such mode")
        assert is_flushing()

    yield start
    torch.set_flush_denormal(False)


def test_one_context_can_be_entered_again_and_restores_the_callers_mode(flush):
    flush()
    standard = _core.StandardFloatingPoint()
    with pytest.raises(KeyError), standard:
        with standard:
            assert not is_flushing()
        assert not is_flushing() and (TINY * np.float32(2)).view(np.uint32)[0] == 2
        raise KeyError
    assert is_flushing()


def test_each_thread_gets_its_own_mode_back(flush):
    standard = _core.StandardFloatingPoint()
    with ThreadPoolExecutor(1) as other:
        other.submit(flush).result()
        with standard:
            other.submit(standard.__enter__).result()
        assert not is_flushing() and not other.submit(is_flushing).result()
        other.submit(standard.__exit__, None, None, None).result()
        assert other.submit(is_flushing).result()


def test_bounds_do_not_depend_on_the_callers_mode(flush, precision):
    def question():
        builder = Builder((2,))
        hidden = builder.dense(builder.input, np.array([[1e-40, -5e-324], [1.0, 1e-39]]))
        return builder.finish(hidden), Regions(np.tile(TINY, (1, 2)), np.zeros(1))

    def answer(network, regions):
        found = Engine(network, precision).bound(regions, "verinet", ranges="every_node")
        return found.lower.tobytes(), found.upper.tobytes()

    first, second = question(), question()
    expected = answer(*first)
    flush()
    assert answer(*second) == expected and is_flushing()


def amplifier(path):
    """The logits are 100 and 10³⁸ relu(10⁻³⁸ x), whose first weight is subnormal."""
    constants = {"tiny": [[1e-38]], "huge": [[0, 1e38]], "bias": [100, 0]}
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "tiny"], ["z"]),
            helper.make_node("Relu", ["z"], ["h"]),
            helper.make_node("Gemm", ["h", "huge", "bias"], ["y"]),
        ],
        "amplifier",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 2])],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_a_subnormal_weight_is_loaded_whatever_the_callers_mode(flush, tmp_path):
    path = amplifier(tmp_path / "model.onnx")
    flush()
    network = newise.load(path)
    results = newise.iter_certify(network, [[0], [0]], eps=[1000, 50], precision="float64")
    assert [(result.status, is_flushing()) for result in results] == [
        ("unknown", True),
        ("certified", True),
    ]


def test_a_subnormal_input_is_read_whatever_the_callers_mode(flush):
    builder = Builder((1,))
    network = builder.finish(builder.dense(builder.input, np.array([[2.0**149]])))
    flush()
    lower, upper = newise.bounds(network, TINY, eps=0, precision="float64")
    assert 0.99 < lower[0, 0] <= 1 <= upper[0, 0]


def test_a_claim_keeps_its_subnormal_constants(flush):
    flush()
    x = newise.variables(1, 2, shape=1)
    assert newise.prove(x * TINY <= 0).status == "violated"


def test_every_public_function_sets_the_standard_mode():
    functions = [getattr(newise, name) for name in newise.__all__ if name.islower()]
    sources = {function.__code__.co_filename for function in functions}
    assert sources == {arithmetic.__file__}
