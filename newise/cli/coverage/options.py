"""The options of `newise coverage`."""

from argparse import ArgumentParser

from newise import options as names
from newise.cli.flags.computation import add_evaluation_options
from newise.cli.flags.inputs import add_input_options
from newise.cli.flags.numbers import parse_exact, parse_nearest
from newise.cli.flags.region import StoreOutward
from newise.cli.flags.reporting import add_json, add_preset
from newise.options import DEFAULT_METHOD, METHODS


def add_options(parser: ArgumentParser) -> None:
    add_input_options(parser, "SUITE")
    parser.add_argument(
        "--profile",
        metavar="TRAIN",
        help="inputs that give each neuron its usual range; read with the same flags as SUITE",
    )
    parser.add_argument(
        "--profile-key", metavar="NAME", help="the array in an .npz profile (default: as --key)"
    )
    add_preset(parser)
    add_json(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw coverage against the suite's size")
    parser.add_argument(
        "--sizes", type=int, nargs="+", metavar="N", help="also measure the first N inputs"
    )
    _add_criteria(parser)

    proof = parser.add_argument_group("unreachable targets")
    proof.add_argument(
        "--range",
        "--clip",
        type=parse_exact,
        action=StoreOutward,
        nargs=2,
        metavar=("LO", "HI"),
        help="every input lies in this range: prove which targets none can reach",
    )
    proof.add_argument(
        "--method",
        type=str.lower,
        choices=METHODS,
        default=DEFAULT_METHOD,
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: %(default)s)",
    )

    engine = parser.add_argument_group("computation")
    add_evaluation_options(engine, "before the model")


def _add_criteria(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("criteria")
    group.add_argument(
        "--criteria",
        type=lambda text: text.replace(",", " ").split(),
        metavar="A,B",
        help=f"among {', '.join(names.CRITERIA)} (default: all that are possible)",
    )
    group.add_argument(
        "--neurons",
        type=str.lower,
        choices=("channel", "element"),
        help="what a neuron of a convolution is (default: channel, or element for covtesting)",
    )
    group.add_argument(
        "--thresholds",
        type=parse_nearest,
        nargs="+",
        metavar="T",
        help=f"of NC (default: {' '.join(map(str, names.NC_THRESHOLDS))}, or 0 if unscaled)",
    )
    group.add_argument("--unscaled", action="store_true", help="NC compares the raw values")
    for flag, default, text in (
        ("--sections", names.SECTIONS, "KMNC's sections of each range"),
        ("--top-k", names.TOP_K, "the k of TKNC and TKNP"),
        ("--buckets", names.BUCKETS, "of LSC and DSC"),
        ("--max-traces", names.MAX_TRACES, "profile inputs that surprise is measured against"),
    ):
        group.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{text} (default: %(default)s)"
        )
    for name, upper in names.SURPRISE_UPPER.items():
        group.add_argument(
            f"--{name}-upper",
            type=parse_nearest,
            metavar="U",
            help=f"where {name.upper()}'s buckets end (default: {upper:g})",
        )
    group.add_argument(
        "--surprise-layer",
        metavar="LAYER",
        help="a name, or a position from 0 (default: the last convolutional or hidden layer)",
    )
    group.add_argument("--pooled", action="store_true", help="LSC fits all classes together")
