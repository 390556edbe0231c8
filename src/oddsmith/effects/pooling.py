"""The effects in the chunks of a population, pooled into those of all the rows together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.population import Population
from oddsmith.effects.averages import Averages
from oddsmith.effects.contrasts import Effect


@dataclass(frozen=True)
class Pool:
    """Effects, which until they are contrasted are means, and the weight of each group."""

    effects: list[Effect]
    weights: Floats
    # Whether some row's mean is outside the family's range.
    out_of_range: bool

    @staticmethod
    def weights_of(population: Population) -> Floats:
        if (groups := population.groups) is None:
            return population.weights.sum(keepdims=True)
        return np.bincount(groups.codes, population.weights, len(groups.levels)).astype(np.float64)

    def __add__(self, other: Pool) -> Pool:
        if not (self.effects and other.effects):
            return self if self.effects else other
        weights = self.weights + other.weights
        ours, theirs = (np.nan_to_num(pool.weights / weights) for pool in (self, other))

        def pooled(first: Effect, second: Effect) -> Effect:
            averages = _scaled(first.averages, ours) + _scaled(second.averages, theirs)
            return replace(first, averages=averages, jumps=first.jumps or second.jumps)

        effects = list(map(pooled, self.effects, other.effects))
        return Pool(effects, weights, self.out_of_range or other.out_of_range)


def _scaled(averages: Averages, shares: Floats) -> Averages:
    shares = np.resize(shares, len(averages.value))  # groups vary fastest
    return averages.transformed(np.where(shares > 0, averages.value * shares, 0.0), shares)
