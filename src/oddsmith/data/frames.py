"""Data already in memory: pandas and Polars frames, and dicts of columns.

Each library is read directly, without a compatibility layer, because a layer's overhead on each
column costs more than a whole small fit.
"""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.data.columns import Column, Factor, Numbers, label, logical
from oddsmith.data.source import Source
from oddsmith.errors import DataError, listing
from oddsmith.execution.fork_safety import polars_would_hang
from oddsmith.execution.threads import thread_map

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.data.changes import Watch

# Beyond this many levels, a frame's own library puts them in order much sooner than Python does.
_MANY_LEVELS = 10_000


class Frame(Source):
    """Anything that gives a column for `data[key]`."""

    def __init__(
        self, data: Any, keys: Sequence[Any], n_rows: int, original: Callable[[], Any] | None = None
    ) -> None:
        """Where `data` is a shallow copy, `original` gives the caller's frame while it exists."""
        super().__init__([str(key) for key in keys])
        self._data = data
        self._keys = dict(zip(self.names, keys, strict=True))
        self._n_rows = n_rows
        self._ready: dict[str, Column] = {}
        self._original = original
        self._watch: Watch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_original": None, "_watch": None}

    def watch(self, used: Collection[str]) -> None:
        if self._original is not None and self._watch is None and len(used) < len(self._keys):
            from oddsmith.data.changes import Watch

            self._watch = Watch(self._data, self._keys, used, self._original)

    def __len__(self) -> int:
        return self._n_rows

    def _read(self, name: str, as_text: bool) -> Column:
        if self._watch is not None:
            self._watch.check(name)
        if (column := self._ready.pop(name, None)) is not None:
            return column
        return as_column(self._data[self._keys[name]], name)

    def expect(self, names: Iterable[str]) -> None:
        if len(self) < 50_000:
            return
        dtypes = getattr(self._data, "dtypes", ())
        kinds = dict(zip(self.names, map(str, dtypes), strict=False))
        texts = [
            name for name in dict.fromkeys(names) if kinds.get(name, "").lower().startswith("str")
        ]
        pairs = [(self._data[self._keys[name]], name) for name in texts if self._counts[name] == 1]
        # Hashing text is the dearest part of reading, and the libraries let go of the GIL for it.
        for (_, name), column in zip(
            pairs, thread_map(lambda p: as_column(*p), pairs), strict=True
        ):
            self._ready[name] = column

    def check_beside(self, values: Any, length: int, role: str) -> None:
        super().check_beside(values, length, role)
        check_same_order(self._data, values, f"{role}=")


def check_same_order(first: Any, other: Any, name: str) -> None:
    """Rows pair by position, so refuse pandas objects whose indexes would pair them otherwise."""
    if all(is_instance(data, "pandas", "Series", "DataFrame") for data in (first, other)):
        ours, theirs = first.index, other.index
        if not ours.equals(theirs) and len(ours) == len(theirs) and ours.isin(theirs).all():
            raise DataError(
                f"{name} has the data's index in another order. Reindex it to match, or "
                "pass its .to_numpy() to pair rows by position."
            )


class Columns(Frame):
    """A dict of columns, in which a single value stands for a constant column."""

    def __init__(self, data: Mapping[Any, Any], n_rows: int = 1) -> None:
        lengths = {key: len(value) for key, value in data.items() if not _is_single(value)}
        n_rows = max(lengths.values(), default=n_rows)
        for key, length in lengths.items():
            if length != n_rows:
                longest = max(lengths, key=lengths.__getitem__)
                raise DataError(
                    f"Column {key!r} has {length:,} values but {longest!r} has {n_rows:,}. "
                    "All columns must have the same length."
                )
        series = {k: v for k, v in data.items() if is_instance(v, "pandas", "Series")}
        for key, value in series.items():
            check_same_order(next(iter(series.values())), value, f"Column {key!r}")
        columns = {key: value if key in lengths else [value] for key, value in data.items()}
        super().__init__(columns, list(data), n_rows, lambda: data)

    def _read(self, name: str, as_text: bool) -> Column:
        column = super()._read(name, as_text)
        return column if len(column) == len(self) else column.take(np.zeros(len(self), np.intp))


def matrix_source(matrix: Any, names: Sequence[str] | None) -> Columns:
    """The columns of a matrix, under the given names or else as x0, x1 and so on."""
    try:
        array = np.asanyarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    except ValueError:
        raise DataError("The rows of the matrix must all have the same length.") from None
    if array.ndim == 1:
        array = array[None] if names and len(names) > 1 else array[:, None]
    if array.ndim != 2:
        raise DataError(f"A matrix of predictors has rows and columns, not shape {array.shape}.")
    names = names or [f"x{index}" for index in range(array.shape[1])]
    if not len(set(names)) == len(names) == array.shape[1]:
        raise DataError(
            f"The matrix has {array.shape[1]} columns, but there are {len(set(names))} different "
            f"names for them: {listing(names)}."
        )
    return Columns(dict(zip(names, array.T, strict=True)), len(array))


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def is_instance(value: object, library: str, *class_names: str) -> bool:
    """`isinstance` that does not import the library: its objects exist only once it is loaded."""
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in class_names)


def as_column(values: Any, name: str) -> Column:
    """Convert a series, an array or a list."""
    if isinstance(values, Numbers | Factor):
        return values
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if is_instance(values, "pandas", "Series", "Index", "Categorical"):
        return _from_pandas(values, name)
    if is_instance(values, "polars", "Series"):
        return from_polars(values, name)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return _from_arrow(values, name)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name)
    if isinstance(values, Sequence):
        return _from_objects(values, name)
    raise unusable(name, type(values).__name__)


def unusable(name: str, found: object) -> DataError:
    """The error for a column whose values no model can use."""
    return DataError(
        f"{name!r} holds {found}. A column must be one list of numbers, text, "
        "truth values or dates."
    )


def _from_numpy(array: Any, name: str) -> Column:
    if array.ndim == 2 and array.shape[1] == 1:
        array = np.asanyarray(array).ravel()
    if array.ndim != 1:
        raise unusable(name, f"an array of shape {array.shape}")
    if hasattr(array, "mask"):
        if array.dtype.kind == "f":
            return _from_numpy(array.filled(np.nan), name)
        return _from_objects(array.tolist(), name)
    match array.dtype.kind:
        case "f" | "i" | "u":
            return Numbers(array.astype(np.float64, copy=False), bits=_bits(array.dtype))
        case "b":
            return logical(array)
        case "M":
            seconds = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return Numbers(seconds, is_time=True)
        case "m":
            return Numbers(array / np.timedelta64(1, "D"))
        case "U" | "T" | "O":
            return _from_objects(array.tolist(), name)
    raise unusable(name, array.dtype)


def _bits(dtype: Any) -> int:
    size = getattr(getattr(dtype, "subtype", dtype), "itemsize", 8)  # a sparse type has a subtype
    return min(8 * int(size), 64) if dtype.kind == "f" else 64


def objects_of(values: Any) -> list[Any]:
    """The items of an index, series or Arrow array, with short floats kept as what they are."""
    if (array := np.asarray(values)).dtype in (np.float16, np.float32):
        return list(array)
    return list(values.to_pylist() if hasattr(values, "to_pylist") else values.to_list())


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.values, name)
    if dtype.name == "category":
        codes = getattr(series, "array", series).codes
        return from_categories(codes, objects_of(dtype.categories), bool(dtype.ordered))
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered"):
        return _from_arrow(series.array.__arrow_array__(), name)
    if dtype.kind in "fiu":
        return Numbers(series.to_numpy(np.float64, na_value=np.nan), bits=_bits(dtype))
    try:
        codes, distinct = series.factorize()
    except NotImplementedError:  # an Arrow type that cannot be hashed
        return _from_arrow(series.array.__arrow_array__(), name)
    except TypeError:
        raise unusable(name, "lists or other containers") from None
    if len(distinct) > _MANY_LEVELS and getattr(distinct, "inferred_type", None) == "string":
        order = distinct.str.lower().argsort()
        codes, distinct = np.append(order.argsort(), -1)[codes], distinct[order]
    return _expand(codes, distinct.tolist(), name)


def _from_arrow(values: Any, name: str) -> Column:
    from oddsmith.data.arrow import as_series

    if hasattr(getattr(values, "type", None), "ordered"):
        return from_dictionary(values, is_categorical=False)
    if (series := as_series(values)) is None:
        raise unusable(name, getattr(values, "type", "lists or records"))
    return from_polars(series, name)


def from_dictionary(values: Any, is_categorical: bool) -> Factor:
    """Convert an Arrow dictionary array. Polars would lose its order, and that it has levels."""
    chunks = getattr(values, "chunks", ())
    array = values.combine_chunks() if hasattr(values, "chunks") else values
    codes, levels = array.indices.cast("int64").fill_null(-1), objects_of(array.dictionary)
    factor = from_categories(codes.to_numpy(), levels, array.type.ordered)
    is_declared = is_categorical and (
        not chunks or any(chunk.dictionary.equals(array.dictionary) for chunk in chunks)
    )
    if factor.ordered or is_declared:
        return factor
    # An unordered dictionary may be a mere way of storing, in the order of first appearance.
    factor = replace(factor.recode(list(map(label, sorted(set(levels) - {None})))), declared=False)
    return factor.sorted() if factor.kind == "text" else factor


def from_categories(codes: Integers, values: list[Any], ordered: bool) -> Factor:
    """The factor whose levels are the labels of these Python objects, in their order."""
    kind = next((_kind_of(type(value)) for value in values if value is not None), "text")
    factor = Factor(codes, tuple(map(label, values)), declared=True, ordered=ordered)
    factor = factor.recode(tuple(dict.fromkeys(factor.levels)))  # 1 and "1" are one level
    return factor if kind not in ("logical", "number") else replace(factor, kind=kind)  # type: ignore[arg-type]


def from_polars(series: pl.Series, name: str) -> Column:
    """Convert a Polars series."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        values = (series if dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
        return Numbers(values, bits={"Float32": 32, "Float16": 16}.get(str(dtype), 64))
    if polars_would_hang() and dtype in (pl.Enum, pl.String, pl.Categorical, pl.Boolean):
        column = _from_objects(series.to_list(), name)  # which needs none of Polars's threads
        if isinstance(dtype, pl.Enum) and isinstance(column, Factor):
            return replace(column.recode(tuple(dtype.categories.to_list())), declared=True)
        return column
    if isinstance(dtype, pl.Enum):
        levels = tuple(dtype.categories.to_list())
        codes = series.to_physical()
        if codes.has_nulls():
            codes = codes.cast(pl.Int32).fill_null(-1)
        return Factor(codes.to_numpy(), levels, declared=True)
    if dtype in (pl.String, pl.Categorical):
        # A glance at a long column usually shows every level, which saves hashing it twice.
        glance = series.gather_every(len(series) // 20_000 + 1)
        distinct = glance.unique().drop_nulls().cast(pl.String)
        if len(glance) < len(series):
            coded = series.cast(pl.Enum(distinct), strict=False)
            if coded.null_count() == series.null_count():
                series = coded
            else:
                rest = series.filter(coded.is_null()).unique().drop_nulls().cast(pl.String)
                distinct = pl.concat([distinct, rest])
        if len(distinct) > _MANY_LEVELS and not isinstance(series.dtype, pl.Enum):
            distinct = distinct.gather(distinct.str.to_lowercase().arg_sort())
        return replace(_as_enum(series, distinct, name), declared=False).sorted()
    if dtype == pl.Boolean:
        return logical(series.fill_null(False).to_numpy(), series.is_null().to_numpy())
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _from_numpy(series.to_numpy(), name)
    if dtype == pl.Object:
        return _from_objects(series.to_list(), name)
    raise unusable(name, dtype)


def _as_enum(series: pl.Series, levels: pl.Series, name: str) -> Factor:
    import polars as pl

    factor = from_polars(series.cast(pl.Enum(levels)), name)
    assert isinstance(factor, Factor)
    return factor


def _from_objects(values: Sequence[Any], name: str) -> Column:
    position: dict[Any, int] = {}
    try:
        codes = [position.setdefault(value, len(position)) for value in values]
    except TypeError:
        raise unusable(name, "lists or other containers") from None
    return _expand(np.array(codes, np.intp), list(position), name)


def _kind_of(cls: type) -> str:
    if issubclass(cls, bool | np.bool_):
        return "logical"
    if issubclass(cls, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, numbers.Real | Decimal):
        return "number"
    if issubclass(cls, datetime.date | np.datetime64):
        return "date"
    return "text" if issubclass(cls, str) else cls.__name__


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _expand(codes: Integers, distinct: list[Any], name: str) -> Column:
    """The column whose rows are the Python objects `distinct[codes]`, missing at -1."""
    if set(map(type, distinct)) == {str}:
        return Factor(codes, tuple(distinct)).sorted()
    values = [*(None if _is_missing(value) else value for value in distinct), None]
    examples = {_kind_of(type(value)): value for value in values if value is not None}
    if len(examples) > 1 and set(examples) != {"logical", "number"}:
        found = " and ".join(f"{kind} ({value!r})" for kind, value in examples.items())
        raise DataError(f"Column {name!r} mixes {found}. Convert it to one type.")
    kind = "number" if len(examples) != 1 else next(iter(examples))
    if kind == "number":
        try:
            bits = _bits(np.asarray(examples.get("number", 0.0)).dtype)
            bits = bits if bits == 64 or len(set(map(type, values))) == 2 else 64
            return Numbers(np.array(values, np.float64)[codes], bits=bits)
        except OverflowError:
            raise DataError(f"{name!r} holds a number beyond 1e308. Change its units.") from None
    if kind == "logical":
        missing = np.array([value is None for value in values])
        return logical(np.array(values, bool)[codes], missing[codes])
    if kind == "date":
        times = np.array([_in_utc(value) for value in values], "datetime64[us]")
        return _from_numpy(times[codes], name)
    if kind == "duration":
        return _from_numpy(np.array(values, "timedelta64[us]")[codes], name)
    if kind != "text":
        raise unusable(name, f"{kind} objects")
    if None in values[:-1]:
        present = np.array([value is not None for value in values])
        codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
    return Factor(codes, tuple(str(value) for value in values if value is not None)).sorted()


def _in_utc(time: Any) -> Any:
    zoned = getattr(time, "tzinfo", None) is not None
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else time
