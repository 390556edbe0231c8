"""Intervals, tests and selection beside R and firthmodels, and robust covariance beside a fit.

    python benchmarks/inference.py [--rscript PATH] [--seed N] [study] [robust]

Both sides start from a fitted model, except for Firth's method, where both start from the data.
R needs logistf and jsonlite. A tool that is not installed is left out.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, show
from workloads import make

import oddsmith as om

# Prints each job's best time, and numbers by which to check that the answers are the same.
R_JOBS = """
given <- commandArgs(TRUE)
d <- read.csv(given[1], stringsAsFactors = TRUE)
model <- as.formula(given[2])
fit <- glm(model, binomial, d)
best <- function(times, job) {
  seconds <- Inf
  for (i in seq_len(times)) seconds <- min(seconds, system.time(answer <- job())[["elapsed"]])
  list(seconds = seconds, answer = unname(answer))
}
results <- list(
  confint = best(2, function() suppressMessages(confint(fit))[, 1]),
  drop1 = best(7, function() drop1(fit, test = "LRT")$LRT[-1]),
  step = best(3, function() step(fit, trace = 0)$aic)
)
if (requireNamespace("logistf", quietly = TRUE))
  results$logistf <- best(2, function() logistf::logistf(model, d)$ci.lower)
cat(jsonlite::toJSON(results, digits = NA, auto_unbox = TRUE))
"""


def in_r(rscript, job, frame):
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "jobs.R"), Path(folder, "study.csv")
        script.write_text(R_JOBS)
        frame.to_csv(data, index=False)
        output = subprocess.check_output([rscript, script, data, job.formula], text=True)
    return {name: (r["seconds"], r["answer"]) for name, r in json.loads(output).items()}


def in_firthmodels(frame):
    from firthmodels import FirthLogisticRegression

    X = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
    y = frame["y"].to_numpy()

    def everything():
        lower = FirthLogisticRegression().fit(X, y).lrt().conf_int(method="pl")[:, 0]
        return np.roll(lower, 1)  # its intercept comes last

    with warnings.catch_warnings(action="ignore"):
        return {
            "firthmodels, fit": best_time(lambda: FirthLogisticRegression().fit(X, y).coef_),
            "firthmodels, with tests and intervals": best_time(everything),
        }


def study(options):
    job = make("study", options.seed)
    frame = job.frame(pd)
    fit = om.glm(job.formula, frame)

    def firth():
        return om.glm(job.formula, frame, method="firth")

    def like_logistf():
        fitted = firth()
        for name in fitted.names:
            fitted.test(name)
        return fitted.confint()["conf_low"]

    jobs = {
        "confint": (20, lambda: fit.confint()["conf_low"]),
        "drop1": (10, lambda: fit.anova()["statistic"]),
        "step": (10, lambda: om.select(fit, direction="backward").fit.aic),
        "logistf": (4, like_logistf),
        "firthmodels, fit": (2, lambda: firth().coef.values[1:]),
        "firthmodels, with tests and intervals": (2, like_logistf),
    }
    peers = in_r(options.rscript, job, frame) if options.rscript else {}
    peers |= in_firthmodels(frame) if find_spec("firthmodels") else {}
    rows = []
    for name, (goal, function) in jobs.items():
        seconds, answer = best_time(function)
        rows.append({"job": name, "oddsmith, s": seconds, "goal": goal})
        if name in peers:
            theirs, expected = peers[name]
            gap = np.max(np.abs(answer - np.array(expected))) / np.max(np.abs(expected))
            rows[-1] |= {"peer, s": theirs, "times faster": theirs / seconds, "difference": gap}
    show("After a fit to the study job", rows)


def robust(options):
    rows = []
    for name in ("dense", "claims"):
        job = make(name, options.seed)
        frame = job.frame(pd)
        seconds, fit = best_time(
            lambda job=job, frame=frame: om.glm(job.formula, frame, job.family, offset=job.offset)
        )
        random = np.random.default_rng(options.seed)
        cases = {kind: (kind, None) for kind in ("HC0", "HC1", "HC2", "HC3")}
        for count in (1_000, 200_000):
            cases[f"{count:,} clusters"] = ("HC0", random.integers(count, size=len(frame)))
        cases["HC3, 1,000 clusters"] = ("HC3", cases["1,000 clusters"][1])
        row = {"job": name, "fit, s": seconds}
        for label, case in cases.items():
            row[label] = best_time(lambda f=fit, case=case: f.with_cov(*case), 1)[0] / seconds
        rows.append(row)
    show("The cost of a robust covariance, in fits (goal: at most 2)", rows)


def main():
    parts = {"study": study, "robust": robust}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help="study, robust or both")
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
