"""Estimates with their gradients in the parameters, which is all that the delta method needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.encoded.sparse import stack


@dataclass(frozen=True)
class Averages:
    """Some values, and a dense or sparse matrix with the gradient of each as a row."""

    value: Floats
    gradient: Matrix

    @classmethod
    def concatenate(cls, parts: Sequence[Averages]) -> Averages:
        return cls(np.concatenate([a.value for a in parts]), stack([a.gradient for a in parts]))

    def take(self, rows: Integers) -> Averages:
        return Averages(self.value[rows], self.gradient[rows])

    def transformed(self, value: Floats, derivative: Floats) -> Averages:
        """The chain rule: a function of each value, given that function's value and derivative."""
        return Averages(value, scale_rows(self.gradient, derivative))

    def __add__(self, other: Averages) -> Averages:
        return Averages(self.value + other.value, self.gradient + other.gradient)

    def __sub__(self, other: Averages) -> Averages:
        return Averages(self.value - other.value, self.gradient - other.gradient)


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    """A matrix of the same kind, with each row multiplied by its factor."""
    scaled = matrix * factors[:, None]
    return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
