"""Hurdle and zero-inflated models against pscl, whose standard errors are numerical."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

STUDENTS = dataset("biochemists").with_columns(
    w=1 + pl.col("kid5"), years=1 + pl.col("ment") % 3, lab=(pl.int_range(915) + 1) % 60
)
FULL = "art ~ fem + mar + kid5 + phd + ment"
FAMILIES = {"poisson": "poisson", "negbin": "negative_binomial"}
CASES = [f"{keyword} {family}" for keyword in ("hurdle", "zero_inflation") for family in FAMILIES]
every_case = pytest.mark.parametrize("case", CASES)


def fit_of(case, formula, zeros, data=STUDENTS, **options):
    keyword, family = case.split()
    return om.glm(formula, data, FAMILIES[family], **{keyword: zeros}, **options)


@cache
def full(case):
    return fit_of(case, FULL, "~ fem + ment")


def assert_agrees(fit, wanted, data=STUDENTS, order=slice(None)):
    assert_close(np.asarray(fit.coef)[order], wanted["coef"], 1e-5, 1e-6)
    assert_close(np.asarray(fit.se)[order], wanted["se"], 1e-3)
    assert_close([fit.loglik, fit.aic], [wanted["loglik"], wanted["aic"]], 1e-9)
    assert fit.df_resid == wanted["df_resid"]
    for scale in ("response", "count"):
        assert_close(fit.predict(data[:12], scale=scale), wanted[scale], 1e-5)
        assert_close(fit.predict(scale=scale)[:12], wanted[scale], 1e-5)


@every_case
def test_fits(case, storage):
    wanted = fixture("excess_zeros")[case]
    assert_agrees(fit_of(case, FULL, "~ fem + ment"), wanted["full"])
    weighted = fit_of(case, "art ~ fem * kid5", "~ ment", frequency="w", exposure="years")
    assert_agrees(weighted, wanted["weighted"])
    # The zero part's coefficients are in the order in which the two formulas first name them.
    bare = fit_of(case, "art ~ 0 + mar + ment", "~ 0 + phd + ment")
    assert bare.names[3:5] == ["zero:ment", "zero:phd"]
    assert_agrees(bare, wanted["no_intercept"], order=[0, 1, 2, 4, 3, 5][: len(bare.names)])
    quine = dataset("quine")
    assert_agrees(fit_of(case, "Days ~ Eth + Age + Lrn", "~ Eth", quine), wanted["quine"], quine)


def test_a_fixed_theta():
    fit = om.glm("art ~ fem + ment", STUDENTS, om.NegativeBinomial(1), hurdle="~ ment")
    assert_agrees(fit, fixture("excess_zeros")["geometric"])


@every_case
def test_the_zero_part_has_pscl_s_sign(case):
    fit, wanted = full(case), fixture("excess_zeros")[case]["full"]
    zero, mu = (fit.predict(STUDENTS[:12], scale=scale) for scale in ("zero", "count"))
    from_counts = np.exp(-mu) if fit.theta is None else (1 + mu / fit.theta) ** -fit.theta
    p_zero = 1 - zero if "hurdle" in case else zero + (1 - zero) * from_counts
    assert_close(p_zero, wanted["p_zero"], 1e-5)


@pytest.mark.parametrize("case", ["hurdle poisson", "zero_inflation poisson"])
def test_sandwiches(case):
    wanted = fixture("excess_zeros")[case]
    assert_close(full(case).with_cov("HC0").se, wanted["hc0"], 2e-3)
    assert_close(full(case).with_cov("HC0", cluster="lab").se, wanted["clustered"], 2e-3)


@every_case
def test_likelihood_ratio_tests(case):
    wanted, table = fixture("excess_zeros")[case], full(case).anova()
    found = dict(zip(table["term"], table["statistic"], strict=True))
    assert list(found) == [f"count:{t}" for t in FULL[6:].split(" + ")] + ["zero:fem", "zero:ment"]
    assert_close(
        [found["count:kid5"], found["zero:fem"]], [wanted["lr_count_kid5"], wanted["lr_zero_fem"]]
    )
    assert_close(full(case).test("count:kid5 = 0")["statistic"], [wanted["lr_count_kid5"]])
    comparison = om.compare(fit_of(case, FULL, "~ ment"), full(case))
    assert_close(comparison["statistic"][1], wanted["lr_zero_fem"])


@every_case
def test_effects_on_the_overall_mean(case):
    wanted, found = fixture("excess_zeros")[case]["effects"], full(case).effects(["fem", "ment"])
    assert_close(found["estimate"], [row["estimate"] for row in wanted], 1e-4)
    # pscl's covariance leaves out log θ, on which the mean of a negative binomial hurdle depends.
    if case != "hurdle negbin":
        assert_close(found["std_error"], [row["std.error"] for row in wanted], 2e-3)


@every_case
def test_pearson_residuals(case):
    found = np.asarray(full(case).residuals("pearson"))[np.r_[:6, 899:905]]
    assert_close(found, fixture("excess_zeros")[case]["pearson"], 1e-5)


@every_case
def test_prediction_limits_are_the_quantiles_when_the_estimates_are_exact(case):
    fit = fit_of(case, FULL, "~ fem + ment", frequency=10**6)
    cumulative = np.cumsum(fixture("excess_zeros")[case]["probabilities"], axis=1)
    for level in (0.3, 0.95):
        found = fit.predict(STUDENTS[[0, 499, 914]], interval="prediction", level=level)
        assert list(found["conf_low"]) == list((cumulative < (1 - level) / 2).sum(axis=1))
        assert list(found["conf_high"]) == list((cumulative < (1 + level) / 2).sum(axis=1))
