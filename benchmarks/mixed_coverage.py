"""How often a mixed model's 95% intervals hold the true value, and the size of its variance test.

The first argument is the number of simulated studies of each design. Any others name designs.
"""

import sys
from collections import defaultdict

import numpy as np
from scipy.special import expit
from timing import show

import oddsmith as om

EFFECT = 0.5
# The family, the number of groups, their size, the standard deviation between them, and keywords.
DESIGNS = {
    "binary": ("binomial", 100, 4, 2.0, {}),
    "binary_laplace": ("binomial", 100, 4, 2.0, {"quadrature": 1}),
    "no_variance": ("binomial", 40, 10, 0.0, {}),
    "counts": ("poisson", 40, 5, 0.7, {}),
    "overdispersed": ("negative_binomial", 40, 8, 0.7, {}),
    "gamma": ("gamma", 40, 5, 0.5, {}),
    "gaussian": ("gaussian", 8, 5, 1.0, {}),
}


def study(rng, family, groups, size, deviation, options):
    """Groups of uneven size. Half of them are treated, and `x` varies within them."""
    g = np.arange(groups).repeat(rng.integers(size // 2, size + size // 2 + 1, groups))
    x, effects = rng.normal(size=len(g)), rng.normal(0, deviation, groups)
    eta = EFFECT * (x + g % 2) + effects[g] - 0.5
    y = {
        "binomial": lambda: rng.random(len(g)) < expit(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
        "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
        "gaussian": lambda: rng.normal(eta),
    }[family]()
    rows = {"y": y, "x": x, "treated": g % 2, "g": g}
    fit = om.glm("y ~ x + treated + (1 | g)", rows, family, **options)
    fixed, components = fit.confint("wald"), fit.variance_components()

    def holds(table, truth):
        return (table["conf_low"] <= truth) & (truth <= table["conf_high"])

    found = dict(zip(["within groups", "between groups"], holds(fixed, EFFECT)[1:], strict=True))
    found["std. deviation"] = holds(components, deviation)[0]
    if deviation:
        table = fit.random_effects()
        found["group effects"] = holds(table, effects[table["level"].astype(int)]).mean()
    else:
        found["test rejects"] = components["p_value"][0] < 0.05
    return found


results = []
for name in sys.argv[2:] or DESIGNS:
    hits, refused, rng = defaultdict(list), 0, np.random.default_rng(0)
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1000):
        try:
            for measure, hit in study(rng, *DESIGNS[name]).items():
                hits[measure].append(hit)
        except (om.DataError, om.ConvergenceError):
            refused += 1
    shares = {measure: 100 * np.mean(own) for measure, own in hits.items()}
    results.append({"design": name, **shares, "refused": refused})
show("Coverage, in percent", results)
