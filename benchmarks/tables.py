"""Log-linear models and stratified analyses, beside statsmodels.

python benchmarks/tables.py

A log-linear job runs from a pandas frame to G², X², the fitted counts and the standard errors. A
stratified job gives the Mantel–Haenszel ratio with its interval, and the Cochran–Mantel–Haenszel
and Breslow–Day tests. statsmodels takes no raw rows, so pandas counts them for it.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import best_time, show

import oddsmith as om

RANDOM = np.random.default_rng(1)


def cells(shape, mean):
    names = list("abcdef"[: len(shape)])
    levels = [[f"{name}{k:02}" for k in range(n)] for name, n in zip(names, shape, strict=True)]
    index = pd.MultiIndex.from_product(levels, names=names)
    counts = RANDOM.poisson(mean * RANDOM.lognormal(0, 0.3, len(index)))
    return pd.Series(counts, index, name="n").reset_index()


def raw_rows(shape, dtype):
    table = cells(shape, 100)
    rows = RANDOM.choice(len(table), 1_000_000, p=table["n"] / table["n"].sum())
    return table.drop(columns="n").take(rows).reset_index(drop=True).astype(dtype)


def counted(rows):
    sizes = rows.groupby(list(rows), observed=True).size()
    return sizes.reindex(pd.MultiIndex.from_product(sizes.index.levels), fill_value=0)


def their_fit(terms, frame):
    frame = frame if "n" in frame else counted(frame).reset_index(name="n")
    fit = smf.glm(f"n ~ {terms}", frame, family=sm.families.Poisson()).fit()
    return fit.deviance, fit.pearson_chi2, fit.fittedvalues.sum(), fit.bse.iloc[0]


def loglinear(terms, frame):
    def ours():
        fit = om.loglinear(f"{'n' if 'n' in frame else ''} ~ {terms}", frame)
        return fit.deviance, fit.pearson, fit.fitted.sum(), fit.se[0]

    return ours, lambda: their_fit(terms, frame)


def all_models(frame):
    models = ["a+b+c", "a*b+c", "a*c+b", "b*c+a", "a*b+a*c", "a*b+b*c", "a*c+b*c", "(a+b+c)**2"]
    return (
        lambda: om.loglinear("n ~ a + b + c", frame).compare_all()["deviance"][:-1],
        lambda: [their_fit(terms, frame)[0] for terms in models],
    )


def stratified(data):
    is_array = isinstance(data, np.ndarray)

    def ours():
        found = om.stratified(data) if is_array else om.stratified("a ~ b | c", data, event="a01")
        return found.odds_ratio, *found.interval, found.cmh["p_value"], found.tarone["statistic"]

    def theirs():
        counts = data if is_array else counted(data).to_numpy().reshape(2, 2, -1)
        found = sm.stats.StratifiedTable(counts)
        tests = found.test_null_odds().pvalue, found.test_equal_odds(adjust=True).statistic
        return found.oddsratio_pooled, *found.oddsratio_pooled_confint(), *tests

    return ours, theirs


def jobs():
    pairs = "(a + b + c)**2"
    yield "2 x 2 x 6, all pairs", loglinear(pairs, cells((2, 2, 6), 150))
    yield "4 x 4 x 3, all models", all_models(cells((4, 4, 3), 50))
    yield "15 x 15 x 15, all pairs", loglinear(pairs, cells((15, 15, 15), 20))
    yield "5^6, all pairs", loglinear("(a + b + c + d + e + f)**2", cells((5,) * 6, 10))
    for dtype in ("str", "category"):
        yield f"1M rows of {dtype}, 4 x 5 x 6", loglinear(pairs, raw_rows((4, 5, 6), dtype))
    for strata in (6, 100_000):
        counts = 1.0 + RANDOM.poisson(20, (2, 2, strata))
        yield f"stratified, 2 x 2 x {strata:,}", stratified(counts)
    for dtype in ("str", "category"):
        yield f"stratified, 1M rows of {dtype}", stratified(raw_rows((2, 2, 50), dtype))


def measure(name, calls):
    (ours, found), (theirs, wanted) = (best_time(call, seconds=1.0) for call in calls)
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-12, err_msg=name)
    return {"job": name, "oddsmith": ours, "statsmodels": theirs, "ratio": theirs / ours}


if __name__ == "__main__":
    show("Tables, in seconds", [measure(*job) for job in jobs()])
