"""What needs only a mean and a distribution works for hurdle and zero-inflated models too."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support import assert_close

import oddsmith as om


@pytest.fixture(scope="module", params=["zero_inflation", "hurdle"])
def case(request):
    """A fit, its data, and its probability of each count from 0 to 79 in each row."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1500))
    counts = stats.poisson(np.exp(0.8 + 0.4 * x))
    if request.param == "hurdle":
        y = counts.ppf(rng.uniform(counts.pmf(0), 1)) * (rng.random(1500) < expit(1 + z))
    else:
        y = counts.rvs(random_state=rng) * (rng.random(1500) > expit(z - 1))
    data = {"x": x, "z": z, "y": y}
    fit = om.glm("y ~ x", data, "poisson", **{request.param: "~ z"})
    a, b, c, d = fit.coef.values
    pmf, p = stats.poisson.pmf(np.arange(80)[:, None], np.exp(a + b * x)), expit(c + d * z)
    pmf *= p / (1 - pmf[0]) if request.param == "hurdle" else 1 - p
    pmf[0] = 1 - pmf[1:].sum(axis=0)
    return fit, data, pmf


def test_residuals(case):
    fit, data, pmf = case
    mean, square = np.arange(80) @ pmf, np.arange(80) ** 2 @ pmf
    assert_close(fit.residuals("response"), data["y"] - mean)
    assert_close(fit.residuals("pearson"), (data["y"] - mean) / np.sqrt(square - mean**2))
    assert_close(fit.residuals(), (data["y"] - mean) / np.sqrt(square - mean**2))
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    with pytest.raises(om.OddsmithError, match="A deviance residual is not available"):
        fit.residuals("deviance")


def test_performance_and_calibration(case):
    fit, data, pmf = case
    errors = data["y"] - np.arange(80) @ pmf
    measures = {row["measure"]: row for row in fit.performance(data).to_dicts()}
    assert_close(measures["rmse"]["estimate"], np.sqrt(np.mean(errors**2)))
    assert (
        measures["calibration_slope"]["conf_low"] < 1 < measures["calibration_slope"]["conf_high"]
    )
    (whole,) = fit.calibration(groups=1).to_dicts()
    assert_close(whole["observed"] - whole["predicted"], errors.mean(), atol=1e-9)
    assert_close(whole["conf_high"] - whole["conf_low"], 2 * 1.96 * stats.sem(errors), rtol=0.01)


@pytest.mark.parametrize("kind", ["residuals", "quantile", "binned", "calibration"])
def test_plots(case, kind):
    assert case[0].plot(kind).has_data()
