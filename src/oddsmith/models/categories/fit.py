"""Fitted multinomial and ordinal models."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.training import Training
from oddsmith.errors import OddsmithError
from oddsmith.families.categories import Categories
from oddsmith.models.categories.refusing import not_offered
from oddsmith.models.categories.solving import informative, separated_rows
from oddsmith.models.fit import Fit
from oddsmith.models.interpretation.interpreting import Interpretation
from oddsmith.models.pictures import Pictures
from oddsmith.models.record import positions_of
from oddsmith.models.teaching import Teaching
from oddsmith.models.uncertainty.covariance import CovarianceChoice
from oddsmith.models.uncertainty.intervals import Intervals
from oddsmith.parallel import computing
from oddsmith.present.table import Table
from oddsmith.solve.categories import category_totals


class CategoryFit(Teaching, CovarianceChoice, Intervals, Interpretation, Pictures):
    """A fit to a response with several categories. It cannot be changed; `print` it."""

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
        recipe, training = self.record.recipe, self.workings("The null deviance", in_parts=True)[0]
        if recipe.offsets or "offset" in recipe.arguments:
            return self.refits("The null deviance").under(self._null_model()).deviance
        totals = category_totals(training.encoded.blocks, len(self.categories))
        if not recipe.schema.intercept:
            return 2 * float(totals.sum()) * math.log(len(totals))
        return -2 * float(totals @ np.log(totals / totals.sum()))

    @property
    def df_null(self) -> int:
        """The residual degrees of freedom of the null model."""
        return informative(self.record) - self.record.has_constant * (len(self.categories) - 1)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name) or not hasattr(Fit, name):
                return object.__getattribute__(self, name)
            raise not_offered(self.family, f"{name}()")

    def _predict(self, *arguments: Any) -> Any:
        from oddsmith.models.categories.predicting import predict

        return predict(self, *arguments)

    @staticmethod
    def _positions(training: Training, rows: Mask) -> Integers:
        return positions_of(training, separated_rows(training, rows))

    def _bootstrap(
        self, columns: Integers, level: float, replicates: int, seed: int
    ) -> tuple[Floats, Floats, list[str]]:
        raise OddsmithError(
            f'There is no bootstrap for the {self.family.name} family. Use "profile", or "wald" '
            "with a robust covariance."
        )


class MultinomialFit(CategoryFit):
    """Baseline-category logits. A coefficient is named by its category and column: `rainy:temp`."""


class OrdinalFit(CategoryFit):
    """A cumulative link model. The thresholds come first, with names such as `low|medium`."""

    @computing()
    def proportional_odds(self, test: str | None = None) -> Table:
        """Test whether the terms have the same coefficients at every threshold.

        The first row frees all the terms to differ between thresholds, and each other row frees
        one. `test` is as for `test`. Under other links, the hypothesis is of parallel lines.
        """
        from oddsmith.models.categories.proportionality import proportionality_table

        return proportionality_table(self, test)
