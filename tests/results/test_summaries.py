import json
import re

import numpy as np
import polars as pl
import pytest
from support import CHALLENGER, dataset

import oddsmith as om

BIRTHS, QUINE = dataset("birthwt"), dataset("quine")
RISING = {"y": [0, 0, 1, 0, 1, 1, 1, 1], "x": [1, 2, 3, 4, 5, 6, 7, 8]}


def words(fit):
    return " ".join(repr(fit).split())


def test_the_challenger_summary():
    # The figures are R's, rounded.
    assert words(om.glm("cbind(damage, 6 - damage) ~ temp", CHALLENGER)) == (
        "Logistic regression: cbind(damage, 6 - damage) ~ temp "
        "Outcome damage out of 6 Family binomial, logit link Rows 23 used "
        "term estimate std. error z p-value odds ratio 95% Wald interval "
        "Intercept 11.66 3.296 3.54 4.03e-04 "
        "temp -0.2162 0.05318 -4.07 4.78e-05 0.8055 0.7258 to 0.8940 "
        "Odds ratios are marginal: no other variable is held fixed. "
        "Deviance 16.91 on 21 df (null: 38.90 on 22 df) "
        "AIC 33.67 (BIC 39.53, log-likelihood -14.84)"
    )


def test_dropped_rows_and_reference_levels():
    row = pl.int_range(pl.len())
    data = BIRTHS.with_columns(
        age=pl.when(row >= 3).then("age"), race=pl.when(row >= 2).then("race"), w=(row != 50) * 1
    )
    fit = om.glm("low ~ log(age) + race + C(ptl > 0, ref=TRUE) + C(ui, sum)", data, weights="w")
    assert "185 used of 189; 3 dropped for missing values (age: 3, race: 2); 1 left" in words(fit)
    assert "Weights w Reference race = black, C(ptl > 0, ref=TRUE) = True" in words(fit)
    assert "Contrasts sum for C(ui, sum)" in words(fit)


@pytest.mark.parametrize(
    ("formula", "family", "link", "ratio"),
    [
        ("low ~ smoke", "binomial", "logit", "odds"),
        ("low ~ smoke", "binomial", "log", "risk"),
        ("low ~ smoke", "binomial", "cloglog", "hazard"),
        ("low ~ smoke", "binomial", "probit", None),
        ("ftv ~ smoke", "poisson", "log", "rate"),
        ("ftv ~ smoke", "poisson", "sqrt", None),
        ("bwt ~ smoke", "gamma", "log", "mean"),
        ("bwt ~ smoke", "gaussian", "identity", None),
    ],
)
def test_ratios_are_shown_where_the_link_makes_them(formula, family, link, ratio):
    fit = om.glm(formula, BIRTHS, family, link)
    assert re.findall(r"(\w+) ratio\b", repr(fit)) == [ratio] * bool(ratio)
    assert (f"{np.exp(fit.coef['smoke']):#.4g}" in repr(fit)) == bool(ratio)
    assert ("error t p-value" in words(fit)) == (family in ("gamma", "gaussian"))


@pytest.mark.parametrize(
    ("formula", "data", "options", "phrases"),
    [
        (
            "HG ~ NV + EH",
            dataset("endometrial"),
            {},
            ["NV +inf +inf EH", "13 rows", "infinite for NV", 'method="firth"'],
        ),
        ("HG ~ NV", dataset("endometrial"), {"method": "firth"}, ["Firth's bias reduction"]),
        ("Days ~ Age * Lrn", QUINE, {"family": "poisson"}, ["Age[F3]:Lrn[SL] aliased"]),
        ("Days ~ Age", QUINE, {"family": "negative_binomial"}, ["Theta", "(std. error"]),
        ("Days ~ Age", QUINE, {"family": "negative_binomial(2)"}, ["Theta 2.000 (fixed)"]),
        ("Days ~ Age", QUINE, {"family": "tweedie(1.5)"}, ["power 1.5", "Dispersion"]),
        ("Days / 7 ~ Age", QUINE, {"family": "poisson"}, ["fractional counts"]),
        ("y ~ x", RISING, {"link": "log"}, ["Boundary", "1 row (8)"]),
        ("y ~ x", RISING, {"frequency": "x"}, ["8 used, standing for 36 observations"]),
        ("x ~ factor(x / 2)", RISING, {"family": "gaussian"}, ["No degrees of freedom"]),
    ],
)
def test_what_a_reader_must_know_is_said(formula, data, options, phrases):
    fit = om.glm(formula, data, **options)
    assert [phrase for phrase in phrases if phrase not in words(fit)] == [], fit
    assert "nan" not in words(fit).lower()
    assert json.loads(fit.to_json(), parse_constant=pytest.fail)["status"] == fit.status


def test_names_stay_text_in_every_part_of_a_summary():
    name = "<b>\\input{x}\x1b[2J[a](b)"
    data = {
        name: [name, "no", "no", name, "no", None],
        name + "!": [name, name, "z", "y", "z", "y"],
    }
    formula = f"{om.formula.quote(name)} ~ ."
    summary = om.glm(formula, data, event=name).summary()
    assert "\x1b" not in summary.to_text()
    assert not re.search(r"<b>\\", summary.to_html())
    assert r"\input" not in summary.to_latex()
    assert not re.search(r"(?<!\\)[<\[]", summary.to_markdown())
