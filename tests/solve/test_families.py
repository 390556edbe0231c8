"""The families' row terms against 60-digit arithmetic, far into the tails."""

import mpmath as mp
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.families import resolve_family, resolve_link

TAILS = [-600, -45, -9, -0.3, 0.0, 2, 9, 45, 600]
POSITIVE = [1e-9, 0.3, 2, 1e6]
CASES = [
    *(("binomial", link, [0, 1e-9, 0.3, 1], TAILS) for link in ("logit", "probit", "cauchit")),
    ("binomial", "cloglog", [0, 0.3, 1], [-600, -45, -0.3, 2, 4, 9]),
    ("binomial", "log", [0, 0.3, 1], [-600, -45, -0.3, -1e-12]),
    ("binomial", "identity", [0, 0.3, 1], [1e-12, 0.4, 1 - 1e-12]),
    ("poisson", "log", [0, 3, 1e12], [-900, -45, 1, 27.63, 300]),
    *(
        (f, "log", [0, 3, 1e6], [-45, 1, 13.8, 45])
        for f in ("negative_binomial(2)", "tweedie(1.5)")
    ),
    *(
        (family, link, [0.2, 3], POSITIVE)
        for family in (*oracle.POWERS, "negative_binomial(2)")
        for link in ("identity", "inverse", "inverse_squared", "sqrt")
    ),
]


@pytest.mark.parametrize(("name", "link", "ys", "etas"), CASES)
def test_row_terms(name, link, ys, etas):
    family = resolve_family(name)

    def exact(y, eta):
        return oracle.row_terms(name, link, mp.mpf(y), mp.mpf(eta))

    for y in ys:
        with np.errstate(all="ignore"):
            point = family.at(
                resolve_link(link, family), np.full(len(etas), y * 1.0), np.array(etas)
            )
            found = point.score, point.expected(), point.deviance(), point.observed()
        with mp.workdps(400):
            wanted = np.array([exact(y, eta) for eta in etas], float).T
            h = mp.mpf(10) ** -40
            slopes = np.array(
                [(exact(y, e - h)[0] - exact(y, e + h)[0]) / 2 / h for e in etas], float
            )
        assert_allclose(found[:3], wanted, rtol=1e-9, atol=1e-290)
        # The observed information only steers, so rounding beside the score does no harm.
        room = 1e-6 * (abs(slopes) + wanted[1]) + 1e-15 * abs(wanted[0]) + 1e-290
        assert (abs(found[3] - slopes) <= room).all()


@pytest.mark.parametrize("power", [1.01, 1.5, 1.95])
@pytest.mark.parametrize(("y", "dispersion"), [(0.01, 3), (1, 1), (7, 0.3), (40, 0.02)])
def test_the_tweedie_density_against_its_full_series(power, y, dispersion):
    p, phi = mp.mpf(power), mp.mpf(dispersion)
    rate, shape, scale = (
        y ** (2 - p) / (phi * (2 - p)),
        (2 - p) / (p - 1),
        phi * (p - 1) * y ** (p - 1),
    )
    counts = range(1, int(rate + 14 * mp.sqrt(rate) + 60))
    terms = (
        rate**j * (y / scale) ** (j * shape) / mp.factorial(j) / mp.gamma(j * shape) for j in counts
    )
    wanted = mp.log(mp.fsum(terms) / y) - rate - y / scale
    precision = np.array([y ** (2 - power) / dispersion])
    found = om.Tweedie(power)._log_density_at_one(precision) - np.log(y)
    assert_allclose(found, float(wanted), rtol=1e-10)


@pytest.mark.parametrize("base", [om.Poisson, om.Gaussian, om.Gamma, om.NegativeBinomial])
def test_an_empty_subclass_keeps_its_quantile_residuals(base):
    class Own(base):
        pass

    rng = np.random.default_rng(1)
    data = {"x": rng.normal(size=60), "y": 1.0 + rng.negative_binomial(2, 0.2, 60)}
    own, plain = (om.glm("y ~ x", data, family()) for family in (Own, base))
    assert_allclose(own.residuals("quantile", seed=1), plain.residuals("quantile", seed=1))


@pytest.mark.parametrize("name", ["quasipoisson", "quasibinomial", "tweedie(2.5)"])
def test_a_mean_and_a_variance_are_no_distribution(name):
    assert not resolve_family(name).has_distribution
