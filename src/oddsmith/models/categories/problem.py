"""The likelihood of a response with several categories, as a problem for the solver."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.stacked import StackedBlocks
from oddsmith.families.domain import Domain
from oddsmith.models.categories.families import Categories, Coupling, MarginLikelihood
from oddsmith.models.categories.margins import Margins
from oddsmith.solve.information import Inverse
from oddsmith.solve.newton import Compute
from oddsmith.solve.problem import Problem

# In starting values whose thresholds were out of order, the extra weight on their spacing.
_SPACING_WEIGHT = 1e3


class CategoryProblem(Problem):
    """A problem whose blocks are margins, and whose deviance is minus twice the log-likelihood.

    The likelihood is concave. Its only information is the observed one, as in nnet and ordinal.
    """

    blocks: StackedBlocks
    family: Categories

    @cached_property
    def canonical(self) -> bool:
        return True

    @cached_property
    def domain(self) -> Domain:
        """Every margin is like a binomial success, which is fitted perfectly at +∞."""
        return Domain(self.family, (-np.inf, np.inf), (0.0, 1.0))

    @property
    def overlap_implies_maximum(self) -> bool:
        return True

    def typical_mean(self) -> float:
        return 0.5

    def typical_information(self) -> float:
        return float(np.prod(self.link.hazards(self.link.link(np.array([0.5])))))

    @cached_property
    def information_cost(self) -> float:
        if self.blocks.is_streamed:
            return 1.5
        if self.family.is_ordered:
            return 2.0
        return 2 + len(self.family.levels) * self.blocks.n_dense / 20

    def at(self, design: Margins, coef: Floats) -> MarginLikelihood:
        """A block's observations at some stored coefficients."""
        margins = design.table(coef)
        if design.rows.offset is not None:
            margins += design.offset()
        return self.family.likelihood(self.link, design.fill_absent(margins, np.inf))

    def block_sums(self, block: Block, coef: Floats, compute: Compute) -> Sequence[Any]:
        design = cast(Margins, block.design)
        with_deviance = compute is not Compute.SCORE
        with_gram = with_deviance and compute is not Compute.DEVIANCE
        is_damped = compute is Compute.DAMPED
        if not is_damped and (compiled := design.compiled_sums(coef, with_deviance, with_gram)):
            return *compiled, None
        rows, (score, log_probability, diagonal) = design.rows, self.at(design, coef)
        weighted, deviance, gram = rows.weigh(score), None, None
        if with_deviance:
            deviance = -2 * rows.total(log_probability())
        if with_gram:
            own = diagonal() + score / self.eta_scale if is_damped else diagonal()
            gram = design.coupled_gram(Coupling(rows.weigh(own), weighted, score))
        return deviance, design.pullback(weighted), gram, None

    def first_guess(self) -> Floats:
        """The position that comes closest to giving every row the categories' overall shares."""
        count = len(self.family.levels)
        totals = category_totals(self.blocks.rows, count)
        # A sample may lack a category.
        shares = np.where(totals > 0, totals, totals[totals > 0].min() / 2)
        shares /= shares.sum()
        position = self._least_squares(
            self.family.predictors_of(self.link, shares), np.zeros(count)
        )
        if not self.family.is_ordered or self.evaluate(position, Compute.SCORE):
            return position
        # An offset or a constraint has put the thresholds out of order.
        return self._least_squares(np.arange(count - 1) - count / 2 + 1, _SPACING_WEIGHT / shares)

    def _least_squares(self, predictors: Floats, gap_weights: Floats) -> Floats:
        """Fit the margins to those of these predictors, and their sums with `gap_weights`."""
        origin = self.parametrisation.to_stored(np.zeros(len(self.parametrisation)))

        def sums(block: Block) -> Sequence[Any]:
            design = cast(Margins, block.design)
            target = design.contrast(np.append(0, predictors)[:, None].repeat(len(design.rows), 1))
            present = design.fill_absent(np.ones_like(target), 0)
            residuals = (target - design.table(origin) - design.offset()) * present
            gap_weight = gap_weights[design.classes] * present.prod(axis=0)
            gram = design.coupled_gram(Coupling(present, gap_weight * present, present))
            return design.pullback(residuals + gap_weight * residuals.sum(axis=0)), gram

        right, gram = self.blocks.sum(sums)
        information = self.parametrisation.information(gram)
        if self.ridge is not None:
            information.add_diagonal(self.ridge)
        return Inverse(information).solve(self.parametrisation.pullback(right))


def category_totals(rows: Blocks, count: int) -> Floats:
    """The weight of each category."""

    def totals(block: Block) -> Sequence[Any]:
        return (np.bincount(block.y.astype(np.intp), block.weights, count).astype(np.float64),)

    return rows.responses.sum(totals)[0]
