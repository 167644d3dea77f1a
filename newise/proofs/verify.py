"""`verify`: decides a property by attack, branch and bound, and quadratic bounds."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from newise.arithmetic import standard_arithmetic
from newise.engine import checks
from newise.engine.budget import Budget
from newise.engine.settings import Computation, Options
from newise.errors import InputError
from newise.formats.vnnlib import load_property
from newise.graph.execution import executed
from newise.graph.network import Network
from newise.options import ARITHMETICS, Arithmetic
from newise.proofs.solver.fit import as_parts, fitting_parts
from newise.proofs.solver.problems import Division
from newise.proofs.solver.search import Answer, solve
from newise.proofs.solver.witnesses import Witness
from newise.properties import Property
from newise.properties.formulas import nearest_single


@dataclass(frozen=True)
class Verdict:
    """`unsat` is a proof that the property holds, and `sat` comes with a witness against it."""

    status: Answer
    witness: Witness | None
    seconds: float
    domains: int
    """How many parts of the input's space were bounded."""
    arithmetic: Arithmetic = "real"


@standard_arithmetic
def verify(
    network: Network | Sequence[Network],
    unwanted: Property | str | os.PathLike[str],
    *,
    timeout: float | None = None,
    attack: bool = True,
    precision: str = "float32",
    threads: int | None = None,
    max_memory: int | str | None = None,
    arithmetic: str | None = None,
) -> Verdict:
    """Decide whether any input meets `unwanted`, within `timeout` seconds if that is given.

    A path names a VNN-LIB file. Without `attack`, only the points that branch and bound meets
    are tried as witnesses. Several networks have their inputs laid end to end, and their outputs.

    `arithmetic` is "real" or "float32". By default it is real, unless the file declares float32.
    """
    network = as_parts(network)
    if not isinstance(unwanted, Property):
        unwanted = load_property(os.fspath(unwanted))
    options = Options(precision=precision, threads=threads, max_memory=max_memory)
    return decide(network, unwanted, Budget.of(timeout), attack, options, arithmetic)


@standard_arithmetic
def decide(
    network: Network | Sequence[Network],
    unwanted: Property,
    budget: Budget,
    attack: bool,
    options: Options,
    arithmetic: str | None = None,
) -> Verdict:
    """As `verify`, with a budget that may have begun earlier. `timeout` means that it ran out."""
    began, parts = time.monotonic(), fitting_parts(network, unwanted)
    chosen = arithmetic_of(unwanted, arithmetic)
    parts = [executed(part, chosen) for part in parts]
    computation = Computation.of({**options, "device": "cpu"})
    tasks = Division.of(parts, unwanted.compact_cases, computation, budget).tasks()
    found = solve(tasks, computation, budget, attack)
    if unwanted.is_float32 and found.witness and not all(map(_is_single, found.witness.inputs)):
        found = replace(found, status="unknown", witness=None)  # An equality asked for others.
    return Verdict(found.status, found.witness, time.monotonic() - began, found.domains, chosen)


def arithmetic_of(unwanted: Property, asked: str | None) -> Arithmetic:
    if asked is None:
        return "float32" if unwanted.is_float32 else "real"
    chosen = checks.choice("arithmetic", asked, ARITHMETICS)
    if chosen == "real" and unwanted.is_float32:
        raise InputError("the property declares float32, so real arithmetic cannot decide it")
    return chosen


def _is_single(number: Fraction) -> bool:
    return nearest_single(number) == number
