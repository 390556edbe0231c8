"""Contrasts among the log means of a table's cells, such as λ parameters and log odds ratios.

A contrast and a term are both Kronecker products of one small matrix for each axis, so they are
multiplied axis by axis, and no matrix with a row for each cell is made.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.models.loglinear.model import LogLinearModel
from oddsmith.prediction.linear_predictors import limits_of

# A contrast of a direction that is this small, relative to the direction, is rounding error.
_ROUNDING = 1e-9


def estimate_contrasts(
    fit: LogLinearModel, across: Mapping[int, Floats], at: Sequence[int] = ()
) -> tuple[Floats, Floats]:
    """Estimates and standard errors, with one axis for each of the table's.

    `across` has, for some axes, rows of weights that sum to zero. They are taken at each level of
    the axes in `at`, and averaged over the rest. Zeros may make a contrast ±∞ or NaN.
    """
    contrasts, estimates = CellContrasts(fit, across, at), fit.record.estimates
    estimate = contrasts.times(estimates.finite[:, None])[:, 0]
    std_error = np.sqrt(fit.covariance.variance(contrasts))
    if (directions := np.hstack([estimates.null, estimates.recession_directions])).size:
        moves = contrasts.times(directions)
        moves[np.abs(moves) < _ROUNDING * np.abs(directions).max(axis=0)] = 0
        signs = limits_of(estimates, moves)
        estimate[signs != 0], std_error[signs != 0] = signs[signs != 0] * np.inf, np.nan
    return estimate.reshape(contrasts.shape), std_error.reshape(contrasts.shape)


class CellContrasts:
    """The contrasts' gradients, as an implicit matrix for the delta method."""

    def __init__(self, fit: LogLinearModel, across: Mapping[int, Floats], at: Sequence[int]):
        weights = [
            across[k] if k in across else np.eye(n) if k in at else np.full((1, n), 1 / n)
            for k, n in enumerate(fit.counts.values.shape)
        ]
        self.shape = [len(rows) for rows in weights]
        # The coefficients and the Kronecker factors of each term that has all the contrasted axes.
        self._terms, stop = [], 0
        for term in fit.codings:
            start, stop = stop, stop + math.prod(coding.shape[1] for coding in term.values())
            if across.keys() <= term.keys():
                factors = [
                    rows @ term[k] if k in term else np.ones((len(rows), 1))
                    for k, rows in enumerate(weights)
                ]
                self._terms.append((slice(start, stop), factors))

    def times(self, columns: Floats, power: int = 1) -> Floats:
        """The product with a matrix, after raising each gradient's entries to a power."""
        total = np.zeros((math.prod(self.shape), columns.shape[1]))
        for span, factors in self._terms:
            total += _kronecker_times([factor**power for factor in factors], columns[span])
        return total

    def quadratic(self, root: Floats, diagonal: Floats) -> Floats:
        product = self.times(root)
        return np.einsum("ij,ij->i", product, product) + self.times(diagonal[:, None], 2)[:, 0]


def _kronecker_times(factors: Sequence[Floats], columns: Floats) -> Floats:
    """Coefficients have the first axis changing fastest, and the result has the last."""
    result = columns.T.reshape(columns.shape[1], *(m.shape[1] for m in reversed(factors))).T
    for matrix in factors:
        result = np.tensordot(result, matrix, (0, 1))
    return result.reshape(columns.shape[1], math.prod(map(len, factors))).T
