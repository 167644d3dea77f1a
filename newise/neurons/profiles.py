"""What a network's neurons do on a profile set, usually the training data."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.arithmetic import standard_arithmetic
from newise.engine import checks
from newise.errors import InputError
from newise.graph.network import Floats, Network
from newise.neurons.probes import Batch, Probe, ProbeOptions, Suite
from newise.neurons.reports import SurpriseCoverage
from newise.neurons.surprise import Buckets, Traces
from newise.options import BUCKETS, MAX_TRACES, SURPRISE_UPPER

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Profile:
    """Each layer's `low` and `high`, and the traces. What is fitted to those is kept for reuse."""

    probe: Probe
    inputs: int
    low: list[NDArray[Any]]
    high: list[NDArray[Any]]
    traces: Traces

    @property
    def network(self) -> Network:
        return self.probe.network

    @property
    def preset(self) -> str:
        return self.probe.preset

    def surprise(self, points: Suite, criterion: str) -> Floats:
        """Each point's LSA (for "lsc") or DSA (for "dsc"), or NaN where that is undefined."""
        criterion = _surprise_named(criterion)
        batches = self.probe.batches(self.probe.checked(points, "the suite"))
        return np.concatenate([self.scores(batch, criterion) for batch in batches])

    def surprise_coverage(
        self, scores: ArrayLike, criterion: str, buckets: int = BUCKETS, upper: float | None = None
    ) -> SurpriseCoverage:
        """The coverage of any selection of the scores that `surprise` gave."""
        meter = self.buckets(criterion, buckets, upper)
        meter.add(checks.numeric("scores", scores).astype(np.float64).ravel())
        return meter.result()

    def scores(self, batch: Batch, criterion: str) -> Floats:
        score = self.traces.lsa if criterion == "lsc" else self.traces.dsa
        return score(batch.traces.astype(np.float64), batch.classes)

    def buckets(self, criterion: str, count: int, upper: float | None) -> Buckets:
        criterion = _surprise_named(criterion)
        count = checks.whole_number("buckets", count, 1, 10**6)
        upper = SURPRISE_UPPER[criterion] if upper is None else upper
        if not isinstance(upper, numbers.Real) or not math.isfinite(upper):
            raise InputError(f"{criterion}'s upper end must be a finite number, not {upper!r}")
        if self.probe.covtesting:
            return Buckets(None, float(upper), count)
        lower = self.traces.least_lsa if criterion == "lsc" else 0.0
        if upper <= lower:
            raise InputError(f"{criterion}'s upper end must be above its lower end, {lower:.6g}")
        return Buckets(lower, float(upper), count)


@standard_arithmetic
def profile(
    network: Network,
    inputs: Suite,
    *,
    pooled: bool = False,
    max_traces: int = MAX_TRACES,
    **options: Unpack[ProbeOptions],
) -> Profile:
    """The neurons' ranges over all `inputs`, and the traces of a fixed sample of `max_traces`.

    With `pooled`, LSA fits one density to all classes.
    """
    probe = Probe(network, options)
    points = probe.checked(inputs, "the profile")
    kept = min(checks.whole_number("max_traces", max_traces, 1, 10**9), len(points))
    sample = np.sort(np.random.default_rng(0).choice(len(points), kept, replace=False))
    low: list[NDArray[Any]] = []
    high: list[NDArray[Any]] = []
    traces, classes, start = [], [], 0
    for batch in probe.batches(points):
        least, most = [each.least for each in batch.layers], [each.most for each in batch.layers]
        low = list(map(np.minimum, low or least, least))
        high = list(map(np.maximum, high or most, most))
        rows = sample[slice(*np.searchsorted(sample, [start, start + len(batch)]))] - start
        traces.append(batch.traces[rows].astype(np.float64))
        classes.append(batch.classes[rows])
        start += len(batch)
    sampled = Traces(np.concatenate(traces), np.concatenate(classes), bool(pooled))
    return Profile(probe, len(points), low, high, sampled)


def _surprise_named(criterion: str) -> str:
    return checks.choice("criterion", criterion, tuple(SURPRISE_UPPER))
