"""Threads for block-wise work.

A pool lasts for one call of the library, so none is inherited across a fork or shared by fits.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.execution import blas, container
from oddsmith.execution.fork_safety import in_forked_child

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()
_settings_lock = threading.RLock()


def thread_count() -> int:
    """The threads to use: `ODDSMITH_THREADS`, or else the cores that this process may use."""
    setting = os.environ.get("ODDSMITH_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return math.ceil(min(cores or 1, container.cpu_limit()))
    if not setting.isdecimal() or int(setting) < 1:
        raise OddsmithError(f"ODDSMITH_THREADS is {setting!r}. Set it to 1 or more, or unset it.")
    return int(setting)


@contextmanager
def computing() -> Iterator[None]:
    """The context for numerical work; also a decorator.

    Floating-point warnings are off, since results are checked where it matters. All the calls of
    `thread_map` inside share one pool, which is started only if one needs it.
    """
    if is_computing():
        yield
        return
    with ExitStack() as _local.resources, np.errstate(all="ignore"):
        _local.by_key, _local.limits_blas = {}, False
        try:
            yield
        finally:
            _local.resources = _local.by_key = None


def is_computing() -> bool:
    """Whether this thread is inside `computing`."""
    return getattr(_local, "resources", None) is not None


def is_worker() -> bool:
    """Whether this thread is doing one of many tasks, and so should start none of its own."""
    return getattr(_local, "is_worker", False)


def call_scoped(key: object, make: Callable[[], AbstractContextManager[T]]) -> T:
    """A resource that is made when it is first wanted, and closed when `computing` ends."""
    if key not in _local.by_key:
        _local.by_key[key] = _local.resources.enter_context(make())
    return _local.by_key[key]


def limit_blas_threads() -> None:
    """Limit BLAS to one thread until `computing` ends, so that its idle threads do not spin."""
    if not _local.limits_blas and blas.is_threaded():
        _local.limits_blas = _local.resources.enter_context(blas.single_threaded())


def limit_blas_threads_for(n_rows: int, n_columns: int) -> None:
    """Limit BLAS for a design that it would use threads on, but that is too narrow to gain."""
    if n_columns < 200 and n_rows * n_columns > 10_000 and is_computing():
        limit_blas_threads()


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on several threads. Results keep their order, so sums do not depend on timing."""
    if len(items) < 2 or is_worker():
        return map(function, items)
    if not is_computing():
        with computing():
            return iter(list(thread_map(function, items)))
    return _workers().map(partial(_task, function), items)


def bounded_thread_map(tasks: Iterable[Callable[[], R]], window: int) -> Iterator[R]:
    """The results of tasks, in order, with at most `window` of them under way or waiting."""
    pool, pending = _workers(), deque[Any]()
    try:
        for task in tasks:
            pending.append(pool.submit(_task, task))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _task(function: Callable[..., R], *arguments: Any) -> R:
    if not blas.is_threaded():
        return function(*arguments)
    with blas.single_threaded():  # some libraries keep a setting for each thread
        return function(*arguments)


def _workers() -> Any:
    limit_blas_threads()  # on each pass, since an overlapping call that limited it may have ended
    return call_scoped(_pool, _pool)


@contextmanager
def _pool() -> Iterator[Any]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(thread_count(), initializer=_become_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def as_worker() -> Iterator[None]:
    """The context for a task in another library's pool, which has a thread for each core."""
    was_worker, _local.is_worker = is_worker(), True
    try:
        with computing():
            limit_blas_threads()
            yield
    finally:
        _local.is_worker = was_worker


def _become_worker() -> None:
    _local.is_worker = True
    np.seterr(all="ignore")


@contextmanager
def exclusively(setting: AbstractContextManager[Any]) -> Iterator[None]:
    """Enter a context that swaps a process-wide setting, such as Matplotlib's style.

    If two overlapped, the one that ended last would restore the other's temporary value.
    """
    with _settings_lock, setting:
        yield


@in_forked_child
def _forget_threads() -> None:
    global _settings_lock
    _settings_lock = threading.RLock()
    if is_computing():  # a user's function, called in the course of some work, has forked
        _local.by_key.pop(_pool, None)
