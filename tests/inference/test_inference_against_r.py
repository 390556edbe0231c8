"""Tests, intervals, covariances and selection beside tests/reference/inference.R."""

import numpy as np
import pytest
from support import CHALLENGER, assert_close, dataset, fixture

import oddsmith as om
from oddsmith.inference import refits

R = fixture("inference")


@pytest.fixture(params=R["models"])
def case(request, storage):
    wanted = R["models"][request.param]
    return om.glm(wanted["formula"], dataset(wanted["data"]), **wanted["arguments"]), wanted


@pytest.fixture(params=["nearby", "solver"])
def route(request, monkeypatch):
    """Run a test with the quick refits, and again with the solver that they fall back on."""
    if request.param == "solver":
        monkeypatch.setattr(refits.Refits, "_local_problem", lambda *_: None)
        monkeypatch.setattr("oddsmith.inference.profile.profile_limit", lambda *_: None)


def assert_table(table, wanted):
    assert table["term"].tolist() == wanted["term"]
    assert table["df"].tolist() == wanted["df"]
    assert_close(table["statistic"], wanted["statistic"])
    assert_close(table["p_value"], wanted["p"], 1e-5, 1e-100)


def test_challenger():
    fit = om.glm("cbind(damage, 6 - damage) ~ temp", CHALLENGER)
    for test, statistic in {"wald": 4.066298**2, "lr": 21.985381, "score": 23.837916}.items():
        for hypothesis in ("temp", "temp = 0", "2*temp", None):
            assert_close(fit.test(hypothesis, test)["statistic"], statistic)


def test_anova(case, route):
    fit, wanted = case
    for name in ("lr2", "lr3", "wald2", "wald3", "f2"):
        if wanted[name]:
            assert_table(fit.anova(int(name[-1]), name[:-1]), wanted[name])
    assert_table(fit.anova(1), wanted["sequential"])
    assert_close(fit.anova(1, "lr")["statistic"], wanted["lr1"])
    assert_close(fit.anova(1, "score")["statistic"], wanted["score1"])
    assert_table(fit.with_cov("HC1").anova(2, "wald"), wanted["robust2"])


def test_hypotheses(case, route):
    fit, wanted = case
    _, b2, b3, b4, *_ = fit.names
    equations = [f"{b2} = 2*{b3}", f"{b4} = {wanted['hypothesis']['value']}"]
    for test in ("lr", "score", "wald"):
        assert_close(fit.test(equations, test)["statistic"], wanted["hypothesis"][test])
    for test in ("lr", "score"):
        assert_close(fit.test(test=test)["statistic"], wanted["null"][test])
    assert fit.test()["df"] == wanted["null"]["df"]


def test_profile_intervals(case, route):
    fit, wanted = case
    table = fit.confint(terms=fit.names[:5])
    found = np.column_stack([table["conf_low"], table["conf_high"]])
    assert_close(found, wanted["limits"][:5])
    if not fit.family.estimates_dispersion:
        scale = fit.se.values[:5, None]
        assert_close((found - wanted["spline_limits"][:5]) / scale, 0, atol=2e-3)


def test_robust_covariance(case):
    fit, wanted = case
    groups = np.arange(1, fit._model.record.row_counts.given + 1) % 11
    for key, cluster in (("hc", None), ("clustered", groups)):
        for kind, matrix in wanted[key].items():
            scale = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
            found = fit.with_cov(kind, cluster).cov
            assert_close(found / scale, matrix / scale, atol=1e-6, what=f"{key} {kind}")


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_adjusted_clusters_of_a_linear_model(kind):
    fit = om.glm(
        "bwt ~ lwt + race + smoke", dataset("birthwt"), "gaussian", cov=kind, cluster="age"
    )
    assert_close(fit.se, R["linear_clustered"][kind])


def test_an_empty_cell(storage, route):
    fit, wanted = om.glm("Days ~ Age * Lrn + Sex", dataset("quine"), "poisson"), R["aliased"]
    assert_table(fit.anova(), wanted["lr2"])
    third = fit.anova(3)
    assert third["df"].tolist() == wanted["lr3"]["df"]
    assert_close(np.nan_to_num(third["statistic"]), wanted["lr3"]["statistic"], atol=1e-9)
    assert_close(fit.with_cov("HC1").se[:-1], wanted["hc1"])
    assert np.isnan(fit.confint()["conf_low"]).tolist() == [n in fit.aliased for n in fit.names]


def test_separation(route):
    fit, wanted = om.glm("HG ~ NV + PI + EH", dataset("endometrial")), R["separation"]
    table = fit.confint(terms=["NV", "EH"])
    assert_close(table["conf_low"], [wanted["NV"], wanted["EH"][0]])
    assert_close(table["conf_high"], [np.inf, wanted["EH"][1]])
    for test in ("lr", "score"):
        assert_close(fit.anova(test=test)["statistic"], wanted[test])
    wald = fit.anova(test="wald")
    assert_close(wald["p_value"], fit.table()["p_value"][1:])
    assert "no test of NV" in wald.notes[0]
    assert fit.test("NV = PI")["estimate"] == np.inf
    assert_close(fit.with_cov("HC0").se[["Intercept", "PI", "EH"]], wanted["hc0"])


@pytest.mark.parametrize("name", R["firth"])
def test_firth(name, storage):
    wanted = R["firth"][name]
    fit = om.glm(wanted["formula"], dataset(name), method="firth")
    table = fit.confint()
    for ours, theirs in {"estimate": "coef", "conf_low": "low", "conf_high": "high"}.items():
        assert_close(table[ours], wanted[theirs])
    assert_close([fit.test(name)["p_value"][0] for name in fit.names], wanted["p"])
    assert_close(fit.test(fit.names[-2:])["statistic"], abs(wanted["last_two"]))


def test_compare(storage):
    births, wanted = dataset("birthwt"), R["compared"]
    sides = ["lwt", "lwt + race", "lwt + race * smoke"]
    table = om.compare(*(om.glm(f"bwt ~ {side}", births, "gamma", "log") for side in sides))
    assert_close(table["statistic"][1:], wanted["f"]["F"])
    assert_close(table["p_value"][1:], wanted["f"]["Pr(>F)"])
    assert_close([table["aic"], table["bic"]], [wanted["aic"], wanted["bic"]])
    logits = [om.glm(f"low ~ {side}", births) for side in ("I(lwt + 2*age)", "lwt + age + race")]
    for test in ("lr", "score"):
        assert_close(om.compare(*logits, test=test)["statistic"][1], wanted[test])
        assert_close(om.compare(*logits[::-1], test=test)["statistic"][1], wanted[test])
    quine = dataset("quine")
    counts = [om.glm(f"Days ~ {side}", quine, "negative_binomial") for side in ("Eth", "Eth + Age")]
    assert_close(om.compare(*counts)["statistic"][1], wanted["theta"])


@pytest.mark.parametrize(
    "wanted", R["selected"], ids=lambda w: f"{w['family']}-{w['direction']}-{w['criterion']}"
)
def test_select(wanted):
    options = {name: wanted[name] for name in ("family", "direction", "criterion")}
    found = om.select(wanted["formula"], dataset("birthwt"), **options)
    steps = [(row["step"], set(row["term"].split(":"))) for row in found.path.to_dicts()[1:]]
    words = {"+": "add", "-": "drop"}
    assert steps == [(words[step[0]], set(step[2:].split(":"))) for step in wanted["steps"]]
    assert_close(found.path["deviance"], wanted["deviance"])
    assert_close(found.path[wanted["criterion"]][-1], wanted["value"])
    assert_close(getattr(found.fit, wanted["criterion"]), wanted["value"])
