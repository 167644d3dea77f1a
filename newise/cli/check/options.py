"""The options of `newise check`."""

from argparse import ArgumentParser


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument("file", metavar="FILE", help="a proof that certify or verify wrote")
    parser.add_argument(
        "--property", metavar="P", help="also confirm that the claim is this VNN-LIB file's"
    )
