"""The results of `certify` for people: a table, a summary, and what exactly was proved."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from fractions import Fraction

from newise.cli.certify.explanation import explanation
from newise.cli.flags.region import has_patch
from newise.cli.output.terminal import Side, print_sentence, print_table
from newise.cli.output.text import distance_text, exact_text, share_text
from newise.decimals import DOWN, UP, to_text
from newise.engine.perturbation import perturbations_named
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
        self._of_patch = has_patch(arguments)
        if patch := perturbations_named(arguments.perturb)[1]:
            self._radii = {Fraction(0): "{}x{}".format(*patch)}
        self.noun = "accuracy" if arguments.within is None else "share"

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
        for sentence in explanation(summaries, self._arguments, self._job):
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
        unlabelled = self._job.labels is None and self._arguments.within is None
        caveats = " Without labels, each prediction is taken as right." * unlabelled
        place = "for a patch of" if self._of_patch else "at"
        if self._arguments.target is not None:
            caveats += f" Only class {self._arguments.target} was ruled out."
        return passed, (
            f"Certified {self.noun} {place} {self._radii[radius]} is "
            f"{share_text(count, total, DOWN)}, "
            f"which {'meets' if passed else 'is below'} the required {exact_text(100 * required)}%."
            + caveats
        )

    def _print_rows(self, inputs: int) -> None:
        methods = len(self.summaries)
        groups = (self._listed[at * methods : (at + 1) * methods] for at in range(inputs))
        rows = [_row(group, self._arguments) for group in groups]
        numeric = ("input", "label", "predicted", "rival", "output", "seconds")
        sides: dict[str, Side] = {name: "right" if name in numeric else "left" for name in rows[0]}
        print_table(sides, (list(row.values()) for row in rows))

    def _print_summary(self) -> None:
        summaries = list(self.summaries.values())
        first, several = summaries[0], len(summaries) > 1
        if self._radii:
            columns: dict[str, Side] = {"patch" if self._of_patch else "radius": "left"}
            for method in self.summaries:
                columns[f"{method} " * several + f"certified {self.noun}"] = "right"
            if self._arguments.attack:
                columns["under attack"] = "right"
            print_table(columns, map(self._accuracies, self._radii))
        if self._job.labels is not None:
            print_sentence(f"Clean accuracy: {share_text(first.correct, first.count, DOWN)}.")
        elif self._arguments.within is None:
            print_sentence(
                "Without labels there is no clean accuracy: each prediction is taken as right."
            )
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
    lines = [] if result.within else [f"label {result.label}, predicted {result.predicted}"]
    if result.attack_class is not None:
        lines.append(f"counterexample: class {result.attack_class} beats the label")
    if result.attack_output is not None:
        lines.append(f"counterexample: output {result.attack_output} moves too far")
    if result.attack_radius is not None:
        is_mapped = result.per_feature or result.directions or result.perturb
        lines.append(distance_text(result.attack_radius, result.norm) + " in t" * bool(is_mapped))
    if result.position is not None:
        lines.append("patch at row {}, column {}".format(*result.position))
    return lines


def _row(results: Sequence[Result], arguments: Namespace) -> dict[str, object]:
    first, of_patch = results[0], has_patch(arguments)
    row: dict[str, object] = {"input": first.index}
    if first.name is not None:
        row["name"] = first.name
    if arguments.within is None:
        row |= {"label": first.label, "predicted": first.predicted}
    if len(results) > 1:
        searched = arguments.eps is None and not of_patch
        row |= {each.method: (searched and _radius(each)) or each.status for each in results}
    else:
        row |= {"status": first.status} | ({} if of_patch else {"radius": _radius(first)})
    if of_patch:
        first = max(results, key=lambda each: (each.status == "falsified", bool(each.position)))
        row["position"] = first.position and "{}, {}".format(*first.position)
    elif arguments.attack:
        row["attack"] = None if first.attack_radius is None else to_text(first.attack_radius, UP)
    if arguments.attack:
        row |= {"output": first.attack_output} if first.within else {"rival": first.attack_class}
    row["seconds"] = " ".join(f"{each.seconds:.3f}" for each in results)
    return {name: "-" if cell is None else cell for name, cell in row.items()}


def _radius(result: Result) -> str | None:
    if result.status != "certified":
        return None
    return to_text(result.radius, DOWN) + (" (capped)" if result.capped else "")


def _tally(summary: Summary, arguments: Namespace) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    tally = f"{summary.count:,} inputs: {counts}."
    if arguments.eps is None and not has_patch(arguments) and (quartiles := summary.quartiles()):
        low, median, high = (to_text(radius, DOWN) for radius in quartiles)
        tally += f" Median certified radius: {median}. Quartiles: {low} and {high}."
    return tally
