"""`GLMRegressor`."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_consistent_length, column_or_1d

from oddsmith.arrays import Floats
from oddsmith.core.predictor import mean_of
from oddsmith.design.frame.variables import require
from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.execution.threads import computing
from oddsmith.families import Family, Link, resolve_family
from oddsmith.families.domain import domain_of
from oddsmith.models.penalised.penalty import Penalty
from oddsmith.results import text
from oddsmith.sklearn.base import Estimator, fitting


class GLMRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A generalized linear model of a number.

    Args:
        family: As for `om.glm`, such as ``"poisson"`` or ``"tweedie(1.5)"``.
        link: As for `om.glm`. The default is the family's own, which for the gamma is the inverse.
        formula: The terms, with no response, such as ``"~ ns(age, 3) + sex * dose"``. The default
            is every column, with text and categories as factors.
        penalty: As for `om.glm`: ``"lasso"``, ``"ridge"``, ``"elastic_net"``, ``"group_lasso"`` or
            an `om.Penalty`. The default is none.
        strength: That of the penalty. The default is to choose it by cross-validation.
        l1_ratio: The lasso's share of an elastic net.
        fit_intercept: Whether to add an intercept.
        method: ``"ml"``, or ``"firth"`` for the Poisson and binomial families.
        cov: The covariance of `fit_`, as for `om.glm`.
        pickle_data: Whether a pickle or a copy keeps the training rows that `fit_` holds.

    Attributes:
        fit_: The whole Oddsmith fit, with its standard errors, tests and checks.
        coef_: The slopes, which like `intercept_` are finite even where those of `fit_` are not.
    """

    _extremes: tuple[float, float] | None

    def __init__(
        self,
        family: str | Family = "gaussian",
        link: str | Link | None = None,
        *,
        formula: str | None = None,
        penalty: str | Penalty | None = None,
        strength: float | None = None,
        l1_ratio: float | None = None,
        fit_intercept: bool = True,
        method: str = "ml",
        cov: str | None = None,
        pickle_data: bool = False,
    ) -> None:
        self.formula, self.penalty = formula, penalty
        self.strength, self.l1_ratio = strength, l1_ratio
        self.family, self.link, self.pickle_data = family, link, pickle_data
        self.fit_intercept, self.method, self.cov = fit_intercept, method, cov

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(OddsmithError):  # which is for `fit` to report
            tags.target_tags.positive_only = resolve_family(self.family).means[0] == 0
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_extremes": self._extreme_means()} if "fit_" in state else state

    def _extreme_means(self) -> tuple[float, float]:
        """The highest and lowest fitted means, which a pickle has no rows to work out from."""
        if self._extremes is not None:
            return self._extremes
        fitted = self.fit_.predict()
        return float(np.nanmax(fitted)), float(np.nanmin(fitted))

    @fitting()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Args:
            X: A dense or sparse matrix, or a frame, which may have text and categories.
            y: The response.
            sample_weight: The prior weights.

        Returns:
            The estimator.
        """
        X, y, weights = self._read(X, y, sample_weight, y_numeric=True)
        settings = {"family": resolve_family(self.family), "link": self.link, "weights": weights}
        fit = self._fitted(X, y.astype(float, copy=False), **settings)
        typical = 0.0
        if fit.status == "separated":
            training, solution = fit._model.require_data("Predicting")
            typical = replace(solution.problem, blocks=training.encoded.blocks).typical_mean()
        coef = self._finite_coefficients(fit._model, typical)[0]
        self.fit_, self.intercept_, self.coef_ = fit, float(coef[0]), coef[1:]
        self._extremes = None
        return self

    @computing()
    def predict(self, X: Any) -> Floats:
        """The mean for each row. It is always finite."""
        eta, fit = self._linear_predictor(X), self.fit_
        mean = mean_of(eta, fit.link, domain_of(fit.family, fit.link))
        if (infinite := ~np.isfinite(mean)).any():
            mean[infinite] = np.where(mean[infinite] > 0, *self._extreme_means())
            warnings.warn(
                f"The {fit.link.name} link gives no finite mean for "
                f"{text.count(infinite.sum(), 'row')}, so the most extreme fitted mean is used.",
                OddsmithWarning,
                stacklevel=3,
            )
        return mean

    @fitting()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that is explained. For the Gaussian family it is R²."""
        mean, family = self.predict(X), self.fit_.family
        y = column_or_1d(y, dtype=float)
        check_consistent_length(mean, y, sample_weight)
        rule = f"For the {family.name} family, it must be {family.describe_range()}."
        require(family.admits(y), y, "y", lambda row: f"row {row + 1}", rule)
        counted = slice(None) if sample_weight is None else np.asarray(sample_weight) > 0
        weights = None if sample_weight is None else np.asarray(sample_weight)[counted]
        y, mean = y[counted], mean[counted]
        residual, null = (
            np.average(np.where(y == mu, 0.0, family.deviance(y, mu)), weights=weights)
            for mu in (mean, np.full(len(y), np.average(y, weights=weights)))
        )
        # As in scikit-learn's R², a response that never varies scores 1 if matched, or else 0.
        return float(1 - residual / null) if y.min() < y.max() else float(residual == 0)
