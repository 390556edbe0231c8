"""Parquet, whose columns come with their types and are read one at a time."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import fields
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import polars as pl

from oddsmith.data.categoricals import StoredLevels, pandas_categoricals, parquet_levels, restored
from oddsmith.data.columns import Column
from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.options import Options
from oddsmith.data.frames import from_polars, unusable
from oddsmith.data.indexes import is_placeholder, pandas_index
from oddsmith.errors import DataError
from oddsmith.execution.fork_safety import require_polars

# Row groups of up to so many rows are cheap to decode again.
_LONG_GROUP = 500_000
# A time zone such as +05:30, at which Polars would print a panic on standard error.
_ODD_ZONE = re.compile(rb"[-+]\d\d:?(?!00)\d\d\0")
_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException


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
        # Polars reads no column of a file if it does not know the type of one. PyArrow does.
        self._needs_arrow = False
        # The Arrow types of the columns that can only be shown.
        self._unusable: dict[str, str] = {}
        with _reading(origin):
            metadata = pl.read_parquet_metadata(source)
            self._schema, n_rows = self._outline(metadata.get("ARROW:schema", ""))
        names, self._rows = self._schema.names(), range(n_rows)
        super().__init__([name for name in names if not is_placeholder(name)], origin)
        self.index_names = pandas_index(metadata.get("pandas"))
        self._positions = {name: position for position, name in enumerate(names)}
        self._ready: dict[str, pl.Series] = {}
        self._categoricals = pandas_categoricals(metadata.get("pandas"))
        self._is_from_r, self._has_arrow_types = "r" in metadata, "ARROW:schema" in metadata
        # The parts of the file share this.
        self._levels: dict[str, StoredLevels] = {}

    def _outline(self, arrow_schema: str) -> tuple[pl.Schema, int]:
        """The columns' types and the number of rows."""
        if not _ODD_ZONE.search(base64.b64decode(arrow_schema)):
            with suppress(*_POLARS_ERRORS):
                scan = self._scan()
                return scan.collect_schema(), int(scan.select(pl.len()).collect().item())
        self._needs_arrow = True
        with self._arrow_file() as file:
            table = file.read_row_groups([])
            return self._from_arrow(table).schema, file.metadata.num_rows

    def __len__(self) -> int:
        return len(self._rows)

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move, and what to write to disk."""
        return 8 * len(self) * (len(self._ready) + len(self._columns))

    def dtype(self, name: str) -> pl.DataType:
        """The type that the file gives a column."""
        return self._schema[self.resolve(name)]

    def pieces(
        self, names: list[str], n_rows: int, bounded_thread_map: bool
    ) -> Iterator[Callable[[], Self]]:
        """What reads each part. Those that are wanted `bounded_thread_map` may be read as they are given."""
        count = max(-(-len(self) // n_rows), 1)
        edges = pairwise(len(self) * k // count for k in range(count + 1))
        spans = [range(*pair) for pair in edges]
        if bounded_thread_map and self._has_long_groups(n_rows):
            # Predictions name no columns, and go on to use them all.
            frames = self._frames(list(map(self.resolve, names)) or self.names, spans)
            return (partial(self._part, r, [], f) for r, f in zip(spans, frames, strict=True))
        return (partial(self._part, rows, names, pl.DataFrame()) for rows in spans)

    def _part(self, rows: range, names: Sequence[str], frame: pl.DataFrame) -> Self:
        part = copy(self)
        part._rows, part._columns, part._ready = rows, {}, frame.to_dict()
        part.expect(names)
        return part

    def _has_long_groups(self, n_rows: int) -> bool:
        """Polars decodes a whole row group to give any of its rows. PyArrow need not."""
        most = max(_LONG_GROUP, 3 * n_rows)
        if len(self) <= most or not isinstance(self._source, Path):
            return False
        from pyarrow import parquet

        with self._guard(), _reading(self.origin):
            groups = parquet.read_metadata(self._source)
        return any(groups.row_group(k).num_rows > most for k in range(groups.num_row_groups))

    def _frames(self, names: list[str], spans: list[range]) -> Iterator[pl.DataFrame]:
        with self._guard(), _reading(self.origin):
            file = self._arrow_file()
        with file:
            batches, held = file.iter_batches(len(spans[0]), columns=names), pl.DataFrame()
            for rows in spans:
                with self._guard(), _reading(self.origin):
                    while len(held) < len(rows):
                        frame = self._from_arrow(next(batches))
                        typed = (
                            frame[n] if n in self._unusable else frame[n].cast(self._schema[n])
                            for n in names
                        )
                        held = held.vstack(pl.DataFrame(list(typed)))
                yield held[: len(rows)]
                held = held[len(rows) :]

    def where(self, row: int) -> str:
        """The row, counted from 1."""
        return f"row {self._rows.start + row + 1} of {self.origin}"

    def expect(self, names: Iterable[str]) -> None:
        found = dict.fromkeys(filter(None, map(self.find, names)))
        if new := [n for n in found if n not in self._ready and (n, False) not in self._columns]:
            self._ready |= dict(zip(new, self._collect(new), strict=True))

    def cells(self) -> pl.DataFrame:
        """The rows with the types that the file gives them."""
        if all(name in self._ready for name in self.names):
            return pl.DataFrame([self._ready[name] for name in self.names])
        return self._collect(self.names)

    def to_polars(self) -> pl.DataFrame:
        """Every column with the type that the file gives it."""
        return self.cells()

    def _read(self, name: str, as_text: bool) -> Column:
        return super()._read(name, False)

    def _convert(self, name: str, as_text: bool) -> Column:
        self.expect([name])
        if name in self._unusable:
            raise unusable(name, self._unusable[name])
        series = self._ready[name]
        # Polars reads a categorical column as text or numbers, without the order of its levels.
        is_plain = series.dtype == pl.String and not self._has_arrow_types
        if series.dtype == pl.Categorical or (is_plain and name in self._categoricals):
            column = restored(series, *self._stored_levels(name))
        elif name in self._categoricals and series.dtype != pl.Enum:
            column = restored(series, self._categoricals[name], ())
        else:
            column = from_polars(series, name)
        del self._ready[name]
        return column

    def _stored_levels(self, name: str) -> StoredLevels:
        if name not in self._levels:
            with self._guard(), _reading(self.origin):
                ordered, lists = parquet_levels(self._source, name)
            ordered = self._categoricals.get(name, ordered)
            is_declared = ordered or self._is_from_r or name in self._categoricals
            self._levels[name] = ordered, lists if is_declared else []
        return self._levels[name]

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._source, glob=False, hive_partitioning=False)

    def _collect(self, names: list[str]) -> pl.DataFrame:
        with self._guard(), _reading(self.origin):
            if not self._needs_arrow:
                with suppress(*_POLARS_ERRORS):
                    # By position, because Polars takes some names for patterns.
                    query = self._scan().select(pl.nth([self._positions[name] for name in names]))
                    return query.slice(self._rows.start, len(self._rows)).collect()
            return self._collect_with_arrow(names)

    def _arrow_file(self) -> Any:
        import pyarrow as pa
        from pyarrow import parquet

        source = pa.BufferReader(self._source) if isinstance(self._source, bytes) else self._source
        return parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)

    def _collect_with_arrow(self, names: list[str]) -> pl.DataFrame:
        rows = self._rows
        with self._arrow_file() as file:
            sizes = (file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))
            spans = list(pairwise(accumulate(sizes, initial=0)))
            groups = [k for k, (a, b) in enumerate(spans) if a < rows.stop and b > rows.start]
            table = file.read_row_groups(groups, names).select(names)
        start = rows.start - spans[groups[0]][0] if groups else 0
        return self._from_arrow(table.slice(start, len(rows)))

    def _from_arrow(self, table: Any) -> pl.DataFrame:
        from oddsmith.data import arrow

        columns = {}
        for name, values in zip(table.schema.names, table.columns, strict=True):
            if (series := arrow.as_series(values)) is None:
                self._unusable[name], series = str(values.type), arrow.as_text(values)
            columns[name] = series
        return pl.DataFrame(columns)


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    require_polars("Reading a file")
    try:
        yield
    except (*_POLARS_ERRORS, OSError, ValueError, NotImplementedError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read {origin} as Parquet: {reason}. It may be damaged or cut short."
        ) from None
