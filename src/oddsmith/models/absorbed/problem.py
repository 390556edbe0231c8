"""The profile likelihood of the coefficients: at each value, the effects are at their best."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.encoded.blocks import Block
from oddsmith.errors import ConvergenceError
from oddsmith.models.absorbed.columns import information_of
from oddsmith.models.absorbed.factors import AbsorbedFactors
from oddsmith.models.absorbed.indicators import Indicators
from oddsmith.models.absorbed.newton import JointNewton
from oddsmith.models.absorbed.projection import WithinProjection
from oddsmith.models.absorbed.rank import EffectsRank, rank_of
from oddsmith.models.absorbed.uninformative import SeparatedLevels, singletons
from oddsmith.solve.newton import Compute, Evaluation
from oddsmith.solve.problem import Problem


@dataclass(frozen=True, eq=False)
class FittedGroups:
    """The absorbed factors in the rows that are not separated."""

    factors: AbsorbedFactors
    indicators: Indicators
    separated_levels: SeparatedLevels
    # The place of each of the indicators' rows among those that are not separated.
    order: Integers
    # Those rows' responses and weights, in the indicators' order.
    rows: Block

    @cached_property
    def rank(self) -> EffectsRank:
        return rank_of(self.indicators)

    @cached_property
    def singletons(self) -> Mask:
        """A mask over the indicators' rows."""
        return singletons(self.indicators, self.rows.frequency)

    @cached_property
    def informative(self) -> Mask:
        """Which of all the rows are neither separated nor singletons."""
        mask = np.zeros(len(self.separated_levels.rows), bool)
        mask[self.indicators.rows] = ~self.singletons
        return mask


@dataclass(frozen=True, kw_only=True)
class AbsorbedProblem(Problem):
    """Has one block, which is an ordinary GLM with the same estimates and covariance.

    Its columns are net of the effects, under the weights at the estimates, and its offset has
    the rest of the linear predictor. Away from the estimates, that is a good start.
    """

    groups: FittedGroups

    @property
    def may_be_multimodal(self) -> bool:
        return False

    def at_best_effects(self, params: Floats) -> JointNewton:
        """The state once the effects are estimated with the coefficients fixed."""
        groups, coef = self.groups, self.parametrisation.to_stored(params)
        eta = self.blocks.merged().eta(coef).take(groups.order)
        none = np.zeros((0, len(eta)))
        newton = JointNewton(self, groups.rows, groups.indicators, none, eta=eta)
        if newton.run() is not None:
            raise ConvergenceError("The absorbed effects have no finite estimates here.")
        return newton

    def evaluate(self, params: Floats, compute: Compute) -> Evaluation | None:
        try:
            newton = self.at_best_effects(params)
        except ConvergenceError:
            return None
        if (terms := newton.terms(newton.eta, compute is not Compute.OBSERVED)) is None:
            return None
        columns = self.blocks.merged().design.dense.take(self.groups.order, axis=1)
        score, information = columns.dot(terms.score), None
        if compute not in (Compute.SCORE, Compute.DEVIANCE):
            WithinProjection(newton.indicators, terms.weights).residualise(columns)
            information = information_of(columns, terms.weights)
        return Evaluation(compute, score, terms.deviance, information, None)
