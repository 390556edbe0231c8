"""A contingency table: an array of counts, with a name and levels for each axis."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Factor, as_source, level_order
from oddsmith.data.columns import label
from oddsmith.errors import DataError, OddsmithError, listing, suggest
from oddsmith.formula import column_names, parse_expression
from oddsmith.formula.evaluator import Evaluator
from oddsmith.results import text
from oddsmith.results.table import free_name


@dataclass(frozen=True, eq=False)
class Axis:
    """A variable of a table."""

    name: str
    # The levels as given. Converting 100,000 strata to text takes longer than their analysis.
    values: Sequence[Any]
    # Each level's default score, or None if the levels are unordered.
    ranks: Floats | range | None
    kind: Literal["text", "logical", "number"] = "text"
    # Whether the user chose the order of the levels, and whether in this call. See `event`.
    chosen: bool = True
    stated: bool = False

    @classmethod
    def of(cls, name: str, factor: Factor) -> Axis:
        """The axis for a factor's levels, with its reference level first."""
        ranks = np.arange(1.0, len(factor.levels) + 1) if level_order.is_ordinal(factor) else None
        if factor.kind == "number" and all(_is_number(level) for level in factor.levels):
            ranks = np.array(factor.levels, float)
        axis = cls(
            name,
            factor.levels,
            ranks,
            factor.kind,
            level_order.has_chosen_order(factor),
            factor.stated,
        )
        if factor.reference is None:
            return axis
        places = replace(factor, codes=np.arange(len(axis)))
        return replace(axis.take(level_order.reference_first(places).codes.argsort()), stated=True)

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return tuple(map(label, self.values))

    def __len__(self) -> int:
        return len(self.values)

    def position(self, level: object) -> int:
        if (wanted := label(level)) not in self.levels:
            hint = suggest(wanted, self.levels, "levels")
            raise DataError(f"{self.name!r} has no level {wanted!r}. {hint}")
        return self.levels.index(wanted)

    def take(self, positions: Integers) -> Axis:
        ranks = None if self.ranks is None else np.take(self.ranks, positions)
        return replace(self, values=[self.values[k] for k in positions.tolist()], ranks=ranks)

    def factor(self, codes: Integers) -> Factor:
        return Factor(codes, self.levels, self.kind, declared=True, stated=True)

    def event(self, event: object) -> int:
        """Which of two levels is the success, by the rule of `om.glm`."""
        chosen = self.chosen
        column = Factor(np.arange(2), self.levels, self.kind, chosen, chosen, self.stated)
        return self.levels.index(level_order.event_level(self.name, column, self.levels, event))


def _is_number(level: str) -> bool:
    try:
        return math.isfinite(float(level))
    except ValueError:
        return False  # a date


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """Counts by cell. An excluded cell, such as a structural zero, holds NaN."""

    axes: tuple[Axis, ...]
    values: Floats
    # For the summary: what was tabulated, and what was left out.
    origin: str
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {axis.name: axis.levels for axis in self.axes}

    @cached_property
    def present(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def min_count(self) -> float:
        """The smallest count, or NaN if any cell is left out."""
        return float(self.values.min())

    @cached_property
    def total(self) -> int:
        return int(self.values.sum(where=self.present))

    def index(self, name: object) -> int:
        """The position of a variable. Case is ignored where that is unambiguous."""
        matches = [name] if name in self.names else []
        matches = matches or [n for n in self.names if n.casefold() == str(name).casefold()]
        if len(matches) != 1:
            hint = suggest(name, self.names, "variables")
            raise OddsmithError(f"The table has no variable {name!r}. {hint}")
        return self.names.index(matches[0])

    def in_zero_margin(self, margin: Sequence[str]) -> Mask:
        """The cells whose total in this margin is zero."""
        others = tuple(k for k, axis in enumerate(self.axes) if axis.name not in margin)
        return self.present & ~(self.values > 0).any(others, keepdims=True)

    def describe(self) -> str:
        return " x ".join(f"{axis.name} ({len(axis):,})" for axis in self.axes)

    def arranged(self, names: Sequence[str]) -> ContingencyTable:
        """The same table with its axes in this order."""
        places = [self.index(name) for name in names]
        axes = tuple(self.axes[k] for k in places)
        return replace(self, axes=axes, values=self.values.transpose(places))

    def is_same_table(self, other: ContingencyTable) -> bool:
        """Whether the cells and counts agree, in whatever order the variables and levels are."""
        ours, theirs = ({name: set(v) for name, v in t.levels.items()} for t in (self, other))
        return ours == theirs and np.array_equal(
            self.arranged(other.names).ordered(other.levels).values, other.values, equal_nan=True
        )

    def take(self, index: int, positions: Integers) -> ContingencyTable:
        """The table with these levels of one variable."""
        axes = (*self.axes[:index], self.axes[index].take(positions), *self.axes[index + 1 :])
        return replace(self, axes=axes, values=self.values.take(positions, index))

    def cell(self, position: int) -> str:
        """The label of the cell at this position of the flattened table."""
        pairs = zip(self.axes, np.unravel_index(position, self.values.shape), strict=True)
        return ", ".join(f"{axis.name} = {axis.levels[k]}" for axis, k in pairs)

    def with_note(self, note: str) -> ContingencyTable:
        return replace(self, notes=(*self.notes, note))

    def columns(self, cells: Mask) -> dict[str, Factor]:
        """The levels of the marked cells, with the last variable changing fastest."""
        grid = np.indices(cells.shape, np.min_scalar_type(-max(cells.shape) - 1), sparse=True)
        return {
            axis.name: axis.factor(np.broadcast_to(codes, cells.shape)[cells])
            for axis, codes in zip(self.axes, grid, strict=True)
        }

    def ordered(self, levels: Mapping[str, Sequence[object]] | None) -> ContingencyTable:
        """The table with the levels of some variables in a stated order."""
        table = self
        for name, given in by_variable("levels", levels).items():
            axis = table.axes[index := table.index(name)]
            stated = [label(level) for level in ([given] if np.ndim(given) == 0 else given)]
            if len(set(stated)) < len(stated) or set(axis.levels) - set(stated):
                raise DataError(
                    f"levels= must name each level of {axis.name!r} once: "
                    f"{listing(map(repr, axis.levels), 20)}."
                )
            # A level that the data lack still counts in the scores.
            ranks = np.array([stated.index(level) + 1.0 for level in axis.levels])
            axes = list(table.axes)
            scale = axis.ranks if axis.kind == "number" else ranks
            axes[index] = replace(axis, ranks=scale, stated=True)
            table = replace(table, axes=tuple(axes)).take(index, ranks.argsort())
        return table

    def without_cells(self, structural: object) -> ContingencyTable:
        """Leave out the cells that a condition, or a list of dicts of levels, picks."""
        if structural is None:
            return self
        cells = (
            self._cells_where(structural)
            if isinstance(structural, str)
            else self._cells_named(structural)
        )
        table = replace(self, values=np.where(cells, np.nan, self.values))
        if lost := self.total - table.total:
            number = text.count(lost, "observation")
            return table.with_note(f"The cells named as structural hold {number}, now left out.")
        return table

    def _cells_where(self, condition: str) -> Mask:
        node, cells = parse_expression(condition), self.columns(np.ones(self.values.shape, bool))
        columns: dict[str, Any] = {}
        for name in column_names(node):
            axis = self.axes[self.index(name)]
            columns[name] = column = replace(cells[axis.name], ordered=axis.ranks is not None)
            if axis.kind == "number" and axis.ranks is not None:
                columns[name] = np.take(axis.ranks, column.codes)
        found = Evaluator(as_source(columns)).variable(node)
        if not isinstance(found, Factor) or found.kind != "logical":
            raise OddsmithError(
                f"structural= must be true or false in each cell, as 'a == b' is, but is "
                f"{condition!r}."
            )
        return (found.codes == 1).reshape(self.values.shape)

    def _cells_named(self, named: Any) -> Mask:
        cells = np.zeros(self.values.shape, bool)
        for cell in named if isinstance(named, list | tuple) else [named]:
            where: list[Any] = [slice(None)] * cells.ndim
            for name, level in by_variable("structural", cell).items():
                where[self.index(name)] = self.axes[self.index(name)].position(level)
            cells[tuple(where)] = True
        return cells

    def without_empty_levels(self, n_axes: int | None = None) -> ContingencyTable:
        """Drop the levels, of the first few variables or of all, that no observation has."""
        if self.min_count > 0 and min(self.values.shape) > 1:
            return self
        table, seen = self, self.values > 0
        if not seen.any():
            raise DataError("The table is empty: it has no count above zero.")
        for index, axis in enumerate(self.axes[:n_axes]):
            used = seen.any(axis=tuple(k for k in range(seen.ndim) if k != index))
            if used.sum() == 1:
                raise DataError(
                    f"Every observation has {axis.name} = {axis.levels[used.argmax()]}. A variable "
                    "of a table needs two or more categories: remove it, or check the data."
                )
            if not used.all():
                empty = listing(axis.take(np.flatnonzero(~used)).levels)
                note = f"Levels of {axis.name} with no observations are left out: {empty}."
                table = table.take(index, np.flatnonzero(used)).with_note(note)
        return table


def cell_columns(levels: Mapping[str, Sequence[str]], numbers: Mapping[str, Any]) -> dict[str, Any]:
    """Columns for every combination of levels, the last changing fastest, and then the numbers."""
    grid = np.meshgrid(*(np.array(values, object) for values in levels.values()), indexing="ij")
    columns: dict[str, Any] = {}
    for name, values in zip(levels, grid, strict=True):
        columns[free_name(name, {*numbers, *columns})] = values.ravel()
    return columns | dict(numbers)


def by_variable(argument: str, given: Any) -> Mapping[str, Any]:
    """Check an optional argument that is a dict keyed by variable."""
    if given is not None and not isinstance(given, Mapping):
        raise OddsmithError(
            f"{argument}= takes a dict whose keys are variables of the table, not {given!r:.60}."
        )
    return given or {}


def check_size(sizes: Mapping[str, int]) -> None:
    """Refuse a table that is too large, before it is allocated."""
    if (cells := math.prod(sizes.values())) > limits.TABLE_CELLS:
        largest = sorted(sizes, key=lambda name: -sizes[name])
        shown = f"{cells:,}" if cells < 1e15 else f"about 1e{math.log10(cells):.0f}"
        raise DataError(
            f"The table would have {shown} cells, and the limit is {limits.TABLE_CELLS:,}. Its "
            f"variables have these numbers of levels: "
            f"{listing(f'{name} {sizes[name]:,}' for name in largest)}. Leave some out, merge "
            "levels, or group numbers with cut()."
        )
