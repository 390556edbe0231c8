"""Completed data sets: as sources for a model, and as frames for the user."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.conversion import is_instance
from oddsmith.data.source import ReadAs
from oddsmith.errors import DataError

# The names under which mice and Stata number the rows within a completed data set.
_ROW_NUMBERS = {".id", "_mi_id"}
_WORKING_COPIES = 8
_CODE = r"^\s*(0\d+|\d{16,})\s*$"


@dataclass(frozen=True)
class Filling:
    """What one imputation puts in the missing rows of one column."""

    rows: Integers
    # The rows to copy from, which keeps the column's type whatever it is, or else new numbers.
    imputed: Any

    @property
    def copies(self) -> bool:
        return bool(self.imputed.dtype.kind == "i")

    def positions(self, n_rows: int) -> Integers:
        """The row that each row's value comes from."""
        positions = np.arange(n_rows)
        positions[self.rows] = self.imputed
        return positions

    def applied(self, column: Column) -> Column:
        if self.copies:
            return column.take(self.positions(len(column)))
        if not isinstance(column, Numbers):
            raise DataError('A column imputed by the method "normal" cannot be used as labels.')
        values = column.values.copy()
        values[self.rows] = self.imputed
        return Numbers(values)


class CachedSource(Source):
    """A source whose columns are converted once, for all of the data sets that are made from it."""

    def __init__(self, base: Source) -> None:
        super().__init__(base.names)
        self.base, self.index_names = base, base.index_names
        self.ignores_case, self.merges_case = base.ignores_case, base.merges_case
        # A report names the file, and nothing is saved over it.
        self.paths, self.opened = getattr(base, "paths", ()), getattr(base, "opened", None)
        self._columns: dict[tuple[str, ReadAs], Column] = {}

    @property
    def declared_labels(self) -> Mapping[str, Mapping[str | None, str]]:
        return self.base.declared_labels

    def __len__(self) -> int:
        return len(self.base)

    def read(self, name: str, read_as: ReadAs) -> Column:
        if (key := (self.resolve(name), read_as)) not in self._columns:
            self._columns[key] = self.base.read(*key)
        return self._columns[key]

    def where(self, row: int) -> str:
        return self.base.where(row)

    def check_aligned(self, values: object, length: int, role: str) -> None:
        self.base.check_aligned(values, length, role)


class FilledSource(CachedSource):
    """The incomplete data, with the values of one imputation."""

    def __init__(self, base: Source, fillings: Mapping[str, Filling]) -> None:
        super().__init__(base)
        self._fillings = fillings

    def read(self, name: str, read_as: ReadAs) -> Column:
        column, filling = self.base.read(name, read_as), self._fillings.get(self.resolve(name))
        return column if filling is None else filling.applied(column)


class SelectedRows(CachedSource):
    """One of the completed data sets that are stacked in a source."""

    def __init__(self, base: Source, rows: Integers, by: str) -> None:
        super().__init__(base)
        self._rows, self.index_names = rows, base.index_names | {by} | _ROW_NUMBERS

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, name: str, read_as: ReadAs) -> Column:
        return self.base.read(name, read_as).take(self._rows)

    def where(self, row: int) -> str:
        return self.base.where(int(self._rows[row]))

    def check_aligned(self, values: object, length: int, role: str) -> None:
        raise DataError(f"With stacked imputations, give {role}= as the name of a column.")


def require_room(source: Source, names: Sequence[str]) -> None:
    """Refuse a file or a query whose columns, with a few working copies, exceed its budget."""
    if isinstance(source, ChunkedSource) and not source.fits_in_memory(names):
        n_rows = sum(source.chunks(names, source.chunk_rows(len(names))).each(len))
        source.budget.require(8 * n_rows * len(names) * _WORKING_COPIES, "Multiple imputation")


def unstacked(source: Source, by: str) -> list[Source]:
    """The data sets that a column numbers. Number 0 is the incomplete data, and is left out."""
    require_room(source, source.names)
    source = CachedSource(source)
    numbers: Factor = source.group_labels(by := source.resolve(by))
    if (is_blank := numbers.codes < 0).any():
        raise DataError(
            f"{by!r} is missing in {source.where(int(is_blank.argmax()))}, so it is not known "
            "which imputation that row belongs to."
        )
    order = np.argsort(numbers.codes, kind="stable")
    counts = np.bincount(numbers.codes, minlength=len(numbers.levels))
    groups = dict(zip(numbers.levels, np.split(order, counts.cumsum()[:-1]), strict=True))
    groups = {label: rows for label, rows in groups.items() if label != "0" and len(rows)}
    if len(sizes := {len(rows) for rows in groups.values()}) > 1:
        raise DataError(
            f"The data sets that {by!r} numbers have from {min(sizes):,} to {max(sizes):,} rows. "
            "Each imputation must have all the rows of the data."
        )
    return [SelectedRows(source, rows, by) for rows in groups.values()]


def completed_frame(data: Any, source: Source, fillings: Mapping[str, Filling]) -> Any:
    """One completed data set: a pandas frame or a dict if `data` is one, or else Polars's."""
    if is_instance(data, "pandas", "DataFrame") or isinstance(data, Mapping):
        result = dict(data) if isinstance(data, Mapping) else data.copy()
        for key in list(result):
            if filling := fillings.get(str(key)):
                result[key] = _filled(data[key], source.column(str(key)), filling)
        return result
    import polars as pl

    frame = _as_polars(data, source)
    return frame.with_columns(
        pl.Series(name, _filled(frame[name], source.column(name), filling))
        for name, filling in fillings.items()
    )


def _filled(values: Any, column: Column, filling: Filling) -> Any:
    if not filling.copies:
        filled = filling.applied(column)
        assert isinstance(filled, Numbers)
        return filled.values
    positions = filling.positions(len(column))
    if is_instance(values, "pandas", "Series"):
        return values.take(positions).set_axis(values.index)
    if isinstance(values, np.ndarray) or is_instance(values, "polars", "Series"):
        return values[positions]
    return [values[position] for position in positions.tolist()]


def _as_polars(data: Any, source: Source) -> Any:
    """The incomplete data as a Polars frame."""
    import polars as pl

    if is_instance(data, "polars", "DataFrame"):
        return data
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return pl.from_arrow(data)
    from oddsmith.data.files.datafile import DataFile, as_series

    cells = data.cells().to_dict() if isinstance(data, DataFile) else {}

    def series(name: str) -> Any:
        try:
            column = source.column(name)
        except DataError:  # such as a mix of numbers and text, which was not imputed
            if name not in cells:
                raise
            return cells[name]
        if isinstance(column, Factor):
            is_declared = column.declared and column.kind == "text"
            return (
                as_series(column).cast(pl.Enum(column.levels)) if is_declared else as_series(column)
            )
        if column.is_time or name not in cells:
            return as_series(column)
        # As a float, a long identifier would lose its last digits, and a code its leading zeros.
        own = cells[name].clone()
        if own.dtype.is_integer() or (own.dtype == pl.String and own.str.contains(_CODE).any()):
            return own.scatter(np.flatnonzero(np.isnan(column.values)), None)
        return as_series(column)

    return pl.DataFrame({name: series(name) for name in source.names})
