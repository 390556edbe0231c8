"""Scoring one row, and writing and running SQL. Run with `python benchmarks/scoring.py`."""

import duckdb
import numpy as np
import polars as pl
import rustystats as rs
from timing import best_time, show

import oddsmith as om

FORMULAS = {
    "small": "y ~ age + value + region",
    "splines": "y ~ ns(age, 5) * region + log(value) + cut(value, c(0, 1, 2, 5, Inf))",
    "3,000 levels": "y ~ age + value + region + postcode",
}


def policies(n=100_000):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, n).astype(float),
            "value": rng.gamma(3, 1, n),
            "region": rng.choice(list("abcde"), n),
            "postcode": [f"p{k}" for k in rng.integers(0, 3000, n)],
            "y": rng.poisson(0.5, n).astype(float),
        }
    )


def microseconds(function, *arguments):
    return round(1e6 * best_time(lambda: function(*arguments), 0.2)[0], 1)


def main():
    data, rows = policies(), []
    forms = {"dict": data.row(0, named=True), "Polars": data[0], "pandas": data[0].to_pandas()}
    for name, formula in FORMULAS.items():
        fit = om.glm(formula, data, "poisson")
        row = {f"{form}, µs": microseconds(fit.predict, new) for form, new in forms.items()}
        if name == "small":
            terms = dict.fromkeys(["age", "value"], {"type": "linear"})  # noqa: RUF024
            peer = rs.glm_dict(
                "y", terms | {"region": {"type": "categorical"}}, data, family="poisson"
            )
            row["rustystats, µs"] = microseconds(peer.fit().predict, data[0])
        seconds, sql = best_time(lambda fit=fit: fit.to_sql("duckdb"), 0.2)
        query = f"SELECT {sql} AS score FROM data"
        error = np.abs(duckdb.sql(query).fetchnumpy()["score"] / fit.predict(data) - 1).max()
        rows.append({"model": name, **row, "to_sql, ms": 1e3 * seconds, "SQL's error": error})
    show("One row, and SQL", rows)


if __name__ == "__main__":
    main()
