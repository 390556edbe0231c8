"""A table of text cells as a source: deciding what each column holds."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.arrays import Integers
from oddsmith.data.columns import USUAL_MISSING, Column, Factor, Numbers, logical
from oddsmith.data.concatenation import Seams, Stack
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.dates import parse_dates
from oddsmith.data.files.grid import Doubt, TwoReadings, trim
from oddsmith.data.files.layout import CellTable, Shape
from oddsmith.data.files.levels import as_factor
from oddsmith.data.files.numbers import (
    cast_numbers,
    infer_numbers,
    marks_shown,
    parse_numbers,
    reads_one_way,
    telling_numbers,
)
from oddsmith.data.files.options import Options, as_levels_advice, option
from oddsmith.data.source import Source
from oddsmith.errors import DataError, listing
from oddsmith.execution.fork_safety import require_polars

# Passes every number, amount and date, and spares labels such as "R12" the attempt.
_MAY_BE_VALUE = r"^[^\pL]*[0-9]|[0-9][-/., a-z]+[0-9]{2}"
# Money and percentages, which would make a level of every amount.
_WITH_SYMBOL = r"^(?:[-+(]?[$€£¥₹] ?-?[0-9.][0-9., ]*\)?|[-+]?[0-9.][0-9., ]*\s?[$€£¥₹%])$"
# Times, which would make a level of every length, and in which 1:30 may be hours or minutes.
_CLOCK = r"^-?([0-9]+ days?,? )?[0-9]+:[0-5][0-9](:[0-5][0-9])?([.,][0-9]+)?$"
_MANY_TIMES = 10
# What a spreadsheet shows where a formula failed. #N/A is its way to say missing.
_FAILED = ("#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
# The most values that a message offers to read as missing.
_MOST_STRAYS = 20


class TextFile(DataFile):
    """Delimited text, or a sheet of a workbook."""

    def __init__(
        self,
        table: CellTable,
        options: Options,
        elsewhere: Callable[[str], list[str]] | None = None,
    ) -> None:
        """If these rows are a part of some data, `elsewhere` gives a column's telling cells."""
        self._table, self.elsewhere = table, elsewhere
        self._options, self.merges_case = options, options.case != "keep"
        unique = _numbered(table.names)
        # Not a frame under these names, because Polars takes some names for patterns.
        self._cells = dict(zip(unique, table.rows.cells, strict=True))
        super().__init__(unique if options.duplicates else table.names, table.rows.origin)
        self.index_names = frozenset(self.names[: table.n_index_columns])
        self._as_written = {self.resolve(name) for name in options.text}
        self._texts: dict[tuple[str, ...], Column] = {}
        self._where: Callable[[int], str] = table.rows.where

    def __len__(self) -> int:
        return len(self._table.rows)

    def where(self, row: int) -> str:
        """The row, counted from 1, and its place in the file."""
        return self._where(row)

    def cells(self) -> pl.DataFrame:
        """The rows of data as text, after their row names if the file has them."""
        require_polars("Reading a file")
        columns = self._cells
        if self._table.row_names is not None:
            columns = {_numbered([*columns, "row_name"])[-1]: self._table.row_names} | columns
        return pl.DataFrame({name: cells.replace("", None) for name, cells in columns.items()})

    def written(self, name: str) -> pl.Series:
        """A column's cells, without the spaces around them."""
        return trim(self._cells[self.resolve(name)])

    @property
    def shape(self) -> Shape:
        """Which of the file's columns these are."""
        return self._table.shape

    def rows_within(self, n_lines: int) -> int:
        """How many rows start in the first so many lines."""
        return int(self._table.rows.lines.searchsorted(n_lines, "right"))

    def excerpt(self, rows: Integers, names: Iterable[str]) -> Source:
        """A few rows as text, with every column, since each may show the decimal mark."""
        table = self._table
        grid = replace(table.rows, cells=table.rows.cells[rows], lines=table.rows.lines[rows])
        # The copy lets go of the text of all the other rows.
        grid = replace(grid, widths=grid.widths[rows], has_end=False, last_lines=())
        grid = pickle.loads(pickle.dumps(grid))
        few = replace(table, rows=grid, row_names=None, blank_lines=grid.lines[:0])
        file = TextFile(few, self._options, self.elsewhere)
        file._where = list(map(self.where, rows.tolist())).__getitem__
        return file

    def with_blank_records(self) -> "TextFile":
        """The file with a row for each record, such as `,,`, that has only blank cells."""
        if not len(self._table.blank_lines):
            return self
        file = TextFile(self._table.with_blank_records(), self._options, self.elsewhere)
        file.paths = self.paths
        return file

    def resolve(self, name: str) -> str:
        """Like `find`, but the column must be there, and only once."""
        found, header = self.find(name), self._table.header_place
        if found is not None and self._counts[found] > 1:
            positions = [i for i, other in enumerate(self.names) if other == found]
            raise DataError(
                f"Columns {listing(i + 1 for i in positions)} of the header ({header}) are all "
                f"named {found!r}. Give each its own name, or call them "
                f"{listing(repr(list(self._cells)[i]) for i in positions)} with "
                f"{option('duplicates', 'rename')}."
            )
        try:
            return super().resolve(name)
        except DataError as error:
            if self._options.header is False:
                raise
            advice = f" If that is data, use {option('header', False)}."
            advice *= name.startswith("column_")
            raise DataError(f"{error} The names were read from {header}.{advice}") from None

    def text(self, name: str, levels: Sequence[str]) -> Column:
        """The column as text, in which `levels` are labels unless the option `missing` has them."""
        if not levels:
            return super().text(name, levels)
        name = self.resolve(name)
        if (key := (name, *levels)) not in self._texts:
            self._texts[key] = self._convert(name, as_text=True, levels=levels)
        return self._texts[key]

    def labels(self, name: str) -> Column:
        """The column for use as a factor, as text if its numbers or dates are in doubt."""
        name = self.resolve(name)
        try:
            column = self.column(name)
        except DataError:
            return self._convert(name, as_text=True, strict=True)
        # Long identifiers that differ in the last digit are the same float.
        is_rounded = isinstance(column, Numbers) and (np.abs(column.values) >= 2.0**53).any()
        return self.column(name, as_text=True) if is_rounded else column

    def check_levels(self, name: str, column: Factor) -> None:
        """Nothing is left to check: such a column is text only if the user asked for that."""

    def _convert(
        self, name: str, as_text: bool, strict: bool = False, levels: Sequence[str] = ()
    ) -> Column:
        """With `strict`, even text is refused if its levels differ only in case."""
        require_polars("Reading a file")
        cells, options = self._cells[name], self._options
        if name in self._as_written:
            as_text = strict = True
        elif not as_text and (numbers := self._plain_numbers(cells)) is not None:
            return self._as_numbers(numbers)
        usual = () if name in self._as_written else set(USUAL_MISSING).difference(levels)
        cells = trim(cells, (*usual, *options.missing))
        try:
            column = as_factor(cells, options.case, strict) if as_text else self._infer(cells)
            if isinstance(column, Factor) and name not in self._as_written:
                self._refuse_failed(column.levels)
            return column
        except Doubt as doubt:
            if isinstance(doubt, TwoReadings) and self.elsewhere:
                with suppress(Doubt):
                    others = pl.Series(cells.name, self.elsewhere(name), pl.String)
                    return self._infer(pl.concat([cells, others])).take(slice(len(cells)))
            row = int((cells == doubt.value).arg_true()[0])
            found = f"Column {name!r} has {doubt.value[:80]!r} in {self.where(row)}"
            advice = as_levels_advice(name, options) if doubt.may_be_level else ""
            raise DataError(f"{found}, {doubt.problem} {advice}".strip()) from None

    def _refuse_failed(self, values: Sequence[str]) -> None:
        if failed := [error for error in _FAILED if error in values]:
            missing = option("missing", [*self._options.missing, *failed])
            raise Doubt(
                failed[0],
                f"the error of a formula. Correct it; or read it as missing with {missing}.",
            )

    def _plain_numbers(self, cells: pl.Series) -> pl.Series | None:
        """The usual case in one pass: numbers as programs write them, with gaps."""
        if self._options.decimal == ",":
            return None
        numbers = cast_numbers(cells)
        if numbers.null_count() > cells.null_count():
            others = cells.filter(numbers.is_null())
            if not others.is_in(["", *USUAL_MISSING, *self._options.missing]).all():
                return None
        return numbers if self._options.decimal or reads_one_way(cells) else None

    def _infer(self, cells: pl.Series) -> Column:
        options = self._options
        if not cells.str.contains(_MAY_BE_VALUE).any():
            words = cells.str.to_lowercase()
            if cells.count() and words.is_in(["true", "false"]).all():
                is_true = (words == "true").fill_null(False)
                return logical(is_true.to_numpy(), cells.is_null().to_numpy())
            # Among words, "Inf" and "Nan" are words.
            if not words.str.contains("^[-+]?(inf|infinity|nan)$").all():
                return as_factor(cells, options.case)

        if options.decimal:
            numbers = parse_numbers(cells, options.decimal)
        else:
            expects_point = self._table.rows.delimiter in (",", None)
            numbers = infer_numbers(cells, lambda: self._marks, expects_point)
        if numbers.count() == cells.count():
            return self._as_numbers(numbers)
        times = parse_dates(cells, options.dates)
        if times.count() == cells.count():
            return Numbers(times.to_numpy(), is_time=True)

        if times.count() > numbers.count():
            raise self._mixed(cells, times, "date")
        if options.decimal and (shown := telling_numbers(cells.filter(numbers.is_null()))):
            raise Doubt(
                next(iter(shown.values())),
                f"which is not a number with the decimal mark {options.decimal!r}. "
                "Leave out the option decimal, to let each column show its own.",
            )
        if numbers.is_finite().any():
            raise self._mixed(cells, numbers, "number")
        if (clocks := cells.filter(cells.str.contains(_CLOCK))).n_unique() > _MANY_TIMES:
            raise Doubt(
                clocks[0],
                "a time or a duration. To use the column as numbers, write them in one unit.",
                may_be_level=True,
            )
        amounts = cells.filter(cells.str.contains(_WITH_SYMBOL))
        if len(amounts) > cells.count() / 2:
            raise Doubt(
                amounts[0],
                "a number with a symbol. To use the column as numbers, remove the symbols.",
                may_be_level=True,
            )
        return as_factor(cells, options.case)

    def _as_numbers(self, numbers: pl.Series) -> Numbers:
        values = numbers.to_numpy()
        if self._options.missing:
            # The code -999 also stands for -999.0.
            codes = cast_numbers(pl.Series(self._options.missing)).to_numpy()
            values = np.where(np.isin(values, codes), np.nan, values)
        return Numbers(values)

    def _mixed(self, cells: pl.Series, parsed: pl.Series, kind: str) -> Doubt:
        strays = cells.filter(parsed.is_null()).drop_nulls().unique(maintain_order=True)
        value, example = strays[0], cells.filter(parsed.is_not_null())[0]
        others = listing((repr(cell[:40]) for cell in strays[1:6]), most=5)
        self._refuse_failed(strays.to_list())
        missing = option("missing", [*self._options.missing, *strays[:_MOST_STRAYS]])
        advice = f"; or read {'them' if others else 'it'} as missing with {missing}"
        advice *= len(strays) <= _MOST_STRAYS
        if (row := int((cells == value).arg_true()[0])) < len(self) and not parsed[row:].count():
            advice += self._table.rows.footer_advice(row)
        return Doubt(
            value,
            f"which is not a {kind} like {example!r} in the same column"
            f"{f' (nor is {others})' if others else ''}. Correct it{advice}.",
            may_be_level=True,
        )

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks in use in columns that hold nothing but numbers."""
        missing = (*USUAL_MISSING, *self._options.missing)
        columns = [trim(cells, missing) for cells in self._cells.values()]
        return {
            mark
            for cells in columns
            for mark in marks_shown(cells)
            if parse_numbers(cells, mark).count() == cells.count()
        }


def joined(sources: Sequence[Source]) -> Source:
    """Sources end to end. Text is joined as cells, so that each column gets one type."""
    files = [source for source in sources if isinstance(source, TextFile)]
    if len(sources) == 1:
        return sources[0]
    if len(files) < len(sources):
        return Stack(sources)
    first = files[0]
    shared = [n for n in first.names if all(file._counts[file.find(n) or n] == 1 for file in files)]
    frames = (
        pl.DataFrame([file._cells[file.resolve(n)].alias(str(k)) for k, n in enumerate(shared)])
        for file in files
    )
    lines = np.concatenate([file._table.rows.lines for file in files])
    rows = replace(
        first._table.rows, cells=pl.concat(frames), lines=lines, widths=0 * lines, has_end=False
    )
    table = replace(first._table, rows=rows, names=shared, row_names=None, blank_lines=lines[:0])
    whole = TextFile(table, first._options, first.elsewhere)
    whole._where = Seams(files).where
    return whole


def _numbered(names: list[str]) -> list[str]:
    """Names made distinct: x, x_2, x_3."""
    taken = set(names)
    last_number: dict[str, int] = {}
    unique = []
    for name in names:
        new = name
        while name in last_number and new in taken:
            last_number[name] += 1
            new = f"{name}_{last_number[name]}"
        last_number.setdefault(name, 1)
        taken.add(new)
        unique.append(new)
    return unique
