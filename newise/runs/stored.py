"""A run's results file: written as they come, and read to resume. See docs/guide/datasets.md."""

from __future__ import annotations

import csv
import fcntl
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import newise
from newise.arithmetic import standard_arithmetic
from newise.errors import InputError, file_errors
from newise.options import ARITHMETICS, NORMS
from newise.results import Result, Status
from newise.runs.identity import differences, identity
from newise.runs.lines import Csv, JsonLines, layout_of
from newise.runs.records import to_record, to_result
from newise.runs.run import Run

FORMAT_VERSION = 3
"""Adding a key keeps the version. Changing what one means raises it, and still reads the old.

Version 2 has other regions and claims, and version 3 float32 arithmetic, whose counterexamples
need not be real ones. A plain result stays version 1, which every release reads.
"""

_LONGEST_LINE = 2**20
_NEEDED = ("model_digest", "inputs_digest", "labels_digest", "settings")


class _Line(NamedTuple):
    record: dict[str, Any]
    result: Result
    whole: bool
    """It ends in a line break."""


@standard_arithmetic
def read_results(path: str | os.PathLike[str]) -> Iterator[Result]:
    """The results that `--output` stored, in this release or any earlier one."""
    layout = layout_of(path)
    with file_errors("read", path), Path(path).open("rb") as file:
        for line in _lines(file, layout, path):
            yield line.result


class ResultFile:
    """Holds a lock until it is closed, which the system lifts if the process is killed."""

    def __init__(self, path: str, run: Run, resume: bool) -> None:
        self._path, self._layout = path, layout_of(path)
        self._methods, self._identity = run.methods, identity(run)
        self.done = 0
        """How many inputs the file held when it was opened."""
        with file_errors("write", path):
            if Path(path).exists() and not Path(path).is_file():
                raise InputError(f"cannot store results in {path}: it is not a plain file")
            self._is_new = not os.path.lexists(path)
            self._file = Path(path).open("ab", buffering=0)  # noqa: SIM115
            try:
                self._claim(resume)
            except BaseException:
                self._file.close()
                raise

    def add(self, result: Result) -> None:
        record = {
            "format_version": _version(result),
            **to_record(result),
            "newise_version": newise.__version__,
            **self._identity,
        }
        unwritten = self._layout.lines(record).encode()
        with file_errors("write", self._path):
            end = self._size()
            try:
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except BaseException:
                self._file.truncate(end)  # A full disk takes part of a line.
                raise

    def close(self) -> None:
        with file_errors("write", self._path), self._file:
            if self._is_new and not self._size():
                Path(self._path).unlink(missing_ok=True)

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _claim(self, resume: bool) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {self._path}") from None
        if not self._size():
            return
        if not resume:
            raise InputError(
                f"{self._path} exists: add --resume to continue it, or delete it to start again"
            )
        self._file.truncate(self._finished_bytes())
        if not self.done:
            self._layout = layout_of(self._path)  # The header went too.

    def _finished_bytes(self) -> int:
        """Checks the whole file, and finds the end of the last input that has all its records."""
        end = 0
        with Path(self._path).open("rb") as file:
            for number, line in enumerate(_lines(file, self._layout, self._path)):
                if changes := differences(line.record, self._identity):
                    raise InputError(
                        f"cannot resume {self._path}: it was made with {', '.join(changes)}"
                    )
                index, turn = divmod(number, len(self._methods))
                in_order = (line.result.index, line.result.method) == (index, self._methods[turn])
                if not in_order or index >= self._identity["input_count"]:
                    raise InputError(
                        f"cannot resume {self._path}: record {number + 1} is out of order; "
                        "were lines sorted, added or removed?"
                    )
                if line.whole and turn == len(self._methods) - 1:
                    self.done, end = index + 1, file.tell()
        return end


def _lines(
    file: BinaryIO, layout: JsonLines | Csv, path: str | os.PathLike[str]
) -> Iterator[_Line]:
    """Passes over a torn last line, unless it is all there is and cannot have been ours."""
    number, ours = 0, False
    while raw := file.readline(_LONGEST_LINE):
        number, whole = number + 1, raw.endswith(b"\n")
        if not raw.strip(b", \t\r\n"):
            continue
        try:
            record = layout.record(raw.decode("utf-8-sig"))
            result = None if record is None else _checked(record, path)
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError, RecursionError, csv.Error):
            begun = ours or layout.opening.startswith(raw[: len(layout.opening)])
            if begun and not whole and b"\r" not in raw and not file.read(1):
                return
            raise InputError(
                f"{path}, line {number}, is not as newise stores results: "
                "the file is another one, is damaged, or was saved again by another program"
            ) from None
        ours = True
        if record is not None and result is not None:
            yield _Line(record, result, whole)


def _version(result: Result) -> int:
    return 3 if result.arithmetic == "float32" else 1 if result.is_plain else 2


def _checked(record: dict[str, Any], path: str | os.PathLike[str]) -> Result:
    version = int(record.get("format_version", 0))
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, which needs a later newise")
    result = to_result(record)
    radii = result.radius, result.attack_radius or 0.0
    classes = result.label, result.predicted
    if not (
        version >= 1
        and all(key in record for key in _NEEDED)
        and isinstance(record["settings"], dict)
        and result.status in get_args(Status)
        and result.norm in NORMS
        and isinstance(result.capped, bool)
        and type(result.index) is int
        and all((type(each) is int) != bool(result.within) for each in classes)
        and result.arithmetic in ARITHMETICS
        and version == _version(result)
        and all(0 <= radius < math.inf for radius in radii)
        and result.seconds >= 0
    ):
        raise ValueError("not a result")
    return result
