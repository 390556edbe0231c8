"""A fitted multinomial model."""

from oddsmith.design.spec import DesignSpec
from oddsmith.errors import OddsmithError
from oddsmith.models.categories.families import Multinomial
from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.multinomial.description import MultinomialDescription
from oddsmith.models.multinomial.predictor import MultinomialPredictor


class MultinomialModel(CategoryModel):
    """Baseline-category logits: a linear predictor for each category but the reference."""

    kind = "multinomial"
    family_class = Multinomial

    @classmethod
    def check_design(cls, spec: DesignSpec) -> None:
        if spec.offsets or "offset" in spec.arguments:
            raise OddsmithError(
                "A multinomial model has a linear predictor for each category, and one offset "
                "cannot say what to add to which. Remove offset(), or use its column as a "
                "predictor."
            )

    @property
    def description(self) -> MultinomialDescription:
        return MultinomialDescription(self)

    @property
    def predictor(self) -> MultinomialPredictor:
        return MultinomialPredictor(self.record)
