"""A fitted ordinal model."""

from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.ordinal.description import OrdinalDescription


class OrdinalModel(CategoryModel):
    """Cumulative links: linear predictors that differ only in their thresholds."""

    @property
    def description(self) -> OrdinalDescription:
        return OrdinalDescription(self)
