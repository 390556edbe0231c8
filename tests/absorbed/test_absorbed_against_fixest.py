"""Absorbed effects on real data, against fixest."""

import numpy as np
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

GRAVITY = "Euros ~ log(dist_km) | Origin + Destination + Product + Year", "trade", "poisson"
CROSSED = "Euros ~ log(dist_km) | Origin^Product + Destination:Year", "trade", "poisson"
LINEAR = "log(Euros) ~ log(dist_km) | Origin + Destination + Product", "trade", "gaussian"
BIRTHS = "low ~ lwt + smoke | age + race", "birthwt", "binomial"
CASES = {
    "gravity": (GRAVITY, {"cluster": "Origin", "cov": "HC1"}),
    "gravity_two_way": (GRAVITY, {"cluster": ["Origin", "Destination"]}),
    "gravity_pairs": (GRAVITY, {"cluster": "Origin:Destination"}),
    "crossed": (CROSSED, {"cluster": "Origin", "cov": "HC1"}),
    "linear": (LINEAR, {}),
    "linear_robust": (LINEAR, {"cov": "HC1"}),
    "weighted": (LINEAR, {"weights": "dist_km"}),
    "rates": (("incidents ~ period | type + year", "ships", "poisson"), {"exposure": "service"}),
    "logit": (BIRTHS, {}),
    "logit_robust": (BIRTHS, {"cov": "HC1"}),
    "probit": (BIRTHS, {"link": "probit"}),
}


def fitted(formula, name, family, **options):
    return om.glm(formula, dataset(name), family, **options)


@pytest.mark.parametrize("case", CASES)
def test_coefficients_and_standard_errors(case):
    (model, options), wanted = CASES[case], fixture("absorbed")[case]
    fit = fitted(*model, **options)
    assert_close([fit.coef, fit.se], [wanted["coef"], wanted["se"]])


def test_the_negative_binomial():
    fit = fitted("Days ~ Sex + Lrn | Age + Eth", "quine", "negative_binomial")
    assert_close([*np.asarray(fit.coef), fit.theta], fixture("absorbed")["negative_binomial"])


def test_the_effects_and_the_rows_that_say_nothing():
    for row in fitted(*LINEAR).fixed_effects().to_dicts():
        wanted = fixture("absorbed")["effects"][row["term"]]
        first = next(iter(wanted.values()))
        # fixest chooses other reference levels.
        shift = sum(next(iter(own.values())) for own in fixture("absorbed")["effects"].values())
        shift = shift - first if row["term"] == "Origin" else -first
        assert row["estimate"] == pytest.approx(wanted[row["level"]] + shift, abs=1e-6)
    fit = fitted(*BIRTHS)
    assert np.isfinite(fit.predict(scale="link")).sum() == fixture("absorbed")["logit_rows"]
