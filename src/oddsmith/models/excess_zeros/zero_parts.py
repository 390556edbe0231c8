"""The two ways of joining a logistic model of the zeros to a count distribution f."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.models.excess_zeros.counts import COUNT, ZERO, Counts, LogProbability

Keyword = Literal["hurdle", "zero_inflation"]


class ZeroPart(ABC):
    """Both models have P(y) = c f(y) for y > 0, and give the rest of the probability to zero."""

    # The keyword of `om.glm`, and the word for the model.
    keyword: Keyword
    name: str
    # What the zero part gives the probability of, with {} for the response.
    event: str
    # The sign of the zero part's linear predictor in the log odds of a positive count.
    sign: int
    # Whether the count part is fitted to the positive counts alone.
    truncates: bool

    @abstractmethod
    def log_probability(
        self, y: Floats, counts: Counts, eta: Floats, information: bool
    ) -> LogProbability:
        """That of each row, where `eta` is the zero part's linear predictor."""

    def recession_signs(self, y: Floats, count: int) -> Integers:
        """A table of the directions in which each row's likelihood rises for ever, or else 0."""
        signs = np.zeros((count, len(y)), np.int8)
        signs[COUNT] -= y == int(self.truncates)  # the least count that f has to explain
        signs[ZERO] = (y > 0) * np.int8(2 * self.sign) - self.sign
        return signs


class Hurdle(ZeroPart):
    """P(y > 0) is the zero part's probability, and the positive counts follow f truncated at 0."""

    keyword, name, sign, truncates = "hurdle", "hurdle", 1, True
    event = "{} > 0"

    def log_probability(
        self, y: Floats, counts: Counts, eta: Floats, information: bool
    ) -> LogProbability:
        result, zero = (counts.log_probability(own, information) for own in (y, None))
        positive: Mask = y > 0
        above_zero = -np.expm1(zero.value)
        odds = np.exp(zero.value) / above_zero
        added = {i: odds * score for i, score in zero.score.items()}
        for (i, j), values in result.information.items():
            truncation = odds * zero.information[i, j] - added[i] * (added[j] + zero.score[j])
            result.information[i, j] = np.where(positive, values + truncation, 0.0)
        for i, values in result.score.items():
            result.score[i] = np.where(positive, values + added[i], 0.0)
        side = 2.0 * positive - 1
        seen, unseen, log_seen = logistic(side * eta)
        result.value = log_seen + np.where(positive, result.value - np.log(above_zero), 0.0)
        result.score[ZERO] = side * unseen
        if information:
            result.information[ZERO, ZERO] = seen * unseen
        return result


class ZeroInflation(ZeroPart):
    """A row is an excess zero with the zero part's probability π, and otherwise follows f."""

    keyword, name, sign, truncates = "zero_inflation", "zero-inflated", -1, False
    event = "an excess zero"

    def log_probability(
        self, y: Floats, counts: Counts, eta: Floats, information: bool
    ) -> LogProbability:
        result = counts.log_probability(y, information)
        rest, pi, log_rest = logistic(-eta)
        zeros = np.flatnonzero(y == 0)
        log_f = result.value[zeros]
        # For the zeros, the posterior probabilities of a zero from f and of an excess zero.
        from_f, excess, log_from_f = logistic(log_f - eta[zeros])
        spread, scores = from_f * excess, {i: s[zeros] for i, s in result.score.items()}
        result.value = result.value + log_rest
        result.value[zeros] -= log_from_f
        for i, score in scores.items():
            result.score[i][zeros] = from_f * score
        result.score[ZERO] = -pi
        result.score[ZERO][zeros] = own = excess * rest[zeros] * -np.expm1(log_f)
        if information:
            for (i, j), values in result.information.items():
                result.information[i, j] = values = values.copy()
                values[zeros] = from_f * values[zeros] - spread * scores[i] * scores[j]
            for i, score in scores.items():
                result.information[min(i, ZERO), max(i, ZERO)] = values = np.zeros(len(y))
                values[zeros] = spread * score
            result.information[ZERO, ZERO] = values = pi * rest
            values[zeros] = own * (pi[zeros] - from_f)
        return result


ZERO_PARTS: dict[str, ZeroPart] = {part.keyword: part for part in (Hurdle(), ZeroInflation())}


def logistic(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The inverse logit p, 1 − p and log p, each with full relative accuracy."""
    odds = np.exp(-np.maximum(eta, -700))
    p = 1 / (1 + odds)
    return p, odds * p, np.minimum(eta + 700, 0) - np.log1p(odds)


@dataclass(frozen=True)
class ZeroPartDetails:
    """What a fit's record, and a saved file, hold for these models alone."""

    keyword: Keyword
    formula: str
    # The number of observations whose probability of an excess zero is estimated as 0.
    n_uninflated: int
