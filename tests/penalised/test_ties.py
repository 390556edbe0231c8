"""Of several equally good lasso solutions, the fit is the one of least norm."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import oddsmith as om

MEANS = {"a": 0.0, "b": 1.0, "c": 3.0, "d": 6.0}


def balanced(order, means=MEANS):
    groups = np.repeat(list(means), 50)
    y = np.repeat(list(means.values()), 50) + np.tile([-1.0, 1.0], 100)
    return pd.DataFrame({"y": y, "g": pd.Categorical(groups, list(order))})


@pytest.mark.parametrize("order", ["abcd", "dcba", "cadb"])
@pytest.mark.parametrize("highest", [6.0, 60.0])
def test_a_balanced_factor_has_the_baseline_of_least_norm(order, highest):
    means, strength = MEANS | {"d": highest}, 0.02
    penalty = om.Penalty(1, strength=strength)
    fit = om.glm("y ~ g", balanced(order, means), family="gaussian", penalty=penalty)
    # Each mean moves towards the baseline, which may be anywhere between the middle two.
    shrinkage = strength * np.sqrt(3 / 16) * 4
    fitted = np.array(list(means.values())) + shrinkage * np.array([1, 1, -1, -1])
    baseline = fitted.mean().clip(fitted[1], fitted[2])
    found = [fit.coef[f"g[{level}]"] for level in means]
    assert found == pytest.approx(fitted - baseline, abs=1e-6)
    assert fit.coef["Intercept"] == pytest.approx(baseline, abs=1e-6)
    assert fit.edf == 4


@pytest.mark.parametrize("choose", ["cv", "bic"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial"])
def test_a_path_does_not_depend_on_the_order_of_levels(family, choose):
    def fitted(order):
        data = balanced(order)
        latent = data["y"] + np.random.default_rng(0).normal(0, 3, len(data))
        cuts = {"binomial": [2], "multinomial": [0, 2, 4], "poisson": range(8)}.get(family)
        data["y"] = latent if cuts is None else np.digitize(latent, cuts)
        fit = om.glm("y ~ g", data, family=family, penalty=om.Penalty(1, choose=choose))
        coef = np.reshape(fit.path.coef, (len(fit.path.strengths), -1, 5))
        return fit, coef[:, :, [0, *(1 + np.argsort(list(order)))]]

    (one, path), (other, reordered) = fitted("abcd"), fitted("cadb")
    assert reordered == pytest.approx(path, abs=5e-3)
    criterion = {"cv": "cv_deviance", "bic": "bic"}[choose]
    assert other.path.table()[criterion] == pytest.approx(one.path.table()[criterion], rel=1e-3)
    assert other.edf == one.edf


def words(seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((40, 200)) < 0.03).astype(float)
    X = X[:, X.any(axis=0)]
    return X, X @ rng.normal(0, 1, X.shape[1]) + rng.normal(size=40), rng.permutation(X.shape[1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("seed", range(3))
def test_wide_zeros_and_ones_get_the_least_norm(seed, form):
    X, y, _ = words(seed)
    fit = om.glm_arrays(form(X), y, family="gaussian", penalty=om.Penalty(1, strength=0.01))
    Z, found = (X - X.mean(axis=0)) / X.std(axis=0), np.array(fit.coef)[1:]
    found *= X.std(axis=0)
    slopes = Z.T @ (y - y.mean() - Z @ found) / len(y)
    assert np.abs(slopes).max() == pytest.approx(0.01, abs=1e-6)
    # The least norm with these fitted values and signs, by heavily weighted least squares.
    at = np.abs(slopes) > 0.01 - 1e-6
    signs = np.sign(slopes[at])
    matrix = np.vstack([1e5 * Z[:, at] * signs, np.eye(at.sum())])
    sizes = optimize.nnls(matrix, np.append(1e5 * Z @ found, np.zeros(at.sum())))[0]
    assert found[at] == pytest.approx(signs * sizes, abs=1e-5)
    assert fit.edf == 1 + np.linalg.matrix_rank(Z[:, found != 0])


def test_cross_validation_does_not_depend_on_the_order_of_columns():
    X, y, order = words(0)
    penalty = om.Penalty(1, strength=[0.3, 0.1, 0.03, 0.01], folds=4)
    one, other = (
        om.glm_arrays(own, y, family="gaussian", penalty=penalty) for own in (X, X[:, order])
    )
    assert other.path.table()["cv_deviance"] == pytest.approx(
        one.path.table()["cv_deviance"], rel=1e-5
    )
    assert other.path.coef[:, 1:] == pytest.approx(one.path.coef[:, 1:][:, order], abs=1e-5)
