"""`prove`: puts a claim that was written in Python to the solver, and answers in its terms."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from typing import Any, Literal, TypeAlias

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.engine.budget import Budget
from newise.engine.settings import Options
from newise.errors import InputError
from newise.graph.network import Network
from newise.proofs.bounds import bounds
from newise.proofs.confirmation import replayed
from newise.proofs.solver.witnesses import Witness
from newise.proofs.verify import decide
from newise.properties.arrays import Claim, each, exact, polynomials_of, truths_of
from newise.properties.lowering import Lowering
from newise.properties.symbols import Point

Status: TypeAlias = Literal["holds", "violated", "unknown", "timeout"]

_STATUSES: dict[str, Status] = {
    "unsat": "holds",
    "sat": "violated",
    "unknown": "unknown",
    "timeout": "timeout",
}


@dataclass(frozen=True, eq=False)
class Conclusion:
    """It is true only if the claim was proved, so `assert prove(claim)` means what it says."""

    status: Status
    seconds: float
    domains: int
    _point: Point | None = field(repr=False)

    def __bool__(self) -> bool:
        return self.status == "holds"

    @standard_arithmetic
    def value(self, expression: Any, *, exact: bool = False) -> Any:
        """Of any expression or claim, at the point that violates this claim."""
        if self._point is None:
            raise InputError(f"only a violated claim has a witness; the status is {self.status!r}")
        if isinstance(expression, Claim):
            return each(self._point.holds, truths_of(expression)).astype(bool)[()]
        values = each(self._point.value, polynomials_of(expression))
        return (values if exact else values.astype(np.float64))[()]


@standard_arithmetic
def prove(
    claim: Any,
    *,
    given: Any = None,
    timeout: float | None = None,
    attack: bool = True,
    precision: str = "float32",
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Conclusion:
    """Decide whether every element of `claim` holds, wherever every element of `given` does."""
    began, budget = time.monotonic(), Budget.of(timeout)
    options = Options(precision=precision, threads=threads, max_memory=max_memory)
    lowering = Lowering.of(claim, given)
    verdict = decide(lowering.networks, lowering.violations(), budget, attack, options)
    point = _witnessed(lowering, verdict.witness) if verdict.witness else None
    return Conclusion(_STATUSES[verdict.status], time.monotonic() - began, verdict.domains, point)


def outputs_at(network: Network, inputs: tuple[Fraction, ...]) -> Sequence[Fraction]:
    """As the original file gives them, if it can be run."""
    point = np.array(inputs, np.float64).reshape(1, *network.input_shape)
    if (outputs := replayed(network, point)) is None:
        low, high = bounds(network, point, eps=0, method="ibp", precision="float64", threads=1)
        outputs = low + (high - low) / 2
    return list(map(exact, outputs.ravel().tolist()))


def _witnessed(lowering: Lowering, witness: Witness) -> Point:
    """The claim's own applications keep the very outputs on which the witness was confirmed."""
    inputs, outputs = iter(witness.inputs), map(exact, witness.outputs.tolist())
    known = {}
    for network in lowering.networks:
        own = tuple(islice(inputs, network.nodes[0].size))
        known[network, own] = list(islice(outputs, network.output_size))
    return lowering.point(witness.inputs, lambda *call: known.get(call) or outputs_at(*call))
