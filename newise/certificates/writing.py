"""`write_proof`: stores the proof of some radii or of a property, once the checker accepts it."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import newise
from newise import checker
from newise.arithmetic import standard_arithmetic
from newise.certificates.attempts import Attempts
from newise.certificates.steps import encoded, nonlinear_nodes
from newise.checker.claims import Case, robustness
from newise.checker.files import FORMAT, MOST_BYTES, MOST_TEXT, VERSION, FilePath, content, steps_in
from newise.checker.network import Network as CheckedNetwork
from newise.checker.steps import Step, follow
from newise.checker.vnnlib import read_property
from newise.engine import Engine, printable
from newise.engine.budget import Budget
from newise.engine.claims import rival_pairs
from newise.engine.regions import Regions
from newise.engine.settings import Computation, Options, input_rows
from newise.errors import InputError
from newise.formats import load
from newise.formats.input_shapes import InputShape
from newise.formats.writing import whole_file
from newise.graph.network import Floats, Network
from newise.graph.normalization import normalized, per_channel
from newise.options import DEFAULT_EFFORT
from newise.results import Result

MOST_ELEMENTS = 2**21
"""Of all the inputs in one proof, which holds them as text."""

_SHARES = 1, 0.9991, 0.99, 0.9, 0.5  # of a radius, tried in turn
_MORE_TIME = 2  # times a result's own limit


class NoProofError(Exception):
    """No proof was found that the checker accepts, so the file was not written."""


@standard_arithmetic
def write_proof(
    path: FilePath,
    model: FilePath,
    inputs: ArrayLike | None = None,
    results: Iterable[Result] | None = None,
    *,
    property: FilePath | None = None,
    timeout: float | None = None,
    input_shape: InputShape = None,
    effort: int = DEFAULT_EFFORT,
    threads: int | None = None,
) -> dict[int, float]:
    """Store a proof of the `results` that `certify` gave for `inputs`, or of a VNN-LIB `property`.

    Gives the radius that it proves for each input's index. `effort` is the one that `certify` had.
    `timeout` limits branch and bound for each of a property's boxes.
    """
    if (inputs is None, results is None) != (property is not None,) * 2:
        raise InputError("give either inputs and their results, or a property")
    network, options = load(model, input_shape=input_shape), Options(effort=effort, threads=threads)
    if property is not None:
        Writer.of(model, network, options).write_property(path, property, timeout)
        return {}
    assert inputs is not None and results is not None
    rows, results = input_rows(network, inputs), list(results)
    if any(each.index >= len(rows) for each in results):
        raise InputError("the results are of more inputs than were given")
    if len({(each.mean, each.std) for each in results}) != 1:
        raise InputError("there must be results, and all with the same mean and std")
    writer = Writer.of(model, network, options, results[0].mean, results[0].std)
    return writer.write_radii(path, rows.__getitem__, results)


@dataclass(frozen=True, eq=False)
class Writer:
    """Making one refuses a model that the checker does not cover."""

    header: dict[str, Any]
    checked: CheckedNetwork
    engine: Engine

    @staticmethod
    def of(
        model: FilePath,
        network: Network,
        options: Options,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> Writer:
        if network.tensors is None:
            raise InputError("a proof can be written only for an ONNX model")
        with _refusals(model):
            file, shape = content(model, MOST_BYTES), network.input_shape
            header = {
                "format": FORMAT,
                "version": VERSION,
                "written_by": f"newise {newise.__version__}",
                "model_sha256": hashlib.sha256(file).hexdigest(),
                "input_shape": next(iter(network.tensors[0].values())),
                "mean": mean and per_channel("mean", mean, shape).tolist(),
                "std": std and per_channel("std", std, shape).tolist(),
            }
            checked = checker.network_of(file, header)
        sizes = [network.nodes[at].size for at in nonlinear_nodes(network)]
        if sizes != [len(layer.windows) for layer in checked.neurons]:
            raise InputError(f"no proof can be written for {model}: import merges its activations")
        if mean or std:
            network = normalized(network, mean or (0.0,), std or (1.0,))
        return Writer(header, checked, Computation.of({**options, "device": "cpu"}).engine(network))

    def cases_of(self, property: FilePath) -> tuple[bytes, list[Case]]:
        with _refusals(property):
            text = content(property, MOST_TEXT)
            return text, read_property(text.decode("utf-8-sig"), self.checked)

    @standard_arithmetic
    def write_property(self, path: FilePath, property: FilePath, timeout: float | None) -> None:
        text, cases = self.cases_of(property)
        with _archive(path) as archive:
            for at, case in enumerate(cases):
                if (steps := self._box(case, timeout)) is None:
                    raise NoProofError("no proof was found that the checker accepts")
                archive.writestr(f"steps/{at}", steps)
            archive.writestr("property.vnnlib", text)
            archive.writestr("proof.json", json.dumps(self.header | {"claims": None}))

    @standard_arithmetic
    def write_radii(
        self, path: FilePath, input_at: Callable[[int], Floats], results: Iterable[Result]
    ) -> dict[int, float]:
        """Of each certified input's largest radius. An input that has no proof is left out."""
        ranked = sorted(
            (r for r in results if r.status == "certified"), key=lambda r: (r.index, r.radius)
        )
        best, claims = {each.index: each for each in ranked}, list[dict[str, Any]]()
        check_count(len(best), self.engine.network)
        for each in best.values():
            check_arithmetic(each.arithmetic)
        if not all(each.is_plain for each in best.values()):
            raise InputError("a proof covers only classes, in a ball that only clip limits")
        with _archive(path) as archive:
            for index, result in best.items():
                if found := self._radius(input_at(index), result):
                    archive.writestr(f"steps/{len(claims)}", found[1])
                    claims.append(found[0])
            if not claims:
                raise NoProofError("no proof was found that the checker accepts")
            archive.writestr("proof.json", json.dumps(self.header | {"claims": claims}))
        return {claim["index"]: claim["radius"] for claim in claims}

    def _radius(self, centre: Floats, result: Result) -> tuple[dict[str, Any], bytes] | None:
        claim = {n: getattr(result, n) for n in ("index", "label", "target", "threshold", "norm")}
        claim["clip"] = result.clip and [
            end if np.isfinite(end) else str(end) for end in result.clip
        ]
        claim["centre"] = np.asarray(centre, np.float64).ravel().tolist()
        pairs, outputs = None, self.engine.network.output_size
        if outputs > 1:
            target = None if result.target is None else np.array([result.target])
            pairs = rival_pairs(np.array([result.label]), target, outputs)
        for share in _SHARES:
            claim["radius"] = result.radius if share == 1 else printable(share * result.radius)
            with _refusals(f"input {result.index}"):
                case, _ = robustness(claim, self.checked)
            ball = Regions.balls(case.centre[np.newaxis], case.radius, result.norm, result.clip)
            attempts = Attempts.of(self.engine, case, ball, pairs)
            steps = self._accepted(case, attempts.by_lines())
            if result.method == "quadratic":
                steps = steps or self._accepted(case, attempts.by_quadratic_passes())
            if result.timeout is not None:
                budget = Budget.of(_MORE_TIME * result.timeout)
                steps = steps or self._accepted(case, attempts.by_branching(budget))
            if steps:
                return claim, steps
        return None

    def _box(self, case: Case, timeout: float | None) -> bytes | None:
        if (case.lower > case.upper).any():
            return self._accepted(case, [[("end", [])]])
        attempts = Attempts.of(
            self.engine, case, Regions.boxes(*np.array([[case.lower], [case.upper]]))
        )
        steps = self._accepted(case, attempts.by_lines())
        return steps or self._accepted(case, attempts.by_branching(Budget.of(timeout)))

    def _accepted(self, case: Case, candidates: Iterable[list[Step]]) -> bytes | None:
        """The first that the checker accepts, which it does not past any of its limits."""
        for steps in candidates:
            with suppress(checker.RejectedError, checker.BadFileError):
                if len(stored := b"".join(encoded(steps))) <= MOST_BYTES:
                    follow(self.checked, case, steps_in(io.BytesIO(stored)))
                    return stored
        return None


def check_arithmetic(arithmetic: str) -> None:
    if arithmetic != "real":
        raise InputError(f"a stored proof covers only real arithmetic, and not {arithmetic}")


def check_count(inputs: int, network: Network) -> None:
    if inputs > (most := max(MOST_ELEMENTS // network.nodes[0].size, 1)):
        raise InputError(f"one proof holds at most {most:,} inputs of this model, not {inputs:,}")


@contextmanager
def _archive(path: FilePath) -> Iterator[zipfile.ZipFile]:
    with whole_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        yield archive


@contextmanager
def _refusals(subject: FilePath) -> Iterator[None]:
    try:
        with checker.reading():
            yield
    except checker.BadFileError as error:
        raise InputError(f"no proof can be written for {subject}: {error}") from None
