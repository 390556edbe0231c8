"""The cubic regression spline of `s(x)`: its knots, its columns and its penalty.

A natural cubic spline is given by its values at the knots, and is a straight line beyond the end
knots. The columns are the Demmler–Reinsch basis of such splines: first the straight line, then
ever more wiggly curves. They are nearly orthonormal over the data, and the integral of the squared
second derivative is a weighted sum of the squares of their coefficients.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.execution.threads import thread_map
from oddsmith.formula.statistics import WeightedValues, rounded_outward

# With more distinct values than this, quantiles are of the rows, which need not be in memory.
_MOST_DISTINCT = 1_000_000
# The columns are orthonormal over so many quantiles for each knot.
_POINTS_PER_KNOT = 20
# How many powers of x are held at once, so that they stay in the cache.
_CHUNK_VALUES = 3 << 16


class NaturalSplines:
    """Natural cubic splines with the same `knots`. Each row of `values` has one's values there."""

    def __init__(self, knots: Floats | list[float], values: Floats | list[list[float]]) -> None:
        self.knots, self.values = np.asarray(knots, float), np.asarray(values, float)
        self.widths = np.diff(self.knots)

    @cached_property
    def _coefficients(self) -> Floats:
        """What multiplies each of the `_powers`."""
        widths = self.widths / self.widths.sum()
        curvature = np.linalg.solve(*_continuity(widths)) @ self.values.T
        curvature = np.pad(curvature.T, ((0, 0), (1, 1)))
        left, right = curvature[:, :-1] * widths**2, curvature[:, 1:] * widths**2
        rise = np.diff(self.values)
        linear, square, cube = rise - left / 3 - right / 6, left / 2, (right - left) / 6
        last_slope = (rise + left / 6 + right / 3)[:, -1:]
        return np.hstack([linear, square, cube, linear[:, :1], last_slope, self.values[:, :1]])

    def _powers(self, x: Floats) -> Floats:
        """The share of each interval that is below x, its square and cube, the two tails, and 1."""
        powers = np.empty((3 * len(self.widths) + 3, len(x)))
        share, square, cube = powers[:-3].reshape(3, len(self.widths), len(x))
        np.subtract(x, self.knots[:-1, None], out=share)
        share *= 1 / self.widths[:, None]
        powers[-3:] = np.minimum(share[0], 0), np.maximum(share[-1] - 1, 0), np.ones(len(x))
        np.clip(share, 0, 1, out=share)
        np.multiply(np.square(share, out=square), share, out=cube)
        return powers

    def at(self, x: Floats) -> Floats:
        """A row of values for each spline."""
        result, coefficients = np.empty((len(self.values), len(x))), self._coefficients

        def fill(rows: slice) -> None:
            np.matmul(coefficients, self._powers(x[rows]), out=result[:, rows])

        run = max(256, _CHUNK_VALUES // (3 * len(self.knots)))
        list(thread_map(fill, [slice(start, start + run) for start in range(0, len(x), run)]))
        return result

    def sums(self, x: Floats, counts: Floats | None) -> Floats:
        """Each spline's sum over the values `x`, each repeated `counts` times."""
        if counts is None:
            x, counts = np.sort(x), np.ones(len(x))
        else:
            x, counts = x[order := np.argsort(x)], counts[order]
        # In order, the values of each interval are together, and those above it have a share of 1.
        ends, powers = x.searchsorted(self.knots), np.zeros((3, len(self.widths)))
        for piece, (start, stop) in enumerate(pairwise(ends)):
            share = (x[start:stop] - self.knots[piece]) / self.widths[piece]
            first = counts[start:stop] * share
            powers[:, piece] = first.sum(), (second := first * share).sum(), (second * share).sum()
            powers[:, :piece] += counts[start:stop].sum()
        below, above = slice(ends[0]), slice(ends[-1], None)
        tails = [
            (counts[rows] * (x[rows] - self.knots[end])).sum() / self.widths[end]
            for rows, end in ((below, 0), (above, -1))
        ]
        powers += counts[above].sum()
        return self._coefficients @ np.append(powers, [*tails, counts.sum()])

    def slopes(self, x: Floats) -> Floats:
        """A row of first derivatives for each spline."""
        piece = self.knots[1:-1].searchsorted(x)
        share = np.clip((x - self.knots[piece]) / self.widths[piece], 0, 1)
        linear, square, cube = (
            part.take(piece, axis=1) for part in np.hsplit(self._coefficients[:, :-3], 3)
        )
        return (linear + share * (2 * square + 3 * share * cube)) / self.widths[piece]

    def slope_bounds(self, parts: int = 16) -> Floats:
        """For each spline, numbers between whose least and greatest all its slopes lie.

        They are the Bernstein coefficients of the quadratic slope, on `parts` of each interval.
        """
        places = np.arange(2 * parts * len(self.widths) + 1) / (2 * parts)
        slopes = self.slopes(np.interp(places, np.arange(len(self.knots)), self.knots))
        slopes[:, 1::2] = 2 * slopes[:, 1::2] - (slopes[:, :-1:2] + slopes[:, 2::2]) / 2
        return slopes


def _continuity(widths: Floats) -> tuple[Floats, Floats]:
    """B and D in Bδ = Dv, which ties the second derivatives δ at the inner knots to the values v.

    The integral of the squared second derivative is δᵀBδ.
    """
    beside = np.diag(widths[1:-1] / 6, 1)
    slopes = np.diff(np.eye(len(widths) + 1), axis=0) / widths[:, None]
    return np.diag((widths[:-1] + widths[1:]) / 3) + beside + beside.T, np.diff(slopes, axis=0)


class Quantiles:
    """The quantiles of a sample's distinct values, which neither ties nor grouping can move."""

    def __init__(self, sample: WeightedValues) -> None:
        self.sample, self.distinct = sample, sample.distinct(_MOST_DISTINCT + 1)

    def at(self, probs: Floats) -> Floats:
        if (count := len(self.distinct)) > _MOST_DISTINCT:
            return np.array(self.sample.quantiles(probs))
        places = probs * (count - 1)
        below = np.minimum(places.astype(np.intp), count - 2)
        low, high = self.distinct[below], self.distinct[below + 1]
        return low + (places - below) * (high - low)

    def knots(self, count: int) -> Floats:
        """Evenly spaced quantiles, with the ends rounded outward so that they are no row's value.

        They are rounded in interquartile ranges from the median, so the unit of x does not matter.
        """
        found = self.at(np.append([0.25, 0.5, 0.75], np.linspace(0, 1, count)))
        knots, centre = np.unique(found[3:]), found[1]
        unit = found[2] - found[0] or knots[-2] - knots[1] or 1.0
        ends = (knots[[0, -1]] - centre) / unit
        knots[[0, -1]] = centre + unit * np.array(rounded_outward(*ends))
        return knots


def smooth_basis(quantiles: Quantiles, knots: Floats) -> dict[str, list[float]]:
    """The `knots`, each column's `values` there, and the `penalty` on its squared coefficient.

    The columns sum to zero over the sample. The penalty is 0 for the first and 1 for the second.
    """
    count, widths = len(knots), np.diff(knots) / (knots[-1] - knots[0])
    # Each curve integrates twice a second derivative whose penalty is 1.
    band = _continuity(widths)[0]
    slopes = np.cumsum(np.pad(np.linalg.cholesky(band).T, ((0, 0), (1, 0))), axis=1)
    curves = np.cumsum(np.pad(slopes * widths, ((0, 0), (1, 0))), axis=1)
    lines = np.array([np.ones(count), np.append(0, np.cumsum(widths))])
    size = _POINTS_PER_KNOT * count
    points = np.append(quantiles.at((np.arange(size) + 0.5) / size), knots)
    line_axes, triangle = np.linalg.qr(NaturalSplines(knots, lines).at(points).T)
    lines = np.linalg.solve(triangle.T, lines)
    curves -= NaturalSplines(knots, curves).at(points) @ line_axes @ lines
    rotation, sizes, _ = np.linalg.svd(NaturalSplines(knots, curves).at(points), False)
    values = np.vstack([lines[1], rotation.T @ curves / sizes[:, None]]) * np.sqrt(len(points))
    values *= np.where(values[:, -1:] < 0, -1, 1)
    splines, sample = NaturalSplines(knots, values), quantiles.sample
    values = values - sample.total_of(splines.sums)[:, None] / sample.size
    penalty = np.append(0.0, np.square(sizes[0] / sizes))
    return {"knots": knots.tolist(), "values": values.tolist(), "penalty": penalty.tolist()}
