"""The interface of a lazy sequence that is too large for memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from oddsmith.execution.progress import ProgressBar, progress_bar
from oddsmith.execution.threads import call_scoped

T = TypeVar("T")
R = TypeVar("R")
V = TypeVar("V")


class Stream(ABC, Generic[T]):
    """Items in a fixed order. Functions given to it must be pure: they may run anywhere, twice."""

    # Whether the items are on a cluster, which has room to keep them all.
    is_remote = False

    @abstractmethod
    def map(self, function: Callable[[T], R]) -> Stream[R]:
        """The results of a function, computed lazily on each pass."""

    @abstractmethod
    def zipped(self, values: Sequence[V]) -> Stream[tuple[T, V]]:
        """Each item with a value of its own."""

    @abstractmethod
    def persist(self) -> Stream[T]:
        """The same items, computed once and cached."""

    @abstractmethod
    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        """One pass, which gives the results in order."""

    @abstractmethod
    def fold(self, function: Callable[[T], R], add: Callable[[R, R], R]) -> R:
        """One pass, which adds up the results. `add` may write to its first argument."""

    @abstractmethod
    def each_and_persist(
        self, function: Callable[[T], R], *side_outputs: Callable[[T], Any]
    ) -> tuple[list[R], list[Stream[Any]]]:
        """Like `each`, and in the same pass a cached stream of each side output."""


def pass_progress_bar() -> ProgressBar:
    """The progress bar of this call's passes."""
    return call_scoped(pass_progress_bar, progress_bar)


def begin_pass(n_rows: int | None) -> ProgressBar:
    """Show on the progress bar that another pass over the rows has begun."""
    bar = pass_progress_bar()
    bar.begin(f"Pass {bar.stages + 1}, rows", n_rows)
    return bar
