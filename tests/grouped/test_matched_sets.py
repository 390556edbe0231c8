"""Conditional logistic regression, against survival::clogit and exact enumeration."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats
from support import REFERENCE, assert_close, dataset, dataset_path, fixture

import oddsmith as om

R, INFERT = fixture("matched"), dataset("infert")
FORMULA = "case ~ spontaneous + induced + strata(stratum)"


def assert_as_in_r(fit, wanted):
    assert_close(fit.coef, wanted["coef"], 1e-7)
    assert_close(fit.se, wanted["se"], 1e-7)
    assert_close([-fit.null_deviance / 2, fit.loglik], wanted["loglik"], 1e-9)
    assert_close(
        [fit.aic, fit.test(test="score")["statistic"][0]], [wanted["aic"], wanted["score"]]
    )


def enumerated(rows, names, coef):
    """The log-likelihood, from every way of choosing each set's cases."""
    total = 0.0
    for own in rows.partition_by("set"):
        eta, y = own[names].to_numpy() @ coef, own["y"].to_numpy()
        ways = [eta[list(way)].sum() for way in combinations(range(len(y)), y.sum())]
        total += eta @ y - special.logsumexp(ways)
    return total


@pytest.mark.parametrize("formula", R["infert"])
def test_infert_in_any_order(formula):
    assert_as_in_r(
        om.glm(formula, INFERT.sample(fraction=1, shuffle=True, seed=1)), R["infert"][formula]
    )


def test_grouped_counts_and_frequencies_are_their_subjects():
    groups, terms = dataset("esoph"), "alcgp + tobgp + strata(agegp)"
    assert_as_in_r(om.glm(f"cbind(ncases, ncontrols) ~ {terms}", groups), R["esoph"])
    halves = [groups.with_columns(case=k, n=n) for k, n in enumerate(["ncontrols", "ncases"])]
    assert_as_in_r(om.glm(f"case ~ {terms}", pl.concat(halves), frequency="n"), R["esoph"])


def test_profiles_tests_and_submodels_keep_the_sets():
    fit = om.glm(FORMULA, INFERT)
    limits = fit.confint(terms="spontaneous")
    assert_close([limits["conf_low"][0], limits["conf_high"][0]], R["profile"])
    smaller = om.glm(
        "case ~ induced + strata(other)", INFERT.with_columns(other=-pl.col("stratum"))
    )
    found = [om.compare(smaller, fit, test=test)["statistic"][1] for test in ("lr", "wald")]
    assert_close(found, [R["lr"], (fit.coef[0] / fit.se[0]) ** 2])
    assert_close([fit.anova()["statistic"][0], fit.bic], [R["lr"], R["bic"]])
    table = om.odds_table(fit)
    assert_close(
        np.log([table["crude_estimate"][0], table["estimate"][0]]), [R["crude"], fit.coef[0]]
    )
    chosen = om.select(FORMULA.replace("+ s", "+ I(induced^2) + s"), INFERT, criterion="bic")
    assert chosen.formula == FORMULA
    assert_close(
        fit.predict(), np.exp(INFERT["spontaneous", "induced"].to_numpy() @ fit.coef.values)
    )


def test_robust_errors_and_sampling_weights_take_the_set_as_the_unit():
    factor = np.sqrt(83 / 82)
    assert_close(om.glm(FORMULA, INFERT).with_cov("HC0").se / factor, R["robust"]["se"])
    weighted = om.glm(FORMULA, INFERT, weights="(1 + stratum %% 3) / 2")
    assert "robust (CR2), clustered by stratum" in str(weighted)
    assert_close(weighted.coef, R["weighted"]["coef"])
    assert_close(weighted.with_cov("HC0").se / factor, R["weighted"]["se"])


def test_clusters_in_two_ways_add_up_from_those_in_one():
    rows = INFERT.sample(fraction=1, shuffle=True, seed=0).with_columns(
        a=pl.col("stratum") % 19, b=pl.col("stratum") // 4
    )
    rows = rows.with_columns(case=pl.col("case") * (pl.col("stratum") != 5))  # a set is left out
    both, a, b, crossed = (
        np.square(om.glm(FORMULA, rows, cluster=cluster, cov="HC0").se)
        for cluster in (["a", "b"], "a", "b", "a:b")
    )
    assert_close(both, a + b - crossed)


def test_a_table_of_pairs_gives_mcnemars_estimate_and_test():
    pairs = {"y": [1, 0] * 4, "x": [1, 1, 1, 0, 0, 1, 0, 0], "pair": np.arange(8) // 2}
    fit = om.glm("y ~ x + strata(pair)", pairs, weights=np.repeat([9, 37, 16, 82], 2))
    assert_close([fit.coef[0], fit.se[0]], [np.log(37 / 16), np.sqrt(1 / 37 + 1 / 16)])
    assert_close(fit.test(test="score")["statistic"], [21**2 / 53])
    assert "2 in which no term varies" in " ".join(str(fit).split())


def test_a_huge_set_has_the_noncentral_hypergeometric_likelihood():
    rows = {"cases": [30_000, 20_000], "n": [70_000, 90_000], "x": [1, 0], "set": [1, 1]}
    fit = om.glm("cases ~ x + strata(set)", rows, trials="n")
    k = np.arange(50_001)
    ways = stats.hypergeom.logpmf(k, 160_000, 70_000, 50_000)
    shares = special.softmax(ways + fit.coef[0] * k)
    assert_close([shares @ k, shares @ (k - 30_000) ** 2], [30_000, fit.se[0] ** -2], 1e-8)


def test_collapsed_rows_and_coded_factors_give_the_same_fit():
    rng = np.random.default_rng(0)
    x, sets = rng.integers(0, 60, 12_000), rng.integers(0, 5, 12_000)
    rows = pl.DataFrame({"x": x, "set": sets, "y": rng.random(12_000) < 0.2 + x / 200})
    fit = om.glm("y ~ factor(x) + strata(set)", rows)
    counted = om.glm(
        "y ~ factor(x) + strata(set)", rows.group_by(*rows.columns).len(), frequency="len"
    )
    assert_close([fit.coef, fit.se], [counted.coef, counted.se], 1e-6, 1e-8)


def test_what_carries_no_information_is_reported():
    rows = INFERT.filter((pl.col("stratum") > 3) | (pl.col("case") == (pl.col("stratum") == 1)))
    fit = om.glm("case ~ 0 + spontaneous + I(age / 7) + induced + strata(stratum)", rows)
    wanted = om.glm(FORMULA, rows.filter(pl.col("stratum") > 3))
    assert_close([fit.coef[0], fit.coef[2], fit.aic], [*wanted.coef.values, wanted.aic])
    printed = " ".join(str(fit).split())
    assert "2 with no case, 1 with no control" in printed
    assert "Constant within every set: I(age/7)" in printed.replace(" / ", "/")


@pytest.mark.parametrize("seed", range(30))
def test_small_studies_against_enumeration_and_a_linear_program(seed):
    rng, size, names = np.random.default_rng(seed), 3 + seed % 3, ["a", "b", "c"]
    x = np.column_stack([rng.normal(size=5 * size).round(1), rng.random((5 * size, 2)) < 0.25])
    ranks = (x @ [1, 2, 0] + rng.logistic(size=len(x))).reshape(5, size).argsort().argsort()
    y = (ranks >= size - 1 - seed % 2).ravel().astype(int)
    rows = pl.DataFrame(x, names).with_columns(y=y, set=np.arange(len(x)) // size)
    fit = om.glm("y ~ a + b + c + strata(set)", rows)
    pairs = [
        (i, j) for i in np.flatnonzero(y) for j in np.flatnonzero(1 - y) if i // size == j // size
    ]
    gaps = np.array([x[i] - x[j] for i, j in pairs])
    # The most pairs that a direction can order strictly, while it reverses none.
    best = optimize.linprog(
        np.append(np.zeros(3), -np.ones(len(gaps))),
        np.hstack([-gaps, np.eye(len(gaps))]),
        np.zeros(len(gaps)),
        bounds=[(None, None)] * 3 + [(0, 1)] * len(gaps),
    )
    tied = {row for pair, s in zip(pairs, best.x[3:], strict=True) if s < 0.5 for row in pair}
    separated = sorted(set(range(len(x))) - tied)
    assert (fit.separation.rows.tolist() if fit.separation else []) == separated
    limit = fit._model.record.estimates.finite + 1e3 * best.x[:3] * bool(separated)
    assert fit.loglik == pytest.approx(enumerated(rows, names, limit), abs=1e-7)
    found = optimize.minimize(lambda b: -enumerated(rows, names, b), limit, options={"maxiter": 2})
    assert -found.fun < fit.loglik + 1e-7


def test_an_infinite_estimate_has_a_finite_limit():
    pairs = {"y": [1, 0] * 8, "x": [1, 0] * 6 + [0] * 4, "pair": np.arange(16) // 2}
    fit = om.glm("y ~ x + strata(pair)", pairs)
    lower = special.logit(np.exp(-stats.chi2.ppf(0.95, 1) / 12))
    assert_close([fit.coef[0], fit.confint()["conf_low"][0]], [np.inf, lower])
    assert fit.predict()[:2].tolist() == [np.inf, 1]
    assert "Separation: 12 rows" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (FORMULA, {"family": "poisson"}, "binomial family"),
        (FORMULA, {"method": "firth"}, "does not go with strata"),
        (FORMULA, {"weights": "1 + induced"}, "applies to a whole set"),
        (FORMULA, {"cluster": "induced"}, "must hold whole sets"),
        (FORMULA, {"cluster": ["age", "induced"]}, "another 'induced'"),
        (FORMULA, {"correlation": "ar1"}, "does not go with strata"),
        ("case ~ induced + strata(case)", {}, "both a case and a control"),
        ("case ~ induced + strata(age + stratum)", {}, "commas"),
        ("I(case / 2) ~ induced + strata(stratum)", {}, "whole numbers"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(om.OddsmithError, match=words):
        om.glm(formula, INFERT, **options)


def test_only_models_of_the_same_sets_are_compared():
    fit = om.glm(FORMULA, INFERT)
    for other in ("case ~ induced", "case ~ induced + strata(age)"):
        for pair in [(fit, om.glm(other, INFERT)), (om.glm(other, INFERT), fit)]:
            with pytest.raises(om.DataError, match="same strata"):
                om.compare(*pair)


def test_data_beyond_the_budget_are_refused(tmp_path):
    pl.concat([INFERT] * 20).write_parquet(path := tmp_path / "sets.parquet")
    with pytest.raises(om.OddsmithError, match="Conditional logistic regression needs its rows"):
        om.glm(FORMULA, path, memory="100kB")


def test_a_factor_of_small_sets_points_to_strata():
    fit = om.glm("case ~ spontaneous + induced + factor(stratum)", dataset_path("infert"))
    assert "strata(stratum)" in str(fit)
    assert "strata" not in str(om.glm("case ~ spontaneous + factor(age)", INFERT))


def test_a_factor_has_odds_ratios_and_a_model_may_have_no_terms():
    fit = om.glm("case ~ factor(induced) + spontaneous + strata(stratum)", INFERT)
    assert f"{np.exp(fit.coef[0]):.4g}" in str(fit)
    empty = om.glm("case ~ strata(stratum)", INFERT)
    assert empty.names == [] and "83 by stratum" in str(empty)
    assert_close(om.compare(empty, fit)["statistic"][1], fit.null_deviance - fit.deviance)


def test_the_saved_format():
    assert_close(
        om.load(REFERENCE / "version_2" / "matched.json").coef, R["infert"][FORMULA]["coef"]
    )
