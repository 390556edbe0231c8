"""Plots of predictions against outcomes, on the fitted rows or on new ones."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.design.exposure import Exposure
from oddsmith.errors import OddsmithError
from oddsmith.results import plot_style, text
from oddsmith.results.plot import Plot
from oddsmith.results.table import Table
from oddsmith.validation import discrimination
from oddsmith.validation.calibration import calibration as calibration_table
from oddsmith.validation.performance import performance

# Corners of a curve that lie closer than this share of the axes cannot be seen.
_RESOLUTION = 1e-3
_OPTIMISM = "A model tends to do better on the rows that it was fitted to than on new ones."


def roc(fit: FittedModel, new: Any = None, level: float = 0.95) -> Plot:
    """The ROC curve, with the area under it."""
    table, measures = discrimination.roc(fit, new), performance(fit, new, level=level).to_dicts()
    _, *area = next(row for row in measures if row["measure"] == "auc").values()
    label = f"AUC {text.with_interval(area)}"
    return Plot(
        partial(_draw_roc, 1 - table["specificity"], table["sensitivity"], label),
        table.title,
        "1 − specificity",
        "Sensitivity",
        [_OPTIMISM] * (new is None) + list(table.notes),
        4.8,
    )


def calibration(fit: FittedModel, new: Any = None, groups: int = 10, level: float = 0.95) -> Plot:
    """Observed against predicted means, in groups of rising prediction."""
    table, notes = _groups(fit, new, groups, level)
    columns = table["predicted"], table["observed"], table["conf_low"], table["conf_high"]
    return Plot(
        partial(_draw_groups, *columns, 1),
        table.title,
        f"Predicted {_predicted(fit)}",
        "Observed proportion" if fit.description.is_risk else f"Observed {_predicted(fit)}",
        notes,
    )


def binned(
    fit: FittedModel, new: Any = None, groups: int | None = None, level: float = 0.95
) -> Plot:
    """The mean response residual, in groups of rising prediction."""
    groups = min(max(math.isqrt(round(fit.sample_size)), 10), 50) if groups is None else groups
    table, notes = _groups(fit, new, groups, level)
    x = table["predicted"]
    gaps = table["observed"] - x, table["conf_low"] - x, table["conf_high"] - x
    return Plot(
        partial(_draw_groups, x, *gaps, 0),
        f"Binned residuals on {'the fitted data' if new is None else 'new data'}",
        f"Predicted {_predicted(fit)}",
        "Observed less predicted",
        notes,
    )


def _predicted(fit: FittedModel) -> str:
    exposure = Exposure.of(fit.record.spec, fit.family, fit.link)
    if exposure and exposure.scales_mean:
        return f"rate of {fit.record.outcome.name} per unit of {exposure.label}"
    return fit.description.mean


def _groups(fit: FittedModel, new: Any, groups: int, level: float) -> tuple[Table, list[str]]:
    table = calibration_table(fit, new, groups=groups, level=level)
    if len(table) > limits.PLOTTED_GROUPS:
        raise OddsmithError(f"A plot holds {limits.PLOTTED_GROUPS:,} groups. Ask for fewer.")
    note = (
        f"{text.count(len(table), 'group')} of like predictions. "
        f"Intervals that miss the line are red, as about {100 * (1 - level):g}% do by chance."
    )
    return table, [note, *table.notes]


def _draw_roc(false_rate: Floats, true_rate: Floats, label: str, ax: Axes) -> None:
    """The curve, and the diagonal of a model with no discrimination."""
    moved = np.diff(np.floor((false_rate + true_rate) / _RESOLUTION)) > 0
    keep = np.append(True, moved) | np.append(moved, True)
    x, y = false_rate[keep], true_rate[keep]
    ax.plot([0, 1], [0, 1], **plot_style.GUIDE)
    line = ax.plot(x, y, color=plot_style.BLUE, linewidth=2)[0]
    ax.fill_between(x, y, color=plot_style.BLUE, alpha=0.08, linewidth=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    plot_style.legend(ax, {label: line}, loc="lower right")


def _draw_groups(x: Floats, y: Floats, low: Floats, high: Floats, slope: int, ax: Axes) -> None:
    """Groups with their intervals, in red if that misses the line of this slope through 0."""
    misses = (low - slope * x > 1e-12) | (high - slope * x < -1e-12)
    for rows, colour in ((~misses, plot_style.BLUE), (misses, plot_style.RED)):
        ax.vlines(x[rows], low[rows], high[rows], color=colour, linewidth=1.2, alpha=0.7)
        ax.plot(x[rows], y[rows], "o", color=colour, markersize=4.5)
    ax.axline((x[0], slope * x[0]), slope=slope, **plot_style.GUIDE)
