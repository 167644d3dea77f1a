"""`certify`: from a network and inputs to results, a chunk of inputs at a time."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.engine import Engine, checks
from newise.engine.arithmetic import standard_arithmetic
from newise.engine.budget import Budget, OutOfTimeError
from newise.engine.claims import Claims, rival_pairs
from newise.engine.labels import given_labels
from newise.engine.perturbation import stated_region
from newise.engine.regions import Regions
from newise.engine.settings import Options, Settings, input_rows
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Network
from newise.graph.threshold import Threshold, exact_threshold, two_classes
from newise.options import Method
from newise.proofs.bracket import Bracket
from newise.proofs.counterexamples import Counterexample, nearest_counterexamples
from newise.proofs.methods import leads_at
from newise.proofs.radius import largest_radii, prove, radius_caps
from newise.results import Result, Status

if TYPE_CHECKING:
    from typing_extensions import Unpack


@standard_arithmetic
def certify(
    network: Network,
    inputs: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target: ArrayLike | None = None,
    eps: checks.Reals | None = None,
    attack: bool = False,
    threshold: Threshold | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Prove the largest radius within which each input keeps its label, or decide `eps`.

    `inputs` is one input or many. `labels` (by default the predicted classes), `target` (by
    default every other class) and `eps` are one value, or one for each input. `attack` also
    searches for the nearest counterexample. With a list as `method`, each input has a result for
    each of them, in that order.

    `timeout` limits each input to that many seconds, and gives the best that was proved by then.
    Time that `optimized` leaves goes to the attack, which it implies, to quadratic bounds and to
    branch and bound.

    A model with one output has class 1 above `threshold`, which is 0.5 by default after a sigmoid.
    A float stands for its own exact value; a Fraction or Decimal states any other.
    """
    return list(
        iter_certify(
            network,
            inputs,
            labels=labels,
            target=target,
            eps=eps,
            attack=attack,
            threshold=threshold,
            timeout=timeout,
            **options,
        )
    )


@standard_arithmetic
def iter_certify(
    network: Network,
    inputs: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target: ArrayLike | None = None,
    eps: checks.Reals | None = None,
    attack: bool = False,
    threshold: Threshold | None = None,
    timeout: float | None = None,
    first_index: int = 0,
    **options: Unpack[Options],
) -> Iterator[Result]:
    """As `certify`, giving results in order as they are found. Bad input is refused at once.

    `first_index` numbers the first input, for a data set that is taken in parts.
    """
    rows, labels = input_rows(network, inputs), given_labels(inputs, labels)
    level = exact_threshold(network, threshold)
    if level is not None:
        network = two_classes(network, level)
    count, outputs = len(rows), network.output_size
    job = _Job(
        Settings.of(network, rows, options),
        rows,
        None if labels is None else checks.classes("a label", labels, count, outputs),
        None if target is None else checks.classes("a target", target, count, outputs),
        None if eps is None else checks.radii(eps, count),
        attack or timeout is not None,
        None if timeout is None else checks.seconds("timeout", timeout),
        None if level is None else float(level),
        first_index,
    )
    if any(stated_region(options).values()):
        raise InputError("only bounds takes this kind of region")
    if timeout is not None and job.continued is None:
        raise InputError(
            "a timeout continues the method optimized or quadratic, so one must be among them"
        )
    job.refuse_own_targets()
    return job.results()


class _Outcome(NamedTuple):
    status: Status
    radius: float = 0.0
    capped: bool = False


class _Proofs(NamedTuple):
    """One method's work on the correctly classified inputs of a chunk."""

    outcomes: list[_Outcome]
    seconds: float
    cut_short: bool


@dataclass(frozen=True, eq=False)
class _Job:
    settings: Settings
    inputs: NDArray[Any]
    labels: Indices | None
    targets: Indices | None
    eps: Floats | None
    attack: bool
    timeout: float | None
    threshold: float | None
    first_index: int

    @property
    def continued(self) -> Method | None:
        """The method that gets an input's spare time."""
        tightest: tuple[Method, ...] = () if self.timeout is None else ("quadratic", "optimized")
        return next((each for each in tightest if each in self.settings.methods), None)

    def refuse_own_targets(self) -> None:
        if self.targets is None:
            return
        for chunk in self._chunks():
            labels = self._outputs(chunk).argmax(1) if self.labels is None else self.labels[chunk]
            for row in np.flatnonzero(labels == self.targets[chunk]):
                index = self.first_index + chunk.start + row
                raise InputError(
                    f"the target {labels[row]} is the label of input {index}; "
                    "it must be another class"
                )

    def results(self) -> Iterator[Result]:
        if self.timeout is not None:  # Loading SciPy would use up a short limit on the first input.
            import_module("newise.proofs.quadratic")
        one_by_one = (slice(at, at + 1) for at in range(len(self.inputs)))
        # Neither gains from a batch, and each input takes seconds that Ctrl-C should not lose.
        is_slow = self.timeout is not None or "quadratic" in self.settings.methods
        for chunk in one_by_one if is_slow else self._chunks():
            yield from self._certify(chunk)

    def _chunks(self) -> Iterator[slice]:
        """Chunks grow while they are quick, so that results stream."""
        engine = self.settings.engine
        neurons = sum(node.size for node in engine.network.nodes)
        most = engine.batch_elements // neurons
        start, size = 0, max(engine.threads, most if engine.on_gpu else min(32, most))
        while start < len(self.inputs):
            began = time.monotonic()
            yield slice(start, start + size)
            start += size
            if time.monotonic() - began < 0.25 and size < most:
                size *= 2

    def _outputs(self, chunk: slice) -> Floats:
        """The float64 centres that the proofs are built on, so that both agree in a near tie."""
        points = Regions.balls(self.inputs[chunk], 0.0, "inf", None)
        return self.settings.engine.bound(points, "ibp").outputs

    def _certify(self, chunk: slice) -> list[Result]:
        began, settings, engine = time.monotonic(), self.settings, self.settings.engine
        outputs = self._outputs(chunk)
        predicted = outputs.argmax(axis=1)
        labels = predicted if self.labels is None else self.labels[chunk]
        targets = None if self.targets is None else self.targets[chunk]
        eps = np.zeros(len(labels)) if self.eps is None else self.eps[chunk]
        regions = Regions.balls(self.inputs[chunk], eps, settings.norm, settings.clip)
        claims = Claims(regions, rival_pairs(labels, targets, engine.network.output_size))
        if self.timeout is not None:
            engine = engine.within(Budget(began + self.timeout))
        refuted = _wrong_predictions(engine, regions, labels, predicted)
        correct = np.flatnonzero(labels == predicted)
        proofs = self._proofs(engine, claims.select(correct))
        attacks: list[Counterexample | None] = [None] * len(labels)
        if self.attack:  # After the proofs, so that under a timeout it takes no time from them.
            with suppress(OutOfTimeError):
                attacks = nearest_counterexamples(engine, claims, outputs)
        own_seconds = sum(proofs[method].seconds for method in settings.methods)
        shared_seconds = time.monotonic() - began - own_seconds

        results = []
        for method in settings.methods:
            began, proof, nearest = time.monotonic(), proofs[method], attacks
            outcomes = refuted | dict(zip(correct.tolist(), proof.outcomes, strict=True))
            if method == self.continued and len(correct):
                outcomes[0], found = self._spend_rest(engine, claims, _best(proofs), attacks[0])
                nearest = [found]
            timeout = self.timeout if method == self.continued or proof.cut_short else None
            seconds = (shared_seconds + proof.seconds + time.monotonic() - began) / len(labels)
            for row, found in enumerate(nearest):
                result = Result(
                    index=self.first_index + chunk.start + row,
                    label=int(labels[row]),
                    predicted=int(predicted[row]),
                    method=method,
                    norm=settings.norm,
                    seconds=seconds,
                    eps=None if self.eps is None else float(eps[row]),
                    target=None if targets is None else int(targets[row]),
                    clip=settings.clip,
                    mean=settings.mean,
                    std=settings.std,
                    precision=settings.precision,
                    threshold=self.threshold,
                    timeout=timeout,
                    **outcomes[row]._asdict(),
                )
                results.append(result if found is None else self._bracketed(result, found))
        return sorted(results, key=lambda result: result.index)

    def _proofs(self, engine: Engine, claims: Claims) -> dict[Method, _Proofs]:
        methods: Iterable[Method] = self.settings.methods
        if self.timeout is not None:
            # The quickest comes first, so that there is something to report at the deadline.
            turns: tuple[Method, ...] = ("ibp", *methods)
            methods = sorted(dict.fromkeys(turns), key=lambda method: method == self.continued)
        proofs: dict[Method, _Proofs] = {}
        for method in methods:
            began = time.monotonic()
            if method != self.continued:
                outcomes = self._outcomes(engine, claims, method)
            elif self._is_decided(proofs) or "optimized" in proofs:
                outcomes = [_best(proofs)] if len(claims) else []
            else:
                outcomes = self._outcomes(engine, claims, "optimized")
            proofs[method] = _Proofs(
                outcomes, time.monotonic() - began, not engine.budget.seconds_left
            )
        return proofs

    def _is_decided(self, proofs: dict[Method, _Proofs]) -> bool:
        """Whether the one input under a timeout needs no more of its time."""
        found = (outcome.status for proof in proofs.values() for outcome in proof.outcomes)
        return self.timeout is not None and self.eps is not None and "certified" in found

    def _outcomes(self, engine: Engine, claims: Claims, method: Method) -> list[_Outcome]:
        if self.eps is not None:
            proved = prove(engine, claims, method)
            return [
                _Outcome("certified", float(radius)) if passed else _Outcome("unknown")
                for passed, radius in zip(proved, claims.regions.radii, strict=True)
            ]
        return [
            _Outcome("unknown")
            if search.proved is None
            else _Outcome("certified", search.proved, search.proved == search.cap)
            for search in largest_radii(engine, claims, method)
        ]

    def _spend_rest(
        self, engine: Engine, claim: Claims, known: _Outcome, found: Counterexample | None
    ) -> tuple[_Outcome, Counterexample | None]:
        budget, regions = engine.budget, claim.regions.on_host()
        proved = known.radius if known.status == "certified" else None
        bracket, cap = Bracket(Claims(regions, claim.pairs), proved, found), radius_caps(regions)[0]
        with suppress(OutOfTimeError):
            budget.check()
            if self.eps is None:
                bracket.raise_radius(engine.on_cpu(), float(cap))
            elif proved is None and regions.radii[0] < bracket.broken:
                bracket.decide(engine.on_cpu(), float(regions.radii[0]))
        if bracket.proved is not None:
            capped = self.eps is None and bool(bracket.proved == cap)
            known = _Outcome("certified", bracket.proved, capped)
        return known, bracket.counterexample

    def _bracketed(self, result: Result, found: Counterexample) -> Result:
        within = result.eps is not None and found.radius <= result.eps
        return replace(
            result,
            status="falsified" if within and result.status == "unknown" else result.status,
            attack_radius=found.radius,
            attack_class=found.rival,
            counterexample=found.point.reshape(self.settings.engine.network.input_shape),
        )


def _wrong_predictions(
    engine: Engine, regions: Regions, labels: Indices, predicted: Indices
) -> dict[int, _Outcome]:
    rows = np.flatnonzero(labels != predicted)
    upsets = rival_pairs(predicted[rows], labels[rows], engine.network.output_size)
    leads = np.zeros(len(rows))
    with suppress(OutOfTimeError):
        leads = leads_at(engine, regions.centres[rows], upsets)[:, 0]
    # Without a proved lead, there is a tie, rounding decided the prediction, or the time ran out.
    return {
        row: _Outcome("misclassified" if lead > 0 else "unknown")
        for row, lead in zip(rows.tolist(), leads, strict=True)
    }


def _best(proofs: dict[Method, _Proofs]) -> _Outcome:
    """For one input. Every method backs `optimized`, also where it had no time to consult them."""
    outcomes = (proof.outcomes[0] for proof in proofs.values())
    return max(outcomes, key=lambda outcome: (outcome.status == "certified", outcome.radius))
