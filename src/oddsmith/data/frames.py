"""Data already in memory: pandas and Polars frames, dicts of columns, and matrices."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from oddsmith.data.columns import Column
from oddsmith.data.conversion import as_column, is_instance
from oddsmith.data.matrices import as_matrix, is_sparse, separate_columns
from oddsmith.data.snapshot import Snapshot
from oddsmith.data.source import ReadAs, Source
from oddsmith.errors import DataError
from oddsmith.execution.threads import thread_map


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
        self._prefetched: dict[str, Column] = {}
        self._original = original
        self._snapshot: Snapshot | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_original": None, "_snapshot": None}

    def watch(self, used: Collection[str]) -> None:
        if self._original is not None and self._snapshot is None and len(used) < len(self._keys):
            self._snapshot = Snapshot(self._data, self._keys, used, self._original)

    def __len__(self) -> int:
        return self._n_rows

    def read(self, name: str, read_as: ReadAs) -> Column:
        name = self.resolve(name)
        if self._snapshot is not None:
            self._snapshot.check(name)
        if (column := self._prefetched.pop(name, None)) is not None:
            return column
        return as_column(self._data[self._keys[name]], name)

    def prefetch(self, names: Iterable[str]) -> None:
        if len(self) < 50_000:
            return
        dtypes = dict(zip(self.names, getattr(self._data, "dtypes", ()), strict=False))
        texts = (n for n in names if str(dtypes.get(n)).lower().startswith("str"))
        series = {n: self._data[self._keys[n]] for n in texts if self._counts[n] == 1}
        # Hashing text is the slowest step of reading, and the libraries release the GIL for it.
        columns = thread_map(lambda name: as_column(series[name], name), list(series))
        self._prefetched.update(zip(series, columns, strict=True))

    def check_aligned(self, values: Any, length: int, role: str) -> None:
        super().check_aligned(values, length, role)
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
        lengths = {key: len(value) for key, value in data.items() if not _is_scalar(value)}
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

    def read(self, name: str, read_as: ReadAs) -> Column:
        column = super().read(name, read_as)
        return column if len(column) == len(self) else column.take(np.zeros(len(self), np.intp))


def matrix_source(data: Any, names: Sequence[str] | None) -> Columns:
    """The columns of a matrix, under the given names or else as x0, x1 and so on."""
    matrix = as_matrix(data, len(names or ()))
    return Columns(separate_columns(matrix, names), matrix.shape[0])


def response_columns(y: Any, n_rows: int) -> list[Any]:
    """The response that goes with a matrix: one column, or the successes and the failures."""
    y = y.toarray() if is_sparse(y) and y.shape[1:] in ((), (1,), (2,)) else y
    try:
        shape = (len(y),) if isinstance(y, Column) else np.shape(y)
    except ValueError:
        raise DataError("The rows of y must all have the same length.") from None
    if shape[:1] != (n_rows,):
        raise DataError(f"y needs one value for each row of X ({n_rows:,}), but has shape {shape}.")
    return list(np.asarray(y).T) if shape[1:] == (2,) else [y]


class Extended(Source):
    """Another source, with some columns added or replaced."""

    def __init__(self, source: Source, columns: Mapping[str, Any]) -> None:
        super().__init__([*(name for name in source.names if name not in columns), *columns])
        self._source, self._columns, self.ignores_case = source, columns, source.ignores_case

    def __len__(self) -> int:
        return len(self._source)

    def read(self, name: str, read_as: ReadAs) -> Column:
        if (name := self.resolve(name)) in self._columns:
            return as_column(self._columns[name], name)
        return self._source.read(name, read_as)

    def where(self, row: int) -> str:
        return self._source.where(row)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0
