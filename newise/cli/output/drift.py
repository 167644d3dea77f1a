"""Warns where onnxruntime strays from the exact outputs, which a proof over the reals ignores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, cast

import numpy as np

from newise.engine import evaluate
from newise.engine.settings import EvaluationOptions, Settings
from newise.graph.network import Floats, Network
from newise.graph.statistics import with_head
from newise.proofs.solver.conditions import excess
from newise.proofs.solver.subjects import spans
from newise.properties import Property

if TYPE_CHECKING:
    from newise.runs.run import Run  # `verify` would wait for all of `certify` to load.

MOST_COMPARED = 1000
"""Inputs of a run, or conditions of a property."""

_SHARE = 0.1  # of a margin
_WARNING = (
    "newise: warning: at {}, onnxruntime's rounding moves the margin by more than a tenth of its "
    "size. The proof is about real numbers, so the runtime may break it; try --arithmetic float32"
)


def run_warning(job: Run, labels: Mapping[int, int | None]) -> str | None:
    """`labels` are those of certified inputs, by their indices."""
    if job.network.replay is None or not labels:
        return None
    model = Settings.for_evaluation(job.network, cast(EvaluationOptions, job.keywords))
    whole, strayed = with_head(model.engine.network), []
    for index, label in labels.items():
        exact, seen = _outputs(whole, job.inputs.read(index, index + 1).astype(np.float64))
        with np.errstate(all="ignore"):
            if label is None:
                margins, moves = np.ravel(job.keywords["within"]).astype(float), seen - exact
            elif len(exact) == 1:
                margins, moves = exact - float(job.keywords["threshold"]), seen - exact
            else:
                margins = exact[label] - exact
                moves = seen[label] - seen - margins
        rivals = slice(None) if (target := job.keywords["target"]) is None else target % len(moves)
        if not (abs(moves) <= _SHARE * abs(margins))[rivals].all():
            strayed.append(index)
    others = f" and {len(strayed) - 1:,} more" * (len(strayed) > 1)
    return _WARNING.format(f"input {strayed[0]}{others}") if strayed else None


def property_warning(parts: Sequence[Network], unwanted: Property) -> str | None:
    """At the centre of its first box."""
    case = next((each for each in unwanted.compact_cases if not each.is_empty), None)
    if case is None or any(part.replay is None for part in parts):
        return None
    centre = np.mean(case.outer_box, axis=0)
    places = spans([part.nodes[0].size for part in parts])
    runs = [_outputs(with_head(part), centre[at]) for part, at in zip(parts, places, strict=True)]
    exact, seen = np.hstack(runs)
    if not np.isfinite([*centre, *exact]).all():
        return None
    inputs, warning = list(map(Fraction, centre.tolist())), _WARNING.format("the box's centre")
    if not np.isfinite(seen).all():
        return warning
    room = MOST_COMPARED
    for clause in filter(None, case.clauses):
        if (room := room - len(clause)) < 0:
            break
        margin, moved = (max(excess(each, inputs, y) for each in clause) for y in (exact, seen))
        if abs(moved - margin) > Fraction(_SHARE) * margin > 0:
            return warning
    return None


def _outputs(network: Network, point: Floats) -> tuple[Floats, Floats]:
    """In float64, and as the runtime gives them."""
    assert network.replay is not None
    batch = point.reshape(1, *network.input_shape)
    return evaluate(network, batch)[0], network.replay(batch)[0]
