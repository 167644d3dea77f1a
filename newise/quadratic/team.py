"""Shares independent jobs among threads, and stops them all at a deadline or Ctrl-C.

BLAS runs on the thread that calls it. So its sums have one order however many threads there are,
and are in the floating-point mode that is set here.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from newise.arithmetic import standard_arithmetic
from newise.engine.budget import UNLIMITED, Budget, OutOfTimeError

_T = TypeVar("_T")
_R = TypeVar("_R")

_limits: ContextVar[tuple[Budget, threading.Event]] = ContextVar("limits")
_NO_LIMITS = UNLIMITED, threading.Event()


class _OneBlasThread:
    """The limit is the whole process's, so the first user sets it and the last takes it back."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()
        self._libraries = ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_one_blas_thread = _OneBlasThread()


def checkpoint() -> None:
    """Ends the calling job if its time is up, or its result is no longer wanted."""
    budget, cancelled = _limits.get(_NO_LIMITS)
    budget.check()
    if cancelled.is_set():
        raise OutOfTimeError


@contextmanager
def working(budget: Budget) -> Iterator[None]:
    """Overflow and NaN are silent in this block. They spoil a search, and fail verification."""
    token = _limits.set((budget, threading.Event()))
    try:
        with _one_blas_thread, np.errstate(all="ignore"):
            yield
    finally:
        _limits.reset(token)


def shared_out(job: Callable[[_T], _R], items: Iterable[_T], threads: int) -> list[_R]:
    """The job's result for each item, in order."""
    items = list(items)
    if threads <= 1 or len(items) <= 1:
        return list(map(job, items))
    budget, cancelled = _limits.get(_NO_LIMITS)[0], threading.Event()

    @standard_arithmetic
    def run(item: _T) -> _R:
        _limits.set((budget, cancelled))
        checkpoint()
        with np.errstate(all="ignore"):
            return job(item)

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(run, items))
        finally:
            cancelled.set()
