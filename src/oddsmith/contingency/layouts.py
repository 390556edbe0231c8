"""Whether rows are observations, or a table written out. Taking one for the other is an error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Source
from oddsmith.errors import Advice, DataError, OddsmithError
from oddsmith.formula.values import distinct_values

COUNT_NAMES = ("n", "count", "counts", "freq", "frequency")


def searched_columns(source: Source, names: Sequence[str]) -> Iterator[tuple[str, Column]]:
    """Those of these columns that can be read."""
    with suppress(OddsmithError):
        source.expect(names)
    for name in names:
        with suppress(OddsmithError):
            yield name, source.labels(name)


def column_of_counts(source: Source, used: set[str], rows_in_cell: Floats) -> str | None:
    """The column that holds the counts, or None for raw rows. Where that is unclear, it asks."""
    others = [name for name in source.names if name not in used]
    suspects = [name for name in others if name.strip().casefold() in COUNT_NAMES]
    filled = rows_in_cell[rows_in_cell > 0]
    # A whole table written out has as many rows for one cell as for any other.
    if filled.min() == filled.max():
        if len(suspects) == 1:
            return suspects[0]
        if 2 * len(filled) > len(rows_in_cell):
            suspects += others
    columns = dict(searched_columns(source, source.names if others or filled.max() == 1 else ()))
    for name in [*suspects, *_beside_a_grid(columns, used)]:
        if not isinstance(source.column(name), Factor):
            raise DataError(
                Advice(
                    f'The column {name!r} may hold counts. If it does, give frequency="{name}". '
                    "If each row is one observation, give frequency=1.",
                    frequency=name,
                )
            )
    if len(used) > 1 and columns and all(_is_column_of_cells(columns.get(name)) for name in used):
        raise DataError(
            Advice(
                "The columns seem to be those of a two-way table of counts. Give the counts as an "
                "array, or give a row for each cell. If each row is one observation, give "
                "frequency=1.",
                frequency=1,
            )
        )
    return None


def _count_values(column: Column) -> int:
    """How many different values there are, of which missing is one."""
    if isinstance(column, Factor):
        return int(np.count_nonzero(np.bincount(column.codes.astype(np.intp) + 1)))
    return len(np.unique(column.values))


def _codes(column: Column) -> Integers:
    """Each row's place among the different values."""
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


def _is_column_of_cells(column: Column | None) -> bool:
    if column is None or not _could_be_counts(column):
        return False
    return _count_values(column) >= 0.75 * len(column)


def _beside_a_grid(columns: Mapping[str, Column], used: set[str]) -> list[str]:
    """The columns of whole numbers, if the rest have one row for most of their combinations.

    That finds a table that lacks its zeros, or has more variables than the model names.
    """
    if not (numbers := [name for name, column in columns.items() if _could_be_counts(column)]):
        return []
    sizes = {name: _count_values(column) for name, column in columns.items()}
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
