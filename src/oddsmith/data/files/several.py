"""Files that may be too many or too large to load: they are opened whole only on request."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import Any

import polars as pl

from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.columns import Column, Factor
from oddsmith.data.files.chunks import ChunkFile, LongText
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.layout import NoRowsError, Shape
from oddsmith.data.files.opening import START_BYTES, Entry
from oddsmith.data.files.parquet import ParquetFile
from oddsmith.data.files.telling import TellingCells
from oddsmith.data.files.textfile import TextFile, joined
from oddsmith.data.source import Source, fold_name
from oddsmith.errors import DataError, listing, suggest
from oddsmith.execution import MemoryBudget, Stream, current_client
from oddsmith.execution.fork_safety import require_polars
from oddsmith.execution.local import LocalStream

# Text takes about this many times its size on disk once it is split into cells.
TEXT_GROWTH = 2


class Files(DataFile, ChunkedSource):
    """The rows of some files, one file after another. Those with no rows are passed over."""

    _keeps_blanks = False

    def __init__(
        self, entries: Sequence[Entry], origin: str, budget: MemoryBudget, pattern: str
    ) -> None:
        # Only an outline is kept of text, since there may be thousands of files.
        self._names: dict[Entry, list[str]] = {}
        self._shapes: dict[Entry, Shape] = {}
        self._parquets: dict[Entry, ParquetFile] = {}
        self._n_typed_rows = 0
        for entry, head in _heads(entries):
            self._names[entry] = head.names
            self.index_names |= head.index_names
            if isinstance(head, TextFile):
                self._shapes[entry] = head.shape
            else:
                self._n_typed_rows += len(head)
            if isinstance(head, ParquetFile):
                self._parquets[entry] = head
        if not self._names:
            raise DataError(f"There are no rows of data in {origin}.")
        super().__init__(_all_names(self._names.values()), origin)
        self.budget, self._resolved = budget, set[str]()
        self._elsewhere = TellingCells(pattern, entries[0].options, budget.part)

    def __repr__(self) -> str:
        rows = "" if self._shapes else f"{self._n_typed_rows:,} "
        return f"<DataFile {self.origin}: {rows}rows of {listing(self.names)}>"

    def resolve(self, name: str) -> str:
        """Like `find`, but every file must have the column."""
        if (found := super().resolve(name)) in self._resolved:
            return found
        for entry, names in self._names.items():
            if found not in names and self._spelling(found, names) is None:
                raise DataError(
                    f"The file {entry.origin} has no column {found!r}, as other files have. "
                    f"{suggest(found, names, 'columns')} Add it, or leave that file out."
                )
        self._resolved.add(found)
        return found

    def _spelling(self, name: str, names: Sequence[str]) -> str | None:
        return next((own for own in names if self.find(own) == name), None)

    def holds(self, names: Sequence[str]) -> bool:
        text = sum(entry.size for entry in self._shapes)
        numbers = 8 * len(names) * self._n_typed_rows
        return self.budget.holds(TEXT_GROWTH * text + numbers)

    def _stream(self, names: list[str], n_rows: int) -> Stream[Any]:
        pieces = partial(self._pieces, list(map(self.resolve, names)), n_rows)
        if client := current_client():
            from oddsmith.execution.dask import ClusterStream

            return ClusterStream.of_pieces(client, partial(pieces, bounded_thread_map=False))
        total = None if self._shapes else self._n_typed_rows
        stream = LocalStream.of(partial(pieces, bounded_thread_map=True), self.budget, total)
        return stream.kept() if len(self._parquets) < len(self._names) and names else stream

    def is_typed_by_part(self, name: str) -> bool:
        types = {file.dtype(name).is_numeric() for file in self._parquets.values()}
        return bool(self._shapes) or len(types) > 1

    def with_blank_records(self) -> DataFile:
        other = copy(self)
        vars(other).pop("_whole", None)
        other._keeps_blanks, other._columns, other._streams = True, {}, {}
        return other

    def _pieces(
        self, names: list[str], n_rows: int, bounded_thread_map: bool
    ) -> Iterator[Callable[[], DataFile]]:
        require_polars("Reading a file")
        for entry in self._names:
            if (file := self._parquets.get(entry)) is not None:
                yield from file.pieces(names, n_rows, bounded_thread_map)
            elif lines := entry.lines():
                size = min(n_rows * (len(lines) // lines.count(b"\n")), self.budget.part)
                for chunk in LongText(entry, size, self._shapes[entry], self._elsewhere).chunks():
                    yield partial(ChunkFile, chunk, names, self._keeps_blanks)
            else:
                yield partial(_whole_file, entry, names, self._elsewhere, self._keeps_blanks)

    @cached_property
    def _whole(self) -> Source:
        return joined(self._opened())

    def _opened(self) -> list[DataFile]:
        require_polars("Reading a file")
        files = (self._parquets[e] if e in self._parquets else e.open() for e in self._names)
        return [file.with_blank_records() if self._keeps_blanks else file for file in files]

    def __len__(self) -> int:
        return len(self._whole)

    def where(self, row: int) -> str:
        return self._whole.where(row)

    def expect(self, names: Iterable[str]) -> None:
        self._whole.expect(names)

    def text(self, name: str, levels: Sequence[str]) -> Column:
        return self._whole.text(self.resolve(name), levels)

    def labels(self, name: str) -> Column:
        return self._whole.labels(self.resolve(name))

    def check_levels(self, name: str, column: Factor) -> None:
        self._whole.check_levels(name, column)

    def _convert(self, name: str, as_text: bool) -> Column:
        return self._whole.column(name, as_text)

    def cells(self) -> pl.DataFrame:
        """The rows of data as the files have them, with nulls where a file lacks a column."""
        return pl.concat(map(self.cells_of, self._opened()), how="diagonal_relaxed")

    def cells_of(self, part: DataFile) -> pl.DataFrame:
        """The cells of one file, or of a part of it, under the first file's spelling of names."""
        cells = part.cells()
        names = [self.find(name) or name for name in cells.columns]
        if len(set(names)) == len(names):
            cells.columns = names
        return cells

    def to_polars(self) -> pl.DataFrame:
        """Every column with its type, as a model would see it."""
        return self.cells() if len(self._parquets) == len(self._names) else super().to_polars()


def _whole_file(
    entry: Entry, names: list[str], elsewhere: TellingCells, keeps_blanks: bool
) -> DataFile:
    file = entry.open()
    file.expect(names)
    if isinstance(file, TextFile):
        file.elsewhere = elsewhere
    return file.with_blank_records() if keeps_blanks else file


def _heads(entries: Sequence[Entry]) -> Iterator[tuple[Entry, DataFile]]:
    """Enough of each file to show its columns. One with no rows counts only if all are so."""
    empty, has_rows = [], False
    for entry in entries:
        with suppress(NoRowsError):
            is_long = entry.size > START_BYTES and entry.lines()
            head = next(LongText(entry, START_BYTES).chunks()).parse() if is_long else entry.open()
            if len(head):
                has_rows = True
                yield entry, head
            else:
                empty.append((entry, head))
    yield from () if has_rows else empty


def _all_names(headers: Iterable[list[str]]) -> list[str]:
    """The first file's names, and then any others that are no mere respellings."""
    first, *others = headers
    known = set(map(fold_name, first))
    extra = (name for names in others for name in names if fold_name(name) not in known)
    return [*first, *dict.fromkeys(extra)]
