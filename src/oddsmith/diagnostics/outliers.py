"""The Bonferroni test for an outlier: the row that the model makes least likely."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtr

from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import NotApplicableError
from oddsmith.inference.named_tests import NamedTest, Test

OUTLIER = NamedTest(
    "outlier",
    "every row follows the model",
    "the residual of the least likely row, on a standard scale",
)
# Exact tails are worked out for this many of the largest deviance residuals.
_CANDIDATES = 50


def worst_row(residuals: Residuals) -> tuple[Test, int]:
    """Bonferroni's test, and the row's position among those used."""
    what, fitted = "The outlier test", residuals.fitted
    fitted.require_freedom(what)
    if limit := fitted.family.normal_residuals_up_to:
        is_skewed = residuals.dispersion > limit * fitted.weights.min()
        if fitted.df_resid < 2 or fitted.is_exact or is_skewed:
            raise NotApplicableError(f"{what} needs residuals that are close to normal.")
        studentized = np.nan_to_num(residuals.studentized())
        row = int(np.abs(studentized).argmax())
        statistic, tail = studentized[row], stdtr(fitted.df_resid - 1, -abs(studentized[row]))
    else:
        fitted.require_counts(what)
        rows = np.argpartition(-fitted.deviances, min(_CANDIDATES, len(fitted) - 1))[:_CANDIDATES]
        weights = np.ones(len(rows)) if fitted.is_binary else fitted.weights[rows]
        distribution = fitted.family.distribution(fitted.mu[rows], weights=weights)
        if distribution is None:
            raise NotApplicableError(f"{what} needs the distribution of each row.")
        y = (fitted.y[rows] * weights).round() / weights
        tails = np.minimum(distribution.tails(y)[0], distribution.tails_before(y)[1])
        is_worst = np.arange(len(fitted)) == rows[tails.argmin()]
        row = int(residuals.spread(is_worst * 1.0, 0.0).argmax())
        statistic, tail = residuals.deviance()[row], tails.min()
    count = fitted.total(fitted.weights) if fitted.is_binary else fitted.count
    return OUTLIER.result(statistic, min(1.0, 2 * count * tail), "Bonferroni"), row
