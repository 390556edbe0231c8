"""The mathematics of `poly`, `bs`, `ns` and `cut`, as R defines them."""

from itertools import pairwise

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.formula.statistics import WeightedValues


def polynomial_recurrence(sample: WeightedValues, degree: int) -> dict[str, list[float]]:
    """The three-term recurrence of the polynomials that are orthonormal over a sample."""
    centre = sample.mean()
    shifts = [float(sample.total(lambda x: x - centre) / sample.size)]
    norms = [float(np.sqrt(sample.size))]

    def moments(x: Floats) -> Floats:
        squares = np.square(polynomials(x, [centre], shifts, [*norms, 1.0])[-1])
        return np.array([squares, squares * (x - centre)])

    for _ in range(degree):
        square, moment = sample.total(moments)
        norms.append(float(np.sqrt(square)))
        shifts.append(float(moment / square))
    return {"centre": [centre], "shifts": shifts[:-1], "norms": norms}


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
    weights = np.eye(len(knots) + degree + 1)[:, int(not intercept) :]
    return _piecewise(x, _padded(knots, boundary, degree), weights, degree, nu, linear_ends=False)


def natural_splines(
    x: Floats, knots: list[float], boundary: list[float], intercept: bool, nu: int = 0
) -> Floats:
    """Cubic splines with no curvature at the boundary, which continue as straight lines."""
    from scipy.interpolate import BSpline

    padded = _padded(knots, boundary, 3)
    weights = np.eye(len(knots) + 4)[:, int(not intercept) :]
    curvature = BSpline(padded, weights, 3)(boundary, nu=2)
    null_space = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return _piecewise(x, padded, weights @ null_space, 3, nu, linear_ends=True)


def _padded(knots: list[float], boundary: list[float], degree: int) -> Floats:
    return np.sort(np.concatenate([np.repeat(boundary, degree + 1), knots]))


def _piecewise(
    x: Floats, knots: Floats, weights: Floats, degree: int, nu: int, linear_ends: bool
) -> Floats:
    """Linear combinations of B-splines, by their Taylor series between each pair of knots."""
    from scipy.interpolate import BSpline
    from scipy.special import factorial

    spline, starts = BSpline(knots, weights, degree), np.unique(knots)[:-1]
    orders = np.arange(degree + 1)
    # The pieces are: below the lower boundary, each interval, and above the upper boundary.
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


def equal_breaks(sample: WeightedValues, count: int) -> list[float]:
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
