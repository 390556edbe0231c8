"""Detection of marginal totals among a table's counts, which would count observations twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, sums_by
from oddsmith.contingency.count_detection import readable_columns
from oddsmith.contingency.table import ContingencyTable
from oddsmith.data import Factor, Source
from oddsmith.errors import DataError, listing

_TOTAL_LABELS = {"total", "totals", "subtotal", "grand total", "sum", "all", "both", "overall"}
_TOTAL_LABELS |= {"combined", "persons", "summe", "gesamt", "insgesamt", "totaal", "totale"}


def checked_for_totals(table: ContingencyTable) -> ContingencyTable:
    """Refuse a level with the name and the counts of a total. Add a note if only the counts are."""
    unnamed = []
    for index, axis in enumerate(table.axes):
        values: Any = np.moveaxis(table.values, index, 0)
        for k in _named_as_totals(axis.levels if axis.kind == "text" else ()):
            own = np.nan_to_num(values[k : k + 1])
            _refuse_if_total(
                axis.name, axis.levels[k], own, np.nansum(values, 0, keepdims=True) - own
            )
        # One line of cells rules a total out in nearly every table, without a full pass.
        line = values[(..., *[-1] * (values.ndim - 1))]
        could_be = len(axis) > 2 and 0 < line[-1] == line[:-1].sum()
        if could_be and np.array_equal(values[-1], values[:-1].sum(axis=0)):
            unnamed.append(axis.name)
    if len(unnamed) < 2:
        return table
    return table.with_note(
        f"The last level of each of {listing(unnamed)} is the sum of the others. If those are "
        "totals, these results are wrong: leave them out."
    )


def refuse_summed_totals(
    source: Source, used: set[str], rows: Integers | slice, cells: Integers, counts: Floats
) -> None:
    """Refuse totals in the columns that a table is summed over. `cells` has each row's cell."""
    others = [name for name in source.names if name not in used]
    for name, column in readable_columns(source, others):
        if isinstance(column, Factor):
            for k in _named_as_totals(column.levels):
                marks, known = column.codes[rows] == k, np.nan_to_num(counts[rows])
                own, rest = (sums_by(cells, known * side) for side in (marks, ~marks))
                _refuse_if_total(name, column.levels[k], own, rest)


def _named_as_totals(levels: Sequence[str]) -> Iterator[int]:
    # With two levels, "partial" and "total" may be the equal arms of a trial.
    if len(levels) > 2:
        yield from (
            k for k, level in enumerate(levels) if level.strip(" :()").lower() in _TOTAL_LABELS
        )


def _refuse_if_total(name: str, level: str, own: Floats, rest: Floats) -> None:
    # A grand total may have a cell to itself, with or without subtotals beside it.
    filled = rest > 0
    is_grand = not own[filled].any() and np.count_nonzero(own) == 1 and own.sum() == rest.sum()
    if filled.any() and (is_grand or np.array_equal(own[filled], rest[filled])):
        raise DataError(
            f"The table has totals: {name} = {level} is the sum of the other levels, so every "
            "observation would count twice. Leave it out, as margins=False does in pandas. If it "
            "is a category, rename it."
        )
