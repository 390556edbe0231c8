"""Pooled fits of data sets that mice completed, against its `pool`, `pool.scalar` and `D1`."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

MICE = fixture("imputation")
MODELS = {
    "logistic": ("smokes ~ height + pulse + clap + exercise", {}),
    "linear": ("pulse ~ height + sex + clap + exercise", {"family": "gaussian"}),
    "gamma": ("height ~ span + pulse + clap + exercise", {"family": "gamma", "link": "log"}),
}


@cache
def stacked():
    grade = (pl.col("pulse") > 68).cast(int) + (pl.col("pulse") > 80).cast(int)
    return dataset("students_imputed").with_columns(group=pl.col(".id") % 25, grade=grade)


def data_sets():
    return stacked().filter(pl.col(".imp") > 0).partition_by(".imp")


def pooled(formula, **options):
    return om.glm(formula, stacked(), imputations=".imp", **options)


def assert_columns(found, wanted, rtol=1e-6, rows=slice(None)):
    for name, values in wanted.items():
        assert_close(found[name][rows], values, rtol, what=name)


@pytest.mark.parametrize("name", MODELS)
def test_rubins_rules_and_d1(name):
    (formula, options), wanted = MODELS[name], MICE[name]
    fit = pooled(formula, **options)
    assert_columns(fit.table(), wanted["table"])
    assert_columns(
        om.pool(om.glm(formula, d, **options) for d in data_sets()).table(), wanted["table"]
    )
    assert_close(fit.fmi, wanted["table"]["fmi"])
    assert_close(np.sqrt(fit.cov.diagonal()), wanted["table"]["std_error"])
    assert_close(fit.confint()["conf_low"], wanted["table"]["conf_low"])
    smaller = pooled(formula.removesuffix(" + exercise"), **options)
    tests = fit.test("exercise"), fit.anova(), fit.anova(1), om.compare(smaller, fit)
    for table, key in [*((table, "exercise") for table in tests), (fit.test(), "all")]:
        found = [table[column][-1] for column in ("statistic", "df", "df_resid", "p_value")]
        assert_close(found, wanted[key], what=table.title)


def test_a_test_of_one_coefficient_is_that_of_the_table():
    fit = pooled(MODELS["logistic"][0])
    assert_close(fit.test("pulse")["p_value"], MICE["logistic"]["table"]["p_value"][2:3])


def test_the_knots_are_shared():
    assert_columns(pooled("pulse ~ ns(height, 3)", family="gaussian").table(), MICE["spline"])


@pytest.mark.parametrize("term", ["ns(height, 3)", "scale(height)", "poly(height, 2)"])
def test_fits_with_their_own_knots_or_centres_are_not_pooled(term):
    with pytest.raises(om.DataError, match=r"differ in their knots.*height.*imputations="):
        om.pool([om.glm(f"smokes ~ {term}", each) for each in data_sets()])


def test_several_categories():
    """R's optimisers stop sooner, and polr differentiates numerically."""
    fit = pooled("exercise ~ I(pulse / 10 - 7) + sex", family="multinomial")
    assert_columns(fit.table(), MICE["multinomial"], 2e-5)
    assert fit.categories == ["frequent", "no", "some"]
    assert_close(fit.predict().sum(axis=1), np.ones(237))
    fit = pooled("grade ~ I(height / 10 - 17) + sex", family="ordinal")
    wanted = {name: MICE["ordinal"][name] for name in ("estimate", "std_error", "df", "fmi")}
    assert_columns(fit.table(), wanted, 1e-4, [2, 3, 0, 1])


def test_clusters_give_the_complete_data_df():
    formula = MODELS["logistic"][0]
    clustered = pooled(formula, cluster="group", cov="HC0")
    for fit in (clustered, pooled(formula).with_cov("HC0", "group")):
        assert_columns(fit.table(), MICE["clustered"], rows=2)


def test_effects_are_pooled_and_not_taken_from_the_pooled_coefficients():
    fit = pooled(MODELS["logistic"][0])
    assert_columns(fit.effects("exercise", "difference"), MICE["difference"], rows=1)
    ratio = MICE["log_ratio"] | {"estimate": np.exp(MICE["log_ratio"]["estimate"])}
    assert_columns(fit.effects("exercise", "ratio"), ratio, rows=1)


def test_a_prediction_has_its_own_degrees_of_freedom():
    from scipy.stats import t

    new, wanted = (
        {"height": 170, "pulse": 90, "clap": "Right", "exercise": "some"},
        MICE["prediction"],
    )
    found = pooled(MODELS["logistic"][0]).predict(new, "link", "confidence")
    high = wanted["estimate"] + t.ppf(0.975, wanted["df"]) * wanted["std_error"]
    assert_close([found["estimate"][0], found["conf_high"][0]], [wanted["estimate"], high])


def test_the_odds_table_has_pooled_ratios_and_mean_counts():
    rows = om.odds_table(MODELS["logistic"][0], stacked(), imputations=".imp").to_dicts()
    wanted, crude = MICE["logistic"], pooled("smokes ~ exercise").table(exponentiate=True)
    assert_close(rows[-1]["conf_low"], np.exp(wanted["table"]["conf_low"][-1]))
    assert_close(rows[-1]["term_p_value"], wanted["exercise"][3])
    assert_close(rows[-1]["crude_conf_high"], crude["conf_high"][-1])
    events = [each.filter(exercise="some")["smokes"].sum() for each in data_sets()]
    assert_close(rows[-1]["events"], np.mean(events))
