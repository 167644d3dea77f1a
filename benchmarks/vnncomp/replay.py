"""Checks the witness in a result file with onnxruntime alone, allowing no tolerance."""

from __future__ import annotations

import gzip
import io
import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.vnncomp.assertions import Network, all_hold, networks

_TYPES = {"tensor(double)": np.float64, "tensor(float16)": np.float16}


def witness_inputs(result: str, declared: Sequence[Network]) -> list[list[Fraction]]:
    """Each network's, from pairs `(X_0 value)`, or from tensors under their headings."""
    if not declared:
        pairs = dict(re.findall(r"\(X_(\d+) ([^\s()]+)\)", result))
        return [[Fraction(pairs[str(at)]) for at in range(len(pairs))]]
    values: dict[str, Fraction] = {}
    blocks = re.split(r"(?m)^(\w+) \w+ \[.*\]$", result)[1:]
    tensors = (tensor for each in declared for tensor in each.inputs + each.outputs)
    for name, numbers, elements in zip(blocks[::2], blocks[1::2], tensors, strict=True):
        if name != elements[0].partition("[")[0]:
            raise KeyError(name)
        values.update(zip(elements, map(Fraction, numbers.split()), strict=True))
    return [[values[name] for tensor in each.inputs for name in tensor] for each in declared]


def replays(models: Path | Mapping[str | None, Path], assertions: Path, result: str) -> bool:
    """The inputs as written, and the runtime's outputs for them, must meet every assertion."""
    files: Mapping[str | None, Path] = {None: models} if isinstance(models, Path) else models
    text = io.TextIOWrapper(io.BytesIO(_unpacked(assertions)), "utf-8-sig", "replace").read()
    declared = networks(text)
    used = [files.get(each.model) or files[None] for each in declared] or [files[None]]
    try:
        inputs = witness_inputs(result, declared)
        outputs = [y for model, x in zip(used, inputs, strict=True) for y in _outputs(model, x)]
        return all_hold(text, list(chain(*inputs)), outputs)
    except (KeyError, OverflowError, ValueError):  # The witness is incomplete, or not finite.
        return False


def _outputs(model: Path, inputs: Sequence[Fraction]) -> list[Fraction]:
    """Flat, like the inputs, with the tensors in the model's order."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = _unpacked(model) if model.suffix == ".gz" else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    feeds, rest = {}, np.array(inputs, np.float64)
    for argument in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in argument.shape]
        part, rest = np.split(rest, [math.prod(shape)])
        feeds[argument.name] = part.astype(_TYPES.get(argument.type, np.float32)).reshape(shape)
    if rest.size:
        raise ValueError("the witness has more inputs than the model")
    return [Fraction(y) for each in session.run(None, feeds) for y in np.ravel(each).tolist()]


def _unpacked(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
