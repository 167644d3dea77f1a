"""`newise supports`: one capability, an item a line, in the VNN-LIB 2.0 standard's terms."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence

_ANSWERS = {
    "onnx-element-types": ["real", "float32"],
    "vnnlib-versions": ["2.0", "2.0"],
    "hidden-node-theories": ["NH"],
    "multiple-input-output-theories": ["SIO", "MIO"],
    "multiple-network-theories": ["SNET", "MENET", "MINET", "MNET"],
    "multiple-node-comparison-theories": ["SNC", "MNC"],
    "arithmetic-complexity-theories": ["BND", "OUTC", "LIN", "POLY"],
    "optimised-disjunctive-reasoning": ["true"],
    "serialise-assignments": ["true"],
}


def run(arguments: Namespace) -> None:
    print(*_answer(arguments.question), sep="\n")


def _answer(question: str) -> Sequence[object]:
    if question == "onnx-operators":
        from newise.formats.onnx.execution import MODELLED
        from newise.formats.onnx.operators import OPERATORS

        # An operator with no list of types has them all.
        return sorted(
            each.rpartition(".")[2] + " real" * (each not in MODELLED) for each in OPERATORS
        )
    if question == "onnx-opset-versions":
        import onnx

        from newise.formats.onnx.reader import OLDEST_OPSET

        return [OLDEST_OPSET, onnx.defs.onnx_opset_version()]
    return _ANSWERS[question]
