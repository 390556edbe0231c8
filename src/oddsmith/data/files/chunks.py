"""A long text file, a run of lines at a time.

Each run is read below the top of the file, so the reader of whole files finds the same header,
delimiter and decimal mark in all of them, and refuses a run that disagrees with the top.
"""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.arrays import Integers
from oddsmith.data.columns import Column, Factor, Numbers
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.delimited import (
    TOP_ROWS,
    Gap,
    count_marks,
    read_delimited,
    read_top,
    with_line_feeds,
)
from oddsmith.data.files.encoding import find_encoding
from oddsmith.data.files.layout import CellTable, NoRowsError, Shape, find_table
from oddsmith.data.files.opening import Entry
from oddsmith.data.files.records import Records
from oddsmith.data.files.subtotals import (
    find_subtotal,
    may_have_subtotal,
    possible_margins,
    sum_up_the_rest,
    sums_of,
)
from oddsmith.data.files.textfile import TextFile
from oddsmith.data.files.totals import FOOTER_ROWS, may_hold_sums, refuse_total, total_error
from oddsmith.data.source import Source
from oddsmith.errors import DataError


@dataclass(frozen=True)
class LongText:
    """A file that is read in runs of about `size` bytes."""

    entry: Entry
    size: int
    # What its first rows showed, which then holds for all of them.
    shape: Shape | None = None
    # See `TextFile`.
    elsewhere: Callable[[str], list[str]] | None = None
    # The columns and labels that looked like totals, and that a pass has shown to be data.
    levels: set[tuple[int, str]] = field(default_factory=set, compare=False)

    def chunks(self) -> Iterator[Chunk]:
        """The runs. The first one stands for the top as well."""
        entry, options = self.entry, self.entry.options
        with entry.stream() as stream:
            top = b"".join(itertools.islice(stream, (options.skip or 0) + TOP_ROWS + 1))
            plain = with_line_feeds(top.removeprefix(codecs.BOM_UTF8))
            records = Records(stream, read_top(plain, options)[2])
            # Lines that are skipped need not be quoted by the rules.
            start = sum(map(len, top.splitlines(keepends=True)[: options.skip or 0]))
            start = start or top.startswith(codecs.BOM_UTF8) * len(codecs.BOM_UTF8)
            top = top[:start] + records.completed(top[start:])
            offset, skipped, top = len(top), 0, with_line_feeds(top, surely=True)
            encoding = options.encoding or find_encoding(top)
            for data, is_last in records.runs(self.size, (options.skip_footer or 0) + FOOTER_ROWS):
                encoding = encoding or find_encoding(data)
                with entry.unchanged():
                    chunk = Chunk(self, top, offset, len(data), skipped, is_last, encoding, data)
                yield chunk
                offset += len(data)
                skipped += count_marks(with_line_feeds(data), 0, "\n")


@dataclass(frozen=True)
class Chunk:
    """Some whole lines of a file."""

    text: LongText
    top: bytes
    offset: int
    length: int
    # The lines between the top and these.
    skipped: int
    is_last: bool
    # None while all has been ASCII.
    encoding: str | None
    data: bytes | None

    def __getstate__(self) -> dict[str, object]:
        """The lines themselves can be read again, here or by a worker elsewhere."""
        return vars(self) | {"data": None}

    @property
    def guide_lines(self) -> int:
        """How many lines are read only to guide the reading: none, for the first chunk."""
        return self.top.count(b"\n") if self.skipped else 0

    def table(self) -> CellTable:
        """The top of the file, and then these lines."""
        data = self._lines()
        table, options = self._table(data), self.text.entry.options
        if options.keeps_totals:
            return table
        has_words = may_have_subtotal(data)
        if self.is_last or not self.skipped:
            refuse_total(table.rows, table.names, table.row_names, options)
        if self.skipped and (
            (self.is_last and may_hold_sums(table.rows))
            or (has_words and find_subtotal(table.rows, table.row_names, is_cut=True))
        ):
            self._refuse_total(table)
        if has_words or (not self.skipped and may_have_subtotal(self.top)):
            for row, position in possible_margins(table.rows, self._first_row(table)):
                self._refuse_margin(table, row, position)
        return table

    def _first_row(self, table: CellTable) -> int:
        return int(table.rows.lines.searchsorted(self.guide_lines, "right"))

    def _refuse_margin(self, table: CellTable, row: int, position: int) -> None:
        """Compare all the file's rows that have this cell's label with all its others."""
        label = table.rows.cells[row, position]
        if (key := (position, label)) in self.text.levels:
            return
        sums = np.zeros((2, 3, len(table.names)))
        for chunk in self.text.chunks():
            part = chunk._table(chunk._lines())
            cells = part.rows.cells[chunk._first_row(part) :]
            sums += sums_of(cells, (cells[:, position] == label).arg_true().to_numpy())
        if sum_up_the_rest(*sums):
            sign = f"column {table.names[position]!r} has {label!r} beside a summary of other rows"
            raise total_error(
                table.rows, row, sign, [label.strip()], False, self.text.entry.options
            )
        self.text.levels.add(key)

    def _lines(self) -> bytes:
        if self.data is not None:
            return self.data
        with self.text.entry.stream() as stream:
            stream.seek(self.offset)
            return stream.read(self.length)

    def _table(self, data: bytes) -> CellTable:
        """The table, with any totals."""
        entry = self.text.entry
        footer = entry.options.skip_footer if self.is_last else None
        options = replace(entry.options, skip_footer=footer, totals="keep")
        gap = Gap(self.guide_lines, self.skipped)
        grid = read_delimited(self.top + data, entry.origin, options, gap, self.encoding)
        return find_table(replace(grid, has_end=self.is_last), options, self.text.shape)

    def parse(self) -> TextFile:
        """The `table` as a source."""
        return TextFile(self.table(), self.text.entry.options, self.text.elsewhere)

    def _refuse_total(self, table: CellTable) -> None:
        """Look at these rows again, with one that stands for all those left out above them."""
        rows, sums = table.rows, np.zeros(len(table.names))
        for chunk in itertools.takewhile(lambda own: own.offset < self.offset, self.text.chunks()):
            file = TextFile(
                chunk._table(chunk._lines()), self.text.entry.options, self.text.elsewhere
            )
            first = file.rows_within(self.guide_lines)
            for k, name in enumerate(file.names):
                with suppress(DataError):
                    if isinstance(column := file.column(name), Numbers):
                        sums[k] += np.nansum(column.values[first:])
        # Written with no decimal mark, it reads the same under both.
        middle = pl.DataFrame([[f"{s * 1e15:.0f}e-15"] for s in sums], rows.cells.columns)
        cells = pl.concat([rows.cells[:1], middle, rows.cells[1:]])
        lines, widths = (np.insert(values, 1, 0) for values in (rows.lines, rows.widths))
        names = table.row_names
        names = None if names is None else pl.concat([names[:1], names.clear(1), names[1:]])
        rows = replace(rows, cells=cells, lines=lines, widths=widths)
        refuse_total(rows, table.names, names, self.text.entry.options)


def text_parts(entry: Entry, size: int) -> Iterator[TextFile]:
    """All the rows of a file, some of them more than once, unless it is Parquet."""
    with suppress(NoRowsError):
        if entry.lines():
            yield from map(Chunk.parse, LongText(entry, size).chunks())
        elif isinstance(file := entry.open(), TextFile):
            yield file


class ChunkFile(DataFile):
    """A chunk's own rows. Its pickle keeps only typed columns, and parses again if it must."""

    def __init__(self, chunk: Chunk, names: Iterable[str], with_blanks: bool) -> None:
        self._chunk, self._with_blanks = chunk, with_blanks
        super().__init__(self._file.names, self._file.origin)
        self.merges_case = self._file.merges_case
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
