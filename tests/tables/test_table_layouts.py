"""Tables laid out in ways that could be misread."""

import numpy as np
import pandas as pd
import pytest
from table_cases import R, cells_of, rows_of

import oddsmith as om

TITANIC = R["tables"]["titanic"]
CELLS, ROWS = cells_of(TITANIC), rows_of(TITANIC)
A, B, C, D = TITANIC["axes"]
TWO = f"{A} + {B}"


def with_total(cells, name, word="Total"):
    others = [column for column in cells if column not in (name, "n")]
    return pd.concat(
        [cells, cells.groupby(others, as_index=False)["n"].sum().assign(**{name: word})]
    )


PAIRS = CELLS.groupby([A, B], as_index=False)["n"].sum()
GRAND = pd.DataFrame({A: ["Total"], B: ["Total"], "n": [2201]})


@pytest.mark.parametrize(
    "data",
    [
        with_total(CELLS, A),
        with_total(CELLS, B, "Persons"),
        with_total(CELLS, C, "All"),
        with_total(with_total(PAIRS, A, "Sum"), B, "Sum"),
        pd.concat([PAIRS, GRAND]),
        pd.concat([with_total(PAIRS, B), GRAND]),
        pd.crosstab(ROWS[A].values, ROWS[B].values, None, [A], [B], None, True, "Sum"),
    ],
)
def test_totals_are_refused_in_any_variable(data):
    counted = "n " * ("n" in data)
    with pytest.raises(om.DataError, match="has totals"):
        om.loglinear(f"{counted}~ {TWO}", data)
    with pytest.raises(om.DataError, match="has totals"):
        om.stratified(f"{A} ~ {B}", data, frequency=counted.strip() or None)


def test_totals_of_an_array():
    counts = [[11, 20, 31], [14, 5, 19], [25, 25, 50]]
    axes = {"a": ["x", "y", "TOTAL"], "b": ["u", "v", "TOTAL"]}
    with pytest.raises(om.DataError, match="a = TOTAL"):
        om.loglinear("~ b", counts, axes=axes)
    assert "If those are totals" in " ".join(str(om.loglinear("[A][B]", counts)).split())


def test_a_category_may_have_the_name_of_a_total():
    axes = {"eaten": ["none", "some", "all"], "ill": ["no", "yes"]}
    assert om.loglinear("~ .", [[5, 1], [7, 4], [12, 9]], axes=axes).nobs == 38
    axes = {"knee": ["partial", "total"], "ill": ["no", "yes"]}
    assert om.loglinear("~ .", [[40, 10], [40, 10]], axes=axes).nobs == 100


def test_a_crosstab_with_gaps_is_not_taken_to_have_structural_zeros():
    gaps = ROWS.groupby([A, C]).size().unstack()
    with pytest.raises(om.DataError, match=r"fillna\(0\)"):
        om.loglinear("~ .", gaps)
    expected = om.loglinear(f"~ {A} + {C}", ROWS)
    assert om.loglinear("~ .", gaps.fillna(0)).deviance == pytest.approx(expected.deviance)


@pytest.mark.parametrize("model", [f"~ {TWO}", f"~ {A} + {C} + {D}", "~ .", "~ .^2"])
def test_counts_of_any_name_are_not_taken_for_raw_rows(model):
    written = CELLS[CELLS["n"] > 0].rename(columns={"n": "people"})
    with pytest.raises(om.DataError, match='frequency="people"'):
        om.loglinear(model, written)
    assert om.loglinear(model, written, frequency="people").nobs == 2201


def test_raw_rows_with_other_numbers_need_no_question():
    random = np.random.default_rng(1)
    rows = ROWS.sample(300, random_state=1).assign(id=range(300), fare=random.integers(5, 90, 300))
    assert om.loglinear(f"~ {TWO}", rows).nobs == 300


def test_a_two_way_layout_is_not_taken_for_raw_rows():
    with pytest.raises(om.DataError, match="two-way table"):
        om.loglinear("~ .", pd.DataFrame([[10, 20], [30, 5]], ["a", "b"], ["x", "y"]))


def test_dropped_rows_of_counts_say_how_many_observations_they_held():
    data = {"a": [*"xxyy", None], "b": [*"uvuvu"], "n": [3, 4, 5, 6, 100]}
    assert (
        "1 more, with 100 observations, dropped" in om.loglinear("n ~ .", data)._model.counts.origin
    )


@pytest.mark.parametrize("axes", [["a", "b"], dict.fromkeys("ab", tuple("lkjihgfedcba"))])
def test_a_triangle_of_structural_zeros(axes):
    fit = om.loglinear("[a][b]", np.arange(1, 145).reshape(12, 12), axes=axes, structural="a > b")
    assert np.array_equal(np.isnan(fit.observed), np.tri(12, k=-1, dtype=bool))
    assert fit.df_resid == 78 - 23


def test_an_outcome_coded_1_and_2_needs_its_event_as_in_a_glm():
    data = {"ill": [1, 2, 1, 2], "ate": [0, 0, 1, 1], "n": [5, 20, 15, 10]}
    with pytest.raises(om.DataError, match="Say which one"):
        om.stratified("ill ~ ate", data)
    with pytest.raises(om.DataError, match="Say which one"):
        om.loglinear("n ~ ill * ate", data).logit("ill")
    assert om.stratified("ill ~ ate", data, event=1).odds_ratio == pytest.approx(6)
    assert om.stratified("ill ~ ate", data, levels={"ill": [2, 1]}).odds_ratio == pytest.approx(6)


def test_counts_side_by_side():
    wide = CELLS.pivot(index=[A, B, C], columns=D, values="n").reset_index()
    no, yes = TITANIC["axes"][D]
    found = om.stratified(f"cbind({yes}, {no}) ~ {B} | {A} + {C}", wide)
    expected = om.stratified(f"{D} ~ {B} | {A} + {C}", CELLS, event=yes)
    assert found.interval == pytest.approx(expected.interval)
    assert found.tarone == pytest.approx(expected.tarone)
    assert f"outcome = {yes}, for {B} = " in found.explain()["Comparison"]
    with pytest.raises(om.OddsmithError, match="one column of counts"):
        om.loglinear(f"cbind({yes}, {no}) ~ {TWO}", wide)
