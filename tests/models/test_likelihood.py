"""Likelihoods with prior weights, and the BIC's sample size. R's values are in the fits' tests."""

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from support import CHALLENGER, assert_close

import oddsmith as om


def amounts(n, shape=2.0):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=n), rng.uniform(0.2, 2, n)
    return pl.DataFrame({"x": x, "w": w, "y": rng.gamma(shape * w, np.exp(0.1 * x) / (shape * w))})


@pytest.mark.parametrize("shape", [0.3, 2, 1e6])
def test_the_gamma_likelihood_is_at_its_maximum(shape):
    data = amounts(150, shape)
    fit = om.glm("y ~ x", data, "gamma", "log", weights="w")
    rows = [
        [mp.mpf(v) for v in row] for row in zip(data["y"], fit.predict(), data["w"], strict=True)
    ]

    def loglik(k):
        return mp.fsum(
            k * w * (mp.log(k * w * y / mu) - y / mu) - mp.log(y) - mp.loggamma(k * w)
            for y, mu, w in rows
        )

    def slope(log_k):
        k = mp.exp(log_k)
        return k * mp.fsum(
            w * (mp.log(k * w * y / mu) + 1 - y / mu - mp.digamma(k * w)) for y, mu, w in rows
        )

    with mp.workdps(30):
        wanted = float(loglik(mp.exp(mp.findroot(slope, mp.log(shape)))))
    assert_close(fit.loglik, wanted, 0, 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "tweedie(1.3)"])
def test_neither_the_unit_of_weight_nor_the_source_matters(family):
    data = amounts(5000, 8)

    def loglik(source, **settings):
        return om.glm("y ~ x", source, family, "log", **settings).loglik

    wanted = loglik(data, weights="w")
    assert_close(loglik(data, weights="365 * w"), wanted, 0, 1e-5)
    assert_close(loglik(data.lazy(), weights="w / 1000", memory="100kB"), wanted, 0, 1e-5)
    assert_close(loglik(data, weights=7), loglik(data), 0, 1e-5)


def test_weights_in_days_keep_no_more_noise():
    noise = np.random.default_rng(1).normal(size=(8, 600))
    data = amounts(600).with_columns(**{f"z{k}": z for k, z in enumerate(noise)})
    chosen = om.select(
        "y ~ .", data, family="gamma", link="log", weights="365 * w", criterion="bic"
    )
    assert "z" not in chosen.formula


def test_a_rate_with_weights_has_the_likelihood_of_its_count():
    data = {"y": [3, 0, 9, 4], "t": [1.4, 0.4, 3.0, 2.0], "x": [0, 1, 2, 3]}
    count = om.glm("y ~ x", data, "poisson", exposure="t")
    rate = om.glm("I(y / t) ~ x", data, "poisson", weights="t")
    assert_close([rate.loglik, rate.bic, rate.sample_size], [count.loglik, count.bic, 16])


def test_models_of_the_same_counts_share_the_penalty_of_the_bic():
    data = {"y": [3, 0, 19, 4, 9], "t": [1.4, 0.4, 3.0, 2.0, 1.0]}
    plain, rate = (om.glm("y ~ 1", data, "poisson", exposure=t) for t in (None, "t"))
    table = om.compare(plain, rate)
    assert_close(table["bic"] - table["aic"], [np.log(35) - 2] * 2)
    assert om.glm("y ~ 1", data, "negative_binomial", exposure="t").sample_size == 35


def test_the_sample_size_counts_trials_but_not_sampling_weights():
    assert om.glm("damage ~ temp", CHALLENGER, trials=6).sample_size == 138
    assert om.glm("I(damage / 6) ~ temp", CHALLENGER, "binomial", weights=6).sample_size == 138
    assert om.glm("I(damage > 0) ~ temp", CHALLENGER, weights="temp / 7").sample_size == 23
    assert om.glm("damage ~ temp", CHALLENGER, "poisson").sample_size == 23
