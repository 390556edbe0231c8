"""The conditional precision of nested or crossed effects, by a Schur complement.

The first factor's block is block-diagonal, and is eliminated. What remains couples only effects
that are connected through some rows, so it is stored as a dense matrix for each connected
component: many small ones if the factors are nested, and one if they are crossed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import block_array, bsr_array, coo_array, csr_array, diags_array, vstack
from scipy.sparse.csgraph import connected_components

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Matrix, sums_by
from oddsmith.errors import DataError
from oddsmith.models.mixed.kernels import add_sampled_product, subtract_gram
from oddsmith.models.mixed.precision import BlockPrecision
from oddsmith.models.mixed.random_design import (
    Grouping,
    RandomDesign,
    group_product,
    group_times,
)

# A matrix of this size is worth a call of LAPACK to itself.
_LARGE = 32
_RUN_VALUES = 1 << 21


class SchurPattern:
    """Where the nonzero entries are. It depends only on the rows' groups.

    Attributes:
        effects: For each column of the other factors, each row's effect among theirs.
        entries: For each of those, its entry in B: see `kernels`.
        bases, places: The Schur complement's entry (i, j) is at `bases[i] + places[j]`.
    """

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        first, *others = groupings
        effects, self.size = [], 0
        for grouping in others:
            for _ in range(grouping.width):
                effects.append(self.size + grouping.codes)
                self.size += grouping.count
        self.effects = np.array(effects)
        keys, entries = np.unique(first.codes * self.size + self.effects, return_inverse=True)
        self.entries = entries.reshape(self.effects.shape)
        self.groups, self.columns = np.divmod(keys, self.size)
        self.starts = self.groups.searchsorted(np.arange(first.count + 1))
        self._lay_out(self._components(others))
        # Unsigned indices spare the kernels a test for negative ones.
        indices = self.starts, self.bases[self.columns], self.places[self.columns]
        starts, rows, columns = (index.astype(np.uint64) for index in indices)
        self.indices: tuple[Integers, Integers, Integers] = starts, rows, columns

    def _components(self, others: Sequence[Grouping]) -> Integers:
        """The component of each of the other effects. Those of one group are connected."""
        links, start = [(self.columns, self.columns[self.starts[self.groups]])], 0
        for grouping in others:
            own = np.arange(grouping.width * grouping.count)
            links.append((start + own, start + own % grouping.count))
            start += len(own)
        ends: Integers = np.concatenate(links, axis=1)
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.size, self.size))
        return connected_components(graph, directed=False)[1]

    def _lay_out(self, components: Integers) -> None:
        """Store components of equal size together, so that they can be inverted at once."""
        sizes = np.bincount(components)[components]
        if sizes.sum() > limits.CROSSED_EFFECTS**2:
            raise DataError(
                f"The grouping factors are crossed so that {sizes.max():,} random effects outside "
                f"the largest factor are linked; the limit is {limits.CROSSED_EFFECTS:,}. Merge "
                "rare groups, or remove a random term. If one factor is nested in another, write "
                "(1 | outer/inner)."
            )
        order = np.lexsort((components, sizes))
        self.bases, self.places = np.empty((2, self.size), np.intp)
        self.bases[order] = np.cumsum(sizes[order]) - sizes[order]
        self.n_stored = int(sizes.sum())
        # For each size, the effects of each component.
        self.members = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
        for members in self.members:
            self.places[members] = np.arange(members.shape[1])

    def matrices(self, stored: Floats) -> Iterator[tuple[Integers, Floats]]:
        """For each size of component, its `members` and a view of their matrices."""
        for members in self.members:
            start, size = self.bases[members[0, 0]], members.shape[1]
            yield members, stored[start : start + members.size * size].reshape(-1, size, size)

    def pairs(self, first: Integers, second: Integers) -> Integers:
        """Where the entries for pairs of effects are stored."""
        return self.bases.take(first) + self.places.take(second)

    @cached_property
    def row_pairs(self) -> Integers:
        """Those of every two effects in each row."""
        return self.pairs(self.effects[:, None], self.effects)


class SchurPrecision:
    """H = [[D, C], [Cᵀ, E]], through D⁻¹ = RRᵀ, B = RᵀC and the inverse of S = E − BᵀB."""

    def __init__(self, pattern: SchurPattern, design: RandomDesign, weights: Floats) -> None:
        self.pattern, self.design, self.weights = pattern, design, weights
        self.first = first = BlockPrecision(design, weights)
        own, *others = (r.T @ g.dense for g, r in zip(design.groupings, design.roots, strict=True))
        # Each row's entries of ZΛ: the first factor's times R, and the other factors'.
        self.leading = group_times(first.grouping.spread(first.root).swapaxes(0, 1), own)
        self.rest = np.concatenate(others)
        weighted, entries = self.rest * weights, pattern.entries.ravel()
        self.links = np.array([sums_by(entries, (weighted * a).ravel()) for a in self.leading])
        products = (weighted[:, None] * self.rest).ravel()
        schur = sums_by(pattern.row_pairs.ravel(), products, pattern.n_stored)
        schur[pattern.bases + pattern.places] += 1
        subtract_gram(*pattern.indices, self.links, schur)
        self._log_determinant = sum(_invert(each) for _, each in pattern.matrices(schur))
        self.inverse = schur
        shape = first.grouping.count, pattern.size
        self._links = [
            csr_array((row, pattern.columns, pattern.starts), shape) for row in self.links
        ]

    def solve(self, effects: Floats) -> Floats:
        root, edge = self.first.root, self.design.edges[1]
        rows = np.atleast_2d(effects)
        own = group_times(root.swapaxes(0, 1), self.first.by_group(rows[:, :edge]))
        rest = rows[:, edge:].T - sum(link.T @ own[:, r].T for r, link in enumerate(self._links))
        for members, inverse in self.pattern.matrices(self.inverse):
            rest[members] = inverse @ rest[members]
        for r, link in enumerate(self._links):
            own[:, r] -= (link @ rest).T
        own = group_times(root, own).reshape(len(rows), edge)
        return np.hstack([own, rest.T]).reshape(effects.shape)

    def quadratic(self, rows: Matrix) -> Floats:
        """cᵀH⁻¹c for each row c of a sparse matrix."""
        edge, pattern = self.design.edges[1], self.pattern
        own = rows[:, :edge] @ block_array([list(map(diags_array, row)) for row in self.first.root])
        rest = csr_array(rows[:, edge:] - own @ vstack(self._links))
        result = np.asarray((own * own).sum(axis=1))
        for members, inverses in pattern.matrices(self.inverse):
            part, (count, size) = rest[:, members.ravel()], members.shape
            blocks = bsr_array((inverses, np.arange(count), np.arange(count + 1)))
            inverse, run = inverses[0] if count == 1 else csr_array(blocks), 1 + _RUN_VALUES // size
            for some in (slice(start, start + run) for start in range(0, len(result), run)):
                result[some] += (part[some] * (part[some] @ inverse)).sum(axis=1)
        return result

    def log_determinant(self) -> float:
        return self.first.log_determinant() + self._log_determinant

    @cached_property
    def _selected(self) -> tuple[Floats, Floats]:
        """BS⁻¹ on the pattern of B, and the diagonal blocks of I + BS⁻¹Bᵀ."""
        pattern, product = self.pattern, np.zeros_like(self.links)
        add_sampled_product(*pattern.indices, self.links, self.inverse, product)
        groups = Grouping(pattern.groups, self.first.grouping.count, None)
        return product, np.eye(len(product))[..., None] + groups.sums(product[:, None] * self.links)

    def leverages(self) -> tuple[Floats, list[Floats]]:
        pattern, grouping = self.pattern, self.first.grouping
        product, blocks = self._selected
        by_row = product.take(pattern.entries, axis=1)
        # H⁻¹ times each row of ZΛ, at that row's own effects.
        own = group_times(grouping.spread(blocks), self.leading)
        own -= np.einsum("rki,ki->ri", by_row, self.rest)
        rest = group_times(self.inverse.take(pattern.row_pairs), self.rest)
        rest -= np.einsum("rki,ri->ki", by_row, self.leading)
        leverages = (own * self.leading).sum(axis=0) + (rest * self.rest).sum(axis=0)
        groupings = self.design.groupings
        parts = np.split(rest, np.cumsum([each.width for each in groupings[1:-1]], dtype=np.intp))
        parts.insert(0, group_times(grouping.spread(self.first.root), own))
        pairs = zip(groupings, parts, strict=True)
        return leverages, [(each.dense * self.weights) @ part.T for each, part in pairs]

    def weighted(self, effects: Floats) -> list[Floats]:
        design = self.design
        results = [np.empty_like(part) for part in design.split(effects)]
        for j, row in enumerate(effects):
            for result, own in zip(
                results, design.sums(self.weights * design.times(row)), strict=True
            ):
                result[j] = own
        return results

    def blocks(self) -> list[Floats]:
        root, design = self.first.root, self.design
        own = group_product(group_product(root, self._selected[1]), root.swapaxes(0, 1))
        positions = design.split(np.arange(design.edges[-1]) - design.edges[1])[1:]
        return [own, *(self.inverse[self.pattern.pairs(p[:, None], p)] for p in positions)]


def _invert(matrices: Floats) -> float:
    """Replace lower triangles by whole inverses. Gives the sum of the log-determinants."""
    if matrices.shape[1] < _LARGE:
        factors = np.linalg.cholesky(matrices)
        roots = np.linalg.inv(factors)
        matrices[...] = roots.swapaxes(1, 2) @ roots
        return 2 * float(np.log(factors.diagonal(axis1=1, axis2=2)).sum())
    total = 0.0
    for matrix in matrices:
        # In Fortran's order the lower triangle is the upper one, and LAPACK works in place.
        if lapack.dpotrf(matrix.T, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("The Schur complement is not positive definite.")
        total += 2 * float(np.log(matrix.diagonal()).sum())
        lapack.dpotri(matrix.T, overwrite_c=True)
        matrix += np.tril(matrix, -1).T
    return total
