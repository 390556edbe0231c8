"""A model with several linear predictors, as one tall design matrix that is never written out.

Each observation has several rows in the stacked design, such as one for each linear predictor.
Aliasing, separation and restriction are then what they are for a single linear predictor, and the
same code handles them. A *table* has one column for each observation, holding its rows' values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.design.encoded.blocks import Block, Blocks, R
from oddsmith.design.encoded.design_matrix import Design
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.sparse import CooMatrix, assemble, identity


@dataclass(slots=True)
class StackedDesign(Design):
    """The stacked rows of a block. `dense` holds only the columns that the solver put in front.

    A subclass defines the products: `times`, `transpose_times`, `gram` and `times_sparse`.
    """

    rows: Block
    # A table of the stacked rows that have not been dropped as separated, or None for all.
    alive: Mask | None

    def flatten(self, table: Floats) -> Floats:
        """A table as a value for each row of this design."""
        return table.T.ravel() if self.alive is None else table.T[self.alive.T]

    def unflatten(self, values: Floats) -> Floats:
        """The inverse of `flatten`, with zeros for the rows that are dropped."""
        if self.alive is None:
            return values.reshape(len(self.rows), -1).T
        table = np.zeros(self.alive.shape)
        table.T[self.alive.T] = values
        return table


@dataclass(frozen=True)
class Stacking:
    """Makes a stacked block from a block of observations, in whichever process holds that."""

    # The number of stacked rows of each observation.
    count: int
    # Given a stacked design with no products, the block with the model's own design.
    make: Callable[[StackedDesign], Block]
    # Once some rows are dropped, a bit for each of a block's, by the block's fingerprint.
    alive: dict[bytes, Any] | None = None
    changes: tuple[Callable[[Block], Block], ...] = ()

    def apply(self, function: Callable[[Block], R], rows: Block) -> R:
        """Call `function` on the stacked block of these observations."""
        alive, size = None, self.count * len(rows)
        if self.alive is not None:
            flags = np.unpackbits(self.alive[_fingerprint(rows)], count=size).view(bool)
            alive, size = flags.reshape(len(rows), -1).T, int(flags.sum())
        none: Any = np.zeros((0, size))
        block = self.make(StackedDesign(none, none, none, 0, 0, rows, alive))
        for change in self.changes:
            block = change(block)
        return function(block)


class StackedBlocks(Blocks):
    """A view of other blocks, in which the stacked rows of each observation are adjacent."""

    def __init__(self, rows: Blocks, stacking: Stacking, alive: Mask | None = None) -> None:
        self.rows, self.stacking, self._alive = rows, stacking, alive
        self.n_dense, self.is_streamed = rows.n_dense, rows.is_streamed
        self.n_rows = stacking.count * rows.n_rows if alive is None else int(alive.sum())

    def __getstate__(self) -> dict[str, object]:
        """Streamed rows stay out of a pickle, and so does the mask over them."""
        return vars(self) | {"_alive": None} if self.is_streamed else vars(self)

    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        return self.rows.each(partial(self.stacking.apply, function))

    def sum(self, function: Callable[[Block], Sequence[Any]]) -> Sequence[Any]:
        return self.rows.sum(partial(self.stacking.apply, function))

    def gather(self, function: Callable[[Block], R], purpose: str) -> list[R]:
        return self.rows.gather(partial(self.stacking.apply, function), purpose)

    def count(self) -> int:
        return self.rows.count()

    def with_base(self, change: Callable[[Any], Blocks]) -> StackedBlocks:
        return StackedBlocks(self.rows.with_base(change), self.stacking, self._alive)

    def map(self, function: Callable[[Block], Block]) -> StackedBlocks:
        stacking = replace(self.stacking, changes=(*self.stacking.changes, function))
        return StackedBlocks(self.rows, stacking, self._alive)

    def select(self, rows: Mask) -> StackedBlocks:
        shape = self.rows.n_rows, self.stacking.count
        alive = np.ones(shape, bool) if self._alive is None else self._alive.copy()
        alive[alive.copy()] = rows
        used_rows = np.asarray(alive.any(axis=1))
        blocks, alive = self.rows.select(used_rows), alive[used_rows]
        by_block, start = {}, 0
        for key, size in blocks.each(lambda block: (_fingerprint(block), len(block))):
            by_block[key], start = np.packbits(alive[start : start + size]), start + size
        return StackedBlocks(blocks, replace(self.stacking, alive=by_block), alive)

    def sample(self, stride: int) -> Blocks:
        """The sample includes any dropped rows, since it serves only for starting values."""
        return StackedBlocks(self.rows.sample(stride), replace(self.stacking, alive=None))


def _fingerprint(block: Block) -> bytes:
    """What identifies a block in another pass or process. Equal blocks lose the same rows."""
    digest = sha256()
    for array in (block.y, *block.design.arrays()):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


@dataclass(frozen=True)
class StackedEncoding(EncodedDesign):
    """An encoding whose columns are a model's parameters, and whose rows are stacked."""

    rows: EncodedDesign = field(kw_only=True)
    # As in `core.parameters.Parameters`, with a row for each linear predictor that is centred.
    places: Integers = field(kw_only=True)
    signs: Floats = field(kw_only=True)

    @property
    def intercepts(self) -> Integers:
        return self.places[:, self.rows.intercepts].ravel()

    def shift(self, sign: float) -> Matrix:
        predictors, columns, amounts, _ = CooMatrix.of(sign * self.signs * self.rows.centre)
        shape = (len(self.centre),) * 2
        added = CooMatrix(
            self.intercepts[predictors], self.places[predictors, columns], amounts, shape
        )
        return assemble(shape, [(0, 0, identity(shape[0])), (0, 0, added)]).matrix()

    def by_row(self, values: Matrix) -> Matrix:
        return self.rows.by_row(self.by_observation(values)).ravel()

    def by_observation(self, values: Matrix) -> Matrix:
        """Values for the stacked rows, with a row for each row of the ordinary blocks."""
        return values.reshape(self.rows.blocks.n_rows, -1)
