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
from oddsmith.errors import OddsmithError, listing
from oddsmith.families.categories import Multinomial
from oddsmith.inference.distributions import critical_value
from oddsmith.models.describing import event_name, is_risk, ratio_name
from oddsmith.models.readings import Reading, by_coefficient, readings
from oddsmith.models.uncertainty.testing import lacks_likelihood
from oddsmith.present import text
from oddsmith.present.plots import forest as forests
from oddsmith.present.plots import profile as profiles
from oddsmith.present.plots.picture import Picture
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from oddsmith.models.pictures import AnyFit

# The lines that a forest has unless more are asked for.
MOST_LINES = 40
# Rows × coefficients × refits: about a second's work.
_REFIT_WORK = 3e7


def is_slow(fit: AnyFit, refits: int) -> bool:
    """Whether so many refits are possible, but too slow to do unasked.

    Where Wald's methods fail, refits are worth a far longer wait.
    """
    if lacks_likelihood(fit):
        return False
    patience = 1 if fit.status == "converged" and fit.record.method == "ml" else 10
    training = fit.workings("A refit", in_parts=True)[0]
    # Each pass over streamed rows reads them again.
    rows = training.encoded.blocks.n_rows * (10 if training.streamed else 1)
    return refits * (rows + 1000) * len(fit.names) > patience * _REFIT_WORK


def interval_method(fit: AnyFit, count: int) -> str:
    """The profile likelihood for so many coefficients, unless that is slow or does not apply."""
    return "wald" if lacks_likelihood(fit) or is_slow(fit, 2 * count) else "profile"


def interval_name(table: Table) -> str:
    """Such as '95% Wald', from the title of `Fit.confint`."""
    return table.title.partition(" intervals")[0]


def measure_name(fit: AnyFit) -> str:
    """What a comparison by one coefficient is called."""
    if fit.link.name == "identity":
        return "risk difference" if is_risk(fit.record) else "mean difference"
    return ratio_name(fit.record) or f"difference on the {fit.link.name} scale"


def forest(
    fit: AnyFit, terms: Any = None, interval: str | None = None, level: float = 0.95
) -> Picture:
    """The coefficients that compare something, or those of `terms`."""
    all_terms, measure = readings(fit), measure_name(fit)
    of_column = by_coefficient(all_terms)
    notes: list[str] = []
    if terms is None:
        columns, notes = _most_telling(fit, all_terms)
    else:
        names = terms if isinstance(terms, list | tuple) else [terms]
        columns = [int(k) for name in names for k in fit.columns_named(str(name))]
    _check_lines(len(columns), "terms")
    is_ratio, names = bool(ratio_name(fit.record)), np.array(fit.names, object)[columns].tolist()
    method = interval_method(fit, len(columns)) if interval is None else interval
    table = fit.confint(method, level, terms=names, exponentiate=is_ratio)
    marks = [mark(of_column[k]) for k in columns]
    labels = [name + sign for name, sign in zip(names, marks, strict=True)]
    notes[:0] = footnotes(fit, marks)
    references = fit.record.recipe.schema.references.items()
    if against := [f"{n} = {v}" for n, v in references if any(f"{n}[" in row for row in labels)]:
        notes.insert(0, f"Against {listing(against, 6)}.")
    outcome = event_name(fit.record)
    if isinstance(fit.family, Multinomial):
        outcome += f" against {fit.family.levels[0]}"
    title = f"{text.capitalised(measure)} for {outcome}"
    return _lines(labels, table, is_ratio, title, interval_name(table), [*notes, *table.notes])


def _lines(
    labels: list[str], table: Table, is_ratio: bool, title: str, interval: str, notes: list[str]
) -> Picture:
    draw, height = partial(forests.forest, labels, table, is_ratio), forests.height_for(len(labels))
    return Picture(
        draw, title, f"Estimate and {interval} interval", "", notes, height, is_wide=True
    )


def footnotes(fit: AnyFit, marks: Sequence[str]) -> list[str]:
    """What these marks mean."""
    measure, is_ratio = measure_name(fit), bool(ratio_name(fit.record))
    crossed = f"ratio of {measure}s" if is_ratio else "difference of differences"
    meanings = {
        " *": "Only at the reference level, or 0, of what it interacts with.",
        " †": f"An interaction: a {crossed}.",
        " ‡": f"{'An exponentiated' if is_ratio else 'A'} coefficient that is no plain {measure}.",
    }
    return [f"{sign.strip()} {words}" for sign, words in meanings.items() if sign in marks]


def mark(reading: Reading) -> str:
    """The sign that warns of a coefficient that is no plain comparison."""
    if reading.is_mixed:
        return " ‡"
    if reading.comparisons == 1:
        return " *" * bool(reading.condition)
    return " †" if reading.comparisons else " ‡"


def _most_telling(fit: AnyFit, terms: list[Reading]) -> tuple[list[int], list[str]]:
    """The coefficients to show unasked, and notes on the others."""
    usable = [reading for reading in terms if reading.comparisons]
    if not usable:
        raise OddsmithError(
            f"No coefficient of this model is a plain {measure_name(fit)}, so there is no forest. "
            'Try the "curve" plot, or name coefficients with terms=.'
        )
    notes = []
    if others := [reading.label for reading in terms if reading.obstacle]:
        notes.append(f"Not shown, having no single {measure_name(fit)}: {listing(others, 5)}.")
    shown, note = _strongest(fit.table(), {reading.label: reading.columns for reading in usable})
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


def effects(fit: AnyFit, measure: str = "slope", level: float = 0.95, **options: Any) -> Picture:
    """The table of `Fit.effects`, whose arguments these are."""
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
    notes += [
        note.replace("is NaN", "is absent")
        for note in table.notes
        if not note.startswith("Standard errors")
    ]
    title = table.title.partition(" out of ")[0] if is_risk(fit.record) else table.title
    return _lines(labels, shown, measure.endswith("ratio"), title, f"{100 * level:g}%", notes)


def _describe(row: dict[str, Any]) -> Iterator[str]:
    """The words for one effect, from the columns that come before its numbers."""
    names = list(row)[: list(row).index("estimate")]
    if "term" in names:
        what = row[names[1]]
        yield f"{row['term']}, per unit" if what == "slope" else f"{row['term']}: {what}"
        names = names[2:]
    yield from (f"{n} = {label(row[n])}".replace("category = ", "for ") for n in names)


def profile(
    fit: AnyFit, term: str | None = None, null: float = 0.0, level: float = 0.95
) -> Picture:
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
        terms = sorted(readings(fit), key=lambda r: not r.comparisons)
        plain = (k for r in terms if r.comparisons or r.obstacle for k in r.columns)
        column = next((k for k in plain if not math.isnan(coef[k])), 0)
    else:
        column = fit.coef.position(str(term))
    name, is_firth = fit.names[column], fit.record.method == "firth"
    if math.isnan(coef[column]):
        raise OddsmithError(f"The data do not determine {name!r}. Choose another with term=.")
    interval = fit.confint("profile", level, terms=name)
    ends = np.array([interval["conf_low"][0], interval["conf_high"][0]])
    curve = profile_curve(fit.refits("A profile"), column, fit.se[column], ends, critical, null)
    stated = Hypothesis.that(np.eye(1, len(coef), column), np.array([null]))
    tests = {"lr": "Likelihood ratio, the drop", "wald": "Wald, the distance"}
    tests |= {} if is_firth else {"score": "Score, the slope"}
    labels, absent = {}, ["score"] * is_firth
    for test, words in tests.items():
        result = fit.tester(test, "A test").between(stated.holding(fit.record.estimates.aliased))
        if math.isfinite(result["statistic"]):
            statistic = text.number(result["statistic"], 3)
            labels[test] = f"{words}: χ² = {statistic}, {text.p_clause(result['p_value'])}"
        else:
            absent.append(words.partition(",")[0].replace("Score", "score"))
    _, low, high = text.estimate_and_limits((coef[column], *ends), null)
    labels["interval"] = f"{100 * level:g}% interval: {low} to {high}"
    notes = [f"Each test is of {name} = {null:g}."]
    notes += ["The dashed parabola is what the Wald test assumes."] * ("wald" in labels)
    notes += [f"This fit has no {' or '.join(absent)} test."] * bool(absent)
    notes += ["The dispersion is held at its estimate."] * fit.family.estimates_dispersion
    likelihood = "quasi-likelihood" if math.isnan(fit.loglik) else "likelihood"
    likelihood = "penalised " * is_firth + likelihood
    return Picture(
        partial(profiles.profile, curve, labels),
        f"Profile {likelihood} of {name}",
        f"Coefficient of {name}",
        f"Log {likelihood}, from its peak",
        [*notes, *interval.notes],
        4.8,
    )
