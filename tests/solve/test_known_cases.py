"""Inputs on which other GLM software goes wrong, with answers from 80-digit Newton steps,
linear programming or the KKT conditions."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text())
STATUS = {"fit": "converged", "separation": "separated", "boundary": "boundary"}


def fit(case, **options):
    options |= {name: case[name] for name in ("family", "link", "weights", "offset")}
    return om.glm(case["formula"], FOLDER / case["data"], **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    expect = case["expect"]
    if expect["kind"] == "error":
        with pytest.raises(om.OddsmithError) as error:
            fit(case)
        assert all(word in str(error.value) for word in expect["mentions"])
        return
    result = fit(case)
    assert result.status == STATUS[expect["kind"]]
    for name in expect.keys() & {"coef", "se", "df_resid", "aic", "theta"}:
        assert_allclose(getattr(result, name), np.array(expect[name], float), rtol=1e-7)
    for name in expect.keys() & {"deviance", "null_deviance"}:
        assert_allclose(getattr(result, name), expect[name], rtol=1e-7, atol=1e-20)
    if expect["kind"] == "separation":
        signs = [expect["infinite"].get(name, 0) for name in expect["names"]]
        assert np.where(np.isfinite(result.coef), 0, np.sign(result.coef)).tolist() == signs
        assert_allclose(fit(case, method="firth").coef, expect["firth_coef"], rtol=1e-7)
