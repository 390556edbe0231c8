"""Sensitivity to a binary confounder, and the E-value."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import assert_close, dataset, fixture

import oddsmith as om

BIRTHS = dataset("birthwt")


def binary(fit, term, strength, unexposed, exposed):
    shares = {"unexposed_share": unexposed, "exposed_share": exposed}
    return fit.sensitivity(term, strength, confounder="binary", **shares)


@pytest.mark.parametrize("case", fixture("binary_confounder"))
def test_against_glm_with_a_mixture_link(case):
    response, family = ("ftv", "poisson") if case["link"] == "log" else ("low", "binomial")
    fit = om.glm(f"{response} ~ smoke + race + lwt", BIRTHS, family, case["link"])
    table = binary(fit, "smoke", case["strength"], case["unexposed"], case["exposed"]).table()
    assert_close(table["estimate"], case["wanted"][:1])
    assert_close(table["std_error"], case["wanted"][1:], 1e-4)


@pytest.mark.parametrize("design", ["cohort", "case-control", "firth", "linear"])
def test_it_recovers_the_coefficient_that_made_a_population(design):
    x, z = np.array([0.0, 0, 1, 1]), np.array([0.0, 1, 0, 1])
    eta, share = -1 + 0.4 * x + z, np.where(x, 0.7, 0.25)
    risk = (1 - share) / (1 + np.exp(-eta)) + share / (1 + np.exp(-eta - 2))
    counts = 1e7 * np.append(risk, (1 - risk) / (10 if design == "case-control" else 1))
    rows = {"x": np.tile(x, 2), "z": np.tile(z, 2), "y": np.repeat([1, 0], 4), "n": counts.round()}
    settings = {"case-control": {"prevalence": risk.mean()}, "firth": {"method": "firth"}}
    if design == "linear":
        rows |= {"y": np.append(eta + 2 * share + 3, eta + 2 * share - 3), "n": 100}
        settings[design] = {"family": "gaussian"}
    fit = om.glm("y ~ x + z", rows, frequency="n", **settings.get(design, {}))
    assert_close(binary(fit, "x", 2, 0.25, 0.7)["estimate"], [0.4], 1e-5)


def test_tipping_points_and_the_plot():
    fit = om.glm("low ~ smoke + race + lwt", BIRTHS)
    result = binary(fit, "smoke", [0.1, 2], 0.2, None)
    weak, strong = result.tipping().to_dicts()
    assert np.isnan(weak["to_zero"])
    at = binary(fit, "smoke", 2, 0.2, [strong["to_zero"], strong["to_nonsignificance"]])
    assert_close([at["estimate"][0], at["conf_low"][1]], [0, 0], atol=1e-5)
    contour = result.plot(Figure().subplots()).collections[1].get_paths()[0].vertices
    assert_close(contour[contour[:, 0].argmax(), 1], strong["to_zero"], 1e-3)


def test_e_values_of_a_published_example():
    # VanderWeele and Ding (2017): a risk ratio of 3.9 has an E-value of 7.26, in either direction.
    rows = {"x": [0, 1], "y": [100, 390], "n": 1000}
    for formula in "y ~ x", "y ~ I(1 - x)":
        table = om.glm(formula, rows, "binomial", "log", trials="n").e_value()
        assert_close(table["e_value"], [7.26], 1e-3)
        # At the E-value, the bound on the bias is the limit that is nearer to 1.
        (value,), nearer = (
            table["e_value_limit"],
            max(table["conf_low"][0], 1 / table["conf_high"][0]),
        )
        assert_close(value**2 / (2 * value - 1), nearer)


def test_an_odds_ratio_stands_for_a_risk_ratio_only_if_the_outcome_is_rare():
    fit = om.glm("low ~ smoke + age", BIRTHS)
    odds_ratio = np.exp(fit.coef["smoke"])
    assert_close(fit.e_value("smoke")["risk_ratio"], [np.sqrt(odds_ratio)])
    rare = om.glm("low ~ smoke + age", BIRTHS, prevalence=0.01)
    for table in rare.e_value("smoke"), fit.without_data().e_value("smoke", rare=True):
        assert_close(table["risk_ratio"], [odds_ratio])
    assert fit.e_value()["e_value_limit"][1] == 1  # its interval holds 1
    assert fit.sensitivity("smoke", 1, 0).e_value == fit.e_value("smoke").to_dicts()[0]
    # Risks on either side of a half make the approximation of a hazard ratio exact.
    rows = {"x": [0, 1], "y": 1 - 0.5 ** np.array([0.5, 2]), "n": 1e3}
    hazards = om.glm("y ~ x", rows, "quasibinomial", "cloglog", weights="n")
    assert_close(hazards.e_value()["risk_ratio"], [rows["y"][1] / rows["y"][0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.sensitivity("age", confounder="binary"), "must be 0 or 1 in each row"),
        (lambda fit: fit.sensitivity("smoke", exposed_share=0.5), 'with confounder="binary"'),
        (lambda fit: binary(fit, "smoke", 1, 0.2, 30), "from 0 to 1"),
        (lambda fit: fit.e_value("Intercept"), "for a slope"),
        (lambda fit: fit.without_data().e_value(), "without rare="),
        (lambda _: om.glm("low ~ smoke", BIRTHS, link="probit").e_value(), "logit, log or cloglog"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(om.OddsmithError, match=message):
        call(om.glm("low ~ smoke + age", BIRTHS))
