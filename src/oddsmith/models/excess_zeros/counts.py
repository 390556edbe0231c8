"""The log-probability of a Poisson or negative binomial count, and its derivatives.

The derivatives are with respect to log μ and log θ. The formulas keep their accuracy as θ → ∞,
where differences of gamma functions would not.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats

# Sums over the counts up to this are tabulated, and the rest is integrated.
_TABLE_SIZE = 4096


@dataclass(slots=True)
class LogProbability:
    """Each row's log-probability, its score, and its observed information if that was asked for."""

    value: Floats
    # Keyed by parameter, and by pair of parameters (i, j) with i ≤ j.
    score: dict[int, Floats]
    information: dict[tuple[int, int], Floats]

    def score_table(self) -> Floats:
        """The score, with a row for each parameter."""
        return np.array([self.score[i] for i in sorted(self.score)])


# The parameters of a row: its two linear predictors, and log θ where that is estimated.
COUNT, ZERO, LOG_THETA = range(3)


class Counts:
    """The count distribution of each row, given log μ and θ. It is Poisson where θ is infinite."""

    def __init__(self, log_mu: Floats, theta: float, estimates_theta: bool) -> None:
        self.log_mu, self.mu = log_mu, np.exp(log_mu)
        self.theta, self.estimates_theta = theta, estimates_theta
        if theta < math.inf:
            ratio = self.mu / theta
            # The probability p = θ / (θ + μ) of the usual parameterisation, 1 − p, and −log p.
            self._p = 1 / (1 + ratio)
            self._q, self._minus_log_p = ratio * self._p, np.log1p(ratio)

    def log_probability(self, y: Floats | None, information: bool) -> LogProbability:
        """That of the counts `y`, or with None that of a zero."""
        mu, theta = self.mu, self.theta
        if theta == math.inf:
            value, score = (-mu, -mu) if y is None else (y * self.log_mu - mu, y - mu)
            result = LogProbability(
                value, {COUNT: score}, {(COUNT, COUNT): mu} if information else {}
            )
        else:
            result = self._negative_binomial(0.0 if y is None else y, information)
        if y is not None:
            self._add_gamma_terms(result, y)
        return result

    def _negative_binomial(self, y: Floats | float, information: bool) -> LogProbability:
        theta, p, q = self.theta, self._p, self._q
        size, score = y + theta, (y - self.mu) * p
        result = LogProbability(y * self.log_mu - size * self._minus_log_p, {COUNT: score}, {})
        if information:
            result.information[COUNT, COUNT] = size * p * q
        if self.estimates_theta:
            shared = theta * (q - self._minus_log_p)
            result.score[LOG_THETA] = y * q + shared
            if information:
                result.information[COUNT, LOG_THETA] = cross = -score * q
                result.information[LOG_THETA, LOG_THETA] = -cross - shared
        return result

    def _add_gamma_terms(self, result: LogProbability, y: Floats) -> None:
        """Add log(Γ(y + θ) / (Γ(θ) θʸ y!)), which is looked up by count."""
        top = min(int(y.max()), _TABLE_SIZE)
        index = np.minimum(y, top).astype(np.intp)
        table = np.zeros((3, top + 1))
        np.cumsum(_summands(np.arange(float(top)), self.theta), axis=1, out=table[:, 1:])
        sums = table[: 1 + self.estimates_theta * (1 + bool(result.information))].take(index, 1)
        if top == _TABLE_SIZE:
            # The midpoint rule with its first correction (Euler–Maclaurin) is exact to rounding.
            beyond = y > top
            ends = np.append(top, y[beyond]) - 0.5
            steps = _summands(ends + 0.5, self.theta) - _summands(ends - 0.5, self.theta)
            integrals = _antiderivatives(ends, self.theta) - steps / 24
            sums[:, beyond] += (integrals[:, 1:] - integrals[:, :1])[: len(sums)]
        result.value += sums[0]
        if self.estimates_theta:
            result.score[LOG_THETA] -= sums[1]
            if result.information:
                result.information[LOG_THETA, LOG_THETA] -= sums[2]


def _summands(k: Floats, theta: float) -> Floats:
    """Summed over k < y: the gamma terms, minus their slope in log θ, and their curvature."""
    ratio = k / theta
    return np.array([np.log1p(ratio) - np.log1p(k), ratio / (1 + ratio), ratio / (1 + ratio) ** 2])


def _antiderivatives(x: Floats, theta: float) -> Floats:
    """Those of `_summands`."""
    ratio = x / theta
    scaled_log = x if theta == math.inf else theta * np.log1p(ratio)
    first = scaled_log + x * np.log1p(ratio) - (1 + x) * np.log1p(x)
    return np.array([first, x - scaled_log, scaled_log - x / (1 + ratio)])
