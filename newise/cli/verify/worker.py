"""The part of `newise verify` that can be slow: importing, loading and solving."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from newise.cli.flags.computation import proof_options
from newise.cli.flags.model import stated_shape
from newise.cli.output.destinations import check_destination, check_weights
from newise.cli.output.drift import property_warning
from newise.cli.verify.models import Given, model_files
from newise.cli.verify.report import SHOWN, Outcome, Values, tensor_file
from newise.engine.budget import Budget
from newise.engine.settings import Options
from newise.errors import InputError
from newise.formats import load
from newise.formats.input_shapes import Sighting
from newise.formats.vnnlib import load_property
from newise.graph.network import Network
from newise.proofs.verify import arithmetic_of, decide
from newise.properties import Property
from newise.properties.declarations import DeclaredTensor

if TYPE_CHECKING:
    from newise.certificates.writing import Writer

_TIME_TO_COMPARE = 2  # seconds. With less left, the warning could cost the answer.


def solve(given: Given, path: str, deadline: float, options: Namespace) -> Outcome:
    """`path` is the property's, and `deadline` is on the monotonic clock."""
    unwanted = load_property(path)
    files = model_files(given, unwanted.networks, path)
    tensors = [
        (tensor, is_output)
        for each in unwanted.networks
        for is_output, side in ((False, each.inputs), (True, each.outputs))
        for tensor in side
    ]
    if options.serialise_assignments is not None:
        _check_tensor_files([tensor.name for tensor, _ in tensors], files, path, options)
    networks = _networks(files, unwanted, path, options)
    if options.proof is not None:
        from newise.certificates.writing import check_arithmetic

        check_arithmetic(arithmetic_of(unwanted, options.arithmetic))
        check_destination(options.proof, filter(None, (*files, path, options.result)))
        _writer(files, networks, options).cases_of(path)
    computation = Options(
        precision=options.precision, threads=options.threads, max_memory=options.max_memory
    )
    budget, attack = Budget(deadline), not options.no_attack
    verdict = decide(networks, unwanted, budget, attack, computation, options.arithmetic)
    outcome = Outcome(verdict.status, verdict.domains, arithmetic=verdict.arithmetic)
    if verdict.witness is None:
        is_real_proof = (verdict.status, verdict.arithmetic) == ("unsat", "real")
        if is_real_proof and budget.seconds_left > _TIME_TO_COMPARE:
            outcome = replace(outcome, warning=property_warning(networks, unwanted))
        return replace(outcome, vacuous=not unwanted.compact_cases)
    inputs = list(map(_in_full, verdict.witness.inputs))
    outputs = [Decimal(repr(value)) for value in verdict.witness.outputs.tolist()]
    if not tensors:
        return replace(outcome, witness=(_numbered("X", inputs), _numbered("Y", outputs)))
    sides, witness, serialised = (iter(inputs), iter(outputs)), [], {}
    for tensor, is_output in tensors:
        numbers = list(islice(sides[is_output], tensor.size))
        names = [tensor.element(at) for at in range(min(SHOWN, len(numbers)))]
        witness.append(Values(tensor.name, is_output, numbers, names, tensor.heading))
        if options.serialise_assignments is not None:
            serialised[tensor.name] = _serialised(tensor, numbers)
    return replace(outcome, witness=tuple(witness), serialised=serialised)


def write_proof(given: Given, path: str, options: Namespace) -> None:
    unwanted = load_property(path)
    files = model_files(given, unwanted.networks, path)
    writer = _writer(files, _networks(files, unwanted, path, options), options)
    writer.write_property(options.proof, path, options.timeout)


def _writer(files: list[str], networks: list[Network], options: Namespace) -> Writer:
    from newise.certificates.writing import Writer  # SciPy is slow to load.

    if len(networks) > 1:
        raise InputError("--proof covers only a property of one network")
    return Writer.of(files[0], networks[0], proof_options(options))


def _networks(files: list[str], unwanted: Property, path: str, options: Namespace) -> list[Network]:
    """A file that stands twice gives the very same object, from which the solver knows ties."""
    shapes = [
        each.inputs[0].shape if len(each.inputs) == 1 else (sum(t.size for t in each.inputs),)
        for each in unwanted.networks
    ]
    loaded: dict[str, Network] = {}
    for file, shape in zip(files, shapes or [(unwanted.inputs,)], strict=True):
        if file not in loaded:
            known = stated_shape(options) or Sighting(path, [shape or (1,)].copy)
            loaded[file] = load(file, options.activation, options.model_output, input_shape=known)
    return [loaded[file] for file in files]


def _check_tensor_files(names: list[str], models: list[str], path: str, options: Namespace) -> None:
    folder = Path(options.serialise_assignments)
    if folder.is_dir():
        for name in (str(tensor_file(folder, each)) for each in names):
            check_destination(name, filter(None, (*models, path, options.result)))
            for model in models:
                check_weights(name, model)


def _in_full(value: Fraction) -> Decimal:
    """Exact, unless it has no finite decimal: a shorter number could lie outside the box."""
    digits = 20 + value.numerator.bit_length() + value.denominator.bit_length()
    return Context(prec=digits).divide(value.numerator, value.denominator)


def _numbered(letter: str, numbers: list[Decimal]) -> Values:
    names = [f"{letter}_{at}" for at in range(min(SHOWN, len(numbers)))]
    return Values(letter, letter == "Y", numbers, names)


def _serialised(tensor: DeclaredTensor, numbers: list[Decimal]) -> bytes:
    from onnx import numpy_helper

    array = np.array(numbers, np.float64).reshape(tensor.shape)
    if tensor.element_type == "float32":
        array = array.astype(np.float32)
    return bytes(numpy_helper.from_array(array, tensor.name).SerializeToString())
