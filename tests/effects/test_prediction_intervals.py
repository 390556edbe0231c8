"""Intervals for a new observation, and the flag for extrapolation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import CHALLENGER, assert_close, dataset, fixture

import oddsmith as om


def limits(fit, new, **options):
    table = fit.predict(new, interval="prediction", **options)
    return np.array([table["conf_low"], table["conf_high"]])


def test_a_linear_model_gives_the_limits_of_predict_lm():
    wanted = fixture("effects")["linear_prediction"]
    fit = om.glm("mpg ~ wt + hp", dataset("mtcars"), "gaussian", weights="carb")
    assert_close(limits(fit, wanted, level=0.9), [wanted["lwr"], wanted["upr"]], 1e-9)


def test_one_degree_of_freedom():
    reach = stats.t(1).ppf(0.975) * np.sqrt(2 * 1.5)
    found = limits(om.glm("y ~ 1", {"y": [1, 3]}, "gaussian"), None)
    assert found[:, 0] == pytest.approx([2 - reach, 2 + reach])


def tweedie(rng, mu):
    return rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2)


# The family, the link and how to draw from it. Counts are large, so that their steps are small.
LAWS = {
    "gaussian": ("gaussian", "log", lambda rng, mu: rng.normal(mu, 0.5)),
    "gamma": ("gamma", "log", lambda rng, mu: rng.gamma(4, mu / 4)),
    "inverse_gaussian": ("inverse_gaussian", "log", lambda rng, mu: rng.wald(mu, 60)),
    "tweedie": (om.Tweedie(1.5), "log", tweedie),
    "poisson": ("poisson", "log", lambda rng, mu: rng.poisson(30 * mu)),
    "negative_binomial": (
        "negative_binomial",
        "log",
        lambda rng, mu: rng.poisson(rng.gamma(5, 10 * mu)),
    ),
    "binomial": ("binomial", "logit", lambda rng, mu: rng.binomial(400, mu / (mu + 8)) / 400),
}


@pytest.mark.parametrize("name", LAWS)
def test_coverage_within_and_far_beyond_the_data(name):
    family, link, draw = LAWS[name]
    rng, x, new = np.random.default_rng(3), np.linspace(-1, 1, 60), np.array([0.0, 4.0])
    settings = {"weights": 400} if name == "binomial" else {}
    misses = []
    for _ in range(30 if name == "tweedie" else 120):
        data = {"x": x, "y": draw(rng, np.exp(2 + 0.2 * x))}
        low, high = limits(om.glm("y ~ x", data, family, link, **settings), {"x": new}, level=0.9)
        future = draw(rng, np.tile(np.exp(2 + 0.2 * new), (400, 1)))
        misses.append([(future < low - 1e-9).mean(axis=0), (future > high + 1e-9).mean(axis=0)])
    # Each tail holds 5%, to within the simulation's error and the approximation's.
    error = np.std(misses, axis=0) / np.sqrt(len(misses))
    assert (np.abs(np.mean(misses, axis=0) - 0.05) < 0.01 + 3 * error).all()


def test_with_many_rows_the_limits_are_the_familys_quantiles():
    data = {"y": [3, 5], "n": [10**8, 10**8], "t": [1.0, 1.0]}
    fit = om.glm("y ~ 1", data, "poisson", frequency="n", exposure="t")
    wanted = stats.poisson([0.04, 4, 400]).ppf([[0.025], [0.975]])
    np.testing.assert_array_equal(limits(fit, {"t": [0.01, 1, 100]}), wanted)
    fit = om.glm("y ~ 1", data, trials=10, frequency="n")
    wanted = stats.binom([1, 10, 50], 0.4).ppf([[0.025], [0.975]]) / [1, 10, 50]
    np.testing.assert_allclose(limits(fit, {"m": [1, 10, 50]}, trials="m"), wanted)


def test_the_limits_are_those_of_the_mixture_over_the_uncertain_mean():
    fit, new = om.glm("cbind(damage, 6 - damage) ~ temp", CHALLENGER), {"temp": [29, 45, 60, 75]}
    link = fit.predict(new, "link", "confidence")
    scores = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None, None]
    risks = 1 / (1 + np.exp(-link["estimate"] - link["std_error"] * scores))
    below = stats.binom(60, risks).cdf(np.arange(61)[:, None]).mean(axis=0)
    wanted = [(below < share).sum(axis=0) for share in (0.025, 0.975)]
    np.testing.assert_allclose(60 * limits(fit, new, trials=60), wanted, atol=1.001)


def test_trials_come_from_the_model_where_they_can(tmp_path):
    data = dataset("menarche").to_pandas().eval("Rest = Total - Menarche")
    new = data[["Age", "Total"]]
    fits = [
        om.glm("Menarche ~ Age", data, trials="Total"),
        om.glm("cbind(Menarche, Total - Menarche) ~ Age", data),
        om.glm("I(Menarche / Total) ~ Age", data, "binomial", weights="Total"),
    ]
    wanted = limits(fits[0], new, trials=data.Total)
    for fit in fits:
        fit.save(tmp_path / "model.json")
        for found in (
            limits(fit, None),
            limits(fit, new),
            limits(om.load(tmp_path / "model.json"), new),
        ):
            np.testing.assert_allclose(found, wanted)
        with pytest.raises(om.OddsmithError, match="needs the trials"):
            limits(fit, {"Age": [13]})
    pair = om.glm("cbind(Menarche, Rest) ~ Age", data)
    np.testing.assert_allclose(limits(pair, data), wanted)
    # The weights of a yes/no response are not trials.
    binary = om.glm("low ~ age", dataset("birthwt"), weights="lwt")
    assert limits(binary, {"age": [20]}).tolist() == [[0], [1]]


def test_rows_with_no_interval():
    data = {"g": list("aaabbb"), "y": [0, 0, 0, 2, 5, None]}
    found = limits(om.glm("y ~ g", data, "poisson"), None)
    assert np.isnan(found[0]).tolist() == [True, True, True, False, False, True]
    fit = om.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 6]}, "gamma")
    found = limits(fit, {"x": [4, 4, None], "w": [1, 0, 1]}, weights="w")
    assert found[1, 0] == np.inf and np.isnan(found[:, 1:]).all()
    assert limits(fit, {"x": []}).shape == (2, 0)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("quasipoisson", {}, "only a mean and a variance"),
        ("quasibinomial", {}, "only a mean and a variance"),
        ("poisson", {"scale": "link"}, "no link scale"),
        ("poisson", {"trials": 3}, "takes weights="),
        ("poisson", {"weights": -1}, "0 or more"),
        ("binomial", {"weights": 3}, "takes trials="),
        ("binomial", {"trials": 2.5}, "whole number"),
        ("binomial", {"trials": 2, "interval": "confidence"}, "only for"),
    ],
)
def test_mistakes_are_explained(family, options, message):
    fit = om.glm("low ~ age", dataset("birthwt"), family)
    with pytest.raises(om.OddsmithError, match=message):
        fit.predict({"age": [20]}, **{"interval": "prediction"} | options)


def test_the_challenger_launch_is_flagged():
    fit = om.glm("cbind(damage, 6 - damage) ~ temp", CHALLENGER)
    table = fit.predict({"temp": [29, 52.9, 53, 81, 81.1, None]}, interval="confidence")
    assert table["extrapolated"].tolist() == [True, True, False, False, True, False]
    assert "temp (53 to 81)" in table.notes[0]
    assert not fit.predict(interval="confidence")["extrapolated"].any()


@pytest.mark.parametrize(
    "terms", ["x", "0 + x", "I(x^2)", "ns(x, 3)", "x:g", "pmin(x, 9)", "x * g"]
)
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_range_is_that_of_the_column_in_the_rows_used(terms, scale, storage):
    rng = np.random.default_rng(0)
    x = scale * np.append(rng.uniform(1, 2, 99), 50)
    data = {"x": x, "g": rng.choice(list("abcde"), 100), "y": [*rng.normal(size=99), None]}
    fit = om.glm(f"y ~ {terms}", data, "gaussian")
    assert fit.extrapolates(data).tolist() == [False] * 99 + [True]
    assert fit.extrapolates({"x": scale * np.array([-1.5, 0.98, 2.02])}).all()


def test_dates_are_flagged_and_exposures_are_not():
    days = pd.date_range("2020-01-01", periods=5)
    fit = om.glm("y ~ day", {"day": days, "y": [1, 3, 2, 5, 4], "t": 1}, "poisson", exposure="t")
    new = {"day": pd.to_datetime(["2020-01-05", "2020-01-06"]), "t": 1000}
    assert fit.predict(new, interval="confidence")["extrapolated"].tolist() == [False, True]


def test_a_saved_model_holds_rounded_bounds_and_no_rows_value(tmp_path):
    data = {"income": [20_345.67, 51_000, 43_000, 987_654.32], "y": [0, 1, 0, 0]}
    om.glm("y ~ income", data).save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())["model"]["record"]["design"]["state"]["ranges"]
    assert saved == {"income": [20_000, 988_000]}
    assert om.load(path).extrapolates({"income": [19_000, 20_345.67]}).tolist() == [True, False]


def test_a_binary_outcome_in_a_poisson_model_stays_binary():
    fit = om.glm("y ~ 1", {"y": [0, 1] * 20}, "poisson")
    table = fit.predict(interval="prediction")
    assert (set(table["conf_low"]), set(table["conf_high"])) == ({0}, {1})
