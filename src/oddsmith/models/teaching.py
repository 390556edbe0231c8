"""What a course asks of a fit."""

from __future__ import annotations

from oddsmith.models import linear
from oddsmith.models.core import FitCore


class Teaching(FitCore):
    """`Fit.r_squared` and `Fit.adj_r_squared`."""

    @property
    def r_squared(self) -> float | None:
        """A linear model's R², as R's `lm` has it. None for others, which have `performance`."""
        return linear.r_squared(self)

    @property
    def adj_r_squared(self) -> float | None:
        """A linear model's R² adjusted for its degrees of freedom, or None for other models."""
        return linear.r_squared(self, adjusted=True)
