"""Profiles that level off, cannot be followed or are multimodal, against SciPy's optimiser."""

import numpy as np
import pytest
from scipy import optimize, stats

import oddsmith as om
from oddsmith.inference.refits import Refits

FIRTH = {
    "x": "0.22 21.95 1.78 2.16 0.78 1.07 1.5 1.26 0.48 2.09 1.8 0.87",
    "s": "0 0 0 1 1 0 1 1 1 1 0 1",
    "z": "-0.4 0.9 -0.9 0.7 0 -0.6 1 0.2 0.8 1.1 0.5 -0.5",
    "y": "0 1 1 1 1 0 1 1 0 1 0 0",
}
INVERSE_GAUSSIAN = {
    "x": "4.02 0.6 0.31 0.22 0.33 0.56 0.2 3.35 0.2 3.67 0.58 0.52",
    "s": "1 1 1 0 0 1 1 1 0 0 0 0",
    "z": "0 -0.5 0.6 1.3 0.9 -2.1 -0.7 -0.7 0.5 -1.8 -0.9 0.1",
    "y": "0.32 1.68 1.55 2.44 0.35 0.28 0.32 1.84 0.33 0.6 0.35 2.37",
}
GAUSSIAN = {
    "x": "1.06 11.2 0.24 2.26 3.71 0.1 0.75 2.31 20.39 0.66 3.07 0.49",
    "s": "1 0 0 1 1 1 0 0 0 1 0 0",
    "z": "-1.5 -0.5 -1.4 2.2 0.3 2.5 0.1 0.3 -0 0.4 0.6 0.5",
    "y": "0.36 0.88 0.92 3.49 0.17 0.45 1.08 0.61 0.59 3.39 0.63 1.52",
}


def columns(texts):
    return {name: np.array(text.split(), float) for name, text in texts.items()}


def penalised(X, y, coef):
    eta = X @ coef
    weights = np.exp(-np.logaddexp(0, eta) - np.logaddexp(0, -eta))
    return 2 * (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(X.T * weights @ X)[1]


def inverse_gaussian(X, y, coef):
    return ((y * np.exp(-X @ coef) - 1) ** 2 / y).sum()


def gaussian(X, y, coef):
    return ((y - np.exp(X @ coef)) ** 2).sum()


def least_rise(deviance, data, fit, column=None, value=None):
    """The best of several searches, with a coefficient held or with none."""
    X = np.column_stack([np.ones(len(data["y"])), data["x"], data["s"], data["z"]])
    coef, held = np.asarray(fit.coef), [] if column is None else [column]

    def at(free):
        return deviance(X, data["y"], np.insert(free, held, value) if held else free)

    with np.errstate(all="ignore"):
        starts = [k * np.delete(coef, held) for k in (0, 0.5, 1, 2, 4, 12)]
        starts += list(np.random.default_rng(0).normal(0, 2, (12, len(starts[0]))))
        found = [optimize.minimize(at, start).fun for start in starts]
    return np.nanmin(found) - deviance(X, data["y"], coef)


def test_firth_limits_follow_the_highest_peak():
    data = columns(FIRTH)
    fit = om.glm("y ~ x + s + z", data, method="firth")
    table = fit.confint()
    for side in ("conf_low", "conf_high"):
        rise = least_rise(penalised, data, fit, 2, table[side][2])
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-4)
    is_beaten = least_rise(penalised, data, fit) < -1e-3
    assert ("several local maxima" in " ".join(table.notes)) == is_beaten


def test_a_small_fit_reaches_the_higher_peak():
    data = columns(INVERSE_GAUSSIAN)
    fit = om.glm("y ~ x + s + z", data, "inverse_gaussian", "log")
    X = np.column_stack([np.ones(12), data["x"], data["s"], data["z"]])
    best = inverse_gaussian(X, data["y"], [-2.81571718, 5.57772784, 1.53906874, 1.49443283])
    assert fit.deviance == pytest.approx(best, 1e-7) and not fit.confint().notes
    assert fit.iterations()["deviance"][-2] == pytest.approx(best, 1e-4)
    data["twice"] = 2 * data["z"]
    aliased = om.glm("y ~ x + s + z + twice", data, "inverse_gaussian", "log")
    assert aliased.deviance == pytest.approx(best, 1e-7)


def test_a_profile_that_levels_off_has_an_infinite_limit():
    data = columns(GAUSSIAN)
    fit = om.glm("y ~ x + s + z", data, "gaussian", "log")
    table, cut_off = fit.confint(terms="s"), stats.t.ppf(0.975, 8) ** 2 * fit.dispersion
    rise = least_rise(gaussian, data, fit, 2, table["conf_low"][0])
    assert rise == pytest.approx(cut_off, 1e-4)
    assert table["conf_high"][0] == np.inf and least_rise(gaussian, data, fit, 2, 8.0) < cut_off


@pytest.mark.parametrize("reach", [1.1, 0.9])
def test_failed_refits_cost_at_most_their_own_limit(monkeypatch, reach):
    fit = om.glm("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]})
    wanted, under = fit.confint(terms="x"), Refits.under

    def failing(self, hypothesis):
        if hypothesis.gaps(np.zeros(2))[0] > reach * wanted["conf_high"][0]:
            raise om.ConvergenceError("too far")
        return under(self, hypothesis)

    monkeypatch.setattr("oddsmith.inference.profile.profile_limit", lambda *_: None)
    monkeypatch.setattr(Refits, "under", failing)
    table = fit.confint(terms="x")
    assert table["conf_low"][0] == pytest.approx(wanted["conf_low"][0])
    high = wanted["conf_high"][0] if reach > 1 else np.nan
    assert table["conf_high"][0] == pytest.approx(high, nan_ok=True)
    assert ("x (upper)" in " ".join(table.notes)) == (reach < 1)
