"""The fitted curve: the mean against one variable, over the data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Numbers
from oddsmith.design.focus import Focus, labels_of, read_values
from oddsmith.design.population import take
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.values import Times
from oddsmith.diagnostics.summaries import group_means, groups_along, moved
from oddsmith.errors import DataError, OddsmithError, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.models.describing import is_risk, mean_name
from oddsmith.models.pictures.holding import Holding, setting, stand_in_rows
from oddsmith.present.plots.curves import Points, Scale, Series, curves
from oddsmith.present.plots.picture import Picture
from oddsmith.present.plots.style import COLOURS
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from oddsmith.models.fit import Fit

MOST_LEVELS = 40
# Up to this many observations are drawn one by one.
_MOST_ROWS = 1000


def curve(
    fit: Fit,
    x: str | None = None,
    by: str | bool | None = None,
    at: Mapping[str, Any] | None = None,
    xlim: Any = None,
    level: float = 0.95,
) -> Picture:
    """The mean as `x` moves, for each level of `by`, with all else held."""
    critical_value(level, fit.df_test)
    plan = Plan.of(holding_for(fit, at), x, by, xlim)
    held, observed = plan.held, _Observed.of(fit, plan) if plan.holding.is_real else None
    series = []
    for index, label in enumerate(plan.labels):
        fitted = plan.predict(fit, index, plan.scale.places, level)
        series.append(Series(label, fitted, *(observed.marks(index) if observed else ())))
    estimates = np.concatenate([each.fitted["estimate"] for each in series])
    if np.isnan(estimates).all():
        raise OddsmithError(
            f"The fit determines no mean along {plan.x.term!r} at these values of the other "
            "variables. Choose others with at=, or another range with xlim=."
        )
    has_band = np.isfinite(np.concatenate([each.fitted["conf_low"] for each in series]))
    notes = list(plan.notes(level if has_band.any() else None))
    notes.append(observed.note() if observed else "The model holds no rows to show.")
    if np.isnan(estimates).any():
        notes.append("Gaps are where the fit determines no valid mean.")
    if (np.isfinite(estimates) & ~has_band).any():
        notes.append("There is no interval where the fit is separated, exact or on a boundary.")
    mean = mean_name(fit.record)
    mean = mean[0].upper() + mean[1:]
    exposures = [name.removesuffix("=") for name in plan.holding.exposures if name in held]
    per = f" per unit of {listing(exposures)}" if exposures and fit.link.name == "log" else ""
    draw = partial(curves, plan.scale, series, plan.by_name, is_risk(fit.record))
    return Picture(draw, f"{mean} against {plan.x.term}", plan.x.term, mean + per, notes, 4.5)


def holding_for(fit: Any, at: Any) -> Holding:
    """The fitted rows if they can be had, and else stand-ins for them."""
    at = {} if at is None else at
    if not isinstance(at, Mapping):
        raise OddsmithError('at= gives values by name, as in at={"age": 30}.')
    try:
        return Holding(fitted_rows(fit.workings("A curve")[0], {}), at, True)
    except DataError:
        raise
    except OddsmithError:
        return Holding(stand_in_rows(fit.record.recipe, at), at, False)


@dataclass(frozen=True)
class Plan:
    """What moves along the axis, what tells the curves apart, and where all else is held."""

    holding: Holding
    x: Focus
    scale: Scale
    by: Focus | None
    held: dict[str, Column]

    @classmethod
    def of(cls, holding: Holding, x: object, by: object, xlim: Any) -> Plan:
        if not holding.names:
            raise OddsmithError("A model with no predictors has no curve. Try the profile plot.")
        free = [name for name in holding.names if name != by and name not in holding.at]
        if x is None and free:
            foci = (holding.focus(name) for name in free)
            x = next((focus.term for focus in foci if focus.values is None), free[0])
        if x is None or x == by or (isinstance(x, str) and x in holding.at):
            raise OddsmithError("x must be a variable that is in neither by= nor at=.")
        along = holding.focus(x)
        by = _companion(holding, along) if by is None else by
        apart = None if by is None or by is False else _curves_of(holding, holding.focus(by))
        held = holding.others([along.term, *([apart.term] if apart else [])])
        return cls(holding, along, _scale(holding, along, xlim), apart, held)

    @property
    def labels(self) -> list[str]:
        return self.by.labels if self.by else [""]

    @property
    def by_name(self) -> str:
        return self.by.term if self.by else ""

    def values(self, index: int, places: Floats) -> dict[str, Column]:
        """Every column, at these places on one of the curves."""
        values = dict(self.held)
        if self.x.values is None:
            values[self.x.term] = replace(_quantity(self.holding, self.x), values=places)
        else:
            values[self.x.term] = take(self.x.values, places.round().astype(np.intp))
        if self.by and self.by.values:
            values[self.by.term] = take(self.by.values, np.array([index]))
        return values

    def predict(self, fit: Any, index: int, places: Floats, level: float = 0.95) -> Table:
        return self.holding.predict(fit, self.values(index, places), level)

    def notes(self, level: float | None) -> Iterator[str]:
        scale = self.scale
        if level:
            marks = "Bars" if scale.levels else "Bands"
            yield f"{marks} are {100 * level:g}% confidence intervals."
        if scale.places[0] < scale.seen[0] or scale.places[-1] > scale.seen[1]:
            yield "Dashes are beyond the range of the data."
        if self.held:
            yield f"Held at {listing((setting(*pair) for pair in self.held.items()), 6)}."


def _quantity(holding: Holding, focus: Focus) -> Numbers:
    column = holding.population.columns[focus.term]
    assert isinstance(column, Numbers)
    return column


def _companion(holding: Holding, x: Focus) -> str | None:
    """A variable that x interacts with, or else the only other one if it has few levels."""
    rows, others = holding.population, [name for name in holding.names if name != x.term]
    terms = [{i for i, _ in term} for term in rows.recipe.schema.terms if len(term) > 1]
    crossed = set().union(*(term for term in terms if term.intersection(rows.users(x.term))))
    for name in others:
        is_crossed = bool(crossed.intersection(rows.users(name)))
        if name not in holding.at and (is_crossed or len(others) == 1):
            count = len(holding.focus(name).labels)
            if count <= 6 if is_crossed else 0 < count <= 4:
                return name
    return None


def _curves_of(holding: Holding, by: Focus) -> Focus:
    """The values that get a curve each: those asked for, the levels, or else the quartiles."""
    rows, values = holding.population, by.values
    if by.term in holding.at:
        values = read_values(rows, by.term, holding.at[by.term])
    elif values is None:
        own, shares = _quantity(holding, by).values, [0.25, 0.5, 0.75]
        quartiles = np.quantile(own, shares, weights=rows.weights, method="inverted_cdf")
        values = holding.rounded(by.term, np.unique(quartiles))
    if len(values) > len(COLOURS):
        raise OddsmithError(
            f"{by.term!r} would make {len(values):,} curves, and a plot holds {len(COLOURS)}. "
            f"Choose some, as in at={{{by.term!r}: [...]}}."
        )
    return replace(by, values=values, labels=labels_of(values, by.term))


def _scale(holding: Holding, x: Focus, xlim: Any) -> Scale:
    if x.values is not None:
        if xlim is not None:
            raise OddsmithError(f"xlim is for a quantity, and {x.term!r} has levels.")
        if len(x.labels) > MOST_LEVELS:
            raise OddsmithError(
                f"{x.term!r} has {len(x.labels):,} levels, and a curve's axis holds {MOST_LEVELS}. "
                "Try the forest plot."
            )
        return Scale(np.arange(float(len(x.labels))), x.labels)
    column = _quantity(holding, x)
    finite = column.values[np.isfinite(column.values)]
    seen = finite.min(), finite.max()
    if not holding.is_real:
        low, high = holding.population.recipe.memory.ranges[x.term]
        seen = low, high
    if xlim is None and seen[0] == seen[1]:
        raise OddsmithError(f"{x.term!r} has only one value, so there is no curve against it.")
    ends = np.array(seen)
    if xlim is not None:
        given = read_values(holding.population, x.term, xlim)
        assert isinstance(given, Numbers)
        ends = given.values
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise OddsmithError(f"Give xlim= as two values of {x.term!r}, the lower first.")
    places = np.union1d(np.linspace(ends[0], ends[1], 300), np.clip(seen, ends[0], ends[1]))
    return Scale(places, (), seen, column.seconds_per_unit if isinstance(column, Times) else None)


@dataclass(frozen=True)
class _Observed:
    """The fitted rows, as marks under each curve."""

    fit: Fit
    plan: Plan
    x: Floats
    y: Floats
    mu: Floats

    @classmethod
    def of(cls, fit: Fit, plan: Plan) -> _Observed:
        outcomes, encoded = fit._outcomes(None, {}), fit.workings("A curve")[0].encoded
        holding = plan.holding
        x = holding.codes(plan.x) if plan.x.labels else _quantity(holding, plan.x).values
        return cls(fit, plan, x.astype(float), *map(encoded.by_row, (outcomes.y, outcomes.mu)))

    @cached_property
    def _is_binary(self) -> bool:
        is_grouped = " out of " in self.fit.record.outcome
        return is_risk(self.fit.record) and not is_grouped and not np.any(self.y * (1 - self.y))

    @cached_property
    def _by_quantity(self) -> bool:
        return (
            self.plan.by is not None and self.plan.holding.focus(self.plan.by.term).values is None
        )

    @property
    def _is_adjusted(self) -> bool:
        return bool(self.plan.held or self._by_quantity)

    @property
    def _is_grouped(self) -> bool:
        return self._is_binary or self.fit.nobs > _MOST_ROWS

    @cached_property
    def _curve(self) -> Integers:
        """The curve that each row belongs to, or is nearest to, or -1."""
        by, holding = self.plan.by, self.plan.holding
        if by is None:
            return np.zeros(len(self.x), np.intp)
        if not self._by_quantity:
            return holding.codes(by)
        assert isinstance(by.values, Numbers)
        return np.abs(_quantity(holding, by).values[:, None] - by.values.values).argmin(axis=1)

    def marks(self, index: int) -> tuple[Points | None, Points | None]:
        """One curve's points, and its ticks if the rows are few and each a yes or a no."""
        places, n_curves = self.plan.scale.places, len(self.plan.labels)
        rows = (self._curve == index) & (places[0] <= self.x) & (self.x <= places[-1])
        if not rows.any():
            return None, None
        weights = self.plan.holding.population.weights[rows]
        x, y, mu = self.x[rows], self.y[rows], self.mu[rows]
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
        return Points(centre, seen, size), Points(x, y, weights) if has_ticks else None

    def note(self) -> str:
        what = "means of groups of rows" if self._is_grouped else "the data"
        how = ", adjusted by the model to the curve's values of the other variables"
        return f"Dots are {what}{how * self._is_adjusted}."
