"""What fitted multinomial and ordinal models share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from oddsmith.arrays import Integers, Mask
from oddsmith.core.model import Capability, FittedModel
from oddsmith.core.record import positions_of
from oddsmith.design.training import TrainingData
from oddsmith.execution.threads import computing
from oddsmith.inference.tests import null_hypothesis, refits_of
from oddsmith.models.categories.families import Categories
from oddsmith.models.categories.problem import category_totals
from oddsmith.models.categories.solving import informative, separated_rows


class CategoryModel(FittedModel):
    """A fit to a response with several categories. It cannot be changed; `print` it."""

    unsupported: ClassVar[Mapping[Capability, str]] = {
        "working_weights": "it needs a single linear predictor, and a multinomial or ordinal "
        "model has several. Fit one category against the others with om.glm.",
        "resampling": 'multinomial and ordinal models have no bootstrap. Use "profile", or "wald" '
        "with a robust covariance.",
    }

    @property
    def family(self) -> Categories:
        """The family; `family.name` is "multinomial" or "ordinal"."""
        return cast(Categories, self.record.family)

    @property
    def categories(self) -> list[str]:
        """The response's categories, with the reference or the lowest first."""
        return list(self.family.levels)

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, which is minus half the deviance."""
        return 0.0 - self.deviance / 2

    @cached_property
    @computing()
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has them, the intercepts."""
        spec, training = self.record.spec, self.require_data("The null deviance", chunked=True)[0]
        if spec.offsets or "offset" in spec.arguments:
            return (
                refits_of(self, "The null deviance")
                .under(
                    null_hypothesis(
                        self,
                    )
                )
                .deviance
            )
        totals = category_totals(training.encoded.blocks, len(self.categories))
        if not spec.schema.intercept:
            return 2 * float(totals.sum()) * math.log(len(totals))
        return -2 * float(totals @ np.log(totals / totals.sum()))

    @property
    def df_null(self) -> int:
        """The residual degrees of freedom of the null model."""
        return informative(self.record) - self.record.has_constant * (len(self.categories) - 1)

    def _predict(self, *arguments: Any) -> Any:
        from oddsmith.models.categories.predicting import predict

        return predict(self, *arguments)

    @staticmethod
    def _positions(training: TrainingData, rows: Mask) -> Integers:
        return positions_of(training, separated_rows(training, rows))
