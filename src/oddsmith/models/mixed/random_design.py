"""The design matrix Z of the random effects, stored as each row's group, and its products.

The effects are b = Λu, where u is standard normal and ΛΛᵀ is their covariance. A vector of effects
has, for each grouping factor in turn, the first column's effect in every group, then the second's,
and so on. Any leading axes are for several vectors at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Integers, Scalar
from oddsmith.design.encoded.design_matrix import Design


class Grouping:
    """One grouping factor in some rows, with the columns whose coefficients vary by group.

    Attributes:
        codes: Each row's group, from 0 to `count` − 1.
        columns: A row for each column, or None for an intercept alone.
        starts: The first row of each group, if the rows are in order of group and none is empty.
    """

    def __init__(
        self, codes: Integers, count: int, columns: Floats | None, starts: Integers | None = None
    ) -> None:
        self.codes, self.count, self.columns, self.starts = codes, count, columns, starts
        self.width = 1 if columns is None else len(columns)
        # A bound on the change in η when no effect changes by more than 1.
        self.bound = 1.0 if columns is None else float(np.abs(columns).sum(axis=0).max())

    def take(self, rows: Integers) -> Grouping:
        """Some rows, with the same numbers for the groups."""
        columns = None if self.columns is None else self.columns.take(rows, axis=1)
        return Grouping(self.codes.take(rows), self.count, columns)

    @property
    def dense(self) -> Floats:
        """The columns, with any lone intercept written out."""
        return np.ones((1, len(self.codes))) if self.columns is None else self.columns

    def sums(self, values: Floats) -> Floats:
        """The sum in each group, along the last axis."""
        if self.starts is not None:
            return np.add.reduceat(values, self.starts, axis=-1)
        rows = values.reshape(-1, len(self.codes))
        totals = [np.bincount(self.codes, row, self.count) for row in rows]
        return np.reshape(totals, (*values.shape[:-1], self.count))

    def spread(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Each row's value, from one for each group along the last axis."""
        return values.take(self.codes, axis=-1, mode="clip")

    def times(self, effects: Floats) -> Floats:
        """Zb, for effects with the last axes (column, group)."""
        if self.columns is None:
            return self.spread(effects[..., 0, :])
        return np.einsum("...ri,ri->...i", self.spread(effects), self.columns)

    def transpose_times(self, values: Floats) -> Floats:
        """Zᵀv, with the last axes (column, group)."""
        values = values[..., None, :]
        return self.sums(values if self.columns is None else values * self.columns)

    @cached_property
    def _products(self) -> tuple[Floats, Integers]:
        """The distinct products of two columns, and the position of each pair's among them."""
        first, second = np.tril_indices(self.width)
        positions = np.empty((self.width, self.width), np.intp)
        positions[first, second] = positions[second, first] = np.arange(len(first))
        return self.dense[first] * self.dense[second], positions

    def gram(self, weights: Floats) -> Floats:
        """ZᵀWZ, with the last axes (column, column, group)."""
        if self.columns is None:
            return self.sums(weights)[..., None, None, :]
        products, positions = self._products
        return self.sums(products * weights[..., None, :]).take(positions, axis=-2)

    def quadratic(self, matrices: Floats) -> Floats:
        """zᵀCz in each row, where C is its group's matrix."""
        if self.columns is None:
            return self.spread(matrices[0, 0])
        products, positions = self._products
        packed = np.zeros((len(products), self.count))
        for pair, position in np.ndenumerate(positions):
            packed[position] += matrices[pair]
        return np.einsum("ri,ri->i", self.spread(packed), products)

    def cross(self, design: Design, weights: Floats) -> Floats:
        """ZᵀWX, with the axes (stored column of X, column, group)."""
        weighted = weights[None] if self.columns is None else weights * self.columns
        dense = self.sums(design.dense[:, None] * weighted)
        if not design.n_cells:
            return dense
        from scipy.sparse import csc_array

        cells = design.sparse()[:, len(design.dense) :]
        index, shape = (self.codes, np.arange(len(weights) + 1)), (self.count, len(weights))
        coded = [(csc_array((row, *index), shape) @ cells).T.toarray() for row in weighted]
        return np.concatenate([dense, np.stack(coded, axis=1)])


class RandomDesign:
    """ZΛ for some rows: the design matrix of the standardised effects u."""

    def __init__(self, groupings: Sequence[Grouping], roots: Sequence[Floats]) -> None:
        self.groupings, self.roots = groupings, roots
        self.edges = [0, *accumulate(g.width * g.count for g in groupings)]

    def split(self, effects: NDArray[Scalar]) -> list[NDArray[Scalar]]:
        """Each factor's part of a vector of effects, with the last axes (column, group)."""
        return [
            effects[..., start : start + g.width * g.count].reshape(
                *effects.shape[:-1], g.width, g.count
            )
            for g, start in zip(self.groupings, self.edges, strict=False)
        ]

    def scaled(self, effects: Floats) -> list[Floats]:
        """Λu for each factor."""
        return list(map(left_multiply, self.roots, self.split(effects)))

    def standardised(self, gradients: Sequence[Floats]) -> Floats:
        """A gradient in u, from each factor's in b."""
        pairs = zip(self.roots, gradients, strict=True)
        parts = [left_multiply(root.T, part) for root, part in pairs]
        flat = [part.reshape(*part.shape[:-2], part.shape[-2] * part.shape[-1]) for part in parts]
        return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1)

    def times(self, effects: Floats) -> Floats:
        """ZΛu."""
        total, *others = map(Grouping.times, self.groupings, self.scaled(effects))
        for other in others:
            total += other
        return total

    def sums(self, values: Floats) -> list[Floats]:
        """Zᵀv for each factor."""
        return [grouping.transpose_times(values) for grouping in self.groupings]

    def largest_change(self, effects: Floats) -> float:
        """A bound on ZΛu."""
        pairs = zip(self.groupings, self.scaled(effects), strict=True)
        return sum(grouping.bound * float(np.abs(part).max()) for grouping, part in pairs)


def left_multiply(matrix: Floats, effects: Floats) -> Floats:
    """One matrix times each group's vector. For a single number `@` is far slower than `*`."""
    return matrix[0, 0] * effects if matrix.size == 1 else matrix @ effects


def group_times(matrices: Floats, vectors: Floats) -> Floats:
    """Each group's matrix, with the axes (row, column, group), times its own vectors."""
    if len(matrices) == 1:
        return matrices[0] * vectors
    return np.einsum("rcg,...cg->...rg", matrices, vectors)


def group_product(first: Floats, second: Floats) -> Floats:
    """The product of each group's two matrices."""
    return first * second if len(first) == 1 else np.einsum("rkg,kcg->rcg", first, second)


def congruence(matrix: Floats, matrices: Floats) -> Floats:
    """A M Aᵀ, for one matrix A and each group's matrix M."""
    if matrix.size == 1:
        return matrix[0, 0] ** 2 * matrices
    return (matrix @ (matrix @ matrices).swapaxes(-3, -2)).swapaxes(-3, -2)


def inner_products(first: Floats, second: Floats) -> Floats:
    """That of each item of one array with each item of another."""
    width = math.prod(first.shape[1:])
    return first.reshape(len(first), width).dot(second.reshape(len(second), width).T)
