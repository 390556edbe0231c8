"""Mixed models of public data, against glmmTMB, lme4 and lmerTest (tests/reference/mixed.R)."""

import json

import numpy as np
import polars as pl
import pytest
from support import CHALLENGER, assert_close, fixture, numbers

import oddsmith as om
from oddsmith.models.mixed import modes

R = fixture("mixed")


def data(name):
    if name == "toenail":
        return pl.read_csv(CHALLENGER.with_name("toenail.csv"))
    return pl.DataFrame(R["data"][name], strict=False)


def fitted(case, **options):
    return om.glm(case["formula"], data(case["data"]), case["family"], case["link"], **options)


def cases(method):
    def name(case):
        return f"{case['data']}-{case['family']}-{case['link']}"

    return pytest.mark.parametrize("case", R[method], ids=name)


def deviations(fit):
    rows = json.loads(fit.to_json())["variance_components"]
    rows = [row for row in rows if row["measure"] == "std. deviation"]
    return sorted(row["estimate"] for row in rows if row["group"] != "residual")


def assert_same_estimates(fit, case, tolerance):
    """The coefficients are compared in units of their standard errors."""
    se = numbers(case["se"])
    assert_close(np.asarray(fit.coef) / se, numbers(case["coef"]) / se, 0, tolerance)
    assert_close(fit.se, se, tolerance)
    assert_close(deviations(fit), case["sd"], tolerance, 1e-6)


@cases("laplace")
def test_laplace_agrees_with_glmmtmb(case):
    fit = fitted(case, quadrature=1)
    assert fit.status == "converged"
    assert -1e-5 < fit.loglik - case["loglik"] < 1e-4
    assert_same_estimates(fit, case, 1e-3)
    if case["family"] == "negative_binomial":
        assert_close(fit.theta, case["sigma"], 1e-3)
    elif case["family"] == "gamma":
        assert_close(fit.dispersion, case["sigma"] ** 2, 1e-3)
    elif case["family"].startswith("tweedie"):
        assert_close(fit.dispersion, case["sigma"], 1e-3)
    found = fit.predict(data(case["data"]).head(5), scale="link", interval="confidence")
    assert_close(found["estimate"], case["eta"], 0, 1e-3)
    assert_close(found["std_error"], case["eta_se"], 2e-3)


@cases("quadrature")
def test_quadrature_agrees_with_lme4(case):
    fit = fitted(case, quadrature=case["points"])
    assert_close(fit.loglik, case["loglik"], 0, 1e-4)
    assert_same_estimates(fit, case, 1e-3)


@pytest.mark.parametrize("case", [c for c in R["quadrature"] if c["points"] >= 25])
def test_the_default_has_settled(case):
    fit = fitted(case)
    assert_close(fit.loglik, case["loglik"], 0, 1e-3)
    assert_same_estimates(fit, case, 2e-3)
    assert "adaptive Gauss–Hermite quadrature" in str(fit)


@cases("linear")
def test_reml_agrees_with_lmertest(case):
    fit = fitted(case)
    assert_close(json.loads(fit.to_json())["reml_criterion"], case["criterion"], 0, 1e-5)
    assert_close(fit.loglik, case["loglik"], 0, 1e-4)
    assert_same_estimates(fit, case, 1e-4)
    assert_close(fit.dispersion, case["sigma"] ** 2, 1e-4)
    assert_close(fit.table()["df"], case["df"], 1e-3)
    assert_close(fit.predict()[:5], case["eta"], 1e-5)
    assert fit.status == ("boundary" if case["data"] == "Dyestuff2" else "converged")
    if len(fit.coef) > 1:
        # lmerTest tests a factor after its product with a number, and so where that number is 0.
        table = fit.anova()
        statistics = table["statistic"][~np.isin(table["term"], ["recipe", "Sex"])]
        assert all(np.isclose(f, numbers(case["f"]), 1e-3).any() for f in statistics)


SEVERAL = [case for case in R["laplace"] + R["linear"] if case["data"] in ("Salamanders", "Oats")]


@pytest.mark.parametrize("case", SEVERAL, ids=lambda case: case["family"])
def test_whole_matrices_and_the_schur_complement_agree(case, monkeypatch):
    found = []
    for work in (0, np.inf):
        monkeypatch.setattr(modes, "_DENSE_WORK", work)
        fit = fitted(case)
        errors = fit.random_effects()["std_error"], fit.predict(interval="confidence")["std_error"]
        found.append(np.concatenate([fit.coef, fit.se, *errors]))
    assert_close(*found, 1e-5)


def test_profile_intervals_agree_with_lme4():
    slopes = om.glm(R["linear"][0]["formula"], data("sleepstudy"), "gaussian", method="ml")
    herds = fitted(R["laplace"][1], quadrature=1)
    for fit, name, count in [(slopes, "sleepstudy", 4), (herds, "cbpp", 1)]:
        components, fixed = fit.variance_components(), fit.confint("profile")
        for k, side in enumerate(["conf_low", "conf_high"]):
            wanted = numbers(R["profile"][name])[:, k]
            assert_close([*components[side][:count], *fixed[side]], wanted, 1e-3, 1e-3)


def test_predicted_effects_agree_with_lme4():
    table, wanted = fitted(R["linear"][0]).random_effects(), R["effects"]
    assert list(table["level"]) == wanted["grp"]
    assert_close(table["estimate"], wanted["condval"], 0, 1e-3)
    assert_close(table["conditional_sd"], wanted["condsd"], 1e-4)
    half_width = table["conf_high"] - table["estimate"]
    assert_close(half_width, 2.109816 * table["std_error"])  # qt(0.975, 17)
