"""A fitted generalized linear model."""

from oddsmith.core.model import FittedModel


class GeneralizedLinearModel(FittedModel):
    """One linear predictor, and a response from an exponential dispersion family."""
