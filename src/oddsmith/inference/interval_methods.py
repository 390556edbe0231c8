"""Which kind of confidence interval a fit gets, and what to call it."""

from oddsmith.core.model import FittedModel
from oddsmith.errors import choose
from oddsmith.inference.tests import lacks_likelihood


def usual_interval(fit: FittedModel) -> str:
    """The method that `confint` takes by default."""
    return "wald" if lacks_likelihood(fit) else "profile"


def interval_name(fit: FittedModel, method: str) -> str:
    """What to call the intervals that a method gives."""
    profile = "penalised " * fit.likelihood_type().is_penalised + "profile-likelihood"
    return choose("method", method, {"profile": profile, "wald": "Wald", "bootstrap": "bootstrap"})
