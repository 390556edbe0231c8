"""The fitted values, working weights and leverages that every diagnostic starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import iadd
from typing import TypeVar

import numpy as np

from oddsmith.arrays import Floats, is_whole
from oddsmith.core.model import FittedModel
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.design_matrix import Design, StoredGram
from oddsmith.errors import NotApplicableError
from oddsmith.execution.threads import thread_map
from oddsmith.inference.named_tests import meets_cochran
from oddsmith.solve.information import Inverse
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

R = TypeVar("R")


class FittedRows:
    """The rows of a solved problem: none is separated or on a boundary, and no column aliased.

    Each value is that of one observation: a row that stands for several has its `frequency`.
    """

    def __init__(self, problem: Problem, position: Floats, inverse: Inverse | None) -> None:
        self.problem, self.params, self.last_inverse = problem, position, inverse
        self.family, self.link = problem.family, problem.link
        blocks = list(problem.blocks.each(lambda block: block))
        stops = np.cumsum([len(block) for block in blocks]).tolist()
        self._pieces = [(b, slice(end - len(b), end)) for b, end in zip(blocks, stops, strict=True)]
        # Pearson residuals have the sign of the score here. See `direction`.
        self.eta, self.working, self.pearson, self.deviances = np.empty((4, len(self)))
        coef = problem.parametrisation.to_stored(position)

        def fill(block: Block, rows: slice) -> None:
            eta, weights = block.eta(coef), block.weighted_responses().each_weight
            point = problem.family.at(problem.link, block.y, eta)
            self.eta[rows], self.working[rows] = eta, weights * point.expected()
            np.copysign(np.sqrt(weights * point.pearson()), point.score, out=self.pearson[rows])
            np.maximum(weights * point.deviance(), 0, out=self.deviances[rows])

        list(self.each(fill))

    @classmethod
    def of(cls, solution: Solution) -> FittedRows:
        return cls(solution.problem, solution.params, solution.inverse)

    def regrouped(self, change: Callable[[Block, slice], Block]) -> FittedRows:
        """The same fit, with the rows of each block pooled or repeated."""
        problem = replace(self.problem, blocks=Blocks(list(self.each(change))))
        return FittedRows(problem, self.params, self.last_inverse)

    def __len__(self) -> int:
        return self.problem.blocks.n_rows

    def each(self, function: Callable[[Block, slice], R]) -> Iterator[R]:
        """Apply a function to each block and its place among all the rows."""
        return thread_map(lambda piece: function(*piece), self._pieces)

    def collect(self, function: Callable[[Block, slice], Floats | float]) -> Floats:
        """One array of what a function gives for each block's rows."""
        result = np.empty(len(self))

        def fill(block: Block, rows: slice) -> None:
            result[rows] = function(block, rows)

        list(self.each(fill))
        return result

    def own_design(self, block: Block) -> Design:
        """A block's design without the columns that the solver put in front of the model's."""
        extra = len(block.design.dense) - self.problem.parametrisation.encoded.blocks.n_dense
        return replace(block.design, dense=block.design.dense[extra:])

    @cached_property
    def y(self) -> Floats:
        return self.collect(lambda block, _: block.y)

    @cached_property
    def frequency(self) -> Floats:
        return self.collect(lambda block, _: block.weighted_responses().frequency)

    @cached_property
    def weights(self) -> Floats:
        """Prior weight times trials."""
        return self.collect(lambda block, _: block.weighted_responses().each_weight)

    @cached_property
    def mu(self) -> Floats:
        return self.collect(lambda _, rows: self.link.inverse(self.eta[rows]))

    @cached_property
    def offset(self) -> Floats:
        return self.collect(lambda block, _: 0.0 if block.offset is None else block.offset)

    @property
    def models_rates(self) -> bool:
        """Whether the mean is a count that any offset multiplies."""
        return self.family.is_unbounded_count and self.link.is_log

    @cached_property
    def may_be_survival(self) -> bool:
        """Whether counts are 0 or 1 in unequal exposures, which may then end at the event.

        Such an exposure is part of the outcome, so rows must not be judged by their means.
        """
        return self._is_zero_or_one and self.link.is_log and bool(np.ptp(self.offset))

    @cached_property
    def _is_zero_or_one(self) -> bool:
        is_count = self.family.counts and self.family.is_unbounded_count
        return bool(is_count and len(self) and not np.any(self.y * (1 - self.y)))

    def models_risk(self, has_event: bool) -> bool:
        """Whether a count family was fitted to a yes/no outcome, whose event may be named."""
        if not self._is_zero_or_one or has_event:
            return self._is_zero_or_one
        # Rare counts are all 0 or 1 by chance, unless many larger ones were to be expected.
        return self.total(-np.expm1(-self.mu) - self.mu * np.exp(-self.mu)) > 6

    @cached_property
    def direction(self) -> float:
        """What gives `pearson` the sign of y − μ."""
        return self.link.direction(self.eta)

    @cached_property
    def pearson_chi2(self) -> float:
        return self.total(np.square(self.pearson))

    @cached_property
    def count(self) -> int:
        """The number of observations."""
        return self.problem.blocks.count()

    @property
    def edf(self) -> float:
        """The effective number of coefficients."""
        if not self.problem.is_penalised:
            return len(self.params)
        return round(self.total(self.leverage), 2)

    @property
    def df_resid(self) -> float:
        return round(self.count - self.edf, 2)

    def total(self, values: Floats) -> float:
        """The sum over the observations."""
        return float(self.frequency.dot(values))

    def block_working(self, block: Block, rows: slice) -> Floats:
        """A block's weights in the information matrix."""
        working = self.working[rows]
        return working if block.frequency is None else working * block.frequency

    def gram(self, designs: Callable[[Block], Design]) -> StoredGram:
        """XᵀWX for each block's design, or for a part of it."""
        grams = self.each(lambda block, rows: designs(block).gram(self.block_working(block, rows)))
        return reduce(iadd, grams)

    @cached_property
    def inverse(self) -> Inverse | None:
        """The inverse information. The solver's is one step old: too rough for leverages near 1."""
        if self.last_inverse is None:
            return None
        gram = self.gram(lambda block: block.design)
        inverse = Inverse(self.problem.information(gram))
        return inverse if inverse.is_well_conditioned else self.last_inverse

    def solve(self, vector: Floats) -> Floats:
        """The model's own covariance at dispersion 1, times a vector over the coordinates."""
        return vector if self.inverse is None else self.inverse.solve(vector)

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        if self.inverse is None or not len(self.params):
            return np.zeros(len(self))
        variance = self.problem.parametrisation.variance_of_eta(self.inverse)

        def of_block(block: Block, rows: slice) -> Floats:
            leverage = self.working[rows] * variance(block.design)
            leverage[leverage > 1 - 1e-9] = 1.0
            return leverage

        return self.collect(of_block)

    def projection(self, values: Floats) -> Floats:
        """The hat matrix times a vector."""
        parametrisation, root = self.problem.parametrisation, np.sqrt(self.working)
        weighted = self.frequency * root * values
        products = sum(self.each(lambda block, rows: block.design.transpose_times(weighted[rows])))
        coef = parametrisation.stored.dot(
            self.solve(parametrisation.pullback(np.asarray(products)))
        )
        return root * self.collect(lambda block, _: block.design.times(coef))

    def require_freedom(self, what: str) -> None:
        """Refuse a fit that leaves nothing to test."""
        if self.df_resid <= 0:
            raise NotApplicableError(
                f"{what} needs residual degrees of freedom, but the model fits every row exactly."
            )

    def require_counts(self, what: str) -> None:
        """Refuse all but whole counts from a family whose variance follows from its mean."""
        if self.family.estimates_dispersion or not self.family.counts:
            raise NotApplicableError(
                f"{what} is for the binomial, Poisson and negative binomial families, whose "
                f"variance is known, not for {self.family.name}. Use link_test and linearity_test."
            )
        if not self.has_whole_counts:
            raise NotApplicableError(
                f"{what} needs whole counts, but the response times its weight, or a binomial "
                "weight, is fractional. Use a quasi family, link_test and linearity_test."
            )

    @cached_property
    def is_binary(self) -> bool:
        """Whether each row is a single trial. Weights on 0s and 1s count separate cases."""
        if not self.family.has_trials or self.y.dot(1 - self.y):
            return False
        return all(block.trials is None or block.trials.max() <= 1 for block, _ in self._pieces)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are nothing but rounding."""
        largest = np.abs(self.y).max(initial=0)
        return bool(np.abs(self.y - self.mu).max(initial=0) <= 1e-12 * largest)

    @cached_property
    def has_whole_counts(self) -> bool:
        has_whole_trials = not self.family.has_trials or is_whole(self.weights)
        return has_whole_trials and is_whole(self.y * self.weights)

    @property
    def has_large_counts(self) -> bool:
        """Whether the expected counts, of failures too, meet Cochran's rule."""
        means = [self.mu, 1 - self.mu] if self.family.has_trials else [self.mu]
        return meets_cochran(self.weights * np.array(means), self.frequency)

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.any(self.weights != 1))


def fitted_rows_of(fit: FittedModel, purpose: str) -> FittedRows:
    """Those of a fit, for an analysis that needs working weights."""
    fit.require("working_weights", purpose)
    return FittedRows.of(fit.require_data(purpose)[1])


def require_random_sample(fit: FittedModel, purpose: str) -> None:
    """Refuse a survey fit, for a test that would take its sampling weights as counts."""
    if fit.covariance.survey:
        raise NotApplicableError(
            f"{purpose} would ignore the survey design. Use link_test, linearity_test and "
            "calibration, which allow for it."
        )


def fitted_counts_of(fit: FittedModel, purpose: str) -> FittedRows:
    """Like `fitted_rows_of`, for a test that takes the response to have its family's variance."""
    fitted, outcome = fitted_rows_of(fit, purpose), fit.record.outcome
    require_random_sample(fit, purpose)
    has_event = outcome.kind == "binary" or outcome.event is not None
    if fitted.models_risk(has_event) and not fitted.may_be_survival:
        raise NotApplicableError(
            f"{purpose} assumes {fit.family.label} variation, but the response is only ever 0 or "
            "1, which varies less. For a model of risks, use link_test, linearity_test and "
            "calibration."
        )
    return fitted
