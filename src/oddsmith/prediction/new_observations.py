"""Limits for a new observation, which varies about a mean that is itself uncertain.

Write the error in η and the observation's own as two independent standard normal scores. The
observation rises with both, and its limit is its extreme value on the circle whose radius
is the critical value (the first-order reliability method). That is exact where the observation is
linear in the scores, as in a linear model, and is the family's own quantile where η is known.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from oddsmith.arrays import Floats
from oddsmith.core.predictor import mean_of
from oddsmith.execution.threads import thread_map
from oddsmith.families import Family, Link
from oddsmith.families.domain import Domain
from oddsmith.prediction.row_estimates import mean_interval

# Where on the circle to look, from all noise to all error in η. The best is within 0.3% of one.
_ANGLES = np.linspace(0, np.pi / 2, 11)
_BLOCK_ROWS = 1 << 13


@dataclass(frozen=True)
class NewObservations:
    """How observations vary in a fitted model, and the critical value, which is the radius."""

    family: Family
    link: Link
    domain: Domain
    dispersion: float
    radius: float

    def limits(self, eta: Floats, std_error: Floats, weights: Floats) -> Floats:
        """The lower and the upper limits. Binomial weights are trials."""
        limits = np.full((2, len(eta)), np.nan)
        is_finite = np.isfinite(eta + std_error + weights + self.dispersion)
        known = np.flatnonzero(is_finite & (weights > 0))

        def fill(start: int) -> None:
            rows = known[start : start + _BLOCK_ROWS]
            limits[:, rows] = self._extremes(eta[rows], std_error[rows], weights[rows])

        list(thread_map(fill, range(0, len(known), _BLOCK_ROWS)))
        return limits

    def _extremes(self, eta: Floats, std_error: Floats, weights: Floats) -> Floats:
        family, link = self.family, self.link
        variance = family.variance(mean_of(eta, link, self.domain))
        noise = np.sqrt(self.dispersion * variance / weights)
        # Where the observation is nearly linear in the scores, the best angle is known.
        angle = np.arctan2(std_error * np.abs(link.derivative(eta)), noise)
        growth = family.variance(self._means(eta, self.radius * std_error)) / variance
        nonlinear = np.flatnonzero(~((angle < 0.1) & (np.abs(growth - 1) < 0.2).all(axis=0)))
        rows = np.append(np.arange(len(eta)), np.tile(nonlinear, len(_ANGLES)))
        angles = np.append(angle, np.repeat(_ANGLES, len(nonlinear)))
        low, high = self._at(eta[rows], std_error[rows], weights[rows], angles)
        np.fmin.at(low, rows, low.copy())
        np.fmax.at(high, rows, high.copy())
        return np.array([low, high])[:, : len(eta)]

    def _means(self, eta: Floats, half_width: Floats) -> Floats:
        return np.array(mean_interval(eta, half_width, self.link, self.domain))

    def _at(self, eta: Floats, std_error: Floats, weights: Floats, angle: Floats) -> Floats:
        """The observation at two opposite points of the circle, the lower first."""
        mu = self._means(eta, self.radius * np.sin(angle) * std_error)
        score = np.outer([-1, 1], self.radius * np.cos(angle))
        if self.family.is_normal:  # whose scores may be too extreme for a probability
            return mu + score * np.sqrt(self.dispersion / weights)
        inside = (mu > self.family.means[0]) & (mu < self.family.means[1]) & (self.dispersion > 0)
        weights = weights[inside.nonzero()[1]]
        distribution = self.family.distribution(mu[inside], self.dispersion, weights)
        assert distribution is not None
        mu[inside] = distribution.quantile(np.clip(ndtr(score[inside]), 1e-15, 1 - 1e-15))
        return mu
