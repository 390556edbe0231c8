"""The stacked design of the model: a row for each of an observation's parameters in `counts`.

The stored columns are any that the solver put in front, then the joint design's once for each
part, and last the one column of log θ.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.core.parameters import Parameters
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.design_matrix import Design, StoredGram
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.sparse import CooMatrix, assemble, clean_product, identity
from oddsmith.design.encoded.stacked import StackedBlocks, StackedDesign, StackedEncoding, Stacking
from oddsmith.design.schema import Schema
from oddsmith.families import Family
from oddsmith.models.excess_zeros.counts import COUNT, LOG_THETA, ZERO
from oddsmith.models.excess_zeros.zero_parts import ZeroPart

# Stands for infinity in a linear predictor: far enough to be its limit to within rounding, and
# near enough that no formula gives NaN.
FAR = 100.0
Weights = dict[tuple[int, int], Floats]


@dataclass(slots=True)
class TwoPartDesign(StackedDesign):
    """Tables have the rows `COUNT`, `ZERO` and, if θ is estimated, `LOG_THETA`."""

    zero_part: ZeroPart
    # A table of the sign of the infinity that each row is at if it is set aside, or may go to.
    signs: Integers

    @property
    def designs(self) -> list[Design]:
        """The design matrix of each row of a table."""
        ones = self.rows.with_columns(np.ones((1, len(self.rows)))).design
        return [self.rows.design, self.rows.design, ones][: len(self.signs)]

    def of_observations(self, chosen: Integers) -> Self:
        """The stacked rows of some observations."""
        alive = None if self.alive is None else self.alive[:, chosen]
        part = replace(self, rows=self.rows.take(chosen), alive=alive, signs=self.signs[:, chosen])
        if len(self.dense):
            part.dense = np.array([part.flatten(self.unflatten(c)[:, chosen]) for c in self.dense])
        return part

    def table(self, coef: Floats) -> Floats:
        """The parameters of each observation, without the offset."""
        leading, own = coef[: len(self.dense)], coef[len(self.dense) :]
        width = (len(own) - len(self.signs) + 2) // 2
        table = np.empty(self.signs.shape)
        table[COUNT] = self.rows.design.times(own[:width])
        table[ZERO] = self.rows.design.times(own[width : 2 * width])
        table[LOG_THETA:] = own[2 * width :, None]
        if len(leading):
            table += self.unflatten(leading @ self.dense)
        return table

    def eta(self, coef: Floats) -> Floats:
        """`table` with the offset, and with the rows that are set aside at their limits."""
        table = self.table(coef)
        if self.rows.offset is not None:
            table[COUNT] += self.rows.offset
        return table if self.alive is None else np.where(self.alive, table, FAR * self.signs)

    def pullback(self, table: Floats) -> Floats:
        """Xᵀv, for a table that is zero in the rows that play no part."""
        own = [design.transpose_times(v) for design, v in zip(self.designs, table, strict=True)]
        return np.concatenate(
            [self.dense.dot(self.flatten(table)), *own] if len(self.dense) else own
        )

    def coupled_gram(self, weights: Weights) -> TwoPartGram:
        """XᵀWX, where W has a symmetric block for each observation, given by its upper triangle."""
        design, gram = self.rows.design, TwoPartGram({}, np.zeros((0, 0)), np.zeros((0, 0)))
        gram.parts_by_pair = {(i, j): design.gram(w) for (i, j), w in weights.items() if j <= ZERO}

        def product(column: Floats) -> Floats:
            table = np.zeros(self.signs.shape)
            for (i, j), values in weights.items():
                table[i] += values * column[j]
                if i != j:
                    table[j] += values * column[i]
            return self.pullback(table)

        gram.first = np.array([product(self.unflatten(column)) for column in self.dense])
        if len(self.signs) > LOG_THETA:
            zeros = np.zeros(len(design))
            gram.last = self.pullback(
                np.array([weights.get((i, LOG_THETA), zeros) for i in range(3)])
            )
        return gram

    def _masked(self, table: Floats) -> Floats:
        """Under a hurdle a zero says nothing of the count part, so its rows there are zero."""
        if not self.zero_part.truncates:
            return table
        present = np.tile(self.rows.y > 0, (len(table), 1))
        present[ZERO] = True
        return table * present

    def times(self, coef: Floats) -> Floats:
        if coef.ndim == 2:
            return np.column_stack([self.times(column) for column in coef.T])
        return self.flatten(self._masked(self.table(coef)))

    def transpose_times(self, vector: Floats) -> Floats:
        return self.pullback(self._masked(self.unflatten(vector)))

    def gram(self, weights: Floats) -> StoredGram:
        table = self._masked(self.unflatten(weights))
        return cast(StoredGram, self.coupled_gram({(i, i): own for i, own in enumerate(table)}))

    def times_sparse(self, directions: Matrix) -> Matrix:
        from scipy.sparse import block_diag

        rows = block_diag([design.sparse() for design in self.designs], format="csr")
        order = self.flatten(np.arange(float(self.signs.size)).reshape(self.signs.shape))
        present = self.flatten(self._masked(np.ones(self.signs.shape)))
        return clean_product((rows[order.astype(np.intp)] * present[:, None]).tocsr(), directions)


@dataclass
class TwoPartGram:
    """XᵀWX in pieces, which are added up over the blocks and only then put together."""

    parts_by_pair: dict[tuple[int, int], StoredGram]
    # The rows of the columns that were put in front, and that of log θ. Either may be empty.
    first: Floats
    last: Floats

    def __iadd__(self, other: TwoPartGram) -> Self:
        for pair, gram in other.parts_by_pair.items():
            self.parts_by_pair[pair] += gram
        self.first += other.first
        self.last += other.last
        return self

    def parts(self) -> tuple[Floats, Floats, Floats]:
        """As `StoredGram.parts`. With two linear predictors, no factor's block is diagonal."""
        whole = {pair: gram.whole() for pair, gram in self.parts_by_pair.items()}
        start, width = len(self.first), len(whole[COUNT, COUNT])
        total = np.zeros((start + 2 * width + bool(self.last.size),) * 2)
        spans = [slice(start + k * width, start + (k + 1) * width) for k in (COUNT, ZERO)]
        for (i, j), matrix in whole.items():
            total[spans[i], spans[j]] = total[spans[j], spans[i]] = matrix
        if start:
            total[:start], total[:, :start] = self.first, self.first.T
        if self.last.size:
            total[-1] = total[:, -1] = self.last
        return total, total[:, :0], np.zeros(0)


def parameters_of(schema: Schema, family: Family) -> Parameters:
    """The coefficients of the count part, those of the zero part, and log θ if it is estimated."""
    present, ancillary = schema.columns_by_formula(), ["log(theta)"] * family.estimates_theta
    return Parameters.separate(schema, ["count", "zero"], [1.0, 0.0], present, ancillary)


def stack(rows: EncodedDesign, parameters: Parameters, zero_part: ZeroPart) -> StackedEncoding:
    """The stacked encoding of rows that are encoded with the joint schema."""
    present, n_ancillary = parameters.signs != 0, len(parameters.ancillary)
    # A part with no intercept cannot absorb the centring, so it has the columns as they were given.
    is_centred = present[:, 0] & parameters.schema.intercept
    centre = np.outer(is_centred, rows.centre)
    scale = np.where(is_centred[:, None], rows.column_scale, rows.magnitude)
    height, pieces = rows.to_stored.shape[0], []
    for k, own in enumerate(present):
        matrix = rows.to_stored if is_centred[k] else rows.to_stored @ rows.shift(+1)
        pieces.append(
            (k * height, int(present[:k].sum()), CooMatrix.of(matrix[:, np.flatnonzero(own)]))
        )
    pieces.append((2 * height, parameters.n_coefficients, identity(n_ancillary)))
    count = len(present) + n_ancillary
    return StackedEncoding(
        StackedBlocks(rows.blocks, Stacking(count, TwoPartBlockMaker(zero_part, count))),
        assemble((2 * height + n_ancillary, len(parameters)), pieces).matrix(),
        np.append(centre[present], np.zeros(n_ancillary)),
        np.append(scale[present], np.ones(n_ancillary)),
        0,
        None,
        rows=rows,
        places=parameters.places[is_centred],
        signs=parameters.signs[is_centred],
    )


@dataclass(frozen=True)
class TwoPartBlockMaker:
    """A stacked block's `y` holds the recession signs, which is all that the solver asks of it."""

    zero_part: ZeroPart
    count: int

    def __call__(self, stacked: StackedDesign) -> Block:
        rows, none, part = stacked.rows, stacked.dense, self.zero_part
        signs = part.recession_signs(rows.y, self.count)
        design = TwoPartDesign(none, stacked.codes, none, 0, 0, rows, stacked.alive, part, signs)
        offset = None
        if rows.offset is not None:
            offset = design.flatten(np.outer(np.arange(self.count) == COUNT, rows.offset))
        return Block(design, design.flatten(cast(Floats, signs)), offset=offset)


def with_signs(block: Block, signs: Integers) -> Block:
    """The stacked block with another table of recession signs."""
    design = replace(cast(TwoPartDesign, block.design), signs=signs)
    return replace(block, design=design, y=design.flatten(cast(Floats, signs)))
