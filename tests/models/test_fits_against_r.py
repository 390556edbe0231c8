"""Every family and link against fully converged R; see reference/fits.R."""

import pytest
from support import CHALLENGER, assert_close, dataset, fixture, numbers

import oddsmith as om


def describe(case):
    return " ".join([*(case[key] for key in ("data", "family", "link")), *case["options"]])


@pytest.mark.parametrize("case", fixture("fits"), ids=describe)
def test_fit_agrees_with_r(case, storage):
    data = dataset(case["data"])
    options = dict(case["options"], cov="model")
    fit = om.glm(case["formula"], data, case["family"], case["link"], **options)
    assert fit.status == "converged"
    assert_close(fit.coef, case["coef"], what="coef")
    assert_close(fit.se, case["se"], what="se")
    # Far in the tail, a p-value is a thousand times as sensitive as its statistic.
    for found, wanted in zip(fit.table()["p_value"], numbers(case["p_value"]), strict=True):
        assert_close(found, wanted, 1e-6 if wanted > 1e-30 else 1e-4, 1e-300, "p_value")
    for name, value in case["statistics"].items():
        # Where the null model has no valid mean, R gives Inf or NaN and Oddsmith gives NaN.
        assert_close(getattr(fit, name), "NaN" if value == "Inf" else value, what=name)
    if case["theta_se"]:
        assert_close(fit._model.record.details.theta_se, case["theta_se"], what="theta_se")

    rows = case["rows"]
    on_link = fit.predict(data[rows], "link", "confidence")
    assert_close(on_link["estimate"], case["eta"], what="eta")
    assert_close(on_link["std_error"], case["eta_se"], what="eta_se")
    new, fitted = fit.predict(data[rows], interval="confidence"), fit.predict(interval="confidence")
    for name, values in case["mean"].items():
        # R keeps the slope of a link above 2e-16.
        assert_close(new[name], values, atol=1e-16, what=f"new {name}")
        assert_close(fitted[name][rows], values, atol=1e-16, what=f"fitted {name}")


def test_challenger():
    fit = om.glm("cbind(damage, 6 - damage) ~ temp", CHALLENGER)
    assert_close(fit.coef, [11.6629897, -0.2162337])
    assert_close(fit.se, [3.2962633, 0.0531770])
    assert_close([fit.deviance, fit.null_deviance, fit.aic], [16.9122785, 38.8976596, 33.6747875])
    cold = fit.predict({"temp": [29]}, interval="confidence")
    assert_close([cold["conf_low"], cold["conf_high"]], [[0.8721945], [0.9998586]])
