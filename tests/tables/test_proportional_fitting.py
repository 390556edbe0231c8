"""Large log-linear models, against closed forms and against the Poisson regression."""

import numpy as np
import pytest
from support import assert_close

import oddsmith as om

PAIRS = "[AB][AC][BC]"


def fit(model, counts):
    return om.loglinear(model, counts, axes=list("ABC"))


def counts_of(size, mean=3):
    rng = np.random.default_rng(0)
    shapes = (size, size, 1), (1, size, size), (size, 1, size)
    return rng.poisson(mean * np.exp(sum(rng.normal(0, 0.4, shape) for shape in shapes)))


def test_a_table_too_large_for_a_design_matrix():
    counts = counts_of(80)
    given, pairs = fit("[AB][AC]", counts), fit(PAIRS, counts)
    ab, ac = counts.sum(2, keepdims=True), counts.sum(1, keepdims=True)
    assert_close(given.fitted, ab * ac / ab.sum(1, keepdims=True), 1e-10)
    assert (given.df_resid, pairs.df_resid) == (80 * 79**2, 79**3)
    for axis in range(3):
        assert_close(pairs.fitted.sum(axis), counts.sum(axis), 1e-9)
    assert "Pearson residual" in str(pairs)
    assert om.compare(given, pairs)["df"][1] == 79**2


def test_the_poisson_regression_agrees():
    pairs = fit(PAIRS, counts_of(11))
    regression = pairs.poisson
    assert pairs._model.usual_residuals == "pearson"
    for name in ("deviance", "df_resid", "rank", "aic"):
        assert_close(getattr(pairs, name), getattr(regression, name), 1e-9)
    for kind in ("pearson", "deviance", "response"):
        assert pairs.residuals(kind).ravel() == pytest.approx(regression.residuals(kind), abs=1e-6)
    adjusted = regression.residuals("pearson") / np.sqrt(1 - regression.influence()["leverage"])
    assert pairs.residuals().ravel() == pytest.approx(adjusted, abs=1e-6)


def test_infinite_estimates_with_no_zero_margin():
    # Haberman's example, with zeros in opposite corners, in blocks.
    counts = counts_of(12, 20) + 1
    counts[:6, :6, :6] = counts[6:, 6:, 6:] = 0
    pairs = fit(PAIRS, counts)
    assert pairs.status == "separated"
    assert np.array_equal(pairs.fitted == 0, counts == 0)
