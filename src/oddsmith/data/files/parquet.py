"""Parquet, whose columns come with their types and are read one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import polars as pl

from oddsmith.data.columns import Column
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.options import Options
from oddsmith.data.frames import from_polars
from oddsmith.errors import DataError


class ParquetFile(DataFile):
    """A Parquet file on disk or in memory."""

    def __init__(self, source: Path | bytes, origin: str, options: Options) -> None:
        options.refuse((f.name for f in fields(options)), f"{origin}, which is a Parquet file")
        with _reading(origin):
            self._scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            names = self._scan.collect_schema().names()
            self._n_rows = int(self._scan.select(pl.len()).collect().item())
        # pandas saves an unnamed index as a column, which is no variable.
        super().__init__([name for name in names if not name.startswith("__index_level_")], origin)
        self._positions = {name: position for position, name in enumerate(names)}

    def __len__(self) -> int:
        return self._n_rows

    def where(self, row: int) -> str:
        """The row, counted from 1."""
        return f"row {row + 1} of {self._origin}"

    def cells(self) -> pl.DataFrame:
        """The rows with the types that the file gives them."""
        return self._collect(self.names)

    def to_polars(self) -> pl.DataFrame:
        """Every column with the type that the file gives it."""
        return self.cells()

    def _convert(self, name: str, as_text: bool) -> Column:
        return from_polars(self._collect([name]).to_series(), name)

    def _collect(self, names: list[str]) -> pl.DataFrame:
        # By position, because Polars takes some names for patterns.
        with _reading(self._origin):
            return self._scan.select(pl.nth([self._positions[name] for name in names])).collect()


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read {origin} as Parquet: {reason}. It may be damaged or cut short."
        ) from None
