"""The table for a paper."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

FORMULA = "low ~ age + lwt + race + smoke"
NUMBERS = [p + n for p in ("", "crude_") for n in ("estimate", "conf_low", "conf_high", "p_value")]


def births():
    return dataset("birthwt").to_pandas()


def assert_same_numbers(first, second):
    for name in ("n", "events", *NUMBERS):
        np.testing.assert_allclose(first[name], second[name], 1e-6, err_msg=name)


@pytest.mark.parametrize(("kind", "prefix"), [("crude", "crude_"), ("adjusted", "")])
def test_agrees_with_r_on_the_complete_rows(kind, prefix):
    data, wanted = births(), fixture("odds_table")
    data.loc[:9, "lwt"] = data.loc[179:, "race"] = None
    table, wald = om.odds_table(FORMULA, data), om.odds_table(FORMULA, data, interval="wald")
    assert list(table["level"]) == ["per unit", "per unit", "black", "other", "white", "0", "1"]
    assert_close(table["n"], wanted["n"])
    assert_close(table["events"], wanted["events"])
    compared, wanted = ~table["reference"], wanted[kind]
    assert list(table[prefix + "estimate"][~compared]) == [1, 1]
    assert_close(table[prefix + "estimate"][compared], wanted["estimate"])
    of_terms = np.take(wanted["p_value"], [0, 1, 2, 2, 3])
    assert_close(table[prefix + "term_p_value"][compared], of_terms)
    assert_close(table[prefix + "p_value"][[0, 1, 6]], of_terms[[0, 1, 4]])
    for side in ("low", "high"):
        assert_close(wald[f"{prefix}conf_{side}"][compared], wanted[f"wald_{side}"])
        # R interpolates its profiles.
        assert_close(table[f"{prefix}conf_{side}"][compared], wanted[f"conf_{side}"], 1e-4)
    assert "same 169 rows, after 20 with missing" in table.notes[1]


def test_a_two_by_two_table_gives_the_cross_product_ratio():
    data = {"exposed": ["no", "yes"], "ill": [10, 30], "n": [100, 120]}
    table = om.odds_table("ill ~ exposed", data, trials="n", interval="wald")
    half_width = 1.959964 * np.sqrt(1 / 10 + 1 / 90 + 1 / 30 + 1 / 90)
    assert table["crude_conf_high"][1] == pytest.approx(3 * np.exp(half_width))
    assert table.formatted().to_dicts()[1] == {
        "Term": "",
        "Level": "yes",
        "Events / n (%)": "30 / 120 (25.0)",
        "Crude OR (95% CI)": "3.00 (1.38 to 6.50)",
        "Crude p": "0.005",
        "Adjusted OR (95% CI)": "3.00 (1.38 to 6.50)",
        "Adjusted p": "0.005",
    }
    risks = om.odds_table("ill ~ exposed", data, trials="n", link="log")
    assert risks["estimate"][1] == pytest.approx(2.5) and "Adjusted RR" in risks.to_text()


def test_grouped_counted_and_repeated_rows_agree():
    data = pd.concat([births()] * 12)
    wanted = om.odds_table("low ~ race + smoke", data)
    counted = data.groupby(["race", "smoke", "low"]).size().reset_index(name="n")
    assert_same_numbers(om.odds_table("low ~ race + smoke", counted, frequency="n"), wanted)
    cells = data.groupby(["race", "smoke"]).low.agg(["sum", "size"]).reset_index()
    assert_same_numbers(om.odds_table("cbind(sum, size - sum) ~ race + smoke", cells), wanted)


def test_any_coding_is_shown_against_a_reference():
    data = births()
    wanted = om.odds_table("low ~ race * age", data)
    assert_same_numbers(om.odds_table("low ~ C(race, sum) * age", data), wanted)
    ranked = data.assign(race=pd.Categorical(data.race, ordered=True))
    table = om.odds_table(om.glm("low ~ race * age", ranked))
    assert_same_numbers(table, wanted)
    assert list(table["term"]) == list(wanted["term"])
    moved = om.odds_table("low ~ relevel(race, 'white')", data)
    assert (moved["level"][0], moved["reference"][0], moved["n"][0]) == ("white", True, 96)


def test_crude_models_keep_the_method_covariance_and_offset():
    data = births()
    for settings in ({"method": "firth"}, {"cluster": "age"}, {"weights": "ftv + 1"}):
        table = om.odds_table("low ~ lwt + smoke + offset(ui / 2)", data, **settings)
        alone = om.glm("low ~ lwt + offset(ui / 2)", data, **settings)
        assert table["crude_conf_low"][0] == pytest.approx(np.exp(alone.confint()["conf_low"][1]))
        assert table["crude_p_value"][0] == pytest.approx(alone.anova()["p_value"][0])


def test_an_interaction_is_crude_with_its_margins_alone():
    data = births()
    table = om.odds_table("low ~ smoke:race + age + race + smoke", data)
    rows = table["term"] == "smoke:race"
    assert list(table["level"][rows]) == ["other", "white"]
    assert_close(
        table["crude_estimate"][rows], np.exp(om.glm("low ~ smoke * race", data).coef)[-2:]
    )


def test_a_curve_has_tests_but_no_ratio():
    table = om.odds_table("low ~ age + I(age^2) + ns(lwt, 3) + I(lwt / age)", births())
    assert np.isnan(table["estimate"]).tolist() == [True, True, True, False]
    assert np.isfinite(table["p_value"]).all()
    alone = om.glm("low ~ I(lwt / age)", births())
    assert table["crude_estimate"][3] == pytest.approx(np.exp(alone.coef[1]))


def test_separated_and_aliased_terms():
    table = om.odds_table(
        "HG ~ NV + EH + twice", dataset("endometrial").to_pandas().eval("twice = 2 * EH")
    )
    assert table["estimate"][1] == table["conf_high"][1] == np.inf > table["conf_low"][1] > 1
    assert np.isnan(table["estimate"][3])
    assert table["crude_estimate"][3] ** 2 == pytest.approx(table["crude_estimate"][2])
    assert "firth" in table.notes[-1]


def test_narrow_intervals_get_more_decimals():
    table = om.odds_table("low ~ I(100 * lwt)", births())
    assert table.formatted()["Crude OR (95% CI)"][0] == "0.99986 (0.99973 to 0.99997)"


def test_users_text_stays_text_in_every_form():
    data = births().replace({"race": {"other": "<b>&_|", "white": "=1+1"}})
    table = om.odds_table("low ~ race", data)
    assert "&lt;b&gt;&amp;" in table.to_html() and "1 (reference)" in table._repr_html_()
    assert r"\textless{}b\textgreater{}\&\_" in table.to_latex() and r"95\% CI" in table.to_latex()
    assert r"\<b\>\&\_\|" in table.to_markdown()
    rows = list(csv.DictReader(io.StringIO(table.to_csv())))
    assert rows[1]["level"] == "'=1+1" and float(rows[1]["estimate"]) == table["estimate"][1]


@pytest.mark.parametrize("column", ["low", "age"])
def test_data_changed_since_the_fit_are_refused(column):
    data = births().to_dict("list")
    fit = om.glm(FORMULA, data)
    data[column].reverse()
    with pytest.raises(om.DataError, match="changed since the fit"):
        om.odds_table(fit)


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("bwt ~ age", {"family": "gaussian"}, "logarithms of ratios"),
        ("low ~ age", {"link": "probit"}, "probit"),
        ("low ~ 0 + race", {}, "intercept"),
        ("low ~ 1", {}, "some other term"),
        ("low ~ age", {"digits": -1}, "digits"),
        ("low ~ age", {"interval": "exact"}, "Unknown"),
    ],
)
def test_mistakes_are_explained(formula, settings, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.odds_table(formula, births(), **settings)


def test_a_crude_ratio_is_not_adjusted_for_other_terms_of_its_column():
    table = om.odds_table("low ~ I(race == 'black') + I(race == 'other') + smoke", births())
    assert (list(table["events"][:2]), list(table["n"][:2])) == ([48, 11], [163, 26])
    assert table["crude_estimate"][1] == pytest.approx((11 / 15) / (48 / 115))


def test_nested_terms_are_not_called_ratios_of_ratios():
    nested, crossed = (om.odds_table(f"low ~ race {sign} smoke", births()) for sign in "/*")
    assert "within each level" in " ".join(nested.notes)
    assert "ratios of odds" not in " ".join(nested.notes)
    assert "ratios of odds" in " ".join(crossed.notes)
