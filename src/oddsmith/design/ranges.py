"""The range of each numeric column that a model has seen, and the rows that fall outside it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from oddsmith.arrays import Mask
from oddsmith.data import Column, Numbers
from oddsmith.data.matrices import MatrixColumn
from oddsmith.design.frame.model_frame import ModelFrame
from oddsmith.formula import quote
from oddsmith.formula.statistics import RANGE_TOLERANCE, rounded_outward


def column_ranges(
    frame: ModelFrame, known: Mapping[str, tuple[float, float]]
) -> dict[str, list[float]]:
    """Bounds on the predictors' columns. `known` has the extremes already found, by expression."""
    columns = {name: column for item in frame.predictors for name, column in item.columns.items()}
    ranges = {}
    for name, column in columns.items():
        if isinstance(column, Numbers) and not isinstance(column, MatrixColumn):
            if (ends := known.get(quote(name))) is None:
                values = (
                    column.values if frame.used_rows is None else column.values[frame.used_rows]
                )
                ends = np.fmin.reduce(values), np.fmax.reduce(values)
                if not math.isfinite(ends[1] - ends[0]):  # as `cut` and `pmin` allow
                    values = values[np.isfinite(values)]
                    ends = values.min(initial=math.inf), values.max(initial=-math.inf)
            if math.isfinite(ends[1] - ends[0]):
                ranges[name] = rounded_outward(float(ends[0]), float(ends[1]))
    return ranges


def outside(ranges: Mapping[str, list[float]], name: str, column: Column) -> Mask:
    """The rows of a column that lie beyond its range. A missing value does not."""
    if name not in ranges or not isinstance(column, Numbers):
        return np.zeros(len(column), bool)
    low, high = ranges[name]
    rounding = {16: 1e-3, 32: 1e-7}.get(column.bits, 1e-15)
    tolerance = RANGE_TOLERANCE * (high - low) + rounding * max(-low, high)
    return (column.values < low - tolerance) | (column.values > high + tolerance)
