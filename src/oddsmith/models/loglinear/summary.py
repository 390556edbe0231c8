"""What is printed and exported of a log-linear model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.contingency.table import cell_columns
from oddsmith.diagnostics.explanations import explain_diagnostics
from oddsmith.errors import listing
from oddsmith.models.loglinear.comparison import chi_squared, counts_suffice, nested_test
from oddsmith.models.loglinear.poisson import linear_columns
from oddsmith.results import text
from oddsmith.results.summary import Summary
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.models.loglinear.model import LogLinear

# The residuals that are on the normal's scale, with their names.
SHADINGS = {kind: f"{kind.capitalize()} residual" for kind in ("adjusted", "pearson", "deviance")}


def cells(fit: LogLinear) -> Table:
    """One row for each cell."""
    numbers = {
        "observed": fit.observed,
        "fitted": fit.fitted,
        "pearson_residual": fit.residuals("pearson"),
        "adjusted_residual": fit.residuals(),
    }
    columns = cell_columns(fit.levels, {name: values.ravel() for name, values in numbers.items()})
    return Table(columns, f"Cells under {fit.formula}", list(_notes(fit)))


def goodness_of_fit(fit: LogLinear, with_notes: bool = True) -> Table:
    """The two tests against the saturated model."""
    statistics = {"likelihood ratio (G2)": fit.deviance, "Pearson (X2)": fit.pearson}
    rows = [{"test": name, **chi_squared(v, fit.df_resid)} for name, v in statistics.items()]
    if not with_notes:
        return Table.from_dicts(rows)
    notes = [f"Expected counts: {_expected(fit)}.", *_notes(fit)]
    table = Table.from_dicts(rows, f"Goodness of fit of {fit.formula}", notes)
    return table.explained_by(explain_diagnostics)


def summarise(fit: LogLinear) -> Summary:
    """What `print(fit)` shows."""
    table = fit.counts
    before = [
        ("Structure", ": ".join(fit.model.in_words(not table.present.all()))),
        ("Table", f"{table.describe()}, with {text.count(fit.nobs, 'observation')}"),
        ("From", table.origin),
    ]
    after = [
        *_trends(fit),
        ("Expected", _expected(fit)),
        *_worst_cell(fit),
        ("AIC", f"{fit.aic:.2f} (BIC {fit.bic:.2f})"),
    ]
    tests = goodness_of_fit(fit, with_notes=False)
    return Summary(f"Log-linear model: {fit.formula}", before, tests, after, list(_notes(fit)))


def results(fit: LogLinear) -> dict[str, Any]:
    """Everything about the model, as data."""
    statistics = "formula structure levels status nobs deviance pearson df_resid p_value aic bic"
    return {
        **{name: getattr(fit, name) for name in statistics.split()},
        "scores": {name: dict(pair) for name, pair in linear_columns(fit.model).items()},
        "expected_counts_suffice": counts_suffice(fit),
        "parameters": fit.parameters().to_dicts(),
        "cells": fit.table().to_dicts(),
        "notes": list(_notes(fit)),
    }


def in_a_line(test: dict[str, float]) -> str:
    """A likelihood-ratio test in a few words."""
    p_value = f", p-value {text.p_value(test['p_value'])}" if test["df"] else ""
    return f"G2 {text.number(test['statistic'])} on {test['df']:,} df{p_value}"


def _trends(fit: LogLinear) -> Iterator[tuple[str, str]]:
    for name, pair in linear_columns(fit.model).items():
        for variable, scores in pair:
            each = zip(fit.levels[variable], scores, strict=True)
            yield "Scores", f"{variable}: {listing((f'{a} = {b:g}' for a, b in each), 20)}"
        test = nested_test(fit.refit(fit.model.without(dict(pair))), fit)
        estimate, std_error = text.number(fit.coef[name]), text.number(fit.se[name])
        yield "Trend", f"{name}: {estimate} (std. error {std_error}); {in_a_line(test)}"


def _expected(fit: LogLinear) -> str:
    expected = fit.fitted[fit.fitted > 0]
    few = int(np.sum(expected < 5 - 1e-9))
    words = f"{few:,} of {len(expected):,} under 5, the least {text.number(expected.min(), 3)}"
    if not fit.df_resid:
        return words
    return f"{words}: {'enough' if counts_suffice(fit) else 'too small'} for the chi-squared law"


def _worst_cell(fit: LogLinear) -> Iterator[tuple[str, str]]:
    if fit.df_resid and np.isfinite(residuals := fit.residuals()).any():
        # Residuals often tie, and rounding should not choose among them.
        at = int(np.nanargmax(np.abs(residuals).round(5)))
        yield "Worst cell", f"{fit.counts.cell(at)} (adjusted residual {residuals.flat[at]:.2f})"


def _notes(fit: LogLinear) -> Iterator[str]:
    table = fit.counts
    yield from table.notes
    if absent := int(np.sum(~table.present)):
        yield (
            f"Left out, as structural zeros or for a missing count: {text.count(absent, 'cell')}. "
            "The degrees of freedom allow for that."
        )
    if zeros := int(np.sum(fit.fitted == 0)):
        empty = [
            ":".join(margin) for margin in fit.model.margins if table.in_zero_margin(margin).any()
        ]
        cause = f"Zeros in the margin of {listing(empty)}" if empty else "The table's zeros"
        yield (
            f"{cause} force the fitted count of {text.count(zeros, 'cell')} to zero, so some "
            "parameters are infinite. The degrees of freedom leave out those cells, and the "
            "parameters that rest on them."
        )
    if fit.df_resid and not counts_suffice(fit):
        yield (
            "The p-values of G2 and X2 need every expected count to reach 1, and four in five to "
            "reach 5. Tests between nested models need much less."
        )
