"""The mathematics of `poly`, `bs`, `ns` and `cut`, as R defines them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers


@dataclass(frozen=True)
class Sample:
    """The values that a transform learns from, each repeated `counts` times."""

    values: Floats
    counts: Floats | None = None
    # Whether the counts are amounts of exposure, whose unit must make no difference.
    is_continuous: bool = False

    @cached_property
    def size(self) -> float:
        return len(self.values) if self.counts is None else float(self.counts.sum())

    def total(self, term: Callable[[Floats], Floats]) -> Any:
        """The sum of a function of the values, or of each row that it gives."""
        terms = term(self.values)
        return terms.sum(axis=-1) if self.counts is None else terms @ self.counts

    def mean(self) -> float:
        return float(self.total(lambda x: x) / self.size)

    def spread(self, centre: float) -> float:
        """The standard deviation about `centre`."""
        return float(np.sqrt(self.total(lambda x: np.square(x - centre)) / max(self.size - 1, 1)))

    def variance(self, lost: int) -> float:
        """The sum of squares about the mean, over the size less the degrees of freedom `lost`."""
        centre = self.mean()
        return float(self.total(lambda x: np.square(x - centre)) / max(self.size - lost, 1))

    def range(self) -> list[float]:
        return [float(self.values.min(initial=np.inf)), float(self.values.max(initial=-np.inf))]

    def within(self, low: float, high: float) -> "Sample":
        inside = (self.values >= low) & (self.values <= high)
        counts = None if self.counts is None else self.counts[inside]
        return Sample(self.values[inside], counts, self.is_continuous)

    def distinct(self, most: int) -> Floats:
        """The distinct values, or so many of them."""
        found = np.unique(self.values[:1000])
        return (found if len(found) >= most else np.unique(self.values))[:most]

    def ranked(self, ranks: Floats) -> Floats:
        """The values at these positions, from 0, when all are written out in order."""
        if self.counts is None:
            return np.sort(self.values)[ranks.astype(np.intp)]
        order = np.argsort(self.values)
        return self.values[order[np.cumsum(self.counts[order]).searchsorted(ranks, "right")]]

    def quantiles(self, shares: Floats) -> list[float]:
        """R's default quantiles, or for exposures the inverse of their distribution function."""
        if self.is_continuous:
            # A share that falls between two values, but for rounding, gets their mean.
            ranks = np.minimum(np.add.outer([-1e-9, 1e-9], shares), 1 - 1e-9) * self.size
            return self.ranked(np.maximum(ranks, 0)).mean(axis=0).tolist()
        position = shares * (self.size - 1)
        # A quantile that falls on a value must be that value, however its share was rounded.
        nearest = np.rint(position)
        position = np.where(np.abs(position - nearest) <= 1e-14 * nearest, nearest, position)
        ranks = np.array([np.floor(position), np.ceil(position)])
        low, high = self.ranked(ranks)
        return (low + (position - ranks[0]) * (high - low)).tolist()

    def polynomials(self, degree: int) -> dict[str, list[float]]:
        """The three-term recurrence of the polynomials that are orthonormal over the sample."""
        centre = self.mean()
        shifts = [float(self.total(lambda x: x - centre) / self.size)]
        norms = [float(np.sqrt(self.size))]

        def moments(x: Floats) -> Floats:
            squares = np.square(polynomials(x, [centre], shifts, [*norms, 1.0])[-1])
            return np.array([squares, squares * (x - centre)])

        for _ in range(degree):
            square, moment = self.total(moments)
            norms.append(float(np.sqrt(square)))
            shifts.append(float(moment / square))
        del shifts[-1]
        return {"centre": [centre], "shifts": shifts, "norms": norms}


def polynomials(x: Floats, centre: list[float], shifts: list[float], norms: list[float]) -> Floats:
    """The orthonormal polynomials of degree 1 and up, one to a row."""
    x = x - centre[0]
    result = np.empty((len(shifts), len(x)))
    previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for row, shift, (before, after) in zip(result, shifts, pairwise(norms), strict=True):
        row[:] = ((x - shift) * current - before * previous) / after
        previous, current = current, row
    return result


def polynomial_slopes(
    x: Floats, centre: list[float], shifts: list[float], norms: list[float]
) -> Floats:
    """The derivatives of `polynomials`, by differentiating their recurrence."""
    lower = [1 / norms[0], *polynomials(x, centre, shifts, norms)]
    slopes = [np.zeros_like(x)] * 2
    for value, shift, (before, after) in zip(lower, shifts, pairwise(norms), strict=False):
        slopes.append((value + (x - centre[0] - shift) * slopes[-1] - before * slopes[-2]) / after)
    return np.array(slopes[2:])


def b_splines(
    x: Floats, knots: list[float], boundary: list[float], degree: int, intercept: bool, nu: int = 0
) -> Floats:
    """B-splines, which continue as polynomials beyond the boundary, or their `nu`th derivative."""
    mix = np.eye(len(knots) + degree + 1)[:, int(not intercept) :]
    return _piecewise(x, _padded(knots, boundary, degree), mix, degree, nu, linear_ends=False)


def natural_splines(
    x: Floats, knots: list[float], boundary: list[float], intercept: bool, nu: int = 0
) -> Floats:
    """Cubic splines with no curvature at the boundary, which continue as straight lines."""
    from scipy.interpolate import BSpline

    padded = _padded(knots, boundary, 3)
    mix = np.eye(len(knots) + 4)[:, int(not intercept) :]
    curvature = BSpline(padded, mix, 3)(boundary, nu=2)
    straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return _piecewise(x, padded, mix @ straight, 3, nu, linear_ends=True)


def _padded(knots: list[float], boundary: list[float], degree: int) -> Floats:
    return np.sort(np.concatenate([np.repeat(boundary, degree + 1), knots]))


def _piecewise(
    x: Floats, knots: Floats, mix: Floats, degree: int, nu: int, linear_ends: bool
) -> Floats:
    """Combinations of B-splines, through their Taylor series on each interval between knots."""
    from scipy.interpolate import BSpline
    from scipy.special import factorial

    spline, starts = BSpline(knots, mix, degree), np.unique(knots)[:-1]
    orders = np.arange(degree + 1)
    # Pieces: below the boundary, each interval, and the upper boundary on.
    origins = np.concatenate([starts[:1], starts, knots[-1:]])
    taylor = np.array([spline(origins, nu=order).T / factorial(order) for order in orders])
    if linear_ends:
        taylor[2:, :, [0, -1]] = 0
    taylor = np.polynomial.polynomial.polyder(taylor, nu) if nu else taylor
    piece = origins[1:].searchsorted(x, side="right")
    distance = x - origins.take(piece)
    result = taylor[-1].take(piece, axis=1)
    for row, series in zip(result, taylor[-2::-1].swapaxes(0, 1), strict=True):
        for coefficients in series:
            row *= distance
            row += coefficients.take(piece)
    return result


def equal_breaks(sample: Sample, count: int) -> list[float]:
    """Breaks for `count` equal intervals, with the ends moved out by 0.1% of the range."""
    low, high = sample.range()
    breaks = np.linspace(low, high, count + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return breaks.tolist()


def interval_codes(x: Floats, breaks: list[float], right: bool, closed_end: bool) -> Integers:
    """The interval that holds each value, or -1."""
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    codes[codes == len(breaks) - 1] = -1
    if closed_end:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    return codes


def interval_labels(breaks: list[float], right: bool, closed_end: bool, digits: int) -> list[str]:
    """Labels such as (0,10], with enough digits to tell the breaks apart."""
    ends = [f"{value:.{digits}g}".replace("inf", "Inf") for value in breaks]
    if len(set(ends)) < len(ends):
        return interval_labels(breaks, right, closed_end, digits + 1)
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed_end and right:
        labels[0] = "[" + labels[0][1:]
    elif closed_end:
        labels[-1] = labels[-1][:-1] + "]"
    return labels
