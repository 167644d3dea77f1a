"""What `certify` and `layer_bounds` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from newise.graph.network import Floats
from newise.options import Arithmetic, Method, Norm, Precision

Status: TypeAlias = Literal["certified", "misclassified", "falsified", "unknown"]
Stated: TypeAlias = tuple[float, ...] | str | None
"""An option's values if they are few and finite, and otherwise their shape and a digest."""


@dataclass(frozen=True)
class Result:
    """The answer for one input, with everything needed to say what was proved.

    When `status` is "certified", `label` beats `target` (every other class, if that is None) at
    every point within `radius` of the input in `norm` and inside `clip`. The radius is in the
    input's own units: `mean` and `std` apply after the perturbation. Otherwise `radius` is 0.

    With `per_feature`, `directions` or `perturb` the radius is on their variables, and a patch has
    none. With `within` the claim is that no output moves further, and there are no classes.
    """

    index: int
    label: int | None
    predicted: int | None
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
    per_feature: Stated = None
    clip_lower: Stated = None
    clip_upper: Stated = None
    directions: Stated = None
    perturb: tuple[str, ...] | None = None
    within: Stated = None
    attack_output: int | None = None
    """With `within`, an output that has moved too far at `counterexample`."""
    position: tuple[int, int] | None = None
    """The top row and left column of a patch that is falsified, or else is not proved."""
    arithmetic: Arithmetic = "real"
    """Whether the claim is about exact numbers, or about every float32 execution."""

    @property
    def is_plain(self) -> bool:
        """Whether this is about a class in a ball that only `clip` limits."""
        terms = self.per_feature, self.clip_lower, self.clip_upper, self.directions, self.perturb
        return not any((*terms, self.within))


@dataclass(frozen=True, eq=False)
class LayerBounds:
    """The proved range of one layer's elements, flattened, with one row an input."""

    name: str
    kind: str
    shape: tuple[int, ...]
    lower: Floats
    upper: Floats
