"""Which way round a table is read, and the guards that hold for tables of any size."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om

TABLES = [np.array([[10, 5], [4, 12]]), np.array([[8, 6], [3, 9]]), np.array([[2, 1], [1, 2]])]
# The odds of being ill are 4 times as high with exposure.
CELLS = pd.DataFrame({"ill": ["no", "yes"] * 2, "exposed": list("aabb"), "n": [20, 10, 10, 20]})


@pytest.mark.parametrize("tables", [TABLES[:2], tuple(TABLES)])
def test_a_list_has_a_table_for_each_stratum(tables):
    above = sum(t[0, 0] * t[1, 1] / t.sum() for t in tables)
    below = sum(t[0, 1] * t[1, 0] / t.sum() for t in tables)
    assert om.stratified(tables).odds_ratio == pytest.approx(above / below)
    named = om.stratified("ill ~ exposed | site", tables, axes=["site", "ill", "exposed"])
    assert named.odds_ratio == pytest.approx(above / below)


@pytest.mark.parametrize(
    "counts", [np.array(TABLES), [t.tolist() for t in TABLES[:2]], list(map(pd.DataFrame, TABLES))]
)
def test_strata_that_may_come_first_are_refused(counts):
    with pytest.raises(om.DataError, match="strata may be first or last"):
        om.stratified(counts)


@pytest.mark.parametrize(
    ("formula", "levels", "wanted"),
    [
        ("ill ~ exposed", None, 4),
        ("ill ~ relevel(exposed, 'b')", None, 1 / 4),
        ("ill ~ C(exposed, ref='b')", None, 1 / 4),
        ("relevel(ill, 'yes') ~ exposed", None, 1 / 4),
        ("factor(ill, levels=c('yes', 'no')) ~ exposed", None, 1 / 4),
        ("ill ~ exposed", {"ill": ["yes", "no"]}, 1 / 4),
    ],
)
def test_a_stated_reference_is_followed(formula, levels, wanted):
    assert om.stratified(formula, CELLS, levels=levels).odds_ratio == pytest.approx(wanted)


def test_a_reference_in_a_loglinear_model():
    fit = om.loglinear("n ~ relevel(ill, 'yes') * exposed", CELLS)
    assert fit.observed.tolist() == [[10, 20], [20, 10]]
    assert fit.logit("ill").fit.coef["exposed[b]"] == pytest.approx(-np.log(4))


def test_yes_before_no_needs_the_event():
    axes = {"ill": ["yes", "no"], "exposed": ["a", "b"]}
    declared = CELLS.assign(ill=pd.Categorical(CELLS.ill, ["yes", "no"]))
    for data, named in ((declared, None), ([[10, 20], [20, 10]], axes)):
        with pytest.raises(om.DataError, match='event="yes"'):
            om.stratified("ill ~ exposed", data, axes=named)
        found = om.stratified("ill ~ exposed", data, axes=named, event="yes")
        assert found.odds_ratio == pytest.approx(4)


def test_a_sorted_categorical_gives_no_scores():
    cells = pd.DataFrame({"dose": ["high", "low", "mid"] * 2, "ill": [0] * 3 + [1] * 3})
    cells = cells.assign(n=[3, 9, 6, 8, 2, 5]).astype({"dose": "category"})
    with pytest.raises(om.OddsmithError, match="order"):
        om.loglinear("n ~ dose + ill", cells).linear_by_linear("dose", "ill")


def long_table(n_sites):
    sites = [f"site {k}" for k in range(n_sites)]
    cells = pd.MultiIndex.from_product([["no", "yes"], ["f", "m"], sites])
    table = cells.to_frame(index=False, name=["ill", "sex", "site"])
    return table.assign(people=np.random.default_rng(0).integers(60, size=len(table)))


@pytest.mark.parametrize("n_sites", [60, 70_000])
def test_counts_and_totals_are_noticed_at_any_size(n_sites):
    table = long_table(n_sites)
    with pytest.raises(om.DataError, match="'people' may hold counts"):
        om.loglinear("~ ill + sex", table[table.people > 0])
    totals = table.groupby(["ill", "sex"], as_index=False).people.sum().assign(site="Total")
    with pytest.raises(om.DataError, match="site = Total"):
        om.loglinear("people ~ ill + sex", pd.concat([table, totals]))
