"""Rows of a design matrix whose mostly zero columns are a SciPy sparse matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.design.encoded.design_matrix import Design, StoredGram, take_columns

# With this share of its entries filled, BLAS on a few rows at a time beats a sparse product.
_FILLED = 0.06
_RUN_VALUES = 1 << 20


@dataclass(slots=True)
class SparseDesign(Design):
    """A design whose cells are the columns of a CSR matrix. It has no `codes` or `values`."""

    codes: Integers = field(init=False, repr=False, compare=False)
    values: Floats = field(init=False, repr=False, compare=False)
    cells: Matrix

    def arrays(self) -> tuple[Matrix, ...]:
        return self.dense, self.cells.data, self.cells.indices, self.cells.indptr

    def extremes(self) -> Floats:
        dense, cells = self.dense, self.cells.tocsc()
        of_cells = [cells.max(axis=0).toarray().ravel(), -cells.min(axis=0).toarray().ravel()]
        return np.hstack([[dense.max(axis=1), -dense.min(axis=1)], of_cells])

    def row_keys(self) -> list[Matrix]:
        # Rows that differ almost surely differ in a random linear combination of their entries.
        return [*self.dense, self.cells @ np.random.default_rng(0).uniform(1, 2, self.n_cells)]

    def column(self, place: int) -> Floats:
        if place < len(self.dense):
            return self.dense[place]
        return self.cells[:, [place - len(self.dense)]].toarray()[:, 0]

    def take(self, rows: Integers | Mask | slice) -> SparseDesign:
        return replace(self, dense=take_columns(self.dense, rows), cells=self.cells[rows])

    def followed_by(self, others: Sequence[Design]) -> SparseDesign:
        parts = [self, *(other for other in others if isinstance(other, SparseDesign))]
        cells = vstack([part.cells for part in parts], format="csr")
        return replace(self, dense=np.hstack([part.dense for part in parts]), cells=cells)

    def entrywise(self, function: np.ufunc) -> SparseDesign:
        cells = self._with_entries(function(self.cells.data))
        return replace(self, dense=function(self.dense), cells=cells)

    def times(self, coef: Floats) -> Floats:
        result = self.cells @ coef[len(self.dense) :]
        result += self.dense.T @ coef[: len(self.dense)]
        return result

    def transpose_times(self, vector: Floats) -> Floats:
        return np.concatenate([self.dense.dot(vector), self.cells.T @ vector])

    def gram(self, weights: Floats) -> StoredGram:
        cells, dense = self.cells, Design.of_dense(self.dense).gram(weights).dense
        if cells.nnz > _FILLED * len(self) * self.n_cells:
            run, own = max(_RUN_VALUES // self.n_cells, 256), np.zeros((self.n_cells,) * 2)
            for rows in (slice(start, start + run) for start in range(0, len(self), run)):
                own += Design.of_dense(cells[rows].toarray().T).gram(weights[rows]).dense
        else:
            weighted = self._with_entries(cells.data * weights.repeat(np.diff(cells.indptr)))
            own = (cells.T.tocsr() @ weighted).toarray()
        cross = cells.T @ (self.dense * weights).T
        return StoredGram(np.block([[dense, cross.T], [cross, own]]))

    def _lookup_pays(self, root: Floats) -> bool:
        return False

    def sparse(self) -> Matrix:
        return hstack([csr_array(self.dense.T), self.cells], format="csr")

    def _with_entries(self, entries: Floats) -> Matrix:
        return csr_array((entries, self.cells.indices, self.cells.indptr), self.cells.shape)
