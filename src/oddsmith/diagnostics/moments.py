"""Tests that the counts have the spread and the zeros that their family implies.

Each sums, over the rows, a quantity t of mean zero. Its mean, variance and skewness are worked
out exactly at the fitted means, and adjusted for the coefficients having been estimated, so the
tests need many rows but not large counts. Below, r is the Pearson residual.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.diagnostics.fitted_rows import FittedRows, NotApplicableError, Test
from oddsmith.errors import Advice
from oddsmith.families import Binomial, NegativeBinomial


class Shape(NamedTuple):
    """r has skewness `skew` and excess kurtosis skew² + 2 `bow`."""

    skew: Floats
    bow: Floats


class _Quantity(NamedTuple):
    """t for each row, and the expectations of the products that the names spell."""

    t: Floats
    tr: Floats
    tt: Floats
    trr: Floats
    ttr: Floats
    ttt: Floats


class _Sum(NamedTuple):
    excess: float  # over its expectation
    variance: float
    skewness: float

    @property
    def z(self) -> float:
        return self.excess / math.sqrt(self.variance)


def shape_of(fitted: FittedRows) -> Shape:
    """All three families have a variance of the form μ + aμ², which fixes every moment."""
    family, mu = fitted.problem.family, fitted.mu
    a = -1.0 if isinstance(family, Binomial) else 0.0
    if isinstance(family, NegativeBinomial):
        a = 1 / family.theta
    # By way of the working weight, which keeps its digits where μ rounds to 1.
    slope = fitted.problem.link.derivative(fitted.eta)
    skew = (1 + 2 * a * mu) * np.sqrt(fitted.working) / (slope * fitted.weights)
    return Shape(np.clip(np.nan_to_num(skew), -1e30, 1e30), a / fitted.weights)


def counts_are_large(fitted: FittedRows) -> bool:
    """Cochran's rule: no expected count under 1, and at most a fifth of them under 5."""
    expected, frequency = [fitted.weights * fitted.mu], fitted.frequency
    if isinstance(fitted.problem.family, Binomial):
        expected.append(fitted.weights - expected[0])
    return meets_cochran(np.array(expected), frequency)


def meets_cochran(expected: Floats, frequency: Floats | None = None) -> bool:
    """`counts_are_large` for a table with one column for each row or group."""
    small = np.average((expected < 5 - 1e-9).mean(axis=0), weights=frequency)
    return bool(expected.min() >= 1 - 1e-9 and small <= 0.2 + 1e-9)


def _squares(fitted: FittedRows, size: Floats | float, with_linear: bool) -> _Quantity:
    """`size` times r² − 1, or times the part q of that which is uncorrelated with r."""
    (skew, bow), r = shape_of(fitted), fitted.pearson
    qq = 2 * (1 + bow)
    qqq = qq * (2 * skew**2 + 4 + 8 * bow)
    linear = skew if with_linear else np.zeros(1)
    return _Quantity(
        size * (r * r - 1 - (skew - linear) * r),
        size * linear * np.ones_like(r),
        size**2 * (qq + linear**2),
        size * (qq + linear * skew),
        size**2 * (2 * qq * (skew + linear) + linear**2 * skew),
        size**2 * size * (qqq + linear * (qq * (6 * skew + 3 * linear) + linear**2 * skew)),
    )


def _summed(fitted: FittedRows, quantity: _Quantity, what: str) -> _Sum:
    """Take out the part of t that the fit forces to sum to zero, and add up the rest."""
    (t, tr, tt, trr, ttr, ttt), (skew, bow), h = quantity, shape_of(fitted), fitted.leverage
    forced = fitted.projection(tr) if tr.any() else tr
    left, tq = tr - forced, trr - skew * tr
    bend = np.nan_to_num(fitted.problem.link.bend(fitted.eta) * h / np.sqrt(fitted.working))
    # To second order the fit also shrinks each squared residual by its leverage.
    mean = -0.5 * fitted.total(h * tq + left * bend)
    shrinkage = np.where(bow > -1, h * tq**2 / (2 * (1 + bow)), 0.0)
    variance = fitted.total(tt - tr**2 + left**2 - shrinkage)
    if not variance > 1e-12 * fitted.total(tt):
        raise NotApplicableError(f"{what} has nothing to test: the fit determines its statistic.")
    third = fitted.total(ttt - forced * (3 * ttr - forced * (3 * trr - forced * skew)))
    excess = fitted.total(t - forced * fitted.pearson) - mean
    return _Sum(excess, variance, third / variance / math.sqrt(variance))


def _upper_tail(z: float, skewness: float) -> float:
    """From the gamma law of the same skewness, where that tail is heavier than the normal's."""
    normal = float(special.ndtr(-z))
    if skewness < 1e-4 or z <= 0:
        return normal
    shape = 4 / skewness**2
    return max(normal, float(special.gammaincc(shape, shape + z * math.sqrt(shape))))


def osius_rojek(patterns: FittedRows) -> Test:
    """Pearson's statistic over many patterns, standardised by its own mean and variance."""
    total = _summed(patterns, _squares(patterns, 1.0, True), "The Osius–Rojek test")
    p_value = 2 * _upper_tail(abs(total.z), math.copysign(1, total.z) * total.skewness)
    return Test("Osius-Rojek", total.z, math.nan, p_value, "normal")


def _require_spread(fitted: FittedRows, what: str) -> None:
    fitted.require_counts(what)
    fitted.require_freedom(what)
    if fitted.is_binary:
        raise NotApplicableError(
            f"{what} needs groups of several trials. The mean of a 0/1 response fixes its whole "
            "distribution, so use goodness_of_fit."
        )


def overdispersion(fitted: FittedRows) -> Test:
    """Pearson's χ² where counts are large, and otherwise Dean's or Tarone's score test."""
    what, family = "The overdispersion test", fitted.problem.family
    _require_spread(fitted, what)
    if family.extra_parameters:
        raise NotApplicableError(
            f"{what} cannot follow an estimate of theta, which has absorbed the overdispersion. "
            "Run it on the Poisson fit."
        )
    df, pearson = fitted.df_resid, fitted.total(np.square(fitted.pearson))
    if counts_are_large(fitted) and not isinstance(family, NegativeBinomial):
        return Test.by_chi_squared("overdispersion", pearson, df)._replace(estimate=pearson / df)
    # The weights that are best against a random effect for each row.
    size = fitted.weights
    if not isinstance(family, Binomial):
        size = size * fitted.mu**2 / np.maximum(family.variance(fitted.mu), 1e-300)
    total = _summed(fitted, _squares(fitted, size / size.max(), False), what)
    p_value = _upper_tail(total.z, total.skewness)
    return Test("overdispersion", total.z, math.nan, p_value, "score", pearson / df)


def excess_zeros(fitted: FittedRows) -> tuple[Test, float, float]:
    """The number of zeros against the number expected; and those two numbers."""
    what, problem = "The test for excess zeros", fitted.problem
    _require_spread(fitted, what)
    family, weights = problem.family, fitted.weights
    if family.extra_parameters and (weights != 1).any():
        raise NotApplicableError(
            Advice(
                f"{what} cannot follow an estimate of theta made with prior weights. Give repeated "
                "rows as frequency=, and sizes as exposure=.",
                frequency=None,
                exposure=None,
            )
        )
    nothing = family.at(problem.link, np.zeros(len(fitted)), fitted.eta)
    # The saturated model gives a zero for certain, so its deviance is −2 log P(0).
    log_chance = -0.5 * weights * nothing.deviance()
    chance, rest = np.exp(log_chance), -np.expm1(log_chance)
    r = np.where(chance > 0, np.copysign(np.sqrt(weights * nothing.pearson()), nothing.score), 0.0)
    is_zero, tr, tt, gap = fitted.y == 0, chance * r, chance * rest, rest - chance
    quantity = _Quantity(
        np.where(is_zero, rest, -chance), tr, tt, chance * (r * r - 1), gap * tr, gap * tt
    )
    observed, expected = fitted.total(is_zero * 1.0), fitted.total(chance)
    if expected < 1e-3:
        z, p_value = math.nan, float(special.pdtrc(observed - 1, expected)) if observed else 1.0
    else:
        total = _summed(fitted, quantity, what)
        if isinstance(family, NegativeBinomial) and family.estimates_theta and family.theta < 1e4:
            total = _net_of_theta(fitted, total, chance, family.theta)
        # Zeros come whole, which matters when few are expected: hence half a zero less.
        whole = 0.5 * total.variance / fitted.total(tt)
        z = total.z
        p_value = _upper_tail(total._replace(excess=total.excess - whole).z, total.skewness)
    test = Test("excess zeros", z, math.nan, p_value, "score", np.divide(observed, expected))
    return test, observed, expected


def _net_of_theta(fitted: FittedRows, total: _Sum, chance: Floats, theta: float) -> _Sum:
    """Allow for θ having been fitted too, which takes up much of any excess."""
    from scipy.interpolate import CubicSpline

    mu = np.maximum(fitted.mu, 1e-6)
    share = mu / (mu + theta)
    covariance = fitted.total(chance * (share - np.log1p(mu / theta)))
    grid = np.linspace(math.log(mu.min()) - 0.1, math.log(mu.max()) + 0.1, 400)
    relative = _theta_information(np.exp(grid), theta) / np.square(1 / (1 + theta / np.exp(grid)))
    information = fitted.total(CubicSpline(grid, relative)(np.log(mu)) * share**2)
    slope = covariance / information
    # The shrinkage of squared residuals now acts on θ, and no longer on the zeros.
    excess = total.excess + 0.5 * slope * fitted.total(fitted.leverage * share) / theta
    variance = total.variance - slope * covariance * (1 - len(fitted.position) / fitted.count)
    return _Sum(excess, max(variance, 0.01 * total.variance), total.skewness)


def _theta_information(mu: Floats, theta: float) -> Floats:
    """E[ψ′(θ) − ψ′(θ + Y)] − μ / (θ (θ + μ)), from the integral for ψ′ and Y's transform."""
    step = 0.25
    t = np.exp(np.arange(-25 - math.log1p(mu.max() + theta), math.log(50 / theta), step))
    lost = -np.expm1(-t)
    untransformed = -np.expm1(-theta * np.log1p(np.outer(mu, lost) / theta))
    return step * untransformed @ (t * t * np.exp(-theta * t) / lost) - mu / (theta * (theta + mu))
