"""Parquet, whose columns come with their types and are read one at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import fields
from pathlib import Path
from typing import Self

import polars as pl

from oddsmith.data.columns import Column
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.options import Options
from oddsmith.data.frames import from_polars
from oddsmith.errors import DataError


class ParquetFile(DataFile):
    """A Parquet file on disk or in memory, or some of its rows."""

    def __init__(
        self,
        source: Path | bytes,
        origin: str,
        options: Options,
        guard: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        options.refuse((f.name for f in fields(options)), f"{origin}, which is a Parquet file")
        self._source, self._guard = source, guard
        with _reading(origin):
            scan = self._scan()
            names = scan.collect_schema().names()
            self._rows = range(int(scan.select(pl.len()).collect().item()))
        # pandas saves an unnamed index as a column, which is no variable.
        super().__init__([name for name in names if not name.startswith("__index_level_")], origin)
        self._positions = {name: position for position, name in enumerate(names)}
        self._ready: dict[str, pl.Series] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move, and what to write to disk."""
        return 8 * len(self) * (len(self._ready) + len(self._columns))

    def part(self, rows: range, names: Sequence[str]) -> Self:
        """Some rows, with these columns read."""
        part = copy(self)
        part._rows, part._columns, part._ready = rows, {}, {}
        part.expect(names)
        return part

    def where(self, row: int) -> str:
        """The row, counted from 1."""
        return f"row {self._rows.start + row + 1} of {self.origin}"

    def expect(self, names: Iterable[str]) -> None:
        found = dict.fromkeys(filter(None, map(self.find, names)))
        if new := [n for n in found if n not in self._ready and (n, False) not in self._columns]:
            self._ready |= dict(zip(new, self._collect(new), strict=True))

    def cells(self) -> pl.DataFrame:
        """The rows with the types that the file gives them."""
        return self._collect(self.names)

    def to_polars(self) -> pl.DataFrame:
        """Every column with the type that the file gives it."""
        return self.cells()

    def _read(self, name: str, as_text: bool) -> Column:
        return super()._read(name, False)

    def _convert(self, name: str, as_text: bool) -> Column:
        self.expect([name])
        column = from_polars(self._ready[name], name)
        del self._ready[name]
        return column

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._source, glob=False, hive_partitioning=False)

    def _collect(self, names: list[str]) -> pl.DataFrame:
        # By position, because Polars takes some names for patterns.
        with self._guard(), _reading(self.origin):
            query = self._scan().select(pl.nth([self._positions[name] for name in names]))
            return query.slice(self._rows.start, len(self._rows)).collect()


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read {origin} as Parquet: {reason}. It may be damaged or cut short."
        ) from None
