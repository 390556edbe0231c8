"""The row that the model makes least likely, allowing for its being the worst of many."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import stdtr

from oddsmith.diagnostics.fitted_rows import NotApplicableError, Test
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.families import Gamma, Gaussian, InverseGaussian
from oddsmith.families.distributions import distribution_of

# Exact tails are worked out for this many of the largest deviance residuals.
_CANDIDATES = 50


def worst_row(residuals: Residuals) -> tuple[Test, int]:
    """Bonferroni's test, and the row's position among those used."""
    what, fitted = "The outlier test", residuals.fitted
    family = fitted.problem.family
    fitted.require_freedom(what)
    if type(family) in (Gaussian, Gamma, InverseGaussian):
        # A very skewed gamma response has deviance residuals that are far from normal.
        is_skewed = type(family) is Gamma and residuals.dispersion > 2 * fitted.weights.min()
        if fitted.df_resid < 2 or fitted.is_exact or is_skewed:
            raise NotApplicableError(f"{what} needs residuals that are close to normal.")
        studentized = np.nan_to_num(residuals.studentized())
        row = int(np.abs(studentized).argmax())
        statistic, tail = studentized[row], stdtr(fitted.df_resid - 1, -abs(studentized[row]))
    else:
        fitted.require_counts(what)
        rows = np.argpartition(-fitted.deviances, min(_CANDIDATES, len(fitted) - 1))[:_CANDIDATES]
        weights = np.ones(len(rows)) if fitted.is_binary else fitted.weights[rows]
        law = distribution_of(family, fitted.mu[rows], weights=weights)
        if law is None:
            raise NotApplicableError(f"{what} needs the distribution of each row.")
        y = (fitted.y[rows] * weights).round() / weights
        tails = np.minimum(law.tails(y)[0], law.tails_before(y)[1])
        is_worst = np.arange(len(fitted)) == rows[tails.argmin()]
        row = int(residuals.spread(is_worst * 1.0, 0.0).argmax())
        statistic, tail = residuals.deviance()[row], tails.min()
    count = fitted.total(fitted.weights) if fitted.is_binary else fitted.count
    return Test("outlier", statistic, math.nan, min(1.0, 2 * count * tail), "Bonferroni"), row
