"""Conditional logistic regression against survival::clogit, and GEE against geepack::geeglm.

Each goes from a frame to coefficients and standard errors. The arguments are any of the jobs, and
RSCRIPT may name an Rscript that has both packages. Writing and reading R's data is not timed.
R's time is the lesser of its elapsed and CPU times, so that a busy machine cannot raise a ratio.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from timing import best_time, show

import oddsmith as om

SCRIPT = """
suppressMessages({{library(survival); library(geepack)}})
data <- read.csv(commandArgs(TRUE)[1])
time <- system.time(fit <- {call})
cat(format(c(min(time[[3]], sum(time[1:2])), coef(fit)), digits = 12))
"""


def make(job, groups, size, width):
    """Correlated columns, and a 0/1 outcome with an effect for each group."""
    rng, rows = np.random.default_rng(0), groups * size
    z, ids = rng.standard_normal((width + 1, rows)), np.arange(groups).repeat(size)
    x = 0.5 * rng.standard_normal(rows) + 0.75 * z[1:] + 0.45 * z[:-1]
    eta = rng.normal(0, 0.6 / np.sqrt(width), width) @ x
    if job == "matched":
        utility = (eta + rng.gumbel(size=rows)).reshape(groups, size)
        y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    else:
        level = rng.normal(-1, 0.5, groups) if job == "strata" else rng.normal(-0.5, 1, groups)
        y = rng.random(rows) < expit(eta + level[ids])
    columns = {f"x{k}": x[k] for k in range(width)}
    frame = pl.DataFrame(columns | {"y": y * 1, "id": ids, "visit": np.arange(rows) % size + 1})
    return frame, "y ~ " + " + ".join(columns)


def ours(formula, frame, options):
    fit = om.glm(formula, frame, **options)
    return np.asarray(fit.coef), np.asarray(fit.se)


def in_r(call, frame):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "fit.R")
        frame.write_csv(data)
        script.write_text(SCRIPT.format(call=call))
        command = [os.environ.get("RSCRIPT", "Rscript"), script, data]
        seconds, *coef = map(float, subprocess.check_output(command, text=True).split())
    return seconds, np.array(coef)


SHAPES = {"matched": (50_000, 5, 10), "strata": (500, 100, 6)}
rows = []
for job in sys.argv[1:] or [*SHAPES, "exchangeable", "ar1", "unstructured"]:
    frame, formula = make(job, *SHAPES.get(job, (20_000, 8, 8)))
    options = {"cluster": "id", "correlation": job, "time": "visit"}
    call = f'geeglm({formula}, binomial, data, id = id, corstr = "{job}")'
    if job in SHAPES:
        formula, options = formula + " + strata(id)", {}
        call = f"clogit({formula}, data)"
    seconds, (coef, _) = best_time(lambda a=(formula, frame, options): ours(*a), 1.0)
    taken, theirs = in_r(call, frame)
    times = {"oddsmith": seconds, "R": taken, "ratio": taken / seconds}
    rows.append({"job": job, **times, "gap": np.abs(theirs - coef).max()})
show("Seconds", rows)
