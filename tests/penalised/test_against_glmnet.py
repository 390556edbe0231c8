"""Paths and cross-validation on real data, against a fully converged glmnet."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

BIRTHS = "low ~ age + lwt + smoke + ptl + ht + ui + ftv + race", "birthwt"
CARS = "mpg ~ cyl + disp + hp + drat + wt + qsec + vs + am + gear", "mtcars"
# The formula and data, the settings of the penalty, and the other keywords.
MODELS = {
    "lasso": (*BIRTHS, {}, {}),
    "elastic_net": (*BIRTHS, {"l1_ratio": 0.5}, {}),
    "ridge": (*BIRTHS, {"l1_ratio": 0}, {}),
    "unpenalised": (*BIRTHS, {"unpenalised": ["smoke", "age"]}, {}),
    "own_units": (*BIRTHS, {"standardize": False}, {}),
    "probit": (*BIRTHS, {}, {"link": "probit"}),
    "weighted": (*CARS, {}, {"family": "gaussian", "weights": "carb"}),
    "gamma": (*CARS, {}, {"family": "gamma", "link": "log"}),
    "rates": (
        "Claims ~ Group + Age",
        "insurance",
        {"l1_ratio": 0.9},
        {"family": "poisson", "exposure": "Holders"},
    ),
    "counts": ("Days ~ Age", "quine", {}, {"family": om.NegativeBinomial(2)}),
    "multinomial": (
        "Sat ~ Infl + Type",
        "housing",
        {"l1_ratio": 0.7},
        {"family": "multinomial", "frequency": "Freq"},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_coefficients(name):
    (formula, data, settings, keywords), wanted = MODELS[name], fixture("penalised")[name]
    penalty = om.Penalty(strength=wanted["strengths"], choose="bic", **settings)
    fit = om.glm(formula, dataset(data), penalty=penalty, **keywords)
    assert sorted(fit.names) == sorted(wanted["names"])
    order = [fit.names.index(name) for name in wanted["names"]]
    for strength, on_path, coef in zip(
        fit.path.strengths, fit.path.coef, wanted["coef"], strict=True
    ):
        assert_close(fit.path.at(strength).coef[order], coef, 1e-5, 1e-6)
        assert_close(on_path[order], coef, 2e-3, 2e-3)


@pytest.mark.parametrize(("choose", "key"), [("cv", "best"), ("cv_1se", "one_se")])
def test_cross_validation_standardises_inside_each_fold(choose, key):
    wanted = fixture("penalised")["cv"]
    births = dataset("birthwt").with_columns(fold=(pl.int_range(pl.len()) + 1) % 5)
    penalty = om.Penalty(strength=wanted["strengths"], choose=choose, folds="fold")
    fit = om.glm(BIRTHS[0], births, penalty=penalty)
    assert_close(fit.path.table()["cv_deviance"], wanted["mean"], 2e-5)
    assert_close(fit.path.table()["cv_std_error"], wanted["std_error"], 5e-4)
    assert fit.strength == wanted[key]


@pytest.mark.parametrize("n_rows", [200, 30])
def test_gaussian_ridge_has_its_closed_form(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 2, (n_rows, 120)), rng.normal(100, 5, n_rows)
    fit = om.glm_arrays(X, y, "gaussian", penalty=om.Penalty(0, 0.3))
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    solver = np.linalg.solve(Z.T @ Z / n_rows + 0.3 * np.eye(120), Z.T / n_rows)
    assert_close(fit.coef[1:], solver @ y / X.std(axis=0), 1e-5, 1e-7)
    assert_close(fit.edf, 1 + np.trace(Z @ solver))


def test_no_penalty_is_maximum_likelihood():
    formula, quine = "Days ~ I(Age == 'F1') + I(Eth == 'N')", dataset("quine")
    plain = om.glm(formula, quine, "negative_binomial")
    fit = om.glm(formula, quine, "negative_binomial", penalty=om.Penalty(strength=0))
    assert_close([fit.theta, fit.aic, fit.bic], [plain.theta, plain.aic, plain.bic])
    assert_close(fit.predict(), plain.predict())
    assert_close(fit.residuals(), plain.residuals(), 1e-5)
    assert_close(fit.effects("Eth", "ratio")["estimate"], plain.effects("Eth", "ratio")["estimate"])
