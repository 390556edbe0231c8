"""What the estimators share: scikit-learn's input as a model's data, and finite coefficients."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from oddsmith.api import glm, glm_arrays
from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.data import Source
from oddsmith.data.frames import Extended
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.results import text
from oddsmith.results.table import free_name
from oddsmith.sklearn.finite_coefficients import smallest_coefficients
from oddsmith.sklearn.frames import (
    FrameEncoder,
    columns_of,
    has_categories,
    refuse_missing,
    whole_formula,
)

# The intercept's weight, relative to a slope's, in the norm that `smallest_coefficients` minimises.
_INTERCEPT_WEIGHT = 1e-3
_NUMBERS = {"accept_sparse": ["csr", "csc"], "dtype": [np.float64, np.float32]}


class EstimatorError(OddsmithError, ValueError):
    """Bad input to an estimator, which scikit-learn expects to be a `ValueError`."""


class SeparationWarning(OddsmithWarning, ConvergenceWarning):  # type: ignore[misc]
    """The maximum likelihood estimates are infinite, so the predictions are overconfident."""


@contextmanager
def fitting() -> Iterator[None]:
    """Run with the library's threads, and raise its errors as `ValueError`s. Also a decorator."""
    try:
        with computing():
            yield
    except OddsmithError as error:
        raise EstimatorError(*error.args) from error


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model whose predictions come from `coef_` and `intercept_`."""

    formula: str | None
    penalty: Any
    strength: float | None
    l1_ratio: float | None
    method: str
    cov: str | None
    fit_: Fit
    # How to encode new rows, unless they are the design matrix as they stand.
    _encoder: FrameEncoder | None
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

    def _read(self, X: Any, y: Any, weights: Any, **checks: bool) -> tuple[Any, Any, Any]:
        """The checked input. X is a matrix of numbers, or else a source of columns."""
        # A fit that fails must not leave an earlier one's results beside its own columns.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        if self.formula is None and not has_categories(X):
            X, y = validate_data(self, X, y, **_NUMBERS, **checks)
        else:
            y = validate_data(self, y=y, **checks)
            check_consistent_length(validate_data(self, X, skip_check_array=True), y)
            X = columns_of(X)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
            if weights.shape != y.shape:
                raise OddsmithError(f"sample_weight needs shape {y.shape}, not {weights.shape}.")
            if weights.min() < 0 or not weights.any():
                raise OddsmithError("sample_weight cannot be negative, or be zero for every row.")
        return X, y, weights

    def _fitted(self, X: Any, response: Any, **settings: Any) -> Fit:
        """The Oddsmith fit. `settings` are keywords of `om.glm`."""
        settings |= {"method": self.method, "cov": self.cov, "penalty": self.penalty}
        if self.penalty is not None:
            settings |= {"strength": self.strength, "l1_ratio": self.l1_ratio}
        elif self.strength is not None or self.l1_ratio is not None:
            raise OddsmithError('strength and l1_ratio need a penalty, such as penalty="lasso".')
        self._encoder = None
        if not isinstance(X, Source):
            names = getattr(self, "feature_names_in_", None)
            return glm_arrays(X, response, intercept=self.fit_intercept, names=names, **settings)
        name = free_name("y", X.names)
        formula = whole_formula(self.formula, name, self.fit_intercept)
        fit = glm(formula, Extended(X, {name: response}), **settings)
        spec, missing = fit._model.record.spec, fit._model.record.row_counts.missing
        refuse_missing(X, {own: X.column(own) for own in missing if X.find(own)})
        self._encoder = FrameEncoder.of(spec, X, settings["weights"])
        return fit

    def _finite_coefficients(self, fit: FittedModel, typical: float) -> Floats:
        """For each linear predictor, the intercept and then the slopes."""
        estimates, has_intercept = fit.record.estimates, fit.record.spec.schema.intercept
        coef, count = estimates.finite, len(fit.record.parameters.labels)
        if estimates.null.size or estimates.recession_directions.size:
            training, solution = fit.require_data("Predicting")
            # Each class's coefficients are measured from the mean of all, so none is a reference.
            centring = np.linalg.cholesky(np.eye(count) - 1 / (count + 1)).T
            metric = np.kron(centring, _standardising(training.encoded, has_intercept))
            coef = smallest_coefficients(solution, metric, typical)
        if rows := fit.record.separated:
            warnings.warn(
                f"The data are separated: {text.count(rows.count, 'row')} can be fitted perfectly, "
                "so some estimates are infinite and the predictions are overconfident. Give "
                'penalty="ridge" or penalty="lasso".',
                SeparationWarning,
                stacklevel=4,
            )
        return np.pad(coef.reshape(count, -1), [(0, 0), (int(not has_intercept), 0)])

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        if (encoder := self._encoder) is None:
            return validate_data(self, X, reset=False, **_NUMBERS) @ self.coef_.T + self.intercept_
        validate_data(self, X, reset=False, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None)
        coef = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)]).T
        with fitting():
            source = columns_of(X, None if names is None else list(names))
            eta = encoder.linear_predictors(source, coef[int(not encoder.spec.schema.intercept) :])
        return eta if self.coef_.ndim > 1 else eta[:, 0]


def _standardising(encoded: EncodedDesign, has_intercept: bool) -> Floats:
    """From coefficients to those of standardised columns, so that units make no difference."""

    def sums(block: Block) -> tuple[float, Any]:
        return block.weight(), block.design.gram(block.weigh(np.ones(len(block))))

    weight, gram = encoded.blocks.sum(sums)
    moments = encoded.to_stored.T @ (encoded.to_stored.T @ gram.whole()).T / weight
    shift = moments[0] * has_intercept
    centre, spread = encoded.centre + shift, np.sqrt(np.maximum(moments.diagonal() - shift**2, 0))
    is_constant = spread <= 1e-13 * np.abs(centre) + 1e-7 * np.abs(shift)
    matrix = np.diag(np.where(is_constant, np.abs(centre) + (centre == 0), spread))
    if has_intercept:
        matrix[0] = _INTERCEPT_WEIGHT * centre
    return matrix
