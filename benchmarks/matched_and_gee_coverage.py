"""How often 95% intervals of conditional logistic regression and of GEE hold the true value.

The argument is the number of simulated studies of each design.
"""

import sys
from functools import partial

import numpy as np
from scipy.special import expit, ndtr
from timing import show

import oddsmith as om

STUDIES, SLOPE = int(sys.argv[1]) if sys.argv[1:] else 1000, 0.7


def matched(sets, size, rng):
    """Sets whose own odds go with the exposure, which would confound an unmatched analysis."""
    ids, level = np.arange(sets).repeat(size), rng.normal(size=sets)
    x = level[ids] + rng.normal(size=len(ids))
    y = rng.random(len(ids)) < expit(SLOPE * x - level[ids])
    fit = om.glm("y ~ x + strata(id)", {"y": y, "x": x, "id": ids})
    return {"default": fit.confint(terms="x"), "other": fit.confint("wald", terms="x")}


def visits(clusters, correlation, rng):
    """Up to five visits, with a treatment for each cluster and a latent AR(1) correlation."""
    ids, time = np.arange(clusters).repeat(5), np.tile(np.arange(5), clusters)
    root = np.linalg.cholesky(0.7 ** np.abs(np.arange(5) - np.arange(5)[:, None]))
    x, z = ids % 2, rng.normal(size=len(ids))
    y = ndtr(rng.normal(size=(clusters, 5)) @ root.T).ravel() < expit(SLOPE * x + z / 3 - 0.3)
    rows = {"y": y, "x": x, "z": z, "id": ids, "time": time}
    options = {"cluster": "id", "correlation": correlation, "time": "time"}
    fit = om.glm("y ~ x + z", rows, subset=rng.random(len(ids)) < 0.85, **options)
    return {"default": fit.confint(terms="x"), "other": fit.with_cov("HC0").confint(terms="x")}


DESIGNS = {f"{n} sets of {k}": partial(matched, n, k) for n, k in [(100, 2), (10, 30)]}
for name, counts in {"exchangeable": (12, 150), "ar1": (12,), "unstructured": (30, 80)}.items():
    DESIGNS |= {f"{name}, {n} clusters": partial(visits, n, name) for n in counts}
rows = []
for name, study in DESIGNS.items():
    covered, rng = {"default": [], "other": []}, np.random.default_rng(0)
    for _ in range(STUDIES):
        try:
            intervals = study(rng)
        except (om.DataError, om.ConvergenceError):
            continue
        for method, table in intervals.items():
            covered[method].append(table["conf_low"][0] < SLOPE < table["conf_high"][0])
    shares = {method: 100 * np.mean(hits) for method, hits in covered.items()}
    rows.append({"design": name, **shares, "refused": STUDIES - len(covered["default"])})
show("Coverage, in percent. The other interval is Wald's for sets, and HC0 for clusters", rows)
