"""A fit in words: its summary, and its results as plain data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from oddsmith.core.interpretation import are_ratios, interpret_terms
from oddsmith.core.model import FittedModel
from oddsmith.core.notes import fit_notes
from oddsmith.core.ratio_notes import common_ratio, ratio_notes
from oddsmith.errors import listing
from oddsmith.results import text
from oddsmith.results.summary import Summary
from oddsmith.results.table import Table
from oddsmith.summary.coefficients import coefficient_table, wald_table


def title_of(fit: FittedModel) -> str:
    """The kind of model, and its formula on one line."""
    return f"{fit.description.title}: {' '.join(fit.formula.split())}"


def summarise(fit: FittedModel) -> Summary:
    """What `print(fit)` shows."""
    header, statistics, notes = list(_header(fit)), list(_statistics(fit)), list(fit_notes(fit))
    return Summary(title_of(fit), header, printed_coefficients(fit), statistics, notes)


def results(fit: FittedModel) -> dict[str, Any]:
    """Everything in the summary, as data."""
    record, separation = fit.record, fit.separation
    statistics = "deviance null_deviance df_resid df_null loglik aic bic dispersion theta nobs"
    return {
        "formula": fit.formula,
        "family": fit.family.name,
        "link": fit.link.name,
        "method": record.method,
        "covariance": fit.covariance.label,
        "outcome": str(record.outcome),
        **({"case_control": vars(sample)} if (sample := record.spec.case_control) else {}),
        "status": fit.status,
        "coefficients": coefficient_table(fit).to_dicts(),
        **{name: getattr(fit, name) for name in statistics.split()},
        **fit.description.results(),
        "references": record.spec.schema.references,
        "rows": vars(record.row_counts),
        "aliased": fit.aliased,
        "separation": separation and {k: v for k, v in vars(separation).items() if k != "rows"},
        "notes": list(fit_notes(fit)),
    }


def _header(fit: FittedModel) -> Iterator[tuple[str, str]]:
    """The lines above the coefficients."""
    record, description, covariance = fit.record, fit.description, fit.covariance
    spec, row_counts = record.spec, record.row_counts
    yield "Outcome", description.outcome_line()
    yield "Family", description.family_line()
    used = row_counts.given - row_counts.incomplete - row_counts.weightless
    rows = [f"{used:,} used" + (f" of {row_counts.given:,}" if used < row_counts.given else "")]
    if record.nobs != used:
        rows[0] += f", standing for {record.nobs:,} observations"
    if row_counts.incomplete:
        columns = listing(f"{name}: {count:,}" for name, count in row_counts.missing.items())
        rows.append(f"{row_counts.incomplete:,} dropped for missing values ({columns})")
    if row_counts.weightless:
        rows.append(f"{row_counts.weightless:,} left out for zero weight, trials or exposure")
    yield "Rows", "; ".join(rows)
    for role, expression in spec.arguments.items():
        if role != "trials":
            yield role.capitalize(), expression or "given as an array"
    if spec.case_control:
        yield "Prevalence", str(spec.case_control)
    if not covariance.allows_likelihood:
        degrees = covariance.degrees_of_freedom
        yield "Covariance", covariance.label + f"; t on {degrees}" * degrees.needs_f_test
    if references := spec.schema.references:
        yield "Reference", listing((f"{name} = {level}" for name, level in references.items()), 30)
    contrasts = [p for p in spec.schema.predictors if p.levels and p.contrast != "treatment"]
    if contrasts:
        yield "Contrasts", listing(f"{p.contrast} for {p.label}" for p in contrasts)
    kinds = spec.state.kinds.items()
    if times := [f"{name} in {kind}" for name, kind in kinds if kind in ("days", "seconds")]:
        yield "Dates", f"{listing(times)} since 1970-01-01"


def printed_coefficients(fit: FittedModel) -> Table:
    """The coefficient table as text, with a column of ratios if the link gives any."""
    record, ratio = fit.record, common_ratio(fit.description.scales)
    rows, aliased = coefficient_table(fit).to_dicts(), set(fit.aliased)
    intervals, has_interval, notes = rows, [True] * len(rows), []
    if ratio:
        terms = interpret_terms(fit.description)
        intervals = Table(wald_table(fit, exponentiate=True)).to_dicts()
        has_interval = are_ratios(record, terms).tolist()
        notes = list(ratio_notes(record.spec, terms))

    def tested(cells: Iterable[str]) -> list[str]:
        """The cells, left blank for coefficients that have no test."""
        pairs = zip(rows, cells, strict=True)
        return ["" if math.isnan(row["statistic"]) else cell for row, cell in pairs]

    def estimate(row: dict[str, Any]) -> str:
        absent = "aliased" if row["term"] in aliased else "undetermined"
        return absent if math.isnan(row["estimate"]) else text.number(row["estimate"])

    columns = {
        "term": fit.names,
        "estimate": [estimate(row) for row in rows],
        "std. error": tested(text.number(row["std_error"]) for row in rows),
        "z" if fit.df_test == math.inf else "t": tested(f"{row['statistic']:.2f}" for row in rows),
    }
    if fit.covariance.degrees_of_freedom.varies:
        columns["df"] = tested(text.degrees(row["df"]) for row in rows)
    columns["p-value"] = tested(text.p_value(row["p_value"]) for row in rows)
    shown = list(zip(intervals, has_interval, strict=True))
    if ratio:
        columns[ratio] = [
            text.number(row["estimate"]) if has and not math.isnan(row["estimate"]) else ""
            for row, has in shown
        ]
    columns["95% Wald interval"] = tested(
        f"{text.number(row['conf_low'])} to {text.number(row['conf_high'])}" * has
        for row, has in shown
    )
    return Table(columns, notes=notes, right_aligned=list(columns)[1:])


def _statistics(fit: FittedModel) -> Iterator[tuple[str, str]]:
    def shown(value: float) -> str:
        return f"{value:.2f}" if 1 <= abs(value) < 1e12 else text.number(value)

    deviance = f"{shown(fit.deviance)} on {fit.df_resid:,} df"
    if not math.isnan(fit.null_deviance):
        deviance += f" (null: {shown(fit.null_deviance)} on {fit.df_null:,} df)"
    yield "Deviance", deviance
    yield from fit.description.statistics()
    if not math.isnan(fit.aic):
        yield "AIC", f"{shown(fit.aic)} (BIC {shown(fit.bic)}, log-likelihood {shown(fit.loglik)})"
