"""A generalized linear model's deviance, plus a quadratic penalty on its smooth terms."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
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
from oddsmith.solve.newton import Compute
from oddsmith.solve.problem import Problem

# The change in η, relative to its scale, over which the working weights are differentiated.
_STEP = 1e-6


@dataclass(frozen=True)
class AdditiveProblem(Problem):
    """The penalty is on the model's coefficients, so it survives a change of parametrisation."""

    smooths: Sequence[Smooth] = ()
    # What multiplies each squared coefficient. Centring changes only the intercept, which has 0.
    strengths: Floats = field(default_factory=lambda: np.zeros(0))
    # For least squares in memory: each block with its XᵀWX, which no coefficient changes.
    known_grams: dict[int, tuple[Block, StoredGram]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, problem: Problem, smooths: Sequence[Smooth]) -> AdditiveProblem:
        """The problem with these smooth terms, whose strengths are still to be chosen."""
        parts = problem.blocks, problem.family, problem.link, problem.parametrisation
        return cls(*parts, smooths=smooths)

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

    @property
    def penalty_matrix(self) -> Floats:
        """The penalty as a quadratic form in the parameters."""
        return self._root.T @ self._root

    def penalty(self, params: Floats) -> tuple[float, Floats]:
        scaled = self._root @ params
        return float(scaled @ scaled), scaled @ self._root

    @property
    def _is_least_squares(self) -> bool:
        return self.family.is_normal and self.link.is_identity

    def block_sums(self, block: Block, coef: Floats, compute: Compute) -> Sequence[Any]:
        if compute is not Compute.EXPECTED or not self._is_least_squares or self.blocks.is_streamed:
            return super().block_sums(block, coef, compute)
        if (known := self.known_grams.get(id(block))) is None or known[0] is not block:
            gram = block.design.gram(block.weigh(np.ones(len(block))))
            known = self.known_grams[id(block)] = block, gram
        deviance, score, *_ = super().block_sums(block, coef, Compute.DEVIANCE)
        return deviance, score, deepcopy(known[1]), deviance

    def information(self, gram: StoredGram) -> Information:
        information = super().information(gram)
        root = self._root[:, information.dense_at]
        information.dense = information.dense + root.T @ root
        return information

    def covariance_with_penalised(self, inverse: Inverse) -> Floats:
        """The inverse information, between each parameter and each penalised coefficient."""
        return inverse.root.T @ (inverse.root @ self.coefficients.T)

    def determinant_gradient(self, params: Floats, inverse: Inverse) -> Floats:
        """That of the log determinant of the information, given its inverse."""
        if self._is_least_squares:
            return np.zeros(len(params))
        coef, step = self.parametrisation.to_stored(params), _STEP * self.eta_scale
        variance = self.parametrisation.variance_of_eta(inverse)

        def sums(block: Block) -> tuple[Floats]:
            eta = block.eta(coef)
            here, there = (self.family.at(self.link, block.y, at) for at in (eta, eta + step))
            slopes = (there.observed() - here.observed()) * variance(block.design)
            return (block.design.transpose_times(block.weigh(slopes)) / step,)

        return self.parametrisation.pullback(self.blocks.sum(sums)[0])

    def residual_sums(self, params: Floats) -> Sequence[float]:
        """The deviance without the penalty, and Pearson's statistic."""
        coef = self.parametrisation.to_stored(params)

        def sums(block: Block) -> tuple[float, float]:
            point = self.family.at(self.link, block.y, block.eta(coef))
            return block.total(point.deviance()), block.total(point.pearson())

        return self.blocks.sum(sums)
