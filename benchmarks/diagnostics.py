"""The cost of the diagnostics, in fits, and the most memory that they take.

python benchmarks/diagnostics.py [workload ...]

Influence should cost at most two fits. No peak should come near that of a dummy matrix.
"""

import sys
import tracemalloc

import polars as pl
from timing import best_time, show
from workloads import make

import oddsmith as om

METHODS = ["influence", "residuals", "vif", "performance", "check"]


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(name):
    job = make(name, seed=1)
    frame = job.frame(pl)
    seconds, fit = best_time(
        lambda: om.glm(job.formula, frame, job.family, job.link, offset=job.offset)
    )
    dummies = 8 * len(frame) * len(fit.names) / 1e6
    for method in METHODS:
        taken, _ = best_time(getattr(fit, method), seconds=1.0)
        yield {
            "job": name,
            "method": method,
            "seconds": taken,
            "fits": taken / seconds,
            "peak MB": round(peak_megabytes(getattr(fit, method))),
            "dummy matrix MB": round(dummies),
        }


if __name__ == "__main__":
    names = sys.argv[1:] or ["dense", "claims"]
    show("Diagnostics", [row for name in names for row in measure(name)])
