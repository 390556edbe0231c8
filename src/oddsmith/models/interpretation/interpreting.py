"""What a fit says on the scale of the response: effects, and where its predictions reach."""

from __future__ import annotations

from typing import Any

from oddsmith.arrays import Mask
from oddsmith.models import predicting
from oddsmith.models.core import FitCore
from oddsmith.parallel import computing
from oddsmith.present.table import Table


class Interpretation(FitCore):
    """`Fit.effects` and `Fit.extrapolates`."""

    @computing()
    def effects(
        self,
        variables: Any = None,
        measure: str = "slope",
        *,
        by: Any = None,
        at: Any = None,
        data: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        level: float = 0.95,
    ) -> Table:
        """Effects on the mean, averaged over rows, with delta-method intervals.

        A variable is changed in every row and in every term that uses it, and all else stays.

        Args:
            variables: A column's name, several, or a dict of the values to set each one to, of
                which the first is the reference. The default is all of the model's.
            measure: ``"slope"`` gives average marginal effects: derivatives, and differences
                between levels. ``"difference"``, ``"ratio"`` and ``"odds_ratio"`` compare average
                means between levels, or after adding 1. ``"prediction"`` gives those means.
            by: Columns within whose groups to average.
            at: Values to hold columns at in every row, as in ``{"age": [30, 50]}``.
            data: The rows to average over, in place of the fitted ones.
            weights: What each row counts for, in place of its prior weight and trials.
            offset: In place of the model's own.
            exposure: In place of the model's own; 1 gives rates.
            level: The intervals' level.
        """
        from oddsmith.models.interpretation.averaging import averaged_rows
        from oddsmith.models.interpretation.effects import effects_table

        given = {"weights": weights, "offset": offset, "exposure": exposure}
        return effects_table(
            self, averaged_rows(self, data, by, given), variables, measure, at, level
        )

    @computing()
    def extrapolates(self, new: Any) -> Mask:
        """For each row of new data, whether a numeric column is outside its fitted range."""
        return predicting.extrapolation(self, predicting.new_source(self, new))[0]
