"""A file's inputs as a model takes them, read a range at a time."""

from __future__ import annotations

import hashlib
import math
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from newise.arithmetic import standard_arithmetic
from newise.engine.checks import check_values, long_axes
from newise.errors import InputError
from newise.formats.inputs.labels import Labels, open_labels
from newise.formats.inputs.layouts import Reorder, holds_many
from newise.formats.inputs.source import Source
from newise.formats.inputs.streams import check_count, reading
from newise.graph.network import Indices, Shape

BLOCK_ELEMENTS = 2**18


class Inputs:
    """A data set of `len(inputs)` points. `names` are their files, if they are images."""

    def __init__(
        self,
        source: Source,
        shape: Shape,
        reorder: Reorder | None,
        scale: float | None,
        dtype: str,
        cleanup: ExitStack,
    ) -> None:
        self.shape, self.names = shape, source.names
        self.reading = source.reading
        self._source, self._reorder, self._scale, self._dtype = source, reorder, scale, dtype
        self._many = holds_many(source.shape, shape)
        as_stored = reorder is None and not (source.pictures or source.decimal)
        self.array_shape = source.shape if as_stored else (len(self), *shape)
        """The shape in which to save one point for each input."""
        weakref.finalize(self, cleanup.close)
        check_count(source.name, len(self))
        if not len(self):
            raise InputError(f"{source.name} is empty: its shape is {source.shape}")

    def __len__(self) -> int:
        return self._source.shape[0] if self._many else 1

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Every input, for the functions that take an array."""
        if copy is False:
            raise ValueError("inputs are read from their file, so an array of them is a copy")
        return np.asarray(self.read(), dtype)

    @standard_arithmetic
    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """The inputs `[start:stop]`, as finite values of shape [count, *shape]."""
        start, stop, _ = slice(start, stop).indices(len(self))
        if stop <= start:
            return np.empty((0, *self.shape), self._dtype)
        source, count = self._source, stop - start
        span = (start, stop) if self._many else (0, source.shape[0] if source.shape else 1)
        with reading(source.name):
            rows = source.rows(*span).reshape(count, -1)
        check_values(source.name, rows, start)
        if source.decimal or self._scale not in (None, 1):
            with np.errstate(all="ignore"):
                rows = (rows.astype(np.float64) / (self._scale or 1)).astype(self._dtype)
            check_values(f"{source.name}, as {self._dtype} (see --dtype),", rows, start)
        if self._reorder is not None:
            rows = self._reorder(rows)
        return np.ascontiguousarray(rows).reshape(count, *self.shape)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Every input in order, a few megabytes at a time."""
        step = max(1, BLOCK_ELEMENTS // math.prod(self.shape))
        return (self.read(start, start + step) for start in range(0, len(self), step))

    @cached_property
    def labels(self) -> Indices | None:
        """The true classes, if the file holds them."""
        if self._source.labels is None:
            return None
        with reading(self._source.name):
            labels = self._source.labels()
        if len(labels) != len(self):
            raise InputError(f"{self._source.name} has {len(labels)} labels for {len(self)} inputs")
        return labels

    def read_labels(self, path: str | os.PathLike[str], **options: Any) -> Labels:
        """These inputs' classes from another file. The options are those of `open_labels`."""
        labels = open_labels(path, self.names, folder=self._source.folder, **options)
        if len(labels.classes) != len(self):
            raise InputError(
                f"labels needs one value for each input: got {len(labels.classes)} for {len(self)} "
                f"in {labels.reading or path}"
            )
        return labels

    def fingerprint(self) -> str:
        """A digest of the points, labels and names: of what the options made of the file."""
        digest = hashlib.sha256(repr((len(self), self.shape)).encode())
        for block in self.blocks():
            digest.update(block.astype("<f8").data)
        with suppress(InputError):  # Labels that cannot be read are in no result.
            digest.update(b"" if self.labels is None else self.labels.astype("<i8").data)
        for name in self.names or ():
            digest.update(ascii(name).encode())
        return digest.hexdigest()


def check_square_if_flattened(inputs: Inputs) -> None:
    """A patch takes a flat input for a square image, which the file may show that it is not."""
    axes = long_axes(inputs._source.shape[inputs._many :])
    if len(long_axes(inputs.shape)) == 1 < len(axes):
        side = axes[1]
        if axes not in ((side, side), (3, side, side), (side, side, 3)):
            raise InputError(
                "a patch needs a flattened image to be square, and grey or RGB, but those of "
                f"{inputs._source.name} have the shape {axes}; let the model flatten them"
            )
