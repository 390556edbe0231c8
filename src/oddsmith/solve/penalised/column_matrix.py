"""A dense or sparse matrix, stored by columns in the form that the kernels read."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.execution.threads import thread_map
from oddsmith.solve.penalised.kernels import add_columns, sparse_products

# A product is split into this many ranges of columns, once it has enough entries for threads.
_PARTS, _THREADED_VALUES = 4, 1 << 19


class ColumnMatrix:
    """A matrix with a row for each observation. It is copied unless it is stored by columns."""

    def __init__(self, matrix: Matrix) -> None:
        self.n_rows, n_columns = matrix.shape
        self.dense: Floats | None = None
        if isinstance(matrix, np.ndarray):
            self.dense = np.ascontiguousarray(matrix.T, np.float64)
            data, indices = self.dense.ravel(), np.zeros(0, np.uint32)
            bounds = np.arange(n_columns + 1) * self.n_rows
        else:
            matrix = matrix.tocsc()
            data, bounds = matrix.data, matrix.indptr.astype(np.int64)
            # Unsigned indices spare the kernels a test for negative ones.
            indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        self.arrays = data, indices, bounds
        self.n_bytes = data.nbytes + indices.nbytes
        n_parts = _PARTS if len(data) > _THREADED_VALUES else 1
        edges = bounds.searchsorted(np.arange(n_parts) * len(data) // n_parts).tolist()
        self._parts = [slice(*pair) for pair in pairwise([*edges, n_columns])]

    @cached_property
    def _rough(self) -> Floats:
        """A dense matrix in float32, in which products are twice as quick."""
        assert self.dense is not None
        dense, rough = self.dense, np.empty(self.dense.shape, np.float32)
        list(thread_map(lambda part: np.copyto(rough[part], dense[part]), self._parts))
        return rough  # type: ignore[return-value]

    def add(self, columns: Integers, coef: Floats, out: Floats) -> None:
        """Add some columns, times their coefficients, to `out`."""
        add_columns(*self.arrays, columns, coef, out)

    def products(self, vectors: Floats, out: Floats, power: int = 1) -> None:
        """Write each row of `vectors` times the matrix, or times its squared entries, to `out`."""
        (data, indices, bounds), dense = self.arrays, self.dense
        if vectors.dtype == np.float32:
            dense = self._rough
        by_row = vectors if dense is not None else np.ascontiguousarray(vectors.T)

        def of_part(part: slice) -> None:
            if dense is None:
                own = np.zeros((part.stop - part.start, len(vectors)))
                sparse_products(data, indices, bounds[part.start :], by_row, power, own)
                out[:, part] = own.T
            elif power == 1:
                out[:, part] = dense[part].dot(vectors.T).T
            else:
                run = 1 + (1 << 16) // self.n_rows
                for first in range(part.start, part.stop, run):
                    own_part = slice(first, min(first + run, part.stop))
                    out[:, own_part] = np.square(dense[own_part]).dot(vectors.T).T

        list(thread_map(of_part, self._parts))

    def moments(self, weights: Floats) -> Floats:
        """Two rows: each column's weighted sum, and its weighted sum of squares."""
        moments = np.empty((2, len(self.arrays[2]) - 1))
        for power in (1, 2):
            self.products(weights[None], moments[power - 1 : power], power)
        return moments

    def subset(self, columns: Integers) -> Matrix:
        """A copy of some columns, in order. A column of ones has the position −1."""
        own = columns[columns >= 0]
        ones = np.ones((self.n_rows, len(columns) - len(own)))
        if self.dense is not None:
            return np.vstack([ones.T, self.dense[own]]).T
        from scipy.sparse import csc_array, hstack

        data, indices, bounds = self.arrays
        whole = csc_array((data, indices.view(np.int32), bounds), (self.n_rows, len(bounds) - 1))
        return hstack([csc_array(ones), whole[:, own]], "csc")

    def products_with(self, columns: Integers) -> Callable[[Floats], Floats]:
        """The function from a vector to its products with some columns."""
        return self.subset(columns).T.dot
