"""Multinomial and ordinal models against nnet and ordinal. See reference/categories.R."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import REFERENCE, assert_close, dataset, fixture

import oddsmith as om

R = fixture("categories")
ORDER = ["Low", "Medium", "High"]
CROSSED = "Sat ~ Infl * Cont + Type"


@cache
def births():
    visits, weights = pl.col("ftv").clip(0, 3), 1 + pl.col("ptl") / 2 + pl.col("ui")
    return dataset("birthwt").with_columns(visits=visits, w=weights)


def tenants(function, formula="Sat ~ Infl + Type + Cont"):
    housing = dataset("housing").cast({"Sat": pl.Enum(ORDER)})
    return function(formula, housing, frequency="Freq")


FITS = {
    "housing_multinomial": lambda: tenants(om.multinomial),
    "race": lambda: om.multinomial("race ~ age + smoke + log(lwt)", births()),
    "race_weighted": lambda: om.multinomial(
        "race ~ age * smoke", births(), weights="w", cov="model"
    ),
    "race_no_intercept": lambda: om.multinomial("race ~ 0 + smoke + low", births()),
    "housing_ordinal": lambda: tenants(om.ordinal),
    "wine_logit": lambda: om.ordinal("rating ~ temp + contact", dataset("wine")),
    "wine_probit": lambda: om.ordinal("rating ~ temp * contact", dataset("wine"), "probit"),
    "wine_cloglog": lambda: om.ordinal("rating ~ temp + contact", dataset("wine"), "cloglog"),
    "visits": lambda: om.ordinal("visits ~ age + race + smoke", births()),
    "visits_offset": lambda: om.ordinal(
        "visits ~ age + race", births(), weights="w", offset="lwt / 100", cov="model"
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_fits(name, storage):
    fit, wanted = FITS[name](), R["fits"][name]
    # nnet's quasi-Newton method stops a little short.
    assert_close(fit.coef, wanted["coef"], 1e-5, 1e-6)
    assert_close(fit.se, wanted["se"], 1e-5)
    assert_close([fit.loglik, fit.aic], [wanted["loglik"], wanted["aic"]], 1e-9)


def test_the_null_model_keeps_the_offset():
    assert_close(FITS["visits_offset"]().null_deviance, -2 * R["null_loglik"], 1e-9)


def test_multinomial_tests():
    fit, wanted = tenants(om.multinomial, CROSSED), R["multinomial"]
    assert_close(fit.anova()["statistic"], wanted["type_2"], 1e-6)
    assert_close(fit.anova(3)["statistic"], wanted["type_3"], 1e-6)
    assert fit.anova()["df"].tolist() == [4, 2, 6, 4]
    table = om.compare(tenants(om.multinomial, "Sat ~ Infl"), tenants(om.multinomial))
    assert_close(table["statistic"][1], wanted["compared"])
    assert (table["df"][1], table["df_resid"][1]) == (8, 3348)
    found = FITS["race"]().test("other:smoke = white:smoke", "wald")
    assert_close(found["statistic"][0], wanted["wald"], 1e-5)


def test_ordinal_tests_and_profiles():
    fit, wanted = tenants(om.ordinal, CROSSED), R["ordinal"]
    assert_close(fit.anova(2, "wald")["statistic"], wanted["type_2_wald"])
    assert_close(fit.anova(3)["statistic"], wanted["type_3"])
    assert_close(tenants(om.ordinal).proportional_odds()["statistic"], wanted["nominal"])
    limits = FITS["visits"]().confint(terms=["age", "race", "smoke"])
    found = np.column_stack([limits["conf_low"], limits["conf_high"]])
    assert_close(found.ravel(), wanted["profile"], atol=1e-5)


def test_an_interaction_is_freed_at_its_reference_levels_too():
    found = tenants(om.ordinal, CROSSED).proportional_odds()["statistic"]
    assert_close(found[1:], R["ordinal"]["nominal_crossed"])
    rows = births().with_columns(pl.col("ftv").clip(0, 2))
    found = om.ordinal("ftv ~ age * factor(smoke)", rows).proportional_odds()["statistic"]
    assert_close(found[-1], R["ordinal"]["nominal_slopes"], 1e-5)


def check_multinomial_predictions(fit):
    table, wanted = fit.predict(births()[:4], interval="confidence"), R["multinomial"]
    assert_close(table["estimate"], wanted["probabilities"], 1e-5)
    assert_close(table["std_error"].reshape(4, 3).T.ravel(), wanted["predicted"], 1e-4)
    assert fit.predict(births(), "class").tolist() == wanted["classes"]


def check_ordinal_predictions(fit):
    table, wanted = fit.predict(births()[:4], interval="confidence"), R["ordinal"]
    theirs = {"estimate": "fit", "std_error": "se.fit", "conf_low": "lwr", "conf_high": "upr"}
    for name, part in theirs.items():
        assert_close(table[name], wanted["predicted"][part])
    assert fit.predict(births(), "class").tolist() == wanted["classes"]


def test_predictions(storage):
    check_multinomial_predictions(FITS["race"]())
    check_ordinal_predictions(FITS["visits"]())


def test_version_1_files():
    """These files must load for good, so they are never written again."""
    check_multinomial_predictions(om.load(REFERENCE / "version_1" / "multinomial.json"))
    check_ordinal_predictions(om.load(REFERENCE / "version_1" / "ordinal.json"))


def test_robust_covariances():
    fit, wanted = FITS["race"](), R["multinomial"]
    for kind in ("HC0", "HC1"):
        assert_close(fit.with_cov(kind).se, wanted[kind], 1e-5)
    assert_close(fit.with_cov("HC0", cluster="age").se, wanted["clustered"], 1e-5)
    fit, wanted = FITS["visits"](), R["ordinal"]
    assert_close(fit.with_cov("HC0").se, wanted["HC0"])
    assert_close(fit.with_cov("HC1", cluster="age").se, wanted["clustered"])


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
def test_average_marginal_effects(kind, storage):
    if kind == "ordinal":
        fit = om.ordinal("visits ~ age * race + log(lwt)", births(), "probit")
    else:
        fit = om.multinomial("race ~ age * smoke + log(lwt)", births())
    found = {(r["term"], r["contrast"], r["category"]): r for r in fit.effects().to_dicts()}
    assert len(found) == len(R[kind]["slopes"])
    for row in R[kind]["slopes"]:
        ours = found[row["term"], row["contrast"].replace("dY/dX", "slope"), row["group"]]
        assert_close(ours["estimate"], row["estimate"], 1e-4, 1e-6)
        assert_close(ours["std_error"], row["std.error"], 1e-3)
