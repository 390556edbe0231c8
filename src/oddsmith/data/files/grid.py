"""The cells of a text file or a sheet, before any of them has a type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from oddsmith.arrays import Integers, Mask
from oddsmith.data.files.options import option


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of text cells, each row knowing where it came from."""

    cells: pl.DataFrame
    # The line, or the row of the sheet, on which each row starts, counted from 1.
    lines: Integers
    # How many cells each row had before it was padded with nulls.
    widths: Integers
    # The file or sheet, as messages name it.
    origin: str
    # None for a sheet.
    delimiter: str | None = None
    # Rows begin with a quotation mark, as they do after R's `write.table`.
    quoted: bool = False
    # Whether these are all the rows from the top, so that they can be counted.
    is_whole: bool = True
    # Whether the last of them is the last in the file.
    has_end: bool = True
    # The lines of the last rows of the file that are not empty, whether or not they are kept.
    last_lines: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Mask | slice) -> Self:
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return replace(self, cells=cells, lines=self.lines[rows], widths=self.widths[rows])

    def footer_advice(self, row: int) -> str:
        """How to leave out this row and all below it, if they are few and end the file."""
        if not self.has_end or self.lines[row] not in self.last_lines:
            return ""
        count = len(self.last_lines) - self.last_lines.index(self.lines[row])
        rows = "row" if count == 1 else f"{count} rows"
        return f"; or leave out the last {rows} of each file with {option('skip_footer', count)}"

    def place(self, row: int) -> str:
        unit = "line" if self.delimiter else "row"
        return f"{unit} {self.lines[row]} of {self.origin}"

    def where(self, row: int) -> str:
        return f"row {row + 1} ({self.place(row)})" if self.is_whole else self.place(row)


def trim(cells: pl.Series, missing: Iterable[str] = ()) -> pl.Series:
    """Cells without the spaces around them, null where blank or one of `missing`."""
    cell = pl.first().str.strip_chars()
    return cells.to_frame().select(pl.when(~cell.is_in(["", *missing])).then(cell)).to_series()


class Doubt(Exception):
    """A cell that could mean several things. Whoever knows its column and row reports it."""

    def __init__(self, value: str, problem: str, may_be_level: bool = False) -> None:
        self.value = value
        self.problem = problem
        self.may_be_level = may_be_level


class TwoReadings(Doubt):
    """A doubt that some other cell of the column could settle, by its decimal mark or its date."""
