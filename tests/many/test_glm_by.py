"""`om.glm_by` gives each group what `om.glm` and R give its rows."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, dataset_path, fixture

import oddsmith as om

CASES = fixture("many_models")["groups"]


def simulated(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    g, x = rng.choice(6, rows, p=np.arange(3, 9) / 33), rng.normal(size=rows)
    return pl.DataFrame(
        {
            "g": g,
            "h": rng.choice(["u", "v", "w"], rows),
            "x": np.where(rng.random(rows) < 0.05, np.nan, x),
            "far": x + 1e4 * g,
            "n": rng.integers(1, 4, rows),
            "t": rng.uniform(0.5, 2, rows),
            "y": np.where(rng.random(rows) < 0.4 + 0.1 * np.tanh(x), "yes", "no"),
            "count": rng.poisson(rng.gamma(3, np.exp(x / 3))),
        }
    )


@pytest.mark.parametrize("name", CASES)
def test_against_r(name):
    case = CASES[name]
    rows = dataset(case["data"])
    fits = om.glm_by(case["formula"], rows, by=case["by"], **case["options"])
    table = fits.table()
    assert_close(fits.groups()["deviance"], case["deviance"])
    assert_close(table["estimate"], case["estimate"], atol=1e-7)
    assert_close(table["std_error"], case["std_error"], 1e-4)
    for column in ("p_value", "adjusted_p"):
        assert_close(table[column], case[column], 2e-3)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x * h", {}),
        ("y ~ far", {"subset": "t > 0.7"}),
        ("y ~ 0 + h", {"frequency": "n"}),
        ("y ~ x", {"weights": "t"}),
        ("y ~ x", {"method": "firth"}),
        ("y ~ x", {"family": "poisson"}),
        ("y ~ ns(x, df=2)", {"cluster": "n"}),
        ("y ~ scale(x)", {}),
        ("count ~ x", {"family": "poisson", "exposure": "t"}),
        ("count ~ h", {"family": "quasipoisson", "frequency": "n"}),
        ("count ~ x", {"family": "negative_binomial"}),
        ("count ~ x", {"family": "poisson", "hurdle": "~ t"}),
        ("t ~ far", {"family": "gaussian", "weights": "n"}),
        ("t ~ x", {"family": "gamma"}),
        ("t ~ s(x) + (1 | h)", {"family": "gaussian"}),
        ("h ~ x", {"family": "multinomial"}),
    ],
)
def test_each_group_has_the_fit_of_its_rows(formula, settings, storage):
    rows = simulated()
    fits = om.glm_by(formula, rows, by="g", **settings)
    table, groups = fits.table(), fits.groups()
    assert list(fits) == list(range(6))
    for g in (0, 5):
        fit, own = om.glm(formula, rows.filter(g=g), **settings), table["g"] == g
        wanted = fit.table()
        assert table["term"][own].tolist() == wanted["term"].tolist()
        for column in ("estimate", "std_error", "conf_low"):
            assert_close(table[column][own], wanted[column], 1e-4, 1e-5)
        assert groups["nobs"][g] == fit.nobs
        assert_close(groups["deviance"][g], fit.deviance)
        assert_close(fits[g].coef, fit.coef)


def test_separated_and_failed_groups_stop_nothing():
    rows = pl.DataFrame(
        {
            "g": [*"aaaaaa", *"bbbb", *"ccc", *"dd", *"eeee", None],
            "x": [1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 1, 2, 3, None, None, 7, 7, 7, 7, 1],
            "y": ["yes" if c == "1" else "no" for c in "01001100110000101011"],
        }
    )
    fits = om.glm_by("y ~ x", rows, by="g")
    groups, table = fits.groups(), fits.table()
    assert groups["status"].tolist() == [
        "converged",
        "separated",
        "separated",
        "failed",
        "converged",
    ]
    assert groups["note"][4] == "Aliased: x."
    assert table["estimate"][2:4].tolist() == [-np.inf, np.inf]
    assert fits["c"].predict({"x": [2]})[0] == 0  # a group of only "no" still models "yes"
    assert_close(table["adjusted_p"][1], table["p_value"][1])
    assert "failed in 1 group: d" in str(fits) and "1 row left out" in str(fits)
    with pytest.raises(om.DataError, match="No rows"):
        fits["d"]


def test_a_bad_value_fails_only_its_group_and_names_its_row():
    rows = simulated().to_dict(as_series=False)
    rows["count"][17] = -1
    groups = om.glm_by("count ~ t", rows, "poisson", by="g").groups()
    assert np.flatnonzero(groups["status"] == "failed").tolist() == [rows["g"][17]]
    assert "row 18" in groups["note"][rows["g"][17]]


def test_a_changed_reference_level_is_reported():
    rows = simulated().filter((pl.col("g") != 2) | (pl.col("h") != "u"))
    fits = om.glm_by("y ~ h", rows, by="g")
    assert fits.groups()["note"][2] == "No row has h = u; its first level here is v."
    assert any("another reference level, in 1 group: 2" in note for note in fits.table().notes)
    assert "h = u" in om.glm_by("h ~ x", rows, "multinomial", by="g").groups()["note"][2]


def test_counts_of_0_and_1_in_one_group_keep_the_models_covariance():
    rows = {"y": [0, 1, 1, 0, 3, 5], "g": list("aaaabb")}
    fits = om.glm_by("y ~ 1", rows, "poisson", by="g")
    assert_close([fits["a"].se[0], fits.table()["std_error"][0]], 2**-0.5, 1e-4)


def test_several_columns_arrays_a_dot_and_later_changes():
    rows = simulated().select("g", "h", "x", "y", "n").to_pandas()
    weights = rows.pop("n")
    fits = om.glm_by("y ~ .", rows, by=["g", "h"], frequency=weights)
    own = (rows.g == 3) & (rows.h == "v")
    wanted = om.glm("y ~ x", rows[own], frequency=weights[own])
    rows.loc[:, "x"] = 0.0
    assert len(fits) == 18 and list(fits)[1] == (0, "v")
    assert_close(fits[3, "v"].coef, wanted.coef)
    assert_close(fits.table(exponentiate=True)["estimate"][20:22], np.exp(wanted.coef))


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("y ~ xx", {"by": "g"}, "no column 'xx'"),
        ("y ~ x", {"by": "gg"}, "no column 'gg'"),
        ("y ~ x", {"by": np.arange(900)}, "name of a column"),
        ("y ~ x", {"by": "g", "wieghts": "n"}, "Unknown keyword"),
        ("y ~ x", {"by": "g", "survey": om.Survey(weights="t")}, "subset="),
    ],
)
def test_a_mistake_in_the_call_is_an_error(formula, settings, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.glm_by(formula, simulated(), **settings)


def test_dates_as_groups_and_a_model_without_standard_errors():
    rows = simulated().with_columns(day=pl.date(2024, 3, pl.col("g") + 1))
    settings = {"penalty": "ridge", "strength": 0.1}
    fits = om.glm_by("y ~ x", rows, by="day", **settings)
    wanted = om.glm("y ~ x", rows.filter(g=1), **settings).coef
    assert list(fits)[1] == "2024-03-02"
    assert_close(fits[date(2024, 3, 2)].coef, wanted)
    assert_close(fits.table()["estimate"][2:4], wanted)


def test_the_command(run):
    start = "glm-by", dataset_path("birthwt"), "low ~ lwt + smoke", "--by", "RACE"
    found = json.loads(run(*start, "--format", "json").out)
    assert_close([row["estimate"] for row in found], CASES["logistic"]["estimate"])
    assert "white    96" in run(*start, "--groups").out
