"""Smooth terms agree with mgcv's REML fits on the same knots. See reference/smooths.R."""

import numpy as np
import pytest
from scipy.stats import t
from support import assert_close, dataset, fixture

import oddsmith as om

ALONE, MIXED = fixture("smooths")["alone"], fixture("smooths")["mixed"]


def fit_of(case):
    return om.glm(case["formula"], dataset(case["data"]), **case["options"] or {})


@pytest.mark.parametrize("name", ALONE)
def test_fits(name):
    fit = fit_of(case := ALONE[name])
    table = fit.smooths()
    assert fit.status == "converged"
    assert_close(fit.edf, case["edf"], atol=2e-3)
    assert_close(table["df"], case["test_df"], atol=3e-3)
    # mgcv's tail probabilities have an absolute error of up to 2e-5.
    assert_close(table["p_value"], case["p_value"], 5e-3, 2e-5)
    assert_close(fit.deviance, case["deviance"], 1e-4)
    assert_close(fit.df_resid, case["df_resid"], atol=0.01)
    assert_close(fit.influence()["leverage"][:10], case["leverage"], 2e-3)
    if name == "negative_binomial":
        assert_close(fit.theta, case["theta"], 1e-4)


@pytest.mark.parametrize("name", ALONE)
def test_predictions_within_and_beyond_the_range(name):
    fit = fit_of(case := ALONE[name])
    band = fit.predict(case["new"], "link", "confidence")
    errors = np.array(case["unit_se"]) * np.sqrt(fit.dispersion)
    assert np.abs((band["estimate"] - case["link"]) / errors).max() < 2e-3
    widths = (band["conf_high"] - band["estimate"]) / errors
    assert_close(widths, t.ppf(0.975, fit.df_test), 2e-3)
    assert band["extrapolated"][:2].all()


@pytest.mark.parametrize("name", MIXED)
def test_beside_random_effects(name):
    """Outside the Gaussian family, mgcv's variances are by REML and ours by maximum likelihood."""
    fit = fit_of(case := MIXED[name])
    is_same_method = case["options"].get("family") == "gaussian"
    new, errors = dataset(case["data"])[case["rows"]], np.array(case["se"])
    assert_close(fit.edf, case["edf"], atol=2e-3 if is_same_method else 0.15)
    for target in ("typical", "known"):
        gaps = (fit.predict(new, "link", target=target) - case[target]) / errors
        assert np.abs(gaps).max() < (2e-3 if is_same_method else 0.4)
    if is_same_method:
        assert_close(fit.dispersion, case["dispersion"], 1e-3)
