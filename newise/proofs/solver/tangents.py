"""Restates a claim about how one network's outputs change as a claim about its derivative.

Monotonicity and a Lipschitz bound compare f(x′) with f(x). Their violation is strict, and its two
sides are exactly equal where x′ = x, so no bound with any slack refutes it. But by the mean value
theorem, one weighted sum of the outputs changes by its derivative, somewhere on the way, in the
direction x′ − x. If the conditions do not care about that direction's length, it can be stretched
to the faces of its box, away from the tie.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import chain

import numpy as np

from newise.engine import evaluate
from newise.errors import InputError
from newise.graph.builder import Builder
from newise.graph.changes import derivative, has_slope
from newise.graph.network import Floats, IndexMap, Network
from newise.graph.sameness import Multiple, moved_by, output_values
from newise.proofs.solver.subjects import spans
from newise.properties import Case, Clause, Condition, Terms, Variable
from newise.properties.formulas import Polynomial, arithmetic, factors_of, variable

_MOST_FACES = 128
_STEPS = tuple(4.0**-power for power in range(1, 9))  # of a direction, in making a pair of points
_ZERO = Fraction(0)


@dataclass(frozen=True, eq=False)
class Tangents:
    """The second copy's inputs are the keys of `pairs`, each with the first copy's."""

    network: Network
    case: Case
    pairs: Mapping[int, int]

    @staticmethod
    def candidates(parts: Sequence[Network], network: Network, case: Case) -> Iterator[Tangents]:
        """Guesses at which inputs are copies. A wrong one restates no clause."""
        conditions = dict.fromkeys(chain.from_iterable(case.clauses))
        related = [each for each in conditions if len(each.inputs) > 1 or each.products]
        if network.approximates:
            return
        if not related:
            if _has_tie(network, case, list(conditions)):
                yield Tangents(network, case, {})
            return
        stated = {
            max(each.inputs)[0]: min(each.inputs)[0]
            for each in related
            if len(each.inputs) == 2 and not sum(weight for _, weight in each.inputs)
        }
        for pairs in _repeated_inputs(parts), stated:
            if pairs and not pairs.keys() & set(pairs.values()):
                yield Tangents(network, case, pairs)

    def restated(self, clause: Clause) -> list[Case] | None:
        """Cases about `derivative`, of which one holds somewhere if the clause does."""
        if not any(self._of_changes(each) for each in clause if each.outputs or each.products):
            return None
        conditions = [each for each in map(self._of_changes, clause) if each is not None]
        sums = Counter(_outputs_sum(each) for each in conditions)
        # One place on the way serves one sum of outputs. Leaving out a condition loses no witness.
        chosen = max((each for each in sums if each), key=sums.__getitem__, default=())
        conditions = [each for each in conditions if _outputs_sum(each) in (chosen, ())]
        if any(
            each.strict and not (each.inputs or each.outputs or each.products)
            for each in conditions
        ):
            return []
        if not any(each.strict for each in conditions):
            return None
        lower, upper = map(list, self._directions)
        kept = []
        for each in conditions:
            if len(each.inputs) == 1 and not (each.outputs or each.products):
                [(at, weight)] = each.inputs
                (upper if weight > 0 else lower)[at - self._size] = _ZERO
            elif each.inputs or each.outputs or each.products:
                kept.append(each)
        faces = [(at, end) for at in self.pairs for end in (lower[at], upper[at]) if end]
        if faces and not (chosen and self._is_continuous):
            return None
        if faces and (whole := self._all_faces_at_once(faces, kept)):
            return [whole]
        if len(faces) > _MOST_FACES:
            return None
        return [
            Case(
                (*self._places[0], *lower[:at], end, *lower[at + 1 :]),
                (*self._places[1], *upper[:at], end, *upper[at + 1 :]),
                (tuple(kept),),
            )
            for at, end in faces
        ]

    def _all_faces_at_once(
        self, faces: Sequence[tuple[int, Fraction]], conditions: Sequence[Condition]
    ) -> Case | None:
        """For a bound in the largest change of any input, as in Δy > L × |Δxᵢ| for every i.

        In a box with sides of 1 / L, each face then says the same: Δy ≥ 1.
        """
        limits: dict[Terms, dict[tuple[int, bool], Fraction]] = {}
        for each in conditions:
            if each.outputs and len(each.inputs) == 1:
                unit, [(at, weight)] = abs(each.outputs[0][1]), each.inputs
                outputs = tuple((place, w / unit) for place, w in each.outputs)
                limits.setdefault(outputs, {})[at - self._size, weight > 0] = unit / weight
        for outputs, ends in limits.items():
            if all((at, end > 0) in ends for at, end in faces):
                box = [[*place, *[_ZERO] * self._size] for place in self._places]
                for at, end in faces:
                    box[end > 0][self._size + at] = ends[at, end > 0]
                return Case(tuple(box[0]), tuple(box[1]), ((Condition(outputs, Fraction(-1)),),))
        return None

    @cached_property
    def derivative(self) -> Network:
        """Its inputs are the network's, and then a direction for them."""
        places = np.arange(2 * self._size).reshape(2, *self.network.input_shape)
        builder = Builder((places.size,))
        builder.name = "derivative"
        x, direction = (builder.index_map(builder.input, each) for each in places)
        moving = {node for node, moved in enumerate(self._moved) if moved.any()}
        return builder.finish(derivative(builder, self.network, x, direction, moving))

    @property
    def on_the_way(self) -> Case:
        """A box of inputs that holds the way between the two points of any witness."""
        lower, upper = list(self.case.lower), list(self.case.upper)
        for second, first in self.pairs.items():
            lower[second] = min(lower[first], lower[second])
            upper[second] = max(upper[first], upper[second])
        return Case(tuple(lower), tuple(upper), ((),))

    def points_near(self, point: Floats) -> Iterator[Floats]:
        """Inputs of the network, whose two copies lie on either side of a point of `derivative`."""
        place, direction = point.reshape(2, -1)
        widths = np.array(self._directions, np.float64)
        direction = direction / (abs(direction) / np.ptp(widths, axis=0).clip(1e-300)).max()
        seconds, firsts = list(self.pairs), list(self.pairs.values())
        for step in _STEPS:
            inputs = place + step / 2 * direction
            inputs[firsts] = (place - step / 2 * direction)[seconds]
            yield inputs

    @property
    def _size(self) -> int:
        return self.network.nodes[0].size

    @cached_property
    def _moved(self) -> list[np.ndarray]:
        return moved_by(self.network, np.isin(np.arange(self._size), list(self.pairs)))

    @cached_property
    def _is_continuous(self) -> bool:
        nodes = zip(self.network.nodes, self._moved, strict=True)
        return all(has_slope(node) for node, moved in nodes if moved.any())

    @cached_property
    def _at_the_tie(self) -> list[Multiple]:
        sources = np.arange(self._size)
        sources[list(self.pairs)] = list(self.pairs.values())
        return output_values(self.network, sources)

    @cached_property
    def _directions(self) -> tuple[list[Fraction], list[Fraction]]:
        """A box that holds zero, and the second copy's inputs less the first's."""
        case, lower, upper = self.case, [_ZERO] * self._size, [_ZERO] * self._size
        for second, first in self.pairs.items():
            lower[second] = min(case.lower[second] - case.upper[first], _ZERO)
            upper[second] = max(case.upper[second] - case.lower[first], _ZERO)
        return lower, upper

    @cached_property
    def _places(self) -> tuple[list[Fraction], list[Fraction]]:
        """As `on_the_way`, but an input that `derivative` never reads is fixed."""
        way = self.on_the_way
        lower, upper = list(way.lower), list(way.upper)
        readers = [node.operation for node in self.derivative.nodes if 0 in node.operands]
        if all(isinstance(each, IndexMap) for each in readers):
            read = np.concatenate([each.source for each in readers if isinstance(each, IndexMap)])
            for at in np.setdiff1d(np.arange(self._size), read).tolist():
                upper[at] = lower[at]
        return lower, upper

    @cached_property
    def _of_changes(self) -> Callable[[Condition], Condition | None]:
        return cache(self._in_changes)

    def _in_changes(self, condition: Condition) -> Condition | None:
        """What follows for the changes since the tie, if that holds at any multiple of them."""
        if condition.bound > 0:
            return None

        def value(factor: Variable) -> Polynomial:
            """Its value at the tie, which is numbered below zero, and then its change."""
            is_output, at = factor
            if not is_output:
                tie = variable(False, ~self.pairs.get(at, at))
                return tie | variable(False, self._size + at) if at in self.pairs else tie
            times, number = self._at_the_tie[at]
            tie = {Variable(True, ~number): Fraction(times)} if times else {}
            return tie | variable(True, at) if self._moved[-1][at] else tie

        terms = [((Variable(False, at),), weight) for at, weight in condition.inputs]
        terms += [((Variable(True, at),), weight) for at, weight in condition.outputs]
        try:
            total = arithmetic(
                "+",
                [
                    {},
                    *(
                        arithmetic("*", [{None: Fraction(weight)}, *map(value, monomial)])
                        for monomial, weight in (*terms, *condition.products)
                        if weight
                    ),
                ],
            )
        except InputError:  # It has too many terms.
            return None
        monomials = {factors_of(key): w for key, w in total.items()}
        if any(at < 0 for each in monomials for _, at in each) or len(set(map(len, monomials))) > 1:
            return None
        linear = sorted((each[0], weight) for each, weight in monomials.items() if len(each) == 1)
        products = tuple((each, weight) for each, weight in monomials.items() if len(each) > 1)
        if len({factor for each, _ in products for factor in each if factor.is_output}) > 1:
            return None
        return Condition(
            tuple((at, weight) for (is_output, at), weight in linear if is_output),
            _ZERO,
            tuple((at, weight) for (is_output, at), weight in linear if not is_output),
            condition.strict or condition.bound < 0,
            products,
        )


def _outputs_sum(condition: Condition) -> Terms:
    """The one sum of outputs that it depends on, apart from a factor."""
    factors = (factor for monomial, _ in condition.products for factor in monomial)
    terms = condition.outputs or [(at, Fraction(1)) for is_output, at in factors if is_output][:1]
    return tuple((at, weight / terms[0][1]) for at, weight in terms)


def _repeated_inputs(parts: Sequence[Network]) -> dict[int, int]:
    """Those of a network that is applied again, or else the second half of a lone one's."""
    places = spans([part.nodes[0].size for part in parts])
    if len(parts) == 1:
        half, is_odd = divmod(len(places[0]), 2)
        return {} if is_odd else {half + at: at for at in range(half)}
    return {
        second: first
        for at, part in enumerate(parts)
        if parts.index(part) < at
        for second, first in zip(places[at], places[parts.index(part)], strict=True)
    }


def _has_tie(network: Network, case: Case, conditions: Sequence[Condition]) -> bool:
    """Whether the sides of a strict comparison are about equal at one point, as a quick test."""
    strict = [each for each in conditions if each.strict and each.outputs and not each.bound]
    if not strict:
        return False
    lower, upper = case.outer_box
    [y] = evaluate(network, (0.6 * lower + 0.4 * upper)[np.newaxis]).tolist()
    sums = ([float(weight) * y[at] for at, weight in each.outputs] for each in strict)
    return any(abs(sum(terms)) <= 1e-9 * (1 + sum(map(abs, terms))) for terms in sums)
