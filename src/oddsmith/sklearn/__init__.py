"""Oddsmith's models as scikit-learn estimators."""

from oddsmith.errors import require_extra

require_extra("sklearn", "oddsmith.sklearn", "scikit-learn")

from oddsmith.sklearn.base import SeparationWarning  # noqa: E402
from oddsmith.sklearn.classifier import GLMClassifier  # noqa: E402
from oddsmith.sklearn.regressor import GLMRegressor  # noqa: E402

__all__ = ["GLMClassifier", "GLMRegressor", "SeparationWarning"]
