"""Categorical columns that pandas or R stored in an Arrow table or a Parquet file.

Arrow also uses dictionaries merely to save space, so only the writer's metadata tell the two apart.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddsmith.data.columns import Column, Factor, label
from oddsmith.data.concatenation import with_all_levels
from oddsmith.data.frames import Frame, from_categories, from_dictionary, from_polars, objects_of
from oddsmith.data.indexes import pandas_index
from oddsmith.execution.fork_safety import require_polars

if TYPE_CHECKING:
    import polars as pl

# Whether a column is ordered, and the different lists of levels that its row groups have.
StoredLevels = tuple[bool, list[tuple[str, ...]]]


def pandas_categoricals(metadata: str | bytes | None) -> dict[str, bool]:
    """For each column that pandas describes as categorical, whether it is ordered."""
    try:
        return {
            str(column.get("field_name", column["name"])): bool(column["metadata"]["ordered"])
            for column in json.loads(metadata or "")["columns"]
            if column["pandas_type"] == "categorical"
        }
    except (ValueError, LookupError, TypeError):
        return {}


def restored(series: pl.Series, ordered: bool, dictionaries: Sequence[Sequence[str]]) -> Column:
    """A categorical column, from its values and the levels that each row group lists.

    Parquet lists only text levels. Others are put in rising order, which is not known to be chosen.
    """
    import polars as pl

    name = series.name
    if series.dtype in (pl.String, pl.Categorical):
        text = from_polars(series, name)
        if not isinstance(text, Factor) or not dictionaries:
            return text
        empty = replace(text.take(slice(0)), declared=True, ordered=ordered)
        levels = with_all_levels(
            name, [replace(empty, levels=tuple(d)) for d in dictionaries]
        ).levels
        if not set(text.levels) <= set(levels):
            return text
        return replace(text.recode(levels), declared=True, ordered=ordered)
    if series.dtype.is_nested() or series.null_count() == len(series):
        return from_polars(series, name)
    distinct = series.drop_nulls().unique().sort()
    codes = distinct.search_sorted(series).cast(pl.Int32).set(series.is_null(), -1)
    return replace(from_categories(codes.to_numpy(), objects_of(distinct), ordered), declared=False)


def parquet_levels(source: Path | bytes, name: str) -> StoredLevels:
    """What a Parquet file says of the levels of a text column."""
    import pyarrow as pa
    from pyarrow import parquet

    opened = pa.BufferReader(source) if isinstance(source, bytes) else source
    metadata = parquet.read_metadata(opened)
    ordered = getattr(metadata.schema.to_arrow_schema().field(name).type, "ordered", False)
    found: list[Any] = []
    settings = {"read_dictionary": [name], "buffer_size": 1 << 16, "pre_buffer": False}
    with parquet.ParquetFile(opened, metadata=metadata, **settings) as file:
        for group in range(file.num_row_groups):
            first = next(file.iter_batches(1, [group], [name], use_threads=False), None)
            if first is not None and not (found and first[name].dictionary.equals(found[-1])):
                found.append(first[name].dictionary)
    lists = (tuple(map(label, own.to_pylist())) for own in found if len(own))
    return ordered, list(dict.fromkeys(lists))


class ArrowTable(Frame):
    """An Arrow table or record batch."""

    def __init__(self, table: Any) -> None:
        super().__init__(table, table.schema.names, len(table))
        metadata = table.schema.metadata or {}
        self._categoricals = pandas_categoricals(metadata.get(b"pandas"))
        self.index_names = pandas_index(metadata.get(b"pandas"))
        self._is_from_r = b"r" in metadata

    def _read(self, name: str, as_text: bool) -> Column:
        values = self._data[name]
        if hasattr(values.type, "ordered"):
            return from_dictionary(values, self._is_from_r or name in self._categoricals)
        if name in self._categoricals:
            from oddsmith.data.arrow import as_series

            require_polars(f"Reading the categories of {name!r}")
            if (series := as_series(values)) is not None:
                return restored(series.alias(name), self._categoricals[name], ())
        return super()._read(name, as_text)
