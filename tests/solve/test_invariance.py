"""Whatever should not change a fit does not."""

import hard_data
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oddsmith as om
from oddsmith.design.encoded import layout, patterns
from oddsmith.execution.threads import computing
from oddsmith.solve import starting_values
from oddsmith.solve.driver import solve

MODELS = [*hard_data.UNBOUNDED, *hard_data.CONTINUOUS, ("negative_binomial", "log")]
FORMULA = "y ~ x + ns(z, 3) + g * h + g:x + C(k, sum)"
every_model = pytest.mark.parametrize(("family", "link"), MODELS)


def make(family, n=1200, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    g, h, k = (rng.integers(0, levels, n) for levels in (5, 2, 7))
    eta = 0.3 + 0.2 * x + 0.1 * z + 0.1 * g - 0.2 * h + 0.3 * rng.normal(size=n)
    factors = {"g": g.astype(str), "h": h.astype(str), "k": k.astype(str)}
    return {"y": hard_data.draw(rng, family, eta), "x": x, "z": z, **factors}


def assert_same(a, b):
    assert (a.names, a.status, a.nobs, a.df_resid) == (b.names, b.status, b.nobs, b.df_resid)
    assert_allclose(a.coef, b.coef, rtol=1e-8, atol=1e-9)
    for name in "se", "deviance", "null_deviance", "dispersion", "loglik", "bic":
        assert_allclose(getattr(a, name), getattr(b, name), rtol=5e-8, err_msg=name)


@every_model
def test_rescaling_and_shifting_a_column(family, link):
    data = make(family)
    plain = om.glm("y ~ x + z + g", data, family, link)
    moved = {"x": 1e9 + 1e4 * data["x"], "z": -1e-12 * data["z"]}
    fit = om.glm("y ~ x + z + g", data | moved, family, link)
    units = np.array([1e4, -1e-12, 1, 1, 1, 1])
    assert_allclose(fit.coef[1:] * units, plain.coef[1:], rtol=1e-8)
    assert_allclose(fit.se[1:] * np.abs(units), plain.se[1:], rtol=5e-8)
    assert_allclose(fit.deviance, plain.deviance, rtol=1e-10)


@every_model
def test_permuting_rows(family, link):
    data = make(family)
    order = np.argsort(data["y"])
    assert_same(
        *(om.glm(FORMULA, d, family, link) for d in (data, {k: data[k][order] for k in data}))
    )


@every_model
@pytest.mark.parametrize("large_factor", [4, 128])
def test_storage_block_size_and_sampled_start(family, link, large_factor, monkeypatch):
    data = make(family)
    plain = om.glm(FORMULA, data, family, link)
    monkeypatch.setattr(layout, "SMALL_WORK", 0)
    monkeypatch.setattr(layout, "LARGE_FACTOR", large_factor)
    monkeypatch.setattr(layout, "BLOCK_ROWS", 257)
    monkeypatch.setattr(starting_values, "SAMPLE_FROM_ROWS", 0)
    fit = om.glm(FORMULA, data, family, link)
    assert_same(fit, plain)
    for new in None, data:
        a, b = (f.predict(new, "link", "confidence") for f in (fit, plain))
        assert_allclose(
            [a["estimate"], a["std_error"]], [b["estimate"], b["std_error"]], 1e-7, 1e-9
        )


def test_a_wide_fit_guided_by_a_sample_is_exact(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 130))
    y = hard_data.draw(rng, "binomial", X @ rng.normal(0, 0.1, 130))
    plain = om.glm_arrays(X, y)
    monkeypatch.setattr(starting_values, "SAMPLE_FROM_ROWS", 0)
    assert_same(om.glm_arrays(X, y), plain)


def test_the_thread_count_changes_no_digit(monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 100)
    data, results = make("poisson"), []
    for threads in "1", "2", "7":
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        fit = om.glm(FORMULA, data, "poisson")
        results.append([*fit.coef, *fit.se, fit.deviance])
    assert results[0] == results[1] == results[2]


@every_model
def test_frequencies_are_repeated_rows(family, link):
    data = make(family, 400)
    rng = np.random.default_rng(1)
    data |= {"f": rng.integers(0, 5, 400), "w": rng.integers(1, 4, 400)}
    repeated = {name: np.repeat(column, data["f"]) for name, column in data.items()}
    formula = "y ~ poly(x, 2) + bs(z, 5) + g"
    fit = om.glm(formula, data, family, link, weights="w", frequency="f")
    assert_same(fit, om.glm(formula, repeated, family, link, weights="w"))


@every_model
def test_rows_of_zero_weight_count_for_nothing(family, link):
    data = make(family)
    junk = {"y": [-5, 9], "x": [np.inf, 0], "z": [1e9, 3], "g": ["9", "0"], "h": ["0"] * 2}
    junk["k"] = junk["h"]
    padded = {name: np.append(column, junk[name]) for name, column in data.items()}
    fit = om.glm(FORMULA, padded, family, link, weights=np.arange(1202) < 1200)
    assert_same(fit, om.glm(FORMULA, data, family, link))


def test_rows_of_zero_trials_count_for_nothing():
    data = {"s": [1, 0, 4, 6, 8], "f": [8, 0, 5, 4, 1], "x": [1, 50, 2, 3, 4]}
    rest = {name: np.delete(column, 1) for name, column in data.items()}
    for family in "binomial", "quasibinomial":
        assert_same(*(om.glm("cbind(s, f) ~ scale(x)", d, family) for d in (data, rest)))


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "gaussian"])
def test_collapsing_identical_rows(family, monkeypatch):
    data = make("binomial" if family == "binomial" else "poisson", 20_000)
    data["x"] = np.round(data["x"]) - 3
    fit = om.glm("y ~ g * h + x", data, family)
    assert fit._model.require_data("")[0].encoded.blocks.n_rows < 2000
    monkeypatch.setattr(patterns, "FEWEST_ROWS", np.inf)
    plain = om.glm("y ~ g * h + x", data, family)
    assert_same(fit, plain)
    assert_allclose(fit.predict(), plain.predict(), rtol=1e-9)


def test_one_fraction_among_whole_numbers_is_not_collapsed_away():
    x = np.arange(9000.0) % 3
    x[-1], y = 1.5, np.arange(9000.0) % 5
    assert_allclose(om.glm_arrays(x, y, "gaussian").coef, np.polyfit(x, y, 1)[::-1], rtol=1e-8)


def test_separated_rows_are_named_after_collapsing_and_dropping():
    data = make("binomial", 9000)
    data["y"][data["g"] == "3"] = 1
    data["y"][::10] = np.nan
    assert_array_equal(
        om.glm("y ~ g + h", data).separation.rows,
        np.flatnonzero((data["g"] == "3") & (data["y"] == 1)),
    )


@pytest.mark.parametrize("small_work", [0, np.inf])
def test_a_refit_with_coefficients_held_needs_no_new_encoding(small_work, monkeypatch):
    monkeypatch.setattr(layout, "SMALL_WORK", small_work)
    monkeypatch.setattr(layout, "LARGE_FACTOR", 4)
    data = make("poisson")
    data["x"] += 100
    solution = om.glm("y ~ k + x + z", data, "poisson")._model.require_data("")[1]
    with computing():
        problem, kept = solution.problem.constrained(np.eye(9)[[7, 8]], np.array([0.25, 0]))
        refit = solve(problem, solution.params[kept])
    direct = om.glm("y ~ k + offset(0.25 * x)", data, "poisson")
    assert_allclose(refit.estimates.coef, [*direct.coef, 0.25, 0], rtol=1e-8, atol=1e-12)
    assert_allclose(np.sqrt(refit.estimates.variances()[:7]), direct.se, rtol=1e-7)
    assert_allclose(refit.deviance, direct.deviance, rtol=1e-12)


@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("gamma", "log")])
def test_intervals_cover(family, link):
    rng, x, covered = np.random.default_rng(0), np.linspace(-2, 2, 200), []
    mean = 1 / (1 + np.exp(-0.8)) if family == "binomial" else np.exp(0.8)
    for _ in range(600):
        fit = om.glm_arrays(x, hard_data.draw(rng, family, 0.3 + 0.5 * x), family, link)
        slope, point = (
            fit.table().to_dicts()[1],
            fit.predict([1], interval="confidence").to_dicts()[0],
        )
        covered.append(
            [r["conf_low"] < v < r["conf_high"] for r, v in ((slope, 0.5), (point, mean))]
        )
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.025)
