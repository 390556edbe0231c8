"""Least-false values, and simulation beside loops over fastlr and statsmodels' Logit.

    python benchmarks/simulation.py

A loop draws each data set and fits it, and makes no test. `simulate` is timed as it is called by
default: it also finds the least-false value, both standard errors and the three tests.
"""

import numpy as np
import statsmodels.api as sm
from fastlr import fastlr
from timing import best_time, show

from oddsmith.misspec import Normal, StudentT, Truth, Uniform

COEF = np.array([0.25, 0.35, 0.4, 0.3, 0.2])
INTERCEPT = -2.5
COV = np.full((5, 5), 0.3)
COV[2:, 2:] = 0.6
np.fill_diagonal(COV, 1.5)
# How many times faster than each loop `simulate` should be.
GOALS = {"fastlr": 2, "statsmodels": 15}
FITTERS = {
    "fastlr": lambda X, y: fastlr(X, y).coefficients,
    "statsmodels": lambda X, y: sm.Logit(y, X).fit(disp=0).params,
}


def loop(fit, n, replicates):
    rng, root, estimates = np.random.default_rng(1), np.linalg.cholesky(COV), []
    X = np.ones((n, 3), order="F")
    for _ in range(replicates):
        covariates = root @ rng.standard_normal((5, n))
        y = rng.random(n) < 1 / (1 + np.exp(-INTERCEPT - COEF @ covariates))
        X[:, 1:] = covariates[:2].T
        estimates.append(fit(X, y.astype(float)))
    return np.array(estimates)


def least_false():
    for law in (Normal(COV), StudentT(COV, 5), Uniform(COV)):

        def run(n=None, law=law):
            return Truth(COEF, law, INTERCEPT).least_false([0, 1], n=n).table()

        alone, with_errors = (best_time(f, 0.5)[0] * 1e3 for f in (run, lambda: run(500)))
        yield {"covariates": str(law), "ms": alone, "ms with standard errors": with_errors}


def simulation(n, replicates=1000):
    def run():
        return Truth(COEF, Normal(COV), INTERCEPT).simulate([0, 1], n, replicates, seed=1).mean

    ours, mean = best_time(run)
    for peer, fit in FITTERS.items():
        # A loop's time is proportional to its length.
        theirs, estimates = best_time(lambda fit=fit: loop(fit, n, 100))
        assert np.all(np.abs(estimates.mean(axis=0) - mean) < 0.5 * estimates.std(axis=0))
        yield {
            "n": n,
            "loop over": peer,
            "its ms a replicate": theirs / 100 * 1e3,
            "ours": ours / replicates * 1e3,
            "times faster": theirs / 100 / (ours / replicates),
            "goal": GOALS[peer],
        }


if __name__ == "__main__":
    show("An exact least-false value", list(least_false()))
    show("Simulation, end to end", [*simulation(500), *simulation(10_000)])
