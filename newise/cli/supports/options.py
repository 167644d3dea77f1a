"""The options of `newise supports`: the questions that the VNN-LIB 2.0 standard lets a tool ask."""

from argparse import ArgumentParser

QUESTIONS = {
    "onnx-opset-versions": "the oldest and newest opset",
    "onnx-element-types": "the types that a query may declare",
    "onnx-operators": "the operators that a model may use",
    "vnnlib-versions": "the oldest and newest version that --network takes",
    "hidden-node-theories": "NH: no hidden nodes",
    "multiple-input-output-theories": "how many input and output tensors a network may have",
    "multiple-network-theories": "how many networks a query may have, and how alike",
    "multiple-node-comparison-theories": "which tensors one comparison may relate",
    "arithmetic-complexity-theories": "the arithmetic that a comparison may use",
    "optimised-disjunctive-reasoning": "whether alternatives share work",
    "serialise-assignments": "whether verify has this option",
}


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group(required=True)
    for name, meaning in QUESTIONS.items():
        group.add_argument(
            f"--{name}", dest="question", action="store_const", const=name, help=meaning
        )
