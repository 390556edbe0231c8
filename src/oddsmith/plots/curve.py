"""The fitted curve: the mean against one variable, over the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.model import FittedModel
from oddsmith.data import Numbers
from oddsmith.errors import Advice, OddsmithError, choose, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.plots.binning import adjusted, group_means, groups_along
from oddsmith.plots.curve_drawing import Points, Series, draw_curves, is_crowded
from oddsmith.plots.curve_layout import CurveLayout
from oddsmith.plots.reference_grid import reference_grid
from oddsmith.prediction.predict import predict
from oddsmith.results import text
from oddsmith.results.plot import Plot

# Up to this many observations are drawn one by one.
_MOST_ROWS = 1000


def curve(
    fit: FittedModel,
    x: str | None = None,
    by: str | bool | None = None,
    at: Mapping[str, Any] | None = None,
    xlim: Any = None,
    level: float = 0.95,
    scale: str = "response",
) -> Plot:
    """The prediction on a `scale` against `x`, for each level of `by`.

    Other variables are held `at` the values given, or at typical ones. `xlim` is the range of `x`,
    and `level` the coverage of the bands.
    """
    critical_value(level, fit.df_test)
    output = choose("scale", scale, fit.predictor.scales)
    categories = output.labels
    layout = CurveLayout.of(reference_grid(fit, at, scale), x, by, xlim, categories)
    observed = _Observed.of(fit, layout) if layout.grid.has_data and scale == "response" else None
    series = []
    for index, label in enumerate(layout.labels):
        fitted = layout.predict(fit, index, layout.axis.positions, level)
        series.append(Series(label, fitted, *(observed.marks(index) if observed else ())))
    estimates = np.concatenate([each.fitted["estimate"] for each in series])
    if np.isnan(estimates).all():
        raise OddsmithError(
            Advice(
                f"The fit determines no mean along {layout.x.term!r} at these values of the other "
                "variables. Choose others with at=, or another range with xlim=.",
                at=None,
                xlim=None,
            )
        )
    has_band = np.isfinite(np.concatenate([each.fitted["conf_low"] for each in series]))
    notes = list(layout.notes(level if has_band.any() else None))
    if scale == "response":
        notes.append(observed.note() if observed else "The model holds no rows to show.")
    if np.isnan(estimates).any():
        notes.append("Gaps are where the fit determines no valid mean.")
    if (np.isfinite(estimates) & ~has_band).any():
        notes.append("There is no interval where the fit is separated, exact or on a boundary.")
    mean = text.capitalised(output.name or fit.description.mean)
    by_name = layout.by.term if layout.by else ""
    by_category = categories and scale == "response"
    if by_category:
        by_name = fit.record.outcome.name
        mean = f"Probability of each category of {by_name}"
    is_rate = layout.exposures and output.link.is_log
    per = f" per unit of {listing(layout.exposures)}" if is_rate else ""
    is_risk = fit.description.is_risk if scale == "response" else output.is_probability
    draw = partial(draw_curves, layout.axis, series, by_name, is_risk)
    return Plot(
        draw,
        f"{mean} against {layout.x.term}",
        layout.x.term,
        "Probability" if by_category else mean + per,
        notes,
        4.5,
        is_wide=is_crowded(layout.axis.levels) or is_crowded(layout.labels),
    )


@dataclass(frozen=True)
class _Observed:
    """The fitted rows, as marks under each curve."""

    fit: FittedModel
    layout: CurveLayout
    x: Floats
    y: Floats
    # For a response with several categories, `y` has their codes, and this a column for each.
    mu: Floats

    @classmethod
    def of(cls, fit: FittedModel, layout: CurveLayout) -> _Observed:
        training, grid = fit.require_data("A curve")[0], layout.grid
        x = grid.codes(layout.x) if layout.x.labels else grid.numbers(layout.x).values
        y = training.encoded.by_row(training.encoded.blocks.join(lambda block: block.y))
        if sample := training.spec.case_control:
            y = sample.to_population(y)
        mu = predict(fit)
        mu = mu if training.kept is None else mu[training.kept]
        return cls(fit, layout, x.astype(float), y, mu)

    @cached_property
    def _is_binary(self) -> bool:
        is_grouped = self.fit.record.outcome.kind == "successes"
        is_single = not (is_grouped or self.layout.categories or np.any(self.y * (1 - self.y)))
        return self.fit.description.is_risk and is_single

    @cached_property
    def _by_continuous(self) -> bool:
        by = self.layout.by
        return by is not None and self.layout.grid.variable(by.term).values is None

    @property
    def _is_adjusted(self) -> bool:
        grid = self.layout.grid
        in_rates = grid.in_exposures if np.ndim(grid.sizes) else set()
        return bool(self.layout.held.keys() - in_rates or self._by_continuous)

    @property
    def _is_grouped(self) -> bool:
        return self._is_binary or bool(self.layout.categories) or self.fit.nobs > _MOST_ROWS

    @cached_property
    def _curve(self) -> Integers:
        """The curve that each row belongs to, or is nearest to, or -1."""
        by, grid = self.layout.by, self.layout.grid
        assert by is not None
        if not self._by_continuous:
            return grid.codes(by)
        assert isinstance(by.values, Numbers)
        return np.abs(grid.numbers(by).values[:, None] - by.values.values).argmin(axis=1)

    def marks(self, index: int) -> tuple[Points | None, Points | None]:
        """One curve's points, and its ticks if the rows are few and binary."""
        positions, n_curves = self.layout.axis.positions, len(self.layout.labels)
        rows = (positions[0] <= self.x) & (self.x <= positions[-1])
        if self.layout.by:
            rows &= self._curve == index
        if not rows.any():
            return None, None
        weights = self.layout.grid.population.weights[rows]
        x, y, mu = self.x[rows], self.y[rows], self.mu[rows]
        sizes = self.layout.grid.sizes
        if np.ndim(sizes) and (self.layout.exposures or self._is_adjusted):
            y, mu = ((values / sizes)[rows] for values in (self.y, self.mu))
        if self.layout.categories:
            y, mu = 1.0 * (y == index), mu[:, index]
        groups: Integers
        if not self._is_grouped:
            groups = np.unique(np.array([x, y, mu.round(12)]), axis=1, return_inverse=True)[1]
        elif self.layout.axis.levels:
            groups = x.astype(np.intp)
        else:
            count = math.isqrt(self.fit.nobs // n_curves) // 2
            groups = groups_along(x, weights, min(max(count, 4), 40))
        size, centre, observed, fitted = group_means(groups.ravel(), weights, x, y, mu)
        if self._is_adjusted:
            target = self.layout.predict(self.fit, index, centre)["estimate"]
            observed = adjusted(observed, fitted, target, self.fit.family.means)
        has_ticks = self._is_binary and self.fit.nobs <= _MOST_ROWS and not self.layout.axis.levels
        # Ticks at 0 and 1 would show the sample's share of cases, and flatten a rare outcome.
        has_ticks &= self.fit.record.spec.case_control is None
        return Points(centre, observed, size), Points(x, y, weights) if has_ticks else None

    def note(self) -> str:
        what = "means of groups of rows" if self._is_grouped else "the data"
        how = ", adjusted by the model to the curve's values of the other variables"
        what += " reweighted to the population" * bool(self.fit.record.spec.case_control)
        return f"Dots are {what}{how * self._is_adjusted}."
