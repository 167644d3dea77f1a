"""The options of `newise bounds`."""

from argparse import ArgumentParser

from newise.cli.flags.numbers import parse_nearest
from newise.cli.flags.proof import add_proof_options


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--layers", action="store_true", help="bound every layer as well")
    parser.add_argument(
        "--rows", metavar="FILE", help="a matrix C: bound each row of C y in place of the outputs y"
    )
    parser.add_argument(
        "--timeout",
        type=parse_nearest,
        metavar="S",
        help="narrow each input's ranges for up to S seconds, and show values that are reached",
    )
    add_proof_options(parser, eps_help="the region's radius")
