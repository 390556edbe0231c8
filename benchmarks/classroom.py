"""Analysis of variance, the row-by-row procedure and the scikit-learn estimators, beside peers.

python benchmarks/classroom.py [anova] [online] [estimators]

Each time is from the data to the result, and `gap` is the largest difference between the results.
"""

import math
import sys

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression, PoissonRegressor, SGDClassifier
from sklearn.preprocessing import scale
from statsmodels.stats.anova import anova_lm
from timing import best_time, show
from workloads import make

import oddsmith as om
from oddsmith.sklearn import GLMClassifier, GLMRegressor


def race(job, ours, peers):
    seconds, found = best_time(ours, seconds=0.5)
    for name, peer in peers.items():
        theirs, wanted = best_time(peer, seconds=0.5)
        row = {"job": job, "peer": name, "oddsmith ms": 1e3 * seconds, "peer ms": 1e3 * theirs}
        yield row | {"ratio": theirs / seconds, "gap": np.abs(found - wanted).max()}


def anova(n_rows):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.normal(size=n_rows)})
    for name, levels in (("a", "pqr"), ("b", "stuv")):
        frame[name] = pd.Categorical(random.choice(list(levels), n_rows))
    frame["y"] = frame["x"] / 10 + random.normal(size=n_rows)
    formula = "y ~ a * b + x"

    def ours():
        return np.sort(om.glm(formula, frame, "gaussian").anova(2)["sum_sq"])

    def statsmodels():
        return np.sort(anova_lm(smf.ols(formula, frame).fit(), typ=2)["sum_sq"].to_numpy()[:-1])

    return race(f"two-way ANCOVA, {n_rows:,} rows", ours, {"statsmodels": statsmodels})


def online(n_rows, n_columns, epochs):
    random, rate = np.random.default_rng(1), 0.01
    x = random.normal(size=(n_rows, n_columns))
    y = (x.sum(axis=1) / 3 + random.logistic(size=n_rows) > 0) * 1.0
    frame = {f"x{j}": column.copy() for j, column in enumerate(x.T)} | {"y": y}

    def ours():
        return om.online_logistic("y ~ .", frame, rate=rate, epochs=epochs, loss="log").coef.values

    def loop():
        coef, rows = [0.0] * (n_columns + 1), [[1.0, *row] for row in x.tolist()]
        for row, outcome in list(zip(rows, y.tolist(), strict=True)) * epochs:
            eta = sum(b * value for b, value in zip(coef, row, strict=True))
            step = rate * (outcome - 1 / (1 + math.exp(-eta)))
            coef = [b + step * value for b, value in zip(coef, row, strict=True)]
        return np.array(coef)

    def sgd():
        steps = {"learning_rate": "constant", "eta0": rate, "max_iter": epochs, "tol": None}
        model = SGDClassifier("log_loss", penalty=None, shuffle=False, **steps).fit(x, y)
        return np.append(model.intercept_, model.coef_)

    peers = {"SGDClassifier": sgd} | ({"plain loop": loop} if n_rows * epochs <= 1e5 else {})
    return race(f"{n_rows:,} × {n_columns}, epochs: {epochs:,}", ours, peers)


def estimators(name, share, n_classes=2):
    """Columns are standardised, without which L-BFGS is far slower and stops far short."""
    job = make(name, seed=1, scale=share)
    frame = job.frame(pd)
    x = scale(pd.get_dummies(frame[job.numeric + job.factors], drop_first=True, dtype=float))
    y, weights = frame["y"].to_numpy(), None
    ours, theirs, settings = GLMClassifier(), LogisticRegression, {"C": np.inf}
    if job.family == "poisson":
        weights = np.exp(frame[job.offset].to_numpy())
        y, ours, theirs, settings = (
            y / weights,
            GLMRegressor("poisson"),
            PoissonRegressor,
            {"alpha": 0},
        )
    elif n_classes > 2:
        random = np.random.default_rng(1)
        eta = x @ random.normal(0, 0.2, (x.shape[1], n_classes))
        y = (eta + random.gumbel(size=eta.shape)).argmax(axis=1)

    def fitted(model):
        return lambda: model.fit(x, y, weights).coef_

    peers = {
        f"{theirs.__name__}, {solver}": fitted(theirs(solver=solver, max_iter=1000, **settings))
        for solver in ("lbfgs", "newton-cholesky")
    }
    classes = f", {n_classes} classes" * (n_classes > 2)
    return race(f"{name}, {x.shape[0]:,} × {x.shape[1]}{classes}", fitted(ours), peers)


CASES = {
    anova: [(60,), (10_000,), (200_000,)],
    online: [(8, 1, 1), (8, 1, 1000), (1000, 5, 100), (100_000, 20, 1), (100_000, 20, 20)],
    estimators: [("tiny", 1), ("study", 1), ("dense", 0.5), ("claims", 0.1), ("dense", 0.1, 5)],
}

if __name__ == "__main__":
    for measure, cases in CASES.items():
        if measure.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            show(measure.__name__, [row for case in cases for row in measure(*case)])
