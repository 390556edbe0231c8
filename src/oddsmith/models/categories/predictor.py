"""What multinomial and ordinal models predict: the probability of each category."""

from __future__ import annotations

from typing import cast

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.predictor import Output, Predictor
from oddsmith.core.record import Record
from oddsmith.families import LINKS
from oddsmith.families.domain import domain_of
from oddsmith.models.categories.families import Categories


class CategoryPredictor(Predictor):
    """The predictor of a response with several categories."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.categories = cast(Categories, record.family).levels


class Probabilities(Output):
    """The probability of each category. Intervals are on the logit scale, as in R's ordinal."""

    def __init__(self, predictor: CategoryPredictor) -> None:
        record, logit = predictor.record, LINKS["logit"]
        name = f"probability of each category of {record.display.outcome}"
        domain, labels = domain_of(record.family, logit), predictor.categories
        super().__init__(logit, domain, name, labels, is_probability=True, has_rates=True)
        self.model_link = record.link

    def on_link_scale(self, value: Floats) -> Floats:
        return np.log(value) - np.log([complement(value, k) for k in range(len(value))])


def complement(probabilities: Floats, category: int) -> Floats:
    """1 less a category's probability, without cancellation."""
    return probabilities[:category].sum(axis=0) + probabilities[category + 1 :].sum(axis=0)
