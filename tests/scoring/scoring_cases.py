"""Models whose SQL, and whose score of one row, must be what `predict` gives for many rows."""

import datetime
import warnings
from functools import cache

import numpy as np
import polars as pl

import oddsmith as om

AWKWARD = ["o'brien", 'say "x"', "back\\slash", "'; DROP TABLE policies; --", "{0} %s ?", "é≥α"]
NAME = "a \"b\" `c` 'd' {0} --"


@cache
def rows(seed=0, n=500):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(1, 1, n), rng.choice(list("abc"), n)
    site = rng.integers(0, 12, n)
    eta = 0.5 * x - 0.5 + 0.5 * (g == "b") + np.sin(site) * (1 + x / 2)
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(0.5 + eta / 2)))
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(int(k)) for k in rng.integers(0, 900, n)]
    return pl.DataFrame(
        {
            "x": x,
            "age": rng.integers(18, 80, n),
            "p": rng.uniform(0.05, 0.95, n),
            "narrow": pl.Series(rng.choice([5.9, 6.0, 6.1, 6.3], n), dtype=pl.Float32),
            "dose": rng.choice([0, 1 / 3, 0.1 + 0.2, 2.5], n),
            "g": g,
            "h": rng.choice(list("ab"), n),
            "digits": rng.choice(["1", "2.5", "10"], n),
            "awkward": rng.choice(AWKWARD, n),
            NAME: rng.normal(size=n),
            "flag": rng.random(n) < 0.4,
            "day": days,
            "moment": [datetime.datetime(d.year, d.month, d.day, d.day % 3 * 7) for d in days],
            "site": site,
            "years": rng.uniform(0.1, 1, n),
            "binary": (eta + rng.logistic(size=n) > 0).astype(int),
            "events": counts,
            "sparse": counts * (rng.random(n) < 0.7),
            "none_in_a": counts * (g != "a") * (site != 3),
            "amount": rng.gamma(4, np.exp(eta / 4)),
            "grade": np.digitize(eta + rng.logistic(size=n), [-0.5, 1]),
        }
    )


@cache
def new_rows():
    """Fresh rows, some far outside the fitted range, and some with a missing value."""
    new, row = rows(1, 60), pl.int_range(pl.len())
    new = new.with_columns(
        x=pl.when(row < 4).then(6 * pl.col("x") - 3).otherwise("x"),
        years=pl.when(row == 5).then(0.0).otherwise("years"),
    )
    return with_gaps(new, 60, "h", "day", "site", "years", "dose", "narrow")


def with_gaps(frame, period, *others):
    row, columns = pl.int_range(pl.len()) % period, ("x", "age", "p", "g", "flag", *others)
    return frame.with_columns(pl.when(row != 10 + k).then(c) for k, c in enumerate(columns))


QUOTED = "`" + NAME.replace("`", "\\`") + "`"
TERMS = [
    "x * g + age:h + g:h",
    f"{QUOTED} * awkward",
    "0 + g + flag:x",
    "C(g, sum) * C(h, helmert) + ordered(site) + C(dose, diff)",
    'relevel(g, ref="b") + factor(dose) + factor(narrow) + factor(age %/% 20)',
    'factor(g, levels=c("c", "a", "b"), labels=c("C", "AB", "AB")) + addNA(digits) + factor(flag)',
    "interaction(g, h, flag) + x",
    'interaction(cut(p, c(0, 0.5, 1)), dose, sep="|")',
    "as.numeric(factor(g)) + as.numeric(digits) + as.integer(digits):x + as.integer(3 * p)",
    'I(ordered(g, levels=c("c", "a", "b")) > "c") + I(g == h) + I(g %in% c("a", "b")):x',
    "ns(x, df=4) * g + bs(age, df=5) + poly(p, 3) + poly(years, 1)",
    "bs(x, knots=c(1, 1), degree=2) + poly(age, 3, raw=TRUE) + ns(p, 2):ns(age, 2)",
    "bs(x, df=4, degree=1, intercept=TRUE) + 0 + ns(day, 3) + poly(p, 12)",
    "cut(age, c(17, 30, 50, 80)) + cut(x, c(-Inf, 0, 1, Inf), right=FALSE):p",
    "cut(narrow, c(5.9, 6.1, 7), include.lowest=TRUE) + cut(age, c(0, 40, 99), labels=FALSE)",
    'C(cut(p, c(0, median(p), 1), labels=c("low", "high")), ref="high")',
    "I(narrow >= 6.1) + I(age > 40 & !flag | x < p) + I(age %in% c(20, 30, 40:45)) + I(-x^2)",
    'ifelse(is.na(x), 0, x) + ifelse(age > 50 & !is.na(age), "old", g)',
    "between(x, 0, 1) + between(x, p, age / 20) + xor(flag, x > p) + as.logical(site %% 2)",
    "log(age) + log(p, 3):x + log2(years + 1) + log10(1 + dose) + sqrt(p) + exp(x / 9) + abs(x)",
    "log1p(p) + expm1(x / 9) + cbrt(x) + np.square(x) + qlogis(p) + plogis(x) + I(p^x / 1e9)",
    "sin(x) + cos(age) + tan(p) + atan(x) + asin(p) + acos(p / 2):x + I(1 / age)",
    "sinh(p) + cosh(x / 9) + tanh(x) + asinh(x) + atanh(p) + I(age %% 7) + I(x %/% 0.7)",
    "floor(x) + ceiling(3 * p) + trunc(x / 2) + sign(x) + round(age / 4) + np.round(age / 20, 1)",
    "pmin(x, 1) + pmax(x, p) + np.clip(age, 25, 60) + np.power(p, 2) + I(flag * 2 / (flag + 1))",
    "scale(x) + center(age) + standardize(p) + I((years - mean(years)) / sd(years))",
    'day + I(day > "2021-01-01") + I(moment > day) + I(moment / 1e7):x',
    "x + I(2 * x) + g + I(g == h) + ifelse(p > 0.96, 1, 0)",
]
MODELS = {terms: (f"binary ~ {terms}", {}) for terms in TERMS}
MODELS |= {
    link: ("binary ~ x + g", {"link": link}) for link in ("probit", "cloglog", "cauchit")
} | {
    link: ("amount ~ p + g", {"family": "gamma", "link": link})
    for link in ("log", "identity", "inverse", "inverse_squared", "sqrt")
}
INCOMPLETE = (
    "ns(x, 3) * g + log(age) + cut(p, c(0, 0.5, 1)) + flag + ifelse(dose > 2, NA, dose) + years"
)
POISSON = {"family": "poisson"}
MODELS |= {
    "bands": (
        "events ~ qcut(x, 4) + lump(site, n=5) * g + lump(awkward, n=2)",
        {**POISSON, "base": "most_exposed"},
    ),
    "indicators": (f"binary ~ {INCOMPLETE}", {"na": "indicator"}),
    "no terms": ("binary ~ 1", {}),
    "exposure": ("events ~ x + g", {**POISSON, "exposure": "years"}),
    "offsets": ("events ~ g + offset(log(p))", {**POISSON, "offset": "x / 9"}),
    "prevalence": ("binary ~ x", {"prevalence": 0.01}),
    "separated levels": ("none_in_a ~ x + g + factor(site)", POISSON),
    "separated cells": ("none_in_a ~ g * h + x", POISSON),
    "multinomial": ("grade ~ x + g", {"family": "multinomial"}),
    "ordinal": ("grade ~ ns(x, 3) + g + offset(p)", {"family": "ordinal", "link": "probit"}),
    "inflated": ("sparse ~ x + g", {"family": "negative_binomial", "zero_inflation": "~ h"}),
    "hurdle": ("sparse ~ x", {"family": "negative_binomial", "hurdle": "~ g", "exposure": "p"}),
    "Poisson hurdle": ("sparse ~ x + g", {**POISSON, "hurdle": "~ x"}),
    "ridge": ("grade ~ x + g", {"family": "multinomial", "penalty": "ridge", "strength": 0.02}),
    "smooth": ("binary ~ s(x) + h + s(age, k=4, by=h)", {}),
    "absorbed": ("events ~ x | site + g:h", POISSON),
    "absorbed and separated": ("none_in_a ~ x | site + g", POISSON),
    "matched": ("binary ~ x + g + strata(site)", {}),
    "gee": ("binary ~ x + g", {"cluster": "site", "correlation": "exchangeable"}),
    "pooled": ("binary ~ x + g", {"impute": 2}),
    "mixed": ("binary ~ x + (1 | site)", {}),
    "mixed probit": ("binary ~ x + (1 | site)", {"link": "probit"}),
    "random slopes": ("events ~ x + (1 + x | site) + (1 | g:h)", POISSON),
}


@cache
def fitted(name):
    formula, options = MODELS[name]
    with warnings.catch_warnings(action="ignore", category=om.OddsmithWarning):
        return om.glm(formula, with_gaps(rows(), 20) if "na" in options else rows(), **options)


def predicted(fit, new, **options):
    """`predict` on whole columns."""
    with warnings.catch_warnings(action="ignore", category=om.OddsmithWarning):
        return fit.predict(new.to_dict(), **options)
