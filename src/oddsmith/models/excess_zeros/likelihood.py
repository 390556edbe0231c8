"""The likelihood of a fitted hurdle or zero-inflated model, whose problem has stacked rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.core.likelihood import Likelihood, RowScores, Statistic, SubsetSums
from oddsmith.design.blocks import Block
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.stacked import StackedEncoding
from oddsmith.models.excess_zeros.design import TwoPartDesign, parameters_of, stack
from oddsmith.models.excess_zeros.problem import ExcessZerosProblem
from oddsmith.models.excess_zeros.search import maximise
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class ExcessZerosLikelihood(Likelihood):
    """θ is one of its parameters, so every refit estimates it again."""

    @property
    def problem(self) -> ExcessZerosProblem:
        """The problem as it was solved."""
        return cast(ExcessZerosProblem, self.solution.problem)

    def observations(self, block: Block) -> Block:
        return cast(TwoPartDesign, block.design).rows

    @property
    def excluded_rows(self) -> Mask | None:
        if (separated := self.solution.separated) is None:
            return None
        return cast(StackedEncoding, self.encoded).by_observation(separated).all(axis=1)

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
        family = smaller.training.family
        if self.training.family.estimates_theta and family.theta is None:
            return None if statistic == "lr" else "theta has only a likelihood-ratio test"
        same_theta = family.estimates_theta == self.training.family.estimates_theta
        return super().why_not_nested(smaller, statistic) if same_theta else "their families differ"

    def embedded(self, smaller: Likelihood) -> EncodedDesign:
        """A Poisson model lacks the rows of log θ, so it is stacked again with them."""
        parameters = parameters_of(smaller.training.spec.schema, self.training.family)
        return stack(smaller.training.encoded, parameters, self.problem.zero_part)

    def row_scores(self, block: Block) -> RowScores:
        design = cast(TwoPartDesign, block.design)
        table = self.problem.log_probability(design, self.stored_coef).score_table()
        table *= design.rows.weighted_responses().each_weight
        if not len(design.dense):
            return RowScores(design.designs, list(table))
        # The scores of the columns in front are no multiple of a row, so they are their own design.
        leading = np.array([(design.unflatten(c) * table).sum(axis=0) for c in design.dense])
        own = design.rows.with_columns(leading).design
        return RowScores([own, *design.designs], [np.ones(len(own)), *table])

    def subset_sums(self, block: Block) -> SubsetSums:
        design = cast(TwoPartDesign, block.design)
        terms = self.problem.log_probability(design, self.stored_coef, information=True)
        scores, each_weight = terms.score_table(), design.rows.weighted_responses().each_weight

        def sums(chosen: Integers, repeats: Floats) -> Sequence[Any]:
            part, weights = design.of_observations(chosen), each_weight[chosen] * repeats
            information = {pair: weights * v[chosen] for pair, v in terms.information.items()}
            return part.pull(weights * scores[:, chosen]), part.coupled_gram(information)

        return sums
