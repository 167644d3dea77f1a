"""Shows people how long work will take, and how far it has come."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from rich.console import Console

from newise.engine import checks, gpu
from newise.engine.budget import reporting_to
from newise.engine.settings import EvaluationOptions, Settings
from newise.graph.network import Network
from newise.proofs.methods import usual_passes

_LONG_SECONDS = 60  # for one input


def announce_long_work(network: Network, keywords: Mapping[str, Any]) -> None:
    """`keywords` are those of `certify` or `bounds`. Only the CPU's speed is known."""
    if gpu.is_chosen(keywords["device"]):
        return
    engine = Settings.for_evaluation(network, cast(EvaluationOptions, keywords)).engine
    methods, searches = checks.method_names(keywords["method"]), keywords["eps"] is None
    seconds = engine.pass_seconds * sum(usual_passes(method, searches) for method in methods)
    if seconds < _LONG_SECONDS:
        return
    if "timeout" not in keywords:
        advice = "--method ibp is quick but loose"
    elif keywords["timeout"] is None:
        advice = "--timeout S limits that"
    else:
        advice = f"after {keywords['timeout']:g} s it gets what has been proved by then"
    print(
        f"newise: a pass over this network takes roughly {_duration(engine.pass_seconds)}, "
        f"and an input may need {_duration(seconds)}; {advice}",
        file=sys.stderr,
    )


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.2g} s"


@contextmanager
def progress_bar(
    title: str, total: int, done: int = 0, wanted: bool = True
) -> Iterator[Callable[[], None]]:
    """Gives a function that counts one step. The bar is on stderr, and only on a terminal.

    A second bar follows any pass or search that takes long enough to report.
    """
    if not (wanted and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, completed=done)
        within = bar.add_task("This step", total=100, visible=False)
        shown = 0.0

        def follow(share: float) -> None:
            nonlocal shown
            if share < shown:  # Another pass has begun, whose time is estimated anew.
                bar.reset(within)
            shown = share
            bar.update(within, completed=round(100 * share), visible=True)

        def step() -> None:
            bar.advance(task)
            bar.update(within, visible=False)

        with reporting_to(follow):
            yield step
