"""Match the numbers or dates of a column to the labels of a factor's levels."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from oddsmith.core.expression import intervals, lookup
from oddsmith.data import Numbers
from oddsmith.data.columns import label
from oddsmith.formula.values import Times, at_precision

# The label of any value that the model has not seen.
UNSEEN = "\0unseen"


def stored_number(item: Any, column: Numbers) -> float:
    """The number that a constant or a label stands for in a column, or NaN."""
    with suppress(ValueError):
        if isinstance(column, Times) and isinstance(item, str):
            seconds = (np.datetime64(item) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return float(seconds / column.seconds_per_unit)
        return float(item)
    return math.nan


def labels_of_numbers(x: Any, column: Any, known: Iterable[str]) -> Any:
    """A level such as 0.333333333333333 holds all the numbers that round to it."""
    column = column if isinstance(column, Numbers) else Numbers(np.zeros(0))
    pairs = ((stored_number(level, column), level) for level in known)
    is_time = isinstance(column, Times)
    table = {v: level for v, level in pairs if v == v and (is_time or label(v) == level)}
    if is_time or all(value.is_integer() for value in table):
        return lookup(x, table, UNSEEN)
    ends, within = [], [UNSEEN]
    for value, level in sorted(table.items()):
        if column.bits < 64:
            value = float(at_precision(value, column.bits))
            half = abs(float(np.spacing(np.array(value, f"float{column.bits}")))) / 2
        else:
            half = 5 * 10.0 ** (math.floor(math.log10(abs(value))) - 15) if value else 0.0
        ends += [(value - half, False), (value + half, True)]
        within += [level, UNSEEN]
    return intervals(x, ends, within)
