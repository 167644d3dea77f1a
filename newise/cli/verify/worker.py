"""The part of `newise verify` that can be slow: importing, loading and solving."""

from __future__ import annotations

from argparse import Namespace
from decimal import Context, Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np

from newise.cli.flags.model import stated_shape
from newise.cli.output.destinations import check_destination, check_weights
from newise.cli.verify.report import SHOWN, Outcome, Values, tensor_file
from newise.engine.budget import Budget
from newise.engine.settings import Options
from newise.errors import InputError
from newise.formats import load
from newise.formats.input_shapes import Sighting
from newise.formats.vnnlib import load_query
from newise.formats.vnnlib.queries import DeclaredNetwork, DeclaredTensor
from newise.proofs.verify import decide


def solve(model: str, path: str, name: str | None, deadline: float, options: Namespace) -> Outcome:
    """`name` is the one given to --network, and `deadline` is on the monotonic clock."""
    query = load_query(path)
    declared = query.network
    if name is not None:
        _check_name(name, declared, path)
    if declared is not None and options.serialise_assignments is not None:
        _check_tensor_files(declared, model, path, options)
    seen = Sighting(path, lambda: [query.unwanted.input_shape or (query.unwanted.inputs,)])
    shape = stated_shape(options) or seen
    network = load(model, options.activation, options.model_output, input_shape=shape)
    computation = Options(
        precision=options.precision, threads=options.threads, max_memory=options.max_memory
    )
    verdict = decide(network, query.unwanted, Budget(deadline), not options.no_attack, computation)
    if verdict.witness is None:
        return Outcome(verdict.status, verdict.domains, vacuous=not query.unwanted.compact_cases)
    inputs = list(map(_in_full, verdict.witness.inputs))
    outputs = [Decimal(repr(value)) for value in verdict.witness.outputs.tolist()]
    if declared is None:
        return Outcome("sat", verdict.domains, (_numbered("X", inputs), _numbered("Y", outputs)))
    tensors = (declared.input, inputs), (declared.output, outputs)
    wanted = () if options.serialise_assignments is None else tensors
    return Outcome(
        "sat",
        verdict.domains,
        (_indexed(*tensors[0]), _indexed(*tensors[1])),
        {tensor.name: _serialised(tensor, numbers) for tensor, numbers in wanted},
    )


def _check_name(name: str, declared: DeclaredNetwork | None, path: str) -> None:
    if declared is None:
        raise InputError(f"{path} is VNN-LIB 1.0, which names no network: give MODEL PROPERTY")
    if name != declared.name:
        raise InputError(f"{path} declares the network {declared.name!r}, not {name!r}")


def _check_tensor_files(
    declared: DeclaredNetwork, model: str, path: str, options: Namespace
) -> None:
    folder = Path(options.serialise_assignments)
    if folder.is_dir():
        for tensor in (declared.input, declared.output):
            name = str(tensor_file(folder, tensor.name))
            check_destination(name, filter(None, (model, path, options.result)))
            check_weights(name, model)


def _in_full(value: Fraction) -> Decimal:
    """Exact, unless it has no finite decimal: a shorter number could lie outside the box."""
    digits = 20 + value.numerator.bit_length() + value.denominator.bit_length()
    return Context(prec=digits).divide(value.numerator, value.denominator)


def _numbered(letter: str, numbers: list[Decimal]) -> Values:
    return Values(numbers, [f"{letter}_{at}" for at in range(min(SHOWN, len(numbers)))])


def _indexed(tensor: DeclaredTensor, numbers: list[Decimal]) -> Values:
    names = [tensor.element(at) for at in range(min(SHOWN, len(numbers)))]
    return Values(numbers, names, tensor.heading)


def _serialised(tensor: DeclaredTensor, numbers: list[Decimal]) -> bytes:
    from onnx import numpy_helper

    array = np.array(numbers, np.float64).reshape(tensor.shape)
    return bytes(numpy_helper.from_array(array, tensor.name).SerializeToString())
