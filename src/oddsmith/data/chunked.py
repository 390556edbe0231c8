"""Data that can be read a part at a time, and so need not fit in memory."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from oddsmith.data.columns import Column, Factor
from oddsmith.data.source import Source
from oddsmith.execution import MemoryBudget, Stream, current_client


class ChunkedSource(Source):
    """A source with a stream of parts. Asked for a whole column, it loads that."""

    budget: MemoryBudget

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self._streams: dict[object, Stream[Source]] = {}

    def within(self, budget: MemoryBudget) -> Self:
        """The same data under another budget."""
        other = copy(self)
        other.budget, other._streams = budget, {}
        return other

    @abstractmethod
    def holds(self, names: Sequence[str]) -> bool:
        """Whether these columns are small enough to load whole."""

    @abstractmethod
    def _stream(self, names: list[str], n_rows: int) -> Stream[Source]:
        """A stream that does any slow reading once in each call of the library."""

    def chunks(self, names: Sequence[str], n_rows: int) -> Stream[Source]:
        """Sources with these columns and, where there is a choice, about so many rows."""
        if (key := (*names, n_rows, current_client())) not in self._streams:
            self._streams[key] = self._stream(list(names), n_rows)
        return self._streams[key]

    def is_typed_by_part(self, name: str) -> bool:
        """Whether a column may hold numbers in one part and text in another."""
        return False

    def chunk_rows(self, width: int) -> int:
        """The rows that a part should have if each comes to take so many numbers."""
        return max(self.budget.part // (8 * max(width, 10)), 16)


class LoadedChunk(Source):
    """Converted columns, which remember where their rows came from."""

    def __init__(self, columns: Mapping[str, Column], n_rows: int, place: str, start: int) -> None:
        super().__init__(list(columns))
        self._columns, self._n_rows, self.place, self._start = columns, n_rows, place, start

    @classmethod
    def of(cls, source: Source, names: Iterable[str], place: str, start: int = 0) -> LoadedChunk:
        """Some columns of a source, whose first row is `start` rows into `place`."""
        return cls({name: source.column(name) for name in names}, len(source), place, start)

    def __len__(self) -> int:
        return self._n_rows

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move, and what to write to disk."""
        return sum(array_of(column).nbytes for column in self._columns.values())

    def _read(self, name: str, as_text: bool) -> Column:
        return self._columns[name]

    def where(self, row: int) -> str:
        return f"row {self._start + row + 1} of {self.place}"


def array_of(column: Column) -> Any:
    """The codes or the values."""
    return column.codes if isinstance(column, Factor) else column.values


def value_keys(column: Column) -> Any:
    """A 64-bit number for each value, which is the same in any part and any process."""
    if not isinstance(column, Factor):
        return column.values.view(np.uint64)
    digests = (hashlib.blake2b(level.encode(), digest_size=8).digest() for level in column.levels)
    return np.frombuffer(b"".join(digests) + bytes(8), np.uint64).take(column.codes)


def row_keys(keys: Iterable[Any]) -> Any:
    """Several columns' `value_keys` mixed into one. A single column's stay distinct."""
    mixed: Any = np.uint64(0)
    for column in keys:
        mixed = (mixed ^ column) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed
