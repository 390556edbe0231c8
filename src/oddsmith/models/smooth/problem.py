"""A generalized linear model's deviance, plus a quadratic penalty on its smooth terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.design_matrix import StoredGram
from oddsmith.design.encoded.sparse import as_array
from oddsmith.design.smooths import Smooth
from oddsmith.solve.information import Information, Inverse
from oddsmith.solve.problem import Problem

# The change in η, relative to its scale, over which the working weights are differentiated.
_STEP = 1e-6


@dataclass(frozen=True)
class AdditiveProblem(Problem):
    """The penalty is on the model's coefficients, so it survives a change of parametrisation."""

    smooths: Sequence[Smooth] = ()
    # What multiplies each squared coefficient. Centring changes only the intercept, which has 0.
    strengths: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def is_penalised(self) -> bool:
        return bool(self.smooths)

    @cached_property
    def coefficients(self) -> Floats:
        """The matrix from the parameters to the penalised coefficients."""
        return as_array(self.parametrisation.centred[np.flatnonzero(self.strengths)])

    @cached_property
    def _root(self) -> Floats:
        return np.sqrt(self.strengths[self.strengths > 0, None]) * self.coefficients

    def penalty(self, params: Floats) -> tuple[float, Floats]:
        scaled = self._root @ params
        return float(scaled @ scaled), scaled @ self._root

    def information(self, gram: StoredGram) -> Information:
        information = super().information(gram)
        root = self._root[:, information.dense_at]
        information.dense = information.dense + root.T @ root
        return information

    def covariance_with_penalised(self, inverse: Inverse) -> Floats:
        """The inverse information, between each parameter and each penalised coefficient."""
        return inverse.root.T @ (inverse.root @ self.coefficients.T)

    def drift(self, params: Floats, inverse: Inverse) -> tuple[Floats, float, float]:
        """The inverse information times the gradient of its log determinant, in one pass.

        The deviance and Pearson's statistic follow, if the dispersion is estimated.
        """
        coef, step = self.parametrisation.to_stored(params), _STEP * self.eta_scale
        variance, family = self.parametrisation.variance_of_eta(inverse), self.family

        def sums(block: Block) -> Sequence[Any]:
            eta, gradient, totals = block.eta(coef), np.zeros(len(coef)), (0.0, 0.0)
            point = family.at(self.link, block.y, eta)
            if family.estimates_dispersion:
                totals = block.total(point.deviance()), block.total(point.pearson())
            if not (family.is_normal and self.link.is_identity):
                change = family.at(self.link, block.y, eta + step).observed() - point.observed()
                slopes = block.weigh(change * variance(block.design))
                gradient = block.design.transpose_times(slopes) / step
            return gradient, *totals

        gradient, deviance, pearson = self.blocks.sum(sums)
        return inverse.solve(self.parametrisation.pullback(gradient)), deviance, pearson
