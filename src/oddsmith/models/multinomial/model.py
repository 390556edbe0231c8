"""A fitted multinomial model."""

from oddsmith.models.categories.model import CategoryModel


class MultinomialModel(CategoryModel):
    """Baseline-category logits: a linear predictor for each category but the reference."""
