"""What a generalized linear model predicts: the mean, which is the inverse link of η."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oddsmith.arrays import Floats, Mask
from oddsmith.core.description import Description
from oddsmith.core.predictor import InverseLink, Limits, Output, Predictor, mean_of
from oddsmith.families.domain import domain_of

if TYPE_CHECKING:  # it loads SciPy
    from oddsmith.families.distributions import Distribution


class GlmPredictor(Predictor):
    """The mean, and the family's distribution at that mean."""

    def outputs(self) -> dict[str, Output]:
        family, link = self.record.family, self.record.link
        is_risk = Description(self.record).is_risk
        domain = domain_of(family, link)
        mean = InverseLink(link, domain, rows=slice(1), is_probability=is_risk, has_rates=True)
        return {"response": mean}

    def distribution(self, eta: Floats, weights: Floats) -> Distribution | None:
        mean = self.scales["response"]
        mu = mean_of(eta[0], mean.link, mean.domain)
        return self.record.family.distribution(mu, self.record.dispersion, weights)

    def fitted_limits(self, output: Output, y: Floats, separated: Mask) -> Limits:
        return {(0, 1): separated * self.scales["response"].domain.recession_sign(y)}
