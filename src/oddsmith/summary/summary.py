"""A fit in words: its summary, and its results as plain data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from oddsmith.core.record import Record, RowSet
from oddsmith.design.schema import INTERCEPT
from oddsmith.errors import Advice, listing
from oddsmith.families import Family
from oddsmith.inference.sums_of_squares import linear_facts, linear_results
from oddsmith.models.categories.families import Categories
from oddsmith.results import text
from oddsmith.results.summary import Summary
from oddsmith.results.table import Table
from oddsmith.summary.comparisons import readings
from oddsmith.summary.ratios import are_ratios, ratio_notes

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

_INTERVAL = "95% Wald interval"
_NO_EVENTS = "No events: none of the rows used has one"


def summarise(fit: FittedModel) -> Summary:
    """What `print(fit)` shows."""
    title = f"{model_name(fit.record)}: {' '.join(fit.formula.split())}"
    setting, statistics = list(_setting(fit.record)), list(_statistics(fit))
    return Summary(title, setting, _coefficients(fit), statistics, list(notes(fit)))


def results(fit: FittedModel) -> dict[str, Any]:
    """Everything in the summary, as data."""
    record, separation = fit.record, fit.separation
    statistics = "deviance null_deviance df_resid df_null loglik aic bic dispersion theta nobs"
    return {
        "formula": fit.formula,
        "family": fit.family.name,
        "link": fit.link.name,
        "method": record.method,
        "covariance": str(record.robust or "model"),
        "outcome": str(record.outcome),
        **({"categories": fit.family.levels} if isinstance(fit.family, Categories) else {}),
        **({"case_control": vars(sample)} if (sample := record.spec.case_control) else {}),
        "status": fit.status,
        "coefficients": fit.table().to_dicts(),
        **{name: getattr(fit, name) for name in statistics.split()},
        **linear_results(fit),
        "references": record.spec.schema.references,
        "rows": vars(record.row_counts),
        "aliased": fit.aliased,
        "separation": separation and {k: v for k, v in vars(separation).items() if k != "rows"},
        "notes": list(notes(fit)),
    }


def is_risk(record: Record) -> bool:
    """Whether the mean is the probability of an event."""
    return record.family.means == (0, 1) or record.outcome.kind == "binary"


def event_name(record: Record) -> str:
    """The outcome without its trials, since a probability is of one of them."""
    if isinstance(family := record.family, Categories):
        return f"{'a higher' if family.ranked else 'each'} category of {record.outcome}"
    return record.outcome.name if record.outcome.kind == "successes" else str(record.outcome)


def mean_name(record: Record) -> str:
    """Such as "probability of damage" or "mean of claims"."""
    is_share = record.outcome.kind == "proportion"
    return (
        f"{'probability' if is_risk(record) and not is_share else 'mean'} of {event_name(record)}"
    )


def ratio_name(record: Record) -> str | None:
    """What an exponentiated coefficient is, if the link makes it anything."""
    family, link = record.family, record.link.name
    if link == "log":
        if is_risk(record):
            return "risk ratio"
        return "rate ratio" if record.outcome.kind == "count" else "mean ratio"
    if isinstance(family, Categories) and link != "logit":
        return None
    return {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(link)


def exponentiated_notes(record: Record, names: Sequence[str]) -> Iterator[str]:
    """What these coefficients are once they are exponentiated."""
    if (ratio := ratio_name(record)) is None:
        yield f"Under the {record.link.name} link, exponentiated coefficients are not ratios."
        return
    terms, asked = readings(record), set(names)
    wanted = np.array([name in asked for name in record.parameters.names], bool)
    others = wanted & ~are_ratios(record, terms) & ~np.isnan(record.estimates.coef)
    compared = [t for t in terms if (t.comparisons or t.is_step) and wanted[t.columns].any()]
    yield from ratio_notes(record, compared, ratio)
    if others.any():
        yield f"Not {ratio}s: {listing(compress(record.parameters.names, others))}."


def family_words(family: Family) -> str:
    """The family's name as it is written in a sentence."""
    words = family.name.replace("_", " ").replace("quasi", "quasi-")
    for name in ("Poisson", "Gaussian", "Tweedie"):
        words = words.replace(name.lower(), name)
    return words


def model_name(record: Record) -> str:
    """Such as "Logistic regression"."""
    family, link = record.family.name, record.link.name
    known = {
        ("binomial", "logit"): "Logistic",
        ("binomial", "probit"): "Probit",
        ("binomial", "log"): "Log-binomial",
        ("gaussian", "identity"): "Linear",
        ("multinomial", "logit"): "Multinomial logistic",
        ("ordinal", "logit"): "Ordinal logistic",
        ("ordinal", "probit"): "Ordinal probit",
    }
    name = known.get((family, link), text.capitalised(family_words(record.family))) + " regression"
    return name + " with Firth's bias reduction" if record.method == "firth" else name


def _setting(record: Record) -> Iterator[tuple[str, str]]:
    spec, row_counts, family = record.spec, record.row_counts, record.family
    yield "Outcome", _outcome(record)
    power = "".join(f" of power {v:g}" for k, v in family.settings().items() if k == "power")
    yield "Family", f"{family.name}{power}, {record.link.name} link"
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
    if record.robust:
        degrees = record.robust.degrees_of_freedom
        yield "Covariance", str(record.robust) + (f"; t on {degrees}" if degrees else "")
    if references := spec.schema.references:
        yield "Reference", listing((f"{name} = {level}" for name, level in references.items()), 30)
    contrasts = [p for p in spec.schema.predictors if p.levels and p.contrast != "treatment"]
    if contrasts:
        yield "Contrasts", listing(f"{p.contrast} for {p.label}" for p in contrasts)
    kinds = spec.state.kinds.items()
    if times := [f"{name} in {kind}" for name, kind in kinds if kind in ("days", "seconds")]:
        yield "Dates", f"{listing(times)} since 1970-01-01"


def _outcome(record: Record) -> str:
    if not isinstance(family := record.family, Categories):
        return str(record.outcome)
    if family.ranked:
        order = " < ".join(family.levels)
        return f"{record.outcome}: {order}; a positive coefficient favours the higher ones"
    return f"{record.outcome}: {listing(family.levels[1:], 30)} against {family.levels[0]}"


def _coefficients(fit: FittedModel) -> Table:
    ratio, aliased = ratio_name(fit.record), set(fit.aliased)
    statistic = "z" if fit.df_test == math.inf else "t"
    own_df = [] if isinstance(fit.degrees_of_freedom.coefficients, int | float) else ["df"]
    rows, no_ratios, how_to_read = [], set[str](), []
    if ratio:
        terms = readings(fit.record)
        no_ratios = set(compress(fit.names, ~are_ratios(fit.record, terms)))
        how_to_read = list(ratio_notes(fit.record, terms, ratio))
    for row, shown in zip(fit.table().to_dicts(), fit.table(bool(ratio)).to_dicts(), strict=True):
        term, estimate = row["term"], row["estimate"]
        cells = dict.fromkeys(["std. error", statistic, *own_df, "p-value", ratio, _INTERVAL], "")
        if not math.isnan(row["statistic"]):
            cells["std. error"] = text.number(row["std_error"])
            cells[statistic] = f"{row['statistic']:.2f}"
            cells |= {name: text.degrees(row[name]) for name in own_df}
            cells["p-value"] = text.p_value(row["p_value"])
            cells[_INTERVAL] = " to ".join(text.number(shown[k]) for k in ("conf_low", "conf_high"))
        if term in no_ratios:
            cells[_INTERVAL] = ""
        elif not math.isnan(estimate):
            cells[ratio] = text.number(shown["estimate"])
        cells.pop(None, None)
        absent = "aliased" if term in aliased else "undetermined"
        rows.append(
            [term, absent if math.isnan(estimate) else text.number(estimate), *cells.values()]
        )
    names = [
        "term",
        "estimate",
        "std. error",
        statistic,
        *own_df,
        "p-value",
        *[ratio] * bool(ratio),
        _INTERVAL,
    ]
    columns = {str(name): [row[k] for row in rows] for k, name in enumerate(names)}
    return Table(columns, notes=how_to_read, right_aligned=list(columns)[1:])


def _statistics(fit: FittedModel) -> Iterator[tuple[str, str]]:
    def shown(value: float) -> str:
        return f"{value:.2f}" if 1 <= abs(value) < 1e12 else text.number(value)

    deviance = f"{shown(fit.deviance)} on {fit.df_resid:,} df"
    if not math.isnan(fit.null_deviance):
        deviance += f" (null: {shown(fit.null_deviance)} on {fit.df_null:,} df)"
    yield "Deviance", deviance
    if fit.family.estimates_dispersion and fit.df_resid:
        yield "Dispersion", text.number(fit.dispersion)
    yield from linear_facts(fit)
    if fit.theta is not None:
        std_error = fit.record.theta_se
        how = "" if fit.family.extra_parameters else " (fixed)"
        how += "" if std_error is None else f" (std. error {text.number(std_error)})"
        yield "Theta", text.number(fit.theta) + how
    if not math.isnan(fit.aic):
        yield "AIC", f"{shown(fit.aic)} (BIC {shown(fit.bic)}, log-likelihood {shown(fit.loglik)})"


class EstimateNote(NamedTuple):
    """A note on estimates that are absent, infinite or constrained."""

    kind: Literal["aliased", "separation", "boundary"]
    words: str


def notes(fit: FittedModel) -> Iterator[str]:
    """What a reader must know before using the numbers."""
    record = fit.record
    if unvarying := _unvarying(fit):
        yield (
            f"{unvarying}, so the data cannot show what changes the outcome. "
            "Check the response, and which rows were used."
        )
    if not fit.names:
        yield (
            "The model has no coefficients, so its predictions are as the formula gives them. "
            "See performance and calibration for how good they are."
        )
    yield from (note.words for note in estimate_notes(fit))
    if record.robust and (unseen := record.estimates.variances() == 0).any():
        yield (
            f"There is no robust standard error for {listing(compress(fit.names, unseen))}: the "
            "model fits each of the clusters or rows that bear on it exactly, so the residuals "
            "show nothing of its variance."
        )
    if fit.family.estimates_dispersion and fit.df_resid == 0:
        yield "No degrees of freedom are left for the dispersion, so there are no standard errors."
    if record.weight_total is not None:
        total = f"{record.weight_total:,.1f}".removesuffix(".0")
        yield Advice(
            f"The weights are taken as counts, so the rows stand for {total} observations. If they "
            'are sampling weights, use cov="HC0".',
            cov="HC0",
        )
    if record.robust:
        yield from record.robust.cautions()
    if record.fractional and not record.robust:
        yield Advice(
            f"The response has fractional counts, for which the {fit.family.name} standard errors "
            "and AIC may not hold. For proportions or rates, give the denominator as weights=, "
            "or use a quasi family.",
            weights=None,
        )


def estimate_notes(fit: FittedModel) -> Iterator[EstimateNote]:
    """The notes on aliasing, separation and boundaries."""
    record, unvarying = fit.record, _unvarying(fit)
    if aliased := fit.aliased:
        yield EstimateNote(
            "aliased",
            f"Aliased: {listing(aliased)}. Each is empty or follows from the columns before it, "
            "so it has no coefficient of its own.",
        )
    if record.separated and (separation := fit.separation):
        terms = [term for term in separation.terms if term != INTERCEPT] or [INTERCEPT]
        words = (
            f"Separation: {_rows(record.separated)} can be fitted perfectly by {listing(terms)}."
        )
        if several := isinstance(fit.family, Categories):
            words = (
                f"Separation: in {_rows(record.separated)}, some categories can be ruled out "
                f"perfectly by {listing(terms)}."
            )
        if unvarying:
            words = "Separation: a response that never varies has no finite fit."
        if separation.infinite:
            words += f" The estimate is infinite for {listing(separation.infinite)}."
        if separation.undetermined:
            words += f" Not even the sign is determined for {listing(separation.undetermined)}."
        if several:
            words += " Other estimates are their limits. Merging categories or levels may help."
        elif not unvarying:
            words += " Other estimates are their limits, and the degrees of freedom leave those"
            words += " rows out."
        can_firth = fit.family.name in ("binomial", "poisson")
        words += Advice(' For finite estimates, use method="firth".', method="firth") * can_firth
        yield EstimateNote("separation", words)
    if record.boundary_rows:
        yield EstimateNote(
            "boundary",
            f"Boundary: the best fit puts the mean of {_rows(record.boundary_rows)} at the very end of "
            "its range. The estimates are the constrained optimum, where Wald standard errors do "
            "not apply. The family's default link avoids this.",
        )
    if fit.theta == math.inf and fit.family.extra_parameters:
        yield EstimateNote(
            "boundary",
            "Boundary: the counts vary no more than Poisson counts do, so theta is infinite and "
            "this is the Poisson fit.",
        )


def _unvarying(fit: FittedModel) -> str | None:
    """Words for a response with no events, or with nothing else."""
    record = fit.record
    if not (is_risk(record) or record.outcome.kind == "count"):
        return None
    if record.constant_response == 1 and is_risk(record):
        return "Only events: every row used has the event"
    return _NO_EVENTS if record.constant_response == 0 else None


def _rows(rows: RowSet) -> str:
    numbers = ", ".join(str(position + 1) for position in rows.first)
    more = ", …" if rows.count > len(rows.first) else ""
    return f"{text.count(rows.count, 'row')} ({numbers}{more})"
