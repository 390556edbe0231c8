"""A fit works wherever it is called from, and leaves things as it found them."""

import copy
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal
from threadpoolctl import threadpool_info, threadpool_limits

import oddsmith as om


def large(seed=0, n=70_000):
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(5, 1, n), "g": rng.integers(0, 40, n), "w": rng.random(n)}
    return data | {"y": rng.poisson(2, n).astype(float), "t": rng.random(n) + 1}


def coefficients(seed):
    return om.glm("y ~ x + factor(g)", large(seed), "poisson").coef.tolist()


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info()]


def test_fits_from_several_threads_agree_and_restore_the_blas_setting():
    alone = list(map(coefficients, range(6)))
    with threadpool_limits(2):
        before, threads = blas_threads(), threading.active_count()
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(coefficients, range(6))) == alone
        assert (blas_threads(), threading.active_count()) == (before, threads)


def test_an_error_restores_the_blas_and_numpy_settings():
    coefficients(0)
    with threadpool_limits(2), np.errstate(all="raise"):
        before = blas_threads(), np.geterr()
        with pytest.raises(om.DataError):
            om.glm("y ~ log(x - 5)", large(), "poisson")
        assert (blas_threads(), np.geterr()) == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_fit_after_a_fork():
    expected = coefficients(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(coefficients, [0]).get(timeout=120) == expected


def test_the_callers_data_are_neither_changed_nor_kept():
    data = large()
    original = copy.deepcopy(data)
    fit, twin = (
        om.glm("y ~ x + factor(g)", d, "poisson", weights="w", offset="t") for d in (data, original)
    )
    assert_equal(data, original)
    for column in data.values():
        column[:] = 1
    assert (fit.null_deviance, fit.aic) == (twin.null_deviance, twin.aic)
    assert_equal(fit.predict(), twin.predict())


def test_an_install_with_nowhere_to_cache(tmp_path):
    # A file in the place of each cache folder stops even a superuser from writing there.
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(om.__file__).parent, tmp_path / "oddsmith", ignore=ignored)
    (package / "design" / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    code = (
        "import sys, numpy as np, oddsmith as om; g = np.arange(90_000) % 50;"
        "fit = om.glm('y ~ factor(g)', {'g': g, 'y': g + np.arange(90_000) % 7 / 7}, 'gaussian');"
        "print(round(fit.coef[-1], 2), 'numba' in sys.modules, om.__file__)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | places
    )
    assert output.decode().split() == ["49.0", "True", str(package / "__init__.py")]


def test_a_bad_thread_setting_is_named(monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "many")
    with pytest.raises(om.OddsmithError, match="ODDSMITH_THREADS"):
        coefficients(0)
