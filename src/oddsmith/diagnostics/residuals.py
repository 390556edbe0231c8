"""Residuals and measures of influence, for the rows that a fit used."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.blocks import Block
from oddsmith.design.encoding import EncodedDesign
from oddsmith.diagnostics.fitted_rows import FittedRows, NotApplicableError, is_whole
from oddsmith.errors import Advice
from oddsmith.families import Binomial
from oddsmith.prediction.linear_predictor import mean_of, on_fitted_rows
from oddsmith.solve.solution import Solution


@dataclass(frozen=True)
class Residuals:
    """Each result has one value for each row used, in their order."""

    encoded: EncodedDesign
    solution: Solution
    dispersion: float

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows.of(self.solution)

    @cached_property
    def _free(self) -> Mask | None:
        masks = [m for m in (self.solution.separated, self.solution.boundary_rows) if m is not None]
        return ~np.logical_or.reduce(masks) if masks else None

    @cached_property
    def _origins(self) -> Integers:
        return self.encoded.by_row(np.arange(self.encoded.blocks.n_rows))

    def _by_row(self, values: Floats) -> Floats:
        return values if self.encoded.keys is None else values[self._origins]

    def spread(self, values: Floats, boundary_rows: Floats | float = np.nan) -> Floats:
        """From the solver's rows to all those used. Separated rows are fitted exactly: 0."""
        if self._free is not None:
            values, free = np.zeros((len(self._free), *values.shape[1:])), values
            values[self._free] = free
            if self.solution.boundary_rows is not None:
                values[self.solution.boundary_rows] = boundary_rows
        return self._by_row(values)

    @cached_property
    def _all(self) -> tuple[Floats, Floats, Floats]:
        """The responses, means and weights of all the encoded rows."""
        if self._free is None:
            return self.fitted.y, self.fitted.mu, self.fitted.weights
        solution, blocks, domain = self.solution, self.encoded.blocks, self.solution.problem.domain
        eta = on_fitted_rows(solution.estimates, self.encoded, domain, solution.separated, None).eta
        if solution.boundary_rows is not None:
            ends, held = np.array(domain.ends), eta[solution.boundary_rows]
            eta[solution.boundary_rows] = ends[np.abs(held[:, None] - ends).argmin(axis=1)]
        weights = blocks.join(lambda block: block.weighted_responses().each_weight)
        return blocks.join(lambda b: b.y), mean_of(eta, solution.problem.link, domain), weights

    def _at_pinned(self, deviance: bool) -> Floats | float:
        if self.solution.boundary_rows is None:
            return 0.0
        y, mu, weights = (values[self.solution.boundary_rows] for values in self._all)
        family = self.solution.problem.family
        squares = family.deviance(y, mu) if deviance else np.square(y - mu) / family.variance(mu)
        return np.where(y == mu, 0.0, np.sign(y - mu) * np.sqrt(weights * squares))

    @cached_property
    def _deviance(self) -> Floats:
        """Deviance residuals, with the sign of the Pearson ones: that of the pull on η."""
        return np.copysign(np.sqrt(self.fitted.deviances), self.fitted.pearson)

    @cached_property
    def _inflation(self) -> Floats:
        """1 / (1 − h). A row of leverage 1 has no residual to speak of."""
        inflation = 1 / (1 - self.fitted.leverage)
        inflation[np.isinf(inflation)] = np.nan
        return inflation

    @cached_property
    def _scale_without(self) -> Floats:
        """The root of the mean deviance once each row is left out, to first order."""
        fitted = self.fitted
        if fitted.df_resid <= 1:
            return np.full(len(fitted), np.nan)
        own = np.where(fitted.leverage < 1, fitted.deviances * self._inflation, 0.0)
        return np.sqrt((self.solution.deviance - own) / (fitted.df_resid - 1))

    def response(self) -> Floats:
        y, mu, _ = self._all
        return self._by_row(y - mu)

    def pearson(self) -> Floats:
        return self.spread(self.fitted.direction * self.fitted.pearson, self._at_pinned(False))

    def deviance(self) -> Floats:
        return self.spread(self.fitted.direction * self._deviance, self._at_pinned(True))

    def standardized(self) -> Floats:
        scale = self.fitted.direction / np.sqrt(self.dispersion)
        return self.spread(scale * self._deviance * np.sqrt(self._inflation))

    def studentized(self) -> Floats:
        """Williams's approximation to the fall in deviance from leaving the row out."""
        fitted = self.fitted
        fall = fitted.deviances + np.square(fitted.pearson) * fitted.leverage * self._inflation
        residuals = np.copysign(np.sqrt(fall), fitted.direction * fitted.pearson)
        if fitted.problem.family.estimates_dispersion:
            residuals /= self._scale_without
        else:
            residuals /= np.sqrt(self.dispersion)
        return self.spread(residuals)

    def quantile(self, rng: np.random.Generator) -> Floats:
        """Dunn and Smyth's residuals, worked out from whichever tail is the smaller."""
        from scipy.special import ndtri

        from oddsmith.families.distributions import CountDistribution, distribution_of

        (y, mu, weights), family = self._all, self.solution.problem.family
        law = distribution_of(family, mu, self.dispersion, weights)
        if law is None:
            raise NotApplicableError(
                Advice(
                    f"Quantile residuals need a distribution, but this {family.name} family gives "
                    'only a mean and a variance. Use kind="standardized".',
                    kind="standardized",
                )
            )
        if isinstance(law, CountDistribution):
            counts = y / law.scale
            if not is_whole(counts) or (isinstance(family, Binomial) and not is_whole(weights)):
                raise NotApplicableError(
                    Advice(
                        "Quantile residuals need whole counts, but the response times its "
                        'weight, or a binomial weight, is fractional. Use kind="standardized".',
                        kind="standardized",
                    )
                )
            y = counts.round() * law.scale
        at = law.tails(y)
        before = law.tails_before(y) if law.has_atoms else at
        (lower, upper), (below, above) = (map(self._by_row, pair) for pair in (at, before))
        share = rng.random(len(lower))
        left, right = below + share * (lower - below), upper + (1 - share) * (above - upper)
        residuals = ndtri(np.minimum(left, right)) * np.where(left < right, 1, -1)
        if (lost := np.isinf(residuals)).any():
            # So far out that the tail underflows, the deviance residual is its leading term.
            residuals[lost] = self.deviance()[lost] / np.sqrt(self.dispersion)
        return residuals

    def leverage(self) -> Floats:
        return self.spread(self.fitted.leverage)

    def cooks_distance(self) -> Floats:
        estimates = self.solution.estimates
        rank = len(estimates.finite) - len(estimates.aliased)
        distance = np.square(self.fitted.pearson * self._inflation)
        distance *= self.fitted.leverage
        distance /= self.dispersion * rank
        return self.spread(distance)

    def dfbetas(self, columns: Integers) -> Floats:
        """How far leaving each row out lowers these coefficients, in standard errors."""
        estimates, encoded, fitted = self.solution.estimates, self.encoded, self.fitted
        covariance = estimates.root @ estimates.root[columns].T
        own = columns, np.arange(len(columns))
        covariance[own] += estimates.diagonal[columns]
        errors = np.sqrt(estimates.variances()[columns])
        stored = encoded.to_stored @ (encoded.shift(+1) @ covariance) / errors
        pull = self._deviance * np.sqrt(fitted.working) * self._inflation / self._scale_without
        result = np.empty((len(fitted), len(columns)))

        def fill(block: Block, rows: slice) -> None:
            np.multiply(fitted.own_design(block).times(stored), pull[rows, None], out=result[rows])

        list(fitted.each(fill))
        result = self.spread(result)
        result[:, np.isnan(errors)] = np.nan
        return result
