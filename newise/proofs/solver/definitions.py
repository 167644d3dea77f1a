"""Inputs that an equality sets to a polynomial of the others, as in f(gain × x)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from newise.graph.builder import Builder, Tensor
from newise.proofs.solver.conditions import excess, excesses_in, multiple
from newise.properties import Case, Clause, Condition

_ZERO, _ONE = Fraction(0), Fraction(1)


@dataclass(frozen=True, eq=False)
class Definitions:
    values: Mapping[int, Condition]
    """Each defined input equals this condition's sum less its bound."""
    used: Clause
    """The constraints that then hold by themselves."""

    @staticmethod
    def of(case: Case, constraints: Clause) -> Definitions:
        """No other constraint may name a defined input, so no definition reads another."""
        distinct = dict.fromkeys(constraints)
        names = Counter(at for each in distinct for at, _ in each.inputs)
        names.update(factor.at for c in distinct for key, _ in c.products for factor in key)
        names.update([*case.whole, *(b.at for each in case.choices for one in each for b in one)])
        values: dict[int, Condition] = {}
        used: list[Condition] = []
        for each in distinct:
            if not each.products or each.strict or each in used:
                continue
            alone = [term for term in each.inputs if term[1] and names[term[0]] == 2]
            if alone and (opposite := multiple(each, -_ONE)) in distinct:
                at, weight = alone[-1]
                rest = replace(each, inputs=tuple(term for term in each.inputs if term[0] != at))
                values[at] = multiple(rest, -1 / weight)
                used += each, opposite
        return Definitions(values, tuple(used))

    def without_them(self, case: Case) -> Case:
        """Each defined input is fixed at zero, and its range becomes part of every clause."""
        lower, upper = list(case.lower), list(case.upper)
        ends: list[Condition] = []
        for at in self.values:
            ends += (
                Condition((), -lower[at], ((at, -_ONE),)),
                Condition((), upper[at], ((at, _ONE),)),
            )
            lower[at] = upper[at] = _ZERO
        return replace(
            case,
            lower=tuple(lower),
            upper=tuple(upper),
            clauses=tuple((*clause, *ends) for clause in case.clauses),
            open_lower=case.open_lower.difference(self.values),
            open_upper=case.open_upper.difference(self.values),
        )

    def filled(self, inputs: Sequence[Fraction]) -> tuple[Fraction, ...]:
        return tuple(
            excess(self.values[at], inputs, ()) if at in self.values else value
            for at, value in enumerate(inputs)
        )

    def filled_in(self, builder: Builder, inputs: Tensor) -> Tensor:
        """The same as layers, for inputs that are zero where they are defined."""
        if not self.values:
            return inputs
        place = np.full(inputs.shape, -1)
        place.flat[list(self.values)] = np.arange(len(self.values))
        sums = excesses_in(builder, inputs, inputs, list(self.values.values()))
        return builder.add(inputs, builder.index_map(sums, place))
