"""The extended skew-normal law, and the closed form that follows from it."""

import math

import numpy as np
import pytest
from scipy import optimize, stats
from support import assert_close, fixture

from oddsmith.misspec import ExtendedSkewNormal

LAW = ExtendedSkewNormal([[1, 0.4], [0.4, 2]], [1.5, -0.7], -1.2, [3, -1])


def test_with_no_shift_it_is_the_skew_normal():
    law, known = ExtendedSkewNormal([[4]], [1.5], location=[1]), stats.skewnorm(3, 1, 2)
    x = np.linspace(-2, 8, 9)
    assert_close(law.pdf(x), known.pdf(x), 1e-10)
    assert_close([law.mean[0], law.cov[0, 0], law.probability], [*known.stats(), 0.5], 1e-12)


def test_the_moments_are_those_of_the_density():
    axis = np.arange(-12, 12, 0.1)
    x = np.stack(np.meshgrid(axis + 3, axis), axis=-1).reshape(-1, 2)
    weights = LAW.pdf(x) * 0.01
    assert weights.sum() == pytest.approx(1, 1e-10)
    assert_close(weights @ x, LAW.mean, 1e-9)
    assert_close(np.cov(x.T, aweights=weights, ddof=0), LAW.cov, 1e-9)


@pytest.mark.parametrize("law", [LAW, ExtendedSkewNormal(np.eye(2), [1, 2], -120)])
def test_draws_have_those_moments(law):
    draws = law.sample(100_000, seed=1)
    assert_close(draws.mean(axis=0), law.mean, 0, 0.015)
    assert_close(np.cov(draws.T), law.cov, 0, 0.02)


def test_draws_have_that_shape():
    draws = ExtendedSkewNormal([[1]], [4]).sample(20_000, seed=2)[:, 0]
    assert stats.kstest(draws, stats.skewnorm(4).cdf).pvalue > 0.01


@pytest.mark.parametrize("case", fixture("least_false")[:4])
def test_the_closed_form_follows_from_it(case):
    """The score equations ask both models for the same P(Y = 1) and E[kept X | Y = 1]."""
    k, cov = 16 * math.sqrt(3) / (15 * math.pi), np.array(case["cov"])
    true = ExtendedSkewNormal(cov, k * np.array(case["coef"]), k * case["intercept"])

    def gaps(coef):
        fitted = ExtendedSkewNormal(cov[:2, :2], k * coef[1:], k * coef[0])
        return [math.log(fitted.probability / true.probability), *(fitted.mean - true.mean[:2])]

    assert_close(optimize.root(gaps, [-1, 0.3, 0.3], tol=1e-13).x, case["probit"], 1e-9)
