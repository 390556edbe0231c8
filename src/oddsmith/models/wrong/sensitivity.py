"""The result of `Fit.sensitivity`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith import arguments
from oddsmith.arrays import Floats
from oddsmith.design.schema import INTERCEPT
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.unmeasured import SUPPORTED, Adjustment
from oddsmith.inference.wald import wald_columns
from oddsmith.models.core import FitCore
from oddsmith.parallel import computing
from oddsmith.present import text
from oddsmith.present.result import Result, Tables
from oddsmith.present.summary import Summary
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRENGTHS = np.array([0, 0.25, 0.5, 1, 1.5, 2])
_CORRELATIONS = np.array([-0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6])
# On a link scale without units. It is an odds ratio of 22,000 for each standard deviation.
_STRONGEST = 10
_MOST_VALUES = 1000


class Sensitivity(Result):
    """A coefficient with an unmeasured covariate allowed for, over a grid."""

    def __init__(
        self, fit: FitCore, term: str, strength: Any, correlation: Any, level: float
    ) -> None:
        training, solution = fit.workings("A sensitivity analysis")
        column = _column(fit, term)
        df = fit.degrees_of_freedom.of_coefficient(column)
        self.term, self.level, self._df = fit.names[column], level, df
        self.estimate, self.std_error = fit.coef[column], fit.se[column]
        self._reach, self._link = critical_value(level, df), fit.link.name
        if self._link == "identity":
            # Strengths have the response's units: these reach its residual standard deviation.
            typical = np.nanmean(fit.family.variance(fit.predict())) * fit.dispersion
            typical *= fit.nobs / training.encoded.blocks.sum(lambda b: [b.weight()])[0]
            default, strongest = _STRENGTHS / 2 * float(f"{math.sqrt(typical):.1g}"), math.inf
        else:
            default, strongest = _STRENGTHS, _STRONGEST
        self.strength = _grid("strength", strength, default, strongest)
        self.correlation = _grid("correlation", correlation, _CORRELATIONS, 1)
        firth, top = fit.record.method == "firth", float(np.abs(self.strength).max())
        robust = fit.record.robust is not None
        self._adjust = Adjustment(
            training.encoded, solution, column, self.std_error, firth, top, robust
        )

    @computing()
    def table(self) -> Table:
        """The adjusted coefficient and its interval, for each strength and correlation."""
        strength, correlation = np.meshgrid(self.strength, self.correlation, indexing="ij")
        grid = {"strength": strength.ravel(), "correlation": correlation.ravel()}
        return Table(grid | wald_columns(*self._adjust(*grid.values()), self._df, self.level))

    @computing()
    def tipping(self) -> Table:
        """For each strength, the least correlation that overturns the finding, or NaN if none does.

        At `to_zero` the estimate is zero, and at `to_nonsignificance` its interval reaches zero.
        """
        strength = self.strength[self.strength != 0]
        columns = {
            "strength": strength,
            "to_zero": self._adjust.tipping(strength, 0),
            "to_nonsignificance": self._adjust.tipping(strength, self._reach),
        }
        return Table(columns, "Tipping points: the correlation that it takes (blank if none does)")

    @computing()
    def plot(self, ax: Axes | None = None) -> Axes:
        """Contours of the adjusted coefficient, with the tipping points drawn over them."""
        from oddsmith.present.plots.misspec import sensitivity_contours

        strength, correlation = np.meshgrid(_axis(self.strength), _axis(self.correlation))
        estimate, std_error = self._adjust(strength, correlation)
        limit = estimate - math.copysign(self._reach, self.estimate) * std_error
        return sensitivity_contours(
            strength, correlation, estimate, limit, self.term, self.level, ax
        )

    def summary(self) -> Summary:
        """What is printed."""
        grid = self.table()["estimate"].reshape(len(self.strength), -1)
        title = "The coefficient with U included, by U's strength (down) and correlation (across)"
        columns = {f"{value:g}": grid[:, j] for j, value in enumerate(self.correlation)}
        tables = [Table({"strength": self.strength, **columns}, title), self.tipping()]
        fitted = f"{text.number(self.estimate)}, standard error {text.number(self.std_error)}"
        before = [("Coefficient", self.term), ("As fitted", fitted)]
        title = "Sensitivity to an unmeasured covariate U"
        return Summary(title, before, Tables(tables), [], [self.assumptions])

    @property
    def assumptions(self) -> str:
        """What must be true for the results to hold."""
        return (
            "This assumes that the model would be right with U added as one linear term, with no "
            "interaction; and that given the covariates U is normal, with a linear mean and a "
            f"constant variance. The strength is U's coefficient on the {self._link} scale for one "
            f"standard deviation. That deviation, and the correlation with {self.term}, are net of "
            "the other covariates. The data cannot confirm any of this."
        )

    def to_dict(self) -> dict[str, Any]:
        """All the results, as plain values."""
        names = "term", "estimate", "std_error", "level", "assumptions"
        tables = {"grid": self.table().to_dicts(), "tipping": self.tipping().to_dicts()}
        return {name: getattr(self, name) for name in names} | tables


def _column(fit: FitCore, term: str) -> int:
    column = fit.coef.position(str(term))
    if fit.link.name not in SUPPORTED:
        raise OddsmithError(
            f"A sensitivity analysis is for the links {listing(SUPPORTED)}, not {fit.link.name}."
        )
    if INTERCEPT not in fit.names or column == 0:
        raise OddsmithError("A sensitivity analysis is for a slope, in a model with an intercept.")
    if not fit.se[column] > 0:
        raise OddsmithError(
            f"{term!r} has no finite estimate and standard error to adjust. "
            'Under separation, fit with method="firth".'
        )
    return column


def _axis(values: Floats) -> Floats:
    """Fine steps over the values and zero."""
    return np.linspace(values.min(initial=0), values.max(initial=0) if values.any() else 0.1, 121)


def _grid(name: str, values: Any, default: Floats, bound: float) -> Floats:
    grid = default if values is None else arguments.numbers(name, values)
    if not 0 < len(grid) <= _MOST_VALUES:
        raise OddsmithError(f"{name} must have 1 to {_MOST_VALUES:,} values, not {len(grid):,}.")
    arguments.number(name, float(grid[np.abs(grid).argmax()]), -bound, bound)
    return grid
