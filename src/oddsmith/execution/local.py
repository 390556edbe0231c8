"""A stream on this machine: a few items at a time, on the threads of the current call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from oddsmith.execution.budget import MemoryBudget
from oddsmith.execution.spill import SpillFile
from oddsmith.execution.stream import R, Stream, T, V, begin_pass
from oddsmith.execution.threads import bounded_thread_map, call_scoped, computing, is_computing

# Computes an item, and gives it with the number of rows that it came from.
_Task = Callable[[], tuple[int, Any]]


@dataclass
class _RowCount:
    """The rows in a pass, once one has ended. Streams made from one another share it."""

    n_rows: int | None


@dataclass(frozen=True, eq=False)
class LocalStream(Stream[T]):
    """Items that are recomputed on each pass."""

    tasks: Callable[[], Iterable[_Task]]
    budget: MemoryBudget
    # None where a pass is too quick to need a progress bar.
    row_count: _RowCount | None
    # Called when something comes to rely on the order of the rows within items.
    on_zip: Callable[[], None]

    @classmethod
    def of(
        cls,
        pieces: Callable[[], Iterable[Callable[[], Sized]]],
        budget: MemoryBudget,
        n_rows: int | None,
        on_zip: Callable[[], None] = lambda: None,
    ) -> LocalStream[Any]:
        """The stream of the chunks that the functions from `pieces` read."""

        def counted(piece: Callable[[], Sized]) -> tuple[int, Any]:
            return len(item := piece()), item

        tasks = lambda: (partial(counted, piece) for piece in pieces())  # noqa: E731
        return cls(tasks, budget, _RowCount(n_rows), on_zip)

    def map(self, function: Callable[[T], R]) -> LocalStream[R]:
        return self._with(lambda: (partial(_then, task, function) for task in self.tasks()))

    def zipped(self, values: Sequence[V]) -> LocalStream[tuple[T, V]]:
        def tasks() -> Iterator[_Task]:
            for task, value in zip(self.tasks(), values, strict=True):
                yield partial(_then, task, lambda item, own=value: (item, own))

        self.on_zip()
        return self._with(tasks)

    def persist(self) -> LocalStream[T]:
        """The items go in a spill file, which lasts for one call of the library."""

        def tasks() -> Iterator[_Task]:
            file = self._spill_file()
            results = file if file.is_complete else file.fill(self._run())
            return (lambda own=result: own for result in results)

        return self._with(tasks)

    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        if not is_computing():
            with computing():
                return iter(list(self.each(function)))
        return self.map(function)._pass()

    @computing()
    def fold(self, function: Callable[[T], R], add: Callable[[R, R], R]) -> R:
        return reduce(add, self.each(function))

    def each_and_persist(
        self, function: Callable[[T], R], *side_outputs: Callable[[T], Any]
    ) -> tuple[list[R], list[Stream[Any]]]:
        streams = [self.map(output) for output in side_outputs]
        files, results = [stream._spill_file() for stream in streams], []
        for result, *made in self.each(lambda item: [f(item) for f in (function, *side_outputs)]):
            results.append(result)
            for file, item in zip(files, made, strict=True):
                file.put((0, item))
        for file in files:
            file.is_complete = True
        return results, [replace(stream.persist(), row_count=None) for stream in streams]

    def _with(self, tasks: Callable[[], Iterable[_Task]]) -> LocalStream[Any]:
        return replace(self, tasks=tasks)

    def _spill_file(self) -> SpillFile:
        return call_scoped(self, lambda: SpillFile(int(self.budget.size / 10)))

    def _run(self) -> Iterator[tuple[int, T]]:
        return bounded_thread_map(self.tasks(), self.budget.window)

    def _pass(self) -> Iterator[T]:
        if self.row_count is None:
            yield from (item for _, item in self._run())
            return
        bar = begin_pass(self.row_count.n_rows)
        for n_rows, item in self._run():
            bar.advance(n_rows)
            yield item
        self.row_count.n_rows = bar.done


def _then(task: _Task, function: Callable[..., Any]) -> tuple[int, Any]:
    n_rows, item = task()
    return n_rows, function(item)
