"""Hurdle and zero-inflated negative binomial fits of 200,000 rows and 8 columns, against pscl.

Each goes from a frame to coefficients and standard errors. The argument is the path of an Rscript
that has pscl. Writing and reading R's copy of the data is not timed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from timing import best_time, show

import oddsmith as om

ROWS, COLUMNS = 200_000, 8
NAMES = [f"x{k}" for k in range(COLUMNS)]
FORMULA, ZERO_TERMS = "y ~ " + " + ".join(NAMES), "x0 + x1"
PSCL = """
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
model <- getExportedValue("pscl", arguments[2])
time <- system.time(fit <- model(as.formula(arguments[3]), data, dist = "negbin"))
cat(format(c(time[["elapsed"]], coef(fit), log(fit$theta)), digits = 12))
"""


def make():
    """Correlated columns, counts with θ = 2, and about 28% of excess zeros."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((COLUMNS + 1, ROWS))
    x = 0.5 * rng.standard_normal(ROWS) + 0.75 * z[1:] + 0.45 * z[:-1]
    eta = rng.normal(0, 0.6 / np.sqrt(COLUMNS), COLUMNS) @ x
    counts = rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2))
    y = counts * (rng.random(ROWS) >= expit(0.6 * x[0] - 1))
    return pl.DataFrame(dict(zip(NAMES, x, strict=True)) | {"y": y})


def ours(frame, keyword):
    fit = om.glm(FORMULA, frame, "negative_binomial", **{keyword: f"~ {ZERO_TERMS}"})
    return np.asarray(fit.coef), np.asarray(fit.se)


def pscl(frame, function):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "fit.R")
        frame.write_csv(data)
        script.write_text(PSCL)
        rscript = sys.argv[1] if sys.argv[1:] else "Rscript"
        command = [rscript, script, data, function, f"{FORMULA} | {ZERO_TERMS}"]
        seconds, *coef = map(float, subprocess.check_output(command, text=True).split())
    return seconds, np.array(coef)


frame, rows = make(), []
for keyword, function in [("zero_inflation", "zeroinfl"), ("hurdle", "hurdle")]:
    seconds, (coef, _) = best_time(lambda keyword=keyword: ours(frame, keyword))
    taken, theirs = pscl(frame, function)
    times = {"oddsmith": seconds, "pscl": taken, "ratio": taken / seconds}
    rows.append({"model": keyword, **times, "gap": np.abs(theirs - coef).max()})
show(f"Seconds for {ROWS:,} rows", rows)
