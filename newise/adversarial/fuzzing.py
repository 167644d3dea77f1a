"""Mutates images in search of misclassified ones, guided by neuron coverage."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise import neurons
from newise.adversarial.images import ImageForm
from newise.adversarial.mutations import Lineage, mutate
from newise.adversarial.subject import Subject, generator
from newise.arithmetic import standard_arithmetic
from newise.engine import checks
from newise.engine.classifier import ClassifierOptions
from newise.errors import InputError
from newise.graph.network import Indices, Network
from newise.options import PRESETS

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ROUND = 64  # Mutants between two updates of the queue.
_SELECTION_THRESHOLD = 0.75


@dataclass(frozen=True, eq=False)
class Findings:
    """Distinct misclassified mutants. Each label is its seed's, and may no longer be true."""

    inputs: NDArray[Any]
    labels: Indices
    predicted: Indices
    seed_index: Indices
    skipped_seeds: int
    """Those misclassified already, as 8-bit images."""
    iterations: int
    queued: int
    """Mutants that raised the coverage, and became parents."""
    initial_coverage: float
    coverage: float
    """Of the seeds and every mutant tried."""

    def __len__(self) -> int:
        return len(self.inputs)


@standard_arithmetic
def fuzz(
    network: Network,
    seeds: ArrayLike,
    profile: neurons.Profile | None = None,
    *,
    labels: ArrayLike | None = None,
    criterion: str = "nc",
    iterations: int = 10_000,
    clip: Sequence[float] = (0, 1),
    seed: int = 0,
    preset: str = "standard",
    model_layout: str | None = None,
    **options: Unpack[ClassifierOptions],
) -> Findings:
    """Try `iterations` mutants of the images `seeds`, whose black and white are `clip`.

    `profile` comes from `newise.profile`, and is by default that of the seeds.
    """
    fuzzer = Fuzzer(
        network,
        seeds,
        profile,
        labels=labels,
        criterion=criterion,
        clip=clip,
        seed=seed,
        preset=preset,
        model_layout=model_layout,
        **options,
    )
    fuzzer.run(iterations)
    return fuzzer.findings()


class Fuzzer:
    """As `fuzz`, for a caller who wants the findings even if `run` is interrupted."""

    def __init__(
        self,
        network: Network,
        seeds: ArrayLike,
        profile: neurons.Profile | None = None,
        *,
        labels: ArrayLike | None = None,
        criterion: str = "nc",
        clip: Sequence[float] = (0, 1),
        seed: int = 0,
        preset: str = "standard",
        model_layout: str | None = None,
        **options: Unpack[ClassifierOptions],
    ) -> None:
        self._guided = checks.choice("preset", preset, PRESETS) == "standard"
        self._random = generator(seed)
        self._model = model = Subject(network, seeds, labels, clip, options)
        self._form = ImageForm.required(network.input_shape, model.clip, model_layout)
        pixels = np.concatenate([self._form.pixels(model.rows[at]) for at in model.blocks()])
        points = self._form.points(pixels)
        usable = np.flatnonzero(model.predict(points) == model.labels)
        if not len(usable):
            raise InputError("every seed is misclassified already: check the labels and scaling")
        if profile is None:
            profile = neurons.profile(
                network, model.shaped(points), preset=preset, **model.probe_options
            )
        profile.probe.confirm(network, {"preset": preset})
        self._tracker = neurons.Tracker(profile, criterion, **model.probe_options)
        self._tracker.add(model.shaped(points))
        self._initial_coverage = self._tracker.value
        self._queue = deque(Lineage(int(at), pixels[at], pixels[at]) for at in usable)
        self._usable, self._iterations, self._queued = len(usable), 0, 0
        self._found: dict[bytes, tuple[int, int]] = {}

    def run(self, iterations: int, progress: Callable[[], None] = lambda: None) -> None:
        iterations = checks.whole_number("iterations", iterations, 1, 10**9)
        for start in range(0, iterations, _ROUND):
            children = [self._next_child() for _ in range(min(_ROUND, iterations - start))]
            self._iterations += len(children)
            if mutants := [child for child in children if child is not None]:
                self._judge(mutants)
            for _ in children:
                progress()

    def findings(self) -> Findings:
        pixels = np.frombuffer(b"".join(self._found), np.uint8).reshape(-1, *self._form.order.shape)
        origins, predicted = np.array(list(self._found.values()), np.int64).reshape(-1, 2).T
        return Findings(
            self._model.shaped(self._form.points(pixels)),
            self._model.labels[origins],
            predicted,
            origins,
            len(self._model.rows) - self._usable,
            self._iterations,
            self._queued,
            self._initial_coverage,
            self._tracker.value,
        )

    def _next_child(self) -> Lineage | None:
        """Parents take turns, so that no fertile lineage starves the others."""
        parent = self._queue[0]
        self._queue.rotate(-1)
        if self._guided:
            return parent.child(self._random)
        return Lineage(parent.seed_index, mutate(parent.pixels, self._random), parent.reference)

    def _judge(self, mutants: list[Lineage]) -> None:
        points = self._model.shaped(self._form.points(np.stack([each.pixels for each in mutants])))
        predicted = self._model.predict(points)
        wrong = predicted != self._model.labels[[each.seed_index for each in mutants]]
        for mutant, guess in compress(zip(mutants, predicted, strict=True), wrong):
            self._found.setdefault(mutant.pixels.tobytes(), (mutant.seed_index, int(guess)))
        raised = self._tracker.add(points)
        if self._guided:
            parents = list(compress(mutants, raised & ~wrong))
            self._queue.extend(parents)
            self._queued += len(parents)


def selected_mutants(
    network: Network,
    images: ArrayLike,
    *,
    clip: Sequence[float],
    seed: int = 0,
    model_layout: str | None = None,
    **options: Unpack[ClassifierOptions],
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """One unconstrained mutant of each image, in the model's units, and which CovTesting keeps.

    It keeps those that change the prediction and have a higher single-input NC(0.75).
    """
    model, random = Subject(network, images, None, clip, options), generator(seed)
    form = ImageForm.required(network.input_shape, model.clip, model_layout)
    parts = [
        form.points(np.stack([mutate(image, random) for image in form.pixels(model.rows[block])]))
        for block in model.blocks()
    ]
    mutants = np.concatenate(parts)
    selected = model.predict(mutants) != model.labels
    if selected.any():
        before, after = (
            neurons.single_input_nc(
                network,
                model.shaped(rows[selected]),
                _SELECTION_THRESHOLD,
                "covtesting",
                **model.probe_options,
            )
            for rows in (model.rows, mutants)
        )
        selected[np.flatnonzero(selected)] = after > before
    return model.shaped(mutants), selected
