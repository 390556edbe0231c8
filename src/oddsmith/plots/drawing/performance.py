"""Predictions beside what was observed: the ROC curve, calibration and binned residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.results import plot_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Corners of a curve that lie closer than this share of the axes cannot be seen.
_RESOLUTION = 1e-3


def roc(false_rate: Floats, true_rate: Floats, label: str, ax: Axes) -> None:
    """The curve, and the diagonal of a model that knows nothing."""
    moved = np.diff(np.floor((false_rate + true_rate) / _RESOLUTION)) > 0
    keep = np.append(True, moved) | np.append(moved, True)
    x, y = false_rate[keep], true_rate[keep]
    ax.plot([0, 1], [0, 1], **plot_style.GUIDE)
    line = ax.plot(x, y, color=plot_style.BLUE, linewidth=2)[0]
    ax.fill_between(x, y, color=plot_style.BLUE, alpha=0.08, linewidth=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    plot_style.legend(ax, {label: line}, loc="lower right")


def group_means(x: Floats, y: Floats, low: Floats, high: Floats, slope: int, ax: Axes) -> None:
    """Groups with their intervals, in red if that misses the line of this slope through 0."""
    misses = (low - slope * x > 1e-12) | (high - slope * x < -1e-12)
    for rows, colour in ((~misses, plot_style.BLUE), (misses, plot_style.RED)):
        ax.vlines(x[rows], low[rows], high[rows], color=colour, linewidth=1.2, alpha=0.7)
        ax.plot(x[rows], y[rows], "o", color=colour, markersize=4.5)
    ax.axline((x[0], slope * x[0]), slope=slope, **plot_style.GUIDE)
