"""Prediction and effects for a predictor that the library has never seen, against direct sums."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import oddsmith as om
from oddsmith.core.model import FittedModel
from oddsmith.core.parameters import Parameters
from oddsmith.core.predictor import InverseLink, Output, Predictor
from oddsmith.families import LINKS
from oddsmith.families.domain import domain_of

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=60),
        "z": RNG.normal(size=60),
        "g": RNG.choice(["a", "b"], 60),
        "t": RNG.uniform(1, 2, 60),
        "y": RNG.poisson(2, 60),
        "grade": RNG.integers(0, 3, 60),
    }
)
COEF = np.array([0.3, 0.5, -0.4, -0.2, 0.7, 0.6, 0.9])
ROOT, DIAGONAL = RNG.normal(0, 0.1, (7, 4)), RNG.uniform(0, 0.02, 7)


class Product(Output):
    """exp(η₀) × expit(η₁) × α², for an ancillary parameter α."""

    def value(self, eta):
        return (np.exp(eta[0]) * expit(eta[1]) * eta[2] ** 2)[None]

    def jacobian(self, eta, value):
        for j, factor in enumerate([1, expit(-eta[1]), 2 / eta[2]]):
            yield 0, j, value[0] * factor


class TwoParts(Predictor):
    def outputs(self):
        log, logit, family = LINKS["log"], LINKS["logit"], self.record.family
        share = InverseLink(logit, domain_of(family, logit), "share", rows=slice(1, 2))
        return {"response": Product(log, domain_of(family, log)), "share": share}


class TwoPartModel(FittedModel):
    @property
    def predictor(self):
        return TwoParts(self.record)


@pytest.fixture(scope="module")
def fit():
    record = om.glm("y ~ x + z + g", DATA, "poisson", exposure="t")._model.record
    present = np.array([[1, 1, 0, 1], [1, 1, 1, 0]], bool)
    parameters = Parameters.separate(record.spec.schema, "ab", [1, 0], present, ["alpha"])
    none = np.zeros((7, 0))
    estimates = replace(
        record.estimates,
        finite=COEF,
        root=ROOT,
        diagonal=DIAGONAL,
        null=none,
        recession_directions=none,
    )
    return om.Fit(TwoPartModel(replace(record, parameters=parameters, estimates=estimates), None))


def direct(b, rows, scale):
    share = expit(b[3] + b[4] * rows.x + b[5] * rows.z)
    count = rows.t * np.exp(b[0] + b[1] * rows.x + b[2] * (rows.g == "b"))
    return np.array(share if scale == "share" else count * share * b[6] ** 2)


def check(table, function):
    gradient = np.array([(function(COEF + h) - function(COEF - h)) / 2e-4 for h in np.eye(7) / 1e4])
    covariance = ROOT @ ROOT.T + np.diag(DIAGONAL)
    std_error = np.sqrt(np.einsum("i...,ij,j...->...", gradient, covariance, gradient))
    np.testing.assert_allclose(table["estimate"], function(COEF), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(table["std_error"], std_error, rtol=1e-5, atol=1e-9)


def test_parameters_are_named_by_their_linear_predictor(fit):
    assert fit.names == ["a:Intercept", "a:x", "a:g[b]", "b:Intercept", "b:x", "b:z", "alpha"]


@pytest.mark.parametrize("scale", ["response", "share"])
def test_predictions(fit, scale):
    check(fit.predict(DATA, scale, "confidence"), lambda b: direct(b, DATA, scale))


@pytest.mark.parametrize("scale", ["response", "share"])
@pytest.mark.parametrize("by", [None, "g"])
def test_slopes_and_differences(fit, scale, by):
    def change(b, low, high):
        rise = direct(b, DATA.assign(**high), scale) - direct(b, DATA.assign(**low), scale)
        return np.array([rise[DATA.g == g].mean() for g in "ab"] if by else rise.mean())

    options = {"scale": scale, "by": by, "data": DATA}
    around = [{"x": DATA.x + step} for step in (-1e-4, 1e-4)]
    check(fit.effects("x", **options), lambda b: change(b, *around) / 2e-4)
    check(fit.effects("g", **options), lambda b: change(b, {"g": "a"}, {"g": "b"}))


def test_no_exposure_leaves_a_part_without_the_offset_as_it_is(fit):
    rows = DATA[:3].assign(t=0.0)
    np.testing.assert_allclose(fit.predict(rows, "share"), direct(COEF, rows, "share"))
    assert fit.predict(rows).tolist() == [0, 0, 0]


def test_effects_on_the_link_scale_are_the_coefficients():
    fit = om.glm("y ~ x + g", DATA, "poisson")
    table = fit.effects(scale="link")
    np.testing.assert_allclose(table["estimate"], np.asarray(fit.coef)[1:])
    np.testing.assert_allclose(table["std_error"], np.asarray(fit.se)[1:])
    assert "linear predictor of y" in table.title


@pytest.mark.parametrize("response", ["grade", "I(grade > 0)"])
def test_cumulative_effects_add_up_those_of_the_categories(response):
    fit = om.ordinal(f"{response} ~ x + g", DATA)
    each, cumulative = (fit.effects(scale=scale) for scale in ("response", "cumulative"))
    sums = each["estimate"].reshape(2, -1).cumsum(axis=1)[:, :-1]
    np.testing.assert_allclose(cumulative["estimate"], sums.ravel())
    np.testing.assert_allclose(
        cumulative["std_error"].reshape(2, -1)[:, 0], each["std_error"].reshape(2, -1)[:, 0]
    )


@pytest.mark.parametrize("scale", ["link", "cumulative"])
def test_a_completely_separated_prediction_has_no_interval(scale):
    fit = om.ordinal("grade ~ x", DATA.assign(grade=np.digitize(DATA.x, [-0.5, 0.5])))
    table = fit.predict(scale=scale, interval="confidence")
    assert np.isnan(table["std_error"]).all() and np.isnan(table["conf_low"]).all()


def test_an_unknown_scale_is_refused_with_the_choices():
    with pytest.raises(om.OddsmithError, match="link"):
        om.glm("y ~ x", DATA, "poisson").effects(scale="zero")
