"""A model with nothing to fit scores a published one."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import oddsmith as om

N = 2500
RNG = np.random.default_rng(0)
X, TIME = RNG.normal(size=N), RNG.uniform(0.5, 2, N)
SCORE = 0.3 + 0.5 * X
DATA = pd.DataFrame(
    {
        "x": X,
        "t": TIME,
        "risk": special.expit(SCORE),
        "ill": 1 * (RNG.logistic(size=N) < 0.5 + 0.3 * X),
        "claims": RNG.poisson(TIME * np.exp(0.4 * X)),
        "cost": RNG.gamma(2, np.exp(SCORE) / 2),
        "site": RNG.integers(20, size=N),
    }
)
PUBLISHED = "0 + offset(0.3 + 0.5 * x)"


def measures(table):
    return dict(zip(table["measure"], table["estimate"], strict=True))


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("ill", {}),
        ("ill", {"link": "probit", "cov": "HC3"}),
        ("ill", {"method": "firth"}),
        ("ill", {"cluster": "site"}),
        ("claims", {"family": "poisson"}),
        ("claims", {"family": "quasipoisson"}),
        ("claims", {"family": "negative_binomial"}),
        ("claims", {"family": om.families.Tweedie(1.5)}),
        ("cost", {"family": "gaussian"}),
        ("cost", {"family": "gamma", "link": "log"}),
        ("cost", {"family": "inverse_gaussian", "link": "log"}),
    ],
)
def test_every_family_predicts_as_the_formula_says(response, options, tmp_path):
    fit = om.glm(f"{response} ~ {PUBLISHED}", DATA[:300], **options)
    assert fit.names == [] and fit.df_resid == 300 and "no coefficients" in str(fit)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        om.load(tmp_path / "model.json").predict(DATA), fit.link.inverse(SCORE)
    )
    assert measures(fit.performance()) == pytest.approx(measures(fit.performance(DATA[:300])))


def test_a_published_risk_is_measured_as_on_new_data():
    fit = om.glm("ill ~ 0 + offset(qlogis(risk))", DATA)
    loglik = stats.bernoulli.logpmf(DATA.ill, DATA.risk).sum()
    constant = stats.bernoulli.logpmf(DATA.ill, DATA.ill.mean()).sum()
    found, refitted = measures(fit.performance()), om.glm("ill ~ qlogis(risk)", DATA)
    assert (fit.loglik, fit.aic) == pytest.approx((loglik, -2 * loglik))
    assert found["r2_mcfadden"] == pytest.approx(1 - loglik / constant)
    assert found["calibration_slope"] == pytest.approx(refitted.coef[1])
    assert fit.hosmer_lemeshow()["df"] == [10]
    checked = {row["check"]: row for row in fit.check().to_dicts()}
    assert checked["Hosmer-Lemeshow"]["df"] == 10
    last = om.compare(fit, om.glm("ill ~ offset(qlogis(risk)) + x", DATA)).to_dicts()[-1]
    assert (last["statistic"], last["df"]) == pytest.approx((2 * (refitted.loglik - loglik), 2))


def test_a_published_rate_keeps_its_exposure():
    fit = om.glm(f"claims ~ {PUBLISHED}", DATA, "poisson", exposure="t")
    found = measures(fit.performance())
    expected = TIME * np.exp(SCORE)
    assert found["calibration_intercept"] == pytest.approx(
        np.log(DATA.claims.sum() / expected.sum())
    )
    slope = om.glm("claims ~ I(0.5 * x)", DATA, "poisson", exposure="t").coef[1]
    assert found["calibration_slope"] == pytest.approx(slope)


def test_parts_and_categories(tmp_path):
    DATA.to_parquet(tmp_path / "data.parquet")
    streamed = om.glm(f"ill ~ {PUBLISHED}", tmp_path / "data.parquet", memory="100kB")
    assert streamed.loglik == pytest.approx(stats.bernoulli.logpmf(DATA.ill, DATA.risk).sum())
    assert om.multinomial("I(site %% 3) ~ 0", DATA).loglik == pytest.approx(N * np.log(1 / 3))


def test_commands(run, tmp_path):
    data, model, formula = tmp_path / "data.csv", tmp_path / "model.json", f"ill ~ {PUBLISHED}"
    DATA[:200].to_csv(data, index=False)
    run("fit", data, formula, "--save", model)
    run("predict", model, data, "--output", tmp_path / "risks.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "risks.csv").iloc[:, -2], DATA.risk[:200])
    for command in ("check", "anova", "confint", "explain"):
        run(command, data, formula)
    run("plot", data, formula, "--output", tmp_path / "plot.png")
    run("report", data, formula, "--output", tmp_path / "report.html")
    assert "no coefficients" in (tmp_path / "report.html").read_text(encoding="utf-8")
