"""Sparse, wide and separated input with no penalty, and the Tweedie power and prediction intervals.

The arguments name the jobs to run, and the default is all. `power` needs an Rscript on the path
that has mgcv. Writing and reading R's copy of the data is not timed.
"""

import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from timing import best_time, show

import oddsmith as om
from oddsmith.sklearn import GLMClassifier

MGCV = """
suppressMessages(library(mgcv))
data <- read.csv(commandArgs(TRUE)[1])
time <- system.time(fit <- bam(y ~ a + b + c + d + e, tw(), data, method = "ML"))
cat(time[["elapsed"]], fit$family$getTheta(TRUE))
"""


def seconds(function):
    return best_time(function, 0.5)[0]


def classes(rows, columns, density=None):
    rng, shape = np.random.default_rng(0), (rows, columns)
    X = (
        sparse.random_array(shape, density=density, rng=rng).tocsr()
        if density
        else rng.normal(size=shape)
    )
    eta = X @ rng.normal(size=columns)
    return X, 2 * (eta - eta.mean()) / eta.std() + rng.logistic(size=rows) > 0


def claims(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5))
    mu = np.exp(0.3 + X @ [0.5, 0.2, 0, 0.1, 0.3])
    y = rng.gamma(1.5 * rng.poisson(mu**0.6 / 1.2), 0.8 * mu**0.4)
    return pl.DataFrame(X, list("abcde")).with_columns(y=y)


def tall_sparse():
    X, y = classes(200_000, 1_000, 0.005)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    ours, theirs = seconds(lambda: om.glm_arrays(X, y).se), seconds(lambda: peer.fit(X, y))
    yield {"job": "sparse 200,000 × 1,000", "oddsmith": ours, "peer": theirs}


def wide():
    def summary(data):
        with suppress(om.DataError):
            return str(om.glm_arrays(*data))

    for shape in (500, 200), (200, 1_999), (200, 9_999), (3_000, 1_500, 0.01):
        data = classes(*shape)
        yield {"job": f"summary of {shape}", "oddsmith": seconds(lambda d=data: summary(d))}
    yield {"job": f"classifier on {shape}", "oddsmith": seconds(lambda: GLMClassifier().fit(*data))}


def growth():
    for rows in 100_000, 1_000_000:
        rng = np.random.default_rng(0)
        X = rng.random((rows, 10))
        jobs = {
            "fully separated": (X @ np.arange(10) > 22, "logit"),
            "boundary": (rng.random(rows) < np.exp(1.5 * X[:, 0] - 1.2), "log"),
        }
        for name, (y, link) in jobs.items():
            taken = seconds(lambda X=X, y=y, link=link: om.glm_arrays(X, y, link=link).coef)
            yield {"job": f"{name}, {rows:,} rows", "oddsmith": taken}


def power():
    frame = claims(100_000)
    ours, fit = best_time(lambda: om.glm("y ~ .", frame, "tweedie"), 0.5)
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(data := Path(folder, "data.csv"))
        (script := Path(folder, "fit.R")).write_text(MGCV)
        theirs, found = map(float, subprocess.check_output(["Rscript", script, data]).split())
    assert abs(found - fit.family.power) < 1e-3
    yield {"job": "Tweedie power, 100,000 rows", "oddsmith": ours, "peer": theirs}


def intervals():
    fit = om.glm("y ~ .", claims(100_000), "tweedie(1.4)")
    taken = seconds(lambda: fit.predict(interval="prediction"))
    yield {"job": "Tweedie prediction intervals, 100,000 rows", "oddsmith": taken}


warnings.simplefilter("ignore", om.OddsmithWarning)
JOBS = {job.__name__: job for job in (tall_sparse, wide, growth, power, intervals)}
show("Seconds", [row for name in sys.argv[1:] or JOBS for row in JOBS[name]()])
