"""Plots of a sensitivity analysis and of the simulation study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.results import plot_style
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def sensitivity_contours(
    strength: Floats,
    correlation: Floats,
    estimate: Floats,
    limit: Floats,
    term: str,
    level: float,
    ax: Axes | None,
) -> Axes:
    """The adjusted estimate over a grid, with the curves where it and its limit are zero."""
    from matplotlib.ticker import MaxNLocator

    ax = plot_style.axes(ax)
    # Where the data rule U out, there is nothing to draw.
    estimate, limit = np.ma.masked_invalid(estimate), np.ma.masked_invalid(limit)
    levels = [
        v
        for v in MaxNLocator(10).tick_values(estimate.min(), estimate.max())
        if abs(v) > 1e-12 * np.abs(estimate).max()
    ]
    lines = ax.contour(
        strength, correlation, estimate, levels, colors="0.55", linewidths=0.8, linestyles="-"
    )
    ax.clabel(lines, fontsize=8, fmt="%g")
    curves = (
        (estimate, "Estimate reaches 0", plot_style.RED, "-"),
        (limit, f"{100 * level:g}% interval reaches 0", plot_style.BLUE, "--"),
    )
    entries = {}
    for values, label, colour, dashes in curves:
        if values.min() < 0 < values.max():
            ax.contour(
                strength, correlation, values, [0], colors=colour, linestyles=dashes, linewidths=2
            )
            entries[label] = ax.plot([], [], dashes, color=colour, linewidth=2, label=label)[0]
    if entries:
        plot_style.legend(ax, entries, loc="lower left")
    plot_style.name_axes(
        ax,
        f"The coefficient of {term}, with U included",
        "Strength: the coefficient of U for one standard deviation",
        f"Correlation of U with {term}",
    )
    return ax


def study_panels(results: Table) -> Figure:
    """The mean estimate over its least-false value: a panel for each pattern and sample size."""
    from matplotlib.figure import Figure

    def distinct(column: str) -> list[Any]:
        return list(dict.fromkeys(results[column].tolist()))

    sizes, patterns, laws = map(distinct, ("n", "pattern", "law"))
    pairs = zip(results["variance"], results["prevalence"], strict=True)
    settings = np.array([f"{variance:g}\n{prevalence:.0%}" for variance, prevalence in pairs])
    ticks = list(dict.fromkeys(settings.tolist()))
    figure = Figure(figsize=(9, 1 + 2.3 * len(sizes)), layout="constrained")
    grid = figure.subplots(len(sizes), len(patterns), sharex=True, sharey="row", squeeze=False)
    for (row, column), ax in np.ndenumerate(grid):
        panel = (results["n"] == sizes[row]) & (results["pattern"] == patterns[column])
        plot_style.axes(ax).axhline(1, **plot_style.GUIDE)
        for index, law in enumerate(laws):
            at = panel & (results["law"] == law) & (results["term"] == results["term"][-1])
            x = np.array([ticks.index(s) for s in settings[at]]) + 0.17 * (
                index - (len(laws) - 1) / 2
            )
            look: dict[str, Any] = {
                "color": plot_style.COLOURS[index],
                "markersize": 4,
                "linewidth": 1,
            }
            bars = 2 * results["ratio_mc_error"][at]
            ax.errorbar(x, results["ratio"][at], bars, fmt="osD^"[index], label=law, **look)
            closed = results["probit"][at] / results["least_false"][at]
            ax.plot(x, closed, "_", color="black", markersize=7, label="closed form")
        ax.set_title(f"Correlations {patterns[column]}, n = {sizes[row]:,}", fontsize=9)
        ax.set_xticks(range(len(ticks)), ticks)
        ax.tick_params(labelsize=8)
    handles = {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel("Variance of the covariates, and prevalence", fontsize=10)
    figure.supylabel("Mean estimate / least-false value (± 2 Monte Carlo errors)", fontsize=10)
    return figure
