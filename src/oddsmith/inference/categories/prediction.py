"""The probabilities of the categories, or the linear predictors, with delta-method intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.matrix import Design
from oddsmith.families import LINKS, Link
from oddsmith.families.categories import Derivative, rest_of
from oddsmith.families.domain import domain_of
from oddsmith.inference.categories.predictors import Limits, Predictors
from oddsmith.inference.prediction import mean_interval, mean_of


@dataclass(frozen=True)
class Predicted:
    """Predictions on one scale: "response", "cumulative" or "link".

    Each is a stack of the estimates and, given a `radius` in standard errors, their errors and
    limits. Each of those has a row for each category or predictor.
    """

    predictors: Predictors
    link: Link
    scale: str
    radius: float | None

    def on(self, design: Design, offset: Floats | None, limits: Limits | None = None) -> Floats:
        """For some rows, whose `limits` are worked out unless they are given."""
        predictors = self.predictors
        finite = predictors.finite(design, offset)
        limits = predictors.limits(design) if limits is None else limits
        if self.scale == "response":
            return self._probabilities(design, predictors.eta(finite, limits))
        eta, domain = predictors.links(finite, limits), domain_of(predictors.family, self.link)
        estimate = eta if self.scale == "link" else mean_of(eta, self.link, domain)
        if self.radius is None:
            return estimate[None]

        def itself(rows: slice) -> Derivative:
            return (
                (j, j, np.where(np.isfinite(own), 1, np.nan)) for j, own in enumerate(eta[:, rows])
            )

        std_error = np.sqrt(predictors.variances(design, len(eta), itself))
        half_width = self.radius * std_error
        if self.scale == "link":
            return np.array([eta, std_error, eta - half_width, eta + half_width])
        ends = mean_interval(eta, half_width, self.link, domain)
        return np.array([estimate, std_error * self.link.derivative(eta), *ends])

    def _probabilities(self, design: Design, eta: Floats) -> Floats:
        family, logit = self.predictors.family, LINKS["logit"]
        chances = family.probabilities(self.link, eta)
        if self.radius is None:
            return chances[None]
        std_error = np.sqrt(
            self.predictors.variances(
                design,
                len(chances),
                lambda rows: family.jacobian(self.link, eta[:, rows], chances[:, rows]),
            )
        )
        rests = np.array([rest_of(chances, k) for k in range(len(chances))])
        # A limit that is reached says nothing of precision.
        is_certain = (chances == 0) | (rests == 0)
        std_error[is_certain & np.isinf(eta).any(axis=0) | np.isnan(chances)] = np.nan
        # Made on the logit scale, as in R's ordinal, an interval stays between 0 and 1.
        half_width = self.radius * std_error / np.where(is_certain, 1, chances * rests)
        log_odds = np.log(chances) - np.log(rests)
        ends = mean_interval(log_odds, half_width, logit, domain_of(family, logit))
        return np.array([chances, std_error, *ends])
