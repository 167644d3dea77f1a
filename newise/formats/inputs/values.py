"""A file of values that describe a region, such as a weight or a limit for each feature."""

from __future__ import annotations

import math
import re
from contextlib import ExitStack

import numpy as np

from newise.engine.checks import check_values
from newise.errors import InputError
from newise.formats.inputs.arrays import StoredArray, listing, open_archive, open_array
from newise.formats.inputs.streams import File, open_file, reading
from newise.formats.inputs.tables import open_numbers
from newise.graph.limits import LARGEST_TENSOR
from newise.graph.network import Floats


def read_values(path: str) -> tuple[Floats, str | None]:
    """From .npy, an .npz of one array, or a table. For a table, also how it was read."""
    with reading(path), ExitStack() as cleanup:
        file = open_file(path, cleanup)
        if file.format == "image":
            raise InputError(f"{path} is a picture; save its values with numpy.save")
        stored, how = _table(file) if file.format == "text" else (_only_array(file), None)
        stored.check_type()
        if not 0 < math.prod(stored.shape) <= LARGEST_TENSOR:
            raise InputError(
                f"{path} must hold from 1 to {LARGEST_TENSOR} values; its shape is {stored.shape}"
            )
        values = stored.whole()
    check_values(path, np.where(np.isinf(values), values.dtype.type(0), values).reshape(-1, 1))
    return values.astype(np.float64), how


def _table(file: File) -> tuple[StoredArray, str]:
    try:
        return open_numbers(file)
    except InputError as error:  # The flags that it suggests apply only to the inputs.
        cause = re.sub(r"; [^;]*--[a-z][^;]*", "", str(error))
        raise InputError(f"{cause}; keep only plain numbers in it, or save it as .npy") from None


def _only_array(file: File) -> StoredArray:
    if file.format != "npz":
        return open_array(file)
    first, *others = (members := open_archive(file)).values()
    if others:
        raise InputError(f"{file.name} holds {listing(members)}; save the one that is meant alone")
    return first
