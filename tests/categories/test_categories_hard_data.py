"""Small hard data against an oracle of explicit matrices and linear programs."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from category_oracle import hard_case
from support import assert_close

import oddsmith as om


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
    smaller = replace(model, x=model.x[:, : -fit.record.recipe.schema.widths[-1]])
    last = fit.anova(1).to_dicts()[-1]
    assert last["df"] == model.rank() - smaller.rank()
    if last["df"]:
        assert_close(last["statistic"], smaller.fit()[0] - model.fit()[0], atol=1e-5)
