"""A block's margins as the rows of a design that is never formed.

A margin is one linear predictor less another, where predictor 0 is zero: its row is
x ⊗ (e_y − e_k) in a multinomial model. In these rows, aliasing and separation are what they are
for a binary response with nothing but successes, so the same code finds them.

A *table* has one row for each of an observation's margins and one column for each observation.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.core.parameters import Parameters
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.design_matrix import Design, StoredGram
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.sparse import CooMatrix, assemble, clean_product, identity
from oddsmith.design.encoded.stacked import StackedBlocks, StackedDesign, StackedEncoding, Stacking
from oddsmith.models.categories.families import Coupling
from oddsmith.models.categories.grams import BorderedGram, PairGrams

# Two predictors, and each observation's weight on the square of their difference.
Pairs = Iterator[tuple[int, int, Floats]]


@dataclass(slots=True)
class Margins(StackedDesign):
    """The stored columns are any leading ones, which are `dense`, and then each predictor's."""

    classes: Integers
    n_predictors: int
    # Whether the gap between the predictors behind two margins is their sum or their difference.
    _gap_sign: ClassVar[int]

    @classmethod
    def count(cls, n_predictors: int) -> int:
        """How many margins an observation has. One that it lacks is a row of zeros."""
        raise NotImplementedError

    def ends(self) -> tuple[Integers, Integers]:
        """Tables of the predictor that each margin adds, and the one that it subtracts."""
        raise NotImplementedError

    def contrast(self, eta: Floats) -> Floats:
        """The table of margins, from all the predictors, which it may overwrite."""
        plus, minus = self.ends()
        return np.take_along_axis(eta, plus, 0) - np.take_along_axis(eta, minus, 0)

    def by_predictor(self, table: Floats) -> Floats:
        """The transpose of `contrast`, without predictor 0."""
        raise NotImplementedError

    def _pairs(self, coupling: Coupling) -> Pairs:
        raise NotImplementedError

    def compiled_sums(self, coef: Floats, deviance: bool, gram: bool) -> Sequence[Any] | None:
        """The deviance if asked, the score, and the information if asked, if a kernel has them."""
        return None

    def table(self, coef: Floats) -> Floats:
        """The margins, without the offset."""
        table = self._own_table(coef[len(self.dense) :])
        if len(self.dense):
            table += self.unflatten(coef[: len(self.dense)] @ self.dense)
        return table

    def offset(self) -> Floats | float:
        """The offset's part of the margins. As in R, it is subtracted from each threshold."""
        if self.rows.offset is None:
            return 0.0
        plus, minus = self.ends()
        return self.rows.offset * (np.sign(minus) - np.sign(plus))

    def fill_absent(self, table: Floats, value: float) -> Floats:
        """Overwrite the entries for margins that play no part in the likelihood."""
        absent = np.equal(*self.ends())
        table[absent if self.alive is None else absent | ~self.alive] = value
        return table

    def pullback(self, table: Floats) -> Floats:
        """Xᵀv, for a table that is zero where margins are absent."""
        own = self._own_pull(table)
        return np.append(self.dense.dot(self.flatten(table)), own) if len(self.dense) else own

    def coupled_gram(self, coupling: Coupling) -> Any:
        """XᵀWX, for weights that are zero where margins are absent."""
        diagonal, left, right = coupling
        gram = self._own_gram(coupling)
        for column in map(self.unflatten, self.dense):
            pulled = column * (right.sum(axis=0) - right)
            pulled += self._gap_sign * ((right * column).sum(axis=0) - right * column)
            gram.border.append(self.pullback(diagonal * column + left * pulled))
        return gram

    def predictor_scores(self, table: Floats) -> tuple[Floats, Floats]:
        """Each observation's part of `_own_pull`: plain entries, then multiples of its row."""
        return table[:0], self.by_predictor(table)

    def times(self, coef: Floats) -> Floats:
        if coef.ndim == 2:
            return np.column_stack([self.times(column) for column in coef.T])
        return self.flatten(self.table(coef))

    def transpose_times(self, vector: Floats) -> Floats:
        return self.pullback(self.fill_absent(self.unflatten(vector).copy(), 0))

    def gram(self, weights: Floats) -> StoredGram:
        table = self.fill_absent(self.unflatten(weights).copy(), 0)
        return self.coupled_gram(Coupling(table, *np.zeros((2, *table.shape))))

    def times_sparse(self, directions: Matrix) -> Matrix:
        plus, minus = (self.flatten(end) for end in self.ends())  # type: ignore[arg-type]
        owners = np.broadcast_to(np.arange(len(self.rows)), self.ends()[0].shape)
        rows = self.rows.design.sparse()[self.flatten(owners)]  # type: ignore[arg-type]
        return clean_product(
            self._expanded_rows(rows, plus) - self._expanded_rows(rows, minus), directions
        )

    def _expanded_rows(self, rows: Matrix, predictors: Any) -> Matrix:
        """Sparse rows of the ordinary design, each among the columns of its own predictor."""
        from scipy.sparse import csr_array

        width, owners = rows.shape[1], np.repeat(predictors, np.diff(rows.indptr))
        parts = rows.data * (owners > 0), rows.indices + width * np.maximum(owners - 1, 0)
        return csr_array((*parts, rows.indptr), (rows.shape[0], width * self.n_predictors))

    def _own_table(self, coef: Floats) -> Floats:
        design, coef = self.rows.design, coef.reshape(self.n_predictors, -1)
        eta = np.empty((1 + len(coef), len(design)))
        eta[0] = 0
        if design.n_cells:
            eta[1:] = design.times(coef.T).T
        else:
            np.dot(coef, design.dense, out=eta[1:])
        return self.contrast(eta)

    def _own_pull(self, table: Floats) -> Floats:
        return transpose_times_each(self.rows.design, self.by_predictor(table)).ravel()

    def _own_gram(self, coupling: Coupling) -> BorderedGram:
        return self._pair_grams(self._pairs(coupling))

    def _pair_grams(self, pairs: Pairs) -> PairGrams:
        grams = {(k, j): self.rows.design.gram(weights) for k, j, weights in pairs}
        return PairGrams([], grams, self.n_predictors)


def transpose_times_each(design: Design, vectors: Floats) -> Floats:
    """Xᵀv for each row v."""
    if design.n_cells:
        return np.array([design.transpose_times(vector) for vector in vectors])
    return design.dense.dot(vectors.T).T


def _margin_block(kind: type[Margins], n_predictors: int, stacked: StackedDesign) -> Block:
    rows, none = stacked.rows, stacked.codes
    classes = rows.y.astype(np.intp)
    design = kind(
        stacked.dense, none, stacked.dense, 0, 0, rows, stacked.alive, classes, n_predictors
    )
    offset = None if rows.offset is None else design.flatten(np.asarray(design.offset()))
    return Block(design, np.broadcast_to(1.0, len(design)), offset=offset)


def as_margins(rows: EncodedDesign, parameters: Parameters, kind: type[Margins]) -> StackedEncoding:
    """The margins of encoded rows whose response holds class codes. Nothing is stored."""
    count, own = len(parameters.labels), CooMatrix.of(rows.to_stored)
    to_stored, n_diagonal = identity(count).kron(own), 0
    if parameters.shared:
        n_diagonal, slopes = rows.n_diagonal, CooMatrix.of(rows.to_stored[:, 1:])
        pieces = [(0, 0, identity(count)), (count, count, slopes)]
        to_stored = assemble((count + own.shape[0], len(parameters)), pieces)
    return StackedEncoding(
        StackedBlocks(
            rows.blocks, Stacking(kind.count(count), partial(_margin_block, kind, count))
        ),
        to_stored.matrix(),
        rows.centre[parameters.columns],
        rows.column_scale[parameters.columns],
        n_diagonal,
        None,
        rows=rows,
        places=parameters.places,
        signs=parameters.signs,
    )
