"""`subset=` gives what the selected rows alone give, for every kind of model."""

import numpy as np
import polars as pl
import pytest
from kind_examples import EXAMPLES, data
from support import assert_close

import oddsmith as om
from oddsmith.execution import MemoryBudget

CONDITION = "x > 0 & h == 'u'"
IS_CHOSEN = (data()["x"] > 0) & (data()["h"] == "u")


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_kind_takes_a_subset(name):
    example, rows = EXAMPLES[name], data()
    if "survey" in example.options:
        pytest.skip("a domain keeps the design of all the rows")
    fit, wanted = example.fit(subset="x > -0.5"), example.fit(rows.filter(rows["x"] > -0.5))
    assert_close(fit.coef, wanted.coef, 1e-8, 1e-12)
    assert fit.nobs == wanted.nobs


@pytest.mark.parametrize("way", ["condition", "array", "streamed"])
def test_rows_outside_may_hold_anything_and_place_no_knots(way, tmp_path):
    formula = "binary ~ ns(x, 3) + log(x) + g"
    rows = data().with_columns(
        f=pl.when(IS_CHOSEN).then("f").otherwise(-0.5),
        g=pl.when(IS_CHOSEN).then("g").otherwise(pl.lit("0 other")),
    )
    wanted, options = om.glm(formula, rows.filter(IS_CHOSEN), frequency="f"), {"subset": CONDITION}
    if way == "array":
        options["subset"] = IS_CHOSEN.to_numpy()
    if way == "streamed":
        rows.sort("h").write_parquet(rows := tmp_path / "rows.parquet", row_group_size=40)
        options["memory"] = MemoryBudget(3e5, is_binding=False, always_streams=True)
    fit = om.glm(formula, rows, frequency="f", **options)
    assert fit.names == wanted.names
    assert_close([fit.coef, fit.se], [wanted.coef, wanted.se])
    assert f"{(~IS_CHOSEN).sum()} outside the subset" in str(fit)
    assert np.isnan(fit.predict()).sum() == (~IS_CHOSEN).sum()
    assert_close(fit.effects("g")["estimate"], wanted.effects("g")["estimate"])


def test_a_missing_condition_is_reported_as_missing():
    rows = data().with_columns(age=pl.when(pl.col("site") > 0).then("site"))
    fit = om.glm("binary ~ x", rows, subset="age >= 5")
    assert f"(age: {rows['age'].null_count()})" in " ".join(str(fit).split())
    assert fit.nobs == (rows["site"] >= 5).sum()


@pytest.mark.parametrize(
    ("subset", "message"),
    [("x > 99", "240 are outside the subset"), ("site", "takes a condition"), ("g", "'g'")],
)
def test_a_bad_subset_is_refused(subset, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.glm("binary ~ x", data(), subset=subset)


def test_the_command_line(run, tmp_path):
    data().write_csv(path := tmp_path / "rows.csv")
    assert "outside the subset" in run("fit", path, "binary ~ x", "--subset", CONDITION).out
    assert (
        f"{IS_CHOSEN.sum()} rows where" in run("table", path, "~ g + f", "--subset", CONDITION).out
    )


def test_a_mistyped_comparison_is_not_taken_for_a_name():
    with pytest.raises(om.FormulaError, match="such as '=='"):
        om.glm("y ~ 1", {"y": [0, 1, 1], "sex": [1, 1, 2]}, subset="sex=1")
