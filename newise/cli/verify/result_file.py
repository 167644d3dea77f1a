"""The file that `verify --result` names. It says `error` until there is an answer."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from os.path import isfile
from pathlib import Path

from newise.cli.output.destinations import check_destination, check_weights, is_stdout
from newise.cli.verify.models import listed_models
from newise.errors import InputError, file_errors

_INPUT_SUFFIXES = (".onnx", ".h5", ".keras", ".vnnlib", ".gz")
_FIRST_LINES = (b"sat\n", b"unsat\n", b"unknown\n", b"timeout\n", b"error\n")


def reset_result(name: str, other_words: Iterable[str]) -> None:
    """Replace an earlier run's answer, but never a file that this run may be meant to read."""
    # In `--network=NAME=FILE` the file follows the second sign.
    ends = (word.split("=", cuts)[-1] for word in other_words for cuts in range(3))
    named = (file for end in ends for _, file in listed_models(end))
    files = list(dict.fromkeys(filter(isfile, named)))
    check_destination(name, files)
    if not _is_stream(name):
        if Path(name).exists() and name.lower().endswith(_INPUT_SUFFIXES):
            raise InputError(f"--result would overwrite the model or property {name}")
        if not _holds_an_answer(name):  # Reading the model is slow, and the clock is running.
            for file in files:
                check_weights(name, file)
        write_result(name, "error")


def write_result(name: str, text: str) -> None:
    """In place, since the caller may hold the file open."""
    if is_stdout(name):
        print(text)
        return
    with file_errors("write", name):
        try:
            Path(name).write_text(f"{text}\n", encoding="utf-8")
        except BaseException:
            if not _is_stream(name):  # "sat" with half a witness would pass for an answer.
                with suppress(OSError):
                    Path(name).write_text("error\n", encoding="utf-8")
            raise


def _is_stream(name: str) -> bool:
    """It holds no earlier answer, and what is written to it cannot be taken back."""
    return is_stdout(name) or (Path(name).exists() and not Path(name).is_file())


def _holds_an_answer(name: str) -> bool:
    with suppress(OSError), Path(name).open("rb") as file:
        return file.readline(10) in _FIRST_LINES
    return False
