"""The table of `Fit.decompose`, which prints each interval beside its estimate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.results import text
from oddsmith.results.formatted import Formatted
from oddsmith.results.table import Table

_STAGES = ("unadjusted", "marginal", "adjusted")
_STEPS = ("confounding", "non_collapsibility")


class DecompositionTable(Formatted):
    """Three values of each coefficient, and the two steps between them."""

    def __init__(
        self, columns: Mapping[str, Any], title: str, notes: Sequence[str], null: float
    ) -> None:
        super().__init__(columns, title, notes)
        self._null = null

    def formatted(self) -> Table:
        """The cells as they are printed."""
        columns: dict[str, Any] = {name: self[name] for name in ("term", *_STAGES)}
        for name in _STEPS:
            rows = zip(*(self[name + end] for end in ("", "_conf_low", "_conf_high")), strict=True)
            # A collapsible effect has no step, and nothing to be unsure of.
            columns[name] = [
                f"{row[0]:g}" if row[1] == row[2] else text.with_interval(row, self._null)
                for row in rows
            ]
        return Table(columns, self.title, self.notes, right_aligned=list(columns)[1:])
