"""Mixed-effects logistic regression, against the `glmm` package at the same approximation.

Each goes from a frame to coefficients and standard errors. The arguments are the jobs to run, by
default all. The job `growth` gives the time and memory of `centres` at ten times its size.
"""

import sys
import tracemalloc
from functools import partial

import glmm
import numpy as np
import pandas as pd
from scipy.special import expit
from timing import best_time, show

import oddsmith as om

# Each job's rows, the groups of each factor, whether a slope varies, and the points of quadrature.
JOBS = {
    "clinics": (2_000, [40], False, 1),
    "centres": (200_000, [10_000], False, 1),
    "slopes": (50_000, [1_000], True, 1),
    "crossed": (50_000, [2_000, 200], False, 1),
    "quadrature": (200_000, [10_000], False, 7),
}


def make(rows, groups, has_slope, seed=1):
    """Six correlated predictors, and groups of uneven size in no order."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((7, rows))
    x = 0.5 * rng.standard_normal(rows) + 0.75 * z[1:] + 0.45 * z[:-1]
    columns = {f"x{j}": x[j] for j in range(6)}
    eta, terms = rng.normal(0, 0.6 / np.sqrt(6), 6) @ x - 0.7, list(columns)
    for j, count in enumerate(groups):
        shares = 1 / np.sqrt(np.arange(1, count + 1))
        codes = rng.choice(count, rows, p=shares / shares.sum())
        columns[f"g{j}"] = pd.Categorical(codes)  # the form that the peer reads fastest
        eta += rng.normal(0, 0.8 / (j + 1), count)[codes]
        if has_slope:
            eta += rng.normal(0, 0.4, count)[codes] * x[0]
        terms.append(f"(1{' + x0' * has_slope} | g{j})")
    columns["y"] = 1.0 * (rng.random(rows) < expit(eta))
    return "y ~ " + " + ".join(terms), pd.DataFrame(columns)


def ours(formula, frame, points):
    fit = om.glm(formula, frame, quadrature=points)
    return np.asarray(fit.coef), np.asarray(fit.se)


def theirs(formula, frame, points):
    fit = glmm.fit(frame, formula, "binomial", nagq=points)
    return np.asarray(fit.beta), np.asarray(fit.se)


def compared(name):
    *shape, points = JOBS[name]
    formula, frame = make(*shape)
    seconds, (coef, se) = best_time(partial(ours, formula, frame, points), 1.0)
    taken, (their_coef, _) = best_time(partial(theirs, formula, frame, points), 1.0)
    row = {"job": name, "oddsmith": seconds, "glmm": taken, "ratio": taken / seconds}
    row["largest difference, in std. errors"] = np.abs((coef - their_coef) / se).max()
    if points == 1:
        row["oddsmith's default"] = best_time(partial(ours, formula, frame, None), 0.5)[0]
    return row


def growth(scale):
    rows, (groups,), *_ = JOBS["centres"]
    job = partial(ours, *make(rows * scale, [groups * scale], False), 1)
    seconds = best_time(job, 1.0)[0]
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"rows": rows * scale, "groups": groups * scale, "seconds": seconds, "MB": peak / 1e6}


if __name__ == "__main__":
    names = sys.argv[1:] or [*JOBS, "growth"]
    if timed := [compared(name) for name in names if name != "growth"]:
        show("Seconds", timed)
    if "growth" in names:
        show("Growth", [growth(1), growth(10)])
