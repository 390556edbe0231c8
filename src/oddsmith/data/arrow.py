"""Arrow columns as Polars series. Polars fails, or panics, on some types that Arrow allows."""

from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import compute, types


def as_series(values: Any) -> pl.Series | None:
    """The column, or None if it holds lists, records or the like, which no model can use."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.chunked_array(values) if hasattr(values, "__arrow_c_stream__") else values
        values = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        is_plain = kind.extension_name == "arrow.json"  # others store codes, as periods do
        return as_series(values.cast(kind.storage_type)) if is_plain else None
    if types.is_run_end_encoded(kind):
        return as_series(compute.run_end_decode(values))
    if types.is_dictionary(kind) and not _is_text(kind.value_type):
        return as_series(values.cast(kind.value_type))
    if types.is_nested(kind) or types.is_interval(kind):
        return None
    if types.is_timestamp(kind) and kind.tz:
        values = values.cast(pa.timestamp(kind.unit, "UTC"))  # Polars refuses zones such as +05:30
    elif types.is_decimal(kind) and not types.is_decimal128(kind):
        values = values.cast(pa.float64())
    return pl.Series(values)


def _is_text(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))
