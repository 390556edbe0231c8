"""Generalized additive models, against mgcv's bam(discrete=TRUE) with the same basis.

Each goes from a frame to coefficients and standard errors. The arguments are the jobs to run, by
default all. Rscript must be on the path. Writing and reading R's copy of the data is not timed.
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

# Each job's rows, family and terms.
FOUR = "s(x0) + s(x1) + s(x2) + s(x3)"
JOBS = {
    "smooths": (200_000, "binomial", FOUR),
    "small": (2_000, "binomial", FOUR),
    "million": (1_000_000, "binomial", FOUR),
    "counts_by": (200_000, "poisson", "g + s(x1) + s(x0, by=g)"),
    "many_knots": (200_000, "gaussian", "s(x0, k=40) + s(x2, k=40)"),
}
BAM = """
arguments <- commandArgs(TRUE)
suppressMessages(library(mgcv))
data <- as.data.frame(matrix(readBin(arguments[1], "double", 1e8), ncol = 6))
names(data) <- c(paste0("x", 0:3), "g", "y")
data$g <- factor(data$g)
times <- c()
while (length(times) < 2 || (length(times) < 5 && sum(times) < 3)) {
  time <- system.time(fit <- bam(as.formula(arguments[2]), arguments[3], data, discrete = TRUE))
  times <- c(times, time[["elapsed"]])
}
cat(min(times), sum(fit$edf))
"""


def make(rows, family):
    """Three curves and a straight line, in uniform variables, and a factor of five levels."""
    rng = np.random.default_rng(0)
    x, g = rng.random((4, rows)), rng.integers(0, 5, rows)
    eta = np.sin(6 * x[0]) + 3 * (x[1] - 0.5) ** 2 + np.exp(-40 * (x[2] - 0.3) ** 2)
    eta += 0.5 * x[3] - 1.5
    draws = {
        "binomial": lambda: rng.random(rows) < expit(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gaussian": lambda: rng.normal(eta),
    }
    return pl.DataFrame({f"x{j}": x[j] for j in range(4)} | {"g": g, "y": 1.0 * draws[family]()})


def ours(frame, family, terms):
    fit = om.glm(f"y ~ {terms}", frame, family)
    return np.asarray(fit.se), fit.nobs - fit.df_resid


def bam(frame, family, terms):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "fit.R")
        frame.to_numpy().astype(float).T.tofile(data)
        script.write_text(BAM)
        formula = "y ~ " + terms.replace(")", ', bs="cr")')
        command = ["Rscript", script, data, formula, family]
        return map(float, subprocess.check_output(command, text=True).split())


results = []
for name in sys.argv[1:] or JOBS:
    rows, family, terms = JOBS[name]
    frame = make(rows, family)
    labelled = frame.with_columns(pl.col("g").cast(pl.String).cast(pl.Categorical))
    seconds, (_, edf) = best_time(lambda job=(labelled, family, terms): ours(*job))
    taken, their_edf = bam(frame, family, terms)
    times = {"oddsmith": seconds, "bam": taken, "ratio": taken / seconds}
    results.append({"job": name, "rows": rows, **times, "edf": edf, "bam's edf": their_edf})
show("Seconds", results)
