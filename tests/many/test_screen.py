"""`om.screen` gives each candidate what `om.glm` and R give its model."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from support import assert_close, dataset, dataset_path, fixture

import oddsmith as om
from oddsmith.many.candidate_series import CandidateSeries

CASES = fixture("many_models")["screens"]


def in_order(table):
    return {name: table[name][np.argsort(table["position"])] for name in table}


def simulated(rows=1500, count=12, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=rows), rng.binomial(2, np.linspace(0.02, 0.5, count), (rows, count))
    data = {
        "x": np.where(rng.random(rows) < 0.03, np.nan, x),
        "h": rng.choice(["u", "v", "w"], rows),
        "n": rng.integers(1, 4, rows),
        "t": rng.uniform(0.5, 2, rows),
        "y": 1 * (rng.random(rows) < expit(x / 2 + z[:, -1] - 1)),
        "count": rng.poisson(np.exp(x / 3)),
    }
    return data, z.astype(float)


@pytest.mark.parametrize("name", CASES)
def test_against_r(name):
    case = CASES[name]
    arguments = case["formula"], dataset(case["data"]), case["candidates"]
    table = om.screen(*arguments, adjust="holm", **case["options"])
    assert (np.diff(table["p_value"]) >= 0).all()
    for column in ("estimate", "std_error", "df", "p_value", "adjusted_p"):
        assert_close(in_order(table)[column], case[column], 2e-4)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + h", {}),
        ("y ~ h", {"frequency": "n", "test": "wald"}),
        ("y ~ 0 + x", {"subset": "t > 0.8", "link": "probit"}),
        ("y ~ x", {"test": "score"}),
        ("y ~ x", {"method": "firth"}),
        ("y ~ x", {"cov": "HC3"}),
        ("y ~ x | h", {}),
        ("y ~ s(t)", {}),
        ("count ~ ns(x, df=3)", {"family": "poisson", "exposure": "t"}),
        ("count ~ x", {"family": "poisson", "hurdle": "~ t"}),
        ("I(1e9 * t) ~ x", {"family": "gaussian", "weights": "n"}),
        ("t ~ x", {"family": "gamma", "link": "log"}),
    ],
)
def test_each_candidate_has_its_own_fit(formula, settings):
    data, z = simulated(count=5)
    z[::7, 1], z[:, 2] = np.nan, 1e6 + z[:, 2] / 10
    table = in_order(om.screen(formula, data, z, **settings))
    settings = dict(settings)
    test = settings.pop("test", None)
    for k, column in enumerate(z.T):
        fit = om.glm(formula.replace("~", "~ z +"), data | {"z": column}, **settings)
        (name,) = (name for name in fit.names if name.endswith("z"))
        assert table["nobs"][k] == fit.nobs
        assert_close(table["estimate"][k], fit.coef[name], atol=1e-4 * fit.se[name])
        assert_close(table["std_error"][k], fit.se[name], 1e-4)
        assert_close(table["p_value"][k], fit.test(name, test)["p_value"][0], 2e-3)


@pytest.mark.parametrize(("response", "family"), [("y", "binomial"), ("count", "poisson")])
def test_the_polynomial_agrees_with_newtons_method(response, family, monkeypatch):
    """Some candidates are skewed, and some vary only in one level of a covariate."""
    (data, z), rng = simulated(count=60), np.random.default_rng(1)
    data["h"][:40] = "r"
    local = rng.normal(size=z.shape) * (data["h"] == "r")[:, None]
    z, shares, fit = np.hstack([z, rng.lognormal(size=z.shape), local]), [], CandidateSeries.fit

    def recorded(*arguments):
        shares.append(np.isfinite((result := fit(*arguments))[0]).mean())
        return result

    monkeypatch.setattr(CandidateSeries, "fit", recorded)
    found = in_order(om.screen(f"{response} ~ x + h", data, z, family))
    monkeypatch.setattr(CandidateSeries, "of", lambda *_: None)
    wanted = in_order(om.screen(f"{response} ~ x + h", data, z, family))
    assert 0.3 < np.mean(shares) < 1
    assert np.abs((found["estimate"] - wanted["estimate"]) / wanted["std_error"]).max() < 1e-4
    assert_close(found["std_error"], wanted["std_error"], 1e-4)
    assert_close(found["p_value"], wanted["p_value"], 1e-4)


def test_every_form_of_the_candidates_gives_the_same_table():
    data, z = simulated()
    names = [f"rs {k}" for k in range(z.shape[1])]
    frame, wanted = pd.DataFrame(z, columns=names), om.screen("y ~ x", data, z, names=names)
    wide = {"y": data["y"], "x": data["x"]} | frame.to_dict("series")
    for table in (
        om.screen("y ~ x", data, frame),
        om.screen("y ~ x", data, csr_array(z), names=names),
        om.screen("y ~ x", data, z.astype(np.int8), names=names),
        om.screen("y ~ x", wide, names),
        om.screen("y ~ .", wide, names),
        om.screen("y ~ x", wide),
    ):
        assert table["candidate"].tolist() == wanted["candidate"].tolist()
        assert_close(table["adjusted_p"], wanted["adjusted_p"], 1e-5)


def test_awkward_candidates_are_reported_and_stop_nothing():
    data, z = simulated(count=2)
    rare = 1.0 * (np.cumsum(data["y"]) <= 9) * data["y"]
    awkward = {
        "fine": z[:, 0],
        "constant": 0 * z[:, 0] + 2,
        "copy": 3 * data["x"] + 1,
        "only_cases": rare,
        "empty": np.nan * rare,
        "infinite": np.where(rare, np.inf, z[:, 1]),
        "two_levels": np.where(z[:, 1] > 0, "b", "a"),
    }
    table = om.screen("y ~ x", data | awkward, [*awkward, "x"])
    found = in_order(table)
    wanted = "converged aliased aliased separated failed failed converged aliased"
    assert found["status"].tolist() == wanted.split()
    assert found["estimate"][3] == np.inf and found["p_value"][3] < 0.01
    assert "two_levels[b]" in found["note"][6] and "infinite" in found["note"][5]
    assert any("for 3 tests" in note for note in table.notes)


def test_the_size_of_the_tests():
    data, z = simulated(rows=1000, count=2001)
    data["y"] = np.random.default_rng(2).permutation(data["y"])
    table = om.screen("y ~ x + h", data, z)
    assert 0.035 < np.mean(table["p_value"] < 0.05) < 0.065
    assert 0.935 < np.mean((table["conf_low"] < 0) & (table["conf_high"] > 0)) < 0.965


@pytest.mark.parametrize(
    ("candidates", "settings", "message"),
    [
        (["tt"], {}, "no column 'tt'"),
        ([], {}, "no candidates"),
        (np.ones((3, 2)), {}, "3 values"),
        (np.ones((1500, 2)), {"names": ["a"]}, "2 columns"),
        (["t"], {"adjust": "tukey"}, "adjustment"),
        (["t"], {"penalty": "lasso"}, "test"),
    ],
)
def test_a_mistake_in_the_call_is_an_error(candidates, settings, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.screen("y ~ x", simulated()[0], candidates, **settings)


def test_the_command(run):
    start = "screen", dataset_path("birthwt"), "low ~ age", "--format", "json"
    found = json.loads(run(*start, "--candidate", "*wt", "--candidate", "race").out)
    assert [row["candidate"] for row in found] == ["bwt", "lwt", "race"]
    assert_close([row["p_value"] for row in found[1:]], CASES["logistic"]["p_value"][:2], 1e-4)
    assert len(json.loads(run(*start).out)) == 8
