"""`newise bounds`: the proven range of each output, and of each layer on request."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import newise
from newise.cli.bounds.report import OUTPUT_NAMES, Found, print_layers, print_outputs, print_records
from newise.cli.flags.inputs import open_model_and_inputs
from newise.cli.flags.proof import engine_options
from newise.cli.flags.region import has_patch, values_of
from newise.cli.output.progress import announce_long_work, progress_bar
from newise.cli.output.region import conditions, extent
from newise.cli.output.terminal import print_sentence
from newise.cli.output.text import ARITHMETIC_SENTENCES
from newise.decimals import DOWN, to_text
from newise.engine.checks import method_names
from newise.errors import InputError
from newise.graph.network import Network
from newise.proofs.bounds import Brackets

MOST_TOGETHER = 500
"""Inputs bounded at a time, and shown in one table."""
_LEAST_TOGETHER = 16
_BLOCK_ELEMENTS = 2**20


def run(arguments: Namespace) -> None:
    if arguments.eps is None and not has_patch(arguments):
        raise InputError("the following arguments are required: --eps; see 'newise bounds --help'")
    network, inputs = open_model_and_inputs(arguments)
    options = engine_options(arguments)
    claim = {"rows": values_of(arguments, "rows"), "timeout": arguments.timeout}
    announce_long_work(network, options)
    kept = network.nodes if arguments.layers else (network.nodes[0], network.nodes[-1])
    step = min(max(_LEAST_TOGETHER, _BLOCK_ELEMENTS // sum(n.size for n in kept)), MOST_TOGETHER)
    is_timed = arguments.timeout is not None
    if "quadratic" in method_names(arguments.method) or has_patch(arguments) or is_timed:
        step = 1  # Each input takes long enough to be shown.
    finite = is_reached = True
    for start in range(0, len(inputs), step):
        values = inputs.read(start, start + step)
        with progress_bar("Bounding", len(inputs), start):
            found = [
                _bound(network, values, options | {"method": name}, claim, arguments.layers)
                for name in method_names(arguments.method)
            ]
        finite &= all(np.isfinite([each.lower, each.upper]).all() for each in found)
        is_reached &= not any(np.isnan(each.reached or ()).any() for each in found)
        if arguments.json:
            print_records(found, start, inputs.names, options | claim, network.head)
            continue
        if arguments.layers:
            print_layers(found, start)
        print_outputs(found, start, "output" if arguments.rows is None else "row")
    if arguments.json:
        return
    subject = OUTPUT_NAMES[network.head]
    if arguments.rows is not None:
        subject = f"sum that a row of {arguments.rows} makes of the {subject} values"
    print_sentence(
        f"Proved: each {subject} stays in its range "
        f"{extent(arguments, to_text(arguments.eps or 0, DOWN))} ({conditions(arguments)}). "
        + ARITHMETIC_SENTENCES[arguments.arithmetic]
    )
    if is_timed:
        print_sentence(
            "Some point gives the least value shown, and some the largest, so the true ends lie "
            "between those and the bounds. More time may narrow them."
            if is_reached
            else "Where the table shows nan, the time ended before any point was tried."
        )
    if not finite:
        advice = " Try --precision float64." * (arguments.arithmetic == "real")
        print_sentence(f"An infinite bound says nothing: values overflowed.{advice}")
    if arguments.layers and network.head is not None:
        print_sentence(f"The last layer holds the logits, before the final {network.head}.")


def _bound(
    network: Network,
    values: NDArray[Any],
    options: dict[str, Any],
    claim: dict[str, Any],
    by_layer: bool,
) -> Found:
    method = options["method"]
    layers = newise.layer_bounds(network, values, **options) if by_layer else []
    if layers and network.head is None and all(each is None for each in claim.values()):
        return Found(method, layers[-1].lower, layers[-1].upper, layers)
    found = newise.bounds(network, values, **options, **claim)
    reached = (found.least, found.largest) if isinstance(found, Brackets) else None
    return Found(method, *found, layers, reached)
