"""A sparse matrix gives the answers of the same matrix written out, and is never written out."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import oddsmith as om
from oddsmith.core.kind import ModelKind
from oddsmith.data.matrices import SparseNumbers
from oddsmith.design.encoded import layout
from oddsmith.design.prepare import prepare
from oddsmith.models.matrix_input import formula_and_data

WHOLE = ModelKind("whole", "", "", takes_matrix=True)


def example(n=400, p=6, share=0.2):
    rng = np.random.default_rng(1)
    X = rng.integers(1, 6, (n, p)) * (rng.random((n, p)) < share) * 1.0
    X[:, 2] = rng.integers(60, 90, n)
    mean = np.exp(0.2 * X[:, 0] - 0.1 * X[:, 1])
    return X, rng.poisson(mean * rng.gamma(3, 1 / 3, n)), rng


def assert_same(left, right):
    if isinstance(left, om.Table):
        for name in left.columns:
            assert_same(left[name], right[name])
    elif np.asarray(left).dtype.kind == "f":
        assert_allclose(np.asarray(left), np.asarray(right), rtol=1e-6, atol=1e-9)
    else:
        assert list(left) == list(right)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, bool])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_format_and_type(form, dtype):
    X, y, _ = example(80)
    X = X.astype(dtype)
    expected = om.glm_arrays(X * 1.0, y, "poisson")
    for matrix in sparse.coo_array(X).asformat(form), sparse.coo_matrix(X).asformat(form):
        fit = om.glm_arrays(matrix, y, "poisson")
        assert_same(fit.coef, expected.coef)
        assert_same(fit.predict(matrix), expected.predict())


def test_duplicates_unsorted_indices_zeros_and_missing_values():
    X, y, _ = example()
    X[5, 1] = np.nan
    given = sparse.csc_array(X[::-1])
    indices = np.repeat(len(X) - 1 - given.indices, 3)
    data = np.outer(given.data, [0.25, 0, 0.75]).ravel()
    matrix = sparse.csc_array((data.copy(), indices.copy(), 3 * given.indptr), X.shape)
    fit, expected = (om.glm_arrays(own, y, "poisson") for own in (matrix, X))
    assert fit.nobs == len(X) - 1
    assert_same(fit.coef, expected.coef)
    assert_same(fit.predict(matrix), expected.predict(X))
    assert_same(matrix.data, data)
    assert_same(matrix.indices, indices)


@pytest.mark.parametrize("share", [0.04, 0.3])
@pytest.mark.parametrize("cov", [None, "HC3", "cluster"])
def test_every_analysis(cov, share, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 150)
    X, y, rng = example(share=share)
    matrix, weights = sparse.csr_array(X), rng.integers(0, 4, len(y))
    given = {"cluster": rng.integers(0, 60, len(y))} if cov == "cluster" else {"cov": cov}
    fit, dense = (
        om.glm_arrays(own, y, "poisson", frequency=weights, **given) for own in (matrix, X)
    )
    for name in "se", "confint", "anova", "effects", "check", "performance", "influence", "vif":
        ours, theirs = getattr(fit, name), getattr(dense, name)
        assert_same(*((ours(), theirs()) if callable(ours) else (ours, theirs)))
    expected = dense.predict(X, interval="confidence")
    fit.save(tmp_path / "fit.json")
    assert_same(om.load(tmp_path / "fit.json").predict(matrix), expected["estimate"])
    for model in fit, dense, pickle.loads(pickle.dumps(fit)):
        assert_same(model.predict(matrix, interval="confidence"), expected)
    assert_same(fit.predict(X, interval="confidence"), expected)
    frame = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
    assert_same(fit.performance(matrix, y=y, frequency=1), dense.performance(frame, frequency=1))


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "multinomial"},
        {"family": "ordinal"},
        {"family": "poisson", "survey": om.Survey(weights=1 + np.arange(400) % 3)},
        {"family": "negative_binomial"},
        {"family": "poisson", "method": "firth"},
        {"family": "poisson", "hurdle": "~ x0 + x1:x3"},
    ],
)
def test_other_kinds_of_model(settings):
    X, y, _ = example()
    y = y if "negative_binomial" in settings.values() else np.minimum(y, 2)
    frame = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
    fit, expected = (
        om.glm_arrays(sparse.csr_array(X), y, **settings),
        om.glm("y ~ .", frame, **settings),
    )
    assert_same(fit.coef, expected.coef)
    assert_same(fit.se, expected.se)
    assert_same(fit.predict(sparse.csr_array(X)), expected.predict())


def test_aliased_and_separated_columns():
    X, y, _ = example()
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0] + X[:, 1], 0, X[:, 5] * (y > 0)
    fit, expected = (om.glm_arrays(own, y > 0) for own in (sparse.csr_array(X), X))
    assert fit.status == "separated" and fit.coef["x5"] == np.inf
    assert_same(fit.coef, expected.coef)
    assert_same(fit.predict(sparse.csr_array(X)), expected.predict(X))


def test_the_report_and_its_plots(tmp_path):
    X, y, _ = example(p=3)
    om.glm_arrays(sparse.csr_array(X), y, "poisson").report(tmp_path / "report.html")
    assert "x1" in (tmp_path / "report.html").read_text("utf-8")


def test_memory_is_far_below_that_of_the_dense_matrix():
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((50_000, 300), density=0.005, rng=rng, format="csr")
    y = rng.normal(size=50_000)
    tracemalloc.start()
    om.glm_arrays(matrix, y, "gaussian").predict(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50_000 * 300 / 4


def test_rows_of_a_sparse_column():
    values = np.array([0, 2.0, 0, 0, 5, 7])
    column = SparseNumbers.of(om.data.Numbers(values))
    for rows in slice(1, 5), slice(0, 6, 2), np.array([1, 2, 4]), np.array([5, 1, 1]), values < 6:
        assert_same(column.take(rows).values, values[rows])


def test_a_response_must_come_with_a_matrix():
    X, y, _ = example()
    fit = om.glm_arrays(X, y, "poisson")
    with pytest.raises(om.OddsmithError, match="as y="):
        fit.performance(X)
    with pytest.raises(om.DataError, match="one value for each row"):
        fit.performance(X, y=y[1:])


def test_too_many_columns_are_refused_with_advice():
    with pytest.raises(om.DataError, match=r'without a penalty is 10,000\. Give penalty="lasso"'):
        om.glm_arrays(sparse.csr_array((4, 900_000)), [0, 1, 0, 1])
    with pytest.raises(om.DataError, match="limit is 1,000,000"):
        formula_and_data(sparse.csr_array((4, 1_000_001)), [0, 1, 0, 1], WHOLE, None, None)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_a_whole_matrix_is_one_variable(form):
    X, y, _ = example()
    formula, source = formula_and_data(matrix := form(X), y, WHOLE, None, None)
    assert np.shares_memory(source.column("X").entries, X if matrix is X else matrix.data)
    X[3, 1] = np.nan
    training = prepare(*formula_and_data(form(X), y, WHOLE, None, None), om.Poisson(), None, {})
    assert formula == "y ~ X" and training.row_counts.incomplete == 1
    assert training.spec.schema.names == ("Intercept", "x0", "x1", "x2", "x3", "x4", "x5")
    encoded, coef = training.encoded, np.arange(7.0)
    eta = encoded.blocks.join(lambda b: b.eta(encoded.to_stored @ encoded.shift(+1) @ coef))
    assert_same(eta, np.delete(X, 3, axis=0) @ coef[1:])
    X[7, 4] = np.inf
    with pytest.raises(om.DataError, match="'x4' is infinite in row 8"):
        prepare(*formula_and_data(form(X), y, WHOLE, None, None), om.Poisson(), None, {})
