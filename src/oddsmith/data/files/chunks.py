"""A long text file, a run of lines at a time.

Each run is read below the top of the file, so the reader of whole files finds the same header,
delimiter and decimal mark in all of them, and refuses a run that disagrees with the top.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO

import polars as pl

from oddsmith.arrays import Integers
from oddsmith.data.columns import Column, Factor
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.delimited import TOP_ROWS, Gap, count_marks, read_delimited
from oddsmith.data.files.layout import find_table
from oddsmith.data.files.opening import Entry
from oddsmith.data.files.textfile import TextFile
from oddsmith.data.source import Source
from oddsmith.errors import DataError

# How many lines a quoted cell may span, before its quotation mark is taken for a stray one.
_LONGEST_CELL = 1000


@dataclass(frozen=True)
class Chunk:
    """Some whole lines of a file."""

    entry: Entry
    top: bytes
    offset: int
    length: int
    # The lines between the top and these.
    skipped: int
    is_last: bool
    data: bytes | None

    def __getstate__(self) -> dict[str, object]:
        """The lines themselves can be read again, here or by a worker elsewhere."""
        return vars(self) | {"data": None}

    @property
    def guide_lines(self) -> int:
        """How many lines are read only to guide the reading: none, for the first chunk."""
        return 0 if self.offset == len(self.top) else self.top.count(b"\n")

    def parse(self) -> TextFile:
        """The top of the file, and then these lines."""
        entry, data, n_top = self.entry, self.data, self.top.count(b"\n")
        if data is None:
            with entry.stream() as stream:
                stream.seek(self.offset)
                data = stream.read(self.length)
        options = entry.options if self.is_last else replace(entry.options, skip_footer=0)
        gap = Gap(n_top, self.skipped)
        table = find_table(read_delimited(self.top + data, entry.origin, options, gap), options)
        return TextFile(table, options)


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


class ChunkFile(DataFile):
    """A chunk's own rows. Its pickle keeps only typed columns, and parses again if it must."""

    def __init__(self, chunk: Chunk, names: Iterable[str] = (), with_blanks: bool = False) -> None:
        self._chunk, self._with_blanks = chunk, with_blanks
        super().__init__(self._file.names, self._file.origin)
        self._first = self._file.rows_within(chunk.guide_lines)
        self._rows = slice(self._first, len(self._file))
        self._labels: dict[str, Column] = {}
        for name in names:
            # Whether a doubt about a column matters depends on how the model uses it.
            with suppress(DataError):
                self.labels(name)
                self.column(name)

    @cached_property
    def _file(self) -> TextFile:
        file = self._chunk.parse()
        return file.with_blank_records() if self._with_blanks else file

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __len__(self) -> int:
        return self._rows.stop - self._first

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move, and what to write to disk."""
        return 16 * len(self) * len(self.names)

    def where(self, row: int) -> str:
        return self._file.where(row + self._first)

    def cells(self) -> pl.DataFrame:
        return self._file.cells()[self._rows]

    def with_blank_records(self) -> DataFile:
        if self._file.with_blank_records() is self._file:
            return self
        return ChunkFile(self._chunk, with_blanks=True)

    def text(self, name: str, levels: Sequence[str]) -> Column:
        known = self._labels.get(self.resolve(name))
        if isinstance(known, Factor) and known.kind == "text" and not levels:
            return known
        return self._file.text(name, levels).take(self._rows)

    def labels(self, name: str) -> Column:
        if (name := self.resolve(name)) not in self._labels:
            column = self._file.labels(name)
            is_plain = column is self._file.typed(name)
            self._labels[name] = self.column(name) if is_plain else column.take(self._rows)
        return self._labels[name]

    def excerpt(self, rows: Integers, names: Iterable[str]) -> Source:
        return self._file.excerpt(rows + self._first, names)

    def _convert(self, name: str, as_text: bool) -> Column:
        return self._file.column(name, as_text).take(self._rows)
