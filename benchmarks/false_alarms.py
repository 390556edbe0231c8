"""How often each test and `check()` complains: of correct models, and of the faults they are for.

python benchmarks/false_alarms.py [replicates] [word in a scenario's name]
"""

import sys
from collections import defaultdict

import numpy as np
from scipy.special import expit
from timing import show

import oddsmith as om

TESTS = ["overdispersion_test", "zero_test", "link_test", "hosmer_lemeshow", "linearity_test"]


def logistic(mean, trials=1, spread=0.0):
    def draw(rng, d):
        p = mean(d)
        if spread:
            p = rng.beta(p / spread, (1 - p) / spread)
        return {"y": rng.binomial(trials, p), "m": np.full(len(p), trials)}, {"trials": "m"}

    return draw


def counts(base, family="poisson", theta=None, zeros=0.0, slip=0):
    def draw(rng, d):
        mu = np.exp(base + 0.5 * d["eta"])
        y = rng.poisson(mu if theta is None else rng.gamma(theta, mu / theta))
        y[0] += slip
        return {"y": y * (rng.random(len(y)) >= zeros)}, {"family": family}

    return draw


def amounts(family, sample, link="log"):
    def draw(rng, d):
        mu = np.exp(0.5 * d["eta"]) if link == "log" else d["eta"]
        return {"y": sample(rng, mu)}, {"family": family, "link": link}

    return draw


def tweedie(rng, mu):
    return rng.gamma(rng.poisson(mu**0.5), mu**0.5)


def linear(shift=0.0, scale=1.0):
    return lambda d: expit(shift + scale * d["eta"])


# name: rows, how to draw the response
CORRECT = {
    "logistic, 50 rows": (50, logistic(linear())),
    "logistic, 500 rows": (500, logistic(linear())),
    "logistic, weak effects": (500, logistic(linear(0, 0.15))),
    "logistic, strong effects": (300, logistic(linear(0, 3))),
    "logistic, rare event": (1000, logistic(linear(-4))),
    "logistic, skewed x": (300, logistic(linear(-2))),
    "logistic, 12 patterns": (80, logistic(linear(-0.5))),
    "logistic, 12 large patterns": (2000, logistic(linear(-0.5))),
    "binomial, 5 trials": (60, logistic(linear(-1), 5)),
    "binomial, 100 trials": (30, logistic(linear(0, 0.5), 100)),
    "Poisson, mean 0.1": (1000, counts(-2.3)),
    "Poisson, mean 1": (100, counts(0)),
    "Poisson, mean 5": (100, counts(1.6)),
    "Poisson, mean 30": (30, counts(3.4)),
    "negative binomial": (200, counts(1, "negative_binomial", 1.5)),
    "negative binomial, mean 0.4": (1000, counts(-1, "negative_binomial", 1.5)),
    "quasi-Poisson": (200, amounts("quasipoisson", lambda rng, mu: 3 * rng.poisson(mu))),
    "Gaussian": (30, amounts("gaussian", lambda rng, mu: rng.normal(mu), "identity")),
    "gamma": (100, amounts("gamma", lambda rng, mu: rng.gamma(2, mu / 2))),
    "gamma, shape 0.6": (300, amounts("gamma", lambda rng, mu: rng.gamma(0.6, mu / 0.6))),
    "inverse Gaussian": (100, amounts("inverse_gaussian", lambda rng, mu: rng.wald(mu, 3))),
    "Tweedie": (300, amounts("tweedie(1.5)", tweedie)),
}
FAULTY = {
    "curved term": (500, logistic(lambda d: expit(d["eta"] + 0.4 * d["x"] ** 2))),
    "cloglog truth": (2000, logistic(lambda d: -np.expm1(-np.exp(d["eta"])))),
    "mislabelled outcomes": (2000, logistic(lambda d: 0.03 + 0.94 * expit(3 * d["eta"]))),
    "missing interaction": (60, logistic(lambda d: expit(d["eta"] + 0.5 * d["x"] * d["z"]), 20)),
    "interaction, 12 patterns": (1000, logistic(lambda d: expit(d["eta"] + d["x"] * d["z"] / 3))),
    "beta-binomial": (100, logistic(linear(-1), 6, 0.15)),
    "overdispersed counts": (200, counts(0, theta=2)),
    "zero-inflated Poisson": (200, counts(0.7, zeros=0.12)),
    "zero-inflated negative binomial": (500, counts(1.5, "negative_binomial", 2, 0.15)),
    "one wrong count": (200, counts(0.7, slip=12)),
    "gamma fitted as Gaussian": (200, amounts("gaussian", lambda rng, mu: rng.gamma(4, mu / 4))),
}


def sample(name, rng):
    """A fit to fresh data from a scenario."""
    n, draw = (CORRECT | FAULTY)[name]
    x, z = rng.standard_normal((2, n))
    x = np.exp(0.8 * x) - 1 if "skewed" in name else x
    if "patterns" in name:
        x, z = np.sign(x), np.sign(z)
    group = rng.integers(3, size=n)
    d = {"x": x, "z": z, "g": np.array(list("abc"))[group]}
    d["eta"] = 0.8 * x - 0.5 * z + 0.3 * (group - 1)
    response, settings = draw(rng, d)
    return om.glm("y ~ x + z + g", d | response, **settings)


def rates(name, replicates, bootstrap=0):
    """The share of p-values under 0.05 for each test, and of checks that find a problem."""
    rng, found = np.random.default_rng(1), defaultdict(list)
    for seed in range(replicates):
        fit = sample(name, rng)
        if fit.status == "separated":
            continue  # a true complaint, even of a correct model
        found["check"].append(not fit.check().ok)
        for method in [*TESTS, "goodness_of_fit"]:
            options = {"replicates": bootstrap, "seed": seed} if method.startswith("good") else {}
            try:
                table = getattr(fit, method)(**options)
            except om.OddsmithError:
                continue
            for label, p_value in zip(table[table.columns[0]], table["p_value"], strict=True):
                if not np.isnan(p_value) and label != "z":
                    found["linearity" if label == "x" else label].append(p_value <= 0.05)
    return {test: np.mean(flags) for test, flags in found.items() if len(flags) > replicates / 2}


if __name__ == "__main__":
    replicates, word = int([*sys.argv, 1000][1]), [*sys.argv, "", ""][2]
    for title, scenarios in (("Correct models", CORRECT), ("Faulty models", FAULTY)):
        rows = [{"data": name} | rates(name, replicates) for name in scenarios if word in name]
        show(f"{title}: the share of {replicates:,} data sets rejected at 5%", rows)
    if not word:
        names = "binomial, 5 trials", "Poisson, mean 1", "beta-binomial"
        rows = [{"data": name} | rates(name, replicates // 5, 39) for name in names]
        show("With a parametric bootstrap", rows)
