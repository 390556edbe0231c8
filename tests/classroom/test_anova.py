import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import assert_close, dataset, dataset_path, fixture, numbers

import oddsmith as om

CASES = fixture("anova")
LOOMS = om.glm("breaks ~ wool * tension", dataset("warpbreaks"), "gaussian")


def fitted(case, formula=None):
    data = dataset(case["data"])
    data = data[[row - 1 for row in case["rows"]]] if case["rows"] else data
    return om.glm(formula or case["formula"], data, "gaussian", weights=case["weights"])


@pytest.mark.parametrize("name", CASES)
def test_tables_agree_with_lm(name, storage, tmp_path):
    case, fit = CASES[name], fitted(CASES[name])
    fit.save(tmp_path / "model.json")
    for model in (fit, om.load(tmp_path / "model.json")):
        for kind in (kind for kind in (1, 2, 3) if f"type{kind}" in case):
            found, wanted = model.anova(kind).formatted(), case[f"type{kind}"]
            assert found["term"].tolist() == wanted["term"]
            for column in ("df", "sum_sq", "statistic", "p_value"):
                assert_close(found[column], wanted[column], what=f"{column} of type {kind}")
        assert_close(model.anova(1).formatted()["mean_sq"], case["mean_sq"])


@pytest.mark.parametrize("name", [name for name in CASES if "dropped" in CASES[name]])
def test_type_3_with_an_empty_cell_is_the_fall_in_rank(name):
    found, wanted = fitted(CASES[name]).anova(3), CASES[name]["dropped"]
    assert_close(found["df"], wanted["Df"])
    assert_close(found["sum_sq"], wanted["Sum of Sq"], atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_r_squared_and_the_overall_f_agree_with_lm(name):
    case, fit = CASES[name], fitted(CASES[name])
    results = json.loads(fit.to_json())
    for key in ("r_squared", "adj_r_squared"):
        assert_close(getattr(fit, key), case[key])
    for key in ("r_squared", "adj_r_squared", "sigma"):
        assert_close(numbers(results[key]), case[key])
    if fit.df_resid:
        for test in (results["f_test"], fit.test().to_dicts()[0]):
            assert_close([test["statistic"], test["df"], test["df_resid"]], case["f"])


@pytest.mark.parametrize("name", [name for name in CASES if "chain" in CASES[name]])
def test_compare_agrees_with_lm(name):
    case, wanted = CASES[name], CASES[name]["chain"]
    found = om.compare(*(fitted(case, formula) for formula in wanted["formulas"]), fitted(case))
    assert_close(found["deviance"], wanted["rss"])
    for column in ("sum_sq", "statistic", "p_value"):
        assert_close(found[column], wanted[column])


def test_programs_still_get_one_row_for_each_term():
    table = pickle.loads(pickle.dumps(LOOMS.anova()))
    assert table["term"].tolist() == ["wool", "tension", "wool:tension"]
    assert table.columns[:5] == ["term", "statistic", "df", "df_resid", "p_value"]
    assert len(table.to_csv().splitlines()) == 4
    assert table["sum_sq_resid"].tolist() == [LOOMS.deviance] * 3
    for shown in (str(table), table.to_markdown(), table.to_latex(), table._repr_html_()):
        assert "Residuals" in shown and "5745" in shown


def test_frequencies_are_repeated_rows():
    data = dataset("warpbreaks")
    counts = np.arange(len(data)) % 3
    fit = om.glm(LOOMS.formula, data, "gaussian", frequency=counts)
    repeated = om.glm(LOOMS.formula, data[np.repeat(np.arange(54), counts)], "gaussian")
    for column in ("df", "sum_sq", "p_value"):
        assert_close(fit.anova().formatted()[column], repeated.anova().formatted()[column])
    assert fit.adj_r_squared == pytest.approx(repeated.adj_r_squared)


def test_an_exact_fit_has_its_sums_of_squares():
    fit = om.glm("y ~ g", {"y": [1, 1, 3, 3], "g": list("aabb")}, "gaussian")
    assert_close(fit.anova().formatted()["sum_sq"], [4, 0], atol=1e-12)
    assert fit.r_squared == pytest.approx(1)


@pytest.mark.parametrize("value", [0.0, 0.1, 7.0])
def test_a_constant_response_has_no_r_squared(value):
    fit = om.glm("y ~ x", {"y": [value] * 7, "x": np.arange(7) / 3}, "gaussian")
    assert np.isnan(fit.r_squared) and "R-squared" not in str(fit)


def test_only_a_linear_model_with_its_own_variance_has_sums_of_squares():
    logged = om.glm(LOOMS.formula, dataset("warpbreaks"), "gaussian", "log")
    robust = LOOMS.with_cov("HC3")
    assert logged.r_squared is None and "R-squared" not in str(logged)
    assert "sum_sq" not in logged.anova().columns + robust.anova().columns
    assert "R-squared" in str(robust) and json.loads(robust.to_json())["f_test"] is None
    assert "5.828 on 5 and 48 df" in str(LOOMS)


def test_the_command_prints_the_table():
    arguments = ["anova", dataset_path("warpbreaks"), LOOMS.formula, "--family", "gaussian"]
    printed = subprocess.check_output([sys.executable, "-m", "oddsmith", *arguments], text=True)
    assert printed.strip() == str(LOOMS.anova())
