"""Raw rows, rows of counts, or an array with named axes, made into a table."""

from __future__ import annotations

import math
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Factor, Source, as_source
from oddsmith.data.columns import label
from oddsmith.data.frames import is_instance
from oddsmith.design.expressions import Evaluator
from oddsmith.design.recipe import argument_input, argument_node, input_of
from oddsmith.design.response import Where, require
from oddsmith.design.rows import Input, require_rows, usable_rows
from oddsmith.design.values import Basis, as_factor
from oddsmith.errors import DataError, OddsmithError, listing
from oddsmith.formula import Call, Name, Node, column_names
from oddsmith.models.tables.counts import Axis, Counts, check_size
from oddsmith.present import text
from oddsmith.present.table import free_name

COUNT_NAMES = ("n", "count", "counts", "freq", "frequency")
# Functions that only order a column's levels, so that the variable keeps the column's name.
_ORDERING = ("factor", "as.factor", "ordered", "relevel", "C")
_CHUNK = 1 << 15


def open_table(data: Any, axes: Any) -> Rows | Array:
    """Whatever was passed as the data of a table."""
    if hasattr(data, "dims") and hasattr(data, "coords") and axes is None:  # an xarray
        data, axes = data.values, {str(name): data[name].values.tolist() for name in data.dims}
    if isinstance(data, np.ndarray | list | tuple):
        return Array.of(data, axes)
    if axes is not None:
        raise OddsmithError("axes= names the axes of an array. These data have their own names.")
    if is_instance(data, "pandas", "DataFrame") and all([*data.index.names, *data.columns.names]):
        data = _stacked(data)
    if is_instance(data, "pandas", "Series"):
        name = free_name("count", data.index.names)
        return Rows(as_source(data.rename(name).reset_index()), name)
    return Rows(as_source(data))


def _stacked(crosstab: Any) -> Any:
    """A pandas cross-tabulation as a series of counts."""
    for frame in (crosstab, crosstab.T):
        is_total = str(frame.index.get_level_values(0)[-1]).casefold() in ("all", "total")
        if is_total and (frame.iloc[:-1].sum() == frame.iloc[-1]).all():
            raise DataError("The cross-tabulation has totals. Make it with margins=False.")
    return crosstab.stack(crosstab.columns.names, future_stack=True)


def variable_name(node: Node, source: Source) -> str:
    """What a variable of a formula is called in the table."""
    if isinstance(node, Call) and node.function in _ORDERING and node.children:
        return variable_name(node.children[0], source)
    return source.resolve(node.name) if isinstance(node, Name) else node.text


@dataclass(frozen=True)
class Array:
    """An array of counts."""

    axes: tuple[Axis, ...]
    values: Floats
    counted_by = None

    @classmethod
    def of(cls, data: Any, axes: Any) -> Array:
        try:
            array = np.asanyarray(data)
        except ValueError:
            raise DataError("The rows of the array must all have the same length.") from None
        if array.dtype.kind not in "iuf" or not array.ndim or not array.size:
            raise DataError(
                "An array must hold a count for each cell. Give raw rows as a frame or a dict of "
                "columns."
            )
        made = _axes(string.ascii_uppercase[: array.ndim] if axes is None else axes, array.shape)
        check_size({axis.name: len(axis) for axis in made})
        values = array.astype(np.float64, order="C")
        values = values.filled(np.nan) if hasattr(values, "mask") else np.asarray(values)

        def where(cell: int) -> str:
            pairs = zip(made, np.unravel_index(cell, array.shape), strict=True)
            return "the cell " + ", ".join(f"{axis.name} = {axis.levels[k]}" for axis, k in pairs)

        _check_counts(values.ravel(), "count", where)
        return cls(made, values)

    @property
    def source(self) -> Source:
        """The variables' names, as a formula looks them up."""
        return as_source({axis.name: () for axis in self.axes})

    def tabulate(self, variables: Mapping[str, Node], frequency: object) -> Counts:
        """The table of some of the variables, in the array's order."""
        if frequency is not None:
            raise OddsmithError(
                "An array holds the counts itself. Leave out frequency=, and anything before '~'."
            )
        for node in variables.values():
            if not isinstance(node, Name):
                raise node.place.error("With an array, use only the plain names of its axes.")
        others = tuple(k for k, axis in enumerate(self.axes) if axis.name not in variables)
        if not others:
            return Counts(self.axes, self.values, "an array")
        values, summed = self.values.sum(others), listing(self.axes[k].name for k in others)
        if (np.isnan(values) & ~np.isnan(self.values).all(others)).any():
            raise DataError(
                f"Summing over {summed} would add missing counts to known ones. Fill them in, "
                "or name every axis in the model."
            )
        origin = f"an array, summed over {summed}"
        return Counts(tuple(axis for axis in self.axes if axis.name in variables), values, origin)


def _axes(given: Any, shape: tuple[int, ...]) -> tuple[Axis, ...]:
    names = [str(name) for name in given] if isinstance(given, Mapping | Sequence) else []
    if not len(set(names)) == len(names) == len(shape):
        raise DataError(
            f"The array has {len(shape)} axes, so axes= needs {len(shape)} different names: a "
            "list of them, or a dict from each to its levels."
        )
    if not isinstance(given, Mapping):
        pairs = zip(names, shape, strict=True)
        return tuple(Axis(name, range(1, n + 1), range(1, n + 1)) for name, n in pairs)
    axes = []
    for name, values, size in zip(names, given.values(), shape, strict=True):
        levels = tuple(map(label, values)) if np.ndim(values) == 1 else ()
        if not len(set(levels)) == len(levels) == size:
            raise DataError(
                f"The axis {name!r} has length {size:,}, so it needs {size:,} different levels, "
                f"not {values!r:.80}."
            )
        is_numeric = np.asarray(values).dtype.kind in "iuf"
        factor = Factor(np.arange(size), levels, "number" if is_numeric else "text", declared=True)
        axes.append(Axis.of(name, factor))
    return tuple(axes)


@dataclass(frozen=True)
class Rows:
    """Rows that each stand for one observation, or for as many as a column says."""

    source: Source
    counted_by: str | None = None

    def tabulate(self, variables: Mapping[str, Node], frequency: object) -> Counts:
        """Add up the rows of each cell. A combination that has no row is a zero."""
        source, evaluator = self.source, Evaluator(self.source)
        used = {source.resolve(name) for node in variables.values() for name in column_names(node)}
        source.expect(used)
        inputs = _categories(variables, evaluator)
        kept, tally = usable_rows(inputs, None, source)
        require_rows(tally)
        rows = slice(None) if kept is None else kept
        factors = [item.variable.take(rows) for item in inputs if isinstance(item.variable, Factor)]
        axes = tuple(map(Axis.of, variables, factors))
        shape = tuple(map(len, axes))
        cells = np.zeros(len(factors[0]), np.min_scalar_type(math.prod(shape)))
        for factor, size in zip(factors, shape, strict=True):
            cells *= size
            cells += factor.codes.astype(cells.dtype)
        values = np.bincount(cells, minlength=math.prod(shape)).astype(np.float64)
        origin = text.count(len(cells), "row")
        frequency = self.counted_by if frequency is None else frequency
        if frequency is None:
            frequency = _column_of_counts(source, used, values)
        if frequency is not None:
            node = argument_node(frequency, source)
            if isinstance(node, Name) and isinstance(evaluator.column(node.name), Factor):
                raise DataError(
                    f"{node.name!r} is given as the counts, but holds categories. For raw rows, "
                    "put every variable after the '~', as in '~ a + b'."
                )
            item = argument_input(evaluator, "frequency", frequency, node)
            if isinstance(node, Name) and source.resolve(node.name) in used:
                raise OddsmithError(f"{item.name!r} holds the counts, so it cannot be a variable.")
            _check_counts(item.numbers, item.name, source.where)
            origin += f" with counts in {item.name}" * bool(item.columns)
            origin += ", added up where they share a cell" * bool(values.max() > 1)
            values = _add_up(item, cells, kept, len(values), source)
        if tally.incomplete:
            causes = listing(f"{name}: {count:,}" for name, count in tally.missing.items())
            origin += f"; {tally.incomplete:,} more dropped for missing values ({causes})"
        return Counts(axes, values.reshape(shape), origin)


def _categories(variables: Mapping[str, Node], evaluator: Evaluator) -> list[Input]:
    """Each variable as a factor, whatever its type."""
    inputs = []
    for name, node in variables.items():
        if isinstance(node, Name):
            found: Any = evaluator.column(node.name, as_labels=True)
        elif isinstance(found := input_of(evaluator, node).variable, Basis):
            raise node.place.error("A variable of a table must be one column of categories.")
        inputs.append(Input(name, as_factor(found, name), {}))
    check_size({item.name: len(item.variable.levels) for item in inputs})  # type: ignore[union-attr]
    return inputs


def _column_of_counts(source: Source, used: set[str], rows_in_cell: Floats) -> str | None:
    """Taking rows of counts for raw rows gives a wrong table, so find the counts or ask."""
    others = [name for name in source.names if name not in used]
    suspects = [name for name in others if name.strip().casefold() in COUNT_NAMES]
    filled = rows_in_cell[rows_in_cell > 0]
    # A table written out has as many rows for one cell as for any other.
    if filled.min() == filled.max():
        if len(suspects) == 1:
            return suspects[0]
        if 2 * len(filled) > len(rows_in_cell):
            suspects += others
    for name in suspects:
        if not isinstance(source.column(name), Factor):
            raise DataError(
                f'The column {name!r} may hold counts. If it does, give frequency="{name}". '
                "If each row is one observation, give frequency=1."
            )
    return None


def _add_up(
    counts: Input, cells: Integers, kept: Integers | None, size: int, source: Source
) -> Floats:
    """Each cell's count, which is NaN if it is missing in all of the cell's rows."""
    numbers = counts.numbers if kept is None else counts.numbers[kept]
    missing = np.isnan(numbers)
    if missing.any() and (clash := missing & np.isin(cells, cells[~missing])).any():
        row = clash.argmax() if kept is None else kept[clash.argmax()]
        raise DataError(
            f"{counts.name!r} is missing in {source.where(int(row))}, but other rows have a "
            "count for the same cell. Fill it in, or remove the row."
        )
    return np.bincount(cells, numbers, size).astype(np.float64)


def _check_counts(values: Floats, name: str, where: Where) -> None:
    def are_counts(part: Floats) -> Mask:
        return (part >= 0) & (part <= 1e15) & (part == np.floor(part))

    # Pieces that stay in cache are several times quicker to check than the whole.
    if not all(are_counts(values[k : k + _CHUNK]).all() for k in range(0, len(values), _CHUNK)):
        rule = "A count must be a whole number from 0 to 1e15. For rates or weights, use om.glm."
        require(are_counts(values) | np.isnan(values), values, name, where, rule)
