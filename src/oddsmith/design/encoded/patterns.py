"""Collapse identical rows into one row with a frequency, which changes no statistic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor, Numbers
from oddsmith.data.matrices import MatrixColumn, SparseNumbers
from oddsmith.execution.threads import thread_map
from oddsmith.formula.values import Variable

# With fewer rows than this, or fewer for each possible pattern, the search saves no time.
FEWEST_ROWS = 2_000
_ROWS_PER_PATTERN = 2
_CHUNK = 1 << 17


@dataclass(frozen=True)
class Patterns:
    """The distinct rows, and how often each occurs."""

    columns: list[Variable]
    frequency: Floats
    # The patterns' keys in increasing order, and each original row's key.
    keys: Integers
    row_keys: Integers


def find_patterns(columns: Sequence[Variable], frequency: Floats | None) -> Patterns | None:
    """The patterns, if every column is a factor or holds whole numbers in a short range."""
    n_rows = len(columns[0])
    if n_rows < FEWEST_ROWS or not all(map(_looks_discrete, columns)):
        return None
    lows, sizes = zip(*map(_span, columns), strict=True)
    n_keys = math.prod(sizes)
    if n_keys * _ROWS_PER_PATTERN > n_rows:
        return None
    row_keys = np.zeros(n_rows, np.min_scalar_type(n_keys))
    chunk = max(_CHUNK, 4 * n_keys)

    def count(start: int) -> Floats | None:
        rows = slice(start, start + chunk)
        keys = row_keys[rows]
        for column, low, size in zip(columns, lows, sizes, strict=True):
            if isinstance(column, Factor):
                digits = column.codes[rows].astype(keys.dtype)
            else:
                steps = column.values[rows] - low if low else column.values[rows]
                digits = steps.astype(keys.dtype)
                if not np.array_equal(digits + low if low else digits, column.values[rows]):
                    return None
            keys *= size
            keys += digits
        weights = None if frequency is None else frequency[rows]
        return np.bincount(keys, weights, n_keys).astype(np.float64)

    totals = np.zeros(n_keys)
    for counts in thread_map(count, range(0, n_rows, chunk)):
        if counts is None:
            return None
        totals += counts
    keys = np.flatnonzero(totals)
    distinct: list[Variable] = [
        replace(column, codes=digits) if isinstance(column, Factor) else Numbers(digits + low)
        for column, low, digits in zip(columns, lows, np.unravel_index(keys, sizes), strict=True)
    ]
    return Patterns(distinct, totals[keys], keys, row_keys)


def collapse(
    variables: Sequence[Variable], per_row: dict[str, Floats]
) -> tuple[Sequence[Variable], dict[str, Floats], tuple[Integers, Integers] | None]:
    """The distinct rows of some predictors and `Block` fields, with the keys of `Patterns`."""
    fields = [name for name in per_row if name != "frequency"]
    columns = [*(Numbers(per_row[name]) for name in fields), *variables]
    if (found := find_patterns(columns, per_row.get("frequency"))) is None:
        return variables, per_row, None
    per_row = {f: c.values for f, c in zip(fields, found.columns, strict=False)}  # type: ignore[union-attr]
    per_row["frequency"] = found.frequency
    return found.columns[len(fields) :], per_row, (found.keys, found.row_keys)


def _looks_discrete(column: Variable) -> bool:
    if isinstance(column, SparseNumbers | MatrixColumn):
        return False
    return isinstance(column, Factor) or (
        isinstance(column, Numbers) and not np.any(column.values[:100] % 1)
    )


def _span(column: Variable) -> tuple[float, int]:
    """The lowest value, and the number of whole values from there to the highest."""
    if isinstance(column, Factor):
        return 0.0, len(column.levels)
    low = float(column.values.min())
    return low, int(min(column.values.max() - low, len(column))) + 1
