"""Rubin's rules: the variance and degrees of freedom of estimates pooled over imputations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.core.covariance import Contrasts, DegreesOfFreedom
from oddsmith.core.model import FittedModel


@dataclass(frozen=True)
class PooledVariance:
    """The parts of the variance of some estimates, each a mean over `m` imputations."""

    m: int
    within: Floats
    # The variance between imputations, times 1 + 1/m.
    added: Floats
    # The degrees of freedom that the estimates would have with no missing values.
    complete_df: Floats | float

    @classmethod
    def of(cls, estimates: Floats, variances: Floats, complete_df: Floats | float) -> Self:
        """From arrays with a row for each imputation."""
        m = len(estimates)
        added = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
        return cls(m, variances.mean(axis=0), added, complete_df)

    @property
    def total(self) -> Floats:
        return self.within + self.added

    @property
    def missing_share(self) -> Floats:
        """The share of the variance that is due to the missing values."""
        return self.added / np.where(self.total > 0, self.total, 1)

    @property
    def df(self) -> Floats:
        """The degrees of freedom of Barnard and Rubin."""
        share = self.missing_share
        return 1 / (share**2 / (self.m - 1) + 1 / (_shrunk(self.complete_df) * (1 - share)))

    @property
    def missing_information(self) -> Floats:
        """The fraction of missing information."""
        return self.missing_share + (1 - self.missing_share) * 2 / (self.df + 3)


def _shrunk(complete_df: Any) -> Any:
    return complete_df * (complete_df + 1) / (complete_df + 3)


def complete_data_df(fit: FittedModel) -> float:
    """Those of one imputation's fit. With z statistics, its observations less its coefficients."""
    if fit.df_test < math.inf:
        return fit.df_test
    # Matched sets take residual df too, and a row of several trials is several observations.
    of_rows = min(fit.nobs - fit.rank, fit.df_resid)
    return max(of_rows + max(fit.sample_size - fit.nobs, 0), 1)


@dataclass(frozen=True, eq=False)
class BarnardRubin(DegreesOfFreedom):
    """Barnard and Rubin's for one contrast, and for several those of the pooled Wald test, D1."""

    # Roots of the covariance within imputations, and of that between them times 1 + 1/m.
    within: Floats
    added: Floats
    # Each imputation's own.
    complete: Sequence[DegreesOfFreedom]
    needs_f_test = True
    varies = True

    def __str__(self) -> str:
        return "Barnard–Rubin df"

    def variance(self, contrasts: Contrasts) -> PooledVariance:
        """The parts of the variance of each contrast."""
        within, added = (np.square(contrasts(r)).sum(axis=1) for r in (self.within, self.added))
        own = np.array([each.of(contrasts) for each in self.complete]).mean(axis=0)
        return PooledVariance(len(self.complete), within, added, np.minimum(own, self.overall))

    @cached_property
    def coefficients(self) -> Floats:
        return self.of(lambda root: root)

    @np.errstate(divide="ignore")
    def of(self, contrasts: Contrasts) -> Floats:
        return self.variance(contrasts).df

    def joint(self, contrasts: Contrasts, count: int) -> tuple[float, float]:
        """The factor is for a statistic made with the covariance within imputations."""
        triangle = np.asarray(np.linalg.qr(contrasts(self.within).T, "r"))
        increase = float(
            np.square(np.linalg.solve(triangle.T, contrasts(self.added))).sum() / count
        )
        if count == 1:  # so that the test agrees with the interval
            return 1 / (1 + increase), float(self.of(contrasts)[0])
        # With clusters, each imputation's own test would be scaled, and have fewer df.
        factor, own = np.mean([each.joint(contrasts, count) for each in self.complete], axis=0)
        df = _joint_df(count, len(self.complete), increase, np.minimum(own, self.overall))
        return float(factor / (1 + increase)), float(df)

    def working_root(self) -> Floats:
        return self.within

    def transformed(self, matrix: Matrix) -> Self:
        complete = [each.transformed(matrix) for each in self.complete]
        return replace(
            self, within=matrix @ self.within, added=matrix @ self.added, complete=complete
        )


def _joint_df(count: int, m: int, increase: float, complete_df: float) -> float:
    """The denominator df of D1, given the average relative increase in variance.

    They are Reiter's, whose expansion needs enough imputations and complete-data df. Otherwise
    those of Li, Raghunathan and Rubin are combined with the latter, as Barnard and Rubin do.
    """
    t, limit = count * (m - 1), _shrunk(complete_df)
    share = increase / (1 + increase)
    if t <= 4:
        inverse = 2 * share**2 / (t * (1 + 1 / count))
    else:
        a = increase * t / (t - 2)
        near, far = limit - 2 * (1 + a), limit - 4 * (1 + a)
        if far > 4:
            terms = near / ((1 + a) ** 2 * far) + (8 * near / far + 4) / ((1 + a) * far)
            terms += 4 / (far * near) + 16 * near / far**3 + 8 / far**2
            return 4 + 1 / (1 / far + a**2 * terms / (t - 4))
        inverse = increase**2 / (4 * increase**2 + (t - 4) * (increase + 1 - 2 / t) ** 2)
    return 1 / (inverse + 1 / (limit * (1 - share)))
