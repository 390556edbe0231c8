"""Validation, a tariff's checks and a binary confounder, beside R, in CPU seconds of all threads.

python benchmarks/validation.py small|large [job ...]

R has rms for the first jobs. The others are the few lines that one would write in base R, which
give no intervals and take no care of ties.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import show

import oddsmith as om

# The rows to fit and to judge, the numeric predictors, and the resamples.
SIZES = {"small": (500, 500, 8, 200), "large": (50_000, 500_000, 16, 10)}


def rows(n, width, rng):
    x, g, t = rng.normal(size=(width, n)), rng.integers(4, size=n), rng.uniform(0.1, 1, n)
    eta = 0.7 ** np.arange(width) @ x / 2 + 0.2 * g - 1
    columns = {"g": np.array(list("abcd"))[g], "e": rng.integers(2, size=n), "t": t}
    columns |= {"y": 1 * (rng.logistic(size=n) < eta), "claims": rng.poisson(t * np.exp(eta - 1))}
    return pl.DataFrame({f"x{k}": own.round(5) for k, own in enumerate(x)} | columns)


def cpu_seconds(function):
    times = []
    while len(times) < 2 or (sum(times) < 0.5 and len(times) < 30):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def main(size="small", *names):
    n, n_new, width, count = SIZES[size]
    rng = np.random.default_rng(1)
    train, new = rows(n, width, rng), rows(n_new, width, rng)
    terms = " + ".join([*train.columns[:width], "g", "e"])
    fit = om.glm(f"y ~ {terms}", train)
    rates = om.glm(f"claims ~ {terms}", train, "poisson", exposure="t")
    if {"selection", "fastbw"} & set(names or ["fastbw"]):
        count //= 5
    jobs = {
        "bootstrap": lambda: fit.validate(replicates=count),
        "cv": lambda: fit.validate("cv", replicates=1),
        "selection": lambda: om.select(fit).fit.validate(replicates=count),
        "fastbw": lambda: om.select(fit, direction="backward").fit.validate(replicates=count),
        "curve": lambda: fit.calibration_curve(new),
        "decision": lambda: fit.decision_curve(new),
        "lift": lambda: rates.lift(new),
        "gini": lambda: rates.gini(new),
        "actual_expected": lambda: rates.actual_expected(new, "g"),
        "binary": lambda: fit.sensitivity("e", confounder="binary").table(),
    }
    names = names or list(jobs)
    ours = [cpu_seconds(jobs[name]) for name in names]
    with tempfile.TemporaryDirectory() as folder:
        train.write_csv(f"{folder}/train.csv")
        judges = {"curve", "decision", "lift", "gini", "actual_expected"} & set(names)
        (new if judges else new[:10]).write_csv(f"{folder}/new.csv")
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, str(count), *names]
        theirs = map(float, subprocess.check_output(command, text=True).split())
    lines = zip(names, ours, theirs, strict=True)
    table = [{"job": j, "ms": 1e3 * a, "R, ms": 1e3 * b, "ratio": b / a} for j, a, b in lines]
    show(f"{size}, with {count} resamples", table)


if __name__ == "__main__":
    main(*sys.argv[1:])
