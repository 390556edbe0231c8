"""The conditional precision of a few nested or crossed effects, which needs only NumPy."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.execution.threads import limit_blas_threads_for
from oddsmith.models.mixed.random_design import RandomDesign


class DensePrecision:
    """H and ZΛ as whole matrices. It has the methods of `SchurPrecision`."""

    def __init__(self, design: RandomDesign, weights: Floats) -> None:
        self.design, self.weights, self.rows = design, weights, np.arange(len(weights))
        limit_blas_threads_for(len(weights), design.edges[-1])
        # For each factor, the position of each column's effect in each group.
        self.positions = design.split(np.arange(design.edges[-1]))
        self.matrix = np.zeros((len(weights), design.edges[-1]))
        for own, root, at in zip(design.groupings, design.roots, self.positions, strict=True):
            self.matrix[self.rows, own.spread(at)] = root.T @ own.dense
        precision = (self.matrix.T * weights) @ self.matrix + np.eye(design.edges[-1])
        self._log_determinant = 2 * float(np.log(np.linalg.cholesky(precision).diagonal()).sum())
        self.inverse = np.linalg.inv(precision).astype(float, copy=False)

    def solve(self, effects: Floats) -> Floats:
        return effects @ self.inverse

    def quadratic(self, rows: Matrix) -> Floats:
        return np.asarray((rows * (rows @ self.inverse)).sum(axis=1))

    def log_determinant(self) -> float:
        return self._log_determinant

    def leverages(self) -> tuple[Floats, list[Floats]]:
        product = self.matrix @ self.inverse
        by_scale = [
            (own.dense * self.weights) @ product[self.rows, own.spread(at)].T
            for own, at in zip(self.design.groupings, self.positions, strict=True)
        ]
        return np.einsum("ij,ij->i", product, self.matrix), by_scale

    def weighted(self, effects: Floats) -> list[Floats]:
        return self.design.sums(self.weights * (effects @ self.matrix.T))

    def blocks(self) -> list[Floats]:
        return [self.inverse[at[:, None], at] for at in self.positions]
