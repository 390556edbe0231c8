"""The probabilities of the categories, or the linear predictors, with delta-method intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.matrix import Design
from oddsmith.families import LINKS, Link
from oddsmith.families.domain import domain_of
from oddsmith.inference.degrees_of_freedom import DegreesOfFreedom
from oddsmith.inference.distributions import critical_value
from oddsmith.models.categories.families import Derivative, rest_of
from oddsmith.models.categories.linear_predictors import Limits, Predictors
from oddsmith.prediction.linear_predictor import mean_interval, mean_of


@dataclass(frozen=True)
class Predicted:
    """Predictions on one scale: "response", "cumulative" or "link".

    Each is a stack of the estimates and, given a confidence `level`, their standard errors and
    limits. Each of those has a row for each category or predictor.
    """

    predictors: Predictors
    link: Link
    scale: str
    level: float | None
    degrees: DegreesOfFreedom

    def on(self, design: Design, offset: Floats | None, limits: Limits | None = None) -> Floats:
        """For some rows, whose `limits` are worked out unless they are given."""
        predictors = self.predictors
        finite = predictors.finite(design, offset)
        limits = predictors.limits(design) if limits is None else limits
        if self.scale == "response":
            return self._probabilities(design, predictors.eta(finite, limits))
        eta, domain = predictors.links(finite, limits), domain_of(predictors.family, self.link)
        estimate = eta if self.scale == "link" else mean_of(eta, self.link, domain)
        if self.level is None:
            return estimate[None]

        def itself(rows: slice) -> Derivative:
            return (
                (j, j, np.where(np.isfinite(own), 1, np.nan)) for j, own in enumerate(eta[:, rows])
            )

        std_error, radius = self._uncertainty(design, len(eta), itself)
        half_width = radius * std_error
        if self.scale == "link":
            return np.array([eta, std_error, eta - half_width, eta + half_width])
        ends = mean_interval(eta, half_width, self.link, domain)
        return np.array([estimate, std_error * self.link.derivative(eta), *ends])

    def _uncertainty(
        self, design: Design, count: int, jacobian: Callable[[slice], Derivative]
    ) -> tuple[Floats, Floats | float]:
        """The standard errors, and how many of them each interval reaches."""
        assert self.level is not None
        df = self.predictors.degrees_of_freedom(self.degrees, design, count, jacobian)
        variances = self.predictors.variances(design, count, jacobian)
        return np.sqrt(variances), critical_value(self.level, df)

    def _probabilities(self, design: Design, eta: Floats) -> Floats:
        family, logit = self.predictors.family, LINKS["logit"]
        chances = family.probabilities(self.link, eta)
        if self.level is None:
            return chances[None]
        std_error, radius = self._uncertainty(
            design,
            len(chances),
            lambda rows: family.jacobian(self.link, eta[:, rows], chances[:, rows]),
        )
        rests = np.array([rest_of(chances, k) for k in range(len(chances))])
        # A limit that is reached says nothing of precision.
        is_certain = (chances == 0) | (rests == 0)
        std_error[is_certain & np.isinf(eta).any(axis=0) | np.isnan(chances)] = np.nan
        # Made on the logit scale, as in R's ordinal, an interval stays between 0 and 1.
        half_width = radius * std_error / np.where(is_certain, 1, chances * rests)
        log_odds = np.log(chances) - np.log(rests)
        ends = mean_interval(log_odds, half_width, logit, domain_of(family, logit))
        return np.array([chances, std_error, *ends])
