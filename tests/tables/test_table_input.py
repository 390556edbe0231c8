from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from table_cases import BERKELEY, R, array_of, cells_of, fit_of, rows_of

import oddsmith as om

TITANIC = R["tables"]["titanic"]
CELLS, ROWS = cells_of(TITANIC), rows_of(TITANIC)
HALVES = pd.concat([CELLS.assign(n=CELLS["n"] // 2), CELLS.assign(n=(CELLS["n"] + 1) // 2)])


class Labelled:
    """As much of an xarray as is used."""

    dims, coords, values = tuple(TITANIC["axes"]), TITANIC["axes"], array_of(TITANIC)

    def __getitem__(self, name):
        return SimpleNamespace(values=np.array(self.coords[name]))


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        ("n ~ .^2", CELLS, {}),
        ("~ .^2", CELLS, {}),
        ("n ~ .^2", CELLS[CELLS["n"] > 0], {}),
        ("n ~ .^2", HALVES.sample(frac=1, random_state=0), {}),
        (".^2", CELLS.drop(columns="n"), {"frequency": CELLS["n"]}),
        ("~ .^2", CELLS.rename(columns={"n": "on board"}), {"frequency": "on board"}),
        ("~ .^2", ROWS, {}),
        ("~ .^2", pl.from_pandas(ROWS), {}),
        ("n ~ .^2", pl.from_pandas(CELLS).lazy(), {}),
        ("~ .^2", ROWS.assign(Age=pd.Categorical(ROWS["Age"], ["Unborn", "Child", "Adult"])), {}),
        ("~ .^2", ROWS.value_counts(), {}),
        (
            "~ .^2",
            pd.crosstab(
                [ROWS[k].to_numpy() for k in ("Class", "Sex")],
                [ROWS[k].to_numpy() for k in ("Age", "Survived")],
                rownames=["Class", "Sex"],
                colnames=["Age", "Survived"],
            ),
            {},
        ),
        ("~ .^2", Labelled(), {}),
    ],
)
def test_every_form_gives_the_same_table(model, data, options):
    fit = om.loglinear(model, data, **options)
    assert (fit.nobs, fit.df_resid, len(fit.table())) == (2201, R["titanic"][0]["df"], 32)
    assert fit.deviance == pytest.approx(R["titanic"][0]["deviance"])
    assert om.compare(fit_of("titanic", "~ ."), fit)["df"][1] == 12


@pytest.mark.parametrize(
    "model",
    [
        "[AD][GD]",
        " [admit, dept] [gender dept]",
        "count ~ [admit:dept],[G D]",
        "[`admit`*DEPT][GD][G]",
        "~ admit:dept + gender:dept",
    ],
)
def test_ways_to_write_a_model(model):
    assert om.loglinear(model, BERKELEY).formula == "[admit dept][dept gender]"


def test_selection_takes_a_generating_class():
    assert om.select("[AGD]", BERKELEY, criterion="bic").formula == "[admit dept][gender dept]"


def test_names_come_before_initials():
    axes = ["A", "B", "AB", "age group", "x]~"]
    counts = np.arange(1, 33).reshape([2] * 5)
    fit = om.loglinear("[AB][A B][age group, `x]~`]", counts, axes=axes)
    assert fit.formula == "[A B][`age group` `x]~`][AB]"
    assert om.loglinear(fit.formula, counts, axes=axes).formula == fit.formula
    assert om.loglinear("[ab][c]", counts[0, 0], axes="abc").formula == "[ab][c]"


def test_other_variables_are_summed_over():
    wanted = array_of(TITANIC).sum(axis=(1, 2))
    for fit in fit_of("titanic", "~ Class + Survived"), om.loglinear("~ Class + Survived", CELLS):
        assert np.array_equal(fit.observed, wanted)


def test_missing_values():
    cells = CELLS.astype({"n": float})
    cells.loc[(cells["Class"] == "Crew") & (cells["Age"] == "Child"), "n"] = np.nan
    named = om.loglinear("n ~ .", CELLS, structural={"Class": "Crew", "Age": "Child"})
    fit = om.loglinear("n ~ .", cells)
    assert (fit.df_resid, fit.deviance) == (21, pytest.approx(named.deviance))
    rows = ROWS.reset_index(drop=True)
    rows.loc[:4, "Sex"] = None
    assert "5 more dropped for missing values (Sex: 5)" in str(om.loglinear("~ .", rows))


def test_ordered_levels():
    order = {"dose": ["none", "low", "high"]}
    data = {
        "dose": np.repeat(order["dose"], 3),
        "grade": [10, 2, 1] * 3,
        "n": [1, 5, 9, 4, 4, 6, 8, 3, 2],
    }
    plain, pair = om.loglinear("n ~ dose + grade", data), ("dose", "grade")
    with pytest.raises(om.DataError, match="no stated order"):
        plain.linear_by_linear(*pair)
    declared = data | {"dose": pd.Categorical(data["dose"], order["dose"], ordered=True)}
    fits = [
        plain.linear_by_linear(
            *pair, {"dose": {"none": 1, "low": 2, "high": 3}, "grade": [1, 2, 10]}
        ),
        om.loglinear("n ~ dose * grade", data, levels=order).linear_by_linear(*pair),
        om.loglinear("n ~ dose + grade", declared).linear_by_linear(*pair),
        om.loglinear(
            "n ~ factor(dose, levels=c('none', 'low', 'high')) + grade", data
        ).linear_by_linear(*pair),
    ]
    numbers = data | {"u": np.repeat([1, 2, 3], 3)}
    wanted = om.glm("n ~ dose + factor(grade) + u:grade", numbers, "poisson").coef["u:grade"]
    assert [fit.coef["dose by grade"] for fit in fits] == pytest.approx([wanted] * 4)
    assert om.compare(plain, fits[1])["df"][1] == 1


def test_an_empty_level_is_dropped_but_keeps_its_place_on_the_scale():
    counts = np.array([[9, 4, 2], [0, 0, 0], [5, 5, 6], [1, 4, 8]])
    fit = om.loglinear("[A][B]", counts).linear_by_linear("A", "B")
    wanted = om.loglinear("[A][B]", counts[[0, 2, 3]]).linear_by_linear("A", "B", {"A": [1, 3, 4]})
    assert (fit.deviance, fit.df_resid) == (pytest.approx(wanted.deviance), 3)
    assert "no observations are left out: 2" in str(fit)


PAIRS = {"a": list("xxyy"), "b": list("uvuv")}
WIDE = {f"v{k}": [0, 1] for k in range(70)}


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        ("n ~ a + b", PAIRS | {"n": [1, -2, 3, 4]}, {}, "'n' is -2 in row 2"),
        ("n ~ a + b", PAIRS | {"n": [1, 2, 3.5, 4]}, {}, "'n' is 3.5 in row 3"),
        ("n ~ a + b", PAIRS | {"n": [1, 2, np.inf, 4]}, {}, "whole number"),
        ("n ~ a + b", PAIRS | {"n": list("1234")}, {}, "holds categories"),
        ("n ~ a + b", PAIRS | {"n": [0] * 4}, {}, "table is empty"),
        ("n ~ a + b", PAIRS | {"n": [1, 2, 0, 0]}, {}, "Every observation has a = x"),
        ("n ~ a", PAIRS | {"n": [1, None, 3, 4]}, {}, "missing in row 2"),
        ("n ~ a", PAIRS | {"n": [1] * 4}, {"frequency": "n"}, "leave out frequency="),
        ("[a][b]", PAIRS | {"cases": [1, 2, 3, 4]}, {}, "'cases' may hold counts"),
        ("~ a + offset(b)", PAIRS, {}, "no offset"),
        ("~ 1", PAIRS, {}, "names no variable"),
        ("~ a", {"a": []}, {}, "no rows"),
        ("[a][b", PAIRS, {}, "Cannot read"),
        ("[a][]", PAIRS, {}, "Cannot read"),
        ("[a][bee]", PAIRS, {}, "no column 'bee'"),
        ("[AZ]", PAIRS, {}, "Z begins no"),
        ("[CS]", CELLS, {}, "S could be Sex, Survived"),
        ("[a][b]", PAIRS, {"levels": {"a": ["x"]}}, "each level of 'a' once"),
        ("[a][b]", PAIRS, {"structural": {"a": "z"}}, "no level 'z'"),
        ("[a][b]", PAIRS, {"structural": "a"}, "true or false"),
        (PAIRS, "[a][b]", {}, "model first"),
        ("[A][B]", [[1, 2], [3, -4]], {}, "-4 in the cell A = 2, B = 2"),
        ("[A][B]", [[1, 2], [3]], {}, "same length"),
        ("[A]", [[1, 2], [3, np.nan]], {}, "missing counts"),
        ("[A][B]", [[1, 2], [3, 4]], {"axes": ["A", "A"]}, "2 different names"),
        ("[A][B]", [[1, 2], [3, 4]], {"axes": {"A": [1, 2], "B": [1]}}, "2 different levels"),
        (
            "~ .",
            pd.crosstab(
                pd.Series(PAIRS["a"], name="a"), pd.Series(PAIRS["b"], name="b"), margins=True
            ),
            {},
            "has totals",
        ),
        ("~ .", WIDE, {}, "about 1e21 cells"),
        ("~ .", dict.fromkeys("abc", range(1000)), {}, "1,000,000,000 cells"),
        ("~ .", {"a": range(3000), "b": [0, 1] * 1500}, {}, "3,000 levels"),
        ("~ .^2", dict(list(WIDE.items())[:21]), {}, "limit is 200,000,000"),
    ],
)
def test_bad_input(model, data, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.loglinear(model, data, **options)


def test_bad_requests():
    fit = om.loglinear("[AG][D]", BERKELEY)
    for request, message in [
        (lambda: fit.odds_ratios("admit", "gendre"), "Did you mean 'gender'"),
        (lambda: fit.odds_ratios("admit", "admit"), "two different"),
        (lambda: fit.logit("admit"), "event="),
        (lambda: fit.logit("dept", "A"), "has 6"),
        (lambda: fit.linear_by_linear("admit", "dept", {"dept": {"A": 1}}), "one score for each"),
        (lambda: om.compare(fit, om.loglinear("[AG]", BERKELEY)), "different tables"),
        (lambda: om.compare(fit.poisson, fit), "only with others of its table"),
        (lambda: om.loglinear("~ .", np.ones([2] * 5)).compare_all(), "om.select"),
        (lambda: om.loglinear("~ .", np.ones((80, 80))).plot(), "limit is 5,000"),
    ]:
        with pytest.raises(om.OddsmithError, match=message):
            request()


def test_a_model_too_large_for_a_design_matrix_is_fitted_but_gives_no_parameters():
    counts = np.random.default_rng(0).integers(1, 9, (40, 40, 40, 2))
    fit = om.loglinear("[ABC][D]", counts)
    expected = counts.sum(axis=3, keepdims=True) * counts.sum(axis=(0, 1, 2)) / counts.sum()
    np.testing.assert_allclose(fit.fitted, expected)
    with pytest.raises(om.OddsmithError, match="64,001 columns"):
        fit.parameters()
