"""Which model file stands for which of a property's networks."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from newise.errors import InputError

if TYPE_CHECKING:
    from newise.properties.declarations import DeclaredNetwork

Given: TypeAlias = list[tuple[str | None, str]]
"""Each model's file, after the name of its network if it was given one."""

_TEXT = r"""\s*('(?:[^'\\\n\0]|\\['\\])*'|"(?:[^"\\\n\0]|\\["\\])*")\s*"""
_PAIR = re.compile(rf"\s*[(\[]{_TEXT},{_TEXT}[)\]]\s*")
_LIST = re.compile(rf"\s*\[{_PAIR.pattern}(?:,{_PAIR.pattern})*(?:,\s*)?\]\s*")


def listed_models(word: str) -> Given:
    """MODEL is a file, or VNN-COMP's list of names and files: [('f', 'a.onnx'), ...]."""
    if os.path.lexists(word) or not _LIST.fullmatch(word):
        return [(None, word)]
    return [(ast.literal_eval(name), ast.literal_eval(file)) for name, file in _PAIR.findall(word)]


def model_files(given: Given, declared: Sequence[DeclaredNetwork], path: str) -> list[str]:
    """One for each network of the property at `path`. The same file is always spelled alike."""
    files: dict[str | None, str] = {}
    names = [each.name for each in declared]
    for name, file in given:
        if name is not None and not declared:
            raise InputError(f"{path} is VNN-LIB 1.0, which names no network: give MODEL PROPERTY")
        if name is not None and name not in names:
            known = f"network{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
            raise InputError(f"{path} declares the {known}, not {name!r}")
        if name in files:
            raise InputError(f"the network {name!r} is given two models")
        files[name] = next((each for each in files.values() if _is_same(each, file)), file)
    if not declared:
        return [files[None]]
    if None in files:
        files[names[0]] = files.pop(None)
    for each in declared:
        if each.equal_to is None and each.name not in files:
            raise InputError(
                f"the network {each.name!r} of {path} has no model: give the property first, and "
                "then --network NAME=FILE for each network that is not equal-to another"
            )
        own = files[each.equal_to or each.name]
        if files.setdefault(each.name, own) != own:
            raise InputError(f"{each.name!r} is equal-to {each.equal_to!r}, but has another model")
    return [files[name] for name in names]


def _is_same(one: str, other: str) -> bool:
    """The folder counts too, since a model may keep its weights beside it."""
    pairs = (one, other), (Path(one).parent, Path(other).parent)
    return all(os.path.realpath(a) == os.path.realpath(b) for a, b in pairs)
