"""The effects in several populations, pooled into those of all their rows together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.population import Population
from oddsmith.effects.averages import Averages
from oddsmith.effects.contrasts import Effect


@dataclass(frozen=True)
class Pool:
    """Unfinished effects, which are means, and the weight of each group behind them."""

    effects: list[Effect]
    weights: Floats
    # Whether some row's mean has left the family's range.
    strayed: bool

    @staticmethod
    def weights_of(population: Population) -> Floats:
        if (groups := population.groups) is None:
            return population.weights.sum(keepdims=True)
        return np.bincount(groups.codes, population.weights, len(groups.levels)).astype(np.float64)

    def __add__(self, other: Pool) -> Pool:
        if not (self.effects and other.effects):
            return self if self.effects else other
        weights = self.weights + other.weights
        shares = [np.nan_to_num(pool.weights / weights) for pool in (self, other)]

        def pooled(*pair: Effect) -> Effect:
            ours, theirs = (_scaled(e.averages, s) for e, s in zip(pair, shares, strict=True))
            averages = Averages(ours.value + theirs.value, ours.gradient + theirs.gradient)
            return replace(pair[0], averages=averages, jumps=pair[0].jumps or pair[1].jumps)

        effects = list(map(pooled, self.effects, other.effects))
        return Pool(effects, weights, self.strayed or other.strayed)


def _scaled(averages: Averages, shares: Floats) -> Averages:
    shares = np.resize(shares, len(averages.value))  # groups vary fastest
    return averages.through(np.where(shares > 0, averages.value * shares, 0.0), shares)
