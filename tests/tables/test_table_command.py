import json

import pytest
from table_cases import BERKELEY

import oddsmith as om

MODEL, STRATA = "[AG][AD][GD]", "admit ~ gender | dept"


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ([], lambda fit: fit),
        (["--show", "cells"], lambda fit: fit.table()),
        (["--show", "parameters", "--level", 0.9], lambda fit: fit.parameters(0.9)),
        (["--show", "anova"], lambda fit: fit.anova()),
        (["--show", "models"], lambda fit: fit.compare_all()),
        (
            ["--show", "selection", "--criterion", "bic"],
            lambda fit: om.select(fit, criterion="bic").path,
        ),
        (
            ["--pair", "admit", "dept", "--kind", "reference"],
            lambda fit: fit.odds_ratios("admit", "dept", "reference"),
        ),
        (
            ["--response", "admit", "--event", "admitted"],
            lambda fit: fit.logit("admit", "admitted"),
        ),
    ],
)
def test_each_part_is_the_librarys(run, options, wanted):
    result = wanted(om.loglinear(MODEL, BERKELEY))
    for form in ("text", "json", "csv"):
        printed = run("table", BERKELEY, MODEL, *options, "--format", form).out
        assert printed.strip() == getattr(result, f"to_{form}")().strip()


def test_stratified(run):
    options = ["--event", "admitted", "--levels", "gender=male,female", "--format", "json"]
    found = json.loads(run("table", BERKELEY, STRATA, *options).out)
    assert found["odds_ratio"] == pytest.approx(1 / 0.9046968)
    assert len(json.loads(run("table", BERKELEY, STRATA, *options, "--show", "tests").out)) == 5


def test_scores_zeros_and_plot(run, tmp_path):
    options = [
        "--linear",
        "admit",
        "dept",
        "--levels",
        "dept=F,E,D,C,B,A",
        "--scores",
        "dept=0,1,2,3,5,8",
    ]
    options += [
        "--structural",
        "Dept == 'B' & gender == 'female'",
        "--plot",
        tmp_path / "mosaic.svg",
    ]
    output = run("table", BERKELEY, MODEL, *options, "--format", "csv")
    assert "admitted,female,B,,,," in output.out
    assert "25 observations" in output.err
    assert "admit by dept" in (tmp_path / "mosaic.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([MODEL, "--show", "logit"], "needs --response"),
        ([MODEL, "--criterion", "bic"], "goes with --show selection"),
        ([MODEL, "--show", "strata"], "has no strata"),
        ([MODEL, "--linear", "admit", "dept", "--scores", "dept=a"], "takes numbers"),
        ([MODEL, "--levels", "dept"], "needs values"),
        ([STRATA, "--plot", "mosaic.png"], "not for a stratified"),
        ([STRATA], "--event"),
    ],
)
def test_mistakes(run, arguments, message):
    assert message in run("table", BERKELEY, *arguments, status=1).err
