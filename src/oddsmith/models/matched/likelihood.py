"""The conditional likelihood of a fit to matched sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oddsmith.arrays import Floats, Integers
from oddsmith.core.likelihood import Likelihood, RowScores, SubsetSums
from oddsmith.design.encoded.blocks import Block
from oddsmith.models.matched.problem import sums_at
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class MatchedLikelihood(Likelihood):
    """Only the total score of a set means anything, so every cluster must hold whole sets."""

    def estimate(self, problem: Problem, start: Floats | None = None) -> Solution:
        # Without a start, the solver would begin with a sample of rows that splits the sets.
        return solve(problem, problem.first_guess() if start is None else start)

    def row_scores(self, block: Block) -> RowScores:
        residuals = sums_at(block, self.stored_coef).residuals
        return RowScores([block.design], [residuals / block.weighted_responses().frequency])

    def subset_sums(self, block: Block) -> SubsetSums:
        def sums(chosen: Integers, repeats: Floats) -> Sequence[Any]:
            part = block.take(chosen)
            _, residuals, information = sums_at(part, self.stored_coef, with_information=True)
            return part.design.transpose_times(residuals), information

        return sums
