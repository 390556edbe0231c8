"""The multinomial distribution under baseline-category logits."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.parameters import Parameters
from oddsmith.design.schema import Schema
from oddsmith.families import Link
from oddsmith.models.categories.families import Categories, MarginLikelihood

# Odds up to the exponential of this can be summed without overflow.
LARGEST_LOG_ODDS = 500.0


class Multinomial(Categories):
    """Each category's log odds against the first has its own coefficients."""

    name = "multinomial"

    def parameters(self, schema: Schema) -> Parameters:
        return Parameters.separate(schema, self.levels[1:], [-1.0] * len(self.levels[1:]))

    def likelihood(self, link: Link, margins: Floats) -> MarginLikelihood:
        shift: Floats | float = 0.0
        if margins.min() < -LARGEST_LOG_ODDS:
            shift = np.maximum(-margins.min(axis=0), 0)
        odds, own = np.exp(np.subtract(-shift, margins, out=margins), out=margins), np.exp(-shift)
        others = odds.sum(axis=0)
        share = 1 / (own + others)
        odds *= share
        return MarginLikelihood(
            odds, lambda: -shift - np.log1p(others + (own - 1)), lambda: odds * (own * share)
        )

    def predictors_of(self, link: Link, shares: Floats) -> Floats:
        return np.log(shares[1:] / shares[0])
