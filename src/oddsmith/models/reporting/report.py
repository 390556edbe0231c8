"""`Fit.report`: try each analysis, and keep the reason for any that does not apply."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data.columns import label
from oddsmith.design.recipe import Recipe
from oddsmith.diagnostics.fitted import direction_of
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.models import describing
from oddsmith.models.pictures import estimates
from oddsmith.models.pictures.curve import holding_for
from oddsmith.models.pictures.kinds import KINDS, picture_of
from oddsmith.models.readings import Reading, readings, variables_of
from oddsmith.models.reporting import provenance
from oddsmith.models.reporting.findings import Findings
from oddsmith.models.testing import lacks_likelihood
from oddsmith.parallel import computing
from oddsmith.present import text
from oddsmith.present.files import as_path, protect_inputs, write_whole
from oddsmith.present.plots.picture import Picture
from oddsmith.present.report import Report
from oddsmith.present.table import Table
from oddsmith.progress import progress

if TYPE_CHECKING:
    from oddsmith.models.fit import Fit

T = TypeVar("T")
_MOST_CURVES = 6
_MOST_ROWS = 400
_MOST_VARIABLES = 40
_PLOTS = {
    "forest": "Forest plot",
    "effects": "Plot of effects",
    "profile": "Profile likelihood",
    "residuals": "Residual plot",
    "quantile": "Quantile plot",
    "binned": "Binned residuals",
    "influence": "Influence plot",
    "roc": "ROC curve",
    "calibration": "Calibration plot",
}
_MEASURES = {
    "r2_deviance": "Share of the deviance explained",
    "r2_nagelkerke": "Nagelkerke's R²",
    "auc": "Area under the ROC curve",
    "brier": "Brier score",
    "rmse": "Root mean squared error",
}


class Omissions(list[tuple[str, str]]):
    """What a report lacks, and why."""

    def attempt(self, what: str, make: Callable[[], T]) -> T | None:
        """The result, or None with the reason kept."""
        try:
            return make()
        except OddsmithError as error:
            self.append((what, str(error)))
            return None


def write_report(fit: Fit, path: str | os.PathLike[str], title: str | None, level: float) -> None:
    """Nothing is written until the whole page is made."""
    critical_value(level, math.inf)
    source = fit._workings[0].source if fit._workings else None
    target = as_path(path, OddsmithError)
    protect_inputs(str(target), getattr(source, "path", None))
    given = f", title={title!r}" * (title is not None) + f", level={level}" * (level != 0.95)
    record, last_line = fit.record, f"fit.report({target.name!r}{given})"
    keywords = provenance.glm_keywords(fit)
    call = provenance.call(
        "glm", fit.formula, keywords, record.recipe, record.tally, source, last_line
    )
    write_whole(path, _report(fit, title, level, call).to_html(getattr(source, "path", None)))


@computing()
def _report(fit: Fit, title: str | None, level: float, call: str) -> Report:
    record, summary, terms, left_out = fit.record, fit.summary(), readings(fit), Omissions()
    measure, is_ratio = estimates.measure_name(fit), bool(describing.ratio_name(fit.record))
    method = estimates.interval_method(fit, len(fit.names))
    with progress("Reporting", 3 + len(KINDS)) as advance:
        intervals = fit.confint(method, level, exponentiate=is_ratio)
        advance()
        tests = left_out.attempt("Term tests", partial(_term_tests, fit))
        advance()
        check = left_out.attempt("Checks", fit.check)
        performance = left_out.attempt("Performance", partial(fit.performance, level=level))
        advance()
        pictures = list(_pictures(fit, method, level, left_out, advance))
    numbers = np.column_stack([intervals[name] for name in ("estimate", "conf_low", "conf_high")])
    p_values = dict(zip(tests["term"], tests["p_value"], strict=True)) if tests else {}
    direction = direction_of(fit.link, fit.link.link(np.array([0.5])))
    subject = f"the {describing.mean_name(record)}"
    if measure == "rate ratio":
        subject = f"the rate of {record.outcome}"
    scale = measure, float(is_ratio), direction
    findings = Findings(subject, *scale, fit.names, numbers, p_values, level)
    warnings = [*summary.notes, *((*check.problems, *check.cautions) if check else ())]
    if check is None:
        warnings.append("The model has not been checked against its data. See what is left out.")
    how = [*provenance.how_fitted(fit), *_how_judged(fit, intervals, tests, method, check)]
    name = summary.title.partition(":")[0]
    return Report(
        title=f"{name} of {record.outcome}" if title is None else str(title),
        subtitle=" ".join(fit.formula.split()),
        opening=opening(record.recipe, fit.nobs, subject),
        warnings=list(dict.fromkeys(warnings)),
        findings=list(findings.of(terms)),
        data=[*summary.before, *_response(fit)],
        variables=variables(record.recipe),
        measure=f"{measure.capitalize()}s" if is_ratio else "Coefficients",
        estimates=[_coefficients(fit, terms, numbers, intervals, left_out)] if fit.names else [],
        tests=[tests] if tests else [],
        statistics=[*summary.after, *_performance(performance)],
        checks=[] if check is None else [check],
        pictures=pictures,
        methods=" ".join(how),
        left_out=left_out,
        call=call,
        versions=provenance.versions(),
    )


def opening(recipe: Recipe, nobs: int, subject: str) -> str:
    """What the model is of, and what its findings can and cannot say."""
    rows = text.count(nobs, "observation")
    if not variables_of(recipe):
        return f"This model of {subject}, from {rows}, has no predictors and so compares nothing."
    others = " Each is with the model's other terms held fixed." * (len(variables_of(recipe)) > 1)
    return (
        f"This model relates {subject} to {listing(variables_of(recipe), 8)} in {rows}. Its "
        f"findings are associations, and do not by themselves show a cause.{others}"
    )


def variables(recipe: Recipe) -> list[Table]:
    """Each predictor's levels, or its range as a saved model has it, which is no row's own."""
    memory, rows = recipe.memory, {}
    levels = {p.label: p.levels for p in recipe.schema.predictors if p.levels}
    for name in variables_of(recipe):
        if (ends := memory.ranges.get(name)) and name not in levels:
            unit = {"days": "D", "seconds": "s"}.get(memory.kinds[name])
            shown = np.array(ends).round().astype(f"datetime64[{unit}]") if unit else ends
            rows[name] = " to ".join(map(label, shown))
    rows |= {name: listing(own, 8) for name, own in levels.items()}
    names, notes = list(rows)[:_MOST_VARIABLES], []
    if len(rows) > len(names):
        notes.append(f"The first {len(names)} of {len(rows):,} variables.")
    columns = {"variable": names, "levels, or range rounded outward": [rows[n] for n in names]}
    return [Table(columns, notes=notes)] if rows else []


def _response(fit: Fit) -> Iterator[tuple[str, str]]:
    if whole := Omissions().attempt("", partial(fit.calibration, groups=1)):
        size, mean = whole["size"][0], whole["observed"][0]
        weighted = " (weighted)" * ("weights" in fit.record.recipe.arguments)
        if describing.is_risk(fit.record):
            events, trials = (f"{n:,.1f}".removesuffix(".0") for n in (mean * size, size))
            yield "Events", f"{events} of {trials}, or {text.number(100 * mean, 3)}%{weighted}"
        else:
            yield "Mean", text.number(mean) + weighted


def _performance(table: Table | None) -> Iterator[tuple[str, str]]:
    for name, *numbers in (row.values() for row in table.to_dicts()) if table else ():
        if name in _MEASURES and math.isfinite(numbers[0]):
            is_rounding = name.startswith("r2") and abs(numbers[0]) < 1e-10
            yield _MEASURES[name], "0" if is_rounding else text.with_interval(numbers)


def _term_tests(fit: Fit) -> Table:
    count = sum(map(bool, fit.record.recipe.schema.terms))
    if not count:
        raise OddsmithError("The model has no terms to test.")
    is_slow = not (lacks_likelihood(fit) or estimates.can_refit(fit, count))
    return fit.anova(test="wald" if is_slow else None)


def _coefficients(
    fit: Fit, terms: list[Reading], numbers: Floats, intervals: Table, left_out: Omissions
) -> Table:
    """The measure for each coefficient that is one, beside the coefficient itself."""
    measure, is_ratio = estimates.measure_name(fit), bool(describing.ratio_name(fit.record))
    of_column = [term for term in terms for _ in term.columns]
    # Of too many, the factors with the most levels give way.
    shown = sorted(np.argsort([len(t.columns) for t in of_column], kind="stable")[:_MOST_ROWS])
    if rest := len(of_column) - len(shown):
        left_out.append((text.count(rest, "coefficient"), "Too many to print. See fit.table()."))
    printed, cells = fit.summary().table, []
    for k in shown:
        is_shown = of_column[k].comparisons or not is_ratio
        cells.append(text.with_interval(numbers[k], is_ratio) if is_shown else "")
    marks = [estimates.mark(of_column[k]) * bool(of_column[k].comparisons) for k in shown]
    heading = f"{measure if is_ratio else 'estimate'} ({estimates.interval_name(intervals)})"
    columns = {
        "term": [fit.names[k] + mark for k, mark in zip(shown, marks, strict=True)],
        heading: cells,
        "coefficient": [
            printed["estimate"][k] * (is_ratio or not c) for k, c in zip(shown, cells, strict=True)
        ],
        "std. error": printed["std. error"][shown],
    }
    notes = [*estimates.footnotes(fit, marks), *intervals.notes]
    return Table(columns, notes=notes, right_aligned=list(columns)[1:])


def _pictures(
    fit: Fit, method: str, level: float, left_out: Omissions, advance: Callable[[], None]
) -> Iterator[Picture]:
    holding = left_out.attempt("Fitted curves", partial(holding_for, fit, None))
    names = holding.names if holding else []
    wanted: list[tuple[str, str, dict[str, Any]]] = [
        (f"Curve against {name}", "curve", {"x": name}) for name in names[:_MOST_CURVES]
    ]
    if rest := names[_MOST_CURVES:]:
        why = f'A report has {_MOST_CURVES}. Draw others with fit.plot("curve", x=...).'
        left_out.append((f"Curves against {listing(rest, 5)}", why))
    others: list[Any] = [(what, kind, {}) for kind, what in _PLOTS.items()]
    wanted = [*others[:2], *wanted, *others[2:]]
    for what, kind, options in wanted:
        options |= {} if kind in ("residuals", "influence") else {"level": level}
        options |= {"interval": method} if kind == "forest" else {}
        if picture := left_out.attempt(what, partial(picture_of, fit, kind, options)):
            yield picture
        if kind != "curve":
            advance()


def _how_judged(
    fit: Fit, intervals: Table, tests: Table | None, method: str, check: Table | None
) -> Iterator[str]:
    yield f"Coefficients have {estimates.interval_name(intervals)} intervals."
    if method == "wald" and not lacks_likelihood(fit):
        yield "Profiling a model of this size is slow, and is left to fit.confint()."
    if tests:
        kind, _, meaning = tests.title.partition(": ")
        yield f"Terms have t{kind[1:]}, of {meaning}."
    yield "No interval or p-value allows for the number of terms, or for any search among models."
    if check is not None:
        yield "The checks share a 5% chance of a false alarm, and all use the fitted rows."
