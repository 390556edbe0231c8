"""Data that are worked out on request: Polars lazy frames and Dask frames."""

from __future__ import annotations

import sys
import threading
import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.data.columns import Column, Factor
from oddsmith.data.divided import Divided, Held, row_keys, value_keys
from oddsmith.data.frames import Frame
from oddsmith.data.plans import dask_order_is_fixed, polars_order_is_fixed
from oddsmith.data.source import Source
from oddsmith.data.stacking import Stack
from oddsmith.errors import DataError
from oddsmith.forking import require_polars
from oddsmith.parallel import thread_count
from oddsmith.streams import Budget, Stream, current_client
from oddsmith.streams.base import pass_meter
from oddsmith.streams.local import LocalStream
from oddsmith.streams.shelf import Shelf

# What a value is taken to need, where its type does not say.
_TEXT_BYTES = 100
_OBJECT_TYPES = {
    **dict.fromkeys(("decimal", "integer", "floating", "mixed-integer-float"), "Float64"),
    "date": "datetime64[us]",
}
_CHANGED = (
    "{} gave other rows than it did before: a file behind it has changed, or it draws at random. "
    "Fit the model again, to data that stay as they are."
)


class Query(Divided):
    """It is run for the columns that are wanted, and need not keep its rows in one order."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.budget = Budget.of(None)
        self._loaded: Source | None = None
        self._runs: _Runs | None = None

    @abstractmethod
    def _load(self, names: list[str]) -> Source:
        """Run the query for some columns."""

    @abstractmethod
    def _run(self, names: list[str], n_rows: int) -> Iterator[Source]:
        """Run it here, for one part or more."""

    @abstractmethod
    def _order_advice(self) -> str | None:
        """How to fix the order of its rows, or None if every run gives the same."""

    @cached_property
    def _disorder(self) -> str | None:
        return self._order_advice()

    def require_fixed_order(self, purpose: str, advice: str = "") -> None:
        if self._disorder is not None:
            raise DataError(
                f"{purpose} cannot be matched to the rows of this query, whose order may differ "
                f"from run to run. {advice}{self._disorder}"
            )

    def check_beside(self, values: object, length: int, role: str) -> None:
        advice = f"Make them a column of the query, and give its name as {role}=. "
        self.require_fixed_order(f"The values of {role}=", advice)
        super().check_beside(values, length, role)

    def _stream(self, names: list[str], n_rows: int) -> Stream[Source]:
        runs = self._runs = self._runs or _Runs(names)
        names = list(dict.fromkeys([*runs.names, *names]))

        def pieces() -> Iterator[Callable[[], Source]]:
            total, order = 0, 0
            for part in self._run(names, n_rows):
                keys = row_keys(value_keys(part.column(name)) for name in runs.names)
                total = (total + int(keys.sum())) % 2**64
                order = zlib.crc32(keys, order + len(part))
                yield partial(lambda own: own, part)
            runs.add(total, n_rows, order)

        return LocalStream.of(pieces, self.budget, None, runs.rely_on_order).kept()

    def __len__(self) -> int:
        self.expect(self.names[:1] if self._loaded is None else ())
        return len(self._loaded or ())

    def expect(self, names: Iterable[str]) -> None:
        old = self._loaded
        known = [] if old is None else old.names
        if new := [n for n in dict.fromkeys(names) if self.find(n) and n not in known]:
            loaded = self._load([*known, *new])
            self._loaded = loaded if old is None else _in_order_of(old, loaded)

    def _read(self, name: str, as_text: bool) -> Column:
        self.expect([name])
        assert self._loaded is not None
        return self._loaded.column(name)


def _in_order_of(old: Source, new: Source) -> Source:
    """A later run's rows, matched up with an earlier one's by the columns that both have."""
    then, now = (row_keys(value_keys(s.column(name)) for name in old.names) for s in (old, new))
    if np.array_equal(then, now):
        return new
    if not np.array_equal(np.sort(then), np.sort(now)):
        raise DataError(_CHANGED.format("The query"))
    rows = np.empty(len(then), np.intp)
    rows[then.argsort(kind="stable")] = now.argsort(kind="stable")
    return Frame({name: new.column(name).take(rows) for name in new.names}, new.names, len(rows))


class LazyQuery(Query):
    """A Polars `LazyFrame`."""

    def __init__(self, query: Any) -> None:
        with _running():
            schema = query.collect_schema()
        super().__init__(schema.names())
        self._query, self._types = query, schema.dtypes()

    def holds(self, names: Sequence[str]) -> bool:
        if self._loaded is not None:
            return self.budget.holds(8 * len(self._loaded) * len(names))
        # Small data are held with every column, so that the query is never run again.
        widths = (8 if t.is_numeric() or t.is_temporal() else _TEXT_BYTES for t in self._types)
        with suppress(DataError):  # the fault may be in a column that is not wanted
            if self._load_small(self.names, sum(widths)):
                return True
        return self._load_small(names, 8 * len(names))

    def _order_advice(self) -> str | None:
        with _running():
            if polars_order_is_fixed(self._query):
                return None
        return (
            "To fix the order, pass the frame from collect(), end the query with a sort by a "
            "unique key, or set maintain_order in each join, group_by, unique and sort."
        )

    def _load_small(self, names: Sequence[str], row_bytes: int) -> bool:
        if self.budget.always_divides:
            return False
        most = int(self.budget.size / (4 * max(row_bytes, 1)))
        with _running():
            frame = self._select(names).head(most + 1).collect(engine="streaming")
        if is_small := len(frame) <= most:
            self._loaded = Frame(frame, frame.columns, len(frame))
        return is_small

    def _select(self, names: Sequence[str]) -> Any:
        import polars as pl

        # By position, because Polars takes some names for patterns.
        return self._query.select(pl.nth([self.names.index(name) for name in names]))

    def _load(self, names: list[str]) -> Source:
        with _running():
            frame = self._select(names).collect()
        return Frame(frame, names, len(frame))

    def _run(self, names: list[str], n_rows: int) -> Iterator[Source]:
        start = 0
        with _running():
            for frame in self._select(names).collect_batches(chunk_size=n_rows):
                yield Held.of(Frame(frame, names, len(frame)), names, "the query", start)
                start += len(frame)
        if not start:
            yield self._load(names)


class _Runs:
    """Checks each run of a query against the first."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.totals: set[int] = set()
        # For each size of part, since the parts' edges count as well.
        self.orders: defaultdict[int, set[int]] = defaultdict(set)
        self.needs_order = False

    def rely_on_order(self) -> None:
        self.needs_order = True
        self._check_order()

    def add(self, total: int, n_rows: int, order: int) -> None:
        if self.totals - {total}:
            raise DataError(_CHANGED.format("The query"))
        self.totals.add(total)
        self.orders[n_rows].add(order)
        self._check_order()

    def _check_order(self) -> None:
        if self.needs_order and any(len(orders) > 1 for orders in self.orders.values()):
            raise DataError(
                "The query gives its rows in another order each time, and separated rows are "
                "known by their places. Sort it, or write it out as Parquet and fit that."
            )


@contextmanager
def _running() -> Iterator[None]:
    import polars as pl

    require_polars("A lazy frame")
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"The query failed: {error}") from error
    except pl.exceptions.PanicException as error:
        raise DataError(
            f"Polars cannot run the query: {error}. If it scans Parquet, pass the path instead."
        ) from None


class DaskQuery(Query):
    """A Dask `DataFrame`. Its partitions are the parts."""

    def __init__(self, frame: Any) -> None:
        super().__init__([str(key) for key in frame.columns])
        frame = _with_original_types(frame)
        self._frame, self._keys = frame, dict(zip(self.names, frame.columns, strict=True))
        self._checksums: list[dict[str, int]] = []
        # Each partition makes up its own levels for these, often in the order of appearance.
        self._unknown = {
            name
            for name, (_, empty) in zip(self.names, frame._meta.items(), strict=True)
            if empty.dtype.name == "category" and not _has_known_categories(empty)
        }

    def holds(self, names: Sequence[str]) -> bool:
        return False

    def _order_advice(self) -> str | None:
        with _reading_dask():
            if dask_order_is_fixed(self._frame):
                return None
        return (
            "To fix the order after a merge, sort or shuffle, pass the frame from compute() or "
            "persist(), or write it out as Parquet."
        )

    def parts(self, names: Sequence[str], n_rows: int) -> Stream[Source]:
        return super().parts(names, 0)

    def _load(self, names: list[str]) -> Source:
        return Stack(list(self.parts(names, 0).each(lambda part: part)))

    def _partitions(self, names: list[str]) -> list[Any]:
        is_all = len(names) == len(self.names)  # choosing them would copy them
        return (self._frame if is_all else self._frame[[self._keys[n] for n in names]]).to_delayed()

    def _run(self, names: list[str], n_rows: int) -> Iterator[Source]:
        """All in one computation, since partitions may share work, as they do after a merge."""
        dask = sys.modules["dask"]
        shown, lock, places = pass_meter(), threading.Lock(), dict[int, int]()
        with Shelf(int(self.budget.size / 10)) as shelf:

            def put(partition: Any, index: int) -> None:
                part = _converted(self._unknown, (partition, index))
                with lock:
                    places[index] = len(places)
                    shelf.put(part)
                shown.advance(len(part))

            # Dask's own pool lasts from call to call, and so would hang after a fork.
            with _reading_dask(), ThreadPoolExecutor(thread_count()) as pool:
                tasks = [dask.delayed(put)(p, k) for k, p in enumerate(self._partitions(names))]
                dask.compute(tasks, scheduler="threads", pool=pool)
            shown.done = 0  # the rows are counted again as they are used
            yield from (shelf[places[index]] for index in range(len(places)))

    def _stream(self, names: list[str], n_rows: int) -> Stream[Source]:
        if not (client := current_client()):
            return super()._stream(names, n_rows)
        from oddsmith.streams.cluster import ClusterStream

        with _reading_dask():
            partitions = self._partitions(names)
            stream = ClusterStream.of(client, lambda: client.compute(partitions))
            parts = stream.zipped(range(len(partitions))).map(partial(_converted, self._unknown))
            self._checksums = self._checksums or list(parts.each(_checksum))
        return parts.zipped(self._checksums).map(_checked)


@contextmanager
def _reading_dask() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise DataError(f"The Dask frame could not be read: {error}") from error


def _with_original_types(frame: Any) -> Any:
    """Undo `from_pandas`, which turns columns of objects, such as decimals or dates, into text."""
    from pandas.api.types import infer_dtype

    steps = [(type(step).__name__, step) for step in frame.expr.walk()]
    if any(kind == "AsType" for kind, _ in steps):  # the text may then be meant
        return frame
    texts = {key for key, dtype in frame.dtypes.items() if dtype.name == "string"}
    for original in (step.operand("frame") for kind, step in steps if kind == "FromPandas"):
        for key in texts.intersection(getattr(original, "columns", ())):
            if (held := infer_dtype(original.get(key))) in (*_OBJECT_TYPES, "boolean"):
                frame, text, dtype = frame.copy(), frame[key], _OBJECT_TYPES.get(held)
                frame[key] = text.astype(dtype) if dtype else text == "True"
                texts.remove(key)
    return frame


def _has_known_categories(series: Any) -> bool:
    # Dask calls the categories of a Parquet file from Arrow or Polars known, but lists none.
    utils = sys.modules["dask.dataframe.utils"]
    return len(series.dtype.categories) > 0 and bool(utils.has_known_categories(series))


def _converted(unknown: set[str], pair: tuple[Any, int]) -> Held:
    frame = Frame(pair[0], pair[0].columns.tolist(), len(pair[0]))
    columns = {name: frame.column(name) for name in frame.names}
    for name in unknown.intersection(columns):
        if isinstance(factor := columns[name], Factor) and not factor.ordered:
            columns[name] = replace(factor, declared=False).in_order(factor.levels)
    return Held(columns, len(frame), f"partition {pair[1]}", 0)


def _checksum(part: Source) -> dict[str, int]:
    return {name: int(value_keys(part.column(name)).sum()) for name in part.names}


def _checked(pair: tuple[Held, dict[str, int]]) -> Source:
    if any(pair[1].get(name, now) != now for name, now in _checksum(pair[0]).items()):
        raise DataError(_CHANGED.format(f"In the Dask frame, {pair[0].place}"))
    return pair[0]
