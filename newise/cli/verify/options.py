"""The options of `newise verify`."""

from argparse import ArgumentParser

from newise.cli.flags.computation import add_arithmetic, add_max_memory, add_precision, add_threads
from newise.cli.flags.numbers import parse_nearest
from newise.cli.flags.reporting import add_json, add_proof_file


def add_options(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s MODEL PROPERTY [options]\n       %(prog)s QUERY --network NAME=FILE... [options]"
    )
    second = parser.add_argument(
        "property", metavar="PROPERTY", help="a VNN-LIB 1.0 or 2.0 file, plain or gzipped"
    )
    second.required = False  # With nargs="?", no option could stand between the two files.
    parser.add_argument(
        "--timeout",
        type=parse_nearest,
        metavar="S",
        help="seconds from the start of the process (default: no limit)",
    )
    parser.add_argument("--result", metavar="FILE", help="write the answer in VNN-COMP's format")
    add_proof_file(parser)
    add_json(parser)

    standard = parser.add_argument_group("the VNN-LIB 2.0 standard's form")
    standard.add_argument(
        "--network",
        action="append",
        metavar="NAME=FILE",
        help="the model of the network that QUERY declares as NAME; repeat it for each network",
    )
    standard.add_argument(
        "--serialise-assignments",
        metavar="DIR",
        help="save a witness as an ONNX TensorProto for each tensor, DIR/NAME.pb",
    )

    engine = parser.add_argument_group("computation")
    engine.add_argument(
        "--no-attack", action="store_true", help="try only the points that branch and bound meets"
    )
    add_arithmetic(engine, None)
    add_precision(engine)
    add_threads(engine)
    add_max_memory(engine)
