"""What a fit says on the scale of the response: effects, and where its predictions reach."""

from __future__ import annotations

from typing import Any

from oddsmith.arrays import Mask
from oddsmith.core.model import FittedModel
from oddsmith.core.row_order import require_row_order
from oddsmith.execution.threads import computing
from oddsmith.prediction import predict
from oddsmith.results.table import Table


@computing()
def effects(
    fit: FittedModel,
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
    """Effects on the mean, averaged over rows, with delta-method intervals."""
    from oddsmith.effects.averaging import averaged_rows
    from oddsmith.effects.table import effects_table

    given = {"weights": weights, "offset": offset, "exposure": exposure}
    over = averaged_rows(fit, data, by, given, _names(variables), _names(at))
    return effects_table(fit, over, variables, measure, at, level)


def extrapolates(fit: FittedModel, new: Any) -> Mask:
    """For each row of new data, whether a numeric column is outside its fitted range."""
    require_row_order(fit, "The results", new)
    with computing():
        return predict.extrapolation(fit, predict.new_source(fit, new))[0]


def _names(columns: Any) -> list[str]:
    """The names in a list or a dict, or the one name."""
    return list(map(str, columns if isinstance(columns, list | tuple | set | dict) else [columns]))
