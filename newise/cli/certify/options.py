"""The options of `newise certify`."""

from argparse import ArgumentParser

from newise.cli.flags.inputs import add_labels
from newise.cli.flags.model import add_threshold
from newise.cli.flags.numbers import parse_nearest, parse_radius, parse_share
from newise.cli.flags.proof import add_proof_options
from newise.cli.flags.region import StoreValuesOrFile
from newise.cli.flags.reporting import add_proof_file


def add_options(parser: ArgumentParser) -> None:
    classes = parser.add_argument_group("classes")
    add_labels(classes)
    classes.add_argument(
        "--target", type=int, metavar="N", help="prove against this class only (default: all)"
    )
    add_threshold(classes)
    parser.add_argument_group("values, in place of classes").add_argument(
        "--within",
        action=StoreValuesOrFile,
        nargs="+",
        metavar="D",
        help="prove that each output stays within D of its value at the input; one, or one each",
    )
    attack = parser.add_argument_group("counterexamples")
    attack.add_argument(
        "--attack", action="store_true", help="also find the nearest point that changes the answer"
    )
    attack.add_argument(
        "--save-attack",
        metavar="FILE",
        help="attack, and save the points as .npy or show them in a .png",
    )
    parser.add_argument(
        "--timeout",
        type=parse_nearest,
        metavar="S",
        help="limit each input to S seconds; spare time goes to an attack and to proving more",
    )
    add_proof_file(parser)
    add_proof_options(parser, eps_help="decide this one radius")
    _add_data_set_options(parser)


def _add_data_set_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("data sets")
    group.add_argument(
        "--radii",
        type=parse_radius,
        nargs="+",
        default=[],
        metavar="R",
        help="report the certified accuracy at these radii",
    )
    group.add_argument(
        "--require-accuracy",
        type=parse_share,
        metavar="A",
        help="exit 1 unless this share (0.9 or 90%%) is certified at --eps, or at all --radii",
    )
    group.add_argument("--output", metavar="FILE", help="store each result, as .jsonl or .csv")
    group.add_argument("--resume", action="store_true", help="continue the run in --output")
    group.add_argument(
        "--plot", metavar="FILE", help="draw accuracy against the radius, as .png, .svg or .pdf"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    group.add_argument(
        "--cluster-wait",
        type=int,
        default=30,
        metavar="S",
        help="seconds to wait for the scheduler, or for any worker (default: %(default)s)",
    )
