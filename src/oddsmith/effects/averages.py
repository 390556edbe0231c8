"""Estimates with their gradients in the coefficients, which is all that the delta method needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.matrices import stack
from oddsmith.solve.solution import Estimates

# How many entries of a gradient's product with the covariance's root are held at once.
_PRODUCT_VALUES = 1 << 22


@dataclass(frozen=True)
class Averages:
    """Some values, and a matrix with the gradient of each as a row."""

    value: Floats
    gradient: Matrix

    @classmethod
    def joined(cls, parts: Sequence[Averages]) -> Averages:
        return cls(np.concatenate([a.value for a in parts]), stack([a.gradient for a in parts]))

    def take(self, rows: Integers) -> Averages:
        return Averages(self.value[rows], self.gradient[rows])

    def through(self, value: Floats, derivative: Floats) -> Averages:
        """A function of each value, given that function's value and derivative."""
        return Averages(value, scale_rows(self.gradient, derivative))

    def __sub__(self, other: Averages) -> Averages:
        return Averages(self.value - other.value, self.gradient - other.gradient)

    def variance(self, estimates: Estimates) -> Floats:
        """The variance of each value at dispersion 1."""
        gradient, root = self.gradient, estimates.root
        variance = (gradient * gradient) @ np.nan_to_num(estimates.diagonal)
        run = _PRODUCT_VALUES // max(root.shape[1], 1)
        for start in range(0, len(variance), run):
            product = gradient[start : start + run] @ root
            variance[start : start + run] += np.einsum("ij,ij->i", product, product)
        variance[~np.isfinite(self.value) | np.isnan(estimates.diagonal).any()] = np.nan
        return variance


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    """A matrix of the same kind, with each row multiplied by its factor."""
    scaled = matrix * factors[:, None]
    return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
