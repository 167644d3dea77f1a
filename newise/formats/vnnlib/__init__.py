"""Reads properties in VNN-LIB 1.0 and 2.0. A real constant keeps its exact decimal value."""

from __future__ import annotations

import gc
import os
import re

from newise.arithmetic import standard_arithmetic
from newise.errors import InputError
from newise.formats.files import read_bytes
from newise.formats.vnnlib import version1, version2
from newise.properties import Property

MOST_BYTES = 2**28

_COMMENT_OR_STRING = re.compile(r';.*|("[^"]*"|\|[^|]*\|)')


@standard_arithmetic
def load_property(path: str | os.PathLike[str]) -> Property:
    """Read a VNN-LIB 1.0 or 2.0 file, plain or gzipped, for `verify`.

    Inputs are numbered through all the declared input tensors in their order, and outputs likewise.
    """
    was_collecting = gc.isenabled()
    gc.disable()  # It would search millions of new objects again and again, and find no cycle.
    try:
        code = _without_comments(read_bytes(path, MOST_BYTES))
        is_new = re.match(r"\s*\(\s*(vnnlib-version|declare-network)", code)
        return version2.read(code) if is_new else version1.read(code)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    finally:
        if was_collecting:
            gc.enable()


def _without_comments(content: bytes) -> str:
    """Everything else keeps its line and column."""
    if b"\0" in content:
        raise InputError("the file is not VNN-LIB, which is UTF-8 text")
    text = content.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    code = re.sub(";.*", "", text)
    if '"' in code or "|" in code:  # A semicolon in a string starts no comment.
        code = "".join(filter(None, _COMMENT_OR_STRING.split(text)))
    return code.rstrip()
