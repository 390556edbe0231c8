"""The Karush-Kuhn-Tucker conditions, computed here from the textbook's formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, special, stats

import oddsmith as om

# The mean, and its derivative over the variance.
FAMILIES = {
    ("binomial", "logit"): lambda eta: (special.expit(eta), 1),
    ("binomial", "probit"): lambda eta: (
        special.ndtr(eta),
        np.exp(stats.norm.logpdf(eta) - special.log_ndtr(eta) - special.log_ndtr(-eta)),
    ),
    ("poisson", "log"): lambda eta: (np.exp(eta), 1),
    ("gaussian", "identity"): lambda eta: (eta, 1),
    ("gamma", "log"): lambda eta: (np.exp(eta), np.exp(-eta)),
    ("gamma", "inverse"): lambda eta: (1 / eta, -1),
    ("multinomial", "logit"): lambda eta: (special.softmax(eta, axis=1), 1),
}


def violations(path, X, y, model, weights=1.0, offset=0.0, ratio=1.0, groups=None):
    """The worst at each strength. `groups` has each column's, or −1 if it is free."""
    X = X.toarray() if sparse.issparse(X) else X
    groups = np.arange(X.shape[1]) if groups is None else np.asarray(groups)
    share = np.broadcast_to(weights, len(y)) / np.sum(np.broadcast_to(weights, len(y)))
    scales = np.sqrt(share @ np.square(X - share @ X))
    Z = (X - share @ X) / np.where(scales > 1e-12, scales, np.inf)
    y = np.eye(3)[y] if model[0] == "multinomial" else y[:, None]
    members = groups[:, None] == np.unique(groups[groups >= 0])
    for strength, coef in zip(path.strengths, path.coef, strict=True):
        coef = coef.reshape(y.shape[1], -1).T
        mean, factor = FAMILIES[model](X @ coef[1:] + coef[0] + np.reshape(offset, (-1, 1)))
        errors, beta = share[:, None] * (mean - y) * factor, coef[1:] * scales[:, None]
        slope = Z.T @ errors + strength * (1 - ratio) * beta * (groups >= 0)[:, None]

        def norms(values):
            if members.shape[1] == len(groups):  # each coefficient is penalised alone
                return np.abs(values)
            return members @ np.sqrt(members.T @ np.square(values).sum(axis=1, keepdims=True))

        bound, sizes = (
            strength * ratio * np.sqrt(members @ members.sum(axis=0))[:, None],
            norms(beta),
        )
        pulled = slope + bound * beta / np.where(sizes, sizes, 1)
        excess = norms(pulled) - bound * (sizes == 0)
        yield max(
            excess.max(), abs(errors.sum(axis=0)).max(), abs(slope[groups < 0]).max(initial=0)
        )


def assert_optimal(fit, *arguments, **options):
    found, strengths = (
        np.array(list(violations(fit.path, *arguments, **options))),
        fit.path.strengths,
    )
    assert found.max() <= 1e-4 * strengths[0]
    assert found[strengths == fit.strength] <= 1e-7 * strengths[0]


def simulated(model, n_rows, n_columns, density=1.0, seed=0):
    rng, family = np.random.default_rng(seed), model[0]
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < density
    eta = X[:, :4] @ [0.5, -0.4, 0.3, -0.3]
    if family == "multinomial":
        y = (eta[:, None] * [2, 0, -2] + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
    elif family == "binomial":
        y = 1.0 * (eta + rng.logistic(size=n_rows) > 0)
    else:
        draw = {"poisson": rng.poisson, "gaussian": rng.normal, "gamma": lambda m: rng.gamma(5, m)}
        y = 1.0 * draw[family](np.exp(eta / 2))
    X *= rng.uniform(0.01, 100, n_columns)
    return X + rng.normal(size=n_columns) if density == 1 else sparse.csr_array(X), y


@pytest.mark.parametrize("model", FAMILIES, ids="-".join)
@pytest.mark.parametrize("shape", [(300, 12), (50, 150), (120, 150, 0.1)], ids=str)
def test_every_family_and_shape(model, shape):
    X, y = simulated(model, *shape)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    fit = om.glm_arrays(X, y, *model, weights=weights, penalty=om.Penalty(choose="bic"))
    assert len(fit.path.strengths) == 100 and fit.path.coef.shape == (100, len(fit.names))
    nonzero = fit.path.table()["nonzero"]
    assert nonzero[0] == 0 < nonzero[1]
    assert_optimal(fit, X, y, model, weights)


@pytest.mark.parametrize("ratio", [0, 0.3, 1])
@pytest.mark.parametrize("shape", [(300, 12), (50, 150), (120, 150, 0.1)], ids=str)
def test_offsets_free_columns_and_a_single_strength(ratio, shape):
    X, y = simulated(model := ("poisson", "log"), *shape)
    offset = np.random.default_rng(1).normal(0, 0.5, len(y))
    groups = np.r_[0, -1, 2, -1, 4 : X.shape[1]]
    for strength in (None, 0.02):
        penalty = om.Penalty(ratio, strength, choose="bic", unpenalised=[1, "x3"])
        fit = om.glm_arrays(X, y, *model, offset=offset, penalty=penalty)
        assert_optimal(fit, X, y, model, offset=offset, ratio=ratio, groups=groups)


@pytest.mark.parametrize("model", [("binomial", "logit"), ("multinomial", "logit")], ids="-".join)
@pytest.mark.parametrize(("n_rows", "n_levels"), [(400, 6), (90, 50)])
def test_the_group_lasso_keeps_terms_whole(model, n_rows, n_levels):
    X, y = simulated(model, n_rows, 4)
    rng = np.random.default_rng(2)
    codes = {name: rng.permutation(n_rows) % n_levels for name in "gh"}
    data = {"y": y, **dict(zip("abcd", X.T, strict=True)), **codes}
    penalty = om.Penalty(0.9, grouped=True, choose="bic", unpenalised="b")
    fit = om.glm("y ~ a + b + c + d + factor(g) + factor(h)", data, *model, penalty=penalty)
    X = np.hstack([X, *(np.eye(n_levels)[own] for own in codes.values())])
    groups = np.repeat([0, -1, 1, 2, 3, 4], [1, 1, 1, 1, n_levels, n_levels])
    assert_optimal(fit, X, y, model, ratio=0.9, groups=groups)
    is_kept = fit.path.coef[:, -n_levels:] != 0
    assert set(is_kept.sum(axis=1)) == {0, n_levels}


@pytest.mark.parametrize("shape", [(11_000, 99), (200, 3_000)], ids=str)
def test_matrices_that_are_large_enough_for_threads_and_float32(shape):
    X, y = simulated(model := ("binomial", "logit"), *shape)
    fit = om.glm_arrays(
        X, y, penalty=om.Penalty(strength=np.geomspace(0.1, 0.005, 25), choose="bic")
    )
    assert_optimal(fit, X, y, model)


@pytest.mark.parametrize(("n_rows", "n_levels"), [(5_000, 150), (6_000, 2_100)])
def test_a_large_factor(n_rows, n_levels):
    X, y = simulated(model := ("poisson", "log"), n_rows, 4)
    g = np.random.default_rng(1).permutation(n_rows) % n_levels
    penalty = om.Penalty(strength=[0.1, 0.03], choose="bic")
    fit = om.glm("y ~ x + factor(g)", {"y": y, "x": X[:, 0], "g": g}, "poisson", penalty=penalty)
    dummies = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), g)))
    assert_optimal(fit, sparse.hstack([X[:, :1], dummies]), y, model)


def test_nearly_collinear_columns_and_separated_data():
    x = np.linspace(1, 2, 80)
    X, y = np.column_stack([x**power for power in range(1, 9)]), 1.0 * (x > 1.4)
    for strength in (None, 1e-5):
        fit = om.glm_arrays(X, y, penalty=om.Penalty(strength=strength, choose="bic"))
        assert np.isfinite(fit.path.coef).all()
        assert max(violations(fit.path, X, y, ("binomial", "logit"))) < (1e-9 if strength else 4e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
@pytest.mark.parametrize(
    ("n_rows", "form"), [(150, np.asarray), (40, np.asarray), (150, sparse.csr_array)]
)
def test_spectra_whose_columns_are_almost_the_same(family, n_rows, form):
    rng, at = np.random.default_rng(0), np.linspace(0, 1, 110)
    amounts = rng.normal(size=(n_rows, 8)) / 2 ** np.arange(8)
    X = amounts @ np.cos(np.outer(np.arange(8), at)) + 1e-5 * rng.normal(size=(n_rows, 110))
    y = amounts[:, 1] + 4 * amounts[:, 3] + 0.2 * rng.normal(size=n_rows)
    y = {"gaussian": y, "binomial": 1.0 * (y > 0), "multinomial": np.digitize(y, [-0.3, 0.3])}[
        family
    ]
    penalty = om.Penalty(strength=np.geomspace(0.3, 1e-4, 20), choose="bic")
    model = family, "identity" if family == "gaussian" else "logit"
    assert_optimal(om.glm_arrays(form(X), y, family, penalty=penalty), X, y, model)


def test_a_group_lasso_that_is_too_large_for_a_hessian():
    X, y = simulated(model := ("multinomial", "logit"), 400, 300, 0.05)
    penalty = om.Penalty(strength=[0.1, 0.01], grouped=True, folds=2)
    path = om.glm_arrays(X, y, "multinomial", penalty=penalty).path
    assert np.count_nonzero(path.coef[-1]) > 300
    # A free column makes `violations` measure whole groups.
    groups, padded = np.r_[:300, -1], np.insert(path.coef.reshape(2, 3, -1), 301, 0, axis=2)
    path = SimpleNamespace(strengths=path.strengths, coef=padded)
    assert max(violations(path, sparse.hstack([X, 0 * X[:, :1]]), y, model, groups=groups)) < 1e-5


@pytest.mark.parametrize(("mean", "weight"), [(0.2, 1), (0.2, 1e-45), (5e4, 1)])
def test_the_deviances_of_a_long_path_keep_their_digits(mean, weight):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3_000, 30)), np.full(3_000, weight)
    y = rng.poisson(mean * np.exp(X[:, 0] / 4))
    fit = om.glm_arrays(X, y, "poisson", weights=weights, penalty=om.Penalty(choose="bic"))
    assert_optimal(fit, X, y, ("poisson", "log"))
    means = np.exp(fit.path.coef[:, 1:] @ X.T + fit.path.coef[:, :1])
    wanted = 2 * weight * special.kl_div(y, means).sum(axis=1)
    np.testing.assert_allclose(fit.path.table()["deviance"], wanted, rtol=1e-6)
