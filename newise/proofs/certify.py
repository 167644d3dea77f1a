"""`certify`: from a network and inputs to results, a chunk of inputs at a time."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.arithmetic import standard_arithmetic
from newise.decimals import DOWN
from newise.engine import Engine, checks
from newise.engine.budget import UNLIMITED, Budget, OutOfTimeError
from newise.engine.claims import Claims, rival_pairs
from newise.engine.gpu import on_host
from newise.engine.labels import given_labels
from newise.engine.perturbation import stated, stated_region
from newise.engine.regions import Regions
from newise.engine.settings import Options, Settings, in_arithmetic, input_rows
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Network
from newise.graph.noise import keeping_order
from newise.graph.threshold import Threshold, exact_threshold, two_classes
from newise.graph.tolerance import output_of_class
from newise.proofs.answers import Answer, Inquiry, Outcome
from newise.proofs.methods import leads_at
from newise.proofs.patches import PatchSearch
from newise.proofs.views import Patches, View, views
from newise.proofs.within import as_classes, checked_tolerances
from newise.results import Result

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
    within: checks.Reals | None = None,
    arithmetic: str = "real",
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

    With `within`, one value or one for each output, there are no classes. The claim is instead that
    each output stays within that much of its value at the input.

    With `arithmetic="float32"` the claim is about every float32 execution of an ONNX model.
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
            within=within,
            arithmetic=arithmetic,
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
    within: checks.Reals | None = None,
    arithmetic: str = "real",
    first_index: int = 0,
    **options: Unpack[Options],
) -> Iterator[Result]:
    """As `certify`, giving results in order as they are found. Bad input is refused at once.

    `first_index` numbers the first input, for a data set that is taken in parts.
    """
    rows, level, tolerances = input_rows(network, inputs), None, None
    original, network = network, in_arithmetic(network, arithmetic)
    if target is not None:
        network = keeping_order(network)
    if within is not None:
        if not (labels is None and target is None and threshold is None):
            raise InputError("within is about values, so it takes no label, target or threshold")
        tolerances = checked_tolerances(within, network)
    else:
        labels, level = given_labels(inputs, labels), exact_threshold(original, threshold)
        network = network if level is None else two_classes(network, level)
    count, outputs = len(rows), network.output_size
    settings, terms = Settings.of(network, rows, options), stated_region(options)
    terms["within"] = stated(within, DOWN)
    inquiry = Inquiry(
        settings.methods,
        searches=eps is None,
        attack=attack or timeout is not None,
        timeout=None if timeout is None else checks.seconds("timeout", timeout),
        is_mapped=settings.perturbation.is_mapped,
        samples=any(terms.values()),
    )
    job = _Job(
        settings,
        inquiry,
        rows,
        None if labels is None else checks.classes("a label", labels, count, outputs),
        None if target is None else checks.classes("a target", target, count, outputs),
        settings.perturbation.radii(eps, rows.shape),
        tolerances,
        None if settings.perturbation.patch is None else Patches.of(settings),
        terms | {"threshold": None if level is None else float(level)},
        first_index,
    )
    if timeout is not None and inquiry.continued is None:
        raise InputError(
            "a timeout continues the method optimized or quadratic, so one must be among them"
        )
    job.refuse_own_targets()
    return job.results()


@dataclass(frozen=True, eq=False)
class _Job:
    settings: Settings
    inquiry: Inquiry
    inputs: NDArray[Any]
    labels: Indices | None
    targets: Indices | None
    eps: Floats | None
    tolerances: Floats | None
    patches: Patches | None
    terms: dict[str, Any]
    """Fields that every result has."""
    first_index: int

    def refuse_own_targets(self) -> None:
        if self.targets is None:
            return
        for chunk in self._chunks():
            if self.labels is None:
                labels = _outputs(self.settings.engine, self.inputs[chunk]).argmax(axis=1)
            else:
                labels = self.labels[chunk]
            for row in np.flatnonzero(labels == self.targets[chunk]):
                index = self.first_index + chunk.start + row
                raise InputError(
                    f"the target {labels[row]} is the label of input {index}; "
                    "it must be another class"
                )

    def results(self) -> Iterator[Result]:
        inquiry = self.inquiry
        if inquiry.timeout is not None:  # Loading SciPy would use up a short limit.
            import_module("newise.proofs.quadratic")
        one_by_one = (slice(at, at + 1) for at in range(len(self.inputs)))
        # None gains from a batch, and each input takes seconds that Ctrl-C should not lose.
        is_slow = inquiry.timeout is not None or "quadratic" in inquiry.methods or self.patches
        has_own_network = inquiry.is_mapped or self.tolerances is not None
        for chunk in one_by_one if is_slow or has_own_network else self._chunks():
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

    def _certify(self, chunk: slice) -> list[Result]:
        began, settings, inputs = time.monotonic(), self.settings, self.inputs[chunk]
        timeout = self.inquiry.timeout
        budget = UNLIMITED if timeout is None else Budget(began + timeout)
        if self.tolerances is not None:
            settings = as_classes(settings, _first(inputs), self.tolerances)
        outputs = _outputs(settings.engine, inputs)
        predicted = outputs.argmax(axis=1) if self.tolerances is None else np.zeros(1, np.int64)
        labels = predicted if self.labels is None else self.labels[chunk]
        targets = None if self.targets is None else self.targets[chunk]
        eps = None if self.eps is None else self.eps[chunk]
        pairs = rival_pairs(labels, targets, outputs.shape[1])
        refuted = _wrong_predictions(settings.engine.within(budget), inputs, labels, predicted)

        answers: Iterable[Answer]
        if self.patches is None:
            [view] = views(settings, inputs, eps, len(inputs))
            engine, claims = view.engine.within(budget), Claims(view.regions, pairs)
            answers = self.inquiry.of_balls(engine, claims, outputs, refuted, began)
        else:
            view, engine = None, settings.engine.within(budget)
            search = PatchSearch(engine, self.patches, _first(inputs), pairs)
            answers = self.inquiry.of_patch(search, refuted.get(0), began)

        def of_row(classes: Indices | None, row: int) -> Any:
            return None if classes is None or self.tolerances is not None else int(classes[row])

        results = [
            Result(
                index=self.first_index + chunk.start + answer.row,
                label=of_row(labels, answer.row),
                predicted=of_row(predicted, answer.row),
                target=of_row(targets, answer.row),
                eps=None if eps is None else float(eps[answer.row]),
                method=answer.method,
                seconds=answer.seconds,
                timeout=answer.timeout,
                position=answer.position,
                norm=settings.norm,
                clip=settings.clip,
                mean=settings.mean,
                std=settings.std,
                precision=settings.precision,
                arithmetic="float32" if settings.engine.network.rounds else "real",
                status=answer.outcome.status,
                radius=answer.outcome.radius,
                capped=answer.outcome.capped,
                **self._attack_fields(answer, view),
                **self.terms,
            )
            for answer in answers
        ]
        return sorted(results, key=lambda result: result.index)

    def _attack_fields(self, answer: Answer, view: View | None) -> dict[str, Any]:
        """A patch has no view, and no radius."""
        if (found := answer.counterexample) is None:
            return {}
        point = found.point if view is None else view.model_input(found.point)
        fields = {
            "counterexample": point.reshape(self.settings.engine.network.input_shape),
            "attack_radius": None if view is None else found.radius,
        }
        if self.tolerances is None:
            return fields | {"attack_class": found.rival}
        return fields | {"attack_output": int(output_of_class(self.tolerances)[found.rival])}


def _first(inputs: NDArray[Any]) -> Floats:
    return np.asarray(on_host(inputs)[0], np.float64)


def _outputs(engine: Engine, inputs: NDArray[Any]) -> Floats:
    """The float64 centres that the proofs are built on, so that both agree in a near tie."""
    return engine.bound(Regions.balls(inputs, 0.0, "inf", None), "ibp").outputs


def _wrong_predictions(
    engine: Engine, inputs: NDArray[Any], labels: Indices, predicted: Indices
) -> dict[int, Outcome]:
    rows = np.flatnonzero(labels != predicted)
    if not len(rows):
        return {}
    upsets = rival_pairs(predicted[rows], labels[rows], engine.network.output_size)
    leads = np.zeros(len(rows))
    with suppress(OutOfTimeError):
        leads = leads_at(engine, inputs[rows].astype(np.float64), upsets)[:, 0]
    # Without a proved lead, there is a tie, rounding decided the prediction, or the time ran out.
    return {
        row: Outcome("misclassified" if lead > 0 else "unknown")
        for row, lead in zip(rows.tolist(), leads, strict=True)
    }
