"""R's tables, in the forms that users give them."""

import numpy as np
import pandas as pd
from support import CHALLENGER, fixture

import oddsmith as om

R = fixture("tables")
BERKELEY = CHALLENGER.with_name("berkeley.csv")


def array_of(table):
    return np.reshape(table["counts"], [len(levels) for levels in table["axes"].values()])


def fit_of(table, model, **options):
    table = R["tables"][table] if isinstance(table, str) else table
    return om.loglinear(model, array_of(table), axes=table["axes"], **options)


def cells_of(table):
    """One row for each cell, with its count in n."""
    index = pd.MultiIndex.from_product(table["axes"].values(), names=list(table["axes"]))
    return pd.Series(table["counts"], index, name="n").reset_index()


def rows_of(table):
    """One row for each observation."""
    cells = cells_of(table)
    return cells.loc[cells.index.repeat(cells["n"])].drop(columns="n")
