"""The distribution of a response under a hurdle or zero-inflated model."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.families.distributions import (
    CountDistribution,
    NegativeBinomialDistribution,
    PoissonDistribution,
)
from oddsmith.models.excess_zeros.counts import Counts

# Beyond this θ the negative binomial is Poisson to within rounding.
_AS_POISSON = 1e30


class ZeroModified(CountDistribution):
    """P(y) = `factor` × f(y) for y > 0, with the rest of the probability at zero."""

    def __init__(self, mean: Floats, counts: Counts, factor: Floats) -> None:
        super().__init__(mean, np.ones_like(mean))
        self.count_mean, self.theta, self.factor = counts.mu, counts.theta, factor

    def _count_tails(self, count: Floats) -> tuple[Floats, Floats]:
        counts: CountDistribution = PoissonDistribution(self.count_mean, self.scale)
        if self.theta < _AS_POISSON:
            counts = NegativeBinomialDistribution(self.count_mean, self.scale, self.theta)
        lower, upper = counts.tails(count)
        upper = np.where(self.factor == 0, 0.0, self.factor * upper)
        # The first form keeps the digits of a small lower tail.
        is_inflated = (self.factor > 0) & (self.factor <= 1)
        return np.where(is_inflated, 1 - self.factor + self.factor * lower, 1 - upper), upper

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.quantile(rng.random(len(self.mu)))
