"""How near `validate` comes to the performance on a large fresh sample, over many studies.

python benchmarks/optimism.py [procedure ...]

Each study has 200 rows and 12 candidate predictors, of which three matter.
"""

import sys

import numpy as np
from timing import show

import oddsmith as om

STUDIES, RESAMPLES = 60, 15
TERMS = " + ".join(f"x{k}" for k in range(12))
PROCEDURES = {
    "plain": lambda rows: om.glm(f"y ~ {TERMS}", rows),
    "selection": lambda rows: om.select(f"y ~ {TERMS}", rows, direction="backward").fit,
    "lasso": lambda rows: om.glm(f"y ~ {TERMS}", rows, penalty="lasso", folds=3),
    "clusters": lambda rows: om.glm(f"y ~ {TERMS}", rows, cluster="id"),
}


def draw(n, is_clustered, rng):
    """In a cluster of four, the rows share most of their predictors and of their noise."""
    ids = np.arange(n) // (4 if is_clustered else 1)
    x = 0.9 * rng.normal(size=(13, n))[:, ids] + 0.436 * rng.normal(size=(13, n))
    y = 0.8 * x[0] + 0.5 * x[1] + 0.4 * x[2] + 1.7 * x[12] > 0.5
    return {f"x{k}": x[k] for k in range(12)} | {"y": 1 * y, "id": ids}


def values(table, column):
    found = dict(zip(table["measure"], table[column], strict=True))
    return found["auc"], found["calibration_slope"]


def measure(name):
    rng, found = np.random.default_rng(1), []
    fresh = draw(30_000, False, rng)
    for seed in range(STUDIES):
        fit = PROCEDURES[name](draw(200, name == "clusters", rng))
        bootstrap = fit.validate(replicates=RESAMPLES, seed=seed)
        tables = [(bootstrap, "apparent"), (bootstrap, "corrected")]
        tables += [(fit.validate("cv", replicates=1, seed=seed), "corrected")]
        found.append([values(*pair) for pair in (*tables, (fit.performance(fresh), "estimate"))])
    found = np.array(found)
    errors = np.nanstd(found[:, 1] - found[:, 3], axis=0) / np.sqrt(STUDIES)
    for k, label in enumerate(["AUC", "slope"]):
        means = np.nanmean(found[:, :, k], axis=0)
        row = dict(zip(["apparent", "bootstrap", "cv", "fresh"], means, strict=True))
        yield {"procedure": name, "measure": label, **row, "error of the gap": errors[k]}


if __name__ == "__main__":
    show("Optimism", [row for name in sys.argv[1:] or PROCEDURES for row in measure(name)])
