"""Iterative proportional fitting, which gives fitted counts with no design matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.contingency.table import ContingencyTable
from oddsmith.families import Poisson
from oddsmith.models.loglinear.structure import Structure
from oddsmith.solve.solution import Status

# With fewer parameters, Newton's method is quick, and gives their covariance too.
_FEWEST_PARAMETERS = 300
_MOST_CYCLES = 300
# The largest difference between an observed and a fitted margin, in its standard deviations.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class ProportionalFit:
    """The members of a Poisson regression on the cells that need only the fitted counts."""

    observed: Floats
    fitted: Floats
    rank: int
    status: Status = "converged"

    @property
    def df_resid(self) -> int:
        return len(self.observed) - self.rank

    @property
    def deviance(self) -> float:
        return float(np.square(self.residuals("deviance")).sum())

    def predict(self) -> Floats:
        return self.fitted

    @np.errstate(all="ignore")
    def residuals(self, kind: str) -> Floats:
        difference = self.observed - self.fitted
        if kind == "deviance":
            squares = np.maximum(Poisson().deviance(self.observed, self.fitted), 0)
            return np.copysign(np.sqrt(squares), difference)
        return difference / np.sqrt(self.fitted) if kind == "pearson" else difference


def fit_proportionally(table: ContingencyTable, structure: Structure) -> ProportionalFit | None:
    """The fit of a large model to a complete table, or None where Newton's method is needed.

    Where an estimate is infinite the cycles converge too slowly, and so give None.
    """
    sizes = dict(zip(table.names, table.values.shape, strict=True))
    subsets = (combinations(m, k) for m in structure.margins for k in range(len(m) + 1))
    rank = sum(math.prod(sizes[name] - 1 for name in term) for term in set().union(*subsets))
    if rank < _FEWEST_PARAMETERS or structure.linear or not table.present.all():
        return None
    summed = [tuple(k for k, name in enumerate(sizes) if name not in m) for m in structure.margins]
    margins = [table.values.sum(axes, keepdims=True) for axes in summed]
    fitted = np.ones(table.values.shape)
    for _ in range(_MOST_CYCLES):
        largest = 0.0
        for axes, observed in zip(summed, margins, strict=True):
            current = fitted.sum(axes, keepdims=True)
            largest = max(largest, (np.abs(observed - current) / np.sqrt(observed)).max())
            fitted *= observed / current
        if largest < _TOLERANCE:
            return ProportionalFit(table.values.ravel(), fitted.ravel(), rank)
    return None
