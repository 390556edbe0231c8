"""Files that may be too many or too large to load: they are opened whole only on request."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import polars as pl

from oddsmith.data.columns import Column, Factor
from oddsmith.data.divided import Divided
from oddsmith.data.files.chunks import ChunkFile, chunks
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.layout import NoRowsError
from oddsmith.data.files.opening import Entry
from oddsmith.data.files.parquet import ParquetFile
from oddsmith.data.files.textfile import joined
from oddsmith.data.source import Source
from oddsmith.errors import DataError, suggest
from oddsmith.streams import Budget, Stream, current_client
from oddsmith.streams.local import LocalStream

# Text takes about this many times its size on disk once it is split into cells.
TEXT_GROWTH = 2
_START_BYTES = 1 << 16


class Files(DataFile, Divided):
    """The rows of some files, one file after another. Those with no rows are passed over."""

    _keeps_blanks = False

    def __init__(self, entries: Sequence[Entry], origin: str, budget: Budget) -> None:
        heads = {entry: head for entry in entries if (head := _head(entry)) is not None}
        if not (heads := {entry: head for entry, head in heads.items() if len(head)} or heads):
            raise DataError(f"There are no rows of data in {origin}.")
        super().__init__(_all_names(heads.values()), origin)
        self.budget = budget
        # Only names are kept of text, since there may be thousands of files.
        self._names = {entry: head.names for entry, head in heads.items()}
        self._parquets = {e: head for e, head in heads.items() if isinstance(head, ParquetFile)}

    def __repr__(self) -> str:
        return f"<DataFile {self.origin}: {len(self._names):,} file(s) of {self.names}>"

    def resolve(self, name: str) -> str:
        """Like `find`, but every file must have the column."""
        found = super().resolve(name)
        for entry, names in self._names.items():
            if found not in names and self._spelling(found, names) is None:
                raise DataError(
                    f"The file {entry.origin} has no column {found!r}, as other files have. "
                    f"{suggest(found, names, 'columns')} Add it, or leave that file out."
                )
        return found

    def _spelling(self, name: str, names: Sequence[str]) -> str | None:
        return next((own for own in names if self.find(own) == name), None)

    def holds(self, names: Sequence[str]) -> bool:
        text = sum(entry.size for entry in self._names if entry not in self._parquets)
        numbers = 8 * len(names) * sum(map(len, self._parquets.values()))
        return self.budget.holds(TEXT_GROWTH * text + numbers)

    def _stream(self, names: list[str], n_rows: int) -> Stream[Any]:
        pieces = partial(self._pieces, list(map(self.resolve, names)), n_rows)
        stream: Stream[Any]
        if client := current_client():
            from oddsmith.streams.cluster import ClusterStream

            stream = ClusterStream.of_pieces(client, pieces)
        else:
            is_text = len(self._parquets) < len(self._names)
            total = None if is_text else sum(map(len, self._parquets.values()))
            stream = LocalStream.of(pieces, self.budget, total)
            stream = stream.kept() if is_text and names else stream
        return stream.map(methodcaller("with_blank_records")) if self._keeps_blanks else stream

    def with_blank_records(self) -> DataFile:
        other = copy(self)
        vars(other).pop("_whole", None)
        other._keeps_blanks, other._columns, other._streams = True, {}, {}
        return other

    def _pieces(self, names: list[str], n_rows: int) -> Iterator[Callable[[], DataFile]]:
        for entry in self._names:
            if (file := self._parquets.get(entry)) is not None:
                count = max(-(-len(file) // n_rows), 1)
                edges = [len(file) * k // count for k in range(count + 1)]
                for k in range(count):
                    yield partial(file.part, range(edges[k], edges[k + 1]), names)
            elif entry.is_text(start := _start(entry)):
                line = len(start) // start.count(b"\n")
                for chunk in chunks(entry, min(n_rows * line, self.budget.part)):
                    yield partial(ChunkFile, chunk, names)
            else:
                yield entry.open

    @cached_property
    def _whole(self) -> Source:
        return joined(self._opened())

    def _opened(self) -> list[DataFile]:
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
        return pl.concat([file.cells() for file in self._opened()], how="diagonal_relaxed")

    def to_polars(self) -> pl.DataFrame:
        """Every column with its type, as a model would see it."""
        return self.cells() if len(self._parquets) == len(self._names) else super().to_polars()


def _start(entry: Entry) -> bytes:
    with entry.stream() as stream:
        return stream.read(_START_BYTES)


def _head(entry: Entry) -> DataFile | None:
    """Enough of a file to show its columns, or None if it has no rows."""
    try:
        if entry.is_parquet or not entry.is_text(_start(entry)):
            return entry.open()
        return next(chunks(entry, _START_BYTES)).parse()
    except NoRowsError:
        return None


def _all_names(files: Iterable[DataFile]) -> list[str]:
    first, *others = files
    extra = (name for file in others for name in file.names if first.find(name) is None)
    return [*first.names, *dict.fromkeys(extra)]
