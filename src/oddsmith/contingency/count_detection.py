"""Whether rows are single observations or cells with a count. Confusing the two is never silent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Source
from oddsmith.errors import Advice, DataError, OddsmithError
from oddsmith.formula.values import distinct_values

COUNT_NAMES = ("n", "count", "counts", "freq", "frequency")


def readable_columns(source: Source, names: Sequence[str]) -> Iterator[tuple[str, Column]]:
    """The named columns, skipping any that cannot be read."""
    with suppress(OddsmithError):
        source.prefetch(names)
    for name in names:
        with suppress(OddsmithError):
            yield name, source.labels(name)


def column_of_counts(source: Source, used: set[str], rows_in_cell: Floats) -> str | None:
    """The column that holds the counts, or None for raw rows. An unclear case is an error."""
    others = [name for name in source.names if name not in used]
    candidates = [name for name in others if name.strip().casefold() in COUNT_NAMES]
    filled = rows_in_cell[rows_in_cell > 0]
    # A table in long format has the same number of rows for every cell.
    if filled.min() == filled.max():
        if len(candidates) == 1:
            return candidates[0]
        if 2 * len(filled) > len(rows_in_cell):
            candidates += others
    columns = dict(readable_columns(source, source.names if others or filled.max() == 1 else ()))
    for name in [*candidates, *_counts_of_grid(columns, used)]:
        if not isinstance(source.column(name), Factor):
            raise DataError(
                Advice(
                    f'The column {name!r} may hold counts. If it does, give frequency="{name}". '
                    "If each row is one observation, give frequency=1.",
                    frequency=name,
                )
            )
    if len(used) > 1 and columns and all(_is_crosstab_column(columns.get(name)) for name in used):
        raise DataError(
            Advice(
                "The columns seem to be those of a two-way table of counts. Give the counts as an "
                "array, or give a row for each cell. If each row is one observation, give "
                "frequency=1.",
                frequency=1,
            )
        )
    return None


def _n_distinct(column: Column) -> int:
    """The number of distinct values, counting missing as one."""
    if isinstance(column, Factor):
        return int(np.count_nonzero(np.bincount(column.codes.astype(np.intp) + 1)))
    return len(np.unique(column.values))


def _codes(column: Column) -> Integers:
    """Each row's index among the distinct values."""
    codes = column.codes if isinstance(column, Factor) else distinct_values(column.values)[1]
    shifted = codes.astype(np.intp) + 1
    return (np.cumsum(np.bincount(shifted) > 0) - 1).take(shifted)


def _could_be_counts(column: Column | None) -> bool:
    if column is None or isinstance(column, Factor):
        return False
    # The first rows rule out most other columns.
    for values in (column.values[:100], column.values):
        if (values < 0).any() or (values > np.floor(values)).any():
            return False
    return bool((column.values > 1).any())


def _is_crosstab_column(column: Column | None) -> bool:
    if column is None or not _could_be_counts(column):
        return False
    return _n_distinct(column) >= 0.75 * len(column)


def _counts_of_grid(columns: Mapping[str, Column], used: set[str]) -> list[str]:
    """The columns that could be counts, if the others identify the rows and nearly fill a grid.

    This detects a table in long format that omits its zeros, or has variables that the model
    does not name.
    """
    if not (numbers := [name for name, column in columns.items() if _could_be_counts(column)]):
        return []
    sizes = {name: _n_distinct(column) for name, column in columns.items()}
    n_rows = len(columns[numbers[0]])
    cells, size, n_filled = np.zeros(n_rows, np.intp), 1, 1
    for name in sorted(sizes, key=lambda name: (name in numbers, sizes[name], name not in used)):
        if sizes[name] <= n_rows / 2 and size * sizes[name] < 2 * n_rows:
            crossed = cells * sizes[name] + _codes(columns[name])
            filled = int(np.count_nonzero(np.bincount(crossed)))
            if filled > max(n_filled, size * sizes[name] / 2):
                cells, size, n_filled = crossed, size * sizes[name], filled
                numbers = [other for other in numbers if other != name]
    return numbers if n_filled == n_rows else []
