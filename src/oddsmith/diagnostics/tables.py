"""The methods of a fit that ask whether the model is adequate.

Their numerical modules are imported on first use, since they bring in SciPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oddsmith import arguments, limits
from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.core.row_order import for_each_row
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.inference.covariance import residual_scale, robust_units
from oddsmith.prediction.predict import in_place
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.diagnostics.fitted_rows import FittedRows, Test
    from oddsmith.diagnostics.residuals import Residuals

_KINDS = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")


def row_residuals(fit: FittedModel, purpose: str) -> Residuals:
    """The residuals and influence of the rows that a fit used."""
    from oddsmith.diagnostics.residuals import Residuals

    fit.require("working_weights", purpose)
    training, solution = fit.require_data(purpose)
    return Residuals(training.encoded, solution, residual_scale(fit))


def fitted_rows_of(fit: FittedModel, purpose: str) -> FittedRows:
    """The fitted values and working weights of the rows that a fit used."""
    return row_residuals(fit, purpose).fitted


def _in_place(fit: FittedModel, values: Floats) -> Floats:
    return in_place(values, fit.require_data("Each row")[0].kept, fit.record.row_counts.given)


@for_each_row("Residuals")
def residuals(fit: FittedModel, kind: str = "deviance", *, seed: int | None = 0) -> Floats:
    """One residual for each row of the data, NaN where the row was not used."""
    return _in_place(fit, residuals_of(row_residuals(fit, "A residual"), kind, seed))


@for_each_row("Influence")
def influence(fit: FittedModel, dfbetas: bool | str | Sequence[str] = False) -> Table:
    """The `leverage` and `cooks_distance` of each row of the data, NaN where it was not used."""
    found, names = row_residuals(fit, "Influence"), fit.names
    if isinstance(dfbetas, bool | np.bool_):
        wanted = list(range(len(names))) if dfbetas else []
    else:
        asked = dfbetas if isinstance(dfbetas, list | tuple) else [dfbetas]
        wanted = [fit.coef.position(str(name)) for name in asked]
    if len(wanted) * fit.record.row_counts.given > limits.DFBETAS:
        raise OddsmithError(
            f"DFBETAS for {len(wanted):,} coefficients and {fit.record.row_counts.given:,} rows "
            f"would pass the limit of {limits.DFBETAS:,} values. Name fewer coefficients, as "
            f"in dfbetas=[{names[wanted[-1]]!r}]."
        )
    columns = {
        "leverage": _in_place(fit, found.leverage()),
        "cooks_distance": _in_place(fit, found.cooks_distance()),
    }
    if wanted:
        changes = _in_place(fit, found.dfbetas(np.array(wanted))).T
        columns |= {f"dfbetas_{names[k]}": c for k, c in zip(wanted, changes, strict=True)}
    return Table({"row": np.arange(1, fit.record.row_counts.given + 1), **columns})


@computing()
def vif(fit: FittedModel) -> Table:
    """Each term's generalised variance inflation factor, `gvif`."""
    from oddsmith.diagnostics.collinearity import inflation_factors

    found, schema = row_residuals(fit, "Variance inflation"), fit.record.spec.schema
    factors = inflation_factors(found.fitted, found.solution.estimates, schema)
    logs, df = np.array([factor[1:] for factor in factors]).reshape(-1, 2).T
    terms = np.array([schema.term_labels[factor.term] for factor in factors], object)
    columns = {
        "term": terms,
        "gvif": np.exp(logs),
        "df": df,
        "se_factor": np.exp(logs / df / 2),
    }
    notes = ["With no intercept, these also reflect how far each column's mean is from zero."]
    return Table(columns, "Variance inflation", [] if schema.intercept else notes)


@computing()
def goodness_of_fit(
    fit: FittedModel, *, pool: bool = True, replicates: int | None = None, seed: int | None = 0
) -> Table:
    """The deviance, Pearson and Osius–Rojek tests, over the covariate patterns."""
    from oddsmith.diagnostics import goodness_of_fit as goodness

    replicates = checked_replicates(replicates)
    if not isinstance(pool, bool | np.bool_):
        raise OddsmithError(f"pool must be True or False, not {pool!r}.")
    patterns = goodness.patterns_of(fitted_rows_of(fit, "A goodness-of-fit test"), pool)
    firth = fit.record.method == "firth"
    if not (pool or replicates):
        return _textbook_table(patterns)
    patterns = goodness.written_out(patterns)
    tests = goodness.goodness_of_fit(patterns, firth, replicates, _generator(seed))
    notes = []
    if not all(goodness.chi_squared_holds(patterns)):
        notes.append("The expected counts are too small or skewed for the chi-squared law.")
    if is_mute := goodness.deviance_is_mute(patterns):
        notes.append("With one trial to a pattern, the deviance says nothing about the fit.")
    if replicates is None and any(test.method == "none" for test in tests[is_mute:]):
        notes.append(
            Advice(
                "A bootstrap of so many patterns is slow; replicates=999 runs one.",
                replicates=999,
            )
        )
    units = "covariate patterns" if pool else "rows, as given"
    return table_of(tests, f"Goodness of fit over {len(patterns):,} {units}", notes)


@computing()
def link_test(fit: FittedModel) -> Table:
    """Pregibon's test of the link: the score test for adding the square of η."""
    from oddsmith.diagnostics.curvature import link_score

    fitted = fitted_rows_of(fit, "The link test")
    test = link_score(fitted, robust_units(fit)).test(fitted, fit.family.estimates_dispersion)
    return table_of([test], f"Test of the {fit.link.name} link")


@computing()
def linearity_test(fit: FittedModel) -> Table:
    """For each numeric term, the score test of a straight line against a natural spline."""
    from oddsmith.diagnostics.curvature import linearity_scores

    fitted = fitted_rows_of(fit, "The linearity test")
    scores = linearity_scores(fitted, fit.record.spec.schema, robust_units(fit))
    tests = [score.test(fitted, fit.family.estimates_dispersion) for score in scores]
    return table_of(tests, f"Linearity on the {fit.link.name} scale", label="term")


@computing()
def overdispersion_test(fit: FittedModel) -> Table:
    """Whether counts vary more than their family allows. `estimate` is Pearson's χ² / df."""
    from oddsmith.diagnostics.moments import overdispersion

    test = overdispersion(fitted_rows_of(fit, "The overdispersion test"))
    return table_of([test], "Overdispersion", estimate=[test.estimate])


@computing()
def zero_test(fit: FittedModel) -> Table:
    """Whether there are more zeros than the model expects."""
    from oddsmith.diagnostics.moments import excess_zeros

    test, observed, expected = excess_zeros(fitted_rows_of(fit, "The test for excess zeros"))
    return table_of([test], "Excess zeros", observed=[observed], expected=[expected])


def _textbook_table(rows: FittedRows) -> Table:
    from oddsmith.diagnostics import goodness_of_fit as goodness

    notes = []
    if goodness.deviance_is_mute(rows):
        notes.append(
            "With one trial to a row, neither statistic follows the chi-squared law. "
            "Pool the rows, or use the Hosmer-Lemeshow test."
        )
    elif not all(goodness.chi_squared_holds(rows)):
        notes.append(
            Advice(
                "The expected counts are too small or skewed for these p-values to be trusted. "
                "replicates=999 gives those of a bootstrap.",
                replicates=999,
            )
        )
    title = f"Goodness of fit over {rows.count:,} rows, as given"
    return table_of(goodness.textbook_tests(rows), title, notes)


def residuals_of(found: Residuals, kind: str, seed: int | None) -> Floats:
    """The residuals of the kind that a user named."""
    spelled = kind.lower().replace("ised", "ized") if isinstance(kind, str) else kind
    name = choose("kind of residual", spelled, dict(zip(_KINDS, _KINDS, strict=True)))
    return found.quantile(_generator(seed)) if name == "quantile" else getattr(found, name)()


def table_of(
    tests: Sequence[Test],
    title: str,
    notes: Sequence[str] = (),
    label: str = "test",
    **more: Sequence[float],
) -> Table:
    """Tests, one to a row."""
    from oddsmith.diagnostics.explanations import explain_diagnostics

    names = ("statistic", "df", "p_value")
    numbers = {name: np.array([getattr(test, name) for test in tests], float) for name in names}
    columns = {label: [test.name for test in tests], **more, **numbers}
    table = Table(columns | {"method": [test.method for test in tests]}, title, notes)
    return table.explained_by(explain_diagnostics)


def checked_replicates(replicates: int | None) -> int | None:
    """The size of a parametric bootstrap, if the user chose one."""
    if replicates is None:
        return None
    if (replicates := arguments.whole("replicates", replicates, 0)) > limits.RESAMPLES:
        raise OddsmithError(f"The limit for replicates is {limits.RESAMPLES:,}. Ask for fewer.")
    return replicates


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else arguments.whole("seed", seed, 0))
