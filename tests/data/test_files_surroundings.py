"""Totals, blank records and look-alike levels, from the file to the prediction."""

import numpy as np
import pytest

import oddsmith as om

BODY = "g,y,z\na,1,1\nb,2,2\nc,3,3\nd,4,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return om.read(tmp_path / "data.csv", **options)

    return read


@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Total,10,7\n\nSource: ONS,,\n", 2),
        ("Total,11,8\n,,\nSource: ONS,,\nProvisional,,\n", 3),
        ("Total,10,7\nSource: ONS, 2020,\n", 2),
        (",10,7\nSource: ONS,,\n", 2),
        ("Total,10,7\nMean,2.5,1.75\n", 2),
        ("All,10,7\n", 1),
        ("All regions,10,1.75\n", 1),
        ("Total claims,10,7\nSource: ONS,,\n", 2),
    ],
)
def test_totals_are_refused(read, footer, count):
    with pytest.raises(om.DataError, match=f"row 5 .*looks like a total.*--skip-footer {count}"):
        read(BODY + footer)
    assert read(BODY + footer, skip_footer=count).to_polars()["y"].to_list() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "text",
    [
        'g,y\na,"1,000"\nb,500\nc,700\nAll,"2,200"\n',
        "g,y\nAll,9\na,2\nb,3\nc,4\n",
        "g,y\nm,5\nf,6\nAll,11\n",
    ],
)
def test_other_totals(read, text):
    with pytest.raises(om.DataError, match="looks like a total"):
        read(text)


@pytest.mark.parametrize(
    "rest",
    ["All Saints,5,2\n", "Total hip,9,6\ne,,\n", "e,10,7\n", "Mean,2,2\ne,1,1\n", "All,,\n"],
)
def test_observations_are_not_totals(read, rest):
    assert len(read(BODY + rest)) == 4 + rest.count("\n")


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ factor(g)", "y ~ I(g == 'NA')"])
def test_a_level_that_looks_missing_is_predicted(read, tmp_path, formula):
    fit = om.glm(formula, read("y,g\n1,NA\n2,EU\n3,NA\n4,EU\n", text=["g"]), "poisson")
    fit.save(tmp_path / "model.json")
    new = "g,i\nNA,1\nEU,2\n,3\nNULL,4\n"
    for model in (fit, om.load(tmp_path / "model.json")):
        np.testing.assert_allclose(model.predict(read(new)), [2, 3, np.nan, np.nan])
    assert np.isnan(fit.predict(read(new, missing=["NA"]))[0])


def test_full_width_levels(read):
    wide = "\uff21"
    text = f"y,g\n1,A\n3,A\n5,{wide}\n4,B\n"
    with pytest.raises(om.DataError, match=r"form of its characters from 'A'.*--case"):
        read(text).to_polars()
    merged = om.glm("y ~ g", read(text, case="merge"), "poisson")
    new = read(f"g\n{wide}\nA\n")
    np.testing.assert_allclose(merged.predict(new), [3, 3])
    for formula, expected in (("y ~ g", [5, 2]), ("y ~ I(g == 'A')", [4.5, 2])):
        kept = om.glm(formula, read(text, case="keep"), "poisson")
        np.testing.assert_allclose(kept.predict(new), expected)
