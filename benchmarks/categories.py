"""Multinomial and ordinal fits of 500,000 rows, 20 columns and 5 classes, against their peers.

Each goes from a frame to coefficients and standard errors, but scikit-learn gives no errors. The
slow peers are compared on a fifth of the rows unless the argument is `full`, which takes minutes.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from timing import best_time, show

import oddsmith as om

ROWS, COLUMNS, CLASSES = 500_000, 20, 5
NAMES = [f"x{k}" for k in range(COLUMNS)]
FORMULA = "y ~ " + " + ".join(NAMES)


def make(ranked, n_rows, shared):
    """Columns in standard units, with `shared` times a part that they have in common."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((n_rows, COLUMNS)) + shared * rng.standard_normal((n_rows, 1))
    if ranked:
        latent = x @ rng.normal(0, 0.25, COLUMNS) + rng.logistic(size=n_rows)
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
    design = np.column_stack([np.ones(len(frame)), frame[NAMES]])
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


def run(title, function, frame, peers):
    seconds, (coef, _) = best_time(lambda: ours(function, frame))
    rows = [{"library": "oddsmith", "seconds": seconds}]
    for name, (timer, peer) in peers.items():
        taken, (theirs, _) = timer(partial(peer, frame))
        gap = np.abs(theirs - coef).max()
        rows.append({"library": name, "seconds": taken, "ratio": taken / seconds, "gap": gap})
    show(f"{title}, {len(frame):,} rows", rows)


warnings.simplefilter("ignore")
quickest = {"scikit-learn lbfgs": (best_time, partial(scikit_learn, solver="lbfgs"))}
others = {
    "scikit-learn newton-cholesky": (once, partial(scikit_learn, solver="newton-cholesky")),
    "statsmodels": (once, mnlogit),
}
run("Multinomial, correlated columns", om.multinomial, make(False, ROWS, 0.5), quickest)
# The best case for L-BFGS, which then needs only a few steps.
run("Multinomial, independent columns", om.multinomial, make(False, ROWS, 0), quickest)
fewer = ROWS if sys.argv[1:] == ["full"] else ROWS // 5
run("Multinomial, correlated columns", om.multinomial, make(False, fewer, 0.5), others)
run("Ordinal", om.ordinal, make(True, fewer, 0.5), {"statsmodels": (once, ordered_model)})
