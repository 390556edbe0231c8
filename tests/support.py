"""The data sets and R's answers in tests/reference."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

REFERENCE = Path(__file__).parent / "reference"
CHALLENGER = Path(__file__).parents[1] / "examples" / "challenger.csv"


def dataset_path(name):
    return REFERENCE / "data" / f"{name}.csv"


def dataset(name):
    """A data set as a Polars frame. Text stays text, so levels sort as after R's `read.csv`."""
    return pl.read_csv(dataset_path(name), infer_schema_length=None, null_values="NA")


@cache
def fixture(name):
    """The JSON that the R script of this name wrote. It is shared: do not change it."""
    return json.loads((REFERENCE / f"{name}.json").read_text(encoding="utf-8"))


def numbers(values):
    """Numbers from R as an array. jsonlite writes NA, NaN and Inf as text or null."""
    array = np.array(values, object)
    return np.where(array == "NA", None, array).astype(float)


def assert_close(found, wanted, rtol=1e-6, atol=0.0, what=""):
    np.testing.assert_allclose(np.asarray(found, float), numbers(wanted), rtol, atol, err_msg=what)
