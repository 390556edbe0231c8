"""Plots of each row's residual and influence."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.model import FittedModel
from oddsmith.data import Numbers
from oddsmith.design.rereading import fitted_rows
from oddsmith.diagnostics.fitted_rows import fitted_rows_of
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import NotApplicableError, OddsmithError, suggest
from oddsmith.inference.distributions import critical_value
from oddsmith.plots import residual_drawing as drawing
from oddsmith.plots.binning import Observations, group_means, groups_along, normal_order
from oddsmith.results import text
from oddsmith.results.plot import Plot


class _Plotted(NamedTuple):
    """The residuals that exist, their kind, and each one's row among those used."""

    values: Floats
    kind: str
    rows: Integers
    eta: Floats
    notes: list[str]


def _require_residuals(found: Residuals) -> None:
    """Refuse a fit in which every row is fitted exactly."""
    purpose = found.purpose
    found.fitted.require_freedom(purpose)
    if found.fitted.is_exact:
        raise NotApplicableError(f"{purpose} has nothing to show: every row is fitted exactly.")


def _residuals(fit: FittedModel, kind: str | None, seed: int | None) -> _Plotted:
    """By default quantile residuals, which alone show no pattern in small counts."""
    each, values = Observations(fit, "A plot of residuals"), None
    if each.is_glm:
        _require_residuals(each)
    if kind is None:
        with suppress(NotApplicableError):
            values, kind = each.of_kind("quantile", seed), "quantile"
    kind = kind or "standardized"
    values = each.of_kind(kind, seed) if values is None else values
    kind = kind.lower()
    row_counts = fit.record.row_counts
    rows = np.arange(row_counts.given - row_counts.incomplete - row_counts.weightless)[each.rows]
    eta = each.linear_predictor()
    usable = np.isfinite(values) & np.isfinite(eta)
    notes = _left_out(int((~usable).sum())) + _survival_note(fit)
    if kind == "quantile" and (fit.family.counts or fit.family.models_rates):
        notes.append("The residuals of counts and exact zeros are randomised.")
    if each.training.frequency is not None and len(rows) < fit.nobs:
        notes.append(f"An even sample of {len(rows):,} of the {fit.nobs:,} observations.")
    return _Plotted(values[usable], kind, rows[usable], eta[usable], notes)


def _survival_note(fit: FittedModel) -> list[str]:
    """A warning for the plots that judge each row by its mean."""
    spec = fit.record.spec
    has_offset = spec.offsets or {"exposure", "offset"} & spec.arguments.keys()
    with suppress(OddsmithError):  # the rows are not at hand
        if has_offset and fitted_rows_of(fit, "A plot").may_be_survival:
            return ["If exposures end at the event, even a correct model looks bad here."]
    return []


def _left_out(count: int) -> list[str]:
    note = f"Not shown: {text.count(count, 'row')} fitted exactly or held at a boundary."
    return [note] if count else []


def residuals(
    fit: FittedModel, x: str | None = None, residual: str | None = None, seed: int | None = 0
) -> Plot:
    """Residuals against the linear predictor, or against a numeric column of the model."""
    found = _residuals(fit, residual, seed)
    along = found.eta
    if x is not None:
        columns = fitted_rows(fit.require_data("A plot")[0], {}).columns
        numeric = {name: c for name, c in columns.items() if type(c) is Numbers}
        if not isinstance(x, str) or x not in numeric:
            hint = suggest(x, numeric, "numeric columns")
            raise OddsmithError(f"The model has no numeric column {x!r}. {hint}".strip())
        along = numeric[x].values[found.rows]
    shown = np.isfinite(along)
    along, values, notes, trend = along[shown], found.values[shown], found.notes, None
    if (count := min(math.isqrt(len(along)) // 2, 40)) >= 3 and np.ptp(along):
        ones = np.ones(len(along))
        _, centres, means = group_means(groups_along(along, ones, count), ones, along, values)
        trend = centres, means
        words = "The red line joins the means of groups, and should keep close to 0."
        if found.kind == "quantile" and fit.family.estimates_dispersion:
            words += " If it is level but off 0, suspect the family more than the terms."
        notes.insert(0, words)
    notes += _shading(len(along))
    what = "Linear predictor" if len(fit.parameters.labels) == 1 else "Fitted mean"
    return Plot(
        partial(drawing.scatter, along, values, trend),
        f"Residuals against {x or 'the fit'}",
        x or f"{what} ({fit.link.name} scale)",
        f"{found.kind.capitalize()} residual",
        notes,
    )


def _shading(count: int) -> list[str]:
    return ["Darker cells hold more rows, on a log scale."] * (count > drawing.MOST_POINTS)


def quantile(
    fit: FittedModel, residual: str | None = None, seed: int | None = 0, level: float = 0.95
) -> Plot:
    """Residuals against the quantiles of a standard normal sample."""
    critical_value(level, math.inf)
    found = _residuals(fit, residual, seed)
    notes = [f"The band holds each point of a standard normal sample {100 * level:g}% of the time."]
    if found.kind != "quantile":
        notes.append("Even under a correct model, these residuals need not be normal.")
    return Plot(
        partial(drawing.quantiles, *normal_order(found.values, level)),
        "Normal quantile plot",
        "Normal quantile",
        f"{found.kind.capitalize()} residual",
        notes + found.notes,
    )


def influence(fit: FittedModel) -> Plot:
    """Each row's leverage, standardized residual and Cook's distance."""
    found = Residuals(fit, "A plot of influence")
    _require_residuals(found)
    if not len(found.fitted.position):
        raise NotApplicableError("A model with no coefficients has none for a row to influence.")
    columns = np.array([found.leverage(), found.standardized(), found.cooks_distance()])
    usable = np.isfinite(columns).all(axis=0) & np.isfinite(found.linear_predictor())
    kept = fit.require_data("A plot")[0].kept
    numbers = 1 + (np.flatnonzero(usable) if kept is None else kept[usable])
    leverage, residual, cook = columns[:, usable]
    note = (
        f"A bubble grows with Cook's distance, here at most {text.number(cook.max(), 2)}. "
        "The largest have their row numbers, counted from 1."
    )
    return Plot(
        partial(drawing.influence, leverage, residual, cook, numbers),
        "Influence",
        "Leverage",
        "Standardized residual",
        [note, *_shading(len(cook)), *_left_out(int((~usable).sum()))],
    )
