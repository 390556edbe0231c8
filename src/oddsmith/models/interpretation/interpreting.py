"""What a fit says on the scale of the response: effects, and where its predictions reach."""

from __future__ import annotations

from typing import Any

from oddsmith.arrays import Mask
from oddsmith.models import predicting
from oddsmith.models.core import FitCore
from oddsmith.models.row_order import require_row_order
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
        In a model with an exposure, the mean is a rate, and is averaged over the exposure.

        Args:
            variables: A column's name, several, or a dict of the values to set each one to, of
                which the first is the reference. The default is all of the model's.
            measure: ``"slope"`` gives average marginal effects: derivatives, and differences
                between levels. ``"difference"``, ``"ratio"`` and ``"odds_ratio"`` compare average
                means between levels, or after adding 1. ``"prediction"`` gives those means.
            by: Columns within whose groups to average.
            at: Values to hold columns at in every row, as in ``{"age": [30, 50]}``.
            data: The rows to average over, in place of the fitted ones.
            weights: What each row counts for, in place of its prior weight, trials and exposure.
            offset: In place of the model's own.
            exposure: A number is the unit of the rates, such as 1000 for rates per 1,000. A column
                or an array is each row's exposure, in place of the model's own.
            level: The intervals' level.
        """
        from oddsmith.models.interpretation.averaging import averaged_rows
        from oddsmith.models.interpretation.effects import effects_table

        given = {"weights": weights, "offset": offset, "exposure": exposure}
        over = averaged_rows(self, data, by, given, _names(variables), _names(at))
        return effects_table(self, over, variables, measure, at, level)

    def extrapolates(self, new: Any) -> Mask:
        """For each row of new data, whether a numeric column is outside its fitted range."""
        require_row_order(self, "The results", new)
        with computing():
            return predicting.extrapolation(self, predicting.new_source(self, new))[0]


def _names(columns: Any) -> list[str]:
    """The names in a list or a dict, or the one name."""
    return list(map(str, columns if isinstance(columns, list | tuple | set | dict) else [columns]))
