"""The margins of cumulative links."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.encoded.design_matrix import StoredGram
from oddsmith.models.categories.families import Coupling
from oddsmith.models.categories.grams import BorderedGram, Parts, add_border_rows
from oddsmith.models.categories.margins import Margins, Pairs, transpose_times_each


class CumulativeMargins(Margins):
    """The margins are the predictor above the row's category, and minus the one below."""

    _gap_sign = 1

    @classmethod
    def count(cls, n_predictors: int) -> int:
        return 2

    def ends(self) -> tuple[Integers, Integers]:
        none = np.zeros_like(self.classes)
        return np.array([self._above(), none]), np.array([none, self.classes])

    def _above(self) -> Integers:
        return np.where(self.classes < self.n_predictors, self.classes + 1, 0)

    def by_predictor(self, table: Floats) -> Floats:
        return self._at_thresholds(table[0], -table[1])

    def _at_thresholds(self, above: Floats, below: Floats) -> Floats:
        result, rows = np.zeros((self.n_predictors + 2, len(above))), np.arange(len(above))
        result[self.classes + 1, rows], result[self.classes, rows] = above, below
        return result[1:-1]

    def _pairs(self, coupling: Coupling) -> Pairs:
        for j, weights in enumerate(self._at_thresholds(*coupling.diagonal), 1):
            yield 0, j, weights
        for j in range(1, self.n_predictors):
            yield j, j + 1, coupling.left[0] * coupling.right[1] * (self.classes == j)


class ProportionalMargins(CumulativeMargins):
    """The predictors are θⱼ − xβ. The stored columns are the thresholds, and then the design's."""

    def _own_table(self, coef: Floats) -> Floats:
        thresholds = np.concatenate([[0], coef[: self.n_predictors], [0]])
        eta = self.rows.design.times(coef[self.n_predictors :])
        above = (thresholds.take(self.classes + 1) - eta) * (self.classes < self.n_predictors)
        return np.array([above, (eta - thresholds.take(self.classes)) * (self.classes > 0)])

    def _totals(self, values: Floats) -> Floats:
        return np.bincount(self.classes, values, self.n_predictors + 1).astype(np.float64)

    def _own_pull(self, table: Floats) -> Floats:
        thresholds = self._totals(table[0])[:-1] - self._totals(table[1])[1:]
        return np.append(thresholds, self.rows.design.transpose_times(table[1] - table[0]))

    def predictor_scores(self, table: Floats) -> tuple[Floats, Floats]:
        return self.by_predictor(table), table[1:] - table[:1]

    def _own_gram(self, coupling: Coupling) -> ThresholdGram:
        design, (above, below) = self.rows.design, coupling.diagonal
        gaps = self._totals(coupling.left[0] * coupling.right[1])
        own = self._totals(above)[:-1] + self._totals(below)[1:] + gaps[:-1] + gaps[1:]
        own = np.diag(own) - np.diag(gaps[1:-1], 1) - np.diag(gaps[1:-1], -1)
        cross = -transpose_times_each(design, self._at_thresholds(above, below))
        return ThresholdGram([], np.hstack([own, cross]), design.gram(above + below))

    def _expanded_rows(self, rows: Matrix, predictors: Any) -> Matrix:
        from scipy.sparse import eye_array, hstack

        thresholds = eye_array(self.n_predictors + 1, format="csr")[predictors, 1:]
        return hstack([thresholds, rows * -np.sign(predictors)[:, None]], format="csr")


@dataclass
class ThresholdGram(BorderedGram):
    """The thresholds' rows, and an ordinary XᵀWX for the coefficients that they share."""

    thresholds: Floats
    shared: StoredGram

    def __iadd__(self, other: ThresholdGram) -> Self:
        self._add_border(other)
        self.thresholds += other.thresholds
        self.shared += other.shared
        return self

    def parts(self) -> Parts:
        """As `StoredGram.parts`."""
        return self._with_border(add_border_rows(self.thresholds, *self.shared.parts()))
