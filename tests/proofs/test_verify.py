"""`verify` against a dense grid, which shows the truth where a network has few inputs."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.random_networks import GRAPHS, RANDOM_GRAPHS, Layers, graph, hard_points, regions
from support.reference_forward import forward

import newise
from newise.engine.budget import Budget
from newise.graph.builder import Builder
from newise.proofs.verify import decide
from newise.properties import Case, Condition, Property

pytestmark = pytest.mark.sanitize("cpu", without=RANDOM_GRAPHS)

ONE = Fraction(1)
PATIENCE = 600  # seconds; no test needs nearly as many


def box_property(network, lower, upper, clauses, **ends):
    case = Case(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), clauses, **ends)
    return Property(len(lower), network.output_size, (case,))


def within_visits(network, unwanted, visits, attack=False, **options):
    """The status after branch and bound has really done this much, however slow the machine."""
    verdict = decide(network, unwanted, Budget(visits=visits), attack, options)
    assert verdict.domains == visits if verdict.status == "timeout" else verdict.domains <= visits
    return verdict.status


def at_most(output, bound, strict=False):
    return Condition(((output, ONE),), Fraction(bound), strict=strict)


def outputs_at(network, points):
    return forward(network, np.array(points, np.float64))[-1]


def assert_holds(network, unwanted, witness):
    """Checks a witness with the reference forward pass."""
    [outputs] = outputs_at(network, [witness.inputs])
    assert any(
        all(low <= x <= high for low, x, high in zip(c.lower, witness.inputs, c.upper, strict=True))
        and any(
            all(sum(w * outputs[at] for at, w in each.outputs) <= each.bound for each in clause)
            for clause in c.clauses
        )
        for c in unwanted.cases
    )


def small_problem(seed, idle_inputs=0):
    """A property 2% of its range from the truth, on either side, and whether it is violated.

    Inputs that the network ignores make branch and bound split neurons.
    """
    random = np.random.default_rng(seed)
    inputs = 1 + seed % 3
    layers = Layers((inputs + idle_inputs,), seed)
    x = layers.builder.index_map(layers.builder.input, np.arange(inputs))
    hidden = " ".join(f"dense:{random.integers(4, 12)} activation" for _ in range(1 + seed % 4))
    network = layers.builder.finish(layers.chain(x, f"{hidden} dense:3"))
    upper = random.uniform(0.5, 3, inputs + idle_inputs)
    axes = [np.linspace(-end, end, round(64_000 ** (1 / inputs))) for end in upper[:inputs]]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, inputs)
    outputs = outputs_at(network, np.pad(grid, ((0, 0), (0, idle_inputs))))
    middles = np.median(outputs, axis=0)
    shape = [[(0,)], [(0,), (1,)], [(0, 1)], [(0, 1), (1, 2)]][random.integers(4)]
    excess = np.min([(outputs - middles)[:, clause].max(axis=1) for clause in shape], axis=0)
    violated = bool(random.integers(2))
    level = excess.min() + (0.02 if violated else -0.02) * (np.ptp(excess) + 1e-2)
    clauses = tuple(tuple(at_most(at, middles[at] + level) for at in clause) for clause in shape)
    return network, box_property(network, -upper, upper, clauses), violated


@pytest.mark.slow
@pytest.mark.sanitize()
@pytest.mark.parametrize("seed", range(36))
def test_verdicts_match_a_dense_grid(seed):
    network, unwanted, violated = small_problem(seed)
    precision = ("float32", "float64")[seed // 12 % 2]
    for attack in (True, False):
        options = {"attack": attack, "precision": precision, "threads": 1 + seed % 2}
        verdict = newise.verify(network, unwanted, timeout=PATIENCE, **options)
        assert verdict.status == ("sat" if violated else "unsat")
        if violated:
            assert_holds(network, unwanted, verdict.witness)


@pytest.mark.slow
@pytest.mark.sanitize()
def test_splitting_neurons_decides_most_and_is_never_wrong():
    decided = 0
    for seed in range(36):
        network, unwanted, violated = small_problem(seed, idle_inputs=30)
        status = within_visits(network, unwanted, 3000)
        assert status in ("sat" if violated else "unsat", "timeout"), seed
        decided += status != "timeout"
    assert decided >= 24


@pytest.mark.slow
def test_splitting_neurons_proves_what_bounds_cannot(instruction_set, lines_only):
    network, unwanted, _ = small_problem(14, idle_inputs=30)
    verdict = newise.verify(network, unwanted, timeout=PATIENCE)
    assert verdict.status == "unsat"
    assert verdict.domains > 10


@pytest.mark.slow
@pytest.mark.parametrize("name", GRAPHS)
def test_no_graph_proves_a_violated_property(name):
    network = graph(name)
    region, pairs = regions(network, "box"), np.zeros((0, 2), int)
    least = outputs_at(network, hard_points(network, region, 2, pairs))[:, 0].min()
    lower, upper = (end[2] for end in region.limits)
    unwanted = box_property(network, lower, upper, ((at_most(0, least + 1e-9),),))
    assert within_visits(network, unwanted, 1000) != "unsat"


def spike():
    """One output, which is 0 but for a dip to −1 that is a millionth of [0, 1] wide."""
    builder = Builder((1,))
    x = builder.dense(builder.input, np.full((3, 1), 2.0**20), np.array([1, 0, -1]) - 731_313.0)
    x = builder.dense(builder.activation(x, "relu"), np.array([[-1.0, 2, -1]]))
    return builder.finish(x)


def test_a_narrow_violation_is_found(instruction_set):
    unwanted = box_property(network := spike(), [0], [1], ((at_most(0, -0.5),),))
    verdict = newise.verify(network, unwanted, timeout=PATIENCE)
    assert verdict.status == "sat"
    assert_holds(network, unwanted, verdict.witness)


@pytest.mark.parametrize("timeout", [0, 1e-5, 1e-4, 1e-3, 1e-2])
def test_running_out_of_time_is_never_a_proof(timeout):
    unwanted = box_property(network := spike(), [0], [1], ((at_most(0, -0.5),),))
    verdict = newise.verify(network, unwanted, timeout=timeout, attack=False)
    assert verdict.status in ("timeout", "sat")


@pytest.mark.parametrize("visits", [0, 1, 2, 3, 5])
def test_running_out_of_visits_is_never_a_proof(visits):
    network, unwanted, _ = small_problem(14, idle_inputs=30)  # Its proof takes more than ten.
    assert within_visits(network, unwanted, visits) == "timeout"


@pytest.mark.slow
def test_running_out_of_memory_is_never_a_proof():
    unwanted = box_property(network := spike(), [0], [1], ((at_most(0, -0.5),),))
    answers = set()
    for memory in np.geomspace(1e3, 1e6, 200).astype(int).tolist():
        try:
            answers.add(newise.verify(network, unwanted, attack=False, max_memory=memory).status)
        except newise.InputError:
            answers.add("refused")
    assert {"refused", "sat"} <= answers <= {"refused", "sat", "unknown"}


@pytest.mark.parametrize("scale", [1e20, 1e38, 1e150, 1e300])
def test_overflow_is_never_a_proof(scale, precision):
    network = Layers((2,), 0).network("dense:5 relu dense:5 folded dense:1")
    least = outputs_at(network, [[scale, scale], [-scale, scale], [0, 0]]).min()
    unwanted = box_property(network, [-scale] * 2, [scale] * 2, ((at_most(0, least),),))
    assert within_visits(network, unwanted, 5000, precision=precision) != "unsat"


def identity():
    builder = Builder((1,))
    return builder.finish(builder.dense(builder.input, np.ones((1, 1))))


def test_decimals_round_outward_for_a_proof_and_inward_for_a_witness():
    network, tenth = identity(), Fraction("0.1")
    # The only violation is at one tenth, and the nearest double is above that.
    touching = box_property(network, [tenth], [1], ((at_most(0, tenth),),))
    assert within_visits(network, touching, 5000, attack=True) != "unsat"
    crossing = box_property(network, [tenth], [1], ((at_most(0, "0.1000001"),),))
    [point] = newise.verify(network, crossing, timeout=PATIENCE).witness.inputs
    assert tenth < point == float(np.float32(point))


def test_the_runtimes_rounding_of_an_input_is_no_witness():
    network = replace(identity(), replay=lambda inputs: inputs.astype(np.float32))
    tenth = Fraction("0.1")
    for bound, is_violated in ((tenth, False), (tenth - Fraction("1e-12"), True)):
        above = Condition(((0, -ONE),), -bound, strict=True)
        verdict = newise.verify(network, box_property(network, [tenth], [tenth], ((above,),)))
        assert (verdict.status == "sat") == is_violated


def test_a_tie_ends_the_search():
    network = spike()  # Its least value is −1.
    unwanted = box_property(network, [0], [1], ((at_most(0, -1, strict=True),),))
    assert newise.verify(network, unwanted, timeout=PATIENCE).status == "unknown"


def test_declared_axes_must_be_the_models():
    network = Layers((2, 3), 0).network("tanh")
    unwanted = box_property(network, [0] * 6, [1] * 6, ((at_most(0, -1),),))
    for name in ("input_shape", "output_shape"):
        assert newise.verify(network, replace(unwanted, **{name: (1, 2, 3)})).status == "unsat"
        with pytest.raises(newise.InputError, match=r"has the shape \[2, 3\]"):
            newise.verify(network, replace(unwanted, **{name: (1, 3, 2)}))


def test_open_ends_and_empty_boxes():
    network, always = identity(), ((),)
    for lower, upper, ends in [(1, 0, {}), (1, 1, {"open_upper": frozenset([0])})]:
        unwanted = box_property(network, [lower], [upper], always, **ends)
        assert newise.verify(network, unwanted).status == "unsat"
    unwanted = box_property(network, [0], [1], ((at_most(0, 1e-9),),), open_lower=frozenset([0]))
    assert newise.verify(network, unwanted, timeout=PATIENCE).witness.inputs[0] > 0


def test_conditions_may_mix_inputs_and_outputs():
    network = Layers((1,), 0).network("tanh")
    for bound, status in (("-0.23", "sat"), ("-0.24", "unsat")):  # tanh 1 − 1 = −0.238
        condition = Condition(((0, ONE),), Fraction(bound), ((0, -ONE),))
        unwanted = box_property(network, [-1], [1], ((condition,),))
        assert newise.verify(network, unwanted, timeout=PATIENCE).status == status


def test_a_property_must_fit_the_model():
    network = identity()
    with pytest.raises(newise.InputError, match="has 2 inputs and 1 outputs, but the model has 1"):
        newise.verify(network, box_property(network, [0, 0], [1, 1], ((),)))
    with pytest.raises(newise.InputError, match="indices"):
        newise.verify(network, box_property(network, [0], [1], ((at_most(1, 0),),)))
    with pytest.raises(newise.InputError, match="too large"):
        newise.verify(network, box_property(network, [0], [10**400], ((),)))
