"""`om.glm_by` and `om.screen`, against a loop over fastlr.

Each goes from columns to every model's coefficients and standard errors. fastlr gives no standard
errors, so its loop inverts XᵀWX itself. The arguments are the jobs to run, by default all. The
loop over candidates is timed on every tenth one, and multiplied by ten.
"""

import sys

import numpy as np
from fastlr import fastlr
from scipy.special import expit
from timing import best_time, show

import oddsmith as om

# The numbers of groups and of rows in each, or of candidates and of rows.
GROUPS = {"groups": (2_000, 200), "small_groups": (20_000, 60), "large_groups": (100, 5_000)}
SCREENS = {"screen": (5_000, 5_000), "small_screen": (20_000, 500), "tall_screen": (300, 50_000)}


def covariates(rng, rows, count):
    """Correlated columns, their part of the linear predictor, and the formula."""
    z = rng.standard_normal((count + 1, rows))
    x = 0.5 * rng.standard_normal(rows) + 0.75 * z[1:] + 0.45 * z[:-1]
    columns = {f"x{j}": x[j] for j in range(count)}
    return columns, rng.normal(0, 0.6 / np.sqrt(count), count) @ x, "y ~ " + " + ".join(columns)


def peer_fit(X, y):
    """The last coefficient and its standard error."""
    coef = fastlr(X, y).coefficients.ravel()
    mean = expit(X @ coef)
    return coef[-1], np.sqrt(np.linalg.inv((X.T * (mean * (1 - mean))) @ X).diagonal())[-1]


def groups(rng, count, size):
    columns, eta, formula = covariates(rng, count * size, 5)
    y = 1.0 * (rng.random(len(eta)) < expit(eta - 0.3))
    data = columns | {"y": y, "id": rng.permutation(np.repeat(np.arange(count), size))}

    def ours():
        table = om.glm_by(formula, data, by="id").table()
        return np.array([table["estimate"][5::6], table["std_error"][5::6]])

    def loop():
        order = np.argsort(data["id"])
        X, ordered = np.array([np.ones(len(y)), *(x[order] for x in columns.values())]), y[order]
        edges = np.append(0, np.cumsum(np.bincount(data["id"]))).tolist()
        spans = map(slice, edges, edges[1:])
        return np.array([peer_fit(X[:, span].T, ordered[span]) for span in spans]).T

    return ours, loop, 1


def screen(rng, count, rows):
    columns, eta, formula = covariates(rng, rows, 6)
    genotypes = rng.binomial(2, rng.uniform(0.05, 0.5, count), (rows, count)).astype(float)
    y = 1.0 * (rng.random(rows) < expit(eta - 1 + 0.3 * genotypes[:, 0]))

    def ours():
        table = om.screen(formula, columns | {"y": y}, genotypes)
        return np.array([table["estimate"], table["std_error"]])[:, np.argsort(table["position"])]

    def loop():
        X, found = np.array([np.ones(rows), *columns.values(), y]).T, []
        for candidate in genotypes.T[::10]:
            X[:, -1] = candidate
            found.append(peer_fit(X, y))
        return np.array(found).T

    return ours, loop, 10


results = []
for name in sys.argv[1:] or [*GROUPS, *SCREENS]:
    job, shape = (groups, GROUPS[name]) if name in GROUPS else (screen, SCREENS[name])
    ours, loop, stride = job(np.random.default_rng(0), *shape)
    (seconds, found), (taken, wanted) = best_time(ours, 1.5), best_time(loop, 1.5)
    gaps = np.abs(found[:, ::stride] - wanted) / wanted[1]
    times = {"oddsmith": seconds, "fastlr": taken * stride, "ratio": taken * stride / seconds}
    results.append({"job": name, **times, "largest gap, in std. errors": np.nanmax(gaps)})
show("Seconds", results)
