"""What `newise verify` found, for people, for JSON, for VNN-COMP and for the 2.0 standard."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from newise.cli.output.text import ARITHMETIC_SENTENCES

SHOWN = 10
"""How many elements of each of a witness's tensors are printed for people."""

_MEANINGS = {
    "unsat": "The property holds: no input meets the file's assertions.",
    "sat": "The property is violated: this input meets the file's assertions.",
    "unknown": "Undecided: the search ended with neither a proof nor a witness.",
    "timeout": "Undecided: the time ran out before a proof or a witness was found.",
}
_VACUOUS = "The property holds for any network, because its assertions contradict each other."


@dataclass(frozen=True)
class Values:
    """One of a witness's tensors, in row-major order."""

    name: str
    is_output: bool
    numbers: list[Decimal]
    first_names: list[str]
    heading: str | None = None
    """The tensor's name, type and shape, in VNN-LIB 2.0."""


@dataclass(frozen=True)
class Outcome:
    """Made of built-in types, so that reporting it imports nothing heavy."""

    status: str
    domains: int | None = None
    witness: tuple[Values, ...] | None = None
    serialised: dict[str, bytes] = field(default_factory=dict)
    vacuous: bool = False
    arithmetic: str | None = None
    """None if the time ran out before the property was read, and no flag chose it."""
    warning: str | None = None


def plain_text(outcome: Outcome, seconds: float) -> str:
    meaning = _VACUOUS if outcome.vacuous else _MEANINGS[outcome.status]
    lines = [outcome.status, meaning]
    for values in outcome.witness or ():
        shown = zip(values.first_names, values.numbers, strict=False)
        lines += (f"  {name} = {_digits(number)}" for name, number in shown)
        if rest := len(values.numbers) - len(values.first_names):
            lines.append(f"  ... and {rest:,} more, which --json and --result give")
    if outcome.arithmetic is not None:
        lines.append(_arithmetic(outcome.status, outcome.arithmetic))
    domains = f"; domains bounded: {outcome.domains:,}" if outcome.domains else ""
    return "\n".join([*lines, f"Time: {seconds:.2f} s{domains}."])


def _arithmetic(status: str, arithmetic: str) -> str:
    if status == "sat":  # It rests on the witness's outputs, whatever a proof would have covered.
        return f"Arithmetic: {arithmetic}."
    return ARITHMETIC_SENTENCES[arithmetic]


def record(outcome: Outcome, seconds: float) -> dict[str, object]:
    return {
        "status": outcome.status,
        "seconds": round(seconds, 3),
        "domains": outcome.domains,
        "witness": outcome.witness and _witness_record(outcome.witness),
        "arithmetic": outcome.arithmetic,
    }


def _witness_record(witness: tuple[Values, ...]) -> dict[str, object]:
    joined: dict[str, object] = {
        key: [number for each in witness if each.is_output == is_output for number in each.numbers]
        for key, is_output in (("inputs", False), ("outputs", True))
    }
    if len(witness) > 2:
        joined["tensors"] = {each.name: each.numbers for each in witness}
    return joined


def standard_text(outcome: Outcome) -> str:
    if outcome.witness is None or outcome.serialised:
        return "timed-out" if outcome.status == "timeout" else outcome.status
    lines = [outcome.status]
    for values in outcome.witness:
        lines += [str(values.heading), *map(_digits, values.numbers)]
    return "\n".join(lines)


def competition_text(outcome: Outcome) -> str:
    if outcome.witness is None:
        return outcome.status
    if outcome.witness[0].heading is not None:
        return standard_text(Outcome(outcome.status, witness=outcome.witness))
    pairs = "\n".join(
        f"({values.name}_{at} {_digits(number)})"
        for values in outcome.witness
        for at, number in enumerate(values.numbers)
    )
    return f"{outcome.status}\n({pairs})"


def tensor_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.pb"


def _digits(number: Decimal) -> str:
    """With a point and no exponent, as VNN-LIB 2.0 writes a real number."""
    text = format(number, "f")
    return text if "." in text else f"{text}.0"
