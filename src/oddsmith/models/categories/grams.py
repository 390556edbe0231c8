"""XᵀWX over margins, in pieces that are summed over the blocks and only then assembled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.design_matrix import StoredGram

Parts = tuple[Floats, Floats, Floats]


@dataclass
class BorderedGram:
    """A part of XᵀWX, and the rows of any leading columns, as for a score test."""

    border: list[Floats]

    def _add_border(self, other: BorderedGram) -> None:
        self.border = [
            ours + theirs for ours, theirs in zip(self.border, other.border, strict=True)
        ]

    def _with_border(self, parts: Parts) -> Parts:
        return add_border_rows(np.array(self.border), *parts) if self.border else parts


@dataclass
class PairGrams(BorderedGram):
    """One ordinary XᵀWX for the difference between each of some pairs of predictors."""

    grams: dict[tuple[int, int], StoredGram]
    n_predictors: int

    def __iadd__(self, other: PairGrams) -> Self:
        self._add_border(other)
        for pair, gram in other.grams.items():
            self.grams[pair] += gram
        return self

    def parts(self) -> Parts:
        """As `StoredGram.parts`. With several predictors, no factor's block is diagonal."""
        total = None
        for (k, j), gram in self.grams.items():
            whole = gram.whole()
            if total is None:
                total = np.zeros((self.n_predictors, len(whole)) * 2)
            total[j - 1, :, j - 1] += whole
            if k:
                total[k - 1, :, k - 1] += whole
                total[k - 1, :, j - 1] = total[j - 1, :, k - 1] = -whole
        assert total is not None
        core = total.reshape((self.n_predictors * total.shape[1],) * 2)
        return self._with_border((core, core[:, :0], np.zeros(0)))


def add_border_rows(rows: Floats, core: Floats, cross: Floats, diagonal: Floats) -> Parts:
    """The parts of a symmetric matrix with more leading rows and columns."""
    corner, side, far = np.split(rows, [len(rows), len(rows) + len(core)], axis=1)
    return np.block([[corner, side], [side.T, core]]), np.vstack([far, cross]), diagonal
