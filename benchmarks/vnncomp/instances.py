"""Reads a list of instances: a competition's own, or one with a header and known verdicts."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from newise.cli.verify.models import listed_models
from newise.errors import InputError

_REQUIRED = ("onnx", "vnnlib", "timeout_s")


@dataclass(frozen=True)
class Instance:
    benchmark: str
    models: Mapping[str | None, Path]
    """By the network's name, or under None if the list gives a file alone."""
    vnnlib: Path
    timeout: float
    expected: str
    """Empty or `unknown` where the truth is not established."""
    published: str
    """α,β-CROWN's answer, if the list gives it."""
    published_seconds: float | None
    cpu_tool: str
    """The fastest entrant without a GPU that solved it, if the list names one."""
    cpu_seconds: float | None

    @property
    def onnx(self) -> str:
        """As the competition's harness passes it."""
        pairs = [(name, str(file)) for name, file in self.models.items()]
        return str(self.models.get(None, pairs))


def read_instances(path: Path) -> list[Instance]:
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            lines = [[cell.strip() for cell in row] for row in csv.reader(file)]
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    rows = [(number, row) for number, row in enumerate(lines, 1) if any(row)]
    first = [cell.lower() for cell in rows[0][1]] if rows else []
    columns = list(_REQUIRED)
    if "onnx" in first:
        columns, rows = first, rows[1:]
    if not rows:
        raise InputError(f"{path} lists no instance")
    instances = []
    for number, row in rows:
        try:
            instances.append(_instance(dict(zip(columns, row, strict=False)), path.parent))
        except (KeyError, ValueError):
            wanted = "a network, a property and a number of seconds, separated by commas"
            raise InputError(f"{path}, line {number}: expected {wanted}") from None
    return instances


def _instance(row: dict[str, str], folder: Path) -> Instance:
    timeout = float(row["timeout_s"])
    listed = listed_models(row["onnx"])
    models = {name: _stored(folder / file) for name, file in listed}
    if not 0 <= timeout <= 1e6 or len(models) < len(listed) or not all(map(row.get, _REQUIRED)):
        raise ValueError(row)
    return Instance(
        row.get("benchmark") or folder.resolve().name,
        models,
        _stored(folder / row["vnnlib"]),
        timeout,
        row.get("verdict", "").lower(),
        row.get("abcrown_verdict", "").lower(),
        float(row["abcrown_s"]) if row.get("abcrown_s") else None,
        row.get("best_cpu_tool", ""),
        float(row["best_cpu_s"]) if row.get("best_cpu_s") else None,
    )


def _stored(path: Path) -> Path:
    """The competition's lists name unpacked files, and its repositories hold packed ones."""
    packed = Path(f"{path}.gz")
    return packed if packed.exists() and not path.exists() else path
