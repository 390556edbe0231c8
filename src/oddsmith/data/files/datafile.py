"""What every opened file offers, whatever its format."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import polars as pl

from oddsmith.data.columns import Column, Numbers
from oddsmith.data.files.options import Options
from oddsmith.data.source import Source
from oddsmith.errors import listing
from oddsmith.execution.fork_safety import require_polars


class DataFile(Source):
    """An opened file. Pass it wherever data are wanted; each column is typed on first use."""

    # The files behind it, which no output may replace.
    paths: Sequence[str] = ()
    # What `read` was given, so that a report can say how to open it again.
    opened: tuple[str, Options] | None = None
    overlooks_case = True

    def __init__(self, names: Sequence[str], origin: str) -> None:
        super().__init__(names)
        self.origin = origin
        self._columns: dict[tuple[str, bool], Column] = {}

    def __repr__(self) -> str:
        return f"<DataFile {self.origin}: {len(self):,} rows of {listing(self.names)}>"

    @abstractmethod
    def _convert(self, name: str, as_text: bool) -> Column:
        """Type the column with exactly this name."""

    @abstractmethod
    def cells(self) -> pl.DataFrame:
        """The rows of data as the file has them. No ambiguity in a column makes this fail."""

    def with_blank_records(self) -> "DataFile":
        """The file with a row for each record, such as `,,`, that has only blank cells."""
        return self

    def to_polars(self) -> pl.DataFrame:
        """Every column with its type, as a model would see it."""
        require_polars("Making a Polars frame")
        return pl.DataFrame({name: _as_series(self.column(name)) for name in self.names})

    def typed(self, name: str) -> Column | None:
        """The column with exactly this name, if it has been given its type."""
        return self._columns.get((name, False))

    def _read(self, name: str, as_text: bool) -> Column:
        if (name, as_text) not in self._columns:
            require_polars("Reading a file")
            self._columns[name, as_text] = self._convert(name, as_text)
        return self._columns[name, as_text]


def _as_series(column: Column) -> pl.Series:
    if isinstance(column, Numbers):
        numbers = pl.Series(column.values, nan_to_null=True)
        if not column.is_time:
            return numbers
        times = (numbers * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return times if (numbers % 86_400 != 0).any() else times.cast(pl.Date)
    levels = [False, True] if column.kind == "logical" else column.levels
    codes = column.codes.astype(np.int64)
    return pl.Series([None, *levels]).gather(codes + 1)
