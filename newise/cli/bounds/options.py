"""The options of `newise bounds`."""

from argparse import ArgumentParser

from newise.cli.flags.proof import add_proof_options


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--layers", action="store_true", help="bound every layer as well")
    add_proof_options(parser, eps_help="the region's radius")
