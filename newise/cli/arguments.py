"""The commands' options. Only their form is checked here: the API checks their values."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import newise
from newise.cli.flags.model import add_model_options
from newise.cli.flags.proof import method_list
from newise.cli.verify.result_file import reset_result
from newise.errors import InputError
from newise.options import METHODS

COMMANDS = {
    "certify": "find each input's largest proven radius",
    "bounds": "prove a range for each output",
    "verify": "prove a VNN-LIB property, or find an input that violates it",
    "check": "check a stored proof, with a small program of its own",
    "coverage": "measure how much of a network a suite of inputs exercises",
    "fuzz": "mutate images, guided by coverage, and save those that are misclassified",
    "attack": "attack with PGD or C&W, or score altered inputs, with quality metrics",
    "fairness": "measure a model's fairness on a table, and prove it row by row",
    "inspect": "list a model's layers, and what is unsupported",
    "supports": "answer one of the VNN-LIB standard's questions about this solver",
}
"""Each has `add_options` in NAME/options.py, which stays light, and `run` in NAME/run.py."""


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A script that abbreviated an option would break when a similar one is added.
        super().__init__(allow_abbrev=False, **settings)
        # Left alone, argparse takes -1e-1 and -1/2 for unknown options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def parse(words: Sequence[str]) -> Namespace:
    if words and words[0] == "verify":
        _reset_result(words[1:])
    # Left alone, argparse would let a list of methods swallow the file names after it.
    joined: list[str] = []
    for word in words:
        if joined[-2:-1] == ["--method"] and set(method_list(word)) <= set(METHODS):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return _build_parser().parse_args(joined)


def _reset_result(words: Sequence[str]) -> None:
    """Ahead of the other options, so that a mistake in those leaves no earlier answer behind."""
    parser = Parser(prog="newise verify", add_help=False)
    parser.add_argument("--result")
    known, others = parser.parse_known_args(words)
    if known.result is not None and not {"-h", "--help"}.intersection(others):
        reset_result(known.result, others)


def _build_parser() -> Parser:
    parser = Parser(
        prog="newise",
        description="Prove how far an input can move before a neural network changes its answer.",
        epilog="Exit status: 0 for any answer, 1 if an accuracy gate or a stored proof fails, "
        "2 for bad input or a failed write, 3 if verify fails internally, 130 after Ctrl-C.",
    )
    parser.add_argument("--version", action="version", version=newise.__version__)
    parser.add_argument("--name", action="version", version="NeWise", help="show the name and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence)
        if name not in ("check", "supports"):
            add_model_options(command)
        import_module(f"newise.cli.{name}.options").add_options(command)
    return parser
