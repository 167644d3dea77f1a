"""The claim that each output stays within a tolerance of its value at the input."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from newise.decimals import DOWN
from newise.engine import checks
from newise.engine.settings import Settings
from newise.errors import InputError
from newise.graph.network import Floats, Network
from newise.graph.rounded import Constant
from newise.graph.tolerance import excesses
from newise.proofs.bounds import bounds

_NEGLIGIBLE = 1e-7  # of a tolerance
_UNKNOWN = 1e300  # the error of a value that overflows or is undefined, so that nothing is proved


def checked_tolerances(within: checks.Reals, network: Network) -> Floats:
    """One for each output."""
    given, outputs = checks.doubles("within", within, DOWN).ravel(), network.output_size
    if len(given) not in (1, outputs):
        raise InputError(
            f"within has {len(given)} values: give one, or one for each of the {outputs} outputs"
        )
    for wrong in given[~(given > 0)]:
        raise InputError(f"within must be positive, not {wrong}")
    if np.isinf(given).all():
        raise InputError("within is infinite for every output, so there is nothing to prove")
    return np.broadcast_to(given, outputs)


def as_classes(settings: Settings, point: Floats, tolerances: Floats) -> Settings:
    """For one flat input: the settings of a network whose class 0 wins where the claim holds."""
    network = settings.engine.network
    for method in ("ibp", "verinet"):  # In a deep network, intervals magnify even rounding errors.
        [low], [high] = bounds(
            network,
            point.reshape(network.input_shape),
            eps=0,
            method=method,
            precision="float64",
            device="cpu",
            threads=settings.engine.threads,
        )
        known = np.isfinite(low) & np.isfinite(high)
        low, high = np.where(known, low, 0), np.where(known, high, _UNKNOWN)
        if (high - low <= _NEGLIGIBLE * tolerances).all():
            break
    value = Constant(low, np.nextafter(high - low, np.inf))
    scored = excesses(network, point, value, tolerances)
    return replace(settings, engine=settings.computation.engine(scored))
