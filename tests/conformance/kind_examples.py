"""Examples of every kind of model, on one data set. A new kind needs a line in `EXAMPLES`."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl
import pytest

import oddsmith as om


@cache
def data():
    """Responses of each type that depend on `x` and `g`, with frequencies `f` and clusters."""
    rng, n = np.random.default_rng(3), 240
    x, g = rng.normal(1, 1, n).round(2), rng.choice(list("abc"), n)
    eta = 0.6 * x - 0.5 + 0.5 * (g == "b")
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta / 2)))
    rows = pl.DataFrame(
        {
            "x": x,
            "g": g,
            "h": rng.choice(list("uv"), n),
            "binary": (eta + rng.logistic(size=n) > 0).astype(int),
            "events": counts,
            "sparse": counts * (rng.random(n) < 0.7),
            "amount": rng.gamma(4, np.exp(eta / 2)),
            "grade": np.digitize(eta + rng.logistic(size=n), [-0.5, 1]),
            "f": rng.integers(1, 4, n),
            "site": rng.integers(0, 20, n),
        }
    )
    by_site = eta + rng.normal(0, 1, 20)[rows["site"]]
    cured, score = by_site + rng.logistic(size=n) > 0, by_site + rng.normal(size=n)
    return rows.with_columns(cured=cured.astype(int), score=score)


def new_rows():
    return data()[:60].with_columns(f=1)


@dataclass(frozen=True)
class Example:
    """A model with the term `g`. `smaller` is a formula that is nested in it."""

    kind: str
    formula: str
    smaller: str
    options: dict = field(default_factory=dict, hash=False)
    # The calls that most kinds answer, but that this one refuses.
    refuses: tuple = ()

    def fit(self, rows=None, formula=None, **options):
        function = om.loglinear if self.kind == "loglinear" else om.glm
        rows = data() if rows is None else rows
        return function(formula or self.formula, rows, **self.options, **options)


def regression(kind, response, **options):
    return Example(kind, f"{response} ~ x + g", f"{response} ~ x", options)


def penalised(response, **options):
    refuses = "se", "cov", "predict confidence", "test", "test wald", "anova", "confint"
    refuses += "confint wald", "om.compare", "compare", "with_cov", "with_cov clusters"
    return Example("penalised", f"{response} ~ x + g", f"{response} ~ x", options, refuses)


def mixed(response, **options):
    formulas = (f"{response} ~ {terms} + (1 | site)" for terms in ("x + g", "x"))
    return Example("mixed", *formulas, options, ("with_cov", "with_cov clusters"))


# The first of each kind is its representative in the slower tests.
EXAMPLES = {
    "logistic": regression("glm", "binary"),
    "gamma": regression("glm", "amount", family="gamma", link="log"),
    "linear": regression("glm", "amount", family="gaussian"),
    "negative_binomial": regression("glm", "events", family="negative_binomial"),
    "firth": regression("glm", "binary", method="firth"),
    "clustered": regression("glm", "events", family="poisson", cluster="site"),
    "multinomial": regression("multinomial", "grade", family="multinomial"),
    "ordinal": regression("ordinal", "grade", family="ordinal"),
    "ordinal_probit": regression("ordinal", "grade", family="ordinal", link="probit"),
    "inflated": regression(
        "excess_zeros", "sparse", family="negative_binomial", zero_inflation="~ h"
    ),
    "hurdle": regression("excess_zeros", "sparse", family="poisson", hurdle="~ x"),
    "pooled": regression("pooled", "binary", impute=3),
    "absorbed": Example(
        "absorbed",
        "events ~ x + g | site + h",
        "events ~ x | site + h",
        {"family": "poisson"},
        ("predict confidence", "effects", "effects new", "with_cov clusters"),
    ),
    "lasso": penalised("binary", penalty="lasso", folds=3),
    "group_lasso": penalised("grade", family="multinomial", penalty="group_lasso", strength=0.02),
    "matched": Example(
        "matched",
        "binary ~ x + g + strata(site)",
        "binary ~ x + strata(site)",
        refuses=("effects", "effects new"),
    ),
    "gee": regression("gee", "binary", cluster="site", correlation="exchangeable"),
    "smooth": Example("smooth", "binary ~ s(exp(x), k=4) + g", "binary ~ exp(x)"),
    "mixed": mixed("cured"),
    "linear_mixed": mixed("score", family="gaussian"),
    "loglinear": Example("loglinear", "~ g * grade + h", "~ g + grade + h"),
}
REPRESENTATIVES = {example.kind: name for name, example in reversed(EXAMPLES.items())}

every_example = pytest.mark.parametrize("name", EXAMPLES)
every_kind = pytest.mark.parametrize("name", REPRESENTATIVES.values())


@cache
def fitted(name):
    return EXAMPLES[name].fit()
