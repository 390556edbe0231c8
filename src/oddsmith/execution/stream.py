"""What is asked of items that are too many to hold at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from oddsmith.execution.progress import Meter, meter
from oddsmith.execution.threads import for_this_call

T = TypeVar("T")
R = TypeVar("R")
V = TypeVar("V")


class Stream(ABC, Generic[T]):
    """Items in a fixed order. Functions given to it must be pure: they may run anywhere, twice."""

    # Whether the items are on a cluster, which has room to keep them all.
    is_remote = False

    @abstractmethod
    def map(self, function: Callable[[T], R]) -> Stream[R]:
        """The results of a function, worked out whenever they are wanted."""

    @abstractmethod
    def zipped(self, values: Sequence[V]) -> Stream[tuple[T, V]]:
        """Each item with a value of its own."""

    @abstractmethod
    def kept(self) -> Stream[T]:
        """The same items, made only once."""

    @abstractmethod
    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        """One pass, which gives the results in order."""

    @abstractmethod
    def fold(self, function: Callable[[T], R], add: Callable[[R, R], R]) -> R:
        """One pass, which adds up the results. `add` may write to its first argument."""

    @abstractmethod
    def fork(
        self, function: Callable[[T], R], *asides: Callable[[T], Any]
    ) -> tuple[list[R], list[Stream[Any]]]:
        """Like `each`, and in the same pass a kept stream of what each aside makes."""


def pass_meter() -> Meter:
    """The progress bar of this call's passes."""
    return for_this_call(pass_meter, meter)


def begin_pass(n_rows: int | None) -> Meter:
    """Show on the progress bar that another pass over the rows has begun."""
    shown = pass_meter()
    shown.begin(f"Pass {shown.stages + 1}, rows", n_rows)
    return shown
