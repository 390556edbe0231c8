"""Knots and breaks stay where they are when rows are pooled or split."""

import numpy as np
import polars as pl
import pytest

import oddsmith as om

rng = np.random.default_rng(0)
X, N = rng.uniform(0, 3, 40), rng.integers(1, 40, 40)
S = rng.binomial(N, 1 / (1 + np.exp(1.5 - X)))
GROUPS = pl.DataFrame({"x": X, "n": N, "s": S, "p": S / N})
LOW, MIDDLE, HIGH = np.quantile(np.repeat(X, N), [1 / 3, 1 / 2, 2 / 3]).tolist()


@pytest.mark.parametrize(
    ("learned", "given"),
    [
        ("ns(x, 3)", f"ns(x, knots=c({LOW}, {HIGH}))"),
        ("bs(x, 4)", f"bs(x, knots={MIDDLE})"),
        ("pmin(x, quantile(x, 1 / 3))", f"pmin(x, {LOW})"),
        ("pmin(x, np.quantile(x, 1 / 3))", f"pmin(x, {LOW})"),
        ("pmin(x, median(x))", f"pmin(x, {MIDDLE})"),
    ],
)
def test_quantiles_are_those_of_the_single_trials(learned, given):
    wanted = om.glm(f"s ~ {given}", GROUPS, trials="n").coef
    cells = {"x": np.tile(X, 2), "y": np.repeat([1, 0], 40), "k": np.r_[S, N - S]}
    many = pl.concat([GROUPS] * 99).lazy()
    for fit in (
        om.glm(f"cbind(s, n - s) ~ {learned}", GROUPS),
        om.glm(f"p ~ {learned}", GROUPS, "binomial", weights="n"),
        om.glm(f"y ~ {learned}", cells, weights="k"),
    ):
        np.testing.assert_allclose(fit.coef, wanted, 1e-6)
    streamed = om.glm(f"p ~ {learned}", many, "binomial", weights="n", memory="100kB")
    np.testing.assert_allclose(streamed.coef, om.glm(f"s ~ {learned}", many, trials="n").coef, 1e-6)


@pytest.mark.parametrize("family", ["tweedie(1.5)", "gamma", "gaussian", "binomial"])
def test_knots_do_not_move_with_the_split_or_the_unit_of_weights(family):
    years, y = N / 7.3, (S + 0.5) / (N + 1)
    knots = np.quantile(X, [1 / 3, 2 / 3], weights=years, method="inverted_cdf").tolist()
    whole = {"x": X, "y": y, "w": years}
    wanted = om.glm(f"y ~ ns(x, knots=c({knots[0]}, {knots[1]}))", whole, family, weights="w")
    parts = np.where(X > 2, 4, 1)
    days = np.repeat(365 * years / parts, parts)
    split = {"x": np.repeat(X, parts), "y": np.repeat(y, parts), "w": days}
    for data in (whole, split):
        fit = om.glm("y ~ ns(x, 3)", data, family, weights="w")
        np.testing.assert_allclose(fit.coef, wanted.coef, 1e-5)


def test_knots_follow_the_exposure_however_it_is_given():
    data = GROUPS.with_columns(log_n=pl.col("n").log())
    wanted = om.glm("s ~ ns(x, 3)", data, "poisson", exposure="n")
    for offset in ("log(n)", "log_n", np.log(N)):
        fit = om.glm("s ~ ns(x, 3)", data, "poisson", offset=offset)
        np.testing.assert_allclose(fit.coef, wanted.coef, 1e-6)


def test_an_offset_under_the_identity_link_is_no_exposure():
    low, high = np.quantile(X, [1 / 3, 2 / 3]).tolist()
    learned, given = (
        om.glm(f"I(s + 50) ~ {term} + offset(n)", GROUPS, "poisson", "identity").coef
        for term in ("ns(x, 3)", f"ns(x, knots=c({low}, {high}))")
    )
    np.testing.assert_allclose(learned, given, 1e-6)
