"""Residuals and measures of influence.

Response, Pearson and quantile residuals need only a model's `Predictor`. The others need working
weights too.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from oddsmith import arguments
from oddsmith.arrays import Floats, Integers, Mask, is_whole
from oddsmith.core.model import FittedModel
from oddsmith.design.encoded.blocks import Block
from oddsmith.diagnostics.fitted_rows import FittedRows, fitted_rows_of
from oddsmith.errors import Advice, NotApplicableError, choose
from oddsmith.execution.threads import computing
from oddsmith.families import Binomial
from oddsmith.inference.covariance import residual_scale
from oddsmith.prediction.linear_predictors import on_fitted_rows
from oddsmith.prediction.new_data import in_place
from oddsmith.validation.reading import link_of_mean

_KINDS = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")


@computing()
def residuals(fit: FittedModel, kind: str | None = None, *, seed: int | None = 0) -> Floats:
    """The result of `Fit.residuals`."""
    found = Residuals(fit, "A residual" if kind is None else f"A {kind} residual")
    if kind is None:
        kind = "deviance" if found.is_glm else "pearson"
    return found.in_place(found.of_kind(kind, seed))


class Residuals:
    """Each result has one value for each row that the fit used, in their order."""

    def __init__(self, fit: FittedModel, purpose: str) -> None:
        fit.require("mean", purpose)
        self.fit, self.purpose, self._mean = fit, purpose, fit.predictor.scales["response"]
        self.training, self.solution = fit.require_data(purpose)
        self.dispersion, self.is_glm = residual_scale(fit), fit.predictor.is_single(self._mean)

    @cached_property
    def fitted(self) -> FittedRows:
        return fitted_rows_of(self.fit, self.purpose)

    def of_kind(self, kind: str, seed: int | None) -> Floats:
        """The residuals of the kind that a user named."""
        spelled = kind.lower().replace("ised", "ized") if isinstance(kind, str) else kind
        name = choose("kind of residual", spelled, dict(zip(_KINDS, _KINDS, strict=True)))
        return self.quantile(seed) if name == "quantile" else getattr(self, name)()

    def in_place(self, values: Floats) -> Floats:
        """From the rows used to all the data's rows, with NaN for the others."""
        return in_place(values, self.training.used_rows, self.fit.record.row_counts.given)

    def _by_row(self, values: Floats) -> Floats:
        """From the blocks, where identical rows are collapsed, to the rows used."""
        return self.training.encoded.by_row(values)

    def spread(self, values: Floats, on_boundary: Floats | float = np.nan) -> Floats:
        """From the rows of `fitted` to those used. Separated rows are fitted exactly: 0."""
        if (excluded := self.fit.likelihood(self.purpose, chunked=False).excluded_rows) is not None:
            values, included = np.zeros((len(excluded), *values.shape[1:])), values
            values[~excluded] = included
            if self.solution.boundary_rows is not None:
                values[self.solution.boundary_rows] = on_boundary
        return self._by_row(values)

    @cached_property
    def _eta(self) -> Floats:
        """The linear predictors of all the blocks' rows."""
        eta = on_fitted_rows(self.fit.predictor, self.training.encoded, self.solution.separated)
        if (rows := self.solution.boundary_rows) is not None:
            ends = np.array(self._mean.domain.ends)
            eta[0, rows] = ends[np.abs(eta[0, rows, None] - ends).argmin(axis=1)]
        return eta

    @cached_property
    def _responses(self) -> tuple[Floats, Floats, Floats]:
        """The responses, means and prior weights of all the blocks' rows."""
        blocks = self.training.encoded.blocks
        weights = blocks.join(lambda block: block.weighted_responses().each_weight)
        return blocks.join(lambda block: block.y), self._mean.value(self._eta)[0], weights

    def _on_boundary(self, deviance: bool) -> Floats | float:
        rows = self.solution.boundary_rows
        return 0.0 if rows is None else self._from_means(deviance, rows)

    @cached_property
    def _deviance(self) -> Floats:
        """Deviance residuals, with the sign of the score."""
        return np.copysign(np.sqrt(self.fitted.deviances), self.fitted.pearson)

    @cached_property
    def _inflation(self) -> Floats:
        """1 / (1 − h), or NaN for a row of leverage 1, whose residual is always zero."""
        inflation = 1 / (1 - self.fitted.leverage)
        inflation[np.isinf(inflation)] = np.nan
        return inflation

    @cached_property
    def _deleted_scale(self) -> Floats:
        """The root of the mean deviance once each row is left out, to first order."""
        fitted = self.fitted
        if fitted.df_resid <= 1:
            return np.full(len(fitted), np.nan)
        own = np.where(fitted.leverage < 1, fitted.deviances * self._inflation, 0.0)
        return np.sqrt((self.solution.deviance - own) / (fitted.df_resid - 1))

    def linear_predictor(self) -> Floats:
        """The link of the mean. It is not finite for a row that is separated or on a boundary."""
        eta, on_boundary = link_of_mean(self.fit, self._eta), self.solution.boundary_rows
        return self._by_row(eta if on_boundary is None else np.where(on_boundary, np.nan, eta))

    def response(self) -> Floats:
        y, mu, _ = self._responses
        return self._by_row(y - mu)

    def _from_means(self, deviance: bool, rows: Mask | slice = slice(None)) -> Floats:
        """Deviance or Pearson residuals of the blocks' rows, without the working weights."""
        y, mu, weights = (values[rows] for values in self._responses)
        family = self.fit.family
        squares = family.deviance(y, mu) if deviance else np.square(y - mu) / family.variance(mu)
        return np.where(y == mu, 0.0, np.sign(y - mu) * np.sqrt(weights * np.abs(squares)))

    @property
    def _has_only_means(self) -> bool:
        return self.is_glm and "working_weights" in self.fit.unsupported

    def pearson(self) -> Floats:
        if self._has_only_means:
            return self._by_row(self._from_means(deviance=False))
        if self.is_glm:
            # These come from the score, which keeps its precision where μ rounds to a limit.
            values = self.fitted.direction * self.fitted.pearson
            return self.spread(values, self._on_boundary(deviance=False))
        y, mu, weights = self._responses
        variance = self.fit.predictor.variance(self._eta) / weights
        return self._by_row(np.where(y == mu, 0.0, (y - mu) / np.sqrt(variance)))

    def deviance(self) -> Floats:
        if self._has_only_means:
            return self._by_row(self._from_means(deviance=True))
        return self.spread(self.fitted.direction * self._deviance, self._on_boundary(deviance=True))

    def standardized(self) -> Floats:
        scale = self.fitted.direction / np.sqrt(self.dispersion)
        return self.spread(scale * self._deviance * np.sqrt(self._inflation))

    def studentized(self) -> Floats:
        """Williams's approximation to the fall in deviance from leaving the row out."""
        fitted = self.fitted
        fall = fitted.deviances + np.square(fitted.pearson) * fitted.leverage * self._inflation
        is_estimated = fitted.family.estimates_dispersion
        scale = self._deleted_scale if is_estimated else np.sqrt(self.dispersion)
        return self.spread(np.copysign(np.sqrt(fall), fitted.direction * fitted.pearson) / scale)

    def quantile(self, seed: int | None) -> Floats:
        """Dunn and Smyth's residuals, computed from whichever tail is the smaller."""
        from scipy.special import ndtri

        from oddsmith.families.distributions import CountDistribution

        (y, mu, weights), family = self._responses, self.fit.family
        if self.fit.covariance.survey and self.fit.record.spec.arguments.keys() & {"weights"}:
            raise _no_quantiles("weights that are precisions or counts, but these are a survey's")
        distribution = self.fit.predictor.distribution(self._eta, weights)
        if self._mean.is_probability and family.counts and family.is_unbounded_count:
            # A count family was fitted for risk ratios, but each response is a single trial.
            distribution = Binomial().distribution(np.minimum(mu, 1))
        if distribution is None:
            raise _no_quantiles(
                f"a distribution, but this {family.name} family gives only a mean and a variance"
            )
        if isinstance(distribution, CountDistribution):
            counts = y / distribution.scale
            if not is_whole(counts) or (family.has_trials and not is_whole(weights)):
                raise _no_quantiles(
                    "whole counts, but the response times its weight, or a binomial weight, is "
                    "fractional"
                )
            y = counts.round() * distribution.scale
        at = distribution.tails(y)
        before = distribution.tails_before(y) if distribution.has_atoms else at
        (lower, upper), (below, above) = (map(self._by_row, pair) for pair in (at, before))
        share = arguments.generator(seed).random(len(lower))
        left, right = below + share * (lower - below), upper + (1 - share) * (above - upper)
        residuals = ndtri(np.minimum(left, right)) * np.where(left < right, 1, -1)
        if (lost := np.isinf(residuals)).any() and self.is_glm:
            # Where the tail underflows, the deviance residual is its leading term.
            residuals[lost] = self.deviance()[lost] / np.sqrt(self.dispersion)
        return residuals

    def leverage(self) -> Floats:
        return self.spread(self.fitted.leverage)

    def cooks_distance(self) -> Floats:
        distance = np.square(self.fitted.pearson * self._inflation)
        distance *= self.fitted.leverage
        distance /= self.dispersion * self.fit.rank
        return self.spread(distance)

    def dfbetas(self, columns: Integers) -> Floats:
        """How far leaving each row out lowers these coefficients, in standard errors."""
        estimates, encoded, fitted = self.solution.estimates, self.training.encoded, self.fitted
        covariance = estimates.root @ estimates.root[columns].T
        covariance[columns, np.arange(len(columns))] += estimates.diagonal[columns]
        errors = np.sqrt(estimates.variances()[columns])
        stored = encoded.to_stored @ (encoded.shift(+1) @ covariance) / errors
        size = self._deviance * np.sqrt(fitted.working) * self._inflation / self._deleted_scale
        result = np.empty((len(fitted), len(columns)))

        def fill(block: Block, rows: slice) -> None:
            np.multiply(fitted.own_design(block).times(stored), size[rows, None], out=result[rows])

        list(fitted.each(fill))
        result = self.spread(result)
        result[:, np.isnan(errors)] = np.nan
        return result


def _no_quantiles(need: str) -> NotApplicableError:
    words = f'Quantile residuals need {need}. Use kind="standardized".'
    return NotApplicableError(Advice(words, kind="standardized"))
