"""The flags that say which figures are reported, and in what form."""

from argparse import ArgumentParser

from newise.options import PRESETS


def add_proof_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--proof", metavar="FILE", help="store the proof, for `newise check` to check"
    )


def add_json(parser: ArgumentParser, what: str = "one JSON object") -> None:
    parser.add_argument("--json", action="store_true", help=f"print {what}")


def add_preset(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--preset",
        type=str.lower,
        choices=PRESETS,
        default="standard",
        help="covtesting follows that study's code (default: %(default)s)",
    )
