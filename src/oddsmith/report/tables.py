"""The report's tables and labelled facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data.columns import label
from oddsmith.design.spec import DesignSpec
from oddsmith.diagnostics.check_table import Check
from oddsmith.effects.focal_variable import labelled_column
from oddsmith.errors import OddsmithError, listing
from oddsmith.formula import column_names, parse_expression
from oddsmith.models.categories.families import Categories
from oddsmith.plots import estimates
from oddsmith.results import text
from oddsmith.results.table import Table
from oddsmith.summary import summary
from oddsmith.summary.comparisons import Reading, by_coefficient, variables_of
from oddsmith.summary.ratios import are_ratios, conditioning_note

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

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
        except OddsmithError as error:
            self.append((what, str(error)))
            return None

    def merged(self) -> list[tuple[str, str]]:
        """With those that have the same reason as one."""
        reasons = dict.fromkeys(why for _, why in self)
        return [("; ".join(what for what, own in self if own == why), why) for why in reasons]


def variables(spec: DesignSpec) -> list[Table]:
    """Each predictor's levels, or its range as a saved model has it, which is no row's own."""
    memory, rows = spec.state, {}
    known = set(variables_of(spec))
    for predictor in spec.schema.predictors:
        node = parse_expression(predictor.expression)
        # The numbers of a column that is used as a factor are only labels.
        names = [] if predictor.levels and labelled_column(node) else list(column_names(node))
        for name in filter(known.__contains__, names):
            if ends := memory.ranges.get(name):
                unit = {"days": "D", "seconds": "s"}.get(memory.kinds[name])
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
    if not isinstance(fit.family, Categories) and (
        whole := Omissions().attempt("", partial(fit.calibration, groups=1))
    ):
        size, mean = whole["size"][0], whole["observed"][0]
        weighted = " (weighted)" * ("weights" in fit.record.spec.arguments)
        if summary.is_risk(fit.record):
            events, trials = (f"{n:,.1f}".removesuffix(".0") for n in (mean * size, size))
            yield "Events", f"{events} of {trials}, or {text.number(100 * mean, 3)}%{weighted}"
        else:
            yield "Mean", text.number(mean) + weighted


def performance(fit: FittedModel, level: float, left_out: Omissions) -> Iterator[tuple[str, str]]:
    """The best-known measures of fit."""
    if not not isinstance(fit.family, Categories):
        left_out.append(("Performance", f"The {fit.family.name} family has no such measures."))
        return
    table = left_out.attempt("Performance", partial(fit.performance, level=level))
    for name, *numbers in (row.values() for row in table.to_dicts()) if table else ():
        if name in _MEASURES and math.isfinite(numbers[0]):
            is_rounding = name.startswith("r2") and abs(numbers[0]) < 1e-10
            yield _MEASURES[name], "0" if is_rounding else text.with_interval(numbers)


def term_tests(fit: FittedModel) -> Table:
    """The usual tests, or Wald's where refits would be slow."""
    if not any(fit.record.spec.schema.terms):
        raise OddsmithError("The model has no terms to test.")
    return fit.anova(test=term_test(fit))


def term_test(fit: FittedModel) -> str | None:
    """The `test` that the report asks of `anova`."""
    count = sum(map(bool, fit.record.spec.schema.terms))
    return "wald" if estimates.is_slow(fit, count) else None


def checks(fit: FittedModel) -> Table:
    """All the checks, or for an ordinal model that of its one assumption."""
    if not isinstance(fit.family, Categories):
        return fit.check()
    if fit.family.name == "ordinal":
        return fit.proportional_odds()
    raise OddsmithError(f"The {fit.family.name} family has no checks.")


def complaints(check: Table | None) -> list[str]:
    """What the checks say that a reader of the findings must know."""
    if check is None:
        return ["The model has not been checked against its data. See what is left out."]
    if isinstance(check, Check):
        return [*check.problems, *check.cautions]
    words = (
        "There is evidence that the coefficients differ between thresholds, against what the "
        "model assumes, so each estimate is a compromise. A multinomial model allows for that."
    )
    return [words] if check["p_value"][0] < 0.05 else []


def coefficients(
    fit: FittedModel,
    terms: list[Reading],
    numbers: Floats,
    kind: str,
    interval_notes: Sequence[str],
    left_out: Omissions,
) -> Table:
    """The measure for each coefficient that is one, beside the coefficient itself."""
    measure, is_ratio = estimates.measure_name(fit), bool(summary.ratio_name(fit.record))
    of_column, compares = by_coefficient(terms), are_ratios(fit.record, terms)
    # Of too many, the factors with the most levels give way.
    shown = sorted(np.argsort([len(t.columns) for t in of_column], kind="stable")[:_MOST_ROWS])
    if rest := len(of_column) - len(shown):
        left_out.append((text.count(rest, "coefficient"), "Too many to print. See fit.table()."))
    printed, cells = fit.summary().table, []
    for k in shown:
        is_shown = (of_column[k].comparisons and compares[k]) or not is_ratio
        cells.append(text.with_interval(numbers[k], is_ratio) if is_shown else "")
    marks = [estimates.mark(of_column[k], is_ratio) * bool(of_column[k].comparisons) for k in shown]
    heading = f"{measure if is_ratio else 'estimate'} ({kind})"
    columns = {
        "term": [fit.names[k] + mark for k, mark in zip(shown, marks, strict=True)],
        heading: cells,
        "coefficient": [
            printed["estimate"][k] * (is_ratio or not c) for k, c in zip(shown, cells, strict=True)
        ],
        "std. error": printed["std. error"][shown],
    }
    notes = list(conditioning_note(fit.record, measure)) * any(cells)
    notes += [*estimates.footnotes(fit, marks, is_ratio), *interval_notes]
    return Table(columns, notes=notes, right_aligned=list(columns)[1:])
