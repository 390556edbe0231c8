"""Linear hypotheses about the coefficients, and how much of one the data can test."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.encoded.sparse import as_array, clean_product, drop_rounding_error

_DEPENDENT = 1e-9


@dataclass(frozen=True)
class Hypothesis:
    """That the coefficients `zeros` are 0, and that `rows @ β = values`. No equation is redundant.

    The zeros are kept apart so that leaving out a large factor needs no square matrix.
    """

    zeros: Integers
    rows: Floats
    values: Floats

    @classmethod
    def without(cls, columns: Integers | list[int], size: int) -> Hypothesis:
        """The model that leaves some of its `size` columns out."""
        return cls(np.asarray(columns, np.intp), np.zeros((0, size)), np.zeros(0))

    @classmethod
    def that(cls, rows: Floats, values: Floats | None = None) -> Hypothesis:
        """`rows @ β = values`, or zero."""
        return cls(np.zeros(0, np.intp), rows, np.zeros(len(rows)) if values is None else values)

    def __len__(self) -> int:
        return len(self.zeros) + len(self.rows)

    def with_zeros(self, aliased: Integers) -> Hypothesis:
        """With the aliased coefficients at 0, as the coefficient table has them."""
        return replace(self, zeros=np.union1d(self.zeros, aliased))

    def times(self, matrix: Matrix) -> Floats:
        """Every left side, applied to each column of a matrix."""
        return np.vstack([as_array(matrix[self.zeros]), self.rows @ matrix])

    def gaps(self, coef: Floats) -> Floats:
        """How far each left side must move from its value at `coef`."""
        return np.append(-coef[self.zeros], self.values - self.rows @ coef)

    def changes_along(self, directions: Floats) -> bool:
        """Whether any left side changes along any of the directions."""
        if not directions.size:
            return False
        return bool(directions[self.zeros].any() or clean_product(self.rows, directions).any())


class Aliasing:
    """The null space of the design matrix, and so which hypotheses are estimable."""

    def __init__(self, null: Floats, magnitude: Floats) -> None:
        self._sizes = np.where(magnitude > 0, magnitude, 1.0)
        self._null = null / np.linalg.norm(null * self._sizes[:, None], axis=0)

    def df(self, hypothesis: Hypothesis) -> int:
        """By how much the hypothesis lowers the model's rank."""
        if not hypothesis.changes_along(self._null):
            return len(hypothesis)
        changes = self._along_null(hypothesis)[0]
        return len(hypothesis) - int(np.linalg.matrix_rank(changes, _DEPENDENT))

    def testable(self, hypothesis: Hypothesis) -> Hypothesis:
        """The same restriction of η, from its estimable combinations."""
        if not hypothesis.changes_along(self._null):
            return hypothesis
        changes, lengths = self._along_null(hypothesis)
        zeros, n_zeros = hypothesis.zeros, len(hypothesis.zeros)
        tied = changes[:n_zeros].any(axis=1)
        mixed = np.append(tied, np.ones(len(hypothesis.rows), bool))
        units = np.zeros((int(tied.sum()), len(self._sizes)))
        units[np.arange(len(units)), zeros[tied]] = 1
        rows = np.vstack([units, hypothesis.rows])
        combinations = left_null_space(changes[mixed]) / lengths[mixed]
        values = combinations[:, len(units) :] @ hypothesis.values
        return Hypothesis(zeros[~tied], clean_product(combinations, rows), values)

    def _along_null(self, hypothesis: Hypothesis) -> tuple[Floats, Floats]:
        """The left sides along the null directions, free of the columns' units."""
        zeros, rows = hypothesis.zeros, hypothesis.rows
        lengths = np.append(1 / self._sizes[zeros], np.linalg.norm(rows / self._sizes, axis=1))
        changes = np.vstack([self._null[zeros], clean_product(rows, self._null)])
        return changes / lengths[:, None], lengths


def left_null_space(matrix: Floats) -> Floats:
    """Orthonormal rows that give zero when multiplied by a matrix with entries of about 1."""
    vectors, values, _ = np.linalg.svd(matrix)
    return drop_rounding_error(vectors[:, int(np.sum(values > _DEPENDENT)) :].T, 1e-2)
