"""Pooled fits of every kind, their views, and what they refuse."""

import html
import pickle
import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support import CHALLENGER, REFERENCE, assert_close

import oddsmith as om

STUDENTS = CHALLENGER.with_name("students.csv")


@cache
def data():
    rng, n = np.random.default_rng(0), 360
    site, (x, z) = np.arange(n) // 12, rng.normal(size=(2, n))
    g = rng.choice(list("abc"), n)
    eta = 0.7 * x + 0.4 * (g == "b") + rng.normal(0, 0.7, 30)[site]
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta / 2)))
    columns = {
        "y": (rng.random(n) < expit(eta)) * 1,
        "events": counts * (rng.random(n) < 0.8),
        "amount": eta + rng.normal(size=n),
        "grade": np.digitize(eta + rng.logistic(size=n), [-0.5, 1]),
    }
    design = {"site_id": site, "region_id": site % 6, "w": rng.uniform(1, 3, n), "z": z}
    return pl.DataFrame(columns | design | {"x": x, "g": g}).with_columns(
        pl.when(pl.Series(rng.random(n) > 0.2)).then(name) for name in "xg"
    )


@cache
def imputed():
    return om.impute(data(), 4, iterations=3)


MODELS = {
    "logistic": ("y ~ x + g", {}),
    "firth": ("y ~ x + g", {"method": "firth"}),
    "subset": ("y ~ x + g", {"subset": "z > -1"}),
    "case-control": ("y ~ x + g", {"prevalence": 0.01}),
    "few clusters": ("y ~ x + g", {"cluster": "site_id", "cov": "CR2"}),
    "negative binomial": ("events ~ x + g", {"family": "negative_binomial"}),
    "hurdle": ("events ~ x + g", {"family": "negative_binomial", "hurdle": "~ z"}),
    "ordinal": ("grade ~ x + g", {"family": "ordinal"}),
    "tweedie": ("events ~ x + g", {"family": "tweedie"}),
    "absorbed": ("amount ~ x + g | site_id + events", {"family": "gaussian"}),
    "matched": ("y ~ x + g + strata(site_id)", {}),
    "gee": ("y ~ x + g", {"cluster": "site_id", "correlation": "exchangeable"}),
    "smooth": ("amount ~ s(z) + x + g", {"family": "gaussian"}),
    "survey": ("y ~ x + g", {"survey": om.Survey(weights="w", strata="region_id", psu="site_id")}),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_model_is_pooled_by_rubins_rules(name, tmp_path):
    formula, options = MODELS[name]
    fit = om.glm(formula, imputed(), **options)
    each = [om.glm(formula, completed, **options) for completed in imputed()]
    coef = np.array([own.coef for own in each])
    within, between = np.mean([own.cov for own in each], axis=0), 1.25 * np.cov(coef.T)
    assert_close(fit.coef, coef.mean(axis=0))
    assert_close(fit.cov, within + between, atol=1e-10)
    assert (fit.table()["df"] < np.mean([own.df_test for own in each])).all()
    smaller = om.glm(formula.replace(" + g", ""), imputed(), **options)
    assert_close(om.compare(smaller, fit)["p_value"][1:], fit.test("g")["p_value"])
    fit.save(tmp_path / "model.json")
    for copy in (om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit) and type(copy) is type(fit)
    new = imputed()[0][:5]
    assert_close(fit.predict(new, "link"), np.mean([own.predict(new, "link") for own in each], 0))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + strata(site)", {}),
        ("y ~ z | site", {}),
        ("y ~ z + (1 | site)", {}),
        ("y ~ z", {"cluster": "site"}),
        ("y ~ z", {"cluster": "site_id", "correlation": "ar1", "time": "visit"}),
        ("y ~ z", {"survey": om.Survey("w", psu="site_id")}),
    ],
)
def test_the_design_is_never_imputed(formula, options):
    row = pl.int_range(pl.len())
    rows = data().select("y", "z", "w", "site_id", site="site_id", visit=row % 12)
    rows = rows.with_columns(pl.when(row % 7 > 0).then(name) for name in ("site", "visit", "w"))
    fit, plain = (om.glm(formula, rows, impute=m, **options) for m in (2, None))
    assert fit.nobs == plain.nobs == 308 and "52 dropped for missing values" in str(fit)
    assert_close(fit.coef, plain.coef)
    assert_close(fit.se, plain.se)


def test_rows_are_counted_on_average_if_imputed_values_select_them():
    fit = om.glm("y ~ z", imputed(), subset="x > 0")
    used = round(np.mean([(each["x"] > 0).sum() for each in imputed()]))
    assert f"{used} used of 360; {360 - used} outside the subset" in str(fit)


@pytest.mark.parametrize(
    ("name", "options"), [("ordinal", {"order": [2, 1, 0]}), ("multinomial", {"reference": 1})]
)
def test_the_functions_for_categories_pool_too(name, options):
    options |= {"survey": om.Survey("w", psu="site_id"), "subset": "z > -1"}
    fit = getattr(om, name)("grade ~ x", imputed(), **options)
    assert str(fit) == str(om.glm("grade ~ x", imputed(), name, **options))
    assert fit.categories[0] != "0" and "Deviance" not in str(fit)


def test_a_complete_row_has_one_prediction():
    fit, is_complete = (
        om.glm("y ~ x + g", imputed()),
        data().select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy(),
    )
    assert_close(fit.predict()[is_complete], fit.predict(data())[is_complete])
    assert np.isfinite(fit.predict()).all()


def test_the_error_of_theta_includes_the_variance_between_imputations():
    fit = om.glm("events ~ x + g", imputed(), "negative_binomial")
    errors = [own._model.record.details.theta_se for own in fit.fits]
    variance = np.mean(np.square(errors)) + 1.25 * np.var([own.theta for own in fit.fits], ddof=1)
    assert f"(std. error {variance**0.5:.4f})" in str(fit)


def test_units_do_not_matter():
    small, large = (om.glm(f"I(amount * {k}) ~ x + g", imputed(), "gaussian") for k in (1, 1e12))
    assert_close(large.anova()["p_value"], small.anova()["p_value"])


def test_aliased_columns_stay_aliased():
    fit, plain = (om.glm(f"y ~ x + g{more}", imputed()) for more in (" + I(2 * x)", ""))
    assert fit.aliased == ["I(2 * x)"] and "aliased" in str(fit)
    assert_close(fit.table()["p_value"][:4], plain.table()["p_value"])
    assert_close(fit.test()["p_value"], plain.test()["p_value"])


def test_joint_tests_with_two_imputations_or_few_rows_have_sensible_df():
    for rows, m in [(data(), 2), (data()[:12], 10)]:
        fit = om.glm("amount ~ x + z", om.impute(rows["amount", "x", "z"], m), "gaussian")
        assert 1 < fit.test()["df_resid"][0] < fit.df_resid


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x * z", {}, "estimates for x:z may be biased"),
        ("y ~ ns(x, 2)", {}, "estimates for ns(x, 2) may be biased"),
        ("y ~ x + site_id", {}, "lacks site_id"),
        ("y ~ x", {"cluster": "site_id"}, "take the rows to be independent"),
        ("y ~ z", {}, "no value that this model uses was imputed"),
        ("y ~ z", {"subset": "x > 0"}, "imputed values decide which rows are used"),
    ],
)
def test_the_summary_says_what_the_imputation_model_lacks(formula, options, words):
    assert words in " ".join(om.glm(formula, imputed(), **options).summary().notes)
    assert words not in " ".join(om.glm("y ~ x + g", imputed()).summary().notes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.residuals(), "fit.fits"),
        (lambda fit: om.select(fit), "fit.fits"),
        (lambda fit: fit.confint("profile"), "no likelihood"),
        (lambda fit: fit.anova(test="lr"), "no likelihood"),
        (lambda fit: fit.predict(interval="confidence"), "Give the rows"),
        (lambda fit: fit.predict(imputed()), "several data sets"),
        (lambda fit: om.compare(fit, fit.fits[0]), "same imputations"),
        (lambda fit: om.compare(fit.fits[0], fit), "same imputations"),
        (lambda fit: om.pool([fit, fit]), "pooled already"),
        (lambda fit: om.pool(fit.fits[:1]), "two or more fits"),
        (lambda fit: om.pool([fit.fits[0], om.glm("y ~ x", imputed()[1])]), "their terms"),
        (lambda fit: om.pool([fit.fits[0], fit.fits[1].with_cov("HC0")]), "robust covariance"),
        (lambda fit: om.glm("y ~ x", imputed(), frequency="grade"), "Repeat the rows"),
        (lambda fit: om.glm("y ~ x + z", imputed(), penalty="ridge"), "penalised fit"),
        (lambda fit: om.glm("y ~ x", imputed(), impute=3), "only one of"),
        (lambda fit: om.glm("y ~ x", data(), imputations="grade"), "all the rows"),
        (lambda fit: om.glm("z > 0 ~ x + z", imputed()), "Imputation 1 is separated.*firth"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(om.OddsmithError, match=message):
        call(om.glm("y ~ x + g", imputed()))


def test_other_imputations_are_not_compared():
    other = om.impute(data(), 4, iterations=3, seed=5)
    table = om.compare(om.glm("y ~ x", other), om.glm("y ~ x + g", imputed()))
    assert np.isnan(table["p_value"]).all() and "imputations differ" in table.notes[1]


def test_the_report_describes_the_imputation_and_repeats_it(tmp_path, monkeypatch):
    monkeypatch.chdir(STUDENTS.parent)
    fit = om.glm("smokes ~ pulse", om.impute("students.csv", 3, seed=2, exclude=["span"]))
    fit.report(tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    for words in ("imputed 3 times", "predictive mean matching for height and pulse", "Rubin's"):
        assert words in page
    names = {}
    exec(re.search(r"import oddsmith.*?\n\)", page, re.S)[0], names)
    assert str(names["fit"]) == str(fit)


def test_a_saved_model_keeps_how_it_was_imputed():
    fit = om.load(REFERENCE / "version_2" / "imputed.json")
    assert "2, by chained equations (pulse: 45, smokes: 1)" in str(fit)


def test_the_command_line_gives_the_same_fit(run, tmp_path):
    completed, formula = str(tmp_path / "completed.csv"), "smokes ~ height + clap"
    plot = tmp_path / "chains.svg"
    assert (
        "pmm" in run("impute", str(STUDENTS), "-m", "3", "-o", completed, "--plot", str(plot)).out
    )
    wanted = om.glm(formula, om.impute(STUDENTS, 3)).table().to_csv()
    for source in ([completed, "--imputations", "imputation"], [str(STUDENTS), "--impute", "3"]):
        assert run("fit", source[0], formula, *source[1:], "--format", "csv").out == wanted
    assert plot.stat().st_size
