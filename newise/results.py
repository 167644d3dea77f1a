"""What `certify` and `layer_bounds` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from newise.graph.network import Floats
from newise.options import Method, Norm, Precision

Status: TypeAlias = Literal["certified", "misclassified", "falsified", "unknown"]
Stated: TypeAlias = tuple[float, ...] | str | None
"""An option's values if they are few and finite, and otherwise their shape and a digest."""


@dataclass(frozen=True)
class Result:
    """The answer for one input, with everything needed to say what was proved.

    When `status` is "certified", `label` beats `target` (every other class, if that is None) at
    every point within `radius` of the input in `norm` and inside `clip`. The radius is in the
    input's own units: `mean` and `std` apply after the perturbation. Otherwise `radius` is 0.
    """

    index: int
    label: int
    predicted: int
    status: Status
    radius: float
    method: Method
    norm: Norm
    seconds: float
    """This input's share of the elapsed time."""
    eps: float | None
    """The one radius that was asked about, or None after a search."""
    capped: bool
    """The search stopped at its limit: the true radius may be larger, or infinite."""
    target: int | None
    clip: tuple[float, float] | None
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    precision: Precision
    attack_radius: float | None = None
    """The distance to `counterexample`, rounded up: the true radius is no larger."""
    attack_class: int | None = None
    """A class that beats `label` at `counterexample`."""
    threshold: float | None = None
    """For a model with one output: class 1 is above this (to the nearest double), and 0 is not."""
    name: str | None = None
    """The input's file, where the command line read it from an image."""
    timeout: float | None = None
    """The seconds that branch and bound could run until, if it followed `method`."""
    counterexample: Floats | None = field(default=None, compare=False, repr=False)
    """With `attack`, the nearest point found that breaks the claim, in the model's input shape."""


@dataclass(frozen=True, eq=False)
class LayerBounds:
    """The proved range of one layer's elements, flattened, with one row an input."""

    name: str
    kind: str
    shape: tuple[int, ...]
    lower: Floats
    upper: Floats
