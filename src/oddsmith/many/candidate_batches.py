"""A generalized linear model with one more numeric column, for many such columns at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.many.candidate_series import CandidateSeries
from oddsmith.solve.batch import Batch, ExtendedBatch, batch_spans
from oddsmith.solve.replicates import fit_replicates

# A candidate that keeps less than this share of its sum of squares may be aliased.
_ALIASED = 1e-10


@dataclass(frozen=True)
class CandidateBatches:
    """The fitted model of the covariates alone, from which each candidate's fit starts."""

    base: Batch
    coef: Floats
    deviance: float
    frequency: Floats
    # At `coef`: each row's score and information, and the matrix of weighted least squares.
    scores: Floats
    information: Floats
    projection: Floats
    series: CandidateSeries | None

    @classmethod
    def of(cls, base: Batch, coef: Floats, deviance: float, frequency: Floats) -> CandidateBatches:
        point = base.at(base.eta(coef[None]))
        scores, information = base.weigh(point.score)[0], base.weigh(point.expected())[0]
        projection = np.linalg.solve(base.gram(information[None])[0], base.columns * information)
        series = CandidateSeries.of(base, coef)
        return cls(base, coef, deviance, frequency, scores, information, projection, series)

    def fit(self, candidates: Floats) -> Floats:
        """For each row of values: its coefficient, its variance, the fall in deviance, the
        dispersion and the number of observations. The first is NaN if it needs the full solver.
        """
        found, nobs = np.full((5, len(candidates)), np.nan), self.frequency.sum()
        if self.series:
            found[:3], found[3], found[4] = self.series.fit(candidates), 1, nobs
            if self.base.family.estimates_dispersion:
                # A large fall would leave too few digits in what remains.
                found[0, ~(found[2] < self.deviance / 2)] = np.nan
                found[3] = (self.deviance - found[2]) / (nobs - len(self.coef) - 1)
                found[1] *= found[3]
        if len(rest := np.flatnonzero(np.isnan(found[0]) | ~np.isfinite(found[3]))):
            for span in batch_spans(len(rest), candidates.shape[1], 1):
                found[:, rest[span]] = self._by_newton(np.ascontiguousarray(candidates[rest[span]]))
        return found

    def _by_newton(self, candidates: Floats) -> Floats:
        base, count = self.base, len(candidates)
        nobs, deviance = np.full(count, self.frequency.sum()), np.full(count, self.deviance)
        if len(gaps := np.flatnonzero(np.isnan(candidates.sum(axis=1)))):
            # The model without a candidate is fitted again to the rows that have it.
            is_known = ~np.isnan(candidates)
            base = replace(base, weights=is_known * (1.0 if base.weights is None else base.weights))
            smaller = fit_replicates(base.take(gaps), self.coef, fall_back=False, with_meat=False)
            nobs, deviance[gaps] = is_known @ self.frequency, smaller.deviance
            candidates = np.where(is_known, candidates, 0.0)
        # Taking the covariates out of a candidate changes neither its coefficient nor its variance.
        # It removes any collinearity, and Newton's first step then moves only that coefficient.
        slopes = candidates @ self.projection.T
        fitted = slopes @ base.columns
        residuals = candidates - fitted
        squares = np.square(residuals) @ self.information
        is_aliased = ~(squares > _ALIASED * (np.square(fitted, out=fitted) @ self.information))
        unit = np.where(is_aliased, np.nan, np.sqrt(squares / self.information.sum()))
        step = residuals @ self.scores / squares * unit
        step[gaps] = 0
        residuals *= 1 / unit[:, None]
        start = np.column_stack([np.tile(self.coef, (count, 1)), step])
        batch = ExtendedBatch(**base.parts(), own=residuals)
        fits = fit_replicates(batch, start, fall_back=False, with_meat=False)
        dispersion, fall = np.ones(count), np.maximum(deviance - fits.deviance, 0)
        if base.family.estimates_dispersion:
            dispersion = fits.pearson / (nobs - batch.n_columns)
        is_usable = np.isfinite(fall + dispersion) & (dispersion > 0)
        coef = np.where(is_usable, fits.coef[:, -1] / unit, np.nan)
        return np.array([coef, fits.cov[:, -1, -1] / unit**2 * dispersion, fall, dispersion, nobs])
