"""The multinomial distribution under a cumulative link."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.parameters import Parameters
from oddsmith.design.schema import Schema
from oddsmith.families import Link
from oddsmith.models.categories.families import Categories, MarginLikelihood

# The signs that turn the two margins into the upper and the lower linear predictor.
_UPPER_LOWER = np.array([[1.0], [-1.0]])


class Ordinal(Categories):
    """P(Y ≤ j) = F(θⱼ − xβ), for the inverse link F."""

    name = "ordinal"
    is_ordered = True
    links = ("logit", "probit", "cloglog")

    def parameters(self, schema: Schema) -> Parameters:
        return Parameters.parallel(schema, [f"{low}|{high}" for low, high in pairwise(self.levels)])

    def likelihood(self, link: Link, margins: Floats) -> MarginLikelihood:
        # F(u) − F(l) is F(u) (1 − F(l)) (1 − the odds ratio), which has no cancellation.
        absent = margins == np.inf
        ends = np.where(absent, 0.0, margins) * _UPPER_LOWER
        below, above = link.log_tails(ends)
        up, down = link.hazards(ends)
        log_ratio = (below[0] - above[0]) - (below[1] - above[1])
        extra = np.where(log_ratio > 0, 1 / np.expm1(log_ratio), np.nan)
        extra[absent[0] | absent[1]] = 0
        score = np.where(absent, 0.0, np.array([up[0], down[1]]) + extra * (up + down))
        return MarginLikelihood(
            score,
            lambda: np.where(absent, 0.0, [below[0], above[1]]).sum(axis=0) - np.log1p(extra),
            lambda: score * (score - score[::-1] - link.relative_curvature(ends) * _UPPER_LOWER),
        )

    def predictors_of(self, link: Link, shares: Floats) -> Floats:
        return link.link(np.cumsum(shares)[:-1])


class NonProportional(Ordinal):
    """Cumulative links with their own coefficients, against which proportional odds are tested."""

    def parameters(self, schema: Schema) -> Parameters:
        parallel = super().parameters(schema)
        return Parameters.separate(schema, parallel.labels, parallel.offsets)
