"""`newise certify`: the largest proven radius of each input, or a verdict on one radius."""

from __future__ import annotations

import signal
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from newise.cli.certify.report import Report, caption
from newise.cli.flags.inputs import labels_from, open_model_and_inputs
from newise.cli.flags.proof import engine_options
from newise.cli.flags.region import has_patch, values_of
from newise.cli.output.drift import MOST_COMPARED, run_warning
from newise.cli.output.jsonlines import print_record
from newise.cli.output.progress import announce_long_work, progress_bar
from newise.cli.output.region import radius_name
from newise.cli.output.status import GATE_FAILED
from newise.cli.output.terminal import print_sentence
from newise.errors import InputError, require
from newise.escaping import printable
from newise.formats.counterexamples import CounterexampleFile
from newise.formats.writing import save_plot
from newise.results import Result
from newise.runs.records import to_record
from newise.runs.run import Run

KEYWORDS = ("target", "attack", "threshold", "timeout")
"""The flags that go to the API, and into stored results, beside the engine's options."""


def run(arguments: Namespace) -> int:
    _check_flags(arguments)
    job = _job(arguments)
    report, points, proof = Report(job, arguments), None, None
    if arguments.proof is not None:
        from newise.cli.certify.proof import ProofFile

        proof = ProofFile(job, arguments)
    if arguments.save_attack is not None:
        points = CounterexampleFile(arguments.save_attack, job.inputs, job.network.input_shape)
    proved: dict[int, int | None] = {}
    try:
        with closing(_results(job, arguments)) as results:
            for result in results:
                report.add(result)
                if proof is not None:
                    proof.add(result)
                if result.status == "certified" and len(proved) < MOST_COMPARED:
                    proved[result.index] = result.label
                if points is not None:
                    points.describe(result.index, caption(result))
                    if result.counterexample is not None:
                        points.add(result.index, result.counterexample)
                if arguments.json:
                    print_record(to_record(result))
    finally:
        if not arguments.json:
            report.print()

    if arguments.arithmetic == "real" and (warning := run_warning(job, proved)):
        print(warning, file=sys.stderr)
    notes = [] if points is None else [points.write()]
    if arguments.plot is not None:
        from newise.runs.plot import accuracy_figure

        terms = arguments.attack, radius_name(arguments), arguments.eps
        model = Path(arguments.model).name
        save_plot(arguments.plot, accuracy_figure(report.summaries, *terms, model, report.noun))
        notes.append(f"{arguments.plot} shows {report.noun} against the radius.")
    if proof is not None and (note := proof.write()):
        notes.append(note)
    passed, verdict = report.gate()
    if passed and verdict:
        notes.append(verdict)
    if not arguments.json:
        for note in notes:
            print_sentence(note)
    failures = [verdict] * (not passed) + ([] if proof is None else proof.shortfalls)
    for failure in failures:
        print(printable(f"newise: {failure}"), file=sys.stderr)
    return GATE_FAILED if failures else 0


def _job(arguments: Namespace) -> Run:
    network, inputs = open_model_and_inputs(arguments)
    keywords = engine_options(arguments) | {name: getattr(arguments, name) for name in KEYWORDS}
    keywords["within"] = values_of(arguments, "within")
    # A table's own labels are no classes to a claim about values, and may not be whole numbers.
    labels = labels_from(arguments, inputs) if arguments.within is None else None
    return Run.checked(network, inputs, labels, **keywords)


def _results(job: Run, arguments: Namespace) -> Generator[Result, None, None]:
    """Every result of the run: the stored ones, then new ones, each stored before it is shown."""
    with ExitStack() as stack:
        file, done, methods = None, 0, len(job.methods)
        if arguments.output is not None:
            from newise.runs.stored import ResultFile, read_results

            file = stack.enter_context(closing(ResultFile(arguments.output, job, arguments.resume)))
            done = file.done
            yield from islice(read_results(arguments.output), done * methods)
        if done < len(job.inputs):
            on_workers = {} if arguments.scheduler is None else {"threads": 1}
            announce_long_work(job.network, {**job.keywords, **on_workers})
        if arguments.scheduler is None:
            results = job.results(done)
        else:
            from newise.runs.cluster import results_on

            # A closed socket would otherwise end the run without a word.
            previous = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGPIPE, previous)
            results = results_on(arguments.scheduler, arguments.cluster_wait, job, done)
        # Lines of JSON on the terminal would run through the bar.
        wanted = not (arguments.json and sys.stdout.isatty())
        step = stack.enter_context(progress_bar("Certifying", len(job.inputs), done, wanted))
        for result in stack.enter_context(closing(results)):
            if file is not None:
                file.add(result)
            if result.method == job.methods[-1]:
                step()
            yield result


def _check_flags(arguments: Namespace) -> None:
    """Refuses now what would otherwise fail after the work."""
    arguments.attack |= arguments.save_attack is not None or arguments.timeout is not None
    if arguments.resume and arguments.output is None:
        raise InputError("--resume needs --output FILE, the run to continue")
    if arguments.resume and arguments.save_attack is not None:
        raise InputError("--save-attack cannot be resumed: stored results do not hold the points")
    if arguments.radii and arguments.eps is not None:
        raise InputError("--eps decides one radius only; leave it out to report on --radii")
    if arguments.within is not None and (arguments.label, arguments.labels) != (None, None):
        raise InputError("--within is about values, so it takes no labels")
    if has_patch(arguments):
        arguments.attack = True
        if arguments.radii or arguments.plot is not None:
            raise InputError(
                "a patch has no radius for --radii or --plot; the summary has its share"
            )
    elif arguments.require_accuracy is not None and arguments.eps is None and not arguments.radii:
        raise InputError("--require-accuracy needs a radius: give --eps or --radii")
    if arguments.scheduler is not None:
        require("distributed", "cluster", "--scheduler")
