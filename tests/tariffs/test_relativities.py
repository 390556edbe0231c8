"""The table of relativities, and each term's contribution."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close
from tariff_data import KINDS, POLICIES, R, of_kind, rates

import oddsmith as om

AT = {"power": POLICIES.power.dropna().unique()}


def by_hand(table, rows):
    """The linear predictor without the exposure, from nothing but the table."""
    with np.errstate(divide="ignore"):
        table = table.assign(effect=np.log(table.relativity)) if "relativity" in table else table
    total = np.zeros(len(rows))
    for term, own in table.groupby("term"):
        effects, keys, multiple = dict(zip(own.level, own.effect, strict=True)), [], 1.0
        for k, name in enumerate([] if term == "(base)" else term.split(":")):
            column = rows[next(c for c in rows if c in name.replace("qcut", ""))]
            key = column.map(lambda v: v if isinstance(v, str) else f"{v:g}", na_action="ignore")
            if any(level.split(":")[k] == "per unit" for level in effects):
                key, multiple = column.map(lambda _: "per unit"), multiple * column.fillna(1)
            elif "cut" in name:
                bands = table[table.term == name].dropna(subset="upper")
                key = pd.Series(bands.level.to_numpy()[bands.upper.searchsorted(column.fillna(0))])
            keys.append(np.where(column.isna(), "(missing)", key))
        levels = list(map(":".join, zip(*keys, strict=True))) or [""] * len(rows)
        total += np.array([effects[level] for level in levels]) * multiple
    return total


def test_agrees_with_r():
    fit = rates("body + poly(age, 2)")
    table = fit.relativities({"age": [20, 60]}, {"age": 40}).to_pandas()
    levels, curve = table[table.term == "body"], table[table.term == "age"]
    assert levels.relativity.iloc[0] == 1
    assert_close(levels.exposure, R["exposure"])
    assert_close(levels[["relativity", "conf_low", "conf_high"]][1:], R["levels"], rtol=1e-5)
    assert_close(curve.relativity, R["curve"])
    std_error = np.log(curve.conf_high / curve.relativity).fillna(0) / 1.959963985
    assert_close(std_error, R["curve_se"], rtol=1e-5)
    terms = fit.predict(scale="terms").to_pandas()[["body", "poly(age, 2)"]]
    assert_close((terms - terms.mean())[:10], R["terms"])  # which R centres


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "0 + body + age",
        "C(qcut(age, 3), sum) * fuel + power + C(body, helmert)",
        "ns(age, 3) * fuel + age:body",
        "age + I(age^2) + age:log(age) + log(power):fuel",
        "qcut(age, 3) * fuel * power",
        "s(age, by=fuel) + qcut(power, 4)",
        "power * age + (1 | site) + (1 | body)",
        "fuel + age + (age | site)",
        "ns(power, 2) | site + body:fuel",
    ],
)
def test_the_table_alone_gives_the_predictions(terms):
    data = POLICIES.assign(claims=POLICIES.claims + (POLICIES.site % 3) * (POLICIES.age // 35))
    data = data.fillna({"fuel": "gas"}) if "|" in terms else data
    fit = rates(terms, data, na="indicator", base="most_exposed").without_data()
    table = fit.relativities(AT if "(power" in terms and "cut" not in terms else None).to_pandas()
    assert_close(np.exp(by_hand(table, data)) * data.years, fit.predict(data), rtol=1e-9)
    assert_close(
        fit.predict(data, "terms").to_pandas().sum(axis=1), fit.predict(data, "link"), atol=1e-9
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind(kind):
    fit = of_kind(kind, "body + fuel * power", na="indicator")
    table = fit.relativities(relative_to={"body": "c"}).to_pandas()
    terms = fit.predict(POLICIES, "terms").to_pandas()
    link = fit.predict(POLICIES, "link").reshape(len(POLICIES), -1)
    parts = table.groupby("part", sort=False) if "part" in table else [("", table)]
    for (part, own), wanted in zip(parts, link.T, strict=True):
        columns = terms[[name for name in terms if name.startswith(part)]]
        assert_close(columns.sum(axis=1), wanted, atol=1e-9)
        offset = columns.filter(like="(offset)").sum(axis=1)
        shift = by_hand(own, POLICIES) + offset - wanted
        assert_close(shift, np.zeros(len(shift)), atol=1e-9)
        assert (own.relativity[(own.term == "body") & (own.level == "c")] == 1).all()


def test_the_terms_of_a_new_group_add_up():
    data = POLICIES.assign(claimed=(POLICIES.claims + POLICIES.site % 3 > 2) * 1)
    fit, new = om.glm("claimed ~ age + (1 | site)", data), {"age": [30, 30], "site": [1, 99]}
    terms = fit.predict(new, "terms")
    assert terms["(site)"][1] == terms["(population average)"][0] == 0
    assert_close(terms.to_pandas().sum(axis=1), fit.predict(new, "link"))


def test_a_level_with_no_claims_has_a_relativity_of_zero():
    fit = rates("body + age", POLICIES.assign(claims=POLICIES.claims * (POLICIES.body != "f")))
    table = fit.relativities()
    assert list(table["relativity"] == 0) == list(table["level"] == "f")
    assert list(np.isinf(fit.predict(scale="terms")["body"])) == list(POLICIES.body == "f")


def test_a_base_with_no_claims_gives_way():
    fit = rates("body + age", POLICIES.assign(claims=POLICIES.claims * (POLICIES.body != "a")))
    assert_close(
        np.exp(by_hand(fit.relativities().to_pandas(), POLICIES)), fit.predict(POLICIES, exposure=1)
    )


@pytest.mark.parametrize(
    "claims",
    [
        [0, 5, 7, 9, 4, 6],
        [3, 0, 7, 9, 4, 6],
        [3, 5, 0, 9, 4, 6],
        [0, 5, 0, 9, 4, 6],
        [0, 5, 7, 9, 0, 0],
        [0, 0, 7, 0, 4, 6],
    ],
)
def test_cells_with_no_claims(claims):
    cells = pd.DataFrame({"body": list("aabbcc"), "fuel": list("xyxyxy"), "claims": claims})
    cells["years"] = [100, 50, 50, 60, 30, 30]
    table = rates("body * fuel", cells).relativities()
    # The model is saturated, so its rates are the observed ones.
    assert_close(np.exp(by_hand(table.to_pandas(), cells)), cells.claims / cells.years, atol=1e-9)
    assert "no prediction" not in " ".join(table.notes)


def test_bases_that_give_zero_times_infinity_are_noted():
    cells = {"body": list("aabb"), "fuel": list("xyxy"), "claims": [0, 5, 7, 9], "years": [1] * 4}
    table = rates("body * fuel", cells).relativities(relative_to={"body": "a", "fuel": "x"})
    assert "no prediction" in " ".join(table.notes)


def test_a_new_group_has_a_row():
    fit = rates("age + (1 | site)", POLICIES.assign(claims=POLICIES.claims + POLICIES.site % 3))
    new = pd.DataFrame({"age": [30], "site": ["(new)"]})
    wanted = fit.predict(new, "link", exposure=1, target="population")
    assert_close(by_hand(fit.relativities().to_pandas(), new), wanted)


def test_other_links_give_effects_to_add():
    fit = om.glm("claimed ~ body + age", POLICIES, link="probit")
    assert_close(by_hand(fit.relativities().to_pandas(), POLICIES), fit.predict(scale="link"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"agee": [1]}}, "Did you mean 'age'"),
        ({"at": {"age": [-1]}}, "undefined at age = -1"),
        ({"at": [1]}, "values by name"),
        ({"relative_to": {"body": "van"}}, "no level 'van'"),
        ({"points": 10**9}, "the limit"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        rates("body + log(age)").relativities(**options)
