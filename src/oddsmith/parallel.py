"""Threads for block-wise work.

Each call makes its own pool, so none is inherited across a fork or shared between fits.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from oddsmith.errors import OddsmithError

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """The threads to use: `ODDSMITH_THREADS`, or else the cores this process may run on."""
    setting = os.environ.get("ODDSMITH_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise OddsmithError(f"ODDSMITH_THREADS is {setting!r}. Set it to 1 or more, or unset it.")
    return int(setting)


def _cores() -> int:
    return os.cpu_count() or 1


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on several threads. Results keep their order, so sums do not depend on timing."""
    if len(items) < 2 or (threads := thread_count()) == 1:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    # Workers treat overflow and the like as the caller does.
    settings = np.geterr()
    pool = ThreadPoolExecutor(threads, initializer=lambda: np.seterr(**settings))
    try:
        with single_threaded_blas():
            yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS threads are a process-wide setting: the first holder lowers it, the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None

    def acquire(self) -> None:
        with self.lock:
            if self.holders == 0:
                self.limiter = _blas().limit(limits=1)
            self.holders += 1

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.limiter.restore_original_limits()

    def reset_in_child(self) -> None:
        """The threads that held the limit do not exist after a fork."""
        if self.holders:
            self.limiter.restore_original_limits()
        self.lock, self.holders = threading.Lock(), 0


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset_in_child)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that its idle workers do not spin on the cores ours need."""
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()
