"""Responses with several categories: baseline-category logits, and cumulative links.

With K categories there are K − 1 linear predictors. A row's likelihood depends on them through
its *margins*, and rises with each: how far its category's η is above each other category's, or
how far the row is inside its two thresholds. A margin that a row does not have is +∞.

Arrays have one row for each predictor, margin or category, and one column for each observation.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.core.parameters import Parameters
from oddsmith.data import Factor, order
from oddsmith.design.outcome import OutcomeDescription
from oddsmith.design.response import FactorResponse, Response
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError
from oddsmith.families.binomial import Binomial
from oddsmith.families.links import Link
from oddsmith.formula.values import used_levels

# Odds up to the exponential of this can be added up with no fear of overflow.
LARGEST_LOG_ODDS = 500.0


class Coupling(NamedTuple):
    """A quadratic form in each row's margins.

    Each margin's square has a weight, and the squared gap between the predictors behind margins
    k and l has the weight `left[k] * right[l]`. Stated so, no large terms cancel.
    """

    diagonal: Floats
    left: Floats
    right: Floats


class MarginLikelihood(NamedTuple):
    """Rows at given margins, at weight 1."""

    # The derivative of the log-likelihood in each margin.
    score: Floats
    log_probability: Callable[[], Floats]
    # With `score` on both sides, the `Coupling` of the observed information.
    diagonal: Callable[[], Floats]


class Categories(Binomial, FactorResponse):
    """A response that is one of several categories, held as a position in `levels`.

    To the solver every margin is a binomial success, which is fitted perfectly at +∞.
    """

    name = "categories"
    counts = supports_firth = False
    # Whether the order of the levels has a meaning.
    ranked = False
    links: tuple[str, ...] = ("logit",)

    def __init__(self, levels: tuple[str, ...] = ()) -> None:
        # Before the data are read, what the user stated: a whole order, or else the reference.
        self.levels = levels

    def read_factor(self, name: str, factor: Factor) -> Response:
        levels, stated = used_levels(factor).levels, self.levels
        if len(levels) == 1:
            raise DataError(
                f"The response {name!r} has only the category {levels[0]!r} in the rows used, so "
                "there is nothing to model. Check the response, and which rows have missing values."
            )
        if len(levels) > limits.CATEGORIES:
            raise DataError(
                f"The response {name!r} has {len(levels):,} categories; the limit is "
                f"{limits.CATEGORIES}. Merge some, or for a measurement use om.glm."
            )
        if self.ranked:
            levels = order.scale_order(name, factor, levels, stated)
        else:
            levels = order.baseline_order(name, factor, levels, stated[0] if stated else None)
        y = factor.recode(levels).codes.astype(float)
        return Response(y, type(self)(levels), OutcomeDescription(name, "categories"))

    def parameters(self, schema: Schema) -> Parameters:
        """The model's linear predictors on this design."""
        raise NotImplementedError

    def _distribution(self, mu: Floats, scale: Floats) -> None:
        return None

    def likelihood(self, link: Link, margins: Floats) -> MarginLikelihood:
        """The rows' likelihood, which is NaN for thresholds out of order. It uses up `margins`."""
        raise NotImplementedError

    def predictors_of(self, link: Link, shares: Floats) -> Floats:
        """The linear predictors that give the categories these probabilities."""
        raise NotImplementedError


class Multinomial(Categories):
    """Each category's log odds against the first has its own coefficients."""

    name = "multinomial"

    def parameters(self, schema: Schema) -> Parameters:
        return Parameters.separate(schema, self.levels[1:], [-1.0] * len(self.levels[1:]))

    def likelihood(self, link: Link, margins: Floats) -> MarginLikelihood:
        top: Floats | float = 0.0
        if margins.min() < -LARGEST_LOG_ODDS:
            top = np.maximum(-margins.min(axis=0), 0)
        odds, own = np.exp(np.subtract(-top, margins, out=margins), out=margins), np.exp(-top)
        others = odds.sum(axis=0)
        share = 1 / (own + others)
        odds *= share
        return MarginLikelihood(
            odds, lambda: -top - np.log1p(others + (own - 1)), lambda: odds * (own * share)
        )

    def predictors_of(self, link: Link, shares: Floats) -> Floats:
        return np.log(shares[1:] / shares[0])


class Ordinal(Categories):
    """P(Y ≤ j) = F(θⱼ − xβ), for the inverse link F."""

    name = "ordinal"
    ranked = True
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
            lambda: score * (score - score[::-1] - link.bend(ends) * _UPPER_LOWER),
        )

    def predictors_of(self, link: Link, shares: Floats) -> Floats:
        return link.link(np.cumsum(shares)[:-1])


class NonProportional(Ordinal):
    """Cumulative links with their own coefficients, against which proportional odds are tested."""

    def parameters(self, schema: Schema) -> Parameters:
        parallel = super().parameters(schema)
        return Parameters.separate(schema, parallel.labels, parallel.offsets)


CATEGORY_FAMILIES: dict[str, type[Categories]] = {"multinomial": Multinomial, "ordinal": Ordinal}
_UPPER_LOWER = np.array([[1.0], [-1.0]])
