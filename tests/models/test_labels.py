"""Labels, and the names that readers see without them."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from matplotlib.figure import Figure

import oddsmith as om

BIRTHS = pd.read_csv(Path(__file__).parents[2] / "examples" / "births.csv")
LABELS = {"low": "Low weight", "age": "Age (years)", "smoke": ("Smoking", {0: "No", 1: "Yes"})}


def shown(fit):
    return list(fit.table().for_readers()["term"][1:])


@pytest.mark.parametrize(
    ("term", "wanted"),
    [
        ("factor(ui)", ["ui: 1"]),
        ("relevel(race, 'white')", ["race: black", "race: other"]),
        ("cut(age, c(-Inf, 20.125, 25, Inf))", ["age: >20.125 to 25", "age: >25"]),
        ("cut(bwt, c(0, 1234, 3456, Inf), right=FALSE)", ["bwt: 1234 to <3456", "bwt: ≥3456"]),
        ("cut(age, 3)", ["age: >24.33 to 34.67", "age: >34.67 to 45.031"]),
        ("I(age / 10) + scale(lwt)", ["age, per 10", "lwt, per SD"]),
        ("I(age >= 30 & race == 'black')", ["age ≥ 30 and race = black"]),
        ("age + I(age^2)", ["age", "age²"]),
        ("age + cut(age, c(0, 20, 50))", ["age", "age (grouped): >20 to 50"]),
        ("ns(age, 2)", ["spline in age, basis 1", "spline in age, basis 2"]),
        ("factor(ui):np.log(age)", ["ui: 0 × log(age)", "ui: 1 × log(age)"]),
        ("C(race, diff)", ["race: other against black", "race: white against other"]),
    ],
)
def test_terms_are_put_in_words(term, wanted):
    assert shown(om.glm(f"low ~ {term}", BIRTHS)) == wanted


def test_programs_keep_their_names_and_documents_get_the_labels():
    fit = om.glm("low ~ age * factor(smoke)", BIRTHS, labels=LABELS)
    assert fit.names == list(fit.table()["term"]) and "factor(smoke)[1]" in fit.names
    assert "Smoking" not in str(fit) + fit.table().to_csv() + fit.table().to_json()
    tables = (
        fit.summary(),
        fit.confint(),
        fit.anova(),
        fit.effects(),
        fit.contrast("age", by="smoke"),
    )
    for table in tables:
        body = table.to_markdown().replace(r"age \* factor(smoke)", "")
        assert "Smoking" in body and "Age (years)" in body and "factor(" not in body


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("low ~ age + smoke", {}),
        ("low ~ age + smoke", {"family": "ordinal"}),
        ("low ~ age + smoke", {"impute": 2}),
        ("low ~ age + smoke", {"penalty": "ridge", "strength": 0.1}),
        ("low ~ age + smoke | race", {}),
        ("low ~ age + smoke + strata(race)", {}),
        ("low ~ age + smoke + (1 | ftv)", {}),
    ],
)
def test_labels_are_saved_with_every_kind(tmp_path, formula, settings):
    om.glm(formula, BIRTHS, labels=LABELS, **settings).save(tmp_path / "model.json")
    terms = om.load(tmp_path / "model.json").table().for_readers()["term"]
    assert list(terms[-2:]) == ["Age (years)", "Smoking: Yes"]


def test_a_selected_model_keeps_them():
    chosen = om.select("low ~ smoke + ftv", BIRTHS, labels=LABELS).fit
    assert shown(chosen) == ["Smoking: Yes"]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_labels_come_from_stata_and_spss(tmp_path, suffix):
    path = tmp_path / f"births.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(
        BIRTHS[["low", "age", "smoke"]],
        str(path),
        column_labels={"age": "Mother's age", "smoke": "Smoked"},
        variable_value_labels={"smoke": {0: "never", 1: "ever"}},
    )
    wanted = ["Mother's age", "Smoked: ever"]
    assert shown(om.glm("low ~ AGE + smoke", path)) == wanted
    assert shown(om.glm("low ~ age + smoke", om.read(path, codes=["smoke"]))) == wanted
    assert shown(om.glm("low ~ age + smoke", path, impute=2)) == wanted
    assert shown(om.glm("low ~ age + smoke", path, labels={"age": "Age"}))[0] == "Age"


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("variable,level,label\nage,,Âge\nsmoke,,Smoking\nsmoke,1,Yes\nother,,Unused\n", "utf-8"),
        ("Variable;Level;Label\r\nage;;Âge\r\nsmoke;;Smoking\r\nsmoke;1;Yes\r\n", "utf-8-sig"),
    ],
)
def test_a_file_of_labels(tmp_path, content, encoding):
    (path := tmp_path / "codebook.csv").write_bytes(content.encode(encoding))
    assert shown(om.glm("low ~ age + smoke", BIRTHS, labels=path)) == ["Âge", "Smoking: Yes"]


def test_labels_that_read_alike_are_told_apart():
    labels = {"age": "Size", "lwt": "Size", "race": {"other": "Rest", "white": "Rest"}}
    wanted = ["Size (age)", "Size (lwt)", "race: Rest (other)", "race: Rest (white)"]
    assert shown(om.glm("low ~ age + lwt + race", BIRTHS, labels=labels)) == wanted


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"age": "Age", "smokes": "Smoking"}, "Did you mean 'smoke'"),
        ({"race": {1: "White"}}, "its levels are 'black'"),
        ({"smoke": ["No", "Yes"]}, "must be text, a dict"),
        (3, "takes a file's name or a dict"),
        ("Race", "Write a label as 'age=Age'"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_mistakes_are_explained(labels, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.glm("low ~ age + race + smoke", BIRTHS, labels=labels)


def test_a_forest_plot_has_a_line_for_each_reference_level():
    fit = om.glm("low ~ race + age + smoke", BIRTHS, labels=LABELS)
    ax = fit.plot("forest", ax=Figure().subplots())
    lines = [label.get_text() for label in ax.get_yticklabels()]
    assert lines[:2] + lines[4:] == ["race: black", "race: other", "Smoking: No", "Smoking: Yes"]
    numbers = [text.get_text() for text in ax.texts]
    assert numbers[0] == numbers[4] == "1 (reference)"
    assert numbers[5].startswith(f"{np.exp(fit.coef['smoke']):.2f} (")


def test_the_report_shows_no_code_but_the_formula(tmp_path):
    formula = "I(bwt < 2500) ~ cut(age, c(0, 21, 50)) + factor(smoke) + I(lwt / 10)"
    om.glm(formula, BIRTHS).report(tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    body = page[page.index("<h2>Findings") : page.index("<h2>To reproduce")]
    assert not re.search(r"(cut|factor|I)\(|\(21,50\]", body)
    assert "The probability that bwt < 2500 falls as lwt increases." in body
    assert "for each increase of 10 in lwt" in body
