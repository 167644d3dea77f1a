"""Refuses, before the work, a file that a command cannot write or must not."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from newise.errors import InputError, file_errors

READ = (
    *("model", "inputs", "labels", "profile", "altered", "table", "schema", "rule", "file"),
    *("per_feature", "clip_lower", "clip_upper", "directions", "within", "rows"),
)
WRITTEN = ("output", "plot", "save_attack", "save_pairs", "save_model", "proof")
"""The arguments, of any command, that name a file. `verify` checks its own, earlier."""


def check_destinations(arguments: Namespace) -> None:
    if arguments.command == "fuzz":
        return  # Its output may be a folder, and it replaces no file at all.
    taken = [name for flag in READ if isinstance(name := getattr(arguments, flag, None), str)]
    for flag in WRITTEN:
        if (name := getattr(arguments, flag, None)) is None:
            continue
        check_destination(name, taken)
        check_weights(name, arguments.model)
        if is_stdout(name) and Path(name).is_file():
            raise InputError(f"writing {name} would overwrite this command's standard output")
        if flag == "plot":
            from newise.formats.writing import check_plot

            check_plot(name)
        taken.append(name)


def check_destination(name: str, taken: Iterable[str]) -> None:
    """`taken` are the command's other files and folders, those that it reads and that it writes."""
    with file_errors("write", name):
        _check_writable(name)
    path = Path(name)
    if path.exists() and not path.is_file():
        return  # A pipe or a device holds nothing that could be lost.
    for other in taken:
        if _is_same(path, Path(other)):
            raise InputError(f"writing {name} would overwrite {other}, which this command uses")
        if Path(other).is_dir() and _is_image(path) and _is_below(path, other):
            raise InputError(f"{name} would overwrite an input or become one: save it elsewhere")


def check_weights(name: str, model: str) -> None:
    """An ONNX model can keep its weights in other files. A pipe is left for its one reading."""
    path = Path(name)
    if path.is_file() and path.stat().st_size and Path(model).is_file():
        from newise.formats.onnx.weight_files import weight_files

        if any(_is_same(path, weights) for weights in weight_files(model)):
            raise InputError(f"writing {name} would overwrite the weights of {model}")


def check_folder(name: str) -> None:
    """For a folder that is made, with its parents, once there is something to put in it."""
    path = Path(name).absolute()
    nearest = next(filter(os.path.lexists, (path, *path.parents)))
    if not _is_writable_folder(nearest):
        raise InputError(f"cannot write in {name}: {nearest} is not a writable folder")


def is_stdout(name: str) -> bool:
    try:
        return os.path.samestat(Path(name).stat(), os.fstat(1))
    except OSError:
        return False


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises an error for a loop of links.


def _is_same(path: Path, other: Path) -> bool:
    """Through symbolic and hard links, and whether or not the file exists yet."""
    try:
        return path.samefile(other)
    except ValueError:  # A damaged model can name anything.
        return False
    except OSError:
        return _real(path) == _real(other)


def _check_writable(name: str) -> None:
    path = Path(name)
    if name.endswith("/") or path.is_dir():
        raise InputError(f"cannot write {name}: it names a folder, not a file")
    try:
        path.stat()
    except FileNotFoundError:
        if not all(map(_is_writable_folder, (path.parent, _real(path).parent))):
            raise InputError(f"cannot write {name}: it must be in a writable folder") from None
    else:
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {name}: the file is not writable")


def _is_writable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.W_OK | os.X_OK)


def _is_image(path: Path) -> bool:
    """It is one now, or will be once it is written."""
    from newise.formats.inputs.streams import is_image

    return path.suffix.lower() == ".png" or is_image(path)


def _is_below(path: Path, folder: str) -> bool:
    """By any path, since a folder of images is read through its links."""
    home, exists = _real(path).parent, path.exists()
    return any(
        _is_same(parent, home) or (exists and any(_is_same(path, parent / each) for each in files))
        for parent, files in _walk(folder)
    )


def _walk(folder: str) -> Iterator[tuple[Path, list[str]]]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(here := _real(Path(parent)))
        folders[:] = [each for each in folders if _real(here / each) not in seen]
        yield here, files
