"""`coverage`, `Tracker` and `single_input_nc`: three ways to drive the same meters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from newise.arithmetic import standard_arithmetic
from newise.engine import checks
from newise.errors import InputError
from newise.graph.network import Floats, Network
from newise.neurons import profiles
from newise.neurons.probes import Probe, ProbeOptions, Suite
from newise.neurons.profiles import Profile
from newise.neurons.reach import neuron_bounds
from newise.neurons.reports import Coverage
from newise.neurons.structural import scaled_rows
from newise.neurons.tally import Parameters, Tally
from newise.options import CRITERIA, DEFAULT_METHOD, PROFILED_CRITERIA


@standard_arithmetic
def coverage(
    network: Network,
    suite: Suite,
    profile: Suite | Profile | None = None,
    *,
    criteria: Sequence[str] | None = None,
    input_range: Sequence[float] | None = None,
    sizes: Iterable[int] | None = None,
    method: str = DEFAULT_METHOD,
    **options: Any,
) -> Coverage:
    """How much of the network `suite` exercises; by default, on every criterion that is possible.

    `options` are the fields of `Parameters` and the keywords of `profile`, such as `preset`. A
    `Profile` brings its own. With `input_range`, `method` proves targets unreachable. `growth`
    holds the coverage of the first so many inputs, for each of `sizes`.
    """
    stated = options.keys() & Parameters.__annotations__.keys()
    parameters = Parameters(**{name: options.pop(name) for name in stated})
    names = _criteria(criteria, profile is not None)
    probe, profiled = _probe(network, profile, options)
    points = probe.checked(suite, "the suite")
    stops = {
        checks.whole_number("each size", size, 1, len(points))
        for size in (() if sizes is None else sizes)
    }
    box = _box(input_range)
    tally, growth = Tally(probe, profiled, names, parameters), {}
    if box is not None:
        tally.exclude(neuron_bounds(probe, box, method))
    for batch in probe.batches(points, box):
        first = tally.inputs
        cuts = sorted(stop - first for stop in stops if first < stop < first + len(batch))
        for start, stop in zip([0, *cuts], [*cuts, len(batch)], strict=True):
            tally.add(batch.part(start, stop) if cuts else batch)
            if tally.inputs in stops:
                growth[tally.inputs] = tally.report()
    return replace(tally.report(), growth=growth)


class Tracker:
    """The cumulative coverage of one criterion, as a fuzzer needs it.

    A network will do for `profile` if the criterion needs none. NC is at the one `threshold`, and
    `options` are as for `coverage`.
    """

    @standard_arithmetic
    def __init__(
        self, profile: Profile | Network, criterion: str, threshold: float = 0.75, **options: Any
    ) -> None:
        stated = options.keys() & Parameters.__annotations__.keys()
        parameters = Parameters([threshold], **{name: options.pop(name) for name in stated})
        given = profile if isinstance(profile, Profile) else None
        network = profile.network if isinstance(profile, Profile) else profile
        self._probe, _ = _probe(network, given, options)
        (self.criterion,) = _criteria([criterion], given is not None)
        self._tally = Tally(self._probe, given, (self.criterion,), parameters)
        self._covered = 0

    @standard_arithmetic
    def add(self, points: Suite) -> NDArray[np.bool_]:
        """Counts the points in order, and says of each whether it raised the coverage."""
        counts = [self._covered]
        for batch in self._probe.batches(self._probe.checked(points, "the points")):
            for row in range(len(batch)):
                self._tally.add(batch.part(row, row + 1))
                self._covered = self._tally.covered()
                counts.append(self._covered)
        return np.diff(counts) > 0

    @property
    def value(self) -> float:
        """A share from 0 to 1, or TKNP's count."""
        return next(iter(self._tally.report().shares.values()), self._covered)


@standard_arithmetic
def single_input_nc(
    network: Network,
    points: Suite,
    threshold: float = 0.75,
    preset: str = "standard",
    **options: Any,
) -> Floats:
    """For each point, the NC of a suite that holds it alone."""
    probe, _ = _probe(network, None, {"preset": preset, **options})
    level = np.array(Parameters([threshold]).thresholds)
    active = [
        sum((scaled_rows(values.array) > level).sum(axis=1) for values in batch.layers)
        for batch in probe.batches(probe.checked(points, "the points"))
    ]
    return np.asarray(np.hstack(active) / sum(layer.neurons for layer in probe.layers))


def _criteria(names: Sequence[str] | None, profiled: bool) -> tuple[str, ...]:
    if names is None:
        return tuple(name for name in CRITERIA if profiled or name not in PROFILED_CRITERIA)
    several = [names] if isinstance(names, str) else names
    chosen = {checks.choice("each criterion", name, CRITERIA) for name in several}
    if not chosen:
        raise InputError("name at least one criterion")
    if not profiled and (needy := sorted(chosen.intersection(PROFILED_CRITERIA))):
        raise InputError(f"{needy[0]} needs a profile: usually the training inputs")
    return tuple(name for name in CRITERIA if name in chosen)


def _probe(
    network: Network, profile: Suite | Profile | None, options: dict[str, Any]
) -> tuple[Probe, Profile | None]:
    if profile is not None and not isinstance(profile, Profile):
        made = profiles.profile(network, profile, **options)
        return made.probe, made
    rest: Any = {name: options[name] for name in options.keys() - {"pooled", "max_traces"}}
    if profile is None:
        return Probe(network, rest), None
    if options.get("pooled", profile.traces.pooled) != profile.traces.pooled:
        raise InputError(f"the profile was made with pooled={profile.traces.pooled}")
    stated: ProbeOptions = rest
    profile.probe.confirm(network, stated)
    return profile.probe, profile


def _box(input_range: Sequence[float] | None) -> tuple[float, float] | None:
    if input_range is None:
        return None
    ends = checks.numeric("the input range", input_range).astype(np.float64)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise InputError(f"the input range must be a finite low and high value, not {input_range}")
    return float(ends[0]), float(ends[1])
