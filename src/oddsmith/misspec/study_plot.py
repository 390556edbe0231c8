"""The plot of the simulation study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.results import plot_style
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def study_panels(results: Table) -> Figure:
    """The mean estimate over its least-false value: a panel for each pattern and sample size."""
    from matplotlib.figure import Figure

    def distinct(column: str) -> list[Any]:
        return list(dict.fromkeys(results[column].tolist()))

    sizes, patterns, distributions = map(distinct, ("n", "pattern", "law"))
    pairs = zip(results["variance"], results["prevalence"], strict=True)
    settings = np.array([f"{variance:g}\n{prevalence:.0%}" for variance, prevalence in pairs])
    ticks = list(dict.fromkeys(settings.tolist()))
    figure = Figure(figsize=(9, 1 + 2.3 * len(sizes)), layout="constrained")
    grid = figure.subplots(len(sizes), len(patterns), sharex=True, sharey="row", squeeze=False)
    for (row, column), ax in np.ndenumerate(grid):
        panel = (results["n"] == sizes[row]) & (results["pattern"] == patterns[column])
        plot_style.axes(ax).axhline(1, **plot_style.GUIDE)
        for index, name in enumerate(distributions):
            at = panel & (results["law"] == name) & (results["term"] == results["term"][-1])
            dodge = 0.17 * (index - (len(distributions) - 1) / 2)
            x = np.array([ticks.index(setting) for setting in settings[at]]) + dodge
            look: dict[str, Any] = {"color": plot_style.COLOURS[index], "ms": 4, "lw": 1}
            bars = 2 * results["ratio_mc_error"][at]
            ax.errorbar(x, results["ratio"][at], bars, fmt="osD^"[index], label=name, **look)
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
