"""The likelihood of a generalized linear model, with and without Firth's penalty."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.likelihood import Likelihood, RowScores, Statistic, SubsetSums
from oddsmith.design.encoded.blocks import Block
from oddsmith.families import Family
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import FirthObjective
from oddsmith.solve.log_likelihood import log_likelihood
from oddsmith.solve.newton import Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class GLMLikelihood(Likelihood):
    """One linear predictor. The deviance is measured from the saturated model."""

    has_working_weights = True

    def loglik(self, deviance: float, family: Family) -> float:
        if family.estimates_dispersion or family.estimates_theta:
            return log_likelihood(self.encoded, family, deviance)
        return self._loglik - (deviance - self.solution.deviance) / 2

    @cached_property
    def _loglik(self) -> float:
        return log_likelihood(self.encoded, self.solution.problem.family, self.solution.deviance)

    def row_scores(self, block: Block) -> RowScores:
        problem = self.solution.problem
        point = problem.family.at(problem.link, block.y, block.eta(self.stored_coef))
        score, weights = block.weigh(point.score), block.weigh(point.expected())
        if block.frequency is not None:
            score, weights = score / block.frequency, weights / block.frequency
        return RowScores([block.design], [score], weights)

    def pooled_scores(self, block: Block, counts: Floats | float) -> RowScores:
        problem, eta = self.solution.problem, block.eta(self.stored_coef)
        point = problem.family.at(problem.link, block.y, eta)
        squares = np.square(point.score)
        if (within := block.y * (1 - block.y)).any():
            variance = problem.family.variance(problem.link.inverse(eta))
            squares += np.where(within > 0, within * point.expected() / variance, 0.0)
        each_weight = block.weighted_responses().each_weight
        return RowScores([block.design], [each_weight * np.sqrt(squares / counts)])

    def subset_sums(self, block: Block) -> SubsetSums:
        (design,), (score,), weights = self.row_scores(block)
        assert weights is not None

        def sums(chosen: Integers, repeats: Floats) -> Sequence[Any]:
            part, own = design.take(chosen), score[chosen] * repeats
            return part.transpose_times(own), part.gram(weights[chosen] * repeats)

        return sums


class FirthLikelihood(GLMLikelihood):
    """The likelihood times Jeffreys' prior. A restriction keeps the whole model's penalty."""

    is_penalised = True

    @cached_property
    def objective(self) -> Objective:
        return FirthObjective(self.solution.problem)

    @cached_property
    def deviance(self) -> float:
        assert self.solution.inverse is not None
        return self.solution.deviance - self.solution.inverse.log_determinant()

    def estimate(self, problem: Problem, start: Floats | None = None) -> Solution:
        return solve(problem, start, firth=True)

    def why_not(self, statistic: Statistic) -> str | None:
        link, canonical = self.solution.problem.link.name, self.training.family.canonical_link
        if statistic != "wald" and link != canonical:
            return (
                f"Firth's estimates under the {link} link maximise no likelihood. "
                f"Fit with the {canonical} link"
            )
        return "A Firth fit has no score test" if statistic == "score" else None
