"""The results of `certify` for people: a table, a summary, and what exactly was proved."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from fractions import Fraction

from newise.cli.output.region import conditions
from newise.cli.output.terminal import Side, print_sentence, print_table
from newise.cli.output.text import distance_text, exact_text, share_text
from newise.decimals import DOWN, UP, to_text
from newise.results import Result
from newise.runs.run import Run
from newise.runs.summary import Summary

MOST_LISTED = 100
"""A larger data set gets only the summary."""


class Report:
    def __init__(self, job: Run, arguments: Namespace) -> None:
        self._job, self._arguments = job, arguments
        self._listed: list[Result] = []
        self.summaries = {method: Summary(len(job.inputs)) for method in job.methods}
        self._radii = {radius: exact_text(radius) for radius in sorted(arguments.radii)}
        if arguments.eps is not None:
            self._radii = {Fraction(arguments.eps): to_text(arguments.eps, DOWN)}

    def add(self, result: Result) -> None:
        self.summaries[result.method].add(result)
        if len(self._job.inputs) <= MOST_LISTED:
            self._listed.append(result)

    def print(self) -> None:
        """Also for a run that stopped early, so that its finished work is not lost."""
        summaries, total = list(self.summaries.values()), len(self._job.inputs)
        done, output = summaries[-1].count, self._arguments.output
        if not done:
            return
        if self._listed:
            self._print_rows(done)
        if total > 1:
            self._print_summary()
        for sentence in _explanation(summaries, self._arguments, self._job):
            print_sentence(sentence)
        if done < total:
            advice = "" if output is None else f" Add --resume to continue {output}."
            print_sentence(f"Stopped after {done:,} of {total:,} inputs.{advice}")
        elif output is not None:
            print_sentence(f"{output} holds each input's result.")
        elif not self._listed:
            print_sentence("For each input's result, use --output or --json.")

    def gate(self) -> tuple[bool, str]:
        """Whether --require-accuracy is met, and why. Every method is sound, so the best counts."""
        required = self._arguments.require_accuracy
        if required is None:
            return True, ""
        radius, total = max(self._radii), len(self._job.inputs)
        count = max(summary.certified_at(radius) for summary in self.summaries.values())
        passed = count >= required * total
        caveats = " Without labels, each prediction is taken as right." * (self._job.labels is None)
        if self._arguments.target is not None:
            caveats += f" Only class {self._arguments.target} was ruled out."
        return passed, (
            f"Certified accuracy at {self._radii[radius]} is {share_text(count, total, DOWN)}, "
            f"which {'meets' if passed else 'is below'} the required {exact_text(100 * required)}%."
            + caveats
        )

    def _print_rows(self, inputs: int) -> None:
        methods = len(self.summaries)
        groups = (self._listed[at * methods : (at + 1) * methods] for at in range(inputs))
        rows = [_row(group, self._arguments) for group in groups]
        numeric = ("input", "label", "predicted", "rival", "seconds")
        sides: dict[str, Side] = {name: "right" if name in numeric else "left" for name in rows[0]}
        print_table(sides, (list(row.values()) for row in rows))

    def _print_summary(self) -> None:
        summaries = list(self.summaries.values())
        first, several = summaries[0], len(summaries) > 1
        if self._radii:
            columns: dict[str, Side] = {"radius": "left"}
            for method in self.summaries:
                columns[f"{method} " * several + "certified accuracy"] = "right"
            if self._arguments.attack:
                columns["under attack"] = "right"
            print_table(columns, map(self._accuracies, self._radii))
        if self._job.labels is None:
            print_sentence(
                "Without labels there is no clean accuracy: each prediction is taken as right."
            )
        else:
            print_sentence(f"Clean accuracy: {share_text(first.correct, first.count, DOWN)}.")
        for method, summary in self.summaries.items():
            print_sentence(f"{method}: " * several + _tally(summary, self._arguments))

    def _accuracies(self, radius: Fraction) -> list[str]:
        summaries = list(self.summaries.values())
        cells = [share_text(each.certified_at(radius), each.count, DOWN) for each in summaries]
        if self._arguments.attack:
            cells.append(share_text(summaries[0].unbroken_at(radius), summaries[0].count, UP))
        return [self._radii[radius], *cells]


def caption(result: Result) -> list[str]:
    """The lines beside an input in the picture of --save-attack."""
    lines = [f"label {result.label}, predicted {result.predicted}"]
    if result.attack_radius is not None:
        lines.append(f"counterexample: class {result.attack_class} beats the label")
        lines.append(distance_text(result.attack_radius, result.norm))
    return lines


def _row(results: Sequence[Result], arguments: Namespace) -> dict[str, object]:
    first = results[0]
    row: dict[str, object] = {"input": first.index}
    if first.name is not None:
        row["name"] = first.name
    row |= {"label": first.label, "predicted": first.predicted}
    if len(results) == 1:
        row |= {"status": first.status, "radius": _radius(first) or "-"}
    else:
        row |= {
            each.method: (each.eps is None and _radius(each)) or each.status for each in results
        }
    if arguments.attack:
        row["attack"] = "-" if first.attack_radius is None else to_text(first.attack_radius, UP)
        row["rival"] = "-" if first.attack_class is None else first.attack_class
    return row | {"seconds": " ".join(f"{each.seconds:.3f}" for each in results)}


def _radius(result: Result) -> str | None:
    if result.status != "certified":
        return None
    return to_text(result.radius, DOWN) + (" (capped)" if result.capped else "")


def _tally(summary: Summary, arguments: Namespace) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    tally = f"{summary.count:,} inputs: {counts}."
    if arguments.eps is None and (quartiles := summary.quartiles()):
        low, median, high = (to_text(radius, DOWN) for radius in quartiles)
        tally += f" Median certified radius: {median}. Quartiles: {low} and {high}."
    return tally


def _explanation(summaries: Sequence[Summary], arguments: Namespace, job: Run) -> Iterator[str]:
    statuses = {status for summary in summaries for status in summary.statuses}
    inputs, attacked, network = summaries[0].count, summaries[0].attacked, job.network
    rival = "every other class" if arguments.target is None else f"class {arguments.target}"
    radius = "the radius" if arguments.eps is None else to_text(arguments.eps, DOWN)
    claim = f"the label beats {rival} at every point within {radius} of"
    terms = conditions(arguments)
    if "certified" in statuses:
        subject = "the input" if inputs == 1 else "each certified input"
        yield f"Proved: {claim} {subject} ({terms})."
    else:
        yield f"Not proved: that {claim} {'the' if inputs == 1 else 'any'} input ({terms})."
    if arguments.timeout is not None:
        yield f"Each input had up to {arguments.timeout:g} s, and more time may prove more."
    if network.head is not None:
        yield f"The proof compares logits, whose order the final {network.head} keeps."
    if (threshold := job.keywords["threshold"]) is not None:
        default = ", the default after a sigmoid; see --threshold" * (arguments.threshold is None)
        yield f"The model has one output, and class 1 is above {exact_text(threshold)}{default}."
    if "misclassified" in statuses:
        yield "Misclassified: the network predicts another class at the input itself."
    if "falsified" in statuses:
        yield f"Falsified: a point within {to_text(arguments.eps, UP)} changes the answer."
    if "unknown" in statuses:
        timed = arguments.timeout is not None
        cause = "the time ran out, or " * timed + "the bounds are too loose to decide"
        advice = "" if timed or arguments.eps is None else "; --timeout may decide it"
        yield f"Unknown: {cause}, so the claim may be true{advice}."
        if not timed and arguments.eps is None and arguments.precision == "float32":
            yield "No radius at all points to a tie, or to huge values: try --precision float64."
    if attacked:
        evidence = "as onnxruntime confirms" if network.replay else "in exact arithmetic"
        yield (
            f"Attack: at this distance the rival beats the label, {evidence}, "
            "so the true radius is no larger."
        )
    if arguments.attack and attacked < inputs:
        yield "Where the attack found no counterexample ('-'), that proves nothing."
    if any(summary.capped for summary in summaries):
        yield "Capped: the search stopped at its limit; the true radius may be larger, or infinite."
