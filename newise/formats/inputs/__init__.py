"""Files of inputs and of labels, told apart by their content."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.engine.checks import choice
from newise.errors import InputError
from newise.formats.inputs import archives, arrays, images, layouts
from newise.formats.inputs.dataset import Inputs
from newise.formats.inputs.labels import from_array
from newise.formats.inputs.source import Source, may_be_pixels
from newise.formats.inputs.streams import File, open_file, reading
from newise.formats.inputs.tables import open_table
from newise.formats.tabular import Column, Form
from newise.graph.network import Network, Shape
from newise.options import PRECISIONS

__all__ = ["Inputs", "load_inputs", "open_inputs"]


@standard_arithmetic
def load_inputs(path: str | os.PathLike[str], network: Network, **options: Any) -> Inputs:
    """Open a file or a folder of inputs for `network`. The options are those of `open_inputs`.

    inputs = newise.load_inputs("mnist_test.csv", net, scale=255)
    results = newise.certify(net, inputs)
    """
    classes = max(2, network.nodes[-1].size)
    return open_inputs(path, network.input_shape, classes=classes, **options)


def open_inputs(
    path: str | os.PathLike[str],
    shape: Shape,
    *,
    layout: str | None = None,
    model_layout: str | None = None,
    scale: float | None = None,
    dtype: str = "float32",
    label_column: Column | None = None,
    ignore_columns: Sequence[Column] = (),
    key: str | None = None,
    separator: str | None = None,
    header: int | str | None = None,
    first_row: int | None = None,
    decimal: str | None = None,
    quotes: str | None = None,
    classes: int | None = None,
) -> Inputs:
    """Inputs for a model that takes `shape`. Keywords are the flags of docs/reference/inputs.md.

    The model's number of `classes` helps to tell a column of labels from one of pixels.
    """
    layout = layout and choice("layout", layout, layouts.LAYOUTS)
    model_layout = model_layout and choice("model_layout", model_layout, layouts.LAYOUTS)
    dtype = choice("dtype", dtype, PRECISIONS)
    if scale is not None and not (isinstance(scale, numbers.Real) and 0 < scale < math.inf):
        raise InputError(f"scale must be a positive number, not {scale!r}")
    if isinstance(ignore_columns, str | int):
        ignore_columns = [ignore_columns]
    form = Form.checked(separator, header, first_row, decimal, quotes)

    cleanup = ExitStack()
    with reading(os.fspath(path)), ExitStack() as on_failure:
        on_failure.push(cleanup)
        file = None if path and Path(path).is_dir() else open_file(path, cleanup)
        _check_flags(os.fspath(path), file, key, label_column, ignore_columns)
        if file is None:
            source = images.open_folder(Path(path), shape)
        elif file.format == "image":
            source = images.open_image(file, shape)
        elif file.format == "text":
            source = open_table(file, shape, form, label_column, ignore_columns, classes)
        elif file.format == "npz":
            source = _from_archive(file, shape, key, label_column)
        else:
            source = _from_array(arrays.open_array(file))

        if source.pictures:
            layout = "nhwc"
            if source.shape[-1] == 1:  # One channel has the same order in both layouts.
                model_layout = layout
        reorder = layouts.reordering(source.name, source.shape, shape, layout, model_layout)
        if scale is None and source.white is not None:
            raise _unknown_scale(source.name, source.white)
        inputs = Inputs(source, shape, reorder, scale and float(scale), dtype, cleanup)
        if not source.pictures:
            _check_all(inputs, source.name, scale)
        on_failure.pop_all()
    return inputs


def _check_flags(
    name: str, file: File | None, key: str | None, label: Column | None, ignored: Sequence[Column]
) -> None:
    kind = file.format if file else "image"
    if key is not None and kind != "npz":
        raise InputError(f"--key names an array of an .npz file, which {name} is not")
    if label is not None and kind not in ("text", "npz"):
        raise InputError(f"--label-column needs CSV or .npz; give {name} its labels with --labels")
    if ignored and kind != "text":
        raise InputError(f"--ignore-columns needs a CSV file, which {name} is not")


def _from_array(stored: arrays.StoredArray) -> Source:
    stored.check_type()
    unsigned = stored.dtype.kind == "u" and stored.dtype.itemsize <= 2
    return Source(
        stored.name,
        stored.shape,
        stored.rows,
        white=int(np.iinfo(stored.dtype).max) if unsigned else None,
    )


def _from_archive(file: File, shape: Shape, key: str | None, label: Column | None) -> Source:
    members = arrays.open_archive(file)
    if key is None:
        key = archives.inputs_key(file.name, members, shape, label)
    stored = arrays.member(members, key, file.name)
    if label is None:
        named = archives.label_keys(members, key, shape)
    else:
        named = [] if str(label).lower() == "none" and label not in members else [str(label)]
    truths = {name: arrays.member(members, name, file.name) for name in named}

    def refuse() -> NoReturn:
        raise InputError(
            f"{file.name}: the labels may be any of {arrays.listing(truths)}; "
            "choose with --label-column, which also takes none"
        )

    found = " or ".join(f"{name!r:.40}" for name in named)
    return replace(
        _from_array(stored),
        labels=refuse if named[1:] else partial(from_array, *truths.values()) if named else None,
        reading=f"{file.name}: inputs in {key!r:.40}; "
        + (f"labels in {found}" if named else "no labels"),
    )


def _check_all(inputs: Inputs, name: str, scale: float | None) -> None:
    """Reads every value once, so that a bad one stops a run before it starts."""
    least, most, integers = math.inf, -math.inf, False
    for block in inputs.blocks():
        least, most = min(least, float(block.min())), max(most, float(block.max()))
        integers = block.dtype.kind in "iu"
    if scale is None and integers and may_be_pixels(inputs.shape, least, most):
        raise _unknown_scale(name, 255)


def _unknown_scale(name: str, white: int) -> InputError:
    return InputError(
        f"{name} holds whole numbers from 0 to {white}: pass --scale {white} if the model takes "
        "0 to 1, or --scale 1 if it takes them as they are"
    )
