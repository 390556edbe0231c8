"""The margins of baseline-category logits."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.models.categories.families import Coupling
from oddsmith.models.categories.margins import Margins, Pairs


class BaselineMargins(Margins):
    """The margins are the predictor of the row's own category less that of each other one.

    Those are in the order of the predictors, with the reference in the place of the row's own.
    """

    _gap_sign = -1

    @classmethod
    def count(cls, n_predictors: int) -> int:
        return n_predictors

    def ends(self) -> tuple[Integers, Integers]:
        others = np.arange(1, self.n_predictors + 1)[:, None]
        others = np.where(others == self.classes, 0, others)
        return np.broadcast_to(self.classes, others.shape), others

    @cached_property
    def _own(self) -> Integers:
        """Where each observation's category is in an array with a row for every category."""
        return self.classes * len(self.classes) + np.arange(len(self.classes))

    def contrast(self, eta: Floats) -> Floats:
        own = eta.take(self._own)
        eta.reshape(-1)[self._own] = 0
        return np.subtract(own, eta[1:], out=eta[1:])

    def by_predictor(self, table: Floats) -> Floats:
        result = np.empty((1 + len(table), table.shape[1]))
        np.negative(table, out=result[1:])
        result.reshape(-1)[self._own] = table.sum(axis=0)
        return result[1:]

    def fill_absent(self, table: Floats, value: float) -> Floats:
        if self.alive is not None:
            table[~self.alive] = value
        return table

    def _pairs(self, coupling: Coupling) -> Pairs:
        diagonal, left, right = map(self._by_category, coupling)
        own = np.arange(len(left))[:, None] == self.classes
        for k, j in combinations(range(len(own)), 2):
            yield k, j, left[k] * right[j] + diagonal[k] * own[j] + diagonal[j] * own[k]

    def _by_category(self, table: Floats) -> Floats:
        """A table with a row for every category, and zero for an observation's own."""
        result = np.zeros((1 + len(table), table.shape[1]))
        result[1:] = table
        result[0] = result.take(self._own)
        result.reshape(-1)[self._own] = 0
        return result
