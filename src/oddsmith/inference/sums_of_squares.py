"""What a linear model has that other GLMs lack: sums of squares, and R²."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.families import Gaussian
from oddsmith.results import text
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel
    from oddsmith.inference.hypotheses import Hypothesis
    from oddsmith.inference.significance import Tester


def is_linear(fit: FittedModel) -> bool:
    """Whether the deviance is a sum of squares that the terms split up."""
    return type(fit.family) is Gaussian and fit.link.name == "identity"


def _varies(fit: FittedModel) -> bool:
    """Whether the null model leaves more than rounding to explain."""
    return fit.null_deviance > fit.nobs * (1e-15 * fit.record.unit) ** 2


def r_squared(fit: FittedModel, adjusted: bool = False) -> float | None:
    """The share of the null model's sum of squares, or of its variance, that the terms explain."""
    if not is_linear(fit):
        return None
    if not _varies(fit) or (adjusted and not fit.df_resid):
        return math.nan
    if fit.df_null == fit.df_resid:
        return 0.0
    unexplained = min(fit.deviance / fit.null_deviance, 1.0)
    return 1 - unexplained * (fit.df_null / fit.df_resid if adjusted else 1)


def overall_f(fit: FittedModel) -> dict[str, float] | None:
    """The F test of all the terms, unless a robust covariance has disowned it."""
    from oddsmith.inference.significance import Method

    df = fit.df_null - fit.df_resid
    if fit.record.robust or not (df and fit.dispersion > 0 and _varies(fit)):
        return None
    explained = max(fit.null_deviance - fit.deviance, 0.0)
    return Method("lr", fit.df_resid).result(explained / fit.dispersion, df)


def linear_results(fit: FittedModel) -> dict[str, Any]:
    """A linear model's own statistics, as data."""
    if not is_linear(fit):
        return {}
    shares = {"r_squared": r_squared(fit), "adj_r_squared": r_squared(fit, adjusted=True)}
    return {"sigma": math.sqrt(fit.dispersion), **shares, "f_test": overall_f(fit)}


def linear_facts(fit: FittedModel) -> Iterator[tuple[str, str]]:
    """The same, as lines of the summary."""
    if not (found := linear_results(fit)) or math.isnan(found["adj_r_squared"]):
        return
    plain, adjusted = (f"{found[name]:.4f}" for name in ("r_squared", "adj_r_squared"))
    about_zero = "" if fit.record.has_constant else ", about zero as there is no intercept"
    sigma = f"residual std. error {text.number(found['sigma'])}"
    yield "R-squared", f"{plain} (adjusted {adjusted}){about_zero}; {sigma}"
    if test := found["f_test"]:
        on = f"on {test['df']:,} and {fit.df_resid:,} df"
        yield "F", f"{text.number(test['statistic'])} {on}, p-value {text.p_value(test['p_value'])}"


def with_sums_of_squares(
    fit: FittedModel, tests: Table, tester: Tester, pairs: Iterable[tuple[Hypothesis, Hypothesis]]
) -> Table:
    """The analysis of variance, if these tests between pairs of models are a linear model's Fs."""
    if not is_linear(fit) or fit.record.robust or tester.method.df_resid == math.inf:
        return tests
    from oddsmith.inference.anova_table import AnovaTable

    sums = tests["statistic"] * tests["df"] * fit.dispersion
    if not fit.dispersion > 0:
        # An exact fit has no F, but at dispersion 1 Wald's statistic is the sum of squares.
        wald = replace(tester.method, statistic="wald", df_resid=math.inf)
        unscaled = replace(tester, method=wald, dispersion=1.0, cov_scale=1.0)
        sums = np.array([unscaled.between(*pair)["statistic"] for pair in pairs])
    residual = fit.deviance if fit.df_resid else 0.0
    residuals = {"df": fit.df_resid, "sum_sq": residual, "mean_sq": fit.dispersion}
    return AnovaTable(tests, np.where(tests["df"] > 0, sums, 0.0), residuals)
