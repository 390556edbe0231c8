"""Linear combinations of the coefficients, with their limits under separation and aliasing."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from oddsmith.arrays import Floats, Matrix
from oddsmith.core.model import FittedModel
from oddsmith.design.encoded.sparse import clean_product
from oddsmith.prediction.linear_predictors import limits_of


def combination_limits(fit: FittedModel, gradients: Matrix) -> Floats:
    """For each row: 0 if that combination is finite, ±∞, or NaN if the fit leaves it open."""
    estimates = fit.record.estimates
    limits = np.zeros(gradients.shape[0])
    if not (estimates.null.size or estimates.recession_directions.size):
        return limits
    directions = csr_array(np.hstack([estimates.null, estimates.recession_directions]))
    moves = csr_array(clean_product(csr_array(gradients), directions))
    if len(moving := np.flatnonzero(abs(moves).sum(axis=1))):
        signs = limits_of(estimates, moves[moving])
        limits[moving] = signs * np.where(signs == 0, 0, np.inf)
    return limits


def combination_errors(fit: FittedModel, gradients: Matrix, estimate: Floats) -> Floats:
    """The standard errors, which are NaN where an estimate is not finite."""
    return np.where(np.isfinite(estimate), np.sqrt(fit.covariance.variance(gradients)), np.nan)
