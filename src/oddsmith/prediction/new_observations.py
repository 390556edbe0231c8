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
from oddsmith.execution.threads import thread_map
from oddsmith.families import Family, Gaussian, Link
from oddsmith.families.distributions import distribution_of
from oddsmith.families.domain import domain_of
from oddsmith.prediction.linear_predictor import mean_interval, mean_of

# Where on the circle to look, from all noise to all error in η. The best is within 0.3% of one.
_ANGLES = np.linspace(0, np.pi / 2, 11)
_RUN = 1 << 13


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
            limits[:, rows] = self._furthest(eta[rows], std_error[rows], weights[rows])

        list(thread_map(fill, range(0, len(known), _RUN)))
        return limits

    def _furthest(self, eta: Floats, std_error: Floats, weights: Floats) -> Floats:
        family, link = self.family, self.link
        variance = family.variance(mean_of(eta, link, domain_of(family, link)))
        noise = np.sqrt(self.dispersion * variance / weights)
        # Where the observation is nearly linear in the scores, the best angle is known.
        angle = np.arctan2(std_error * np.abs(link.derivative(eta)), noise)
        growth = family.variance(self._means(eta, self.radius * std_error)) / variance
        bent = np.flatnonzero(~((angle < 0.1) & (np.abs(growth - 1) < 0.2).all(axis=0)))
        rows = np.append(np.arange(len(eta)), np.tile(bent, len(_ANGLES)))
        angles = np.append(angle, np.repeat(_ANGLES, len(bent)))
        low, high = self._at(eta[rows], std_error[rows], weights[rows], angles)
        np.fmin.at(low, rows, low.copy())
        np.fmax.at(high, rows, high.copy())
        return np.array([low, high])[:, : len(eta)]

    def _means(self, eta: Floats, reach: Floats) -> Floats:
        return np.array(mean_interval(eta, reach, self.link, domain_of(self.family, self.link)))

    def _at(self, eta: Floats, std_error: Floats, weights: Floats, angle: Floats) -> Floats:
        """The observation at two opposite points of the circle, the lower first."""
        mu = self._means(eta, self.radius * np.sin(angle) * std_error)
        score = np.outer([-1, 1], self.radius * np.cos(angle))
        if type(self.family) is Gaussian:  # whose scores may be too far out for a probability
            return mu + score * np.sqrt(self.dispersion / weights)
        inside = (mu > self.family.means[0]) & (mu < self.family.means[1]) & (self.dispersion > 0)
        law = distribution_of(
            self.family, mu[inside], self.dispersion, weights[inside.nonzero()[1]]
        )
        assert law is not None
        mu[inside] = law.quantile(np.clip(ndtr(score[inside]), 1e-15, 1 - 1e-15))
        return mu
