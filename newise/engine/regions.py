"""The sets of inputs that a proof is about."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from newise.engine.gpu import beside, on_host
from newise.graph.network import Floats, Indices
from newise.options import Norm


@dataclass(frozen=True, eq=False)
class Regions:
    """For each row, the points within its radius of its centre and inside its limits.

    Centres and limits are [count, inputs], in NumPy or CuPy. Each centre lies inside its limits.
    """

    centres: Floats
    radii: Floats
    norm: Norm = "inf"
    limits: tuple[Floats, Floats] | None = None

    @staticmethod
    def balls(
        centres: Floats,
        radii: Floats | float,
        norm: Norm,
        clip: tuple[float, float] | tuple[Floats, Floats] | None,
    ) -> Regions:
        """Each end of `clip` is one value, or one for each element."""
        centres, limits = centres.astype(np.float64, copy=False), None
        if clip is not None:
            low, high = (np.zeros_like(centres) + beside(centres, np.asarray(end)) for end in clip)
            limits = low, high
        return Regions(centres, np.full(len(centres), radii, np.float64), norm, limits)

    @staticmethod
    def boxes(lower: Floats, upper: Floats) -> Regions:
        centres = np.clip(lower / 2 + upper / 2, lower, upper)
        return Regions(centres, np.full(len(centres), np.inf), "inf", (lower, upper))

    def __len__(self) -> int:
        return len(self.radii)

    def select(self, rows: Indices, radii: Floats | None = None) -> Regions:
        """Some of the regions, with other radii if those are given."""
        radii = self.radii[rows] if radii is None else radii
        limits = None if self.limits is None else (self.limits[0][rows], self.limits[1][rows])
        return Regions(self.centres[rows], radii, self.norm, limits)

    def covering_radii(self) -> Floats:
        """Radii at which each ball holds the whole of its limits."""
        if self.limits is None:
            return np.full(len(self), np.inf)
        farthest = np.maximum(self.centres - self.limits[0], self.limits[1] - self.centres)
        with np.errstate(over="ignore"):
            radii: Floats = np.linalg.norm(farthest, float(self.norm), axis=1)
        return on_host(radii)

    def on_host(self) -> Regions:
        limits = self.limits and (on_host(self.limits[0]), on_host(self.limits[1]))
        return Regions(on_host(self.centres), self.radii, self.norm, limits)
