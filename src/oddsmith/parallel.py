"""Threads for block-wise work.

A pool lasts for one call of the library, so none is inherited across a fork or shared by fits.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from oddsmith.errors import OddsmithError

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()


def thread_count() -> int:
    """The threads to use: `ODDSMITH_THREADS`, or else the cores this process may run on."""
    setting = os.environ.get("ODDSMITH_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cores or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise OddsmithError(f"ODDSMITH_THREADS is {setting!r}. Set it to 1 or more, or unset it.")
    return int(setting)


@contextmanager
def computing() -> Iterator[None]:
    """The setting for numerical work; also a decorator.

    Overflow and the like pass quietly, since what matters of them is tested for. All the calls of
    `in_threads` inside share one pool, which is started only if one needs it.
    """
    if getattr(_local, "resources", None) is not None:
        yield
        return
    with ExitStack() as _local.resources, np.errstate(all="ignore"):
        _local.pool = None
        try:
            yield
        finally:
            _local.resources = None


def hold_blas() -> None:
    """Keep BLAS to one thread until `computing` ends, or its workers spin on our cores."""
    _limit.acquire()
    _local.resources.callback(_limit.release)


def hold_blas_for(n_rows: int, n_columns: int) -> None:
    """Hold BLAS for passes over a design that it would share out, but is too narrow to gain."""
    if n_columns < 200 and n_rows * n_columns > 10_000 and getattr(_local, "resources", None):
        hold_blas()


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on several threads. Results keep their order, so sums do not depend on timing."""
    if len(items) < 2 or getattr(_local, "is_worker", False):
        return map(function, items)
    if getattr(_local, "resources", None) is None:
        with computing():
            return iter(list(in_threads(function, items)))
    if _local.pool is None:
        from concurrent.futures import ThreadPoolExecutor

        hold_blas()
        _local.pool = ThreadPoolExecutor(thread_count(), initializer=_become_worker)
        _local.resources.callback(_local.pool.shutdown, cancel_futures=True)
    return _local.pool.map(function, items)


def _become_worker() -> None:
    _local.is_worker = True
    np.seterr(all="ignore")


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
