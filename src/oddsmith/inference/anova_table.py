"""The analysis of variance of a linear model."""

from __future__ import annotations

from collections.abc import Mapping

from oddsmith.arrays import Floats
from oddsmith.results.formatted import Formatted
from oddsmith.results.table import Table

_CLASSICAL = ("term", "df", "sum_sq", "mean_sq", "statistic", "p_value")


class AnovaTable(Formatted):
    """One row for each term, like any table of tests. It prints with the `residuals` below them."""

    def __init__(self, tests: Table, sums: Floats, residuals: Mapping[str, float]) -> None:
        columns = {name: tests[name] for name in tests}
        columns |= {"sum_sq": sums, "mean_sq": sums / tests["df"]}
        columns |= {f"{name}_resid": [residuals[name]] * len(tests) for name in _CLASSICAL[2:4]}
        super().__init__(columns, tests.title, tests.notes)
        self.residuals = dict(residuals)

    def formatted(self) -> Table:
        """The classical table, whose last row is that of the residuals."""
        rows = [*self.to_dicts(), {"term": "Residuals", **self.residuals}]
        return Table.from_dicts(rows, self.title, self.notes, _CLASSICAL, digits=5)
