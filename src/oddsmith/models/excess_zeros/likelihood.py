"""The likelihood of a fitted hurdle or zero-inflated model, whose problem has stacked rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from oddsmith.arrays import Floats, Integers
from oddsmith.core.likelihood import (
    Likelihood,
    RowScores,
    StackedLikelihood,
    Statistic,
    SubsetSums,
    stacked_scores,
)
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.models.excess_zeros.design import TwoPartDesign, parameters_of, stack
from oddsmith.models.excess_zeros.problem import ExcessZerosProblem
from oddsmith.models.excess_zeros.search import maximise
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class ExcessZerosLikelihood(StackedLikelihood):
    """θ is one of its parameters, so every refit estimates it again."""

    @property
    def problem(self) -> ExcessZerosProblem:
        return cast(ExcessZerosProblem, self.solution.problem)

    def estimate(self, problem: Problem, start: Floats | None = None) -> Solution:
        return maximise(cast(ExcessZerosProblem, problem), start)

    def why_not(self, statistic: Statistic) -> str | None:
        if statistic != "score" or self.problem.zero_part.truncates:
            return None
        return (
            "A zero-inflated model has no score test, since its observed information can be "
            "negative under the hypothesis"
        )

    def why_not_nested(self, smaller: Likelihood, statistic: Statistic) -> str | None:
        if not isinstance(smaller, ExcessZerosLikelihood) or (
            smaller.problem.zero_part.keyword != self.problem.zero_part.keyword
        ):
            return "they model the zeros differently"
        return super().why_not_nested(smaller, statistic)

    def embedded(self, smaller: Likelihood) -> EncodedDesign:
        """A Poisson model lacks the rows of log θ, so it is stacked again with them."""
        parameters = parameters_of(smaller.training.spec.schema, self.training.family)
        return stack(smaller.training.encoded, parameters, self.problem.zero_part)

    def row_scores(self, block: Block) -> RowScores:
        design = cast(TwoPartDesign, block.design)
        table = self.problem.log_probability(design, self.stored_coef).score_table()
        table *= design.rows.weighted_responses().each_weight
        return stacked_scores(design, table, RowScores(design.designs, list(table)))

    def subset_sums(self, block: Block) -> SubsetSums:
        design = cast(TwoPartDesign, block.design)
        terms = self.problem.log_probability(design, self.stored_coef, information=True)
        scores, each_weight = terms.score_table(), design.rows.weighted_responses().each_weight

        def sums(chosen: Integers, repeats: Floats) -> Sequence[Any]:
            part, weights = design.of_observations(chosen), each_weight[chosen] * repeats
            information = {pair: weights * v[chosen] for pair, v in terms.information.items()}
            return part.pullback(weights * scores[:, chosen]), part.coupled_gram(information)

        return sums
