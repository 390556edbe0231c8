"""Limiting BLAS to one thread temporarily.

The setting is per process in some libraries and per thread in others, and
threadpoolctl 3.8 lets only the thread that lowered it raise it again. So the thread that lowers it
always restores it, and one that finds it lowered leaves it alone.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from oddsmith.execution.fork_safety import in_forked_child

_lock = threading.Lock()
# The limiters in force, and the thread that is to end each.
_limiters: dict[Any, int] = {}


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _thread_counts() -> list[int]:
    return [library.num_threads or 1 for library in _controller().lib_controllers]


def is_threaded() -> bool:
    """Whether BLAS would start threads for work that this thread gave it."""
    return max(_thread_counts(), default=1) > 1


@contextmanager
def single_threaded() -> Iterator[bool]:
    """BLAS on one thread. Gives whether it was this call that lowered the setting."""
    with _lock:
        limiter = _lower() if is_threaded() else None
    try:
        yield limiter is not None
    finally:
        if limiter is not None:
            with _lock:
                limiter.__exit__(None, None, None)
                del _limiters[limiter]


def _lower() -> Any:
    before = _thread_counts()
    limiter = _controller().limit(limits=1).__enter__()
    if _thread_counts() == before:  # another of the caller's threads has control of the setting
        limiter.__exit__(None, None, None)
        return None
    _limiters[limiter] = threading.get_ident()
    return limiter


@in_forked_child
def _restore_for_lost_threads() -> None:
    global _lock
    _lock = threading.Lock()
    for limiter, thread in list(_limiters.items()):
        if thread != threading.get_ident():
            with limiter:  # whose exit restores the setting, and gives up control of it
                del _limiters[limiter]
