"""Plots of predictions against outcomes, on the fitted rows or on new ones."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from oddsmith import limits
from oddsmith.design.exposure import Exposure
from oddsmith.errors import OddsmithError
from oddsmith.plots.drawing import performance
from oddsmith.results import text
from oddsmith.results.plot import Plot
from oddsmith.results.table import Table
from oddsmith.summary.summary import is_risk, mean_name

if TYPE_CHECKING:
    from oddsmith.fit import Fit

_FLATTERING = "A model tends to do better on the rows that it was fitted to than on new ones."


def roc(fit: Fit, new: Any = None, level: float = 0.95) -> Plot:
    """The ROC curve, with the area under it."""
    table, measures = fit.roc(new), fit.performance(new, level=level).to_dicts()
    _, *area = next(row for row in measures if row["measure"] == "auc").values()
    label = f"AUC {text.with_interval(area)}"
    return Plot(
        partial(performance.roc, 1 - table["specificity"], table["sensitivity"], label),
        table.title,
        "1 − specificity",
        "Sensitivity",
        [_FLATTERING] * (new is None) + _notes(fit, table),
        4.8,
    )


def calibration(fit: Fit, new: Any = None, groups: int = 10, level: float = 0.95) -> Plot:
    """Observed against predicted means, in groups of rising prediction."""
    table, notes = _groups(fit, new, groups, level)
    columns = table["predicted"], table["observed"], table["conf_low"], table["conf_high"]
    return Plot(
        partial(performance.group_means, *columns, 1),
        table.title,
        f"Predicted {_predicted(fit)}",
        "Observed proportion" if is_risk(fit.record) else f"Observed {_predicted(fit)}",
        notes,
    )


def binned(fit: Fit, new: Any = None, groups: int | None = None, level: float = 0.95) -> Plot:
    """The mean response residual, in groups of rising prediction."""
    groups = min(max(math.isqrt(round(fit.sample_size)), 10), 50) if groups is None else groups
    table, notes = _groups(fit, new, groups, level)
    x = table["predicted"]
    gaps = table["observed"] - x, table["conf_low"] - x, table["conf_high"] - x
    return Plot(
        partial(performance.group_means, x, *gaps, 0),
        f"Binned residuals on {'the fitted data' if new is None else 'new data'}",
        f"Predicted {_predicted(fit)}",
        "Observed less predicted",
        notes,
    )


def _predicted(fit: Fit) -> str:
    exposure = Exposure.of(fit.record.spec, fit.family, fit.link)
    if exposure and exposure.scales_mean:
        return f"rate of {fit.record.outcome.name} per unit of {exposure.label}"
    return mean_name(fit.record)


def _groups(fit: Fit, new: Any, groups: int, level: float) -> tuple[Table, list[str]]:
    table = fit.calibration(new, groups=groups, level=level)
    if len(table) > limits.PLOTTED_GROUPS:
        raise OddsmithError(f"A plot holds {limits.PLOTTED_GROUPS:,} groups. Ask for fewer.")
    note = (
        f"{text.count(len(table), 'group')} of like predictions. "
        f"Intervals that miss the line are red, as about {100 * (1 - level):g}% do by chance."
    )
    return table, [note, *_notes(fit, table)]


def _notes(fit: Fit, table: Table) -> list[str]:
    caveat = "Intervals here use the model's own variance, and take the rows to be independent."
    return [*table.notes, *[caveat] * bool(fit.record.robust)]
