"""`certify --proof`: refuses what no proof covers before the work, and writes one after it."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from newise.certificates.writing import NoProofError, Writer, check_arithmetic, check_count
from newise.cli.flags.computation import proof_options
from newise.decimals import DOWN, to_text
from newise.errors import InputError
from newise.results import Result
from newise.runs.run import Run

_NOT_COVERED = ("within", "per_feature", "clip_lower", "clip_upper", "directions", "perturb")


class ProofFile:
    def __init__(self, job: Run, arguments: Namespace) -> None:
        for name in _NOT_COVERED:
            if job.keywords.get(name) is not None:
                raise InputError(f"--proof does not cover --{name.replace('_', '-')}")
        check_arithmetic(arguments.arithmetic)
        check_count(len(job.inputs), job.network)
        mean, std = (each and tuple(map(float, each)) for each in (arguments.mean, arguments.std))
        self._writer = Writer.of(arguments.model, job.network, proof_options(arguments), mean, std)
        self._path, self._inputs = arguments.proof, job.inputs
        self._certified: dict[int, Result] = {}
        self.shortfalls: list[str] = []

    def add(self, result: Result) -> None:
        known = self._certified.get(result.index)
        if result.status == "certified" and (known is None or known.radius < result.radius):
            self._certified[result.index] = result

    def write(self) -> str:
        if not self._certified:
            return f"No input is certified, so {self._path} was not written."
        try:
            radii = self._writer.write_radii(
                self._path, lambda at: self._inputs.read(at, at + 1)[0], self._certified.values()
            )
        except NoProofError as error:
            self.shortfalls = [f"{self._path} was not written: {error}"]
            return ""
        self.shortfalls = list(self._shortfalls(radii))
        note = f"{self._path} holds the proof of {len(radii):,} input{'s' * (len(radii) > 1)}"
        is_less = any(radius < self._certified[at].radius for at, radius in radii.items())
        return note + ", for some at a smaller radius" * is_less + "; `newise check` checks it."

    def _shortfalls(self, radii: dict[int, float]) -> Iterator[str]:
        """A radius that was searched for may lose a thousandth."""
        for at, result in self._certified.items():
            if at not in radii:
                yield f"{self._path} has no proof for input {at}"
            elif radii[at] < result.radius * (0.999 if result.eps is None else 1):
                yield f"{self._path} proves only {to_text(radii[at], DOWN)} for input {at}"
