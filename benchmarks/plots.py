"""The time from a fit to each kind of plot as a PNG, and to a report.

python benchmarks/plots.py [workload ...]

A plot of a million rows should take about as long as a few fits of them.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl
from timing import best_time, show
from workloads import make

import oddsmith as om
from oddsmith.plots.kinds import KINDS, make_plot
from oddsmith.results.plot import image_of


def measure(name, folder):
    job = make(name, seed=1)
    frame, page = job.frame(pl), Path(folder) / "report.html"
    seconds, fit = best_time(
        lambda: om.glm(job.formula, frame, job.family, job.link, offset=job.offset), seconds=0.3
    )
    times = {"the fit": seconds}
    for kind in KINDS:
        if kind != "roc" or job.family == "binomial":
            draw = lambda kind=kind: image_of(make_plot(fit._model, kind, {}).figure())  # noqa: E731
            times[kind] = best_time(draw, seconds=0.1)[0]
    times["report"] = best_time(lambda: fit.report(page), seconds=0.1)[0]
    return times | {"report, MB": page.stat().st_size / 1e6}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = {
            name: measure(name, folder) for name in sys.argv[1:] or ["tiny", "dense", "claims"]
        }
    steps = dict.fromkeys(step for times in found.values() for step in times)
    rows = [{"step": s} | {name: t[s] for name, t in found.items() if s in t} for s in steps]
    show("Plots and the report, in seconds", rows)
