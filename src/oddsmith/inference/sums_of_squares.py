"""What a linear model has that other GLMs lack: sums of squares, and R²."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from oddsmith.core.model import FittedModel
from oddsmith.results import text


def is_linear(fit: FittedModel) -> bool:
    """Whether the deviance is a sum of squares that the terms split up."""
    return fit.family.is_normal and fit.link.is_identity and not fit.is_marginal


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
    """The F test of all the terms, unless a robust covariance or a penalty makes it invalid."""
    from oddsmith.inference.significance import Method

    df = 0 if fit.record.shrinkage else int(fit.df_null - fit.df_resid)
    if not (fit.covariance.allows_likelihood and df and fit.dispersion > 0 and _varies(fit)):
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
