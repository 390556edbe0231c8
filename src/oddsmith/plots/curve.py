"""The fitted curve: the mean against one variable, over the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Numbers
from oddsmith.errors import Advice, OddsmithError, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.models.categories.families import Categories
from oddsmith.plots.binning import group_means, groups_along, moved
from oddsmith.plots.curve_layout import Plan
from oddsmith.plots.drawing.curves import Points, Series, curves, is_crowded
from oddsmith.plots.reference_grid import reference_grid
from oddsmith.results import text
from oddsmith.results.plot import Plot
from oddsmith.summary.summary import is_risk, mean_name

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

# Up to this many observations are drawn one by one.
_MOST_ROWS = 1000


def curve(
    fit: FittedModel,
    x: str | None = None,
    by: str | bool | None = None,
    at: Mapping[str, Any] | None = None,
    xlim: Any = None,
    level: float = 0.95,
) -> Plot:
    """The mean as `x` moves, for each level of `by`, with all else held."""
    critical_value(level, fit.df_test)
    categories = fit.family.levels if isinstance(fit.family, Categories) else ()
    plan = Plan.of(reference_grid(fit, at), x, by, xlim, categories)
    observed = _Observed.of(fit, plan) if plan.holding.is_real else None
    series = []
    for index, label in enumerate(plan.labels):
        fitted = plan.predict(fit, index, plan.scale.places, level)
        series.append(Series(label, fitted, *(observed.marks(index) if observed else ())))
    estimates = np.concatenate([each.fitted["estimate"] for each in series])
    if np.isnan(estimates).all():
        raise OddsmithError(
            Advice(
                f"The fit determines no mean along {plan.x.term!r} at these values of the other "
                "variables. Choose others with at=, or another range with xlim=.",
                at=None,
                xlim=None,
            )
        )
    has_band = np.isfinite(np.concatenate([each.fitted["conf_low"] for each in series]))
    notes = list(plan.notes(level if has_band.any() else None))
    notes.append(observed.note() if observed else "The model holds no rows to show.")
    if np.isnan(estimates).any():
        notes.append("Gaps are where the fit determines no valid mean.")
    if (np.isfinite(estimates) & ~has_band).any():
        notes.append("There is no interval where the fit is separated, exact or on a boundary.")
    mean, by_name = text.capitalised(mean_name(fit.record)), plan.by.term if plan.by else ""
    if categories:
        by_name = fit.record.outcome.name
        mean = f"Probability of each category of {by_name}"
    is_rate = plan.exposures and fit.link.name == "log"
    per = f" per unit of {listing(plan.exposures)}" if is_rate else ""
    draw = partial(curves, plan.scale, series, by_name, is_risk(fit.record))
    return Plot(
        draw,
        f"{mean} against {plan.x.term}",
        plan.x.term,
        "Probability" if categories else mean + per,
        notes,
        4.5,
        is_wide=is_crowded(plan.scale.levels) or is_crowded(plan.labels),
    )


@dataclass(frozen=True)
class _Observed:
    """The fitted rows, as marks under each curve."""

    fit: FittedModel
    plan: Plan
    x: Floats
    y: Floats
    # For a response with several categories, `y` has their codes, and this a column for each.
    mu: Floats

    @classmethod
    def of(cls, fit: FittedModel, plan: Plan) -> _Observed:
        training, holding = fit.require_data("A curve")[0], plan.holding
        x = holding.codes(plan.x) if plan.x.labels else holding.quantity(plan.x).values
        y = training.encoded.by_row(training.encoded.blocks.join(lambda block: block.y))
        if sample := training.spec.case_control:
            y = sample.to_population(y)
        mu = fit.predict()
        return cls(
            fit, plan, x.astype(float), y, mu if training.kept is None else mu[training.kept]
        )

    @cached_property
    def _is_binary(self) -> bool:
        is_grouped = self.fit.record.outcome.kind == "successes"
        is_single = not (is_grouped or self.plan.categories or np.any(self.y * (1 - self.y)))
        return is_risk(self.fit.record) and is_single

    @cached_property
    def _by_quantity(self) -> bool:
        return (
            self.plan.by is not None and self.plan.holding.focus(self.plan.by.term).values is None
        )

    @property
    def _is_adjusted(self) -> bool:
        holding = self.plan.holding
        in_rates = holding.in_exposures if np.ndim(holding.sizes) else set()
        return bool(self.plan.held.keys() - in_rates or self._by_quantity)

    @property
    def _is_grouped(self) -> bool:
        return self._is_binary or bool(self.plan.categories) or self.fit.nobs > _MOST_ROWS

    @cached_property
    def _curve(self) -> Integers:
        """The curve that each row belongs to, or is nearest to, or -1."""
        by, holding = self.plan.by, self.plan.holding
        assert by is not None
        if not self._by_quantity:
            return holding.codes(by)
        assert isinstance(by.values, Numbers)
        return np.abs(holding.quantity(by).values[:, None] - by.values.values).argmin(axis=1)

    def marks(self, index: int) -> tuple[Points | None, Points | None]:
        """One curve's points, and its ticks if the rows are few and each a yes or a no."""
        places, n_curves = self.plan.scale.places, len(self.plan.labels)
        rows = (places[0] <= self.x) & (self.x <= places[-1])
        if self.plan.by:
            rows &= self._curve == index
        if not rows.any():
            return None, None
        weights = self.plan.holding.population.weights[rows]
        x, y, mu = self.x[rows], self.y[rows], self.mu[rows]
        if np.ndim(sizes := self.plan.holding.sizes) and (self.plan.exposures or self._is_adjusted):
            y, mu = ((values / sizes)[rows] for values in (self.y, self.mu))
        if self.plan.categories:
            y, mu = 1.0 * (y == index), mu[:, index]
        groups: Integers
        if not self._is_grouped:
            groups = np.unique(np.array([x, y, mu.round(12)]), axis=1, return_inverse=True)[1]
        elif self.plan.scale.levels:
            groups = x.astype(np.intp)
        else:
            count = math.isqrt(self.fit.nobs // n_curves) // 2
            groups = groups_along(x, weights, min(max(count, 4), 40))
        size, centre, seen, fitted = group_means(groups.ravel(), weights, x, y, mu)
        if self._is_adjusted:
            target = self.plan.predict(self.fit, index, centre)["estimate"]
            seen = moved(seen, fitted, target, self.fit.family.means)
        has_ticks = self._is_binary and self.fit.nobs <= _MOST_ROWS and not self.plan.scale.levels
        # Ticks at 0 and 1 would show the sample's share of cases, and flatten a rare outcome.
        has_ticks &= self.fit.record.spec.case_control is None
        return Points(centre, seen, size), Points(x, y, weights) if has_ticks else None

    def note(self) -> str:
        what = "means of groups of rows" if self._is_grouped else "the data"
        how = ", adjusted by the model to the curve's values of the other variables"
        what += " reweighted to the population" * bool(self.fit.record.spec.case_control)
        return f"Dots are {what}{how * self._is_adjusted}."
