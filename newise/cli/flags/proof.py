"""The options of every command that proves something about a region around each input."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from newise.cli.flags.computation import (
    add_arithmetic,
    add_max_memory,
    add_precision,
    add_threads,
)
from newise.cli.flags.inputs import add_input_options
from newise.cli.flags.region import add_region_options, region_keywords
from newise.cli.flags.reporting import add_json
from newise.options import DEFAULT_EFFORT, DEFAULT_METHOD, DEVICES, METHODS


def method_list(text: str) -> list[str]:
    return list(dict.fromkeys(text.lower().replace(",", " ").split())) or [text]


def add_proof_options(parser: ArgumentParser, *, eps_help: str) -> None:
    add_input_options(parser)
    add_json(parser, "a line of JSON for each input")
    add_region_options(parser, eps_help)
    add_computation_options(parser)


def add_computation_options(parser: ArgumentParser) -> None:
    engine = parser.add_argument_group("computation")
    engine.add_argument(
        "--method",
        type=method_list,
        default=DEFAULT_METHOD,
        metavar="NAME..",
        help=f"{', '.join(METHODS)}; several are shown side by side (default: %(default)s)",
    )
    engine.add_argument(
        "--effort",
        type=int,
        default=DEFAULT_EFFORT,
        metavar="N",
        help="how hard 'optimized' and 'quadratic' work: 0 is quick, 10 thorough "
        "(default: %(default)s)",
    )
    add_arithmetic(engine)
    add_precision(engine)
    engine.add_argument("--device", choices=DEVICES, default="auto", help="default: %(default)s")
    add_threads(engine)
    add_max_memory(engine)


def engine_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords that `certify` and `bounds` hand to the API. Call it once: it reads files."""
    computation = ("method", "effort", "arithmetic", "precision", "device", "threads", "max_memory")
    return region_keywords(arguments) | {name: getattr(arguments, name) for name in computation}
