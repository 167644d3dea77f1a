"""Proved ranges as tables or as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, product, repeat
from typing import Any, NamedTuple

import numpy as np

from newise.cli.output.jsonlines import print_record
from newise.cli.output.terminal import Side, print_table
from newise.cli.output.text import shape_text
from newise.decimals import DOWN, UP, Direction, to_decimal, to_text
from newise.engine.perturbation import stated, stated_region
from newise.graph.network import Floats, Head
from newise.results import LayerBounds

OUTPUT_NAMES: dict[Head | None, str] = {
    None: "output",
    "softmax": "probability",
    "log_softmax": "log-probability",
}


class Found(NamedTuple):
    """One method's bounds."""

    method: str
    lower: Floats
    upper: Floats
    layers: Sequence[LayerBounds]
    reached: tuple[Floats, Floats] | None = None
    """The least and the largest values that were found, under a timeout."""


def print_records(
    found: Sequence[Found],
    start: int,
    files: Sequence[str] | None,
    options: Mapping[str, Any],
    head: Head | None,
) -> None:
    names = ("norm", "clip", "mean", "std", "precision", "timeout", "arithmetic")
    terms = {name: options[name] for name in names}
    eps = None if options["eps"] is None else to_decimal(options["eps"], DOWN)
    terms |= {"eps": eps, "head": head, "rows": stated(options["rows"]), **stated_region(options)}
    for index, (method, lower, upper, layers, reached) in product(
        range(len(found[0].lower)), found
    ):
        record: dict[str, object] = {"index": start + index}
        if files is not None:
            record["name"] = files[start + index]
        record |= {**_ranges(lower[index], upper[index]), "method": method, **terms}
        for name, values in zip(("least", "largest"), reached or (), strict=False):
            record[name] = [None if math.isnan(each) else each for each in values[index].tolist()]
        if layers:
            record["layers"] = [
                {"name": layer.name, "kind": layer.kind, "shape": layer.shape}
                | _ranges(layer.lower[index], layer.upper[index])
                for layer in layers
            ]
        print_record(record)


def _ranges(lower: Floats, upper: Floats) -> dict[str, object]:
    return {
        "lower": [to_decimal(value, DOWN) for value in lower.tolist()],
        "upper": [to_decimal(value, UP) for value in upper.tolist()],
    }


def _headings(found: Sequence[Found], *names: str) -> dict[str, Side]:
    prefixes = [f"{each.method} " for each in found] if len(found) > 1 else [""]
    return {prefix + name: "right" for prefix in prefixes for name in names}


def print_outputs(found: Sequence[Found], start: int, noun: str) -> None:
    def columns(each: Found) -> dict[str, tuple[Floats, Direction]]:
        """Bounds are rounded outward, and values that were reached inward."""
        if each.reached is None:
            return {"lower": (each.lower, DOWN), "upper": (each.upper, UP)}
        reached = {"least": (each.reached[0], UP), "largest": (each.reached[1], DOWN)}
        return {"lower": (each.lower, DOWN), **reached, "upper": (each.upper, UP)}

    def rows(index: int) -> Iterator[tuple[object, ...]]:
        cells = [
            map(to_text, ends[index].tolist(), repeat(direction))
            for each in found
            for ends, direction in columns(each).values()
        ]
        return zip(repeat(start + index), count(), *cells)

    print_table(
        {"input": "right", noun: "right", **_headings(found, *columns(found[0]))},
        chain.from_iterable(map(rows, range(len(found[0].lower)))),
    )


def print_layers(found: Sequence[Found], start: int) -> None:
    def row(index: int, layers: Sequence[LayerBounds]) -> list[object]:
        summaries = (cell for layer in layers for cell in _summary(layer, index))
        layer = layers[0]
        return [start + index, layer.name, layer.kind, shape_text(layer.shape), *summaries]

    columns: dict[str, Side] = {"input": "right", "layer": "left", "kind": "left", "shape": "left"}
    by_layer = list(zip(*(each.layers for each in found), strict=True))
    print_table(
        columns | _headings(found, "lowest", "highest", "mean width"),
        (row(index, layers) for index in range(len(found[0].lower)) for layers in by_layer),
    )


def _summary(layer: LayerBounds, index: int) -> tuple[str, str, str]:
    lower, upper = layer.lower[index], layer.upper[index]
    with np.errstate(over="ignore", invalid="ignore"):
        width = np.mean(upper - lower)
    return to_text(float(lower.min()), DOWN), to_text(float(upper.max()), UP), f"{width:.3g}"
