"""`om.compare`: fits of the same rows, side by side."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from oddsmith.core.unchanged import per_row
from oddsmith.errors import DataError, OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.inference.explanations import Procedure, Step, explain_comparison
from oddsmith.inference.nesting import Span
from oddsmith.inference.significance import Method
from oddsmith.inference.sums_of_squares import is_linear
from oddsmith.inference.tests import method_of, name_of, refits_of, tester_of
from oddsmith.models.categories.families import Categories
from oddsmith.models.loglinear import comparison as tables
from oddsmith.models.loglinear.model import LogLinear
from oddsmith.results.table import Table

_PURPOSE = "Comparing models"


@computing()
def compare(*fits: Any, test: str | None = None) -> Table:
    """Each model's deviance, AIC and BIC, and its test against the one before if they are nested.

    The fits must be of the same rows. `test` is as for `Fit.test`, and follows the covariance of
    the larger model of each pair. Log-linear models must be of the same table.
    """
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if len(fits) > 1 and any(isinstance(fit, LogLinear) for fit in fits):
        if not all(isinstance(fit, LogLinear) for fit in fits):
            raise OddsmithError("A log-linear model can be compared only with others of its table.")
        return tables.compare(fits, test)
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise OddsmithError("Give two or more fits, as in om.compare(small, large).")
    for number, fit in enumerate(fits[1:], 2):
        check_same_rows(fits[0], fit, number)
    span = cache(lambda fit: Span(refits_of(fit, _PURPOSE)))

    def contains(larger: Fit, smaller: Fit) -> bool:
        return larger is smaller or span(larger).contains(refits_of(smaller, _PURPOSE).encoded)

    largest = max(fits, key=_size)
    rows = [_description(fit) for fit in fits]
    notes = list(_cautions(fits))
    if (n := max(fit.sample_size for fit in fits)) > min(
        fit.sample_size for fit in fits
    ) * 1.000001:
        # As where only some of the models have an exposure, and so count events.
        for row, fit in zip(rows, fits, strict=True):
            row["bic"] = fit.aic + (math.log(n) - 2) * (fit.rank + fit.family.extra_parameters)
        notes.append(f"So that they can be compared, every BIC has n = {n:,.6g}.")
    names, steps = [], []
    for number, pair in enumerate(pairwise(fits), 2):
        smaller, larger = sorted(pair, key=_size)
        method = method_of(larger, test)
        reason = _obstacle(smaller, larger, method)
        if not reason and not contains(larger, smaller):
            reason = "neither is nested in the other"
        elif not reason and _size(smaller) == _size(larger):
            reason = "they are the same model"
        if reason:
            notes.append(f"There is no test between models {number - 1} and {number}: {reason}.")
            continue
        # As in R, one dispersion serves a whole chain of models: that of the largest.
        shared = method.statistic != "wald" and _by_deviance(largest)
        shared = shared and not _obstacle(larger, largest, method)
        reference = largest if shared and contains(largest, larger) else larger
        result = nested_test(smaller, larger, test, span(larger), reference)
        if is_linear(larger) and not larger.record.robust:
            result["sum_sq"] = max(smaller.deviance - larger.deviance, 0.0)
        rows[number - 1] |= result
        procedure = Procedure.of(reference, method_of(reference, test))
        steps.append(Step.of(number, pair, larger, procedure))
        robust = larger.record.robust
        names.append(name_of(larger, method) + (f" with covariance {robust}" if robust else ""))
        if smaller.family.name != larger.family.name:
            notes.append(
                f"Between models {number - 1} and {number}, the Poisson is at the edge of the "
                "negative binomial, so the p-value is from an equal mixture of two χ² laws."
            )
    if names:
        kinds = "; ".join(dict.fromkeys(names))
        notes.insert(0, f"Each test is against the model above it: {kinds}.")
    has_f = any("df_dispersion" in row for row in rows)
    columns = [*_description(fits[0]), "statistic", "df", *["df_dispersion"] * has_f, "p_value"]
    columns += ["sum_sq"] * any("sum_sq" in row for row in rows)
    table = Table.from_dicts(rows, f"Models of the same {fits[0].nobs:,} rows", notes, columns)
    return table.explained_by(partial(explain_comparison, steps))


def nested_test(
    smaller: Fit, larger: Fit, test: str | None, span: Span | None, reference: Fit
) -> dict[str, float]:
    """The test of a model against one that contains it, at the reference's dispersion."""
    method = method_of(reference, test)
    df = _size(larger) - _size(smaller)
    if method.statistic == "lr" and _by_deviance(larger):
        rise = (smaller.deviance - larger.deviance) / np.float64(reference.dispersion)
        if larger.family.estimates_theta:
            rise = np.float64(2 * (larger.loglik - smaller.loglik))
        result = method.result(float(np.maximum(rise, 0)), df)
        if smaller.family.name != larger.family.name:
            fewer = method.result(result["statistic"], df - 1)["p_value"] if df > 1 else rise < 1e-9
            result["p_value"] = (result["p_value"] + float(fewer)) / 2
    else:
        tester = tester_of(larger, test, _PURPOSE)
        span = span or Span(refits_of(larger, _PURPOSE))
        hypothesis = span.restriction(refits_of(smaller, _PURPOSE).encoded)
        result = tester.between(hypothesis)
        if method.statistic == "score":
            rescaled = result["statistic"] * larger.dispersion / np.float64(reference.dispersion)
            result = method.result(float(rescaled), df)
    return {"df_dispersion" if name == "df_resid" else name: v for name, v in result.items()}


def _by_deviance(fit: Fit) -> bool:
    return not fit.record.robust and fit.record.method != "firth"


def _size(fit: Fit) -> int:
    return fit.rank + fit.family.estimates_theta


def _levels(fit: Fit) -> tuple[str, ...]:
    return fit.family.levels if isinstance(fit.family, Categories) else ()


def _description(fit: Fit) -> dict[str, Any]:
    statistics = {name: getattr(fit, name) for name in ("df_resid", "deviance", "aic", "bic")}
    return {"model": " ".join(fit.formula.split()), **statistics}


def _obstacle(smaller: Fit, larger: Fit, method: Method) -> str | None:
    """Why two fits cannot be tested against each other, whatever their columns are."""
    if smaller.link.name != larger.link.name:
        return "their links differ"
    if smaller.record.method != larger.record.method:
        return "only one is a Firth fit"
    if smaller.record.robust and not larger.record.robust:
        return "only the smaller has a robust covariance, and the test would use the larger's"
    ours, theirs = smaller.family, larger.family
    if theirs.estimates_theta and ours.name == "poisson":
        return None if method.statistic == "lr" else "theta has only a likelihood-ratio test"
    if theirs.estimates_theta and ours.estimates_theta:
        return None
    if ours.name == theirs.name and _levels(smaller) != _levels(larger):
        return "their categories are in different orders"
    first, second = ((f.name, f.settings(), f.estimates_theta) for f in (ours, theirs))
    return None if first == second else "their families differ"


def _cautions(fits: tuple[Fit, ...]) -> Iterator[str]:
    if len({(fit.family.name, fit.link.name) for fit in fits}) > 1:
        families = (f"{fit.family.name} ({fit.link.name})" for fit in fits)
        yield f"The families are, in order: {', '.join(families)}."
    with_likelihood = [fit for fit in fits if not math.isnan(fit.loglik)]
    if len({fit.family.counts or bool(_levels(fit)) for fit in with_likelihood}) > 1:
        yield "The AIC and BIC of counts cannot be compared with those of a continuous response."
    if any(fit.record.has_sampling_weights for fit in fits):
        yield "With sampling weights there is no AIC or BIC, and deviances have the weights' scale."
    elif any(fit.record.robust for fit in fits):
        yield "The AIC and BIC take no account of a robust covariance."
    if any(fit.record.separated or fit.record.boundary_rows for fit in fits):
        yield "Some estimates are infinite or on a boundary, so the p-values are only a guide."


def check_same_rows(first: Fit, other: Fit, number: int) -> None:
    """Refuse the model of this number unless it has the first one's responses and weights."""
    ours, theirs = first.require_data(_PURPOSE)[0], other.require_data(_PURPOSE)[0]
    which = f"Models 1 and {number}"
    positions = [
        np.arange(t.row_counts.given) if t.kept is None else t.kept for t in (ours, theirs)
    ]
    one_table = ours.row_counts.given == theirs.row_counts.given
    if len(positions[0]) != len(positions[1]) or (
        one_table and (positions[0] != positions[1]).any()
    ):
        missing = ", ".join(
            map(repr, ours.row_counts.missing.keys() ^ theirs.row_counts.missing.keys())
        )
        raise DataError(
            f"{which} were fitted to different rows ({len(positions[0]):,} and "
            f"{len(positions[1]):,} of them), so they cannot be compared. "
            + (f"Drop the rows that lack {missing}, and fit" if missing else "Fit")
            + " both to the same data."
        )
    wanted, found = per_row(ours), per_row(theirs)
    if _levels(other) and set(_levels(other)) == set(_levels(first)):
        codes = np.array([_levels(first).index(level) for level in _levels(other)], float)
        found["response"] = codes[found["response"].astype(np.intp)]
    for (what, left), right in zip(wanted.items(), found.values(), strict=True):
        if (differs := ~np.isclose(left, right, rtol=1e-12, atol=0)).any():
            where = ours.source.where(int(positions[0][differs.argmax()]))
            raise DataError(
                f"{which} differ in the {what} of {where}, so they cannot be compared. Fit both "
                "to the same response and weights, with the rows in the same order."
            )
