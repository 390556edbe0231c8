"""Data that are worked out on request, such as Polars lazy frames."""

from __future__ import annotations

import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.data.chunked import ChunkedSource, LoadedChunk, row_keys, value_keys
from oddsmith.data.columns import Column
from oddsmith.data.frames import Frame
from oddsmith.data.plans import polars_order_is_fixed
from oddsmith.data.source import Source
from oddsmith.errors import DataError
from oddsmith.execution import MemoryBudget, Stream
from oddsmith.execution.fork_safety import require_polars
from oddsmith.execution.local import LocalStream

# What a value is taken to need, where its type does not say.
_TEXT_BYTES = 100
CHANGED = (
    "{} gave other rows than it did before: a file behind it has changed, or it draws at random. "
    "Fit the model again, to data that stay as they are."
)


class Query(ChunkedSource):
    """It is run for the columns that are wanted, and need not keep its rows in one order."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.budget = MemoryBudget.of(None)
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
        raise DataError(CHANGED.format("The query"))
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
                yield LoadedChunk.of(Frame(frame, names, len(frame)), names, "the query", start)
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
            raise DataError(CHANGED.format("The query"))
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
