"""Multiple imputation against mice, and the coverage of pooled intervals.

The arguments are the jobs to run: students, numbers, mixed and coverage. The default is the first
three, which need an `Rscript` with mice on the path. Writing and reading R's copy of the data is
not timed.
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

MICE = """
arguments <- commandArgs(TRUE)
suppressMessages(library(mice))
data <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
binary <- sapply(data, function(values) length(unique(na.omit(values))) == 2)
data[binary] <- lapply(data[binary], factor)
for (name in grep("^grade", names(data))) data[[name]] <- ordered(data[[name]])
invisible(mice(head(data, 200), m = 1, maxit = 1, printFlag = FALSE))
m <- as.integer(arguments[2])
time <- system.time(mice(data, m = m, maxit = as.integer(arguments[3]), printFlag = FALSE))
# The lesser of the elapsed and CPU times, so that a busy machine cannot raise a ratio.
cat(min(time[[3]], sum(time[1:2])))
"""


def mixed(rows=10_000):
    """Ten numbers, four binary columns, two of four labels and two of five grades; 15% missing."""
    rng = np.random.default_rng(0)
    z = 0.6 * rng.standard_normal(rows) + 0.8 * rng.standard_normal((18, rows))
    columns = {f"x{k}": np.exp(z[k] / 2) if k % 3 == 0 else z[k] for k in range(10)}
    columns |= {f"binary{k}": (z[10 + k] > k / 3).astype(int) for k in range(4)}
    for k in range(2):
        utility = np.outer([0, 1, -1, 0.5], z[14 + k]) + rng.gumbel(size=(4, rows))
        columns[f"label{k}"] = np.array(list("abcd"))[utility.argmax(axis=0)]
        columns[f"grade{k}"] = np.digitize(z[16 + k], [-1, -0.3, 0.3, 1])
    chance = expit(z[1] - 2.1)
    return pl.DataFrame(columns).with_columns(
        pl.when(pl.Series(rng.random(rows) > chance)).then(name) for name in columns if name != "x1"
    )


def timed(name, frame, m, iterations):
    methods = {name: "ordinal" for name in frame.columns if name.startswith("grade")}
    ours, _ = best_time(lambda: om.impute(frame, m, methods=methods, iterations=iterations), 1)
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "impute.R")
        frame.write_csv(data)
        script.write_text(MICE)
        command = ["Rscript", script, data, str(m), str(iterations)]
        # mice is several times slower with a threaded BLAS.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        theirs = float(subprocess.check_output(command, text=True, env=environment))
    times = {"oddsmith": ours, "mice": theirs, "ratio": theirs / ours}
    return {"data": name, "rows": len(frame), "m": m, "iterations": iterations, **times}


def coverage(replicates=1000, n=400):
    """A logistic model whose predictors of each type are missing according to the outcome."""
    rng, truth = np.random.default_rng(1), np.array([-0.8, 0.5, 0.5, 0.7, 0.6, -0.5, 0.3])
    formula, tables, rejected = "y ~ z + x + b + label + grade", {"imputed": [], "dropped": []}, []
    for replicate in range(replicates):
        z, x = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n).T
        b, grade = rng.random(n) < expit(z), np.digitize(z + rng.logistic(size=n), [-1, 0, 1])
        label, noise = rng.integers(3, size=(2, n))
        y = rng.random(n) < expit(truth @ [np.ones(n), z, x, b, label == 1, label == 2, grade])
        columns = {"x": x, "b": b * 1, "grade": grade}
        columns |= {"label": np.array(list("abc"))[label], "noise": np.array(list("abc"))[noise]}
        chance = expit(-1.8 + z * (2 * y - 1))
        frame = pl.DataFrame({"y": y, "z": z, **columns}).with_columns(
            pl.when(pl.Series(rng.random(n) > chance)).then(name) for name in columns
        )
        imputed = om.impute(frame, 10, seed=replicate, methods={"grade": "ordinal"}, iterations=5)
        tables["imputed"].append(om.glm(formula, imputed).table())
        tables["dropped"].append(om.glm(formula, frame).table())
        rejected.append(om.glm(f"{formula} + noise", imputed).test("noise")["p_value"][0] < 0.05)
    result = {"term": tables["imputed"][0]["term"], "true": truth}
    for name, own in tables.items():
        estimate, low, high = (
            np.array([table[column] for table in own])
            for column in ("estimate", "conf_low", "conf_high")
        )
        result[f"{name}: mean"] = estimate.mean(axis=0)
        result[f"{name}: coverage"] = ((low < truth) & (truth < high)).mean(axis=0)
    print(om.Table(result, f"{replicates:,} studies of {n} rows", digits=3).to_markdown())
    print(f"\nD1 rejects a true null hypothesis in {np.mean(rejected):.1%} of them.")


if __name__ == "__main__":
    jobs, rows = sys.argv[1:] or ["students", "numbers", "mixed"], []
    if "students" in jobs:
        students = pl.read_csv(Path(__file__).parents[1] / "examples" / "students.csv")
        rows.append(timed("students", students, 20, 10))
    if "numbers" in jobs:
        rows.append(timed("numbers", mixed(20_000).select("^x.$"), 4, 5))
    if "mixed" in jobs:
        rows.append(timed("mixed", mixed(), 2, 5))
    if rows:
        show("Seconds to impute", rows)
    if "coverage" in jobs:
        coverage()
