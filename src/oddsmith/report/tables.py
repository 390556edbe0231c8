"""The report's tables and labelled facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.core.description import AssumptionTest
from oddsmith.core.display import DisplayNames
from oddsmith.core.interpretation import Interpretation, are_comparisons, by_position, variables_of
from oddsmith.core.model import FittedModel
from oddsmith.data.columns import label
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.smooths import in_smooths
from oddsmith.diagnostics.check import check
from oddsmith.diagnostics.check_table import Check
from oddsmith.effects.focal_variable import labelled_column
from oddsmith.errors import OddsmithError, UnsupportedError, listing
from oddsmith.formula import column_names, parse_expression
from oddsmith.inference.anova import anova
from oddsmith.inference.tests import method_of, name_of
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


def variables(display: DisplayNames) -> Table:
    """Each predictor's levels, or its range rounded outward so that it shows no row's value."""
    spec, rows = display.spec, {}
    state = spec.state
    known = set(variables_of(spec))
    for predictor in spec.schema.predictors:
        node = parse_expression(predictor.expression)
        # The numbers of a column that is used as a factor are only labels.
        names = [] if predictor.levels and labelled_column(node) else list(column_names(node))
        for name in filter(known.__contains__, names):
            if ends := state.ranges.get(name):
                unit = {"days": "D", "seconds": "s"}.get(state.kinds[name])
                shown = np.array(ends).round().astype(f"datetime64[{unit}]") if unit else ends
                rows[display.variable(name)] = " to ".join(map(label, shown))
                if display.has_labelled_values(name):
                    rows[display.variable(name)] = listing(display.level(name, v) for v in "01")
        if predictor.levels:
            levels = (display.level(predictor.label, level) for level in predictor.levels)
            rows[display.variable(predictor.label)] = listing(levels, 8)
    names, notes = list(rows)[:_MOST_VARIABLES], []
    if len(rows) > len(names):
        notes.append(f"The first {len(names)} of {len(rows):,} variables.")
    columns = {"variable": names, "levels, or range rounded outward": [rows[n] for n in names]}
    return Table(columns, notes=notes)


def response(fit: FittedModel) -> Iterator[tuple[str, str]]:
    """The events or the mean, if the rows are at hand."""
    if whole := Omissions().attempt("", partial(calibration, fit, groups=1)):
        size, mean = whole["size"][0], whole["observed"][0]
        weighted = " (weighted)" * ("weights" in fit.record.spec.arguments)
        if fit.description.is_risk and fit.covariance.survey:
            events, trials = (f"{n:,.0f}" for n in _unweighted_counts(fit))
            yield (
                "Events",
                f"{events} of {trials} in the sample; {text.number(100 * mean, 3)}%{weighted}",
            )
        elif fit.description.is_risk:
            events, trials = (f"{n:,.1f}".removesuffix(".0") for n in (mean * size, size))
            yield "Events", f"{events} of {trials}, or {text.number(100 * mean, 3)}%{weighted}"
        else:
            yield "Mean", text.number(mean) + weighted


def _unweighted_counts(fit: FittedModel) -> Sequence[float]:
    def counts(block: Block) -> tuple[float, float]:
        sizes = block.weighted_responses().each_frequency * (
            1 if block.trials is None else block.trials
        )
        return float(sizes @ block.y), float(sizes.sum())

    return fit.require_data("Counting", chunked=True)[0].encoded.blocks.responses.sum(counts)


def performance(fit: FittedModel, level: float, left_out: Omissions) -> Iterator[tuple[str, str]]:
    """The best-known measures of fit."""
    table = left_out.attempt("Performance", partial(performance_table, fit, level=level))
    for name, *numbers in (row.values() for row in table.to_dicts()) if table else ():
        if name in _MEASURES and math.isfinite(numbers[0]):
            is_rounding = name.startswith("r2") and abs(numbers[0]) < 1e-10
            yield _MEASURES[name], "0" if is_rounding else text.with_interval(numbers)


def term_tests(fit: FittedModel) -> tuple[Table, str]:
    """The usual tests, or Wald's where refits would be slow, and their name."""
    if not (count := sum(map(bool, fit.record.spec.schema.terms))):
        raise OddsmithError("The model has no terms to test.")
    test = "wald" if estimates.is_slow(fit, count) else None
    return anova(fit, test=test), name_of(fit, method_of(fit, test))


def checks(fit: FittedModel) -> AssumptionTest:
    """The kind's own test if it has one, and else the general checks, with their warnings."""
    if own := fit.description.assumption_test():
        return own
    table = check(fit, 0.05)
    return AssumptionTest(table, [*table.problems, *table.cautions])


def in_words(checks: Table, names: DisplayNames) -> Table:
    """A table of checks with labels, and without the formula that `check` has as its title."""
    checks.title = "" if isinstance(checks, Check) else checks.title
    return names.of_table(checks)


def coefficients(
    fit: FittedModel,
    terms: list[Interpretation],
    printed: Table,
    intervals: Table,
    interval: str,
    left_out: Omissions,
) -> Table:
    """The measure for each coefficient that is one, beside the `printed` coefficient itself."""
    measure, is_ratio = estimates.common_measure(fit.description.scales)
    numbers = estimates.estimates_and_limits(intervals)
    numbers = np.exp(numbers) if is_ratio else numbers
    term_at, compares = by_position(terms), are_comparisons(fit.record, terms)
    # If there are too many, the factors with the most levels are left out.
    sizes = [len(term_at[k].positions) if k in term_at else 1 for k in range(len(numbers))]
    order_shown = np.argsort(sizes, kind="stable")
    order_shown = order_shown[~in_smooths(fit.record.spec, len(sizes))[order_shown]]
    shown = sorted(order_shown[:_MOST_ROWS])
    if rest := len(order_shown) - len(shown):
        left_out.append((text.count(rest, "coefficient"), "Too many to print. See fit.table()."))
    cells, marks, printed_estimates = [], [], []
    for k in shown:
        order = term_at[k].order if k in term_at else 0
        has_measure = (order and compares[k]) or not is_ratio
        cells.append(text.with_interval(numbers[k], is_ratio) if has_measure else "")
        marks.append(estimates.footnote_mark(term_at[k], is_ratio) if order else "")
        printed_estimates.append(printed["estimate"][k] if is_ratio or not cells[-1] else "")
    names = fit.record.display
    columns = {
        "term": [
            names.coefficient(printed["term"][k]) + mark
            for k, mark in zip(shown, marks, strict=True)
        ],
        f"{measure if is_ratio else 'estimate'} ({interval})": cells,
        "coefficient": printed_estimates,
        "std. error": printed["std. error"][shown],
    }
    parts = dict.fromkeys(term.part for term in terms if any(cells))
    notes = estimates.footnotes(fit, parts, marks, measure, is_ratio)
    return Table(
        columns,
        notes=[*notes, *map(names.in_text, intervals.notes)],
        right_aligned=list(columns)[1:],
    )
