"""Estimates with their intervals, one to a line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.results import plot_style, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith.results.table import Table


def height_for(n_lines: int) -> float:
    """The inches that a forest needs."""
    return 1.8 + 0.24 * n_lines


def forest(labels: Sequence[str], table: Table, is_ratio: bool, ax: Axes) -> None:
    """Ratios go on a log scale. What is infinite runs to the edge and ends in an arrow."""
    numbers = np.array([table[name] for name in ("estimate", "conf_low", "conf_high")], float)
    lines, null = np.arange(len(labels)), float(is_ratio)
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.log(numbers) if is_ratio else numbers
    left, right = _ends(places, is_ratio)
    back = np.exp if is_ratio else np.asarray
    estimate, low, high = back(np.clip(places, left, right))
    ax.axvline(null, **plot_style.GUIDE)
    ax.hlines(lines, low, high, color=plot_style.BLUE, linewidth=1.8)
    is_inside = (left < places[0]) & (places[0] < right)
    ax.plot(estimate[is_inside], lines[is_inside], "s", color=plot_style.BLUE, markersize=5.5)
    for edge, arrow, beyond in ((left, "<", places < left), (right, ">", places > right)):
        if len(cut := lines[beyond.any(axis=0)]):
            ax.plot(back([edge] * len(cut)), cut, arrow, color=plot_style.BLUE, clip_on=False)
    if is_ratio:
        _log_scale(ax, left, right)
    else:
        ax.locator_params(axis="x", nbins=5)
    ax.set_xlim(*back([left, right]))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_yticks(lines, plot_style.short_apart(labels, 34), **plot_style.literal())
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="0.94")
    ax.set_axisbelow(True)
    for line, row in enumerate(numbers.T.tolist()):
        ax.annotate(
            text.with_interval(row, null) or "not determined",
            (1, line),
            (8, 0),
            xycoords=ax.get_yaxis_transform(),
            textcoords="offset points",
            va="center",
            fontsize=8.5,
            color=plot_style.INK,
        )


def _ends(places: Floats, is_ratio: bool) -> tuple[float, float]:
    """The axis holds no effect, and all that is finite short of a ratio of ten thousand."""
    finite = np.append(places[np.isfinite(places)], 0.0)
    finite = np.clip(finite, -9.3, 9.3) if is_ratio else finite
    span = np.ptp(finite) or 1.0
    left, right = (0.3 if (places == side * np.inf).any() else 0.06 for side in (-1, 1))
    return finite.min() - left * span, finite.max() + right * span


def _log_scale(ax: Axes, left: float, right: float) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = (right - left) / np.log(10)
    if decades < 0.8:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if decades < 2 else (1, 3) if decades < 3 else (1,)
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
    ax.xaxis.set_major_formatter("{x:.10g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
