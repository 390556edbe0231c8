"""What the estimators share: scikit-learn's input as a model's data, and finite coefficients."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.errors import OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.results.table import free_name
from oddsmith.sklearn.finite_coefficients import smallest_coefficients

# The intercept's weight, relative to a slope's, in the norm that `smallest_coefficients` minimises.
_INTERCEPT_WEIGHT = 1e-3


class EstimatorError(OddsmithError, ValueError):
    """Bad input to an estimator, which scikit-learn expects to be a `ValueError`."""


@contextmanager
def fitting() -> Iterator[None]:
    """Run with the library's threads, and raise its errors as `ValueError`s. Also a decorator."""
    try:
        with computing():
            yield
    except OddsmithError as error:
        raise EstimatorError(*error.args) from error


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model of a matrix, whose predictions come from `coef_` and `intercept_`."""

    fit_intercept: bool
    pickle_data: bool
    coef_: Floats
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickles are shared, so by default they hold no training rows."""
        state = dict(super().__getstate__())
        if "fit_" in state and not self.pickle_data:
            state["fit_"] = state["fit_"].without_data()
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _read(self, X: Any, y: Any, weights: Any, **checks: bool) -> tuple[Floats, Any, Any]:
        """The checked input, with X dense."""
        # A fit that fails must not leave an earlier one's results beside its own columns.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
        if issparse(X):
            if (size := X.shape[0] * X.shape[1]) > limits.SPARSE_VALUES:
                raise OddsmithError(
                    f"A sparse X is made dense, and this one has {size:,} values; the "
                    f"limit is {limits.SPARSE_VALUES:,}. Give the factors to om.glm unencoded."
                )
            X = X.toarray(order="F")
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
            if weights.shape != y.shape:
                raise OddsmithError(f"sample_weight needs shape {y.shape}, not {weights.shape}.")
            if weights.min() < 0 or not weights.any():
                raise OddsmithError("sample_weight cannot be negative, or be zero for every row.")
        return X, y, weights

    def _formula_and_data(self, X: Floats, response: Any) -> tuple[str, dict[str, Any]]:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        columns = dict(zip(map(str, names), X.T, strict=True))
        left = free_name("y", columns)
        formula = f"{left} ~ ." if self.fit_intercept else f"{left} ~ 0 + ."
        return formula, columns | {left: response}

    def _finite_coefficients(
        self, fit: FittedModel, X: Floats, weights: Any, typical: float
    ) -> Floats:
        """For each linear predictor, the intercept and then the slopes."""
        estimates = fit.record.estimates
        coef, count = estimates.finite, len(fit.record.parameters.labels)
        if estimates.null.size or estimates.recession_directions.size:
            # Each class's coefficients are measured from the mean of all, so none is a reference.
            centring = np.linalg.cholesky(np.eye(count) - 1 / (count + 1)).T
            metric = np.kron(centring, self._standardising(X, weights))
            coef = smallest_coefficients(fit.require_data("Predicting")[1], metric, typical)
        return np.pad(coef.reshape(count, -1), [(0, 0), (int(not self.fit_intercept), 0)])

    def _standardising(self, X: Floats, weights: Any) -> Floats:
        """From coefficients to those of standardised columns, so that units make no difference."""
        centre = np.average(X, axis=0, weights=weights) * bool(self.fit_intercept)
        spread = np.sqrt(np.average(np.square(X - centre), axis=0, weights=weights))
        spread = np.where(spread > 1e-13 * np.abs(centre), spread, np.abs(centre) + (centre == 0))
        if not self.fit_intercept:
            return np.diag(spread)
        matrix = np.diag(np.append(_INTERCEPT_WEIGHT, spread))
        matrix[0, 1:] = _INTERCEPT_WEIGHT * centre
        return matrix

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return X @ self.coef_.T + self.intercept_
