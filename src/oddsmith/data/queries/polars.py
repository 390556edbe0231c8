"""A Polars lazy frame as a query."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import polars as pl

from oddsmith.data.chunked import describe_row
from oddsmith.data.conversion import from_polars
from oddsmith.data.frames import Frame
from oddsmith.data.queries.query import Query
from oddsmith.data.source import ConvertedColumns, Source
from oddsmith.errors import DataError
from oddsmith.execution.fork_safety import require_polars

# The assumed size of a value whose type has no fixed size.
_TEXT_BYTES = 100


class PolarsQuery(Query):
    """A Polars `LazyFrame`."""

    def __init__(self, query: Any) -> None:
        with _running():
            schema = query.collect_schema()
        super().__init__(schema.names())
        self._query, self._types = query, schema.dtypes()

    def fits_in_memory(self, names: Sequence[str]) -> bool:
        if self._loaded is not None:
            return self.budget.holds(8 * len(self._loaded) * len(names))
        # Small data are loaded with every column, so that the query is never run again.
        widths = (8 if t.is_numeric() or t.is_temporal() else _TEXT_BYTES for t in self._types)
        with suppress(DataError):  # the error may be in a column that is not used
            if self._load_small(self.names, sum(widths)):
                return True
        return self._load_small(names, 8 * len(names))

    @cached_property
    def _order_advice(self) -> str | None:
        # Another version of Polars may lay out its plans otherwise.
        with _running(), suppress(AttributeError, LookupError):
            if _is_fixed(self._query._ldf.visit(), self._query):
                return None
        return (
            "To fix the order, pass the frame from collect(), end the query with a sort by a "
            "unique key, or set maintain_order in each join, group_by, unique and sort."
        )

    def _load_small(self, names: Sequence[str], row_bytes: int) -> bool:
        if self.budget.always_streams:
            return False
        most = int(self.budget.size / (4 * max(row_bytes, 1)))
        with _running():
            frame = self._select(names).head(most + 1).collect(engine="streaming")
        if is_small := len(frame) <= most:
            self._loaded = Frame(frame, frame.columns, len(frame))
        return is_small

    def _select(self, names: Sequence[str]) -> Any:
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
                columns = {name: from_polars(frame[name], name) for name in names}
                where = partial(describe_row, "the query", start)
                yield ConvertedColumns(columns, len(frame), where)
                start += len(frame)
        if not start:
            yield self._load(names)


@contextmanager
def _running() -> Iterator[None]:
    require_polars("A lazy frame")
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"The query failed: {error}") from error
    except pl.exceptions.PanicException as error:
        raise DataError(
            f"Polars cannot run the query: {error}. If it scans Parquet, pass the path instead."
        ) from None


def _is_fixed(plan: Any, query: Any) -> bool:
    """Whether the plan's current node gives its rows in the same order on every run.

    Running it twice would not tell: a join may give one order twice and then another.
    """
    try:
        step = plan.view_current_node()
    except NotImplementedError:  # a function of the user's, or a scan of bytes
        step = None
    match type(step).__name__:
        case "Sort":
            if _has_no_ties(step, plan, query):
                return True
            maintains_order = step.sort_options[0]
        case "Join":
            maintains_order = step.options[5] != "none" or step.options[0][0] == "AsOf"
        case "Distinct":
            maintains_order = step.options[2]
        case _:
            maintains_order = getattr(step, "maintain_order", True)
    if not maintains_order:
        return False
    inputs = plan.get_inputs()
    is_lookup = type(step).__name__ == "Join" and step.options[5] == "left"
    if is_lookup and step.options[0] in ("Left", "Inner", "Semi", "Anti"):
        inputs = inputs[:1]  # the right side, often a group_by, only supplies values
    for node in inputs:
        plan.set_node(node)
        if not _is_fixed(plan, query):
            return False
    return True


def _has_no_ties(sort: Any, plan: Any, query: Any) -> bool:
    columns, keys = query.collect_schema().names(), sort.by_column
    is_column = (type(plan.view_expression(key.node)).__name__ == "Column" for key in keys)
    if not all(is_column) or not all(key.output_name in columns for key in keys):
        return False
    values = pl.struct(pl.nth([columns.index(key.output_name) for key in keys]))
    return bool(query.select(values.n_unique() == pl.len()).collect().item())
