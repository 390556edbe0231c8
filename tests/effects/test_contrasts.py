"""`contrast` and `estimate`, against emmeans, car and MASS, and against their definitions."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import assert_close, dataset, fixture

import oddsmith as om
from oddsmith.inference.multiplicity import _tukey_tail

BIRTHS = dataset("birthwt")
BUDWORM = {
    "ldose": [*range(6)] * 2,
    "sex": ["M"] * 6 + ["F"] * 6,
    "dead": [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16],
}


@cache
def model(name):
    if name == "logit":
        return om.glm("low ~ ns(age, 3) * smoke + race * smoke + lwt * race", BIRTHS)
    return om.glm("lwt ~ race * smoke + age", BIRTHS, "gaussian")


def assert_as_in_r(table, name, rtol=1e-6, atol=0.0):
    for column, values in fixture("contrasts")[name].items():
        assert_close(table[column], np.atleast_1d(values), rtol, atol, f"{name} {column}")


@pytest.mark.parametrize("name", ["logit", "linear"])
@pytest.mark.parametrize("adjust", "none holm bonferroni sidak fdr tukey scheffe".split())  # noqa: SIM905
def test_pairs_within_strata_agree_with_emmeans(name, adjust):
    table = model(name).contrast("race", "smoke", pairwise=True, adjust=adjust, exponentiate=False)
    # R finds Tukey's critical value to four digits.
    assert_as_in_r(table, f"{name} {adjust}", 1e-6, 1e-5 * (adjust == "tukey"))
    assert list(table["contrast"][:3]) == ["other - black", "white - black", "white - other"]


def test_other_contrasts_agree_with_emmeans():
    fit, link = model("logit"), {"exponentiate": False}
    assert_as_in_r(averaged := fit.contrast("smoke", **link), "averaged")
    assert "equally over the levels of race" in averaged.notes[0]
    assert_as_in_r(fit.contrast({"age": [20, 25, 35]}, "smoke", **link), "spline")
    assert_as_in_r(fit.contrast("age", at={"age": [20, 25, 35], "smoke": [0, 1]}, **link), "spline")
    assert_as_in_r(fit.contrast("lwt", "race", **link), "slope")
    assert_as_in_r(
        model("linear").contrast("race", "smoke", adjust="dunnett"), "dunnett", 3e-3, 0.03
    )


@pytest.mark.parametrize(
    ("count", "df"), [(2, 1), (3, 2), (5, 12), (30, 4), (12, 900), (200, np.inf)]
)
def test_tukey_tail(count, df):
    for t in (0.3, 2.0, 4.5):
        wanted = stats.studentized_range.sf(t * 2**0.5, count, df)
        assert _tukey_tail(count)(t, df) == pytest.approx(wanted, rel=1e-6)
    assert _tukey_tail(2)(12.0, df) == pytest.approx(2 * stats.t.sf(12, df), rel=1e-6)


@pytest.mark.parametrize(
    "terms", ["C(race, sum) * smoke", "race:factor(smoke)", "0 + race + race:smoke"]
)
def test_the_coding_makes_no_difference(terms):
    wanted = om.glm("low ~ race * smoke", BIRTHS).contrast("smoke", "race")
    found = om.glm(f"low ~ {terms}", BIRTHS).contrast("smoke", "race")
    # The model is saturated, so each is the odds ratio of a two-by-two table.
    counts = BIRTHS.group_by("race", "smoke", "low").len().sort("race", "smoke", "low")["len"]
    a, b, c, d = counts.to_numpy().reshape(3, 4).T.astype(float)
    for table in (wanted, found):
        assert_close(table["estimate"], a * d / (b * c))
        assert_close(table["std_error"], np.sqrt(1 / a + 1 / b + 1 / c + 1 / d))


def test_each_linear_predictor_has_its_contrasts():
    data = BIRTHS.with_columns(visits=pl.col("ftv").clip(0, 2))
    for fit in (
        om.multinomial("visits ~ smoke + age", data),
        om.ordinal("visits ~ smoke + age", data),
    ):
        wanted = [fit.coef[name] for name in fit.names if name.endswith("smoke")]
        assert_close(fit.contrast("smoke")["estimate"], np.exp(wanted))
    fit = om.glm("ftv ~ age + smoke", data, "poisson", hurdle="~ age")
    assert list(fit.contrast("age")["part"]) == ["count", "zero"]
    assert list(fit.contrast("smoke")["part"]) == ["count"]


def test_bands_offsets_and_saved_models():
    fit = om.glm("low ~ cut(age, c(0, 20, 30, 50)) + lwt + offset(0.01 * lwt)", BIRTHS)
    assert_close(fit.contrast("age")["estimate"], np.exp(fit.coef.values[1:3]))
    assert_close(fit.contrast({"lwt": [100, 101]})["estimate"], [np.exp(fit.coef["lwt"] + 0.01)])
    saved = model("logit").without_data()
    assert_as_in_r(saved.contrast("lwt", "race", exponentiate=False), "slope")
    with pytest.raises(om.OddsmithError, match="no typical values of 'age'"):
        saved.contrast("smoke")


def test_separated_and_empty_cells():
    data = {"a": list("uuuuvvvvuuuuvvww"), "b": list("ppppppppqqqqqqqq")}
    fit = om.glm("y ~ a * b", data | {"y": [0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 1]})
    table = fit.contrast("a", "b", adjust="holm")
    assert_close(table["estimate"], [9, np.nan, np.inf, 1], 1e-6)
    assert list(np.isnan(table["p_value"])) == [False, True, True, False]
    assert fit.estimate("a[v] + a[v]:b[q]")["estimate"][0] == np.inf
    assert np.isnan(fit.estimate("1 / a[v]:b[q]")["estimate"][0])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["rase"], {}, "no variable 'rase'"),
        (["race", "race"], {}, "cannot be in by="),
        ([["race", "age"]], {}, "one variable"),
        ([{"race": ["white"]}], {}, "two or more values"),
        ([{"race": ["white", "blue"]}], {}, "not seen the level 'blue'"),
        (["race"], {"adjust": "tukey"}, "pairwise=True"),
        (["race"], {"adjust": "holms"}, "holm"),
        ([{"age": range(2000)}], {"pairwise": True}, "limit"),
    ],
)
def test_bad_contrasts(arguments, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        model("logit").contrast(*arguments, **options)


def test_the_plot_passes_through_one_at_the_reference():
    ax = model("logit").plot("contrast", Figure().subplots(), x="age", against=20, by="smoke")
    assert ax.get_yscale() == "log"
    curves = [line.get_xydata() for line in ax.lines if line.get_linewidth() == 2]
    wanted = np.reshape(fixture("contrasts")["spline"]["estimate"], (2, 2))
    for curve, own in zip(curves, wanted, strict=True):
        assert_close(np.interp([20, 25, 35], curve[:, 0], np.log(curve[:, 1])), [0, *own], 0, 3e-3)


def test_functions_agree_with_car_and_mass():
    probit = om.glm("dead ~ sex + ldose", BUDWORM, link="probit", trials=20)
    doses = ["-Intercept/ldose", "(qnorm(0.9) - Intercept) / ldose"]
    assert_as_in_r(probit.estimate(doses), "doses")
    assert_as_in_r(probit.estimate("2^(-(Intercept + sex[M]) / ldose) * np.sqrt(ldose)"), "power")
    reri = {"RERI": "exp(smoke + ui + smoke:ui) - exp(smoke) - exp(ui) + 1"}
    assert_as_in_r(table := om.glm("low ~ smoke * ui", BIRTHS).estimate(reri), "reri")
    assert list(table["term"]) == ["RERI"]


def test_fieller_limits_are_where_the_wald_test_rejects():
    fit = om.glm("low ~ lwt + smoke", BIRTHS)
    table = fit.estimate("2 * ((1 - Intercept) / lwt) + 3", "fieller")
    for limit in (table["conf_low"][0], table["conf_high"][0]):
        test = fit.test(f"1 - Intercept = {(limit - 3) / 2} * lwt", "wald")
        assert test["p_value"][0] == pytest.approx(0.05)
    assert_close(fit.estimate("smoke / lwt", "fieller")["p_value"], fit.table()["p_value"][2:])
    unbounded = fit.estimate("smoke / Intercept", "fieller")
    assert (unbounded["conf_low"][0], unbounded["conf_high"][0]) == (-np.inf, np.inf)
    assert "ruled out" in unbounded.notes[0]


def test_fieller_covers_where_the_slope_is_imprecise():
    rng, x = np.random.default_rng(1), np.arange(8.0)
    covered = 0
    for _ in range(400):
        fit = om.glm("y ~ x", {"x": x, "y": 0.6 * (x - 12) + rng.normal(size=8)}, "gaussian")
        table = fit.estimate("-Intercept / x", "fieller")
        covered += table["conf_low"][0] < 12 < table["conf_high"][0]
    assert 0.93 < covered / 400 < 0.98


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("race * 2", "2 coefficients"),
        ("lwtt + 1", "lwt"),
        ("1 + 2", "no coefficient"),
        ("log(lwt)", "negative number"),
        ("lwt > 0", "not arithmetic"),
        ("__import__('os')", "no coefficient|not"),
        (3, "is text"),
    ],
)
def test_bad_expressions(expression, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.glm("low ~ lwt + race", BIRTHS).estimate(expression)
