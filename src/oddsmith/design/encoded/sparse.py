"""Maps between sets of coefficients: NumPy matrices while small, and SciPy sparse ones beyond."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix

# Up to this many rows a dense product is as quick, and SciPy need not be imported.
_DENSE_UP_TO = 400
# From this many levels, a factor's products with a larger one may be worth keeping sparse.
LARGE = 500
# A sum this much smaller than its terms is rounding error.
CANCELLATION = 1e-12


class CooMatrix(NamedTuple):
    """A sparse matrix in coordinate (COO) form, which needs no import of SciPy."""

    rows: Integers
    columns: Integers
    values: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Matrix) -> CooMatrix:
        if isinstance(matrix, np.ndarray):
            rows, columns = matrix.nonzero()
            return cls(rows, columns, matrix[rows, columns], matrix.shape)
        listed = matrix.tocoo()
        nonzero = listed.data != 0
        return cls(listed.row[nonzero], listed.col[nonzero], listed.data[nonzero], matrix.shape)

    def kron(self, inner: CooMatrix) -> CooMatrix:
        """The Kronecker product, in which the indices of `inner` vary fastest."""
        height, width = inner.shape
        return CooMatrix(
            np.add.outer(self.rows * height, inner.rows).ravel(),
            np.add.outer(self.columns * width, inner.columns).ravel(),
            np.outer(self.values, inner.values).ravel(),
            (self.shape[0] * height, self.shape[1] * width),
        )

    def matrix(self) -> Matrix:
        return as_matrix(self, self.shape[0] > _DENSE_UP_TO)

    def array(self) -> Floats:
        result = np.zeros(self.shape)
        result[self.rows, self.columns] = self.values
        return result


def selection(height: int, rows: Integers) -> CooMatrix:
    """The columns `rows` of the identity matrix."""
    return CooMatrix(rows, np.arange(len(rows)), np.ones(len(rows)), (height, len(rows)))


def identity(size: int) -> CooMatrix:
    """The identity matrix."""
    return selection(size, np.arange(size))


def eye(size: int) -> Matrix:
    """The identity matrix, dense or sparse according to its size."""
    return np.eye(size) if size <= _DENSE_UP_TO else identity(size).matrix()


def assemble(shape: tuple[int, int], pieces: list[tuple[int, int, CooMatrix]]) -> CooMatrix:
    """One matrix from pieces, each given with its first row and first column."""
    none = np.zeros(0, np.intp)
    return CooMatrix(
        np.concatenate([none, *(piece.rows + row for row, _, piece in pieces)]),
        np.concatenate([none, *(piece.columns + column for _, column, piece in pieces)]),
        np.concatenate([np.zeros(0), *(piece.values for _, _, piece in pieces)]),
        shape,
    )


def as_matrix(entries: CooMatrix, sparse: bool) -> Matrix:
    """The entries as a SciPy or a NumPy matrix."""
    if not sparse:
        return entries.array()
    from scipy.sparse import csr_array

    return csr_array((entries.values, (entries.rows, entries.columns)), entries.shape)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """Stack matrices, which are all dense or all sparse, vertically."""
    if isinstance(matrices[0], np.ndarray):
        return np.vstack(matrices)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")


def as_array(matrix: Matrix) -> Floats:
    """A dense or sparse matrix as a dense one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def dense_if_filled(matrix: Matrix) -> Matrix:
    """The same matrix, dense if it has so many entries that BLAS multiplies it faster."""
    if isinstance(matrix, np.ndarray) or 20 * matrix.nnz <= matrix.shape[0] * matrix.shape[1]:
        return matrix
    return matrix.toarray()


def mostly_zero(array: Floats) -> CooMatrix | None:
    """The nonzero entries of a matrix, if they are so few that sparse products are quicker."""
    is_nonzero = array != 0
    if np.count_nonzero(is_nonzero) > 0.12 * array.size:
        return None
    rows, columns = np.divmod(np.flatnonzero(is_nonzero), array.shape[1])
    return CooMatrix(rows, columns, array[rows, columns], array.shape)


def to_csr(array: Floats) -> Matrix:
    """A dense matrix as a SciPy one, several times faster than by way of its coordinates."""
    from scipy.sparse import csr_array

    height, width = array.shape
    index = np.int32 if array.size < 2**31 else np.int64
    columns = np.tile(np.arange(width, dtype=index), height)
    result = csr_array(
        (array.flatten(), columns, np.arange(height + 1, dtype=index) * width), array.shape
    )
    result.eliminate_zeros()
    return result


def compact(matrix: Matrix) -> Matrix:
    """The same matrix, dense or sparse according to its size."""
    return CooMatrix.of(matrix).matrix()


def drop_rounding_error(sums: Matrix, sizes: Matrix) -> Matrix:
    """`sums` with exact zeros where they are rounding error beside the `sizes` of their terms."""
    return sums * (abs(sums) > CANCELLATION * sizes)


def clean_product(left: Matrix, right: Matrix) -> Matrix:
    """`left @ right`, with exact zeros where the terms cancel."""
    return drop_rounding_error(left @ right, abs(left) @ abs(right))
