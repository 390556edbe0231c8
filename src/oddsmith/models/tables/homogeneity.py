"""The likelihood-ratio test that two variables have the same association in every stratum."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.data import Factor
from oddsmith.diagnostics.moments import meets_cochran
from oddsmith.models.glm import glm

_SPARSE = (
    "The expected counts are too small to trust the p-values for homogeneity. The "
    "Cochran-Mantel-Haenszel test needs only that the strata be large when taken together."
)
_TOO_MANY = "There are too many strata to fit the model of homogeneity, so it is not tested."


class Homogeneity(NamedTuple):
    """The test, with anything that a reader must know of it."""

    deviance: float
    df: int
    caution: str = ""


def likelihood_ratio(counts: Floats) -> Homogeneity:
    """Test the model with no three-way term, on informative strata."""
    if counts.shape[2] == 1:
        return Homogeneity(math.nan, 0)
    counts = counts if len(counts) <= counts.shape[1] else counts.transpose(1, 0, 2)
    n_rows, n_columns, n_strata = counts.shape
    # The engine has no need to discover that the cells of an empty margin are fitted as zero.
    free = (counts.sum(0) > 0) & (counts.sum(1, keepdims=True) > 0)
    if n_rows == 2 and n_strata < limits.DESIGN_COLUMNS - n_columns:
        # The equivalent logit model has one large factor, which costs little however large.
        column, stratum = np.nonzero(free[0])
        yes, no = counts[:, free[0]]
        data = {"yes": yes, "no": no, "column": _factor(column), "stratum": _factor(stratum)}
        fit = glm("cbind(yes, no) ~ column + stratum", data)
        expected = np.outer([1, -1], fit.predict() * (yes + no)) + np.outer([0, 1], yes + no)
    elif n_strata * (n_rows + n_columns) <= limits.COUPLED_COLUMNS:
        data = dict(zip("abk", map(_factor, np.nonzero(free)), strict=True))
        fit = glm("n ~ (a + b + k)^2", data | {"n": counts[free]}, "poisson")
        expected = fit.predict()
    else:
        return Homogeneity(math.nan, 0, _TOO_MANY)
    if not fit.df_resid:
        return Homogeneity(math.nan, 0)
    suffice = meets_cochran(expected[expected > 0][None])
    return Homogeneity(fit.deviance, fit.df_resid, _SPARSE * (not suffice))


def _factor(codes: np.ndarray) -> Factor:
    return Factor(codes, tuple(map(str, range(codes.max() + 1))), declared=True)
