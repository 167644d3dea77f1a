"""Accuracy against the radius. The true robust accuracy lies between the curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from newise.formats.titles import add_title
from newise.graph.network import Floats
from newise.runs.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_SHARE = 0.98  # of the radii, so that one capped search does not flatten the rest


def accuracy_figure(
    summaries: Mapping[str, Summary],
    attacked: bool,
    measure: str,
    eps: float | None,
    model: str = "",
    noun: str = "accuracy",
) -> Figure:
    """`summaries` is by method, and `measure` names the radius. Beyond `eps`, nothing was tried."""
    from matplotlib.figure import Figure

    first = next(iter(summaries.values()))
    known = np.concatenate([first.broken, *(each.proved for each in summaries.values())])
    known = known[known > 0]
    end = eps or (
        1.1 * float(np.quantile(known, _SHOWN_SHARE, method="lower")) if len(known) else 1
    )
    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()

    def curve(drops: Floats, standing: int, label: str, style: str) -> None:
        radii = np.concatenate([[0], drops, [max(end, drops.max(initial=0))]])
        left = standing - np.minimum(np.arange(len(radii)), len(drops))
        axes.step(radii, 100 * left / first.count, style, where="post", label=label)

    for method, summary in summaries.items():
        curve(summary.proved, len(summary.proved), f"certified, {method}", "-")
    if attacked:
        wrong = first.count - first.correct  # They come first, at the distance 0.
        curve(first.broken[wrong:], first.correct, "under attack", "k--")
    axes.set(xlim=(0, end), ylim=(0, 102), xlabel=measure)
    axes.set_ylabel(f"{noun} over {first.count:,} inputs, %")
    axes.grid(alpha=0.3)
    axes.legend(loc="best" if first.count < 1000 else "upper right")
    add_title(figure, f"Certified {noun}" + f" and {noun} under attack" * attacked, model)
    return figure
