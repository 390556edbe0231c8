"""Small hard data against an oracle of explicit matrices and linear programs."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from category_oracle import Model, hard_case
from scipy.optimize import minimize
from scipy.special import expit
from support import assert_close

import oddsmith as om
from oddsmith.solve import recession_cone


def fit_case(formula, data, model):
    if model.link is None:
        return om.multinomial(formula, data, frequency="w")
    return om.ordinal(formula, data, model.link, frequency="w")


def check_case(seed):
    formula, data, units, model = hard_case(seed)
    fit = fit_case(formula, data, model)
    deviance, coef, chances = model.fit()
    assert_close(fit.deviance, deviance, atol=1e-6)
    assert fit.rank == model.rank()
    separated = model.separated().any(axis=1)
    assert fit.status == ("separated" if separated.any() else "converged")
    if separated.any():
        assert fit.separation.rows.tolist() == np.flatnonzero(separated).tolist()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.OddsmithWarning)
        for probabilities in (fit.predict(), fit.predict(data)):
            assert_close(probabilities[np.arange(len(chances)), model.y], chances, atol=1e-4)
    if not fit.aliased:
        signs = np.array([model.sign(form) for form in np.eye(len(coef))])
        wanted = np.where(signs == 0, coef, np.where(signs == 0, 1, signs) * np.inf)
        errors = np.nan_to_num(np.asarray(fit.se) * units)
        found = np.asarray(fit.coef) * units
        assert_close(found[signs != 0], wanted[signs != 0])
        assert (np.abs(found - coef) <= 1e-3 * errors)[signs == 0].all()
    return fit, model


@pytest.mark.parametrize("seed", range(20))
def test_estimates_signs_and_fitted_probabilities(seed, storage):
    check_case(seed + 100 * (storage == "codes"))


@pytest.mark.parametrize("seed", [72, 147, 463])
def test_signs_in_cones_with_dependent_walls(seed):
    check_case(seed)


@pytest.mark.parametrize("seed", range(200, 212))
def test_the_likelihood_ratio_of_the_last_term(seed):
    formula, data, _, model = hard_case(seed)
    fit = fit_case(formula, data, model)
    smaller = replace(model, x=model.x[:, : -fit._model.record.spec.schema.widths[-1]])
    last = fit.anova(1).to_dicts()[-1]
    assert last["df"] == model.rank() - smaller.rank()
    if last["df"]:
        assert_close(last["statistic"], smaller.fit()[0] - model.fit()[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_fitted_rows_of_badly_scaled_separated_data(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(9, 9)) * 10.0 ** np.arange(-4, 5)[:, None] + 1000
    data, y = {f"x{k}": column for k, column in enumerate(x)}, np.arange(9) % 3
    fit = om.multinomial("y ~ " + " + ".join(data), data | {"y": y})
    assert_close(fit.predict(), np.eye(3)[y])


def test_an_estimate_that_only_a_wild_row_keeps_finite():
    """In the limit that row is fitted perfectly, and the others are separated without it."""
    formula, data, _, _ = hard_case(2111)
    data["x"][0] = 1e5 * np.abs(data["x"]).max()
    binary = data | {"y": data["y"] == data["y"][0]}
    for function, rows in ((om.multinomial, data), (om.glm, binary)):
        fit = function(formula, rows)
        wanted = function(formula, {name: column[1:] for name, column in rows.items()})
        assert_close(fit.deviance, wanted.deviance, 1e-10)
        finite = np.isfinite(wanted.coef)
        assert_close(np.asarray(fit.coef)[finite], np.asarray(wanted.coef)[finite])
        assert_close(np.asarray(fit.se)[finite], np.asarray(wanted.se)[finite])
        assert not (np.asarray(fit.se)[~finite] < 1e15).any()


@pytest.mark.parametrize("seed", [72, 147, 463])
def test_searching_inside_the_cone_changes_no_sign(seed, monkeypatch):
    monkeypatch.setattr(recession_cone, "_WIDE", 0)
    check_case(seed)


def test_open_signs_of_a_wide_model_need_no_least_squares(monkeypatch, capfd):
    rng = np.random.default_rng(0)
    x = rng.poisson(0.5, (40, 90))
    data, y = {f"x{k}": column for k, column in enumerate(x)}, np.arange(90) % 5
    fit = om.multinomial("y ~ " + " + ".join(data), data | {"y": y})
    monkeypatch.delattr(recession_cone.RecessionCone, "_project")
    assert len(fit.separation.undetermined) == len(fit.names)
    model = Model(np.column_stack([np.ones(90), x.T]), y, np.ones(90), None)
    assert np.isnan([model.sign(form) for form in np.eye(len(fit.names))[::60]]).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("seed", [1, 5])
def test_an_offset_beside_a_rare_category(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60)
    y, offset = np.searchsorted([-1, 0, 0.15], x + rng.logistic(size=60)), rng.normal(size=60)

    def deviance(free):
        cuts = np.array([-np.inf, *np.cumsum([free[0], *np.exp(free[1:3])]), np.inf])
        eta = free[3] * x + offset
        return -2 * np.log(expit(cuts[y + 1] - eta) - expit(cuts[y] - eta)).sum()

    fit = om.ordinal("y ~ x", {"x": x, "y": y}, offset=offset)
    assert_close(fit.deviance, minimize(deviance, np.zeros(4)).fun, 1e-8)


@pytest.mark.parametrize("test", ["lr", "score"])
def test_negative_probabilities_are_no_evidence_against_proportional_odds(test):
    """The groups differ in two rows, but crossed curves would fit the first one perfectly."""
    table = {"y": [0, 2, 0, 1, 2], "g": list("aabbb"), "n": [50, 50, 49, 2, 49]}
    found = om.ordinal("y ~ g", table, frequency="n").proportional_odds(test)
    assert np.isnan(found["p_value"]).all() and "negative" in str(found)
