"""Time the jobs of workloads.py beside the peers, and check that the answers agree.

    python benchmarks/fits.py [JOB ...] [--seed N] [--scale S] [--strings] [--interactions]

Each tool runs in a process of its own, so that its peak memory is its own. Memory needs Linux.
"""

import argparse
import multiprocessing
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import peers
import polars as pl
from timing import best_time, show
from workloads import WORKLOADS, make

# Each entry's function and frame library.
OURS = {"pandas": (peers.oddsmith, pd), "Polars": (peers.oddsmith, pl)}
PEERS = {
    "statsmodels": (peers.statsmodels, pd),
    "glum": (peers.glum, pd),
    "scikit-learn": (peers.sklearn, pd),
    "rustystats": (peers.rustystats, pl),
}
# These hold several copies of the dummy matrix, and run out of memory beyond so many entries.
MOST_ENTRIES = {"statsmodels": 7e7, "rustystats": 2.5e8}
# The peers stop early, so answers agree if they differ by less than this many standard errors.
AGREEMENT = 0.05


def build(name, options, library):
    job = make(name, options.seed, options.scale)
    frame = job.frame(library)
    if options.strings and job.factors:
        text = pl.String if library is pl else "str"
        frame = (frame.cast if library is pl else frame.astype)(dict.fromkeys(job.factors, text))
    # The last numeric column with the second factor, and the first two factors with each other.
    pairs = [job.numeric[-1:] + job.factors[1:2], job.factors[:2]] if options.interactions else []
    pairs = [pair for pair in pairs if len(pair) == 2 and name != "regions"]
    described = SimpleNamespace(
        **{key: value for key, value in vars(job).items() if key != "columns"},
        formula=job.formula + "".join(f" + {a}:{b}" for a, b in pairs),
        interactions=pairs,
        compared=job.numeric or ["g0[L0001]"],
    )
    return described, frame


def memory(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(tool, name, options):
    warnings.simplefilter("ignore")
    function, library = (OURS | PEERS)[tool]
    job, frame = build(name, options, library)
    function(job, frame[: max(200, len(frame) // 20)])  # so that imports are not counted as memory
    peak = float("nan")
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")
        before = memory("VmRSS")
        function(job, frame)
        peak = memory("VmHWM") - before
    seconds, answer = best_time(lambda: function(job, frame))
    return seconds, peak, answer


def can_run(tool, name, options):
    rows, numeric, levels, _ = WORKLOADS[name]
    entries = rows * options.scale * (numeric + sum(levels))
    if options.interactions:
        entries += rows * options.scale * np.prod(levels[:2])
    no_formulas = options.interactions and tool == "scikit-learn"
    return entries <= MOST_ENTRIES.get(tool, np.inf) and not no_formulas


def run(name, options):
    results = {}
    for tool in [*OURS, *options.peers]:
        if can_run(tool, name, options):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[tool] = process.submit(measure, tool, name, options).result()
    coef, se = results["pandas"][2]
    gaps = [np.abs(answer[0] - coef) / se for _, _, answer in results.values()]
    gaps += [
        np.abs(answer[1] / se - 1) for _, _, answer in results.values() if answer[1] is not None
    ]
    ours = max(results[tool][0] for tool in OURS)
    fastest = min((results[tool][0] for tool in PEERS if tool in results), default=np.nan)
    times = {"job": name} | {tool: result[0] * 1000 for tool, result in results.items()}
    times |= {"ratio": fastest / ours, "agree": "yes" if np.max(gaps) < AGREEMENT else "NO"}
    print(times, f"largest difference {np.max(gaps):.1e}", file=sys.stderr)
    return times, {"job": name} | {tool: round(result[1], 0) for tool, result in results.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--strings", action="store_true", help="factors as text columns")
    parser.add_argument("--interactions", action="store_true", help="add two interactions")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    options = parser.parse_args()
    times, peaks = zip(*(run(name, options) for name in options.jobs), strict=True)
    show("Milliseconds; the ratio is the fastest peer's to the slower of Oddsmith's two", times)
    show("Peak memory beyond the frame, in MB", peaks)
    sys.exit(any(row["agree"] != "yes" for row in times))


if __name__ == "__main__":
    main()
