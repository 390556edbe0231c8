"""A long text file, a run of lines at a time.

Each run is read below the top of the file, so the reader of whole files finds the same header,
delimiter and decimal mark in all of them, and refuses a run that disagrees with the top.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import polars as pl

from oddsmith.arrays import Integers
from oddsmith.data.columns import Column
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.delimited import TOP_ROWS, Gap, count_marks, read_delimited
from oddsmith.data.files.layout import find_table
from oddsmith.data.files.opening import Entry
from oddsmith.data.files.textfile import TextFile
from oddsmith.data.source import Source

# How many lines a quoted cell may span, before its quotation mark is taken for a stray one.
_LONGEST_CELL = 1000


@dataclass(frozen=True)
class Chunk:
    """Some whole lines of a file. Called, it gives their rows."""

    entry: Entry
    top: bytes
    offset: int
    length: int
    # The lines between the top and these.
    skipped: int
    is_last: bool
    data: bytes | None

    def __getstate__(self) -> dict[str, object]:
        """A worker elsewhere reads the lines for itself."""
        return vars(self) | {"data": None}

    def __call__(self) -> DataFile:
        entry, data, n_top = self.entry, self.data, self.top.count(b"\n")
        if data is None:
            with entry.stream() as stream:
                stream.seek(self.offset)
                data = stream.read(self.length)
        options = entry.options if self.is_last else replace(entry.options, skip_footer=0)
        gap = Gap(n_top, self.skipped)
        table = find_table(read_delimited(self.top + data, entry.origin, options, gap), options)
        file = TextFile(table, options)
        return file if self.offset == len(self.top) else _Below(file, n_top)


def chunks(entry: Entry, size: int) -> Iterator[Chunk]:
    """Runs of about `size` bytes. The first one stands for the top as well."""
    with entry.stream() as stream:
        n_lines = (entry.options.skip or 0) + TOP_ROWS + 1
        top = _whole_records(b"".join(itertools.islice(stream, n_lines)), stream)
        offset, skipped, data = len(top), 0, _whole_records(stream.read(size), stream)
        while True:
            following = _whole_records(stream.read(size), stream)
            # A short end joins the run before it, so that any footer is all in the last.
            if is_last := len(following) < size:
                data += following
            with entry.unchanged():
                chunk = Chunk(entry, top, offset, len(data), skipped, is_last, data)
            yield chunk
            if is_last:
                return
            offset, skipped = offset + len(data), skipped + count_marks(data, 0, "\n")
            data = following


def _whole_records(data: bytes, stream: IO[bytes]) -> bytes:
    """The data with the rest of their last record, which may span lines inside quotes."""
    lines = [data, b"" if data.endswith(b"\n") else stream.readline()]
    quotes = sum(count_marks(line, 0, '"') for line in lines if b'"' in line)
    while quotes % 2 and len(lines) < _LONGEST_CELL and (line := stream.readline()):
        lines.append(line)
        quotes += line.count(b'"')
    return b"".join(lines)


class _Below(DataFile):
    """A file without the rows of its first lines, which still have a say in each column's type."""

    def __init__(self, file: TextFile, n_lines: int) -> None:
        super().__init__(file.names, file.origin)
        self._file, self._n_lines, self._first = file, n_lines, file.rows_within(n_lines)
        self._rows = slice(self._first, None)

    def __len__(self) -> int:
        return len(self._file) - self._first

    def where(self, row: int) -> str:
        return self._file.where(row + self._first)

    def resolve(self, name: str) -> str:
        return self._file.resolve(name)

    def cells(self) -> pl.DataFrame:
        return self._file.cells()[self._rows]

    def with_blank_records(self) -> DataFile:
        return _Below(self._file.with_blank_records(), self._n_lines)

    def text(self, name: str, levels: Sequence[str]) -> Column:
        return self._file.text(name, levels).take(self._rows)

    def labels(self, name: str) -> Column:
        return self._file.labels(name).take(self._rows)

    def excerpt(self, rows: Integers, names: Iterable[str]) -> Source:
        return self._file.excerpt(rows + self._first, names)

    def _convert(self, name: str, as_text: bool) -> Column:
        return self._file.column(name, as_text).take(self._rows)
