"""Three groups of ten with 3, 6 and 8 events, whose estimates are differences of log odds."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om

LOG_ODDS = np.log([3 / 7, 6 / 4, 8 / 2])
COEF = np.r_[LOG_ODDS[0], LOG_ODDS[1:] - LOG_ODDS[0]]


def frame(copies=1):
    events = [int(i < k) for k in (3, 6, 8) for i in range(10)]
    rows = pd.DataFrame({"y": events, "g": np.repeat(list("abc"), 10)})
    return pd.concat([rows] * copies, ignore_index=True)


def assert_right(fit):
    np.testing.assert_allclose(np.asarray(fit.coef), COEF, rtol=1e-7)


def python(*arguments, env=(), **options):
    """Run Python in a process of its own."""
    paths = os.pathsep.join([str(Path(om.__file__).parents[1]), str(Path(__file__).parent)])
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    environment = os.environ | {"PYTHONPATH": paths} | dict(env)
    return subprocess.run([sys.executable, *arguments], env=environment, timeout=120, **options)
