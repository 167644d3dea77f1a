"""Claims that run both on symbols and on NumPy arrays of fractions, which check each other."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

import newise
from support.random_networks import Layers

FIRST, SECOND = (Layers((3,), seed).network("dense:4 tanh dense:3") for seed in (0, 1))
E0, THIRD = np.array([1, 0, 0]), Fraction(1, 3)
MATRIX = np.array([[1, -2, 0], [2, 1, 1], [0, 1, -1]])
BOX = {"lower": [-1, 0, -1], "upper": [1, 1, 2]}
STEP = {"lower": 0, "upper": 1}
PAIR = {"lower": [-1, 0], "upper": 1}


@dataclass
class Example:
    """Its functions take the variables. `claim` takes two networks before them."""

    claim: Callable
    domains: list = field(default_factory=lambda: [BOX])
    given: Callable = lambda *variables: True
    spare: Callable | None = None
    """The variables that the networks' inputs are not expected to determine."""

    def symbolic(self):
        """The variables, the claim and the premise."""
        variables = [newise.variables(**domain) for domain in self.domains]
        return variables, self.claim(FIRST, SECOND, *variables), self.given(*variables)

    def at(self, values, run=None):
        """Whether these values violate the claim, and the networks' inputs and outputs there."""
        inputs, outputs = [], []

        def recorded(network):
            def call(x):
                inputs.extend(x)
                outputs.extend((run or made_up_outputs)(network, x))
                return np.array(outputs[-3:])

            return call

        holds = np.all(self.claim(recorded(FIRST), recorded(SECOND), *values))
        applies = all(map(_is_inside, self.domains, values)) and np.all(self.given(*values))
        spare = list(self.spare(*values)) if self.spare else []
        return bool(applies and not holds), inputs + spare, outputs + spare

    def samples(self, count):
        """On a coarse grid, so that ties are common. A few lie outside the domain."""
        generator = random.Random(0)
        return [[_sample(generator, domain) for domain in self.domains] for _ in range(count)]


def made_up_outputs(network, inputs):
    """Lowering never looks inside a network, so any function of the inputs will do."""
    generator = random.Random(f"{network is FIRST} {[float(each) for each in inputs]}")
    return [Fraction(generator.randint(-2, 2), 2) for _ in range(3)]


def _sample(generator, domain):
    lower, upper = np.broadcast_arrays(domain["lower"], np.minimum(domain["upper"], 3))
    wholes = [
        *domain.get("whole", []),
        *(at for group in domain.get("one_hot", []) for at in group),
    ]
    values = []
    for at, (low, high) in enumerate(zip(lower.flat, upper.flat, strict=True)):
        parts = 1 if at in wholes else 2
        value = Fraction(generator.randint(int(low * parts), int(high * parts)), parts)
        values.append(value + generator.choices([0, Fraction(1, 2), -1], [30, 1, 1])[0])
    return np.array(values).reshape(lower.shape)[()]


def _is_inside(domain, values):
    flat = np.ravel(values)
    return (
        np.all((domain["lower"] <= flat) & (flat <= domain["upper"]))
        and all(flat[at] % 1 == 0 for at in domain.get("whole", []))
        and all(sorted(flat[g]) == [0] * (len(g) - 1) + [1] for g in domain.get("one_hot", []))
    )


def meets(unwanted, inputs, outputs):
    """Whether a case of the property holds at this point."""

    def within(at, is_upper, value, strict):
        excess = inputs[at] - value if is_upper else value - inputs[at]
        return excess < 0 if strict else excess <= 0

    def condition_holds(condition):
        total = sum(weight * inputs[at] for at, weight in condition.inputs)
        total += sum(weight * outputs[at] for at, weight in condition.outputs)
        for monomial, weight in condition.products:
            total += weight * math.prod((inputs, outputs)[side][at] for side, at in monomial)
        return total < condition.bound if condition.strict else total <= condition.bound

    assert (unwanted.inputs, unwanted.outputs) == (len(inputs), len(outputs))
    return any(
        all(within(at, False, end, at in case.open_lower) for at, end in enumerate(case.lower))
        and all(within(at, True, end, at in case.open_upper) for at, end in enumerate(case.upper))
        and all(inputs[at] % 1 == 0 for at in case.whole)
        and all(any(all(within(*b) for b in each) for each in choice) for choice in case.choices)
        and any(all(map(condition_holds, clause)) for clause in case.clauses)
        for case in unwanted.compact_cases
    )


def _of_outputs(statement):
    return Example(lambda f, g, x: statement(f(x), x))


def _changed_copy(f, g, x, t):
    y = x.copy()
    y[1] += t
    y[[0, 2]] = x[[2, 0]]
    return f(x)[0] <= f(y)[0]


def _implication(y, x):
    premise, conclusion = x[0] > 0, (y > x).any()
    return premise.implies(conclusion) if hasattr(premise, "implies") else premise <= conclusion


EXAMPLES = {
    "limit": _of_outputs(lambda y, x: y < 1),
    "thirds": _of_outputs(lambda y, x: THIRD * y[0] + y[1] / 7 <= x[2] * THIRD),
    "equivalence": Example(lambda f, g, x: abs(f(x) - g(x)) <= 1),
    "monotone": Example(
        lambda f, g, x, t: f(x + t * E0)[0] >= f(x)[0], [BOX, STEP], lambda x, t: x[0] + t <= 1
    ),
    "endless step": Example(
        lambda f, g, x, t: f(x)[0] > f(x + t * E0)[0],
        [BOX, {"lower": 0, "upper": math.inf}],
        lambda x, t: x[0] + t < 2,
    ),
    "changed copy": Example(_changed_copy, [BOX, STEP]),
    "both ways": Example(lambda f, g, x, d: f(x - d)[1] != f(x + 2 * d)[1], [BOX, BOX]),
    "lipschitz": Example(lambda f, g, x, y: abs(f(x) - f(y)) <= abs(x - y).max(), [BOX, BOX]),
    "lipschitz 1": Example(
        lambda f, g, x, y: abs(f(x) - f(y)).max() <= abs(x - y).sum() / 2, [BOX, BOX]
    ),
    "lipschitz 2": Example(
        lambda f, g, x, y: (f(x) - f(y))[0] ** 2 <= ((x - y) ** 2).mean(), [BOX, BOX]
    ),
    "class": _of_outputs(lambda y, x: y.argmax() == 1),
    "other class": _of_outputs(lambda y, x: np.argmin(y) != 2),
    "early class": _of_outputs(lambda y, x: y.argmax() < x.argmax()),
    "same class": Example(lambda f, g, x: f(x).argmax() == g(x).argmax()),
    "same sign": Example(lambda f, g, x: (f(x)[:1] > 0) == (g(x)[:1] >= 0)),
    "one sign": _of_outputs(lambda y, x: (y[:1] > 0) ^ (x[:1] > 0)),
    "maxima": _of_outputs(lambda y, x: y.max() - 2 * y[:2].min() > np.maximum(x[0], x[1])),
    "equal maximum": _of_outputs(lambda y, x: y.max() == abs(x[0])),
    "unequal minimum": _of_outputs(lambda y, x: y.min() != -abs(x[0])),
    "nested": _of_outputs(lambda y, x: (2 * abs(abs(y) - x) + 1).max() >= 3),
    "clip": _of_outputs(lambda y, x: np.clip(y, 0, x[1]).sum() <= THIRD),
    "product of maxima": _of_outputs(lambda y, x: abs(y[0]) * x.max() <= y[1] * x[0]),
    "logic": _of_outputs(lambda y, x: np.logical_not(y > 0) | ((x <= y) & (x != 1))),
    "implication": _of_outputs(_implication),
    "matrices": _of_outputs(lambda y, x: (MATRIX @ y + x @ MATRIX)[:2] <= np.dot(x, y) + 2),
    "arranged": _of_outputs(
        lambda y, x: np.concatenate([y, x]).reshape(3, 2).T.max(axis=0)[::-2] >= [0, 0.5]
    ),
    "constraints": Example(
        lambda f, g, x: f(x)[0] <= 0,
        given=lambda x: (x.sum() <= 1) & ((x[0] < 0) | (x[0] == x[2]) | (x[1] >= 1)),
    ),
    "mixed input": Example(lambda f, g, x: f(np.stack([x[0] + x[1], x[1] / 3, x[2] - x[0]])) < 1),
    "constant input": Example(lambda f, g, t: f(np.array([1, 2, -1]) * t + [0, 1, 0]) < 1, [STEP]),
    "bent input": Example(
        lambda f, g, x: f(x)[0] <= g(np.stack([abs(x[0]), x[1] * x[2], x.argmax()]))[0]
    ),
    "whole": Example(lambda f, g, x: f(x)[0] <= 0, [BOX | {"whole": [0, 2]}]),
    "whole step": Example(
        lambda f, g, x, t: f(x)[0] <= f(x - t * E0)[0],
        [BOX | {"whole": [0]}, STEP | {"whole": [0]}],
    ),
    "one hot": Example(lambda f, g, x: f(x)[0] <= g(2 * x + 1)[0], [BOX | {"one_hot": [[0, 2]]}]),
    "directions": Example(
        lambda f, g, t: f(MATRIX[:, :2] @ t + t.sum() * 3) < 1, [PAIR], spare=lambda t: t
    ),
    "whole step of a real": Example(
        lambda f, g, x, t: f(x)[0] <= f(x + t * E0)[0],
        [BOX, STEP | {"whole": [0]}],
        spare=lambda x, t: [t],
    ),
    "halved whole": Example(
        lambda f, g, t: f(t * E0 * Fraction(1, 2)) < 1,
        [{"lower": 0, "upper": 3, "whole": [0]}],
        spare=lambda t: [t],
    ),
    "parameter": Example(lambda f, g, x, t: f(x)[0] <= t, [BOX, STEP], spare=lambda x, t: [t]),
}
