"""The report's tables and labelled facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.description import AssumptionTest
from oddsmith.core.interpretation import Interpretation, are_comparisons, by_position, variables_of
from oddsmith.core.model import FittedModel
from oddsmith.core.ratio_notes import part_notes
from oddsmith.data.columns import label
from oddsmith.design.spec import DesignSpec
from oddsmith.diagnostics.check import check
from oddsmith.effects.focal_variable import labelled_column
from oddsmith.errors import OddsmithError, UnsupportedError, listing
from oddsmith.formula import column_names, parse_expression
from oddsmith.inference.anova import anova
from oddsmith.plots import estimates
from oddsmith.results import text
from oddsmith.results.table import Table
from oddsmith.validation.calibration import calibration
from oddsmith.validation.performance import performance as performance_table

T = TypeVar("T")
_MOST_ROWS = 400
_MOST_VARIABLES = 40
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
        except UnsupportedError as error:
            self.append((what, f"Not available for this model: {error.reason}"))
        except OddsmithError as error:
            self.append((what, str(error)))
        return None

    def merged(self) -> list[tuple[str, str]]:
        """The same list, with the entries that share a reason joined."""
        reasons = dict.fromkeys(why for _, why in self)
        return [("; ".join(what for what, own in self if own == why), why) for why in reasons]


def variables(spec: DesignSpec) -> list[Table]:
    """Each predictor's levels, or its range rounded outward so that it shows no row's value."""
    state, rows = spec.state, {}
    known = set(variables_of(spec))
    for predictor in spec.schema.predictors:
        node = parse_expression(predictor.expression)
        # The numbers of a column that is used as a factor are only labels.
        names = [] if predictor.levels and labelled_column(node) else list(column_names(node))
        for name in filter(known.__contains__, names):
            if ends := state.ranges.get(name):
                unit = {"days": "D", "seconds": "s"}.get(state.kinds[name])
                shown = np.array(ends).round().astype(f"datetime64[{unit}]") if unit else ends
                rows[name] = " to ".join(map(label, shown))
        if predictor.levels:
            rows[predictor.label] = listing(predictor.levels, 8)
    names, notes = list(rows)[:_MOST_VARIABLES], []
    if len(rows) > len(names):
        notes.append(f"The first {len(names)} of {len(rows):,} variables.")
    columns = {"variable": names, "levels, or range rounded outward": [rows[n] for n in names]}
    return [Table(columns, notes=notes)] if rows else []


def response(fit: FittedModel) -> Iterator[tuple[str, str]]:
    """The events or the mean, if the rows are at hand."""
    if whole := Omissions().attempt("", partial(calibration, fit, groups=1)):
        size, mean = whole["size"][0], whole["observed"][0]
        weighted = " (weighted)" * ("weights" in fit.record.spec.arguments)
        if fit.description.is_risk:
            events, trials = (f"{n:,.1f}".removesuffix(".0") for n in (mean * size, size))
            yield "Events", f"{events} of {trials}, or {text.number(100 * mean, 3)}%{weighted}"
        else:
            yield "Mean", text.number(mean) + weighted


def performance(fit: FittedModel, level: float, left_out: Omissions) -> Iterator[tuple[str, str]]:
    """The best-known measures of fit."""
    table = left_out.attempt("Performance", partial(performance_table, fit, level=level))
    for name, *numbers in (row.values() for row in table.to_dicts()) if table else ():
        if name in _MEASURES and math.isfinite(numbers[0]):
            is_rounding = name.startswith("r2") and abs(numbers[0]) < 1e-10
            yield _MEASURES[name], "0" if is_rounding else text.with_interval(numbers)


def term_tests(fit: FittedModel) -> Table:
    """The usual tests, or Wald's where refits would be slow."""
    if not any(fit.record.spec.schema.terms):
        raise OddsmithError("The model has no terms to test.")
    return anova(fit, test=term_test(fit))


def term_test(fit: FittedModel) -> str | None:
    """The `test` that the report asks of `anova`."""
    count = sum(map(bool, fit.record.spec.schema.terms))
    return "wald" if estimates.is_slow(fit, count) else None


def checks(fit: FittedModel) -> AssumptionTest:
    """The kind's own test if it has one, and else the general checks, with their warnings."""
    if own := fit.description.assumption_test():
        return own
    table = check(fit, 0.05)
    return AssumptionTest(table, [*table.problems, *table.cautions])


def coefficients(
    fit: FittedModel,
    terms: list[Interpretation],
    printed: Table,
    numbers: Floats,
    interval: str,
    interval_notes: Sequence[str],
    left_out: Omissions,
) -> Table:
    """The measure for each coefficient that is one, beside the `printed` coefficient itself."""
    measure, is_ratio = estimates.common_measure(fit.description.scales)
    term_at, compares = by_position(terms), are_comparisons(fit.record, terms)
    # If there are too many, the factors with the most levels are left out.
    sizes = [len(term_at[k].positions) if k in term_at else 1 for k in range(len(numbers))]
    shown = sorted(np.argsort(sizes, kind="stable")[:_MOST_ROWS])
    if rest := len(sizes) - len(shown):
        left_out.append((text.count(rest, "coefficient"), "Too many to print. See fit.table()."))
    rows, marks, names = [], [], fit.names
    heading = f"{measure if is_ratio else 'estimate'} ({interval})"
    for k in shown:
        order = term_at[k].order if k in term_at else 0
        has_measure = (order and compares[k]) or not is_ratio
        cell = text.with_interval(numbers[k], is_ratio) if has_measure else ""
        marks.append(estimates.footnote_mark(term_at[k], is_ratio) if order else "")
        coefficient = printed["estimate"][k] if is_ratio or not cell else ""
        rows.append((names[k] + marks[-1], cell, coefficient, printed["std. error"][k]))
    headings = "term", heading, "coefficient", "std. error"
    columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
    notes: list[str] = []
    if any(columns[heading]) and measure != "coefficient":
        parts = dict.fromkeys(term.part for term in terms)
        notes += [note for part in parts for note in part_notes(fit.record.spec, part)]
    notes += [*estimates.footnotes(marks, measure, is_ratio), *interval_notes]
    return Table(columns, notes=notes, right_aligned=headings[1:])
