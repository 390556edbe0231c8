"""Limits for a new observation, which varies about a mean that is itself uncertain.

Write the error in η and the observation's own as two independent standard normal scores. The
observation rises with both, and its limit is the furthest that it gets on the circle whose radius
is the critical value (the first-order reliability method). That is exact where the observation is
linear in the scores, as in a linear model, and is the family's own quantile where η is known.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from oddsmith.arrays import Floats
from oddsmith.families import Family, Gaussian, Link
from oddsmith.families.distributions import distribution_of
from oddsmith.families.domain import domain_of
from oddsmith.inference.prediction import mean_interval, mean_of
from oddsmith.parallel import in_threads

# Where on the circle to look, from all noise to all error in η. The best is within 0.3% of one.
_ANGLES = np.linspace(0, np.pi / 2, 11)[:, None]
_RUN = 1 << 13


def is_defined(family: Family) -> bool:
    """Whether the family has a distribution, and not just a mean and a variance."""
    return distribution_of(family, np.full(1, 0.5)) is not None


@dataclass(frozen=True)
class NewObservations:
    """How observations vary in a fitted model, and how many standard errors a limit reaches."""

    family: Family
    link: Link
    dispersion: float
    radius: float

    def limits(self, eta: Floats, std_error: Floats, weights: Floats) -> Floats:
        """The lower and the upper limits. Binomial weights are trials."""
        limits = np.full((2, len(eta)), np.nan)
        known = np.flatnonzero(
            np.isfinite(eta + std_error + weights + self.dispersion) & (weights > 0)
        )

        def fill(start: int) -> None:
            rows = known[start : start + _RUN]
            for side in (0, 1):
                limits[side, rows] = self._furthest(side, eta[rows], std_error[rows], weights[rows])

        list(in_threads(fill, range(0, len(known), _RUN)))
        return limits

    def _furthest(self, side: int, eta: Floats, std_error: Floats, weights: Floats) -> Floats:
        family, link = self.family, self.link
        variance = family.variance(mean_of(eta, link, domain_of(family, link)))
        noise = np.sqrt(self.dispersion * variance / weights)
        # Where the observation is nearly linear in the scores, the best angle is known.
        angle = np.arctan2(std_error * np.abs(link.derivative(eta)), noise)
        limit = self._at(side, eta, std_error, weights, angle)
        growth = family.variance(self._mean(side, eta, self.radius * std_error)) / variance
        if len(rows := np.flatnonzero(~((angle < 0.1) & (np.abs(growth - 1) < 0.2)))):
            tried = np.broadcast_arrays(eta[rows], std_error[rows], weights[rows], _ANGLES)
            others = self._at(side, *map(np.ravel, tried)).reshape(len(_ANGLES), -1)
            limit[rows] = (np.fmax if side else np.fmin).reduce([limit[rows], *others])
        return limit

    def _mean(self, side: int, eta: Floats, reach: Floats) -> Floats:
        return list(mean_interval(eta, reach, self.link, domain_of(self.family, self.link)))[side]

    def _at(
        self, side: int, eta: Floats, std_error: Floats, weights: Floats, angle: Floats
    ) -> Floats:
        """The observation at a point of the circle."""
        mu = self._mean(side, eta, self.radius * np.sin(angle) * std_error)
        score = (2 * side - 1) * self.radius * np.cos(angle)
        if type(self.family) is Gaussian:  # whose scores may be too far out for a probability
            return mu + score * np.sqrt(self.dispersion / weights)
        inside = (mu > self.family.means[0]) & (mu < self.family.means[1]) & (self.dispersion > 0)
        law = distribution_of(self.family, mu[inside], self.dispersion, weights[inside])
        assert law is not None
        mu[inside] = law.quantile(np.clip(ndtr(score[inside]), 1e-15, 1 - 1e-15))
        return mu
