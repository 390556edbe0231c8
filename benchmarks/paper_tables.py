"""Time `om.odds_table` beside the same table from R's glm, confint, drop1 and emmeans.

python benchmarks/paper_tables.py [ROWS ...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith as om

FORMULA = "ill ~ age + site + smokes * group"
# R gets no test of each level, which is a refit for each, and so has the smaller job.
IN_R = """
suppressMessages(library(emmeans))
rows <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
cat(system.time(suppressMessages(for (terms in c("age", "site", "smokes * group", "%s")) {
  fit <- glm(as.formula(paste("ill ~", terms)), binomial, rows)
  confint(fit); drop1(fit, test = "LRT")
  if (grepl("smokes", terms)) for (spec in c(~ smokes | group, ~ group | smokes))
    confint(contrast(emmeans(fit, spec), "trt.vs.ctrl"))
}))[["elapsed"]])
""" % FORMULA.partition("~")[2]  # noqa: UP031
# Beyond this R takes minutes.
MOST_IN_R = 20_000


def cohort(n_rows: int) -> pl.DataFrame:
    """Simulated rows for the formula."""
    rng = np.random.default_rng(1)
    age, smokes = rng.normal(50, 10, n_rows), rng.choice(["no", "yes"], n_rows)
    ill = 0.03 * age - 2.5 + 0.5 * (smokes == "yes") + rng.logistic(size=n_rows) > 0
    site, group = rng.choice(list("abcde"), n_rows), rng.choice(list("uvw"), n_rows)
    return pl.DataFrame(
        {"ill": 1 * ill, "age": age, "site": site, "smokes": smokes, "group": group}
    )


def seconds_in_r(rows: pl.DataFrame) -> float:
    """The time of the same fits and intervals, without starting R or reading the file."""
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(data := Path(folder, "rows.csv"))
        (script := Path(folder, "table.R")).write_text(IN_R)
        return float(subprocess.check_output(["Rscript", script, data], stderr=subprocess.DEVNULL))


if __name__ == "__main__":
    for n_rows in map(int, sys.argv[1:] or ["500", "20000", "1000000"]):
        rows, times = cohort(n_rows), []
        for _ in range(3 if n_rows <= MOST_IN_R else 1):
            start = time.perf_counter()
            om.odds_table(FORMULA, rows).to_latex()
            times.append(time.perf_counter() - start)
        peer = f", R {seconds_in_r(rows):.2f} s" if n_rows <= MOST_IN_R else ""
        print(f"{n_rows:>9,} rows: {min(times):.3f} s{peer}", flush=True)
