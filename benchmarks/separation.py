"""What a separated level costs beside the clean fit, and what a clean fit pays for the guard."""

import cProfile
import pstats

import polars as pl
from timing import best_time, show
from workloads import make

import oddsmith as om


def share_spent_on_separation(fit):
    profile = cProfile.Profile()
    profile.runcall(fit)
    entries = pstats.Stats(profile).stats.items()
    guard = sum(e[3] for (file, _, _), e in entries if file.endswith("solve/separation.py"))
    return guard / max(entry[3] for _, entry in entries)


def run(name, factor, level):
    job = make(name)
    clean = job.frame(pl)
    separated = clean.with_columns(y=pl.when(pl.col(factor) == level).then(0.0).otherwise("y"))

    def fit(frame):
        result = om.glm(job.formula, frame, job.family, offset=job.offset)
        assert len(result.coef)  # the signs of infinite estimates are found only when asked for
        return result

    plain, _ = best_time(lambda: fit(clean))
    hard, result = best_time(lambda: fit(separated))
    assert result.status == "separated"
    return {
        "job": name,
        "level": f"{factor} = {level}",
        "clean": plain * 1000,
        "separated": hard * 1000,
        "ratio": hard / plain,
        "guard, % of clean": 100 * share_spent_on_separation(lambda: fit(clean)),
    }


# L0000 is the reference level, which sends every level's coefficient to infinity.
jobs = [("claims", "g3"), ("regions", "g1"), ("cells", "g4")]
show("Milliseconds", [run(*job, level) for job in jobs for level in ("L0007", "L0000")])
