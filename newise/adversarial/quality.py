"""How well altered inputs fool a classifier, and how visible and how durable the changes are."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.adversarial.images import ImageForm, Pixels, to_picture
from newise.adversarial.subject import Subject, softmax
from newise.arithmetic import standard_arithmetic
from newise.engine import checks
from newise.engine.classifier import ClassifierOptions
from newise.engine.settings import input_rows
from newise.errors import InputError
from newise.graph.network import Floats, Indices, Network
from newise.options import PRESETS

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Quality:
    """`mr` is the share misclassified. The metrics after it average over those inputs.

    None is undefined. docs/guide/adversarial.md defines each metric.
    """

    count: int
    misclassified: int
    already_misclassified: int
    """Originals that were wrong before any change."""
    largest_change: float
    mr: float
    acac: float | None = None
    actc: float | None = None
    ald_0: float | None = None
    ald_2: float | None = None
    ald_inf: float | None = None
    ass: float | None = None
    psd: float | None = None
    nte: float | None = None
    rgb: float | None = None
    ric: float | None = None


@standard_arithmetic
def attack_quality(
    network: Network,
    originals: ArrayLike,
    altered: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    clip: Sequence[float] | None,
    preset: str = "standard",
    model_layout: str | None = None,
    **options: Unpack[ClassifierOptions],
) -> Quality:
    """Score one altered input for each original. `labels` default to the originals' predictions.

    `clip` gives the values of black and white. Without it the image metrics are None.
    """
    study = checks.choice("preset", preset, PRESETS) == "covtesting"
    model = Subject(network, originals, labels, clip, options)
    rows = checks.numeric("altered", input_rows(network, altered, "the altered input"))
    if len(rows) != len(model.rows):
        raise InputError(f"there are {len(rows)} altered inputs for {len(model.rows)} originals")
    form = ImageForm.of(network.input_shape, model.clip, model_layout)

    values: dict[str, list[NDArray[Any]]] = defaultdict(list)
    misclassified, largest = 0, 0.0
    for block in model.blocks():
        before, after = model.rows[block].astype(np.float64), rows[block].astype(np.float64)
        logits, largest = model.logits(after), max(largest, float(np.abs(after - before).max()))
        wrong = logits.argmax(axis=1) != model.labels[block]
        if not wrong.any():
            continue
        misclassified += int(wrong.sum())
        before, after, truth = before[wrong], after[wrong], model.labels[block][wrong]
        found = _confidences(logits[wrong], truth, study) | _distortions(before, after, study)
        if form is not None:
            found |= _visibility(form, before, after, study)
            found |= _durability(model, form, after, truth, study)
        for name, each in found.items():
            values[name].append(each)
    already = int((model.predict(model.rows) != model.labels).sum())
    means = {name: _mean(np.concatenate(parts)) for name, parts in values.items()}
    return Quality(len(rows), misclassified, already, largest, misclassified / len(rows), **means)


def _mean(values: NDArray[Any]) -> float | None:
    """Leaves out the ratios whose denominator is zero."""
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else None


def _confidences(logits: Floats, labels: Indices, study: bool) -> dict[str, NDArray[Any]]:
    shares = softmax(softmax(logits)) if study else softmax(logits)
    second, first = np.sort(shares, axis=1)[:, -2:].T
    return {"acac": first, "actc": shares[np.arange(len(shares)), labels], "nte": first - second}


def _distortions(before: Floats, after: Floats, study: bool) -> dict[str, NDArray[Any]]:
    found = {}
    for name, order in (("ald_0", 0), ("ald_2", 2), ("ald_inf", np.inf)):
        unit = before.shape[1] if order == 0 else 1
        size = unit if study else np.linalg.norm(before, order, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            found[name] = np.linalg.norm(after - before, order, axis=1) / size
    return found


def _visibility(
    form: ImageForm, before: Floats, after: Floats, study: bool
) -> dict[str, NDArray[Any]]:
    from skimage.metrics import structural_similarity

    similarity: Any = structural_similarity
    old, new = form.shades(before), form.shades(after)
    pairs = zip(old, new, strict=True)
    found = {"ass": np.array([similarity(x, y, data_range=1, channel_axis=2) for x, y in pairs])}
    if study:
        weights = 1 - _local_deviation(old, axes=(1, 3))
        found["ald_0"] = (form.pixels(before) != form.pixels(after)).mean(axis=(1, 2, 3))
    else:
        weights = 1 / np.maximum(_local_deviation(old, axes=(1, 2)), 1 / 255)
    return found | {"psd": (np.abs(new - old) * weights).sum(axis=(1, 2, 3))}


def _local_deviation(images: Floats, axes: tuple[int, int]) -> Floats:
    from scipy.ndimage import uniform_filter

    # SciPy's "mirror" is NumPy's "reflect": the edge is not repeated.
    mean, square = (uniform_filter(x, 3, mode="mirror", axes=axes) for x in (images, images**2))
    deviation: Floats = np.sqrt(np.maximum(square - mean**2, 0))
    return deviation


def _durability(
    model: Subject, form: ImageForm, after: Floats, labels: Indices, study: bool
) -> dict[str, NDArray[Any]]:
    pixels = form.pixels(after)
    treated = {
        "rgb": [_blurred(image) for image in pixels],
        "ric": [_compressed(image, 1 if study else 50) for image in pixels],
    }
    return {
        name: model.predict(form.points(np.reshape(images, pixels.shape))) != labels
        for name, images in treated.items()
    }


def _blurred(pixels: Pixels) -> Pixels:
    from PIL.ImageFilter import GaussianBlur

    return np.asarray(to_picture(pixels).filter(GaussianBlur(0.5)))


def _compressed(pixels: Pixels, quality: int) -> Pixels:
    from PIL import Image

    file = io.BytesIO()
    to_picture(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
