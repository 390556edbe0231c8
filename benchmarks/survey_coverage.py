"""How often 95% intervals and 5% tests are right under a survey design, and in two-way clusters.

python benchmarks/survey_coverage.py [SAMPLES]
"""

import sys

import numpy as np
import polars as pl
from scipy.linalg import hadamard
from scipy.special import expit
from timing import show

import oddsmith as om

FORMULA, STRATA, PSUS, SIZE = "y ~ x + z + g", 15, 40, 40
HALVES = hadamard(16)[1:]


def population(rng):
    """Strata of 40 PSUs of 40 people. The PSUs differ in their risk and in the effect of x."""
    n, psu = STRATA * PSUS * SIZE, np.repeat(np.arange(STRATA * PSUS), SIZE)
    shared = rng.normal(size=(3, STRATA * PSUS))[:, psu]
    x, z = rng.integers(2, size=n), rng.normal(size=n) + shared[0]
    y = rng.random(n) < expit(-1 + (0.8 + 0.4 * shared[1]) * x + 0.7 * z + 0.4 * shared[2])
    columns = {"y": y, "x": x, "z": z, "g": "a", "h": psu // PSUS, "psu": psu % PSUS}
    return pl.DataFrame(columns)


def sample(rng, people):
    """Two PSUs of each stratum, and within them most cases and half of the others."""
    chosen = np.array([rng.choice(PSUS, 2, replace=False) for _ in range(STRATA)])
    first = (np.arange(STRATA)[:, None] * PSUS + chosen).ravel() * SIZE
    rows = people[np.add.outer(first, np.arange(SIZE)).ravel()]
    chance = np.where(rows["y"], 0.9, 0.5)
    half = np.tile(np.repeat([1, -1], SIZE), STRATA)
    rows = rows.with_columns(w=20 / chance, half=half, g=rng.choice(list("abcd"), len(rows)))
    return rows.filter(rng.random(len(rows)) < chance)


def covers(table, truth):
    return table["conf_low"][0] < truth < table["conf_high"][0]


def surveys(rng, samples):
    people = population(rng)
    census, part = (om.glm("y ~ x + z", people, subset=s) for s in (None, "z > 1"))
    slope, effect, found = census.coef["x"], census.effects("x")["estimate"][0], []
    for _ in range(samples):
        rows, design = sample(rng, people), om.Survey("w", "h", "psu")
        factors = 1 + 0.5 * HALVES[rows["h"]] * rows["half"].to_numpy()[:, None]
        fay = om.Survey("w", replicates=factors, fay=0.5, combined=False)
        fit, replicated = (om.glm("y ~ x + z", rows, survey=own) for own in (design, fay))
        domain = om.glm("y ~ x + z", rows, survey=design, subset="z > 1")
        larger = om.glm(FORMULA, rows, survey=design)
        found.append(
            {
                "coefficient": covers(fit.confint(terms=["x"]), slope),
                "coefficient, by Fay's method": covers(replicated.confint(terms=["x"]), slope),
                "coefficient, in a domain": covers(domain.confint(terms=["x"]), part.coef["x"]),
                "average effect": covers(fit.effects("x"), effect),
                "Wald test, 3 df": larger.test("g")["p_value"][0] > 0.05,
                "Rao-Scott test, 3 df": larger.test("g", "lr")["p_value"][0] > 0.05,
            }
        )
    return pl.DataFrame(found).mean().row(0, named=True)


def two_ways(rng, samples, firms, years):
    firm, year = np.indices((firms, years)).reshape(2, -1)

    def shock():
        return (
            rng.normal(size=firms)[firm] + rng.normal(size=years)[year] + rng.normal(size=len(firm))
        )

    found = {"HC0": 0, "HC3": 0}
    for _ in range(samples):
        rows = {"firm": firm, "year": year, "x": shock(), "y": shock() > 0}
        for cov in found:
            fit = om.glm("y ~ x", rows, cluster=["firm", "year"], cov=cov)
            found[cov] += covers(fit.confint(terms=["x"]), 0)
    return {f"{firms} firms by {years} years, {cov}": n / samples for cov, n in found.items()}


count, random = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
shares = surveys(random, count) | two_ways(random, count, 50, 10) | two_ways(random, count, 50, 50)
show("Percentages that are right", [{"what": k, "percent": 100 * v} for k, v in shares.items()])
