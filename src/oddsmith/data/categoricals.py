"""Categorical columns that pandas or R stored in an Arrow table or a Parquet file.

Arrow also uses dictionaries merely to save space, so only the writer's metadata tell the two apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from oddsmith.data.columns import Column, Factor
from oddsmith.data.concatenation import union_of_levels
from oddsmith.data.conversion import (
    from_categories,
    from_dictionary,
    from_polars,
    from_text,
    objects_of,
)
from oddsmith.data.frames import Frame
from oddsmith.data.pandas_metadata import pandas_categoricals, pandas_index
from oddsmith.data.source import ReadAs
from oddsmith.execution.fork_safety import require_polars

if TYPE_CHECKING:
    import polars as pl


def restore_categorical(
    series: pl.Series, ordered: bool, dictionaries: Sequence[tuple[str, ...]]
) -> Column:
    """A categorical column, from its values and the levels that each row group lists.

    Parquet lists only text levels. Others are put in ascending order, which counts as no choice.
    """
    import polars as pl

    name = series.name
    if series.dtype in (pl.String, pl.Categorical):
        text = from_text(series)
        if not dictionaries:
            return text
        stored = [Factor(text.codes[:0], d, declared=True, ordered=ordered) for d in dictionaries]
        levels = union_of_levels(name, stored).levels
        if not set(text.levels) <= set(levels):
            return text
        return replace(text.recode(levels), declared=True, ordered=ordered)
    if series.dtype.is_nested() or series.null_count() == len(series):
        return from_polars(series, name)
    distinct = series.drop_nulls().unique().sort()
    codes = distinct.search_sorted(series).cast(pl.Int32).set(series.is_null(), -1)
    return replace(from_categories(codes.to_numpy(), objects_of(distinct), ordered), declared=False)


class ArrowTable(Frame):
    """An Arrow table or record batch."""

    def __init__(self, table: Any) -> None:
        super().__init__(table, table.schema.names, len(table))
        metadata = table.schema.metadata or {}
        self._categoricals = pandas_categoricals(metadata.get(b"pandas"))
        self.index_names = pandas_index(metadata.get(b"pandas"))
        self._is_from_r = b"r" in metadata

    def read(self, name: str, read_as: ReadAs) -> Column:
        values = self._data[name := self.resolve(name)]
        if hasattr(values.type, "ordered"):
            return from_dictionary(values, self._is_from_r or name in self._categoricals)
        if name in self._categoricals:
            from oddsmith.data.arrow import as_series

            require_polars(f"Reading the categories of {name!r}")
            if (series := as_series(values)) is not None:
                return restore_categorical(series.alias(name), self._categoricals[name], ())
        return super().read(name, read_as)
