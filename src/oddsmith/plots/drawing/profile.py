"""The profile log-likelihood, with what each of the three tests measures on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.results import plot_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith.inference.profile_curve import ProfileCurve


def profile(curve: ProfileCurve, labels: Mapping[str, str], ax: Axes) -> None:
    """`labels` has words for the "interval", and for each of "lr", "wald" and "score" to draw."""
    x, null, at_null = curve.values, curve.null, curve.at_null
    depth = np.fmax(-1.4 * at_null, -2 * curve.cutoff)
    ax.plot(x, curve.loglik, color=plot_style.INK, linewidth=2, zorder=3)
    ax.axhline(0, **plot_style.GUIDE)
    ax.axvline(null, **plot_style.GUIDE)
    ends = np.clip(curve.limits, x[0], x[-1])
    marks = {"interval": ax.plot(ends, [curve.cutoff] * 2, color="0.6", linewidth=3)[0]}
    if "lr" in labels:
        marks["lr"] = _measure(ax, [null, null], [0, at_null], plot_style.RED)
    if "wald" in labels:
        ax.plot(x, curve.wald, "--", color=plot_style.BLUE, linewidth=1.2)
        marks["wald"] = _measure(ax, [curve.estimate, null], [0, 0], plot_style.BLUE)
    if "score" in labels:
        reach = min(0.13 * (x[-1] - x[0]), 0.3 * depth / (abs(curve.slope) or 1e-300))
        steps = np.array([-reach, reach])
        tangent = null + steps, at_null + curve.slope * steps
        marks["score"] = ax.plot(*tangent, color=plot_style.GREEN, linewidth=2.5, zorder=4)[0]
    # The legend has a strip of its own above the peak.
    strip = min((0.2 * len(labels) + 0.25) * ax.figure.dpi / ax.bbox.height, 0.5)
    ax.set(xlim=(x[0], x[-1]), ylim=(-1.04 * depth, 1.04 * depth * strip / (1 - strip)))
    ax.set_yticks([tick for tick in ax.get_yticks() if -1.04 * depth <= tick <= 0])
    plot_style.legend(
        ax, {words: marks[name] for name, words in labels.items()}, loc="upper center"
    )


def _measure(ax: Axes, x: list[float], y: list[float], colour: str) -> Any:
    return ax.plot(x, y, "o-", color=colour, linewidth=2.5, markersize=4, zorder=5)[0]
