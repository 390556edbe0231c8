"""Missing indicators, bands, new levels and relativities, each beside the plain job.

Run with `python benchmarks/tariffs.py [ROWS ...]`.
"""

import sys
import warnings

import numpy as np
import polars as pl
from timing import best_time, show

import oddsmith as om

RATES = {"family": "poisson", "exposure": "years"}


def policies(n, n_postcodes):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, n_postcodes + 1)
    postcode = rng.choice(n_postcodes, n, p=shares / shares.sum())
    data = {
        "years": rng.uniform(0.1, 1, n),
        "age": rng.integers(18, 80, n).astype(float),
        "value": rng.gamma(3, 1, n),
        "region": np.array(list("abcde"))[rng.integers(0, 5, n)],
        "postcode": np.char.add("p", postcode.astype(str)),
    }
    data["claims"] = rng.poisson(data["years"] * np.exp(1.5 - 0.01 * data["age"]))
    return pl.DataFrame(data).cast({"region": pl.Categorical, "postcode": pl.Categorical})


def jobs(n):
    data = policies(n, n // 500 + 2)
    every_50th = pl.int_range(n) % 50 == 0
    gaps = data.with_columns(value=pl.when(~every_50th).then("value"))
    new = data.with_columns(postcode=pl.when(every_50th).then(pl.lit("new")).otherwise("postcode"))
    formula = "claims ~ ns(age, 4) + value + region + postcode"
    grouped = "claims ~ qcut(age, 10) + qcut(value, 10) + region + lump(postcode, n=50)"
    fit = om.glm(formula, data, **RATES)
    return {
        "fit": lambda: om.glm(formula, data, **RATES),
        'fit, `na="indicator"`': lambda: om.glm(formula, gaps, **RATES, na="indicator"),
        "fit, `qcut`, `lump`, `base=`": lambda: om.glm(grouped, data, **RATES, base="most_exposed"),
        "`predict`": lambda: fit.predict(data),
        '`unseen="average"`': lambda: fit.predict(new, unseen="average"),
        '`scale="terms"`': lambda: fit.predict(data, "terms"),
        "`relativities`": fit.relativities,
    }


def main():
    warnings.simplefilter("ignore", om.OddsmithWarning)
    rows = {}
    for n in map(int, sys.argv[1:] or (1000, 1_000_000)):
        for name, job in jobs(n).items():
            rows.setdefault(name, {"job": name})[f"{n:,} rows, ms"] = 1e3 * best_time(job, 0.4)[0]
    show("Rating factors", list(rows.values()))


if __name__ == "__main__":
    main()
