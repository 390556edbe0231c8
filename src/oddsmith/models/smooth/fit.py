"""The public members of a fit with smooth terms."""

from __future__ import annotations

from oddsmith.fit import Fit
from oddsmith.results.table import Table
from oddsmith.results.vector import Vector


class SmoothFit(Fit):
    """A fit whose formula may have `s(x)`."""

    @property
    def edf(self) -> Vector:
        """The effective degrees of freedom of each smooth, by name. 1 is a straight line."""
        from oddsmith.inference.smooth_terms import edf

        return edf(self._model)

    def smooths(self) -> Table:
        """Test each smooth against no effect at all.

        Returns:
            For each `term`, its `edf`, and the `statistic`, `df` and `p_value` of its test.
        """
        from oddsmith.inference.smooth_terms import smooth_table

        return smooth_table(self._model)

    def smooth_curves(
        self, terms: str | list[str] | None = None, *, points: int = 100, level: float = 0.95
    ) -> Table:
        """The smooths on the link scale, with their pointwise bands: what `plot("smooths")` draws.

        Args:
            terms: The names of the smooths or of their variables, if not all.
            points: How many evenly spaced values of each variable to give.
            level: The bands' coverage.

        Returns:
            For each `term` and value `x`: `estimate`, `std_error`, `conf_low` and `conf_high`.
        """
        from oddsmith.inference.smooth_terms import smooth_curves

        return smooth_curves(self._model, terms, points, level)
