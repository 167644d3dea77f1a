"""Runs a list of VNN-COMP instances, each in a new process, and replays every witness."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.common.report import figure, output_path, table, write_csv
from benchmarks.vnncomp.instances import Instance, read_instances
from benchmarks.vnncomp.replay import replays
from newise.cli.output.status import BAD_INPUT
from newise.errors import InputError

_DECIDED = ("sat", "unsat")
_PATIENCE = 60  # The competition ends a run this many seconds past its timeout.


@dataclass(frozen=True)
class Run:
    instance: Instance
    verdict: str
    """The result file's first line, or `refused` for input that NeWise does not accept."""
    seconds: float
    replayed: bool | None
    message: str

    @property
    def wrong(self) -> bool:
        return self.replayed is False or {self.verdict, self.instance.expected} == set(_DECIDED)

    @property
    def solved(self) -> bool:
        return self.verdict in _DECIDED and not self.wrong

    def record(self) -> dict[str, object]:
        instance = self.instance
        return {
            "benchmark": instance.benchmark,
            "onnx": instance.onnx,
            "vnnlib": instance.vnnlib,
            "expected": instance.expected,
            "verdict": self.verdict,
            "seconds": round(self.seconds, 3),
            "replayed": self.replayed,
            "wrong": self.wrong,
            "abcrown_verdict": instance.published,
            "abcrown_s": instance.published_seconds,
            "message": self.message,
        }


def attempt(instance: Instance, timeout: float) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.txt"
        command = [sys.executable, "-I", "-m", "newise", "verify", f"--result={result}"]
        command += [f"--timeout={timeout}", "--", instance.onnx, str(instance.vnnlib)]
        began = time.perf_counter()
        try:
            process = subprocess.run(
                command, capture_output=True, text=True, timeout=timeout + _PATIENCE
            )
        except subprocess.TimeoutExpired:
            return Run(instance, "error", timeout + _PATIENCE, None, "it ran past its timeout")
        seconds = time.perf_counter() - began
        if process.returncode:
            verdict = "refused" if process.returncode == BAD_INPUT else "error"
            return Run(instance, verdict, seconds, None, process.stderr.strip().split("\n")[-1])
        text = result.read_text(encoding="utf-8")
    verdict = text.split()[0]
    replayed = replays(instance.models, instance.vnnlib, text) if verdict == "sat" else None
    return Run(instance, verdict, seconds, replayed, "")


def summary(runs: Sequence[Run]) -> str:
    header = ["benchmark", "instances", "solved", "wrong", "refused", "errors", "total s"]
    header += ["median s", "CPU tools solved", "their median s", "α,β-CROWN solved", "its median s"]
    names = dict.fromkeys(run.instance.benchmark for run in runs)
    rows = [_row(name, [run for run in runs if run.instance.benchmark == name]) for name in names]
    note = "Times count from the start of the process. Medians are over solved instances."
    return f"{table(header, [*rows, _row('all', runs)])}\n\n{note}"


def _row(name: str, runs: Sequence[Run]) -> list[object]:
    times = [run.seconds for run in runs if run.solved]
    theirs = [run.instance for run in runs if run.instance.published in _DECIDED]
    their_times = [each.published_seconds for each in theirs if each.published_seconds is not None]
    on_cpu = [run.instance for run in runs if run.instance.cpu_tool]
    cpu_times = [each.cpu_seconds for each in on_cpu if each.cpu_seconds is not None]
    return [
        name,
        len(runs),
        len(times),
        sum(run.wrong for run in runs),
        sum(run.verdict == "refused" for run in runs),
        sum(run.verdict == "error" for run in runs),
        figure(sum(run.seconds for run in runs)),
        figure(median(times) if times else None),
        len(on_cpu) or figure(None),
        figure(median(cpu_times) if cpu_times else None),
        len(theirs) if any(run.instance.published for run in runs) else figure(None),
        figure(median(their_times) if their_times else None),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="run.sh bench vnncomp", description=__doc__)
    parser.add_argument("instances", type=Path, metavar="INSTANCES.csv")
    parser.add_argument("--timeout", type=float, metavar="S", help="default: each instance's own")
    parser.add_argument("--only", nargs="+", default=[], metavar="BENCHMARK")
    parser.add_argument("--output", type=Path, metavar="CSV", help="default: results/vnncomp.csv")
    arguments = parser.parse_args()
    try:
        instances = read_instances(arguments.instances)
    except InputError as error:
        parser.error(str(error))
    names = {each.benchmark for each in instances}
    if unknown := set(arguments.only) - names:
        parser.error(f"there is no benchmark {min(unknown)!r}, only {', '.join(sorted(names))}")
    instances = [each for each in instances if each.benchmark in (arguments.only or names)]
    output: Path = arguments.output or output_path("results", "vnncomp.csv")
    if output.exists() and output.samefile(arguments.instances):
        parser.error("--output would overwrite the list of instances")

    runs: list[Run] = []

    def rows() -> Iterator[Iterable[object]]:
        for at, each in enumerate(instances):
            run = attempt(each, each.timeout if arguments.timeout is None else arguments.timeout)
            runs.append(run)
            record = run.record()
            if not at:
                yield record.keys()
            yield record.values()
            progress = f"{at + 1}/{len(instances)} {each.benchmark} {each.vnnlib.name}"
            verdict = f"{run.verdict}{' (WRONG)' if run.wrong else ''}"
            print(f"{progress}: {verdict}, {run.seconds:.2f} s", file=sys.stderr)

    write_csv(output, rows())
    print(f"{summary(runs)} Each instance is in {output}.")
    return int(any(run.wrong or run.verdict == "error" for run in runs))


if __name__ == "__main__":
    sys.exit(main())
