"""Every diagnostic beside R's answer, from tests/reference/diagnostics.R."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr
from support import CHALLENGER, assert_close, dataset, fixture, numbers

import oddsmith as om
from oddsmith.execution.threads import computing

R = fixture("diagnostics")
BIRTHS = "low ~ age + lwt + race + smoke"
ORINGS = "cbind(damage, 6 - damage) ~ temp"


@pytest.fixture(params=R["cases"])
def case(request, storage):
    r = R["cases"][request.param]
    data = CHALLENGER if r["data"] == "challenger" else dataset(r["data"])
    return om.glm(r["formula"], data, r["family"], r["link"], weights=r["weights"]), r


def row_of(table, name=None):
    row = next(r for r in table.to_dicts() if name in (None, r[table.columns[0]]))
    return [row["statistic"], row["df"], row["p_value"]]


def test_residuals_and_influence(case):
    fit, r = case
    for kind in ("response", "pearson", "deviance", "standardized", "studentized"):
        assert_close(fit.residuals(kind), r[kind], atol=1e-7, what=kind)
    table = fit.influence(dfbetas=True)
    for name in ("leverage", "cooks_distance"):
        assert_close(table[name], r[name], atol=1e-10, what=name)
    kept = [f"dfbetas_{name}" for name in fit.names if name not in fit.aliased]
    assert_close(np.column_stack([table[name] for name in kept]), r["dfbetas"], atol=1e-7)
    assert all(np.isnan(table[f"dfbetas_{name}"]).all() for name in fit.aliased)


def test_quantile_residuals(case):
    fit, r = case
    if not r["bounds"]:
        with pytest.raises(om.OddsmithError, match="only a mean and a variance"):
            fit.residuals("quantile")
        return
    low, high = numbers(r["bounds"])
    share = np.random.default_rng(3).random(len(low))
    assert_close(ndtr(fit.residuals("quantile", seed=3)), low + share * (high - low), atol=1e-8)


def test_inflation_link_and_linearity(case):
    fit, r = case
    if r["gvif"]:
        assert_close(fit.vif()["gvif"], r["gvif"])
    assert_close(row_of(fit.link_test()), r["link_test"], rtol=2e-6)
    for term in r["linearity"]:
        assert_close(row_of(fit.linearity_test(), term), r["linearity"][term], rtol=2e-6)


def test_link_test_is_raos():
    assert_close(om.glm(ORINGS, CHALLENGER).link_test()["statistic"], R["others"]["rao"])


@pytest.mark.parametrize(
    ("name", "formula", "data", "settings", "method"),
    [
        ("binary", "low ~ race + smoke", "birthwt", {}, "chi-squared"),
        (
            "exposure",
            "Claims ~ Group + Age",
            "insurance",
            {"family": "poisson", "exposure": "Holders"},
            "chi-squared",
        ),
        ("challenger", ORINGS, None, {}, "none"),
    ],
)
def test_statistics_over_patterns(name, formula, data, settings, method, storage):
    fit = om.glm(formula, dataset(data) if data else CHALLENGER, **settings)
    table = fit.goodness_of_fit(replicates=0)
    assert_close([*table["statistic"][:2], table["df"][0]], R["patterns"][name])
    assert list(table["method"][:2]) == [method] * 2
    assert np.isnan(table["p_value"][:2]).all() == (method == "none")


def test_small_counts_get_a_bootstrap():
    table = om.glm(ORINGS, CHALLENGER).goodness_of_fit()
    assert list(table["method"][:2]) == ["bootstrap"] * 2
    assert_close(table["p_value"][:2], R["patterns"]["bootstrap"], atol=0.045)


def test_berkeley_admissions():
    admitted = [512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24]
    rejected = [313, 19, 207, 8, 205, 391, 279, 244, 138, 299, 351, 317]
    data = {"a": admitted, "r": rejected, "sex": ["m", "f"] * 6, "dept": sorted("ABCDEF" * 2)}
    table = om.glm("cbind(a, r) ~ sex + dept", data).goodness_of_fit()
    assert_close(table["statistic"][:2], [20.204275, 18.824281])
    assert_close(table["p_value"][:2], [0.00114408, 0.00207249], rtol=1e-4)


def test_osius_rojek_differs_from_the_textbook_only_by_a_small_bias():
    data = dataset("birthwt").unique(["age", "lwt", "race", "smoke"], keep="first")
    table = om.glm(BIRTHS, data).goodness_of_fit(replicates=0)
    assert_close(table["statistic"][2], R["others"]["osius_rojek"], atol=0.3)


def test_overdispersion_zeros_and_outliers():
    warp = om.glm("breaks ~ wool * tension", dataset("warpbreaks"), "poisson")
    assert_close(row_of(warp.overdispersion_test()), R["others"]["warpbreaks"])
    ships = om.glm("incidents ~ type + C(year)", dataset("ships"), "poisson", exposure="service")
    assert_close(ships.overdispersion_test()["statistic"], R["others"]["dean"])
    zeros = ships.zero_test()
    assert_close([zeros["observed"][0], zeros["expected"][0]], R["others"]["zeros"])
    cars = om.glm("mpg ~ wt + hp", dataset("mtcars"), "gaussian")
    assert_close(row_of(cars.check(), "outlier")[::2], R["others"]["outlier"])


@pytest.mark.parametrize("which", ["fitted", "new", "grouped"])
def test_performance(which):
    births, r, new = dataset("birthwt"), R["performance"][which], None
    if which == "new":
        births, new = births[::2], births[1::2]
    fit = om.glm(ORINGS, CHALLENGER) if which == "grouped" else om.glm(BIRTHS, births)
    found = {row.pop("measure"): list(row.values()) for row in fit.performance(new).to_dicts()}
    assert len(found) == (8 if new is None else 10)
    for name in found.keys() - {"r2_deviance"}:
        assert_close(found[name][: np.size(r[name])], r[name], what=name)
    for name in ("sensitivity", "specificity"):
        assert_close(fit.roc(new)[name], r[name], atol=1e-9)
    assert_close(row_of(fit.hosmer_lemeshow(new)), r["hosmer"]["test"])
    groups = fit.calibration(new)
    for name in ("predicted", "observed"):
        assert_close(groups[name], r["hosmer"][name])
    assert_close(np.c_[groups["conf_low"], groups["conf_high"]], r["hosmer"]["limits"], atol=1e-9)
    table = fit.classification(new, threshold=0.3)
    names = "true_positive", "false_negative", "false_positive", "true_negative"
    assert [table[name][0] for name in names] == r["counts"]


def test_performance_of_counts_on_new_data():
    data, early = dataset("insurance"), pl.col("District") < "d3"
    fit = om.glm("Claims ~ Group + Age", data.filter(early), "poisson", exposure="Holders")
    table = fit.performance(data.filter(~early))
    found = dict(zip(table["measure"], table["estimate"], strict=True))
    for name, wanted in R["performance"]["counts"].items():
        assert_close(found[name], wanted, what=name)


@pytest.mark.parametrize(
    ("family", "mu", "dispersion", "weight"),
    [
        (om.Binomial(), 0.3, 1, 7),
        (om.Poisson(), 3, 1, 2),
        (om.NegativeBinomial(2), 3, 1, 1),
        (om.Gamma(), 3, 0.5, 2),
        (om.InverseGaussian(), 3, 0.2, 1),
        (om.Gaussian(), 3, 2, 2),
        (om.Tweedie(1.5), 3, 2, 1),
    ],
)
@computing()
def test_distributions(family, mu, dispersion, weight):
    law, wanted = (
        family.distribution(np.full(4, mu), dispersion, weight),
        R["laws"][family.name],
    )
    if family.name == "tweedie":
        assert_close(law.cdf(np.array([0, 0.1, 3, 30])), wanted)
        assert_close(law.quantile(numbers(wanted) - 1e-9), [0, 0.1, 3, 30], rtol=1e-4)
    else:
        assert_close(law.quantile(numbers(R["laws"]["p"])), wanted)
    many = family.distribution(np.full(50_000, mu), dispersion, weight)
    y = many.draw(np.random.default_rng(0))
    variance = dispersion * family.variance(np.array([mu]))[0] / weight
    assert_close([y.mean(), y.var()], [mu, variance], rtol=0.04)
