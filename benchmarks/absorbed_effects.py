"""Absorbed fixed effects, against fixest on as many threads. The arguments are names of jobs.

Each fit goes from a frame to coefficients and standard errors. `Rscript` must have fixest.
Writing and reading its copy of the data is not timed. "scale" and "coverage" have no peer.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, show

import oddsmith as om
from oddsmith.execution.threads import thread_count

FIXEST = """
arguments <- commandArgs(TRUE)
suppressMessages(library(fixest))
setFixest_nthreads(as.integer(arguments[5]))
file <- file(paste0(arguments[1], "/values"), "rb")
names <- strsplit(arguments[4], ",")[[1]]
rows <- file.size(paste0(arguments[1], "/values")) / 8 / length(names)
data <- as.data.frame(sapply(names, function(name) readBin(file, "double", rows), simplify = FALSE))
for (name in grep("^g", names)) data[[name]] <- as.integer(data[[name]])
model <- getExportedValue("fixest", arguments[3])
clustered <- as.logical(arguments[6])
best <- Inf
for (attempt in 1:2) {
  best <- min(best, system.time({
    fit <- model(as.formula(arguments[2]), data, vcov = if (clustered) ~ g0 + g1 else "iid",
                 notes = FALSE, ssc = ssc(K.adj = clustered, G.df = "conventional"))
    errors <- se(fit)
  })[["elapsed"]])
  if (best > 10) break
}
cat(format(c(best, coef(fit), errors), digits = 12))
"""


def counts(scale=1):
    """A million counts, five correlated columns, and three factors with levels of uneven size."""
    rng, rows = np.random.default_rng(0), int(1_000_000 * scale)
    shared, columns, eta = 0.5 * rng.standard_normal(rows), {}, np.zeros(rows)
    for k in range(5):
        columns[f"x{k}"] = shared + 0.85 * rng.standard_normal(rows)
        eta += rng.normal(0, 0.27) * columns[f"x{k}"]
    for k, levels in enumerate((int(50_000 * scale), int(20_000 * scale), 200)):
        sizes = 1 / np.sqrt(np.arange(1, levels + 1))
        codes = np.repeat(np.arange(levels), rng.multinomial(rows, sizes / sizes.sum()))
        columns[f"g{k}"] = rng.permutation(codes)
        eta += rng.normal(0, 0.4, levels)[columns[f"g{k}"]]
    frame = pl.DataFrame(columns | {"y": rng.poisson(np.exp(eta))})
    return "y ~ x0 + x1 + x2 + x3 + x4 | g0 + g1 + g2", frame, "poisson"


def movers():
    """100,000 workers for 5 years at 10,000 firms. 2% a year move, and only to a firm close by."""
    rng, workers, firms = np.random.default_rng(0), 100_000, 10_000
    moves = (rng.random((workers, 5)) < 0.02) * rng.integers(-20, 21, (workers, 5))
    firm = ((rng.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms).ravel()
    worker, pay = np.repeat(np.arange(workers), 5), rng.normal(size=firms)[firm]
    x = pay + rng.normal(size=len(firm))
    y = 0.5 * x + pay + rng.normal(size=workers)[worker] + rng.normal(size=len(firm))
    return "y ~ x | g0 + g1", pl.DataFrame({"y": y, "x": x, "g0": worker, "g1": firm}), "gaussian"


def ours(formula, frame, family, clustered=True):
    fit = om.glm(formula, frame, family, cluster=["g0", "g1"] if clustered else None)
    return np.concatenate([fit.coef, fit.se])


def fixest(formula, frame, family, clustered):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy().astype(float).T.tofile(Path(folder, "values"))
        (script := Path(folder, "fit.R")).write_text(FIXEST)
        function = {"poisson": "fepois", "gaussian": "feols"}[family]
        settings = formula, function, ",".join(frame.columns), str(thread_count()), str(clustered)
        output = subprocess.check_output(["Rscript", script, folder, *settings], text=True)
    seconds, *numbers = map(float, output.split())
    return seconds, np.array(numbers)


def against_fixest(make, clustered):
    job = *make(), clustered
    seconds, found = best_time(lambda: ours(*job), 3.0)
    taken, wanted = fixest(*job)
    gaps = np.abs(wanted / found - 1).reshape(2, -1).max(axis=1)
    times = {"oddsmith": seconds, "fixest": taken, "ratio": taken / seconds}
    show("Seconds", [{"job": make.__name__, **times, "coef gap": gaps[0], "se gap": gaps[1]}])


def scale():
    rows = []
    for size in (0.5, 0.5, 5):  # the first call also loads the compiled code
        job, start = counts(size), time.perf_counter()
        ours(*job)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append({"rows": len(job[1]), "seconds": time.perf_counter() - start, "peak GB": peak})
    show("Ten times the rows and levels", rows[1:])


def coverage(replicates=1000):
    """Of 95% intervals, in panels of 150 units and 4 periods whose effects are related to x."""
    rng, unit, period = np.random.default_rng(0), *np.divmod(np.arange(600), 4)
    covered = {}
    for _ in range(replicates):
        effect, slope = rng.normal(size=(2, 150))[:, unit]
        x, noise = effect + rng.normal(size=600), rng.normal(size=600)
        eta = 0.3 * x + 0.5 * effect + 0.1 * period
        # Errors that trend within a unit, as x then does too, need clusters.
        trend = x + (period - 1.5) * rng.normal(size=150)[unit]
        shocks = rng.normal(size=(2, 10, 4))[:, unit % 10, period]
        cases = {
            "linear": (x, eta + noise, "gaussian", {}),
            "linear, HC1": (x, eta + noise * np.exp(effect / 2), "gaussian", {"cov": "HC1"}),
            "linear, clustered": (
                trend,
                0.3 * trend + effect + (period - 1.5) * slope + noise,
                "gaussian",
                {"cluster": "unit"},
            ),
            "linear, 10 clusters": (
                x + shocks[0],
                eta + 0.3 * shocks[0] + shocks[1] + noise,
                "gaussian",
                {"cluster": "state"},
            ),
            "Poisson": (x, rng.poisson(np.exp(eta - 1)), "poisson", {}),
            "overdispersed, clustered": (
                x / 2,
                rng.poisson(np.exp(0.15 * x + 0.3 * effect) * rng.gamma(3, 1 / 3, 600)),
                "poisson",
                {"cluster": "unit"},
            ),
        }
        for name, (column, y, family, options) in cases.items():
            data = {"y": y, "x": column, "unit": unit, "period": period, "state": unit % 10}
            table = om.glm("y ~ x | unit + period", data, family, **options).table()
            covered.setdefault(name, []).append(table["conf_low"][0] < 0.3 < table["conf_high"][0])
    show("Coverage", [{"model": name, "coverage": np.mean(own)} for name, own in covered.items()])


JOBS = {
    "counts": lambda: against_fixest(counts, False),
    "clustered": lambda: against_fixest(counts, True),
    "movers": lambda: against_fixest(movers, True),
    "scale": scale,
    "coverage": coverage,
}
for name in sys.argv[1:] or ["counts", "clustered", "movers"]:
    JOBS[name]()
