"""What is said when an analysis for `om.glm` is asked of a model with several categories."""

from oddsmith.errors import OddsmithError
from oddsmith.fit import Fit
from oddsmith.models.categories.families import Categories


class _NotOfferedError(OddsmithError, AttributeError):
    """Being an `AttributeError` too keeps `hasattr` truthful about a method."""


def not_offered(family: Categories, what: str) -> OddsmithError:
    """The error for an analysis that these models lack."""
    return _NotOfferedError(
        f"There is no {what} for {family.name} models. They have table(), anova(), confint(), "
        "effects() and om.compare. For the rest, fit one category against the others with om.glm."
    )


def refuse_categories(model: object, what: str) -> None:
    """Raise that error if the model is such a fit."""
    if isinstance(model, Fit) and isinstance(model.family, Categories):
        raise not_offered(model.family, what)
