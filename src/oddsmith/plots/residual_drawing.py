"""Drawing residuals and influence, at a cost that hardly grows with the rows."""

from __future__ import annotations

from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.results import plot_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More points than this hide one another, and are counted in cells instead.
MOST_POINTS = 3000
_CELLS = 150, 100
_LABELLED = 3
# A step to the right and up, and the alignment of a label there.
_SIDES = (
    (1, 0, "left", "center"),
    (0, 1, "center", "bottom"),
    (0, -1, "center", "top"),
    (-1, 0, "right", "center"),
)


def scatter(x: Floats, y: Floats, trend: tuple[Floats, Floats] | None, ax: Axes) -> None:
    """Residuals, and the line through their means."""
    _points(ax, x, y)
    ax.axhline(0, **plot_style.GUIDE)
    if np.ptp(x) <= 1e-9 * abs(x[0]):
        ax.set_xlim(x[0] - (abs(x[0]) or 1), x[0] + (abs(x[0]) or 1))
    if trend is not None:
        ax.plot(*trend, ".-", color=plot_style.RED, linewidth=1.5, zorder=3)


def quantiles(normal: Floats, ordered: Floats, low: Floats, high: Floats, ax: Axes) -> None:
    """Ordered residuals against normal quantiles, in the band that they should keep to."""
    ax.fill_between(normal, low, high, color="0.9", linewidth=0)
    ax.plot(normal[[0, -1]], normal[[0, -1]], **plot_style.GUIDE)
    size = 5 if len(normal) < 100 else 3
    ax.plot(
        normal, ordered, "o", color=plot_style.BLUE, markersize=size, markeredgewidth=0, alpha=0.8
    )


def influence(leverage: Floats, residual: Floats, cook: Floats, rows: Integers, ax: Axes) -> None:
    """Each row as a bubble whose area is its Cook's distance. The largest have their numbers."""
    shown = np.arange(len(cook))
    if len(cook) > MOST_POINTS:
        _points(ax, leverage, residual)
        shown = np.argpartition(cook, -_LABELLED)[-_LABELLED:]
    shown = shown[np.argsort(-cook[shown], kind="stable")]
    sizes = 8 + 260 * cook[shown] / (cook.max() or 1)
    colours = np.where(np.arange(len(shown)) < _LABELLED, plot_style.RED, plot_style.BLUE).tolist()
    ax.scatter(leverage[shown], residual[shown], sizes, colours, alpha=0.55, linewidths=0)
    ax.axhline(0, **plot_style.GUIDE)
    ax.margins(x=0.12, y=0.1)
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=6)
    # The numbers go to different sides, away from one another, in case their rows are close.
    centres = np.column_stack([leverage[shown[:_LABELLED]], residual[shown[:_LABELLED]]])
    outward = (centres - centres.mean(axis=0)) / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    sides = max(
        permutations(_SIDES, len(centres)),
        key=lambda chosen: float(np.sum(outward * [side[:2] for side in chosen])),
    )
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8}
    style["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.8}
    for row, size, (right, up, ha, va) in zip(shown, sizes, sides, strict=False):
        gap, place = 2 + size**0.5 / 2, (leverage[row], residual[row])
        ax.annotate(str(rows[row]), place, (right * gap, up * gap), ha=ha, va=va, **style)


def _points(ax: Axes, x: Floats, y: Floats) -> None:
    if len(x) <= MOST_POINTS:
        size, alpha = (22, 0.7) if len(x) < 200 else (9, 0.4)
        ax.scatter(x, y, size, color=plot_style.BLUE, alpha=alpha, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    cells, extent = np.zeros(len(x), np.intp), []
    for values, count in zip((x, y), _CELLS, strict=True):
        low, span = float(values.min()), float(np.ptp(values))
        if span <= 1e-9 * abs(low):
            low, span = low - (abs(low) or 1) / 2, abs(low) or 1
        cells = cells * count + ((values - low) * (count * (1 - 1e-9) / span)).astype(np.intp)
        extent += [low, low + span]
    counts = np.bincount(cells, minlength=_CELLS[0] * _CELLS[1]).reshape(_CELLS).T
    # On a log scale that starts well short of white, a single outlier still shows.
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        LinearSegmentedColormap.from_list("rows", ["#8FBFDD", plot_style.BLUE, "#04263B"]),
        LogNorm(1, max(counts.max(), 10)),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(extent[0], extent[1], extent[2], extent[3]),
    )
    del image.sticky_edges.x[:], image.sticky_edges.y[:]
    ax.autoscale()
