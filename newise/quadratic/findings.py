"""What quadratic bounds add to an engine's journal, from which a proof is written."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from newise.graph.network import Floats, Indices
from newise.quadratic.relaxation import Relaxation, Rows
from newise.quadratic.verification import Forms, Multipliers, least_values


class Leaders(NamedTuple):
    """The elements over which a max-pool has its bands."""

    layer: int
    elements: Indices


class Finding(NamedTuple):
    """What bounded some rows of the layer after the first `depth`."""

    depth: int
    rows: Indices
    forms: Forms
    multipliers: Multipliers
    anchors: Floats


def noted_values(
    relaxation: Relaxation, rows: Rows, forms: Forms, found: Multipliers, journal: list[Any] | None
) -> Floats:
    """As `least_values`, for forms that are proved."""
    if journal is not None:
        reach = relaxation.reach[:, np.newaxis]
        anchors = relaxation.centre[:, np.newaxis] + np.clip(found.anchor, -reach, reach)
        journal.append(Finding(len(relaxation.layers), rows.numbers, forms, found, anchors))
    return least_values(relaxation, rows, forms, found)
