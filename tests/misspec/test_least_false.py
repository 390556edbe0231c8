"""Least-false values against reference values, high precision and one another."""

import json
import math

import mpmath
import numpy as np
import pytest
from scipy.special import expit, ndtr
from support import assert_close, dataset, fixture

import oddsmith as om
from oddsmith.misspec import Normal, Sample, Sampler, StudentT, Truth, Uniform

CASES = fixture("least_false")
COV = [[1.0, 0.3, 0.4], [0.3, 2.0, -0.5], [0.4, -0.5, 1.5]]


def truth_of(case):
    laws = {"normal": Normal, "uniform": Uniform, "t": lambda cov: StudentT(cov, case["df"])}
    law = laws[case["law"]](case["cov"])
    return Truth(case["coef"], law, case["intercept"], treatment_effect=case["treatment_effect"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["law"])
def test_reference_values(case):
    result = truth_of(case).least_false(case["keep"], method="probit")
    assert_close(result.exact, case["exact"], 0, case["tolerance"])
    assert_close(result.coef, case["probit"], 1e-12)
    assert_close(result.true + result.confounding + result.attenuation, result.coef, 1e-12)


def test_the_closed_form_is_a_quarter_too_small_for_a_rare_outcome():
    assert truth_of(CASES[3]).least_false([0, 1]).probit_error["x0"] == pytest.approx(-0.2456, 1e-3)


@pytest.mark.parametrize(
    ("df", "intercept", "kept", "omitted"),
    [
        (math.inf, -25, 1, 2),
        (math.inf, 3, 20, 30),
        (2.5, -2, 1, 1),
        (4, -30, 0.5, 3),
        (3, -900, 8, 0.02),
    ],
)
def test_hard_integrals_satisfy_the_score_equations(df, intercept, kept, omitted):
    law = Normal(np.eye(2)) if df == math.inf else StudentT(np.eye(2), df)
    level, slope = Truth([kept, omitted], law, intercept).least_false([0]).coef

    def moment(power, a, b):
        def integrand(z):
            shape = (
                mpmath.exp(-z * z / 2) if df == math.inf else (df - 2 + z * z) ** (-(df + 1) / 2)
            )
            return z**power * shape / (1 + mpmath.exp(-a - b * z))

        cuts = sorted({-8, -2, 0, 2, 4, 8, *((k - a) / b for k in (-20, -4, 0, 4, 20))})
        return mpmath.quad(integrand, [-mpmath.inf, *cuts, mpmath.inf])

    total = math.hypot(kept, omitted)
    assert moment(0, level, slope) / moment(0, intercept, total) == pytest.approx(1, 1e-8)
    assert moment(1, level, slope) / moment(1, intercept, total) == pytest.approx(
        kept / total, 1e-8
    )


@pytest.mark.parametrize("df", [math.inf, 9])
def test_quadrature_agrees_with_the_general_fit(df):
    mean = [1, -2, 30]
    law = Normal(COV, mean) if df == math.inf else StudentT(COV, df, mean)
    truth = Truth([0.5, -0.8, 1.2], law, prevalence=0.2, treatment_effect=1, points=2**16)
    exact = truth.least_false([1, 0], n=100)
    general = truth.least_false(formula="~ x1 + x0 + treatment", n=100)
    assert general.names == exact.names == ["Intercept", "x1", "x0", "treatment"]
    assert np.all(np.abs(general.coef - exact.coef) < 5 * general.error)
    assert 0 < max(general.error) < 3e-3
    for column in ("confounding", "probit", "model_se", "sandwich_se"):
        assert_close(general[column], exact[column], 3e-3, 1e-3 * (column[-2:] != "se"), column)
    assert general.kl == pytest.approx(exact.kl, 3e-3)


@pytest.mark.parametrize("df", [2.01, 3, 50])
@pytest.mark.parametrize("coef", [[0, 0, 0], [0, 0, 1.5], [1, -1, 0.5]])
def test_a_right_model_is_its_own_limit(df, coef):
    truth = Truth(coef, StudentT(COV, df, [1, 2, 3]), -4, treatment_effect=0.5)
    result = truth.least_false(n=50)
    assert_close(result.coef, truth.coef, 0, 1e-9)
    assert_close(result.sandwich_se, result.model_se, 1e-6)
    assert_close(result.coverage, [0.95] * 5, 1e-6)
    assert result.kl == 0


@pytest.mark.parametrize("law", [Normal(np.eye(2)), StudentT(np.eye(2), 2.05)], ids=str)
def test_kept_covariates_that_explain_nothing(law):
    truth = Truth([0, 2], law, prevalence=0.1)
    result = truth.least_false([0], n=100)
    assert_close(result.coef, [math.log(1 / 9), 0], 1e-9)
    assert_close(result.model_se, [1 / 3, 1 / 3], 1e-6)
    assert_close(truth.least_false([]).coef, [math.log(1 / 9)], 1e-9)


def test_names_means_and_units():
    plain = Truth([0.5, -0.8, 1.2], Normal(COV), -1).least_false([2, 0], n=80)
    units, mean = np.array([1e-6, 1, 1e7]), np.array([3e-6, 5, -2e7])
    coef = np.array([0.5, -0.8, 1.2]) / units
    law = Normal(COV * np.outer(units, units), mean)
    truth = Truth(dict(zip(["a b", "b", "c"], coef, strict=True)), law, -1 - coef @ mean)
    moved = truth.least_false(["c", "a b"], n=80)
    assert moved.names == ["Intercept", "c", "a b"]
    assert_close(moved.coef[1:] * units[[2, 0]], plain.coef[1:], 1e-9)
    assert_close(moved.sandwich_se[1:] * units[[2, 0]], plain.sandwich_se[1:], 1e-8)
    assert moved.coef[0] + moved.coef[1:] @ mean[[2, 0]] == pytest.approx(plain.coef[0])


@pytest.mark.parametrize("kind", [Normal, Uniform])
def test_a_dict_follows_the_names_of_the_law(kind):
    law = kind(COV, names=["a", "b", "c"])
    shuffled = make({"c": 1.2, "a": 0.5, "b": -0.8}, law).least_false(["c", "a"])
    assert_close(shuffled.coef, make([0.5, -0.8, 1.2], law).least_false([2, 0]).coef, 1e-12)


def test_the_closed_form_is_exact_for_the_probit():
    result = Truth([0.5, -0.8, 1.2], Normal(COV), -1, link="probit", points=2**15).least_false([0])
    assert_close(result.exact, result.probit, 1e-9)


def test_a_log_linear_model_loses_only_its_intercept():
    truth = Truth([0.3, 0.4], Normal(np.eye(2)), 1, family="poisson", points=2**16)
    result = truth.least_false([0], n=1)
    assert_close(result.coef, [1.08, 0.3], 0, 5e-4)
    # Given x the mean is μ and the variance μ + μ²(exp(0.16) − 1).
    mean = math.exp(1.125)
    meat = mean + math.expm1(0.16) * math.exp(2.16 + 0.18) * 1.09
    assert result.model_se[1] == pytest.approx(mean**-0.5, 2e-3)
    assert result.sandwich_se[1] == pytest.approx(meat**0.5 / mean, 5e-3)


def test_a_linear_model_with_a_missing_square():
    law = Normal([[1]], mean=[2], names=["x"])
    coef = {"x": 1, "I(x**2)": 0.5}
    truth = Truth(coef, law, 0, formula="y ~ x + I(x^2)", family="gaussian", dispersion=3)
    result = truth.least_false(["x"], n=1)
    assert_close(result.coef, [-1.5, 3], 1e-3)
    assert_close([result.model_se[1], result.sandwich_se[1]], np.sqrt([3.5, 5.5]), 5e-3)
    assert result.kl == pytest.approx(0.5 * math.log(3.5 / 3), 2e-3)


def test_a_sample_is_a_fit_to_the_true_probabilities():
    births = dataset("birthwt")
    fit = om.glm("low ~ age * lwt + race", births)
    truth = Truth(fit.coef, Sample(births), formula=fit.formula)
    # The full fit's score equations hold for the smaller model's columns too.
    small = om.glm("low ~ lwt + race", births)
    result = truth.least_false(["lwt", "race"], n=len(births))
    assert_close(result.coef, small.coef, 1e-8)
    assert_close(result.model_se, small.se)
    assert result.kl * 2 * len(births) == pytest.approx(small.deviance - fit.deviance)
    wrong = truth.least_false(formula="lwt", link="cloglog")
    data = {"p": fit.predict(), "lwt": births["lwt"]}
    assert_close(wrong.coef, om.glm("p ~ lwt", data, "binomial", "cloglog").coef, 1e-8)


def test_a_sampler_of_discrete_covariates():
    law = Sampler(lambda u: {"a": 1.0 * (u[:, 0] < 0.5), "b": 1.0 * (u[:, 1] < 0.25)}, 2)
    result = Truth({"a": 1, "b": 3}, law, -2, points=4096).least_false(["a"])
    risks = 0.75 * expit([-2, -1]) + 0.25 * expit([1, 2])
    assert_close(np.cumsum(result.coef), np.log(risks / (1 - risks)), 1e-9)
    assert result.confounding["a"] == pytest.approx(0, abs=1e-12)
    # Whole-number means let the rows be collapsed into patterns.
    linear = Truth([1, 4], law, 0, family="gaussian", points=4096).least_false(["a"], n=1)
    assert_close([*linear.coef, linear.sandwich_se[1]], [1, 1, 4], 1e-9)


def test_uniforms_have_the_covariance_asked_for():
    values = Uniform(COV).centred(np.random.default_rng(0), 200_000)
    assert_close(np.cov(values), COV, 0, 0.015)
    assert_close(values.max(axis=1), np.sqrt(3 * np.diag(COV)), 1e-3)


@pytest.mark.parametrize("law", [Normal(COV), StudentT(COV, 4), Uniform(COV)], ids=str)
def test_the_intercept_gives_the_prevalence(law):
    truth = Truth([0.5, -0.8, 1.2], law, prevalence=0.03, points=2**14)
    x = law.centred(np.random.default_rng(1), 200_000)
    assert expit(truth.intercept + truth.coef[1:] @ x).mean() == pytest.approx(0.03, abs=6e-4)


def test_a_trial_without_prognostic_covariates_is_two_proportions():
    table = Truth([0], Normal([[1]]), -1, treatment_effect=0.7).trial(n=300)
    risks = expit([-1, -0.3])
    variance = 2 * np.sum(1 / (risks * (1 - risks)))
    assert_close(table["odds_ratio"], [math.exp(0.7)] * 2)
    assert_close(table["power"], [ndtr(0.7 * math.sqrt(300 / variance) - 1.959964)] * 2, 1e-5)
    assert table["sample_size"][0] == 2 * math.ceil(2.801585**2 * variance / 0.49 / 2)


def test_adjustment_raises_power_as_simulation_shows():
    truth = Truth([1.5, 1], Normal(np.eye(2)), -1, treatment_effect=0.7)
    table = truth.trial([0], n=500)
    assert table["adjusted_for"].tolist() == ["nothing", "x0", "everything"]
    assert np.all(np.diff(table["odds_ratio"]) > 0) and np.all(np.diff(table["sample_size"]) < 0)
    for keep, power in zip([[], [0], None], table["power"], strict=True):
        found = truth.simulate(keep, 500, 2000, seed=1).tests()["rejection_rate"][0]
        assert found == pytest.approx(power, abs=0.035)


def test_every_format_keeps_names_as_text():
    result = Truth({"<b>": 1, "z": 1}, Normal(np.eye(2)), 0).least_false(["<b>"], n=50)
    assert "<b>:" not in result.to_html() and "&lt;b&gt;" in result.to_html()
    assert "<b>" not in result.to_latex() + result.to_markdown()
    assert json.loads(result.to_json())["coefficients"][1]["estimate"] == result.coef["<b>"]


def make(coef=(1, 1), law=None, intercept=0, **options):
    return Truth(coef, law or Normal(np.eye(2)), intercept, points=2048, **options)


TIGHT = np.full((3, 3), -0.495) + 1.495 * np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normal([[1, 0.5], [0.2, 1]]), r"not symmetric: cov\[0\]\[1\]"),
        (lambda: Normal([[1, 2], [2, 1]]), "not positive definite"),
        (lambda: Normal([[1, 1], [1, 1]]), "not positive definite"),
        (lambda: Normal([[1, 0], [0, 0]]), r"cov\[1\]\[1\] is 0"),
        (lambda: Normal([[1, 0], [0]]), "same length"),
        (lambda: Normal([1, 2]), "square"),
        (lambda: Normal([[math.nan]]), "cov must hold finite"),
        (lambda: Normal(np.eye(2), [1]), "mean has 1 values"),
        (lambda: Normal(np.eye(2), names="ab"), "names must"),
        (lambda: StudentT(np.eye(2), 2), "df must be a finite number above 2"),
        (lambda: Uniform(TIGHT), "copula"),
        (lambda: make([1, 2, 3]), "coef has 3 values, but the size of cov is 2"),
        (lambda: make(["a", 1]), "coef must hold"),
        (lambda: make(law="normal"), "covariates must be a distribution"),
        (lambda: make(intercept=None), "either the intercept or the prevalence"),
        (lambda: make(prevalence=0.1), "give it once"),
        (lambda: make(intercept=None, prevalence=1), "prevalence must be .* between 0 and 1"),
        (lambda: make(intercept=None, prevalence=0.5, family="poisson"), "binary"),
        (lambda: make(formula="x0 * x1"), "3 slopes: x0, x1, x0:x1"),
        (lambda: make(formula="0 + x0 + x1"), "intercept=0"),
        (lambda: make({"treatment": 1, "x": 1}, treatment_effect=1), "Rename"),
        (lambda: make(family="negative_binomial"), "theta"),
        (lambda: make(law=StudentT(np.eye(2), 9), family="poisson"), "infinite mean"),
        (lambda: make(link="identity").least_false([0]), "valid binomial mean"),
        (lambda: make().least_false([2]), "keep has the position 2"),
        (lambda: make().least_false([0, "x0"]), "twice"),
        (lambda: make().least_false(["x11"]), "Did you mean 'x1'"),
        (lambda: make().least_false([0], formula="x0"), "not both"),
        (lambda: make().least_false([0], link="log"), "no least-false value"),
        (lambda: make().least_false([0], "probit", link="cloglog"), "closed form"),
        (lambda: make().least_false([0]).model_se, "n=500"),
        (lambda: make().least_false(formula="0"), "has 0 coefficients"),
        (lambda: make().trial(), "treatment_effect"),
        (lambda: make(law=Sample({"a": [1, None, 3], "b": [1, 2, 2]})), "'a' is missing.* row 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(om.OddsmithError, match=message):
        call()
