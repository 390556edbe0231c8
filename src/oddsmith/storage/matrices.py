"""Matrices in a saved model, and the compact forms of a large covariance."""

from __future__ import annotations

import math
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from oddsmith.arrays import Floats, Matrix
from oddsmith.design.encoded.sparse import CooMatrix
from oddsmith.solve.information import Information, Inverse
from oddsmith.solve.solution import Estimates, RootSource, covariance_of
from oddsmith.storage.validation import require

Count = Annotated[int, Meta(ge=0)]
# A root with no more entries than this is written as numbers that a person can read.
_READABLE = 50_000


def shaped(values: object, *shape: int) -> Floats:
    """The values as an array, which must have this shape."""
    array = np.array(values, float)
    require(array.shape == shape or array.size == 0 == shape[0])
    return array.reshape(shape)


class SavedMatrix(Struct):
    """A matrix by its nonzero entries."""

    rows: list[Count]
    columns: list[Count]
    values: list[float]
    shape: tuple[Count, Count]

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        rows, columns, values, shape = CooMatrix.of(matrix)
        return cls(rows.tolist(), columns.tolist(), values.tolist(), shape)

    def entries(self, height: int) -> CooMatrix:
        """Those of a matrix which has this height and is no wider."""
        require(self.shape[1] <= self.shape[0] == height and np.isfinite(self.values).all())
        rows, columns = np.array([self.rows, self.columns], np.intp)
        return CooMatrix(rows, columns, shaped(self.values, len(rows)), self.shape)

    def restore(self, height: int) -> Floats:
        """The dense matrix."""
        return self.entries(height).array()


class PackedMatrix(Struct, tag="packed"):
    """A bit for each entry, by rows, and the nonzero ones as little-endian doubles, in Base64."""

    is_nonzero: bytes
    values: bytes
    shape: tuple[Count, Count]

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        is_nonzero, (height, width) = matrix != 0, matrix.shape
        values = matrix[is_nonzero].astype("<f8", copy=False)
        return cls(np.packbits(is_nonzero).tobytes(), values.tobytes(), (height, width))

    def restore(self, height: int) -> Floats:
        size, values = math.prod(self.shape), np.frombuffer(self.values, "<f8")
        require(self.shape[0] == height and len(self.is_nonzero) == -(-size // 8))
        is_nonzero = np.unpackbits(np.frombuffer(self.is_nonzero, np.uint8), count=size).view(bool)
        require(np.count_nonzero(is_nonzero) == len(values))
        matrix = np.zeros(size)
        matrix[is_nonzero] = values
        return matrix.reshape(self.shape)


class SavedInformation(Struct, tag="information"):
    """A `RootSource`. The information of two large factors is mostly zero, unlike its inverse."""

    # The lower triangle of the dense block.
    dense: PackedMatrix
    cross: PackedMatrix
    diagonal: list[float]
    absorbed_at: list[Count]
    to_model: SavedMatrix

    @classmethod
    def of(cls, source: RootSource) -> Self:
        information = source.information
        return cls(
            PackedMatrix.of(np.tril(information.dense)),
            PackedMatrix.of(information.cross),
            information.diagonal.tolist(),
            information.absorbed_at.tolist(),
            SavedMatrix.of(source.to_model),
        )

    def restore(self, size: int) -> RootSource:
        to_model, absorbed_at = self.to_model.entries(size).matrix(), np.array(self.absorbed_at)
        dense_at = np.delete(np.arange(to_model.shape[1]), absorbed_at)
        dense, cross = self.dense.restore(len(dense_at)), self.cross.restore(len(dense_at))
        require(dense.shape[1] == len(dense_at) and cross.shape[1] == len(absorbed_at))
        dense += np.tril(dense, -1).T
        diagonal = shaped(self.diagonal, to_model.shape[1] - len(dense_at))
        information = Information(dense, cross, diagonal, dense_at, absorbed_at)
        # The fit has judged collinearity, and another release or machine must not judge it again.
        inverse = Inverse(information, max_inflation=math.inf)
        require(inverse.is_well_conditioned)
        return RootSource(covariance_of(to_model, inverse)[0], information, to_model)


SavedRoot = list[list[float]] | PackedMatrix | SavedInformation


def saved_root(estimates: Estimates) -> SavedRoot:
    """The root of the covariance, in the form that suits its size."""
    root, source = estimates.root, estimates.root_source
    if root.size <= _READABLE:
        return list(root.tolist())
    return SavedInformation.of(source) if source and source.root is root else PackedMatrix.of(root)


def restored_root(saved: SavedRoot, size: int) -> tuple[Floats, RootSource | None]:
    """The root for so many parameters, and what it was computed from if that was saved."""
    if isinstance(saved, SavedInformation):
        source = saved.restore(size)
        return source.root, source
    if isinstance(saved, PackedMatrix):
        return saved.restore(size), None
    return shaped(saved, size, len(saved[0]) if size else 0), None
