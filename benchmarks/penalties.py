"""Time penalised paths beside glmnet, adelie and glum, on the same strengths.

    python benchmarks/penalties.py [JOB ...] [--seed N] [--peers glmnet,adelie,glum]

glmnet needs Rscript on the path. Install adelie with `pip install ipython; pip install --no-deps
adelie`, since it asks for an older NumPy. glum is never the fastest, and runs only if named.
"""

import argparse
import multiprocessing
import subprocess
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from timing import best_time, show

import oddsmith as om

R_SCRIPT = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1])
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); strengths <- read("strengths")
x <- if (file.exists("i")) sparseMatrix(read("i"), p = read("p"), x = read("x"), index1 = FALSE,
  dims = c(length(y), length(read("p")) - 1)) else matrix(read("x"), length(y))
glmnet.control(fdev = 0, devmax = 1)
fit <- if (a[3] == "cv") cv.glmnet else glmnet
times <- c()
while (sum(times) < 1 && length(times) < 8) times <- c(times, system.time(
  fit(x, y, family = a[2], lambda = strengths, alpha = as.numeric(a[4])), FALSE)[["elapsed"]])
cat(min(times))
"""


def correlated(rng, rows, count):
    """Columns with a common factor, and a likeness between neighbours."""
    z = rng.standard_normal((count + 1, rows))
    return (0.5 * rng.standard_normal(rows) + 0.75 * z[1:] + 0.45 * z[:-1]).T


def uneven(rng, rows, levels):
    share = 1 / np.sqrt(np.arange(1, levels + 1))
    return rng.choice(levels, rows, p=share / share.sum())


def words(rng, rows, count):
    cells = np.repeat(np.arange(rows), 40), uneven(rng, 40 * rows, count)
    return sparse.csc_matrix((np.ones(40 * rows), cells), (rows, count))


def response(rng, X, family, active, size):
    def eta():
        beta = np.zeros(X.shape[1])
        beta[rng.choice(len(beta), active, replace=False)] = rng.normal(0, size, active)
        return X @ beta - 0.5

    if family == "multinomial":
        return (np.array([eta() for _ in range(4)]) + rng.gumbel(size=(4, X.shape[0]))).argmax(0)
    if family == "binomial":
        return (rng.random(X.shape[0]) < expit(eta())).astype(float)
    return rng.poisson(np.exp(eta())) if family == "poisson" else rng.normal(eta())


def claims(rng):
    """Four numeric columns and five factors. The peers are given their sparse design matrix."""
    x, rows = correlated(rng, 500_000, 4), 500_000
    data, eta, parts = {f"x{j}": x[:, j].copy() for j in range(4)}, x @ rng.normal(0, 0.3, 4), [x]
    for j, levels in enumerate((5, 12, 40, 100, 500)):
        data[f"g{j}"] = codes = uneven(rng, rows, levels)
        eta += (rng.normal(0, 0.3, levels) * (rng.random(levels) < 0.4))[codes]
        parts.append(sparse.csc_matrix((np.ones(rows), (np.arange(rows), codes))))
    data["y"] = rng.poisson(np.exp(eta - 2)).astype(float)
    return sparse.hstack(parts, "csc"), data


CLAIMS = "y ~ x0 + x1 + x2 + x3 + " + " + ".join(f"factor(g{j})" for j in range(5))
# The matrix and its shape, the family, the true model's size and coefficients, the smallest
# strength as a share of the largest, and the lasso's share.
JOBS = {
    "tall": (correlated, 100_000, 200, "binomial", 30, 0.2, 0.001, 1),
    "study": (correlated, 5_000, 50, "binomial", 10, 0.4, 0.001, 1),
    "wide": (correlated, 500, 20_000, "binomial", 20, 0.8, 0.01, 1),
    "sparse": (words, 50_000, 20_000, "binomial", 1_000, 1.0, 0.05, 1),
    "claims": (None, 500_000, 661, "poisson", 0, 0, 0.001, 1),
}
JOBS |= {f"{name}_cv": JOBS[name] for name in ("study", "wide")}
OTHER_JOBS = {
    "tall_poisson": (correlated, 60_000, 120, "poisson", 20, 0.15, 0.001, 1),
    "tall_gaussian": (correlated, 100_000, 200, "gaussian", 30, 0.2, 0.001, 1),
    "square": (correlated, 3_000, 1_000, "binomial", 30, 0.3, 0.01, 1),
    "wide_gaussian": (correlated, 300, 40_000, "gaussian", 20, 0.8, 0.01, 1),
    "wide_poisson": (correlated, 800, 10_000, "poisson", 15, 0.25, 0.01, 1),
    "wide_elastic_net": (correlated, 500, 20_000, "binomial", 20, 0.8, 0.01, 0.5),
    "sparse_gaussian": (words, 30_000, 50_000, "gaussian", 1_000, 1.0, 0.05, 1),
    "multinomial": (correlated, 10_000, 50, "multinomial", 10, 0.4, 0.001, 1),
    "wide_multinomial": (correlated, 300, 5_000, "multinomial", 10, 0.8, 0.02, 1),
}


def moments(X):
    squares = X.multiply(X) if sparse.issparse(X) else X * X
    means = np.asarray(X.mean(axis=0)).ravel()
    return means, np.sqrt(np.asarray(squares.mean(axis=0)).ravel() - means**2).clip(1e-100)


def violation(X, y, family, path, ratio):
    """The worst violation of the optimality conditions, as a share of the largest strength."""
    (means, scales), worst = moments(X), 0.0
    inverse = {"binomial": expit, "poisson": np.exp, "gaussian": np.asarray}.get(family)
    for strength, coef in zip(path.strengths[::3], path.coef[::3], strict=True):
        coef = coef.reshape(-1, X.shape[1] + 1).T
        eta, beta = X @ coef[1:] + coef[0], coef[1:] * scales[:, None]
        errors = inverse(eta) - y[:, None] if inverse else softmax(eta, 1) - np.eye(4)[y]
        slope = (X.T @ errors / len(y) - np.outer(means, errors.mean(0))) / scales[:, None]
        slope += strength * ((1 - ratio) * beta + ratio * np.sign(beta))
        worst = max(worst, (np.abs(slope) - strength * ratio * (beta == 0)).max())
    return worst / path.strengths[0]


def glmnet(X, y, family, strengths, ratio, choose):
    arrays = {"x": X.data, "i": X.indices, "p": X.indptr} if sparse.issparse(X) else {"x": X.T}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (arrays | {"y": y, "strengths": strengths}).items():
            np.asarray(values, float).tofile(Path(folder, name))
        Path(folder, "fit.R").write_text(R_SCRIPT)
        command = ["Rscript", Path(folder, "fit.R"), folder, family, choose, str(ratio)]
        return float(subprocess.check_output(command))


def adelie(X, y, family, strengths, ratio):
    import adelie as ad

    y = np.eye(4)[y] if family == "multinomial" else y.astype(float)
    options = {"alpha": ratio, "lmda_path": strengths, "early_exit": False, "progress_bar": False}
    means, scales = moments(X)
    # It is given columns that are already standardised, which is its quickest input.
    if sparse.issparse(X):
        matrix = ad.matrix.sparse(sparse.csc_matrix(X.multiply(1 / scales)))
    else:
        matrix = np.asfortranarray((X - means) / scales)
    fit = partial(ad.grpnet, matrix, getattr(ad.glm, family)(y), **options)
    return min(best_time(partial(fit, n_threads=count), 0.5)[0] for count in (1, 2))


def glum(X, y, family, strengths, ratio):
    from glum import GeneralizedLinearRegressor

    options = {"alpha": strengths, "l1_ratio": ratio, "scale_predictors": True}
    model = GeneralizedLinearRegressor(family=family, alpha_search=True, **options)
    return best_time(lambda: model.fit(X, y), 0.5)[0]


def run(name, seed, peers):
    warnings.simplefilter("ignore")
    make, rows, count, family, active, size, share, ratio = (JOBS | OTHER_JOBS)[name]
    rng, choose = np.random.default_rng(seed), "cv" if name.endswith("_cv") else "bic"
    if make is None:
        X, data = claims(rng)
        y, n_bytes = data["y"], sum(column.nbytes for column in data.values())
    else:
        y = response(rng, X := make(rng, rows, count), family, active, size)
        n_bytes = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    outcomes = np.eye(4)[y] if family == "multinomial" else y[:, None]
    top = np.abs(X.T @ (outcomes - outcomes.mean(0)) / moments(X)[1][:, None]).max() / len(y)
    strengths = np.geomspace(top, top * share, 100) / ratio

    def ours():
        penalty = om.Penalty(ratio, strengths, choose=choose)
        if make is None:
            return om.glm(CLAIMS, data, family, penalty=penalty)
        return om.glm_arrays(X, y, family, penalty=penalty)

    seconds, fit = best_time(ours, 0.7)
    times = {}
    if "glmnet" in peers:
        times["glmnet"] = glmnet(X, y, family, strengths, ratio, choose)
    # adelie penalises the classes of a multinomial in groups, which is another problem.
    if "adelie" in peers and choose == "bic" and family != "multinomial":
        times["adelie"] = adelie(X, y, family, strengths, ratio)
    if "glum" in peers and choose == "bic" and count < 2_000 and family != "multinomial":
        times["glum"] = glum(X, y, family, strengths, ratio)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        **{"job": name, "Oddsmith": seconds, **times},
        "times faster": min(times.values(), default=np.nan) / seconds,
        "extra memory / input": peak / n_bytes,
        "violation": violation(X, y, family, fit.path, ratio),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS | OTHER_JOBS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", default="glmnet,adelie", help="of glmnet, adelie and glum")
    given = parser.parse_args()
    # Importing adelie binds a process to one core, so each job has a process of its own.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        rows = [pool.submit(run, name, given.seed, given.peers).result() for name in given.jobs]
    show("Seconds for a path of 100", rows)
