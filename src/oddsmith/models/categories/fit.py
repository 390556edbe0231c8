"""The public face of a multinomial or ordinal model."""

from oddsmith.fit import Fit
from oddsmith.models.categories.model import CategoryModel


class CategoryFit(Fit):
    """A fit to a response with several categories."""

    _model: CategoryModel

    @property
    def categories(self) -> list[str]:
        """The response's categories, with the reference or the lowest first."""
        return self._model.categories
