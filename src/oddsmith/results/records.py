"""Rows of data, with results beside them, as CSV written by Polars for speed."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from oddsmith.results import text
from oddsmith.results.table import Table, free_name


def as_table(cells: pl.DataFrame, added: Mapping[str, Any]) -> Table:
    """The cells and then the added columns, whose names come first if they clash."""
    columns = zip(_names(cells, added), map(_as_array, cells), strict=False)
    return Table(dict(columns) | dict(added))


def as_csv(cells: pl.DataFrame, added: Mapping[str, Any], with_header: bool) -> bytes:
    """The same text as `as_table(...).to_csv()`, fast enough for millions of rows."""
    results = (pl.Series(v.tolist() if v.dtype == object else v) for v in added.values())
    columns = [_writable(series).alias(str(k)) for k, series in enumerate([*cells, *results])]
    stream = io.BytesIO()
    if with_header:
        header = Table(dict.fromkeys(_names(cells, added), np.zeros(0)))
        stream.write(header.to_csv().encode("utf-8", "backslashreplace"))
    pl.DataFrame(columns).write_csv(stream, include_header=False)
    return stream.getvalue()


def _names(cells: pl.DataFrame, added: Mapping[str, Any]) -> list[str]:
    names: list[str] = []
    for name in cells.columns:
        names.append(free_name(name, {*added, *names}))
    return [*names, *added]


def _as_array(series: pl.Series) -> Any:
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.has_nulls()):
        return series.to_numpy()
    return np.array([c if isinstance(c, int | None) else str(c) for c in series.to_list()], object)


def _writable(series: pl.Series) -> pl.Series:
    dtype = series.dtype
    if dtype.is_float():
        return series.fill_nan(None)
    if dtype.is_integer():
        return series
    if dtype == pl.Boolean:
        return pl.Series(["False", "True"]).gather(series.cast(pl.UInt32))
    if dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Date):
        series = pl.Series(_as_array(series).tolist(), dtype=pl.String)
    series = series.cast(pl.String)
    is_formula = series.str.contains(text.FORMULA) & ~series.str.contains(f"^{text.SIGNED_NUMBER}$")
    return ("'" + series).zip_with(is_formula, series) if is_formula.any() else series
