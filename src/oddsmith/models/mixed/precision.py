"""The conditional precision H = I + ΛᵀZᵀWZΛ of the effects, where it has a block for each group."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.models.mixed.random_design import (
    RandomDesign,
    congruence,
    group_product,
    group_times,
    left_multiply,
)


class Precision(Protocol):
    """H, factorised."""

    def solve(self, effects: Floats) -> Floats:
        """H⁻¹v."""

    def log_determinant(self) -> float:
        """log |H|."""

    def leverages(self) -> tuple[Floats, list[Floats]]:
        """The derivatives of log |H|: in each row's weight, and half of those in each Λ."""

    def weighted(self, effects: Floats) -> list[Floats]:
        """ZᵀWZΛu, for each factor and each row of `effects`."""

    def blocks(self) -> list[Floats]:
        """For each factor, the diagonal blocks of H⁻¹, with the axes (row, column, group)."""


class BlockPrecision:
    """That of the first grouping factor, as if there were no other.

    Attributes:
        root: For each group the upper triangular R with RRᵀ = H⁻¹.
    """

    def __init__(self, design: RandomDesign, weights: Floats) -> None:
        self.grouping, self.scale = design.groupings[0], design.roots[0]
        self.gram = self.grouping.gram(weights)
        self.root = _inverse_root(congruence(self.scale.T, self.gram))
        self.inverse = group_product(self.root, self.root.swapaxes(0, 1))

    def by_group(self, effects: Floats) -> Floats:
        """Vectors of effects, with the last axes (column, group)."""
        return effects.reshape(*effects.shape[:-1], *self.root.shape[1:])

    def solve(self, effects: Floats) -> Floats:
        return group_times(self.inverse, self.by_group(effects)).reshape(effects.shape)

    def log_determinant(self) -> float:
        return -2 * float(np.log(self.root.diagonal()).sum())

    def leverages(self, inverse: Floats | None = None) -> tuple[Floats, list[Floats]]:
        """Given a matrix C for each group in place of H⁻¹, they are those of the trace of CH."""
        inverse = self.inverse if inverse is None else inverse
        width = len(inverse)
        # The rows of CΛᵀ are the columns of ΛC, since C is symmetric.
        scaled = left_multiply(self.scale, inverse).reshape(width, -1)
        by_scale = self.gram.reshape(width, -1).dot(scaled.T)
        return self.grouping.quadratic(congruence(self.scale, inverse)), [by_scale]

    def weighted(self, effects: Floats) -> list[Floats]:
        return [group_times(self.gram, left_multiply(self.scale, self.by_group(effects)))]

    def blocks(self) -> list[Floats]:
        return [self.inverse]


def _inverse_root(matrices: Floats) -> Floats:
    """L⁻ᵀ for the Cholesky factor L of I + M, in every group at once.

    The matrices are tiny and many, so a loop over their entries is far quicker than LAPACK.
    """
    if len(matrices) == 1:
        return 1 / np.sqrt(1 + matrices)
    root = np.zeros_like(matrices)
    for j in range(len(matrices)):
        done = root[:j, :j]
        lower = np.einsum("rg,rcg->cg", matrices[j, :j], done)
        root[j, j] = 1 / np.sqrt(1 + matrices[j, j] - np.square(lower).sum(axis=0))
        root[:j, j] = -root[j, j] * np.einsum("rcg,cg->rg", done, lower)
    return root
