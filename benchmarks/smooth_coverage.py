"""The coverage of smooths' bands, and the size of their tests, by simulation.

Each model is y ~ s(curve) + s(line) + s(noise), in three uniform variables. The arguments are the
number of replicates, and then the cases to run, by default all.
"""

import sys

import numpy as np
from scipy.special import expit
from timing import show

import oddsmith as om

TRUTH = {"curve": lambda x: np.sin(2 * np.pi * x), "line": lambda x: x, "noise": np.zeros_like}
# Each case's rows, family, standard deviation between 40 groups, other terms and keywords.
CASES = {
    "gaussian": (200, "gaussian", 0, "", {}),
    "binomial": (400, "binomial", 0, "", {}),
    "poisson": (200, "poisson", 0, "", {}),
    "negative_binomial": (200, "negative_binomial", 0, "", {}),
    "gamma": (200, "gamma", 0, "", {"link": "log"}),
    "monotone": (200, "gaussian", 0, "", {}),
    "clustered": (400, "poisson", 0.5, "", {"cluster": "g"}),
    "mixed_gaussian": (200, "gaussian", 0.7, " + (1 | g)", {}),
    "mixed_binomial": (400, "binomial", 0.7, " + (1 | g)", {}),
}
DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: 1 * (rng.random(len(eta)) < expit(eta - 0.5)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta)),
}


def replicate(name, rng):
    rows, family, spread, random, keywords = CASES[name]
    data = {x: rng.random(rows) for x in TRUTH} | {"g": np.arange(rows) % 40}
    eta = sum(f(data[x]) for x, f in TRUTH.items()) + rng.normal(0, spread, 40)[data["g"]]
    data["y"] = DRAWS[family](rng, eta)
    shape = ', monotone="increasing"' * (name == "monotone")
    others = f"y ~ s(curve) + s(noise{shape}){random}"
    fit = om.glm(f"{others} + s(line{shape})", data, family, **keywords)
    found = {}
    for x in ("curve", "line"):
        band = fit.smooth_curves(x, points=50)
        truth = TRUTH[x](band["x"]) - TRUTH[x](data[x]).mean()
        found[f"covers {x}"] = np.mean((band["conf_low"] <= truth) & (truth <= band["conf_high"]))
    found["rejects no effect"] = fit.test("s(noise)")["p_value"][0] < 0.05
    straight = om.glm(f"{others} + line", data, family, **keywords)
    found["rejects linearity"] = om.compare(straight, fit)["p_value"][1] < 0.05
    return found


replicates, results = int(sys.argv[1]) if sys.argv[1:] else 500, []
for name in sys.argv[2:] or CASES:
    rng = np.random.default_rng(0)
    runs = [replicate(name, rng) for _ in range(replicates)]
    means = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
    results.append({"case": name, "rows": CASES[name][0], **means})
show(f"Shares of {replicates:,} replicates, for 95% bands and 5% tests", results)
