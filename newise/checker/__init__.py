"""Checks a stored proof against a model. Nothing in the proof is believed.

This folder needs only NumPy and onnx, and works if it is copied out of NeWise.
docs/reference/proof-format.md describes the file, and docs/internals/checker.md the argument.
"""

from __future__ import annotations

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .basics import BadFileError, RejectedError, expect
from .claims import Case, robustness
from .files import FORMAT, MOST_BYTES, MOST_TEXT, VERSION, FilePath, content, member, steps_in
from .network import Network
from .reader import read_model
from .steps import follow
from .vnnlib import read_property

__all__ = ["BadFileError", "RejectedError", "check"]

_MALFORMED = (ArithmeticError, AttributeError, EOFError, LookupError, MemoryError)
_UNREADABLE = (RuntimeError, TypeError, ValueError, zlib.error)


def check(model: FilePath, proof: FilePath, property: FilePath | None = None) -> list[str]:
    """What the proof shows about the model over the real numbers, in sentences.

    Raises RejectedError if it does not hold, or is not of the VNN-LIB file `property`, and
    BadFileError if a file cannot be read.
    """
    expect(float(np.float32(2e-38) / np.float32(4)) > 0, "this thread reads tiny numbers as zero")
    with reading(), zipfile.ZipFile(proof) as archive:
        return _check(content(model, MOST_BYTES), archive, property)


@contextmanager
def reading() -> Iterator[None]:
    """Whatever goes wrong with a malformed file, nothing is accepted."""
    try:
        with np.errstate(all="ignore"):
            yield
    except BadFileError:
        raise
    except OSError as error:
        raise BadFileError(
            f"cannot read {error.filename or 'a file'}: {error.strerror or error}"
        ) from error
    except zipfile.BadZipFile as error:
        raise BadFileError(f"it is not a proof, or is damaged or cut off ({error})") from error
    except (*_MALFORMED, *_UNREADABLE) as error:
        raise BadFileError(f"a file is damaged ({type(error).__name__}: {error})") from error


def network_of(model: bytes, header: dict[str, Any]) -> Network:
    shape = tuple(header["input_shape"])
    expect(all(type(size) is int and size > 0 for size in shape), "the input's shape is invalid")
    mean, std = (None if header[n] is None else np.array(header[n], float) for n in ("mean", "std"))
    return read_model(model, shape, mean, std)


def _check(model: bytes, archive: zipfile.ZipFile, wanted: FilePath | None) -> list[str]:
    header = json.load(member(archive, "proof.json", MOST_TEXT))
    expect(header["format"] == FORMAT, "the file is not a proof")
    expect(
        header["version"] == VERSION, f"format version {header['version']!r} needs a later checker"
    )
    if header["model_sha256"] != (digest := hashlib.sha256(model).hexdigest()):
        raise RejectedError("it is about another model")
    network, text = network_of(model, header), None
    said = [
        f"The model has the SHA-256 {digest}. It is evaluated in exact real arithmetic, on inputs "
        f"of the shape {list(network.input_tensor.shape)}."
    ]
    if header["mean"] is not None or header["std"] is not None:
        mean, std = (np.array(header[n] or d, float).tolist() for n, d in (("mean", 0), ("std", 1)))
        said.append(f"It is applied to (x - {mean}) / {std}.")
    cases: list[Case] = []
    if header["claims"] is None:
        expect(len(said) == 1, "a property takes no mean or std")
        text = member(archive, "property.vnnlib", MOST_TEXT).read()
        cases = read_property(text.decode("utf-8-sig"), network)
        digest = hashlib.sha256(text).hexdigest()
        said.append(f"No input meets the assertions of the property with the SHA-256 {digest}.")
    for claim in header["claims"] or ():
        case, words = robustness(claim, network)
        cases.append(case)
        said.append(f"Input {int(claim['index'])}: {words}.")
    expect(cases or text is not None, "the proof claims nothing")
    if wanted is not None and (other := content(wanted, MOST_TEXT)) != text:
        theirs = read_property(other.decode("utf-8-sig"), network)
        if text is None or list(map(_meaning, theirs)) != list(map(_meaning, cases)):
            raise RejectedError("it is not about that property")
    for at, case in enumerate(cases):
        follow(network, case, steps_in(member(archive, f"steps/{at}", MOST_BYTES)))
    return said


def _meaning(case: Case) -> object:
    return case.lower.tolist(), case.upper.tolist(), case.conditions, case.clauses
