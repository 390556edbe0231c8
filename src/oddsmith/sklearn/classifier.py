"""`GLMClassifier`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor
from oddsmith.data.columns import label
from oddsmith.errors import OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.families import Link
from oddsmith.families.domain import domain_of
from oddsmith.models.penalised.penalty import Penalty
from oddsmith.sklearn.base import Estimator, fitting

_SMALLEST_LOG = np.log(np.finfo(float).tiny)


class GLMClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Logistic regression: binomial for two classes, and multinomial for more.

    Args:
        link: As for `om.glm`. More than two classes need ``"logit"``.
        formula: The terms, with no response, such as ``"~ ns(age, 3) + sex * dose"``. The default
            is every column, with text and categories as factors.
        penalty: As for `om.glm`: ``"lasso"``, ``"ridge"``, ``"elastic_net"``, ``"group_lasso"`` or
            an `om.Penalty`. The default is none.
        strength: That of the penalty. The default is to choose it by cross-validation.
        l1_ratio: The lasso's share of an elastic net.
        fit_intercept: Whether to add an intercept.
        method: ``"ml"``, or for two classes ``"firth"``, whose estimates are always finite.
        cov: The covariance of `fit_`, as for `om.glm`.
        pickle_data: Whether a pickle or a copy keeps the training rows that `fit_` holds.

    Attributes:
        fit_: The whole Oddsmith fit, with its standard errors and tests.
        classes_: The labels that have any weight, sorted.
        coef_: The slopes, which like `intercept_` are finite even where those of `fit_` are not.
            There is one row for two classes, and else one for each.
    """

    def __init__(
        self,
        link: str | Link = "logit",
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
        self.link, self.fit_intercept, self.method, self.cov = link, fit_intercept, method, cov
        self.pickle_data = pickle_data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes_many_classes()
        return tags

    def _takes_many_classes(self) -> bool:
        return str(getattr(self.link, "name", self.link)).lower() == "logit" and self.method == "ml"

    @fitting()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Args:
            X: A dense or sparse matrix, or a frame, which may have text and categories.
            y: Each row's class.
            sample_weight: Multiplies each row's log-likelihood.

        Returns:
            The estimator.
        """
        X, y, weights = self._read(X, y, sample_weight)
        classes, codes = _classes(y, weights)
        levels = tuple(map(label, classes.tolist()))
        response = Factor(codes, levels)
        if len(classes) == 2:
            settings = {"family": "binomial", "link": self.link, "event": levels[1]}
        elif self._takes_many_classes():
            settings = {"family": "multinomial"}
        else:
            raise OddsmithError(
                f"Only binary classification is supported with link={self.link!r} and method="
                f"{self.method!r}, but y has {len(classes)} classes. Use the defaults of those two."
            )
        fit = self._fitted(X, response, weights=weights, **settings)
        coef = self._finite_coefficients(fit._model, typical=0.5)
        if 1 < len(coef) < len(classes):  # measured from the first class
            coef = np.pad(coef, [(1, 0), (0, 0)])
            coef -= coef.mean(axis=0)
        self.fit_, self.classes_ = fit, classes
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each class's linear predictor, or for two classes one that is positive for the second."""
        eta = self._linear_predictor(X)
        if eta.shape[1] > 1:
            return eta
        # Under a link that is not symmetric, η is not 0 where the probability is a half.
        link = self.fit_.link
        middle = link.link(np.array([0.5]))
        return (eta[:, 0] - middle) * np.sign(link.derivative(middle))

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`. None is exactly 0."""
        return np.exp(self.predict_log_proba(X))

    @computing()
    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, which are finite, and accurate where a probability rounds to 1."""
        eta, fit = self._linear_predictor(X), self.fit_
        if eta.shape[1] > 1:
            logs = log_softmax(eta, axis=1)
        else:
            inside = np.clip(eta[:, 0], *domain_of(fit.family, fit.link).ends)
            logs = np.column_stack(fit.link.log_tails(inside)[::-1])
        return np.maximum(logs, _SMALLEST_LOG)


def _classes(y: Any, weights: Floats | None) -> tuple[Any, Integers]:
    """The labels with any weight, and each row's position among them."""
    # This check is slow, and has nothing to find in a response of zeros and ones.
    if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
        check_classification_targets(y)
    classes = np.unique(y if weights is None else y[weights > 0])
    if len(classes) < 2:
        raise OddsmithError(
            f"The rows have one class, {label(classes.tolist()[0])}, and a classifier needs two. "
            "In cross-validation, use stratified folds."
        )
    # A row of no weight is left out, whichever class it is given.
    return classes, np.minimum(classes.searchsorted(y), len(classes) - 1)
