"""The mosaic plot of a contingency table."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.contingency.table import ContingencyTable
from oddsmith.errors import OddsmithError, choose
from oddsmith.results import plot_style, text
from oddsmith.results.plot import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Orange for too few and blue for too many, which the colour-blind can tell apart.
_SHADES = (plot_style.RED, "#F3C3A0", "#E8E8E8", "#A6CEE6", plot_style.BLUE)
# The residuals that are on the scale of a standard normal.
_LEGENDS = {kind: f"{kind.capitalize()} residual" for kind in ("adjusted", "pearson", "deviance")}
_BREAKS = (-4, -2, 2, 4)
_SIDES = ("top", "left", "bottom", "right")
_FONT = 8.5
_LONGEST_LABEL = 24


class MosaicPlot(Plot):
    """A plot with labels on every side, so that its title must be placed clear of them."""

    def on(self, ax: Axes | None) -> Axes:
        ax = plot_style.axes(ax, (8, self.height))
        self.draw(ax)
        ax.set_title(plot_style.short(self.title, 80), size=10, pad=10, **plot_style.literal())
        return ax


def mosaic(
    table: ContingencyTable,
    residuals_of: Callable[[str], Floats],
    title: str,
    order: Sequence[str] = (),
    residuals: str = "adjusted",
) -> Plot:
    """A tile for each cell, of area in proportion to its count. A ring marks a count of zero."""
    legend = choose("kind of residual", residuals, _LEGENDS)
    if table.values.size > limits.MOSAIC_TILES:
        raise OddsmithError(
            f"A mosaic of {table.values.size:,} cells cannot be read, and the limit is "
            f"{limits.MOSAIC_TILES:,}. Plot a model of fewer variables or levels."
        )
    first = [order] if isinstance(order, str) else order
    axes = list(dict.fromkeys(map(table.index, [*first, *table.names])))
    table, shades = table.arranged([table.names[k] for k in axes]), residuals_of(residuals)
    draw = partial(_draw, table, shades.transpose(axes), legend)
    return MosaicPlot(draw, title, "", "", height=5.5, is_wide=True)


def _draw(table: ContingencyTable, residuals: Floats, legend: str, ax: Axes) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import BoundaryNorm, ListedColormap

    counts = table.values
    boxes = _split(np.nan_to_num(counts))
    x, y, width, height = boxes[-1][:, counts > 0]
    corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    shades = ListedColormap(_SHADES)
    tiles = PolyCollection(
        list(corners.transpose(2, 0, 1)),
        array=np.nan_to_num(residuals[counts > 0]),
        cmap=shades,
        norm=BoundaryNorm(_BREAKS, shades.N, extend="both"),
        edgecolors="0.35",
        linewidths=0.5 if counts.size < 500 else 0.2,
    )
    ax.add_collection(tiles)
    x, y, width, height = boxes[-1][:, counts == 0]
    rings = tiles.to_rgba(np.nan_to_num(residuals[counts == 0]))
    size = 14 if counts.size < 500 else 4
    ax.scatter(x + width / 2, y + height / 2, size, rings, edgecolors="0.35", linewidths=0.5)
    ax.set(xlim=(-0.01, 1.01), ylim=(1.01, -0.01), xticks=[], yticks=[], frame_on=False)
    bar = ax.figure.colorbar(
        tiles,
        ax=ax,
        shrink=0.5,
        aspect=14,
        extendrect=True,
        extendfrac="auto",
        pad=0.04 if counts.ndim < 4 else 0.08,
    )
    bar.set_label(legend, size=_FONT)
    bar.ax.tick_params(labelsize=_FONT, length=0)
    depths = dict.fromkeys(_SIDES, 0.0)
    # Where variables share a side, the one that makes the finer split is nearer the tiles.
    for index, (name, names) in reversed(list(enumerate(table.levels.items()))):
        side = _SIDES[index % 4]
        depths[side] += _label(ax, side, depths[side], name, names, boxes[index])


def _split(counts: Floats) -> list[Floats]:
    """The x, y, width and height of each box, after each variable has split those before."""
    box, boxes = np.array([0.0, 0.0, 1.0, 1.0]), []
    for depth, size in enumerate(counts.shape):
        margin = counts.sum(axis=tuple(range(depth + 1, counts.ndim)))
        margin = np.where(margin.any(axis=-1, keepdims=True), margin, 1)
        shares = margin / margin.sum(axis=-1, keepdims=True)
        box = np.repeat(box[..., None], size, axis=-1)
        start, length = box[depth % 2], box[depth % 2 + 2]
        # Gaps take the same share of every box at one depth, so areas stay in proportion.
        gap = min(0.025, 0.15 / size)
        shares *= 1 - gap * (size - 1)
        start += length * (np.cumsum(shares + gap, axis=-1) - shares - gap)
        length *= shares
        boxes.append(box)
    return boxes


def _label(
    ax: Axes, side: str, depth: float, name: str, levels: Sequence[str], boxes: Floats
) -> float:
    """Label the boxes along one side, at an offset of `depth` points. Returns the space used."""
    along = int(side in ("left", "right"))
    edge = 0 if side in ("top", "left") else -1
    touching = boxes[:, *(slice(None) if k % 2 == along else edge for k in range(boxes.ndim - 1))]
    centres = (touching[along] + touching[along + 2] / 2).ravel()
    labels = [plot_style.short(level, _LONGEST_LABEL) for level in levels] * (
        len(centres) // len(levels)
    )
    room = 0.95 * ax.bbox.size[along] * 72 / ax.figure.dpi
    lengths = np.array([0.6 * _FONT * text.width(label) for label in labels])
    lies_along = not along and (lengths + _FONT / 2).sum() < 0.85 * room
    needs = (lengths + _FONT / 2 if lies_along else np.full(len(labels), 1.15 * _FONT)) / room
    shown = np.arange(len(labels))
    if needs.sum() > 1 and len(labels) > len(levels):
        shown = shown[: len(levels)]  # the rest repeat these
    shown = shown[:: math.ceil(needs[shown].sum())]
    axis: Any = (ax.secondary_yaxis if along else ax.secondary_xaxis)(side)  # type: ignore[arg-type]
    axis.spines[side].set(visible=False, position=("outward", depth))
    axis.tick_params(
        length=0, pad=2, labelsize=_FONT, labelrotation=90 * (not along and not lies_along)
    )
    axis.set_ticks(
        _spread(centres[shown], needs[shown]), [labels[k] for k in shown], **plot_style.literal()
    )
    label = axis.set_ylabel if along else axis.set_xlabel
    label(plot_style.short(name, 60), size=_FONT + 0.5, weight="bold", **plot_style.literal())
    return (_FONT if lies_along else lengths.max()) + 2.6 * _FONT


def _spread(centres: Floats, sizes: Floats) -> Floats:
    """The nearest places to the centres at which labels of these sizes do not overlap."""
    from scipy.optimize import isotonic_regression

    packed = np.cumsum(sizes) - sizes / 2
    slack = np.clip(isotonic_regression(centres - packed).x, -sizes[0] / 2, None)
    return packed + np.minimum(slack, 1 - packed[-1])
