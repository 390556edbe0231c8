"""Plots of estimates: the forest of ratios, effects, and the profile likelihood."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith import arguments, limits
from oddsmith.arrays import Integers
from oddsmith.data.columns import label
from oddsmith.errors import Advice, OddsmithError, listing
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.interval_methods import interval_name
from oddsmith.inference.tests import columns_named, lacks_likelihood, refits_of, tester_of
from oddsmith.models.categories.families import Multinomial
from oddsmith.plots.drawing import forest as forests
from oddsmith.plots.drawing import profile as profiles
from oddsmith.results import text
from oddsmith.results.plot import Plot
from oddsmith.results.table import Table
from oddsmith.summary.comparisons import Reading, by_coefficient, readings
from oddsmith.summary.ratios import are_ratios, conditioning_note
from oddsmith.summary.summary import event_name, is_risk, ratio_name

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

# The lines that a forest has unless more are asked for.
MOST_LINES = 40
# Rows × coefficients × refits: about a second's work.
_REFIT_WORK = 3e7


def is_slow(fit: FittedModel, refits: int) -> bool:
    """Whether so many refits are possible, but too slow to do unasked.

    Where Wald's methods fail, refits are worth a far longer wait.
    """
    if lacks_likelihood(fit):
        return False
    patience = 1 if fit.status == "converged" and fit.record.method == "ml" else 10
    training = fit.require_data("A refit", chunked=True)[0]
    # Each pass over streamed rows reads them again.
    rows = training.encoded.blocks.n_rows * (10 if training.streamed else 1)
    return refits * (rows + 1000) * len(fit.names) > patience * _REFIT_WORK


def interval_method(fit: FittedModel, count: int) -> str:
    """The profile likelihood for so many coefficients, unless that is slow or does not apply."""
    return "wald" if lacks_likelihood(fit) or is_slow(fit, 2 * count) else "profile"


def measure_name(fit: FittedModel) -> str:
    """What a comparison by one coefficient is called."""
    if fit.link.name == "identity":
        return "risk difference" if is_risk(fit.record) else "mean difference"
    return ratio_name(fit.record) or f"difference on the {fit.link.name} scale"


def forest(
    fit: FittedModel, terms: Any = None, interval: str | None = None, level: float = 0.95
) -> Plot:
    """The coefficients that compare something, or those of `terms`."""
    all_terms, measure = readings(fit.record), measure_name(fit)
    of_column = by_coefficient(all_terms)
    notes: list[str] = []
    if terms is None:
        columns, notes = _most_telling(fit, all_terms)
    else:
        names = terms if isinstance(terms, list | tuple) else [terms]
        columns = [int(k) for name in names for k in columns_named(fit, str(name))]
    _check_lines(len(columns), "terms")
    is_ratio, names = bool(ratio_name(fit.record)), np.array(fit.names, object)[columns].tolist()
    if is_ratio and not are_ratios(fit.record, all_terms)[columns].all():
        notes.append(f"Some of these have no {measure}, so the coefficients are shown.")
        is_ratio, measure = False, "coefficient"
    method = interval_method(fit, len(columns)) if interval is None else interval
    table = intervals(fit, method, level, names, is_ratio)
    marks = [mark(of_column[k], is_ratio) for k in columns]
    labels = [name + sign for name, sign in zip(names, marks, strict=True)]
    notes[:0] = [*conditioning_note(fit.record, measure), *footnotes(fit, marks, is_ratio)]
    schema = fit.record.spec.schema
    parts = (part for k in set(fit.record.parameters.terms[columns]) for part in schema.terms[k])
    factors = {schema.predictors[i].label for i, contrasted in parts if contrasted}
    if against := [f"{n} = {v}" for n, v in schema.references.items() if n in factors]:
        notes.insert(0, f"Against {listing(against, 6)}.")
    outcome = event_name(fit.record)
    if isinstance(fit.family, Multinomial):
        outcome += f" against {fit.family.levels[0]}"
    title = f"{text.capitalised(measure)} for {outcome}"
    kind = f"{100 * level:g}% {interval_name(fit, method)}"
    return _lines(labels, table, is_ratio, title, kind, [*notes, *table.notes])


def intervals(
    fit: FittedModel, method: str, level: float, names: list[str] | None, is_ratio: bool
) -> Table:
    """`Fit.confint`, without its notes on how to read ratios, for which there are footnotes."""
    table, scale = fit.confint(method, level, terms=names), np.exp if is_ratio else np.asarray
    numbers = {name: scale(table[name]) for name in ("estimate", "conf_low", "conf_high")}
    return Table(numbers, notes=table.notes)


def _lines(
    labels: list[str], table: Table, is_ratio: bool, title: str, interval: str, notes: list[str]
) -> Plot:
    draw, height = partial(forests.forest, labels, table, is_ratio), forests.height_for(len(labels))
    return Plot(draw, title, f"Estimate and {interval} interval", "", notes, height, is_wide=True)


def footnotes(fit: FittedModel, marks: Sequence[str], is_ratio: bool) -> list[str]:
    """What these marks mean."""
    measure = measure_name(fit)
    crossed = f"ratio of {measure}s" if is_ratio else "difference of differences"
    meanings = {
        " *": "Only at the reference level, or 0, of what it interacts with.",
        " †": f"An interaction: a {crossed}.",
        " ‡": "A coefficient that is no plain comparison.",
    }
    return [f"{sign.strip()} {words}" for sign, words in meanings.items() if sign in marks]


def mark(reading: Reading, is_ratio: bool) -> str:
    """The sign that warns of a coefficient that is no plain comparison."""
    if reading.is_mixed and not is_ratio:
        return " ‡"
    if reading.comparisons == 1:
        return " *" * bool(reading.condition)
    return " †" if reading.comparisons else " ‡"


def _most_telling(fit: FittedModel, terms: list[Reading]) -> tuple[list[int], list[str]]:
    """The coefficients to show unasked, and notes on the others."""
    compares = are_ratios(fit.record, terms)
    usable = {r.label: [k for k in r.columns if compares[k]] for r in terms if r.comparisons}
    if not usable:
        raise OddsmithError(
            f"No coefficient of this model is a plain {measure_name(fit)}, so there is no forest. "
            'Try the "curve" plot, or name coefficients with terms=.'
        )
    notes = []
    others, names = [reading.label for reading in terms if reading.obstacle], fit.names
    others += [names[k] for r in terms if r.comparisons for k in r.columns if not compares[k]]
    if others:
        notes.append(f"Not shown, having no single {measure_name(fit)}: {listing(others, 5)}.")
    shown, note = _strongest(fit.table(), usable)
    return shown.tolist(), notes + note


def _strongest(table: Table, terms: Mapping[str, list[int]]) -> tuple[Integers, list[str]]:
    """As many of these terms' rows as a forest holds, in their order."""
    wide = [term for term, rows in terms.items() if len(rows) > MOST_LINES / 2]
    if sum(map(len, terms.values())) <= MOST_LINES or len(wide) == len(terms):
        wide = []
    notes = [f"Not shown, having many levels: {listing(wide, 5)}."] * bool(wide)
    rows = np.array([k for term, own in terms.items() if term not in wide for k in own])
    if len(rows) <= MOST_LINES:
        return rows, notes
    strength = np.where(np.isinf(table["estimate"]), np.inf, np.abs(table["statistic"]))[rows]
    note = (
        f"Only the {MOST_LINES} of {len(rows):,} with the smallest p-values are shown, and the "
        "intervals take no account of that choice."
    )
    return np.sort(rows[np.argsort(-strength, kind="stable")[:MOST_LINES]]), [*notes, note]


def _check_lines(count: int, option: str) -> None:
    if not 0 < count <= limits.FOREST_LINES:
        raise OddsmithError(
            f"That asks for {count:,} lines, and a plot holds 1 to {limits.FOREST_LINES}. "
            f"Choose others with {option}=."
        )


def effects(fit: FittedModel, measure: str = "slope", level: float = 0.95, **options: Any) -> Plot:
    """The table of `Fit.effects`, whose arguments these are."""
    from oddsmith.effects.table import ON_THE_LOGARITHM

    table = fit.effects(measure=measure, level=level, **options)
    rows: Integers = np.arange(len(table))
    notes: list[str] = []
    if options.get("variables") is None and measure != "prediction" and len(rows) > MOST_LINES:
        names = table["term"]
        rows, notes = _strongest(
            table, {n: rows[names == n].tolist() for n in dict.fromkeys(names)}
        )
    _check_lines(len(rows), "variables")
    if np.isnan(table["estimate"]).all():
        raise OddsmithError("The fit determines none of these effects. See fit.effects() for why.")
    shown = Table({name: table[name][rows] for name in table})
    labels = [", ".join(_describe(row)) or "All rows" for row in shown.to_dicts()]
    notes += [note for note in table.notes if note != ON_THE_LOGARITHM]
    kind = f"{100 * level:g}% Wald"
    return _lines(labels, shown, measure.endswith("ratio"), table.title, kind, notes)


def _describe(row: dict[str, Any]) -> Iterator[str]:
    """The words for one effect, from the columns that come before its numbers."""
    names = list(row)[: list(row).index("estimate")]
    if "term" in names:
        what = row[names[1]]
        yield f"{row['term']}, per unit" if what == "slope" else f"{row['term']}: {what}"
        names = names[2:]
    yield from (
        f"for {label(row[n])}" if n == "category" else f"{n} = {label(row[n])}" for n in names
    )


def profile(
    fit: FittedModel, term: str | None = None, null: float = 0.0, level: float = 0.95
) -> Plot:
    """One coefficient's profile likelihood, with the tests that it equals `null`."""
    from oddsmith.inference.hypotheses import Hypothesis
    from oddsmith.inference.profile_curve import profile_curve

    null, critical = arguments.number("null", null), critical_value(level, fit.df_test)
    if reason := lacks_likelihood(fit):
        raise OddsmithError(f"A profile likelihood does not apply: {reason}.")
    if not fit.dispersion > 0 or not fit.names:
        raise OddsmithError("There is no profile: the fit is exact, or has no coefficients.")
    coef = fit.record.estimates.coef
    if term is None:
        terms = sorted(readings(fit.record), key=lambda r: not r.comparisons)
        plain = (k for r in terms if r.comparisons or r.obstacle for k in r.columns)
        column = next((k for k in plain if not math.isnan(coef[k])), 0)
    else:
        column = fit.coef.position(str(term))
    name, is_firth = fit.names[column], fit.record.method == "firth"
    if math.isnan(coef[column]):
        raise OddsmithError(
            Advice(f"The data do not determine {name!r}. Choose another with term=.", term=None)
        )
    if column == 0 and fit.record.spec.case_control:
        raise OddsmithError(
            Advice(
                "The likelihood knows nothing of the prevalence, on which the intercept rests. "
                "Choose another coefficient with term=, or use confint for its interval.",
                term=None,
            )
        )
    interval = fit.confint("profile", level, terms=name)
    ends = np.array([interval["conf_low"][0], interval["conf_high"][0]])
    curve = profile_curve(refits_of(fit, "A profile"), column, fit.se[column], ends, critical, null)
    stated = Hypothesis.that(np.eye(1, len(coef), column), np.array([null]))
    tests = {"lr": ("likelihood ratio", "drop"), "wald": ("Wald", "distance")}
    tests |= {} if is_firth else {"score": ("score", "slope")}
    labels, absent = {}, ["score"] * is_firth
    for test, (called, feature) in tests.items():
        words = f"{text.capitalised(called)}, the {feature}"
        result = tester_of(fit, test, "A test").between(
            stated.holding(fit.record.estimates.aliased)
        )
        if math.isfinite(result["statistic"]):
            statistic = text.number(result["statistic"], 3)
            labels[test] = f"{words}: χ² = {statistic}, {text.p_clause(result['p_value'])}"
        else:
            absent.append(called)
    _, low, high = text.estimate_and_limits((coef[column], *ends), null)
    labels["interval"] = f"{100 * level:g}% profile interval: {low} to {high}"
    notes = [f"Each test is of {name} = {null:g}."]
    notes += ["The dashed parabola is what the Wald test assumes."] * ("wald" in labels)
    notes += [f"This fit has no {' or '.join(absent)} test."] * bool(absent)
    notes += ["The dispersion is held at its estimate."] * fit.family.estimates_dispersion
    likelihood = "quasi-likelihood" if math.isnan(fit.loglik) else "likelihood"
    likelihood = "penalised " * is_firth + likelihood
    return Plot(
        partial(profiles.profile, curve, labels),
        f"Profile {likelihood} of {name}",
        f"Coefficient of {name}",
        f"Log {likelihood}, from its peak",
        [*notes, *interval.notes],
        4.8,
    )
