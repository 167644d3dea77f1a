"""Reads a proof's file, and the files that it is about, within limits."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .basics import expect
from .steps import STEPS, Step

FilePath: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "newise proof", 1
MOST_BYTES, MOST_TEXT, MOST_NUMBERS = 2**30, 2**26, 2**25
TYPES = {b"i": "<i4", b"f": "<f4", b"d": "<f8", b"b": "u1"}
_ALLOWED = {"i": b"i", "f": b"f", "d": b"d", "c": b"fb"}


def content(path: FilePath, limit: int) -> bytes:
    """Of a plain or gzipped file."""
    expect(Path(path).stat().st_size <= limit, f"{path} is larger than {limit:,} bytes")
    with Path(path).open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        found = stream.read(limit + 1)
    expect(len(found) <= limit, f"{path} holds more than {limit:,} bytes")
    return found


def member(archive: zipfile.ZipFile, name: str, limit: int) -> IO[bytes]:
    expect(name in archive.NameToInfo, f"the proof has no part {name!r}")
    entry = archive.getinfo(name)
    expect(entry.file_size <= limit, f"the proof's part {name!r} is larger than {limit:,} bytes")
    is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    expect(is_plain, "the proof is packed by another method than Deflate")
    return archive.open(entry)


def steps_in(file: IO[bytes]) -> Iterator[Step]:
    while number := file.read(1):
        expect(1 <= number[0] <= len(STEPS), f"there is no step number {number[0]}")
        name = list(STEPS)[number[0] - 1]
        yield (
            name,
            [_array(file, kind, int(axes)) for kind, axes in map(tuple, STEPS[name].split())],
        )


def _array(file: IO[bytes], kind: str, axes: int) -> NDArray[Any]:
    letter, *shape = struct.unpack(f"<c{axes}I", _exactly(file, 1 + 4 * axes))
    expect(letter in _ALLOWED[kind], "an array has the wrong type")
    expect(math.prod(max(n, 1) for n in shape) <= MOST_NUMBERS, "an array is too large")
    size = math.prod(shape) * np.dtype(TYPES[letter]).itemsize
    array = np.frombuffer(_exactly(file, size), TYPES[letter]).reshape(shape)
    expect(np.isfinite(array).all(), "an array holds NaN or infinity")
    return array


def _exactly(file: IO[bytes], size: int) -> bytes:
    found = file.read(size)
    expect(len(found) == size, "the proof's steps are cut off")
    return found
