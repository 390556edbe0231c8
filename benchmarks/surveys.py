"""Survey fits beside R's svyglm, and how clustered covariances grow.

Jobs: survey, replicates, ways, hc3 and streamed. The default is all. The first two need `Rscript`
with survey; set RSCRIPT to use another. Writing and reading R's copy of the data is not timed.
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

NAMES = [f"x{k}" for k in range(8)]
FORMULA = "y ~ " + " + ".join(NAMES)
SVYGLM = """
suppressMessages(library(survey))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
# The lesser of the elapsed and CPU times, so that a busy machine cannot raise a ratio.
seconds <- function(time) min(time[[3]], sum(time[1:2]))
made <- seconds(system.time(design <- eval(str2lang(arguments[3]))))
fit <- function() svyglm(as.formula(arguments[2]), design, family = quasibinomial())
times <- replicate(as.integer(arguments[4]), seconds(system.time(found <<- fit())))
cat(format(c(made, min(times), SE(found)), digits = 12))
"""


def visits(subjects, each=8):
    """Some visits of each subject, who has a weight and is in one of 50 strata."""
    rng, rows = np.random.default_rng(0), subjects * each
    z = rng.standard_normal((len(NAMES) + 1, rows))
    x = 0.5 * rng.standard_normal(rows) + 0.75 * z[1:] + 0.45 * z[:-1]
    ids = np.repeat(np.arange(subjects), each)
    eta = rng.normal(0, 0.2, len(NAMES)) @ x + rng.normal(-0.5, 1, subjects)[ids]
    design = {"id": ids, "stratum": ids % 50, "w": rng.uniform(50, 300, subjects)[ids]}
    y = (rng.random(rows) < expit(eta)).astype(int)
    return pl.DataFrame(dict(zip(NAMES, x, strict=True)) | design | {"y": y})


def beside_r(name, frame, survey, design, repeats):
    seconds, se = best_time(lambda: np.asarray(om.glm(FORMULA, frame, survey=survey).se), 1)
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "fit.R")
        frame.write_csv(data)
        script.write_text(SVYGLM)
        command = [
            os.environ.get("RSCRIPT", "Rscript"),
            script,
            data,
            FORMULA,
            design,
            str(repeats),
        ]
        made, taken, *theirs = map(float, subprocess.check_output(command, text=True).split())
    times = {"oddsmith": seconds, "svyglm": taken, "ratio": taken / seconds, "R's design": made}
    return {"design": name, **times, "gap in SE": np.abs(se / theirs - 1).max()}


def survey():
    frame, design = visits(20_000), "svydesign(~id, strata = ~stratum, weights = ~w, data = data)"
    rows = [
        beside_r("PSUs", frame, om.Survey(psu="id"), "svydesign(~id, probs = ~1, data = data)", 2),
        beside_r("weights, strata, PSUs", frame, om.Survey("w", "stratum", "id"), design, 2),
    ]
    show("Seconds for 160,000 rows in 20,000 PSUs", rows)


def replicates():
    frame, rng = visits(2_500), np.random.default_rng(1)
    factors = rng.choice([0.5, 1.5], (80, 2_500))[:, frame["id"]]
    frame = frame.with_columns((frame["w"] * own).alias(f"r{k}") for k, own in enumerate(factors))
    design = (
        "svrepdesign(data = data, weights = ~w, repweights = '^r[0-9]', type = 'Fay', rho = 0.5)"
    )
    survey = om.Survey("w", replicates="r*", fay=0.5)
    show("Seconds for 20,000 rows", [beside_r("80 replicates", frame, survey, design, 1)])


def added(fit, **options):
    return best_time(lambda: fit.with_cov(**options).se, 0.5)[0]


def ways():
    rows = []
    for size in 100_000, 1_000_000:
        frame, rng = visits(size // 8), np.random.default_rng(1)
        labels = [rng.integers(size // share, size=size) for share in (20, 50)]
        fit = om.glm(FORMULA, frame)
        times = {"one way": added(fit, cluster=labels[0]), "two ways": added(fit, cluster=labels)}
        rows.append({"rows": size, **times})
    show("Seconds that clustering adds, with 20 and 50 rows to a cluster", rows)


def hc3():
    rows = []
    for size in 100_000, 1_000_000:
        fit, rng = om.glm(FORMULA, visits(size // 8)), np.random.default_rng(1)
        rows.append({"rows": size})
        for each in 5, 20, 1000:
            labels = rng.integers(size // each, size=size)
            rows[-1][f"{each} to a cluster"] = added(fit, cov="HC3", cluster=labels)
    show("Seconds that clustered HC3 adds", rows)


def streamed():
    rows = []
    for size in 400_000, 2_000_000:
        with tempfile.TemporaryDirectory() as folder:
            frame = visits(size // 4, 4).sample(fraction=1, shuffle=True, seed=1)
            frame.write_parquet(path := Path(folder, "rows.parquet"), row_group_size=20_000)
            fit = om.glm(FORMULA, path, memory="50MB")
            rows.append(
                {"rows": size} | {c: added(fit, cov=c, cluster="id") for c in ("HC0", "HC3")}
            )
    show("Seconds that streamed clusters of 4 rows add, in 50 MB", rows)


JOBS = {job.__name__: job for job in (survey, replicates, ways, hc3, streamed)}
if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
