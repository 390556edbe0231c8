"""Whatever the formula, `om.glm` gives a usable fit or one of our errors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from oddsmith.formula.functions.registry import FUNCTIONS

RNG = np.random.default_rng(3)
DATA = {
    "y": RNG.integers(0, 2, 40),
    "x": RNG.normal(size=40),
    "k": RNG.integers(0, 4, 40),
    "gap": np.where(RNG.random(40) < 0.2, np.nan, RNG.random(40)),
    "g": RNG.choice(list("abc"), 40),
    "flag": RNG.random(40) < 0.5,
    "day": np.datetime64("2020-01-01") + RNG.integers(0, 9, 40),
}
COLUMNS = st.sampled_from(list(DATA)[1:])
CONSTANTS = st.sampled_from(
    [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "1e308",
        "Inf",
        "(0/0)",
        "TRUE",
        "FALSE",
        "'a'",
        "'2020-01-05'",
        "''",
        "sum",
        "pi",
        "c(0,1,2)",
        "c('a','b')",
        "c(TRUE,1)",
        "1:3",
        "c()",
        "c(-Inf,0,Inf)",
    ]
)
KEYWORDS = st.sampled_from(
    [""] * 12
    + [
        "df",
        "knots",
        "degree",
        "Boundary.knots",
        "ref",
        "levels",
        "labels",
        "center",
        "scale",
        "raw",
        "intercept",
        "right",
    ]
)
OPERATORS = st.sampled_from([*"+-*/^:<&|", "==", "%in%", "%%"])


def calls(inner):
    argument = st.builds(lambda k, v: f", {k}={v}" if k else f", {v}", KEYWORDS, CONSTANTS | inner)
    rest = st.lists(argument, max_size=2).map("".join)
    return st.one_of(
        st.builds("{}({}{})".format, st.sampled_from([*FUNCTIONS, "offset"]), inner, rest),
        st.builds("I({} {} {})".format, inner | CONSTANTS, OPERATORS, inner | CONSTANTS),
    )


VARIABLES = st.recursive(COLUMNS, calls, max_leaves=3)
TERMS = st.recursive(
    VARIABLES | st.sampled_from(["0", "1"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("++-*:/"), inner),
    max_leaves=3,
)
RESPONSES = st.sampled_from(["y", "y", "cbind(y, k)"]) | VARIABLES


@settings(max_examples=300)
@given(RESPONSES, TERMS, st.sampled_from([None, "gaussian", "poisson"]))
@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_fit_or_our_error(tmp_path_factory, response, terms, family):
    try:
        fit = om.glm(f"{response} ~ {terms}", DATA, family)
    except om.OddsmithError:
        return
    path = tmp_path_factory.getbasetemp() / "generated.json"
    fit.save(path)
    loaded = om.load(path)
    assert repr(loaded) == repr(fit)
    if fit.status == "converged":
        fitted = fit.predict(scale="link")
        used = ~np.isnan(fitted)
        rows = {name: column[used] for name, column in DATA.items()}
        slack = 1e-6 * (1 + np.abs(fitted[used]).max())
        np.testing.assert_allclose(loaded.predict(rows, "link"), fitted[used], atol=slack)
