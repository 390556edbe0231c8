"""Effects against R's marginaleffects."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture, numbers

import oddsmith as om

CROSSED = "low ~ age * smoke + log(lwt) + race * smoke + I(age^2)", "birthwt", {}
GROUPED = "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp", "esoph", {}
CLAIMS = (
    "Claims ~ District + Group + Age",
    "insurance",
    {"family": "poisson", "exposure": "Holders"},
)
WITH_EXPOSURE = ["District", "Group", "Age", "Holders"]
ABSENCE = "Days ~ Eth * Sex + Age", "quine"

# For each of R's results: the formula, the data, the fit's options and those of `effects`.
CASES = {
    **{
        link: ("low ~ age + lwt + race + smoke", "birthwt", {"link": link}, {})
        for link in ("logit", "probit", "cloglog", "cauchit")
    },
    "crossed": (*CROSSED, {}),
    "crossed_by": (*CROSSED, {"by": "race"}),
    "crossed_by_two": (*CROSSED, {"variables": "age", "by": ["race", "smoke"]}),
    "crossed_at": (*CROSSED, {"at": {"age": [20, 30]}}),
    "difference": (*CROSSED, {"measure": "difference"}),
    "ratio": (*CROSSED, {"measure": "ratio"}),
    "odds_ratio": (*CROSSED, {"measure": "odds_ratio"}),
    "ratio_by": (*CROSSED, {"variables": "smoke", "measure": "ratio", "by": "race"}),
    "values": (*CROSSED, {"variables": {"lwt": [110, 160]}}),
    "overall": (*CROSSED, {"measure": "prediction"}),
    "adjusted": (*CROSSED, {"variables": "race", "measure": "prediction"}),
    "adjusted_at": (*CROSSED, {"measure": "prediction", "at": {"age": [20, 30]}, "by": "smoke"}),
    "subset": (*CROSSED, {"data": dataset("birthwt").filter(pl.col("age") > 25)}),
    "robust": (*CROSSED[:2], {"cov": "HC3"}, {}),
    "splines": (
        "low ~ ns(age, knots = c(20, 25), Boundary.knots = c(14, 45)) * smoke"
        " + bs(lwt, knots = 121, Boundary.knots = c(70, 260)) + poly(ftv, 2, raw = TRUE)",
        "birthwt",
        {},
        {},
    ),
    "learned_splines": (
        "low ~ ns(age, 3) * smoke + bs(lwt, df = 4) + poly(ftv, 2)",
        "birthwt",
        {},
        {},
    ),
    "grouped": (*GROUPED, {}),
    "grouped_equally": (*GROUPED, {"weights": 1}),
    "quasibinomial": (
        "Menarche ~ Age",
        "menarche",
        {"family": "quasibinomial", "trials": "Total"},
        {},
    ),
    "poisson": (*CLAIMS, {"variables": WITH_EXPOSURE}),
    "poisson_ratio": (*CLAIMS, {"variables": WITH_EXPOSURE, "measure": "ratio"}),
    "rates": (*CLAIMS, {"variables": "Age", "measure": "prediction", "exposure": 1}),
    "rate_differences": (*CLAIMS, {}),
    "quasipoisson": (*ABSENCE, {"family": "quasipoisson"}, {}),
    "negative_binomial": (*ABSENCE, {"family": "negative_binomial"}, {}),
    "gamma": ("Volume ~ log(Girth) + Height", "trees", {"family": "gamma"}, {}),
    "inverse_gaussian": (
        "Volume ~ log(Girth) * Height",
        "trees",
        {"family": "inverse_gaussian", "link": "log"},
        {},
    ),
    "tweedie": ("fat ~ calories + sugars", "cereal", {"family": om.Tweedie(1.5)}, {}),
    "gaussian": (
        "mpg ~ wt * factor(cyl) + sqrt(hp)",
        "mtcars",
        {"family": "gaussian", "weights": "carb"},
        {},
    ),
}


def r_keys(wanted, measure):
    """R's labels for each row, in our words."""
    names = [name for name in wanted if name not in ("estimate", "std.error", "p.value")]
    names = [name for name in names if not name.startswith("conf.")]
    columns = {name: wanted[name] for name in names}
    if "contrast" in columns:
        columns["contrast"] = [plain_contrast(text) for text in columns["contrast"]]
    return names, list(zip(*columns.values(), strict=True)) or [()]


def plain_contrast(text):
    if text in ("dY/dX", "+1"):
        return text.replace("dY/dX", "slope")
    for wrapper in ("ln(", "mean(", "odds("):
        text = text.replace(wrapper, "")
    return text.replace(")", "")


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_marginaleffects(case, storage):
    formula, data, settings, options = CASES[case]
    measure, wanted = options.get("measure", "slope"), fixture("effects")[case]
    table = om.glm(formula, dataset(data), **settings).effects(**options)
    names, keys = r_keys(wanted, measure)
    ours = [
        tuple(str(row.get(name, row.get("value"))).removesuffix(".0") for name in names)
        for row in table.to_dicts()
    ]
    assert sorted(ours) == sorted(keys)
    order = [ours.index(key) for key in keys]
    scale = np.log if measure.endswith("ratio") else np.array
    slack = 1e-6 * numbers(wanted["std.error"]).min()
    assert_close(scale(table["estimate"][order]), wanted["estimate"], atol=slack)
    assert_close(table["std_error"][order], wanted["std.error"])
    if "p.value" in wanted and measure != "prediction":  # whose intervals we make on the link scale
        for side in ("low", "high"):
            limits = scale(table[f"conf_{side}"][order])
            assert_close(limits, wanted[f"conf.{side}"], 2e-6, atol=5 * slack)
        assert_close(table["p_value"][order], wanted["p.value"], 1e-4, 1e-15)
