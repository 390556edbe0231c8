"""Data that are hard to read in parts, and the comparison of a streamed fit with one in memory.

The fit in memory is the reference here: other tests hold it to R.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

import oddsmith as om
from oddsmith.execution import MemoryBudget

# Parts of about 1,500 rows, however few the columns are.
SMALL = MemoryBudget(6e6, is_binding=False, always_streams=True)
N = 6000


@cache
def table():
    """Sorted by a factor, with a level only in the last rows, and one only where x is missing."""
    rng = np.random.default_rng(7)
    g = np.sort(rng.choice(list("abcd"), N)).astype(object)
    g[-25:] = "last"
    x, z = rng.normal(3, 2, N), rng.gamma(2, 2, N).round(1)
    eta = -1 + 0.3 * x - 0.1 * z + 0.4 * (g == "b")
    g[:3], x[:3] = "lost", np.nan
    x[rng.random(N) < 0.02] = np.nan
    years = rng.uniform(0.2, 2, N)
    y = rng.random(N) < 1 / (1 + np.exp(-eta))
    frame = {
        "y": y.astype(np.int64),
        "answer": np.where(y, "yes", "no"),
        "count": rng.negative_binomial(3, 3 / (3 + years * np.exp(0.3 * eta))),
        "amount": rng.gamma(3, np.exp(0.2 * eta)),
        "hits": rng.binomial(5, 1 / (1 + np.exp(-eta))),
        "grade": np.digitize(eta + rng.logistic(size=N), [-1, 0.5]),
        "x": x,
        "z": z,
        "g": g.tolist(),
        "h": rng.choice(["u", "v", "w"], N),
        "k": rng.integers(1, 4, N),
        "flag": rng.random(N) < 0.3,
        "years": years,
        "w": rng.integers(0, 4, N),
        "site": rng.integers(0, 60, N),
        "person": [f"p{k}" for k in rng.integers(0, N // 2, N)],
    }
    return pl.DataFrame(frame).fill_nan(None)


def write_files(frame, folder, suffix):
    """Uneven files, one of them empty, that differ in column order and integer width."""
    n = len(frame)
    for k, (start, stop) in enumerate(pairwise([0, 1, n // 3, n // 3, n - 30, n])):
        part = frame[start:stop]
        if k % 2:
            part = part.select(part.columns[::-1]).cast({pl.Int64: pl.Int16})
        path = folder / f"part-{k}.{suffix}"
        part.write_parquet(path) if suffix == "parquet" else part.write_csv(path)
    return str(folder / f"part-*.{suffix}")


def is_streamed(fit):
    return fit._model.require_data("The test", chunked=True)[0].streamed is not None


def assert_same_table(found, wanted, rtol=1e-7):
    assert list(found) == list(wanted)
    assert (found.title, found.notes) == (wanted.title, wanted.notes)
    for name in wanted:
        if wanted[name].dtype.kind == "f":
            atol = 1e-300 if name == "p_value" else 1e-10
            own = 1e-4 if name == "p_value" else rtol
            np.testing.assert_allclose(found[name], wanted[name], own, atol, err_msg=name)
        else:
            assert list(found[name]) == list(wanted[name])


def assert_same_fit(found, wanted):
    assert is_streamed(found)
    assert (found.names, found.status, found.nobs) == (wanted.names, wanted.status, wanted.nobs)
    assert found._model.record.row_counts == wanted._model.record.row_counts
    assert found._model.record.spec.state.ranges == wanted._model.record.spec.state.ranges
    np.testing.assert_allclose(found.coef, wanted.coef, 1e-8, 1e-10)
    np.testing.assert_allclose(found.se, wanted.se, 1e-8)
    for name in ("deviance", "null_deviance", "loglik", "df_resid", "dispersion"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), 1e-8, err_msg=name)


def both(formula, data, frame=None, **options):
    """A model fitted in parts and in memory, once they are seen to agree."""
    found = om.glm(formula, data, memory=SMALL, **options)
    wanted = om.glm(formula, table() if frame is None else frame, **options)
    assert_same_fit(found, wanted)
    return found, wanted
