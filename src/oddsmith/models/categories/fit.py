"""Fitted multinomial and ordinal models."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.categories.refusing import not_offered
from oddsmith.results.table import Table


class CategoryFit(Fit):
    """A fit to a response with several categories."""

    @property
    def categories(self) -> list[str]:
        """The response's categories, with the reference or the lowest first."""
        return cast(CategoryModel, self._model).categories

    if not TYPE_CHECKING:  # TRANSITIONAL

        def __getattribute__(self, name):
            if name in _REFUSED:
                raise not_offered(self.family, f"{name}()")
            return super().__getattribute__(name)


_REFUSED = {
    *("residuals", "influence", "vif", "goodness_of_fit", "link_test", "linearity_test", "check"),
    *("overdispersion_test", "zero_test", "performance", "roc", "classification", "calibration"),
    *("hosmer_lemeshow", "sensitivity", "misspecification", "decompose"),
}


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

        return proportionality_table(self._model, test)
