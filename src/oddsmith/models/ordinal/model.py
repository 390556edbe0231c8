"""A fitted ordinal model."""

from oddsmith.models.categories.model import CategoryModel


class OrdinalModel(CategoryModel):
    """Cumulative links: linear predictors that differ only in their thresholds."""
