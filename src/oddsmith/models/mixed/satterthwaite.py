"""Satterthwaite's degrees of freedom for the coefficients of a linear mixed model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.core.covariance import Contrasts, DegreesOfFreedom
from oddsmith.models.mixed.estimation import MixedSolution


def variance_slopes(solution: MixedSolution) -> Floats:
    """How the coefficients' information changes along each independent error of the variances.

    Each matrix is in the coordinates in which that information is the identity.
    """
    p, root = solution.maximum.likelihood.n_fixed, solution.root
    slopes = np.tensordot(root[p:, p:].T, solution.maximum.point.information_slopes, 1)
    return root[:p, :p].T @ slopes @ root[:p, :p]


@dataclass(frozen=True, eq=False)
class MixedSatterthwaite(DegreesOfFreedom):
    """Twice a contrast's squared variance, over the variance of the estimate of that variance."""

    # A root of the coefficients' covariance, and the `variance_slopes` in its coordinates.
    root: Floats
    slopes: Floats
    needs_f_test = True
    varies = True

    def __str__(self) -> str:
        return "Satterthwaite's df"

    @cached_property
    def coefficients(self) -> Floats:
        return self._of_rows(self.root)

    def of(self, contrasts: Contrasts) -> Floats:
        return self._of_rows(np.asarray(contrasts(self.root)))

    @np.errstate(all="ignore")  # an aliased coefficient has no gradient
    def _of_rows(self, rows: Floats) -> Floats:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        spread = sum(np.einsum("ij,ij->i", rows @ slope, rows) ** 2 for slope in self.slopes)
        return np.fmin(2 / spread, self.overall)

    def joint(self, contrasts: Contrasts, count: int) -> tuple[float, float]:
        """F is a mean of squared t statistics, and its df match its mean (Fai and Cornelius).

        Those statistics lie along axes that do not depend on how the hypothesis was written.
        """
        basis = np.linalg.qr(np.asarray(contrasts(self.root)).T)[0]
        own = basis.T @ self.slopes @ basis
        each = self._of_rows((basis @ np.linalg.eigh((own @ own).sum(axis=0))[1]).T)
        if each.min() <= 2:
            return 1.0, float(each.min())
        mean = float(np.mean(each / (each - 2)))
        return 1.0, 2 * mean / (mean - 1)

    def working_root(self) -> Floats:
        return self.root

    def transformed(self, matrix: Matrix) -> Self:
        return replace(self, root=matrix @ self.root)
