"""Ordinary models with factors of thousands of levels. The arguments are names of jobs.

The peak memory is that of the whole process, so run one job at a time.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, show

import oddsmith as om

# The rows, and the levels of each factor.
JOBS = {
    "one": (100_000, [2_000]),
    "one_large": (1_000_000, [20_000]),
    "pair": (200_000, [3_000, 1_000]),
    "pair_large": (2_000_000, [39_000, 1_000]),
    "equal": (200_000, [3_000, 3_000]),
}


def measure(name):
    rng, (rows, sizes) = np.random.default_rng(0), JOBS[name]
    columns = {f"x{k}": rng.normal(size=rows) for k in range(3)}
    eta = 0.2 * columns["x0"]
    for k, size in enumerate(sizes):
        codes = rng.integers(0, size, rows)
        columns[f"g{k}"] = pl.Series(codes).cast(pl.String)
        eta += rng.normal(0, 0.3, size)[codes]
    formula = f"y ~ {' + '.join(columns)}"
    frame = pl.DataFrame(columns | {"y": 1 * (rng.logistic(size=rows) < eta)})
    om.glm("y ~ x0 + g0", frame[:50_000].filter(pl.col("g0").str.len_chars() < 4))  # loads Numba
    found = {"job": name}
    found["fit"] = best_time(lambda: om.glm(formula, frame).status, 0.5)[0]
    found["peak GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    fit = om.glm(formula, frame)
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "model.json"))
        found["file MB"] = path.stat().st_size / 1e6
        found["open"] = best_time(lambda: om.load(path).status, 0.5)[0]
    if len(sizes) == 1:
        found["confint"] = best_time(fit.confint, 0.5)[0]
    return found


show("Seconds", [measure(name) for name in sys.argv[1:] or ["one", "pair", "equal"]])
