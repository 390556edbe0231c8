"""Frames and files as sources of columns."""

import os
import weakref
from collections.abc import Mapping
from typing import Any

from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.columns import Column, Factor, Numbers
from oddsmith.data.conversion import as_column, is_instance
from oddsmith.data.frames import Columns, Frame
from oddsmith.data.source import Source
from oddsmith.errors import DataError
from oddsmith.execution import MemoryBudget

__all__ = ["Column", "Factor", "Numbers", "Source", "as_column", "as_source", "is_imputed"]


def is_imputed(data: object) -> bool:
    """Whether these are the several data sets that `om.impute` gives."""
    return is_instance(data, "oddsmith.imputation.result", "Imputations")


def as_source(data: Any, memory: str | float | None = None) -> Source:
    """Wrap whatever the user passed as `data`. `memory` is the budget for data not yet loaded."""
    if memory is not None and not isinstance(data, str | os.PathLike):
        budget, source = MemoryBudget.of(memory), as_source(data)
        return source.within(budget) if isinstance(source, ChunkedSource) else source
    if isinstance(data, Source):
        return data
    if is_instance(data, "pandas", "DataFrame"):
        # A fit may read a column later, after the caller has sorted the frame in place.
        return Frame(data.copy(deep=False), data.columns.tolist(), len(data), weakref.ref(data))
    if is_instance(data, "polars", "DataFrame"):
        return Frame(data.clone(), data.columns, len(data), weakref.ref(data))
    if is_instance(data, "polars", "LazyFrame"):
        from oddsmith.data.queries.polars import PolarsQuery

        return PolarsQuery(data)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        from oddsmith.data.queries.dask import DaskQuery

        return DaskQuery(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        from oddsmith.data.categoricals import ArrowTable

        return ArrowTable(data)
    if isinstance(data, Mapping):
        return Columns(data)
    if isinstance(data, str | os.PathLike):
        from oddsmith.data.files import read

        return read(data, memory=memory)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow as pa

        return as_source(pa.table(data))
    if is_imputed(data):
        raise DataError(
            "The result of om.impute holds several data sets, and only om.glm, om.multinomial and "
            "om.ordinal pool over them. For one completed data set, write imputed[0]."
        )
    raise DataError(
        f"Cannot use a {type(data).__name__} as data. Pass a pandas, Polars, Arrow or Dask frame, "
        "a dict of columns, or the path of a file."
    )
