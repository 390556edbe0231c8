"""A saved log-linear model: its table and its structure, from which it is fitted again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.contingency.reading import check_counts
from oddsmith.contingency.table import Axis, ContingencyTable
from oddsmith.models.loglinear.structure import Structure


@dataclass(frozen=True)
class SavedAxis:
    """An `Axis`, as plain values."""

    name: str
    levels: tuple[str, ...]
    ranks: list[float] | None
    kind: Literal["text", "logical", "number"]
    chosen: bool
    stated: bool


@dataclass(frozen=True)
class SavedLogLinear:
    """`counts` has the last variable changing fastest, and None for an excluded cell."""

    structure: Structure
    axes: list[SavedAxis]
    counts: list[float | None]
    origin: str
    notes: tuple[str, ...]

    @classmethod
    def of(cls, table: ContingencyTable, structure: Structure) -> SavedLogLinear:
        ranks = [None if a.ranks is None else list(map(float, a.ranks)) for a in table.axes]
        axes = [
            SavedAxis(a.name, a.levels, scores, a.kind, a.chosen, a.stated)
            for a, scores in zip(table.axes, ranks, strict=True)
        ]
        counts = np.where(table.present, table.values.astype(object), np.array(None))
        return cls(structure, axes, counts.ravel().tolist(), table.origin, table.notes)

    def table(self) -> ContingencyTable:
        """The table. It raises ValueError or OddsmithError if the parts do not agree."""
        axes = []
        for a in self.axes:
            ranks = None if a.ranks is None else np.reshape(a.ranks, len(a.levels))
            axes.append(Axis(a.name, a.levels, ranks, a.kind, a.chosen, a.stated))
        values = np.array(self.counts, float).reshape(list(map(len, axes)))
        table = ContingencyTable(tuple(axes), values, self.origin, self.notes)
        check_counts(values.ravel(), "count", table.cell)
        model, sizes = self.structure, {axis.name: len(set(axis.levels)) for axis in axes}
        if not (
            model == Structure.of(table.names, model.margins, model.linear)
            and tuple(sizes.values()) == table.without_empty_levels().values.shape
            and all(len(dict(pair)) == len(pair) == 2 for pair in model.linear)
            and all(len(scores) == sizes[name] for pair in model.linear for name, scores in pair)
        ):
            raise ValueError("the structure does not suit the table")
        return table
