"""Many rows reduced to what a plot can show: means of groups, and some order statistics."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, sums_by
from oddsmith.diagnostics.residuals import Residuals

# Any cut points give valid groups, so they are estimated from about this many rows.
_CUTTING_ROWS = 50_000
# Order statistics that are kept from each tail, and from between.
_IN_TAIL, _BETWEEN = 150, 500
_MOST_OBSERVATIONS = 2_000_000


def groups_along(x: Floats, weights: Floats, count: int) -> Integers:
    """Each row's group, of up to `count` of similar weight. Few distinct values get one each."""
    every = slice(None, None, len(x) // _CUTTING_ROWS + 1)
    cuts = np.unique(x[every])
    if len(cuts) > count:
        shares = np.arange(1, count) / count
        cuts = np.quantile(x[every], shares, weights=weights[every], method="inverted_cdf")
    return cuts.searchsorted(x)


def group_means(groups: Integers, weights: Floats, *columns: Floats) -> list[Floats]:
    """The weight of each group that has any, then each column's weighted means."""
    size = sums_by(groups, weights)
    used = size > 0
    return [size[used], *(np.bincount(groups, weights * c)[used] / size[used] for c in columns)]


def adjusted(
    observed: Floats, fitted: Floats, target: Floats, means: tuple[float, float]
) -> Floats:
    """Responses that stand to `target` as they stood to `fitted`: in odds, ratio or difference."""
    if means == (0, 1):
        events = observed * (1 - fitted) * target
        result = events / (events + (1 - observed) * fitted * (1 - target))
    else:
        result = observed * target / fitted if means[0] == 0 else observed + target - fitted
    return np.where(observed == fitted, target, result)


def normal_order(residuals: Floats, level: float) -> tuple[Floats, Floats, Floats, Floats]:
    """For some ranks: the normal quantile, the residual, and the limits of a normal sample's."""
    from scipy.special import betaincinv, ndtr, ndtri

    n = len(residuals)
    ranks = np.arange(n)
    if n > 2 * _IN_TAIL + _BETWEEN:
        edge = ndtri(_IN_TAIL / n)
        between = (n * ndtr(np.linspace(edge, -edge, _BETWEEN))).astype(np.intp)
        ranks = np.unique(np.concatenate([ranks[:_IN_TAIL], between, ranks[-_IN_TAIL:]]))
    low, high = (
        ndtri(betaincinv(ranks + 1, n - ranks, tail)) for tail in ((1 - level) / 2, (1 + level) / 2)
    )
    return ndtri((ranks + 0.5) / n), np.sort(residuals)[ranks], low, high


class Observations(Residuals):
    """Residuals with a row repeated by its frequency, or in proportion if that makes too many."""

    @cached_property
    def rows(self) -> Integers | slice:
        """Each observation's position among the rows used."""
        if self.training.frequency is None:
            return slice(None)
        totals = self.training.frequency.cumsum()
        count = int(min(totals[-1], max(_MOST_OBSERVATIONS, len(totals))))
        return totals.searchsorted((np.arange(count) + 0.5) * (totals[-1] / count))

    def _by_row(self, values: Floats) -> Floats:
        return super()._by_row(values)[self.rows]
