"""JSON Lines and CSV. A record is exactly one line in both, so a kill tears one at most."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from newise.errors import InputError
from newise.escaping import csv_cell, json_text

_TEXT_COLUMNS = (
    *("status", "method", "norm", "precision", "arithmetic", "name", "newise_version"),
    *("model_digest", "inputs_digest", "labels_digest"),
)


class JsonLines:
    opening = b'{"format_version": '

    def lines(self, record: Mapping[str, object]) -> str:
        return json_text(record) + "\n"

    def record(self, line: str) -> dict[str, Any] | None:
        return dict(json.loads(line))


class Csv:
    """Keeps to the columns of the file that it has read, whichever release wrote that."""

    opening = b"format_version,"

    def __init__(self) -> None:
        self._columns: list[str] = []

    def lines(self, record: Mapping[str, object]) -> str:
        rows: list[Iterable[str]] = []
        if not self._columns:
            self._columns = list(record)
            rows.append(self._columns)
        rows.append([csv_cell(record.get(column)) for column in self._columns])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def record(self, line: str) -> dict[str, Any] | None:
        """None for the header."""
        [cells] = csv.reader([line], strict=True)
        if self._columns:
            pairs = zip(self._columns, cells, strict=True)
            return {column: _value(column, cell) for column, cell in pairs}
        if "format_version" not in cells:
            raise ValueError("no comma-separated header with format_version")
        self._columns = cells
        return None


def layout_of(path: str | os.PathLike[str]) -> JsonLines | Csv:
    suffix = Path(path).suffix.lower()
    if suffix not in (".jsonl", ".ndjson", ".csv"):
        raise InputError(f"results are stored as .jsonl or .csv, which {path} is not")
    return Csv() if suffix == ".csv" else JsonLines()


def _value(column: str, cell: str) -> Any:
    if column not in _TEXT_COLUMNS:
        with suppress(ValueError):  # A later release may add a column of text.
            return json.loads(cell)
    return cell.removeprefix("'") or None
