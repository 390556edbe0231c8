"""Design matrices against R's model.matrix; see reference/designs.R and designs.txt."""

import re

import numpy as np
import pandas as pd
import pytest
from support import assert_close, fixture

import oddsmith as om
from oddsmith.data import as_source
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.encoded.sparse import as_array
from oddsmith.design.new_data import read_new_rows
from oddsmith.design.prepare import prepare
from oddsmith.execution.threads import computing
from oddsmith.families import Gaussian

R = fixture("designs")
RANKS = pd.CategoricalDtype(["low", "mid", "high", "top", "max"], ordered=True)
FITTED, NEW = (as_source(pd.DataFrame(R[rows]).astype({"o": RANKS})) for rows in ("fitted", "new"))


def assert_same_columns(design, to_stored, sums):
    matrix = design.times(np.ascontiguousarray(as_array(to_stored)))
    rows = np.arange(1, len(matrix) + 1)
    sizes = np.abs(matrix).sum(axis=0) + 1e-9
    found = np.array([np.sin(rows), np.cos(3 * rows) + 1]) @ matrix
    assert_close(found / sizes, np.array(sums) / sizes, rtol=0, atol=1e-9)


def bare(name):
    return re.sub(r"[\s\[\]()`'\"]|(?<=\d)L", "", name)


def inside_breaks(formula):
    """R drops the rows outside the breaks of `cut`, which here takes a subset."""
    calls = ["cut(x, c(3, 5, 7))", "cut(k, c(0, 2, 4), labels = FALSE)", "cut(k, c(0, 2, 4))"]
    calls.append("cut(z, breaks = quantile(z, probs = (0:3) / 3))")
    return next(({"subset": f"!is.na({call})"} for call in calls if call in formula), {})


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
@computing()
def test_design_agrees_with_r(case, storage):
    subset = inside_breaks(case["formula"])
    training = prepare(f"y ~ {case['formula']}", FITTED, Gaussian(), None, subset)
    schema, encoded = training.spec.schema, training.encoded
    assert len(schema.names) == len(set(schema.names)) == len(case["names"])
    # R numbers the columns of sum and Helmert contrasts, where these name their levels.
    if not re.search(r"C\(", case["formula"]) and not case["is_respelled"]:
        ours = (
            bare(name).replace("True", "TRUE").replace("False", "FALSE") for name in schema.names
        )
        assert list(ours) == list(map(bare, case["names"]))
    design = encoded.blocks.merged().design
    design = design.take(encoded.by_row(np.arange(len(design))))
    assert len(design) == case["rows"]
    assert_same_columns(design, encoded.to_stored @ encoded.shift(+1), case["sums"])

    if case["new"]:
        rows = read_new_rows(training.spec, NEW, {}, "nan" if "cut" in case["formula"] else "error")
        layout = Layout(schema, n_rows := len(NEW if rows.used_rows is None else rows.used_rows))
        design = layout.encode(rows.variables, slice(0, n_rows))
        assert_same_columns(design, layout.to_stored(), case["new"])


def test_every_design_can_be_saved(tmp_path):
    for case in R["cases"]:
        if "(" in case["formula"] and not inside_breaks(case["formula"]):
            fit = om.glm(f"y ~ {case['formula']}", FITTED, "gaussian")
            fit.save(tmp_path / "model.json")
            found = om.load(tmp_path / "model.json").predict(FITTED)
            assert_close(found, fit.predict(), atol=1e-8, what=case["formula"])
