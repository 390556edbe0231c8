"""Log-linear models of one table, tested against each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.errors import DataError, OddsmithError, listing
from oddsmith.execution.progress import progress
from oddsmith.inference.distributions import upper_tail
from oddsmith.inference.explanations import Step, explain_comparison
from oddsmith.inference.named_tests import meets_cochran
from oddsmith.models.loglinear.explanations import (
    LIKELIHOOD_RATIO,
    explain_all_models,
    explain_associations,
)
from oddsmith.models.loglinear.poisson import rank_on
from oddsmith.models.loglinear.structure import Structure, linear_name
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.models.loglinear.model import LogLinear

# Four variables have 114 models, and five have 6,894.
_MOST_VARIABLES = 4
_TEST = ["statistic", "df", "p_value"]


def chi_squared(statistic: float, df: int) -> dict[str, float]:
    """A test's columns. With no degrees of freedom there is nothing to test."""
    p_value = upper_tail(statistic, df) if df else math.nan
    return {"statistic": statistic, "df": df, "p_value": p_value}


def counts_suffice(fit: LogLinear) -> bool:
    """Cochran's rule, for the cells that are free to vary."""
    return meets_cochran(fit.fitted[fit.fitted > 0][None])


def nested_test(smaller: LogLinear, larger: LogLinear) -> dict[str, float]:
    """The likelihood-ratio test of a model against one that contains it.

    Cells that the smaller model fits as zero are zero in the larger too, so parameters that bear
    only on them are not tested. The difference of the residual degrees of freedom would be wrong
    wherever the larger model alone has zeros.
    """
    rank, free = larger.rank, smaller.fitted > 0
    if smaller.status == "separated":
        rank = rank_on(larger.counts, larger.model, free)
    df = rank - (int(free.sum()) - smaller.df_resid)
    return chi_squared(max(smaller.deviance - larger.deviance, 0.0) if df else 0.0, df)


def anova(fit: LogLinear) -> Table:
    """Drop each highest term in turn."""
    terms = {":".join(margin): margin for margin in fit.model.margins if len(margin) > 1}
    terms |= {linear_name(pair): tuple(dict(pair)) for pair in fit.model.linear}
    rows = [
        {"term": name, **nested_test(fit.refit(fit.model.without(term)), fit)}
        for name, term in terms.items()
    ]
    notes = [] if rows else ["The model has no association to test."]
    title = f"Likelihood-ratio tests of dropping each term from {fit.formula}"
    return Table.from_dicts(rows, title, notes, ["term", *_TEST]).explained_by(explain_associations)


def check_test(test: str | None) -> None:
    """Refuse any test but the likelihood ratio."""
    if test not in (None, "lr"):
        raise OddsmithError(
            "Log-linear models are compared by likelihood ratio. For another test, use their "
            "`poisson` fits."
        )


def compare(fits: Sequence[LogLinear], test: str | None) -> Table:
    """`om.compare` for log-linear models."""
    check_test(test)
    for number, fit in enumerate(fits[1:], 2):
        _check_same_table(fits[0], fit, number)
    fits = [_aligned(fit, fits[0]) for fit in fits]
    rows: list[dict[str, Any]] = [
        {"model": fit.formula}
        | {n: getattr(fit, n) for n in ("df_resid", "deviance", "aic", "bic")}
        for fit in fits
    ]
    columns, notes, steps = [*rows[0], *_TEST], [], []
    for number, pair in enumerate(pairwise(fits), 2):
        smaller, larger = pair if pair[1].model.contains(pair[0].model) else pair[::-1]
        if larger.model.contains(smaller.model):
            rows[number - 1] |= nested_test(smaller, larger)
            numbers = (number - 1, number) if larger is pair[1] else (number, number - 1)
            steps.append(Step(*numbers, LIKELIHOOD_RATIO, at_edge=False))
        else:
            notes.append(
                f"There is no test between models {number - 1} and {number}: neither is nested "
                "in the other."
            )
    if len(notes) < len(fits) - 1:
        notes.insert(0, "Each likelihood-ratio test is against the model above it.")
    table = Table.from_dicts(rows, _title(fits[0]), notes, columns)
    return table.explained_by(partial(explain_comparison, steps))


def _aligned(fit: LogLinear, first: LogLinear) -> LogLinear:
    """A model of the same table as the first, with its variables and levels in the same order."""
    if list(fit.levels.items()) == list(first.levels.items()):
        return fit

    def reordered(name: str, scores: tuple[float, ...]) -> tuple[str, tuple[float, ...]]:
        return name, tuple(scores[fit.levels[name].index(level)] for level in first.levels[name])

    linear = [tuple(reordered(*variable) for variable in pair) for pair in fit.model.linear]
    return first.refit(Structure.of(first.counts.names, fit.model.margins, linear))


def _check_same_table(first: LogLinear, other: LogLinear, number: int) -> None:
    ours, theirs = ({name: set(v) for name, v in fit.levels.items()} for fit in (first, other))
    if ours == theirs:
        table = other.counts.arranged(first.counts.names).ordered(first.levels)
        if np.array_equal(table.values, first.counts.values, equal_nan=True):
            return
    raise DataError(
        f"Models 1 and {number} are of different tables ({first.counts.describe()} with "
        f"{first.nobs:,} observations, and {other.counts.describe()} with {other.nobs:,}), so they "
        "cannot be compared. Give both the same data, variables and structural zeros."
    )


def compare_all(fit: LogLinear) -> Table:
    """Each hierarchical model's test against the saturated one, and its AIC and BIC."""
    names = fit.counts.names
    if len(names) > _MOST_VARIABLES:
        raise OddsmithError(
            f"A table of {len(names)} variables has thousands of hierarchical models, and the "
            f"limit for listing them is {_MOST_VARIABLES} variables. Search them with om.select."
        )
    models = [Structure.of(names, [])]
    terms = [term for size in range(2, len(names) + 1) for term in combinations(names, size)]
    for term in terms:
        ready = [m for m in models if all(map(m.has, combinations(term, len(term) - 1)))]
        models += [Structure.of(names, [*model.margins, term]) for model in ready]
    models.sort(key=lambda model: sum(map(model.has, terms)))
    rows, sparse = [], []
    with progress("Fitting models", len(models)) as advance:
        for model in models:
            each = fit.refit(model)
            numbers = {n: getattr(each, n) for n in ("deviance", "pearson", "df_resid", "p_value")}
            rows.append(
                {"model": each.formula, "structure": each.structure, **numbers}
                | {"aic": each.aic, "bic": each.bic}
            )
            sparse += [each.formula] * (each.df_resid > 0 and not counts_suffice(each))
            advance()
    best = {name: min(rows, key=lambda row: row[name])["model"] for name in ("aic", "bic")}
    notes = [
        "Each p-value is that of the deviance, against the saturated model.",
        *(f"Lowest {name.upper()}: {model}" for name, model in best.items()),
    ]
    if sparse:
        notes.append(f"Expected counts are too small to trust the p-value of {listing(sparse, 4)}.")
    table = Table.from_dicts(rows, _title(fit), [*notes, *fit.counts.notes])
    return table.explained_by(explain_all_models)


def _title(fit: LogLinear) -> str:
    return f"Models of {fit.counts.describe()}, with {fit.nobs:,} observations"
