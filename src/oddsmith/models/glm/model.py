"""A fitted generalized linear model."""

from oddsmith.core.model import FittedModel
from oddsmith.models.glm.description import GlmDescription


class GeneralizedLinearModel(FittedModel):
    """One linear predictor, and a response from an exponential dispersion family."""

    @property
    def description(self) -> GlmDescription:
        return GlmDescription(self)
