"""What confines a search to a part of its box."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newise.graph.network import Floats, Indices


class Alternatives(NamedTuple):
    """These inputs lie between one row of `lower` and the same row of `upper`."""

    inputs: Indices
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Restrictions:
    """The points x with weights @ x ≤ bounds that meet each choice, and are whole where listed."""

    weights: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))
    bounds: Floats = field(default_factory=lambda: np.empty(0))
    choices: tuple[Alternatives, ...] = ()
    whole: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    ranges: Floats = field(default_factory=lambda: np.empty((0, 2)))
    """Proved ends of every node's elements, which exclude no point but give a search a start."""

    def __bool__(self) -> bool:
        return bool(len(self.bounds) or self.choices or len(self.whole))


FREE = Restrictions()
