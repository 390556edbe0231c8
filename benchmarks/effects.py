"""Time average marginal effects beside statsmodels and R's marginaleffects, and compare answers.

    python benchmarks/effects.py [JOB ...] [--scale S] [--rscript PATH]

Each tool fits the model first, untimed, and then gives the effect of every variable with its
standard error. The peers build dummy matrices, so they sit out the largest jobs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, show
from workloads import WORKLOADS, make

import oddsmith as om

# Rows times columns squared, beyond which a peer takes many minutes.
MOST_WORK = {"statsmodels": 5e8, "marginaleffects": 5e7}
# The peers differentiate numerically, so answers agree to within this many standard errors.
AGREEMENT = 0.01


def statsmodels(job, frame):
    """It changes one dummy column at a time, so only its slopes are the same quantities."""
    import statsmodels.formula.api as smf

    if job.family == "binomial":
        fit = smf.logit(job.formula, frame).fit(disp=False)
    else:
        import statsmodels.api as sm

        family = getattr(sm.families, job.family.title())(sm.families.links.Log())
        fit = smf.glm(job.formula, frame, family=family, offset=frame.get(job.offset)).fit()
    seconds, result = best_time(lambda: fit.get_margeff(dummy=bool(job.factors)))
    if job.offset:  # which it leaves out of the means
        return seconds, {}
    pairs = zip(result.margeff, result.margeff_se, strict=True)
    found = dict(zip(fit.params.index[1:], pairs, strict=True))
    return seconds, {(name, "slope"): found[name] for name in job.numeric}


def marginaleffects(job, frame, rscript):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "data.csv", index=False)
        formula = job.formula + (f" + offset({job.offset})" if job.offset else "")
        script = Path(__file__).with_suffix(".R")
        command = [rscript, script, path, formula, job.family, job.link]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return result["seconds"], {
        (row["term"], row["contrast"].replace("dY/dX", "slope")): (
            row["estimate"],
            row["std.error"],
        )
        for row in result["effects"]
    }


def run(name, options):
    job = make(name, scale=options.scale)
    frame = job.frame(pd)
    fitting, fit = best_time(
        lambda: om.glm(job.formula, frame, job.family, job.link, offset=job.offset), seconds=1
    )
    seconds, table = best_time(fit.effects)
    ours = {(row["term"], row["contrast"]): row for row in table.to_dicts()}
    peers = {"statsmodels": lambda: statsmodels(job, frame)}
    if options.rscript:
        peers["marginaleffects"] = lambda: marginaleffects(job, frame, options.rscript)
    work = len(frame) * len(fit.names) ** 2
    results = {peer: call() for peer, call in peers.items() if work <= MOST_WORK[peer]}
    gaps = [
        np.abs(np.subtract(theirs, (ours[key]["estimate"], ours[key]["std_error"]))).max()
        / ours[key]["std_error"]
        for _, answers in results.values()
        for key, theirs in answers.items()
    ]
    row = {"job": name, "effects": len(table), "fit": 1000 * fitting, "Oddsmith": 1000 * seconds}
    row |= {peer: 1000 * result[0] for peer, result in results.items()}
    row["ratio"] = min((result[0] for result in results.values()), default=np.nan) / seconds
    row["agree"] = "" if not gaps else "yes" if np.max(gaps) < AGREEMENT else "NO"
    print(row, f"largest difference {np.max(gaps, initial=0):.1e}", file=sys.stderr)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rscript", help="an Rscript that has marginaleffects and jsonlite")
    options = parser.parse_args()
    rows = [run(name, options) for name in options.jobs]
    show("Milliseconds; the ratio is the fastest peer's time to Oddsmith's", rows)
    sys.exit(any(row["agree"] == "NO" for row in rows))


if __name__ == "__main__":
    main()
