"""The flags that say how a model is run."""

from argparse import Namespace, _ActionsContainer
from typing import Any

from newise.cli.flags.numbers import parse_typed
from newise.options import ARITHMETICS, PRECISIONS


def add_normalization(group: _ActionsContainer, when: str) -> None:
    """`when` tells the help at which point inputs are normalised."""
    for name, effect in (("mean", "subtract this"), ("std", "divide by this")):
        group.add_argument(
            f"--{name}",
            type=parse_typed,
            nargs="+",
            metavar=name[0].upper(),
            help=f"{effect} {when}; one value, or one for each channel",
        )


def add_precision(group: _ActionsContainer) -> None:
    group.add_argument(
        "--precision", choices=PRECISIONS, default="float32", help="default: %(default)s"
    )


def add_arithmetic(group: _ActionsContainer, default: str | None = "real") -> None:
    group.add_argument(
        "--arithmetic",
        choices=ARITHMETICS,
        default=default,
        help="prove the claim for exact numbers, or for every float32 execution "
        f"(default: {default or 'real, unless the property declares float32'})",
    )


def add_threads(group: _ActionsContainer) -> None:
    group.add_argument("--threads", type=int, metavar="N", help="default: every available core")


def add_max_memory(group: _ActionsContainer) -> None:
    group.add_argument("--max-memory", metavar="SIZE", help="working memory, such as 500M or 2G")


def proof_options(arguments: Namespace) -> Any:
    """The engine's options for finding a proof to store."""
    names = ("precision", "threads", "max_memory", "effort")
    return {name: getattr(arguments, name) for name in names if name in arguments}


def add_evaluation_options(group: _ActionsContainer, when: str) -> None:
    """For the commands that run a model without proving anything."""
    add_normalization(group, when)
    add_precision(group)
    add_threads(group)
