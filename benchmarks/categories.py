"""Multinomial and ordinal fits of 500,000 rows, 20 columns and 5 classes, against their peers.

Each goes from a frame to coefficients and standard errors, but scikit-learn gives no errors. An
argument scales the rows; statsmodels' ordinal fit alone takes about a minute at full size.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from timing import best_time, show

import oddsmith as om

ROWS, COLUMNS, CLASSES = int(500_000 * float((sys.argv[1:] or [1])[0])), 20, 5
NAMES = [f"x{k}" for k in range(COLUMNS)]
FORMULA = "y ~ " + " + ".join(NAMES)


def make(ranked):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((ROWS, COLUMNS)) + 0.5 * rng.standard_normal((ROWS, 1))
    if ranked:
        latent = x @ rng.normal(0, 0.25, COLUMNS) + rng.logistic(size=ROWS)
        y = np.searchsorted([-1.5, -0.5, 0.4, 1.6], latent)
    else:
        utility = x @ rng.normal(0, 0.2, (COLUMNS, CLASSES)) + np.linspace(0.5, -0.5, CLASSES)
        y = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    return pd.DataFrame(dict(zip(NAMES, x.T, strict=True)) | {"y": y})


def ours(function, frame):
    fit = function(FORMULA, frame)
    return np.asarray(fit.coef), np.asarray(fit.se)


def scikit_learn(frame, solver):
    fit = LogisticRegression(C=np.inf, solver=solver).fit(frame[NAMES], frame["y"])
    coef = np.column_stack([fit.intercept_, fit.coef_])
    return (coef[1:] - coef[0]).ravel(), None


def mnlogit(frame):
    design = np.column_stack([np.ones(ROWS), frame[NAMES]])
    fit = MNLogit(frame["y"].to_numpy(), design).fit(disp=False)
    return fit.params.T.ravel(), fit.bse


def ordered_model(frame):
    model = OrderedModel(frame["y"].to_numpy(), frame[NAMES].to_numpy(), distr="logit")
    fit = model.fit(method="lbfgs", disp=False)
    thresholds = model.transform_threshold_params(fit.params)[1:-1]
    return np.append(thresholds, fit.params[:COLUMNS]), fit.bse


def once(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def rows(function, frame, peers):
    seconds, (coef, _) = best_time(lambda: ours(function, frame))
    yield {"model": function.__name__, "library": "oddsmith", "seconds": seconds}
    for name, (timer, peer) in peers.items():
        taken, (theirs, _) = timer(lambda peer=peer: peer(frame))
        gap = np.abs(theirs - coef).max()
        row = {"library": name, "seconds": taken, "ratio": taken / seconds, "largest gap": gap}
        yield {"model": function.__name__, **row}


warnings.simplefilter("ignore")
nominal = {
    "scikit-learn lbfgs": (best_time, lambda frame: scikit_learn(frame, "lbfgs")),
    "scikit-learn newton-cholesky": (once, lambda frame: scikit_learn(frame, "newton-cholesky")),
    "statsmodels": (once, mnlogit),
}
found = [
    *rows(om.multinomial, make(False), nominal),
    *rows(om.ordinal, make(True), {"statsmodels": (once, ordered_model)}),
]
show(f"{ROWS:,} rows, {COLUMNS} columns and {CLASSES} classes", found)
