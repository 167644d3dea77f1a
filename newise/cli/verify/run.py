"""`newise verify`: decides a VNN-LIB property. This process only keeps the time, and reports."""

from __future__ import annotations

import math
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from newise.cli.output import ctrl_c
from newise.cli.output.destinations import check_folder
from newise.cli.output.jsonlines import print_record
from newise.cli.output.status import INTERNAL_FAILURE, NOT_PROVED
from newise.cli.verify import report
from newise.cli.verify.models import Given, listed_models
from newise.cli.verify.report import Outcome
from newise.cli.verify.result_file import write_result
from newise.errors import InputError, file_errors
from newise.escaping import printable
from newise.isolation import ChildError, in_child

_GRACE = 0.4  # Seconds after the timeout in which the solver can still stop by itself.


def run(arguments: Namespace) -> int:
    # Until now the process has only computed, so its CPU time is its age.
    began = time.monotonic() - time.process_time()
    given, query = _files(arguments)
    if arguments.timeout is not None and not 0 <= arguments.timeout <= 1e9:
        raise InputError(f"--timeout must be from 0 to 1e9 seconds, not {arguments.timeout:g}")
    if arguments.serialise_assignments is not None:
        check_folder(arguments.serialise_assignments)
    deadline = began + (math.inf if arguments.timeout is None else arguments.timeout)

    def work() -> Outcome:
        from newise.cli.verify.worker import solve

        return solve(given, query, deadline, arguments)

    try:
        outcome = in_child(work, deadline + _GRACE)
    except TimeoutError:
        outcome = Outcome("timeout", arithmetic=arguments.arithmetic)
    except ChildError as error:
        print(f"newise: internal error: {error}", file=sys.stderr)
        return INTERNAL_FAILURE
    seconds = time.monotonic() - began
    if outcome.warning:
        print(outcome.warning, file=sys.stderr)
    if outcome.serialised:
        _save_tensors(Path(arguments.serialise_assignments), outcome.serialised)
    if arguments.result is not None:
        write_result(arguments.result, report.competition_text(outcome))
    if arguments.json:
        print_record(report.record(outcome, seconds))
    elif arguments.network is not None:
        print(report.standard_text(outcome))
    else:
        print(report.plain_text(outcome, seconds))
    return 0 if arguments.proof is None else _store_proof(outcome, given, query, arguments)


def _store_proof(outcome: Outcome, given: Given, query: str, arguments: Namespace) -> int:
    """After the answer is out, since it takes time of its own."""
    from newise.certificates.writing import NoProofError
    from newise.cli.verify.worker import write_proof

    sys.stdout.flush()
    note = f"The answer is not unsat, so {arguments.proof} was not written."
    if outcome.status == "unsat":
        try:
            write_proof(given, query, arguments)
        except NoProofError as error:
            print(printable(f"newise: {arguments.proof} was not written: {error}"), file=sys.stderr)
            return NOT_PROVED
        note = f"{arguments.proof} holds the proof; `newise check` checks it."
    if not arguments.json and arguments.network is None:
        print(printable(note))
    return 0


def _files(arguments: Namespace) -> tuple[Given, str]:
    """The models and the property."""
    if (arguments.network is None) == (arguments.property is None):
        raise InputError("give either MODEL PROPERTY, or QUERY --network NAME=FILE")
    if arguments.network is None:
        if arguments.serialise_assignments is not None:
            raise InputError("--serialise-assignments needs the form QUERY --network NAME=FILE")
        return listed_models(arguments.model), arguments.property
    given: Given = []
    for word in arguments.network:
        name, _, model = word.partition("=")
        if not (name and model):
            raise InputError(f"--network takes NAME=FILE, not {word!r}")
        given.append((name, model))
    return given, arguments.model


def _save_tensors(folder: Path, tensors: dict[str, bytes]) -> None:
    """All or none, so that no tensor stands beside one of another witness."""
    from newise.formats.writing import whole_file

    with ctrl_c.held(), file_errors("write", folder), ExitStack() as drafts:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in tensors.items():
            file = drafts.enter_context(whole_file(report.tensor_file(folder, name)))
            file.write(content)
            file.flush()
