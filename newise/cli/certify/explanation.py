"""The sentences below `certify`'s tables: what exactly was proved, and what each status means."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence

from newise.cli.flags.region import has_patch
from newise.cli.output.region import conditions, extent, values_text
from newise.cli.output.text import ARITHMETIC_SENTENCES, exact_text
from newise.decimals import DOWN, UP, to_text
from newise.runs.run import Run
from newise.runs.summary import Summary


def explanation(summaries: Sequence[Summary], arguments: Namespace, job: Run) -> Iterator[str]:
    statuses = {status for summary in summaries for status in summary.statuses}
    is_proved, inputs = "certified" in statuses, summaries[0].count
    radius = "the radius" if arguments.eps is None else to_text(arguments.eps, DOWN)
    subject = "the input" if inputs == 1 else "each certified input" if is_proved else "any input"
    yield (
        f"{'Proved:' if is_proved else 'Not proved: that'} {_claim(arguments, job)} "
        f"{extent(arguments, radius, subject)} ({conditions(arguments)}). "
        + ARITHMETIC_SENTENCES[arguments.arithmetic]
    )
    if arguments.timeout is not None:
        yield f"Each input had up to {arguments.timeout:g} s, and more time may prove more."
    if job.network.head is not None and arguments.within is None:
        yield f"The proof compares logits, whose order the final {job.network.head} keeps."
    if (threshold := job.keywords["threshold"]) is not None:
        default = ", the default after a sigmoid; see --threshold" * (arguments.threshold is None)
        yield f"The model has one output, and class 1 is above {exact_text(threshold)}{default}."
    if "misclassified" in statuses:
        yield "Misclassified: the network predicts another class at the input itself."
    if "unknown" in statuses:
        yield from _unknown(arguments)
    yield from _counterexamples(summaries, "falsified" in statuses, arguments, job)
    if any(summary.capped for summary in summaries):
        yield "Capped: the search stopped at its limit; the true radius may be larger, or infinite."


def _claim(arguments: Namespace, job: Run) -> str:
    if (within := arguments.within) is None:
        rival = "every other class" if arguments.target is None else f"class {arguments.target}"
        return f"the label beats {rival}"
    is_one = not isinstance(within, str) and len(within) == 1
    tolerance = values_text(within) if is_one else f"its tolerance ({values_text(within)})"
    noun = "output" if job.network.head is None else f"output of the final {job.network.head}"
    outputs = f"{'each' if job.network.output_size > 1 else 'the'} {noun}"
    return f"{outputs} stays within {tolerance} of its value at the input,"


def _unknown(arguments: Namespace) -> Iterator[str]:
    timed, searched = arguments.timeout is not None, arguments.eps is None
    searched &= not has_patch(arguments)
    cause = "the time ran out, or " * timed + "the bounds are too loose to decide"
    advice = "" if timed or searched else "; --timeout may decide it"
    yield f"Unknown: {cause}, so the claim may be true{advice}."
    if arguments.arithmetic == "float32":
        yield "Rounding that may exceed the margin, or values that may overflow, also give unknown."
    elif not timed and searched and arguments.precision == "float32":
        cause = "a tie" if arguments.within is None else "a tolerance near the rounding error"
        yield f"No radius at all points to {cause}, or to huge values: try --precision float64."


def _counterexamples(
    summaries: Sequence[Summary], is_falsified: bool, arguments: Namespace, job: Run
) -> Iterator[str]:
    of_values, first = arguments.within is not None, summaries[0]
    event = "the output shown moves too far" if of_values else "the rival beats the label"
    evidence = "as onnxruntime confirms" if job.network.replay else "in exact arithmetic"
    if has_patch(arguments):
        if is_falsified:
            yield f"Falsified: for some values in the patch {event}, {evidence}."
        if any(summary.statuses.keys() & {"falsified", "unknown"} for summary in summaries):
            yield "Position: the top row and left column, from 0, of a patch that is not proved."
        return
    if is_falsified:
        effect = "moves an output too far" if of_values else "changes the answer"
        yield f"Falsified: a point within {to_text(arguments.eps, UP)} {effect}."
    if first.attacked:
        yield f"Attack: at this distance {event}, {evidence}, so the true radius is no larger."
    if arguments.attack and first.attacked < first.count:
        yield "Where the attack found no counterexample ('-'), that proves nothing."
