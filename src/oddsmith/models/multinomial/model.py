"""A fitted multinomial model."""

from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.multinomial.description import MultinomialDescription


class MultinomialModel(CategoryModel):
    """Baseline-category logits: a linear predictor for each category but the reference."""

    @property
    def description(self) -> MultinomialDescription:
        return MultinomialDescription(self)
