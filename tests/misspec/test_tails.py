"""Least-false values that the tails of the covariates decide, and recoded terms."""

import math

import numpy as np
import pytest
from scipy.special import ndtri
from support import assert_close

import oddsmith as om
from oddsmith.misspec import Normal, Sample, StudentT, Truth

EYE = np.eye(2)


@pytest.mark.parametrize(("kept", "omitted"), [(1, 2), (2, 3), (0, 1)])
def test_counts_against_lognormal_moments(kept, omitted):
    truth = Truth([kept, omitted], Normal(EYE), -2, family="poisson")
    result = truth.least_false([0], n=1)
    mean = math.exp(-2 + (kept**2 + omitted**2) / 2)
    excess = math.exp(kept**2) * math.expm1(omitted**2) * (1 + kept**2)
    assert_close(result.coef, [-2 + omitted**2 / 2, kept], 1e-8, 1e-8)
    assert_close([truth.prevalence, result.kl], [mean, mean * omitted**2 / 2], 1e-7)
    assert_close(result.model_se["x0"] ** 2, 1 / mean, 1e-7)
    assert_close(result.sandwich_se["x0"] ** 2, 1 / mean + excess, 1e-7)


def test_a_rare_probit_outcome():
    truth = Truth([1, 3], Normal(EYE), prevalence=1e-5, link="probit")
    intercept = ndtri(1e-5) * math.sqrt(11)
    assert_close(truth.least_false([0]).coef, np.array([intercept, 1]) / math.sqrt(10), 1e-8)


@pytest.mark.parametrize("wrong", [{"link": "cloglog"}, {"family": "gaussian"}])
def test_quadrature_agrees_with_quasi_monte_carlo(wrong):
    law = Normal([[1, 0.3, 0.1], [0.3, 1, 0.2], [0.1, 0.2, 2]], mean=[1, 2, 0])
    truth = Truth([0.5, 0.4, -0.3], law, -2, treatment_effect=0.4, points=2**14)
    exact = truth.least_false([0, 2], n=100, **wrong)
    sampled = truth.least_false(formula="~ x0 + x2 + treatment", n=100, **wrong)
    for name in ("exact", "model_se", "sandwich_se"):
        assert_close(getattr(exact, name), getattr(sampled, name), 3e-3)


@pytest.mark.parametrize("wrong", [{"family": "poisson"}, {"link": "cloglog"}])
def test_an_exponential_in_a_t_covariate_has_no_limit(wrong):
    truth = Truth([0.5, 1], StudentT(EYE, 5), -2, points=2**12)
    with pytest.raises(om.OddsmithError, match="no least-false"):
        truth.least_false([0], **wrong)
    assert np.isfinite(truth.least_false([], **wrong).coef["Intercept"])


def test_an_infinite_sandwich_is_given_no_number():
    def result(df):
        truth = Truth([1, 1], StudentT(EYE, df), 0, family="gaussian", points=2**16)
        return truth.least_false([0], n=1)

    assert math.isnan(result(3).sandwich_se["x0"])
    assert "blank sandwich_se" in str(result(3))
    # E x₀² x₁² = (df − 2) / (df − 4).
    assert_close(result(12).sandwich_se["x0"] ** 2, 1 + 10 / 8, 0.01)


def test_a_recoded_term_keeps_its_true_value():
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(3, 2, 90), "z": rng.normal(size=90), "g": np.tile(list("abc"), 30)}
    slopes = {"x": 0.2, "z": 1, "g[b]": 0.5, "g[c]": 1}
    truth = Truth(slopes, Sample(rows), -1, formula="~ x + z + g")
    result = truth.least_false(formula="~ 0 + g + I(x / 10)")
    assert_close(result.true, [-1, -0.5, 0, 2], 0, 1e-9)
    assert_close(truth.least_false(formula="~ x + I(z^2)").true, [-1, 0.2, 0], 0, 1e-9)
