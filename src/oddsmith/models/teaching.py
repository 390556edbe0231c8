"""What a course asks of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oddsmith.models.uncertainty import linear
from oddsmith.models.uncertainty.testing import HypothesisTests
from oddsmith.parallel import computing
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from oddsmith.present.explanation import Explanation


class Teaching(HypothesisTests):
    """`Fit.explain`, `Fit.iterations`, and a linear model's R²."""

    @computing()
    def explain(self, term: str | None = None) -> Explanation:
        """The model in words: its three components, its equation, its test and its iterations.

        It reads the first few coefficients, or else the coefficient or `term` that is named.
        """
        from oddsmith.models.explaining.model import explain

        return explain(self, term)

    @computing()
    def iterations(self) -> Table:
        """The deviance, log-likelihood and coefficients at each step that the solver took."""
        from oddsmith.models.explaining.iterations import iteration_table

        return iteration_table(self)

    @property
    def r_squared(self) -> float | None:
        """A linear model's R², as R's `lm` has it. None for others, which have `performance`."""
        return linear.r_squared(self)

    @property
    def adj_r_squared(self) -> float | None:
        """A linear model's R² adjusted for its degrees of freedom, or None for other models."""
        return linear.r_squared(self, adjusted=True)
