"""Totals among a table's counts, which would count every observation again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.contingency.layouts import searched_columns
from oddsmith.contingency.table import ContingencyTable
from oddsmith.data import Factor, Source
from oddsmith.errors import DataError, listing

_WORDS = {"total", "totals", "subtotal", "grand total", "sum", "all", "both", "overall", "combined"}
_WORDS |= {"persons", "summe", "gesamt", "insgesamt", "totaal", "totale"}


def checked_for_totals(table: ContingencyTable) -> ContingencyTable:
    """Refuse a level that has both the name and the counts of a total. Note one with no name."""
    unnamed = []
    for index, axis in enumerate(table.axes):
        values: Any = np.moveaxis(table.values, index, 0)
        for k in _named_as_totals(axis.levels if axis.kind == "text" else ()):
            own = np.nan_to_num(values[k : k + 1])
            _refuse(axis.name, axis.levels[k], own, np.nansum(values, 0, keepdims=True) - own)
        # One line of cells settles it for nearly every table.
        line = values[(..., *[-1] * (values.ndim - 1))]
        could_be = len(axis) > 2 and 0 < line[-1] == line[:-1].sum()
        if could_be and np.array_equal(values[-1], values[:-1].sum(axis=0)):
            unnamed.append(axis.name)
    if len(unnamed) < 2:
        return table
    return table.noting(
        f"The last level of each of {listing(unnamed)} is the sum of the others. If those are "
        "totals, these results are wrong: leave them out."
    )


def refuse_summed_totals(
    source: Source, used: set[str], rows: Integers | slice, cells: Integers, counts: Floats
) -> None:
    """The same for the columns that a table is summed over. `cells` are those of the `rows`."""
    others = [name for name in source.names if name not in used]
    for name, column in searched_columns(source, others):
        if isinstance(column, Factor):
            for k in _named_as_totals(column.levels):
                marks, known = column.codes[rows] == k, np.nan_to_num(counts[rows])
                own, rest = (
                    np.bincount(cells, known * side).astype(float) for side in (marks, ~marks)
                )
                _refuse(name, column.levels[k], own, rest)


def _named_as_totals(levels: Sequence[str]) -> Iterator[int]:
    # With two levels, "partial" and "total" may be the equal arms of a trial.
    if len(levels) > 2:
        yield from (k for k, level in enumerate(levels) if level.strip(" :()").lower() in _WORDS)


def _refuse(name: str, level: str, own: Floats, rest: Floats) -> None:
    # A grand total may have a cell to itself, with or without subtotals beside it.
    held = rest > 0
    is_grand = not own[held].any() and np.count_nonzero(own) == 1 and own.sum() == rest.sum()
    if held.any() and (is_grand or np.array_equal(own[held], rest[held])):
        raise DataError(
            f"The table has totals: {name} = {level} is the sum of the other levels, so every "
            "observation would count twice. Leave it out, as margins=False does in pandas. If it "
            "is a category, rename it."
        )
