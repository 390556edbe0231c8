"""The null distribution of a sum, over rows of counts, of a summand t with mean zero.

Its mean, variance and skewness are exact at the fitted means, and adjusted for the estimation of
the coefficients, so tests made from it need many rows but not large counts. Below, r is the
Pearson residual.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.diagnostics.fitted_rows import FittedRows
from oddsmith.errors import NotApplicableError


class Summand(NamedTuple):
    """t for each row, and the expectations of the products that the names spell."""

    t: Floats
    tr: Floats
    tt: Floats
    trr: Floats
    ttr: Floats
    ttt: Floats


class Total(NamedTuple):
    """The sum less its expectation, with its variance and skewness."""

    excess: float
    variance: float
    skewness: float

    @property
    def z(self) -> float:
        return self.excess / math.sqrt(self.variance)


def residual_shape(fitted: FittedRows) -> tuple[Floats, Floats]:
    """The skewness of r, and the k for which its excess kurtosis is skewness² + 2k.

    Families of counts have a variance of the form μ + aμ², which fixes every moment.
    """
    a = fitted.family.variance_curvature(fitted.mu) / 2
    # The working weight keeps its precision where μ rounds to 1, and the variance does not.
    slope = fitted.link.derivative(fitted.eta)
    skew = (1 + 2 * a * fitted.mu) * np.sqrt(fitted.working) / (slope * fitted.weights)
    return np.clip(np.nan_to_num(skew), -1e30, 1e30), a / fitted.weights


def squared_residuals(fitted: FittedRows, weight: Floats | float, with_linear: bool) -> Summand:
    """`weight` times r² − 1, or times the part q of that which is uncorrelated with r."""
    (skew, k), r = residual_shape(fitted), fitted.pearson
    qq = 2 * (1 + k)
    qqq = qq * (2 * skew**2 + 4 + 8 * k)
    linear = skew if with_linear else np.zeros(1)
    return Summand(
        weight * (r * r - 1 - (skew - linear) * r),
        weight * linear * np.ones_like(r),
        weight**2 * (qq + linear**2),
        weight * (qq + linear * skew),
        weight**2 * (2 * qq * (skew + linear) + linear**2 * skew),
        weight**2 * weight * (qqq + linear * (qq * (6 * skew + 3 * linear) + linear**2 * skew)),
    )


def total_of(fitted: FittedRows, summand: Summand, what: str) -> Total:
    """Sum t, less its projection on the scores, which the fit forces to sum to zero."""
    (t, tr, tt, trr, ttr, ttt), (skew, k), h = summand, residual_shape(fitted), fitted.leverage
    forced = fitted.projection(tr) if tr.any() else tr
    rest, tq = tr - forced, trr - skew * tr
    link_bias = np.nan_to_num(
        fitted.link.relative_curvature(fitted.eta) * h / np.sqrt(fitted.working)
    )
    # To second order the fit also shrinks each squared residual by its leverage.
    mean = -0.5 * fitted.total(h * tq + rest * link_bias)
    shrinkage = np.where(k > -1, h * tq**2 / (2 * (1 + k)), 0.0)
    variance = fitted.total(tt - tr**2 + rest**2 - shrinkage)
    if not variance > 1e-12 * fitted.total(tt):
        raise NotApplicableError(f"{what} has nothing to test: the fit determines its statistic.")
    third = fitted.total(ttt - forced * (3 * ttr - forced * (3 * trr - forced * skew)))
    excess = fitted.total(t - forced * fitted.pearson) - mean
    return Total(excess, variance, third / variance / math.sqrt(variance))


def skewed_tail(z: float, skewness: float) -> float:
    """The upper tail of the normal, or of the gamma of this skewness if that is heavier."""
    normal = float(special.ndtr(-z))
    if skewness < 1e-4 or z <= 0:
        return normal
    shape = 4 / skewness**2
    return max(normal, float(special.gammaincc(shape, shape + z * math.sqrt(shape))))
