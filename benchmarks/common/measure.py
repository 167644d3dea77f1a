"""Clocks and memory gauges for a noisy machine, and the searches for other tools' radii."""

from __future__ import annotations

import multiprocessing
import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from newise.graph.network import Floats

Value = TypeVar("Value")
SLOW_SECONDS = 3


def timed(job: Callable[[], Value]) -> tuple[float, Value]:
    began = time.perf_counter()
    value = job()
    return time.perf_counter() - began, value


def best_seconds(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each job's best time. The jobs take turns, so that a slow spell of the machine hits all."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            time.sleep(0.15)  # The previous job's threads may still be spinning.
            began = time.perf_counter()
            while True:
                best[index] = min(best[index], timed(job)[0])
                if time.perf_counter() - began > 0.2:
                    break
    return best


def values_and_seconds(
    jobs: Mapping[str, Callable[[], Value]],
) -> tuple[dict[str, Value], dict[str, float]]:
    """Each job's value and best time. One that takes over `SLOW_SECONDS` is run only once."""
    values, seconds = {}, {}
    for name, job in jobs.items():
        seconds[name], values[name] = timed(job)
    quick = {name: jobs[name] for name in jobs if seconds[name] < SLOW_SECONDS}
    seconds.update(zip(quick, best_seconds(*quick.values()), strict=True))
    return values, seconds


def bisected_radii(
    passes: Callable[[Floats], NDArray[np.bool_]], count: int, steps: int = 15
) -> Floats:
    """The field's usual search: bisection on ln ε from 0.05, by one unit a step at most."""
    guess = np.full(count, np.log(0.05))
    low, high = np.full(count, -np.inf), np.full(count, np.inf)
    for _ in range(steps):
        passed = passes(np.exp(guess))
        low, high = np.where(passed, guess, low), np.where(passed, high, guess)
        guess = np.clip((low + high) / 2, guess - 1, guess + 1)
    return np.asarray(np.exp(low))


def secant_radii(margins: Callable[[NDArray[np.intp], Floats], Floats], start: Floats) -> Floats:
    """Radii that pass, each within 0.1% of one that fails, by the secant method on ln ε.

    `margins(rows, eps)` is asked only about the unfinished rows. A poor start costs more passes,
    and no precision.
    """
    tolerance, reach = 1e-3, 20
    first = np.log(np.where(start > 0, start, 0.05))
    low, high = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    guess, margin = first.copy(), np.zeros(len(start))
    last_guess = last_margin = np.full(len(start), np.nan)
    rows = np.arange(len(start))
    while len(rows):
        margin[rows] = margins(rows, np.exp(guess[rows]))
        low, high = np.where(margin > 0, guess, low), np.where(margin > 0, high, guess)
        with np.errstate(all="ignore"):
            root = guess - margin * (guess - last_guess) / (margin - last_margin)
        root = np.where((low <= root) & (root <= high), root, (low + high) / 2)
        stride = np.where(np.isnan(last_guess), 0.05, 0.5)
        last_guess, last_margin = guess.copy(), margin.copy()
        # Keeping clear of both ends closes the bracket once the root is near either.
        root = np.clip(root, low + 0.9 * tolerance, high - 0.9 * tolerance)
        rows = np.flatnonzero((high - low > tolerance) & (abs(guess - first) < reach))
        guess[rows] = np.clip(root, guess - stride, guess + stride)[rows]
    return np.asarray(np.exp(low))


def with_peak_memory(
    job: Callable[..., Value], *arguments: Any, limit: float | None = None
) -> tuple[Value, float]:
    """Runs a module-level function in a new process; gives its result and peak resident MB.

    After `limit` seconds it raises `multiprocessing.TimeoutError`.
    """
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_run_and_gauge, (job, arguments)).get(limit)


def _run_and_gauge(job: Callable[..., Value], arguments: Any) -> tuple[Value, float]:
    value = job(*arguments)
    # getrusage would report the parent's peak, which survives exec.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return value, int(peak) / 1024


def machine() -> str:
    from newise.engine import instruction_sets

    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()} ({instruction_sets()[0]})"
