"""The commands of a tariff and a paper, on saved models and on new levels."""

import json

import numpy as np
import pytest
from support import assert_close
from tariff_data import POLICIES, rates

import oddsmith as om

FORMULA = "claimed ~ body + age"


@pytest.fixture
def files(tmp_path):
    POLICIES.to_csv(old := tmp_path / "old.csv", index=False)
    changed = POLICIES.assign(body=POLICIES.body.mask(POLICIES.index < 2, "van"))
    changed.to_csv(new := tmp_path / "new.csv", index=False)
    return old, new


def test_a_saved_model_gives_its_relativities_without_data(run, files, tmp_path):
    (fit := rates("body + age")).save(model := tmp_path / "model.json")
    alone = run("relativities", model).out
    assert (
        alone.strip() == str(fit.relativities()) == run("relativities", files[0], model).out.strip()
    )


@pytest.mark.parametrize("kind", ["lift", "calibration", "roc", "decision", "binned"])
def test_plots_take_a_policy_for_new_levels(run, files, tmp_path, kind):
    words = "plot", files[0], FORMULA, "--new", files[1], "--kind", kind, "-o", tmp_path / "p.svg"
    assert "--unseen average" in run(*words, status=1).err
    run(*words, "--unseen", "average")
    assert (tmp_path / "p.svg").stat().st_size


@pytest.mark.parametrize("table", ["performance", "calibration", "classification", "roc"])
def test_check_takes_it_too(run, files, table):
    output = run(
        "check", files[0], FORMULA, "--new", files[1], "--show", table, "--unseen", "average"
    )
    assert "2 rows, for body" in output.out + output.err


def test_an_expression_takes_a_name(run, files):
    formula, plain = "claimed ~ I(age >= 40)", "I(age >= 40)[True]"
    output = run(
        "estimate", files[0], formula, f"odds ratio=exp({plain})", plain, "--format", "json"
    )
    rows, coef = json.loads(output.out), om.glm(formula, POLICIES).coef[plain]
    assert [row["term"] for row in rows] == ["odds ratio", plain]
    assert_close([row["estimate"] for row in rows], [np.exp(coef), coef])
    assert "same name" in run("estimate", files[0], formula, "a=1", "a=2", status=1).err
