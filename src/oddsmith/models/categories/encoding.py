"""Encoded rows seen as margins. The view is made block by block, and nothing is stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from oddsmith.arrays import Integers, Mask, Matrix
from oddsmith.core.parameters import Parameters
from oddsmith.design.blocks import Block, Blocks
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.matrices import Entries, assemble, identity
from oddsmith.families import Family
from oddsmith.models.categories.baseline import Baseline
from oddsmith.models.categories.cumulative import Cumulative, Proportional
from oddsmith.models.categories.families import Multinomial
from oddsmith.models.categories.margins import Margins

R = TypeVar("R")

# A design with up to so many columns, and so much work for XᵀWX, repays loading a compiled kernel.
_NARROW, _MUCH_WORK = 64, 1e9


@dataclass(frozen=True)
class _View:
    """Makes a block of margins from a block of observations, wherever that is held."""

    kind: type[Margins]
    n_predictors: int
    # Once some margins are set aside, a bit for each of a block's, by its `_fingerprint`.
    alive: dict[bytes, Any] | None = None
    changes: tuple[Callable[[Block], Block], ...] = ()

    @property
    def count(self) -> int:
        return self.kind.count(self.n_predictors)

    def apply(self, function: Callable[[Block], R], rows: Block) -> R:
        alive, size = None, self.count * len(rows)
        if self.alive is not None:
            flags = np.unpackbits(self.alive[_fingerprint(rows)], count=size).view(bool)
            alive, size = flags.reshape(len(rows), -1).T, int(flags.sum())
        none: Any = np.zeros((0, size))
        classes = rows.y.astype(np.intp)
        design = self.kind(none, none, none, 0, 0, rows, classes, self.n_predictors, alive)
        offset = None if rows.offset is None else design.flatten(np.asarray(design.offset()))
        block = Block(design, np.broadcast_to(1.0, size), offset=offset)
        for change in self.changes:
            block = change(block)
        return function(block)


class MarginBlocks(Blocks):
    """Blocks whose rows are the margins of other blocks' rows, with those of each together."""

    def __init__(self, rows: Blocks, view: _View, alive: Mask | None = None) -> None:
        self.rows, self._view, self._alive = rows, view, alive
        self.n_dense, self.is_streamed = rows.n_dense, rows.is_streamed
        self.n_rows = view.count * rows.n_rows if alive is None else int(alive.sum())

    def __getstate__(self) -> dict[str, object]:
        """Streamed rows stay out of a pickle, and so does the mask over them."""
        return vars(self) | {"_alive": None} if self.is_streamed else vars(self)

    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        return self.rows.each(partial(self._view.apply, function))

    def sum(self, function: Callable[[Block], Sequence[Any]]) -> Sequence[Any]:
        return self.rows.sum(partial(self._view.apply, function))

    def gather(self, function: Callable[[Block], R], purpose: str) -> list[R]:
        return self.rows.gather(partial(self._view.apply, function), purpose)

    def count(self) -> int:
        return self.rows.count()

    def remade(self, change: Callable[[Any], Blocks]) -> MarginBlocks:
        return MarginBlocks(self.rows.remade(change), self._view, self._alive)

    def map(self, function: Callable[[Block], Block]) -> MarginBlocks:
        view = replace(self._view, changes=(*self._view.changes, function))
        return MarginBlocks(self.rows, view, self._alive)

    def select(self, rows: Mask) -> MarginBlocks:
        shape = self.rows.n_rows, self._view.count
        alive = np.ones(shape, bool) if self._alive is None else self._alive.copy()
        alive[alive.copy()] = rows
        kept = np.asarray(alive.any(axis=1))
        blocks, alive = self.rows.select(kept), alive[kept]
        by_block, start = {}, 0
        for key, size in blocks.each(lambda block: (_fingerprint(block), len(block))):
            by_block[key], start = np.packbits(alive[start : start + size]), start + size
        return MarginBlocks(blocks, replace(self._view, alive=by_block), alive)

    def sample(self, stride: int) -> Blocks:
        """Where margins were set aside, the sample has them again; it serves only for a start."""
        return MarginBlocks(self.rows.sample(stride), replace(self._view, alive=None))


def _fingerprint(block: Block) -> bytes:
    """What a block is known by in another pass or process. Equal blocks lose the same margins."""
    digest = sha256()
    for array in (block.y, block.design.dense, block.design.codes, block.design.values):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


@dataclass(frozen=True)
class EncodedMargins(EncodedDesign):
    """An encoding whose columns are a model's coefficients, and whose rows are margins."""

    rows: EncodedDesign = field(kw_only=True)
    parameters: Parameters = field(kw_only=True)

    @property
    def intercepts(self) -> Integers:
        return self.parameters.places[:, self.rows.intercepts].ravel()

    def shift(self, sign: float) -> Matrix:
        places, moved = self.parameters.places, np.flatnonzero(self.rows.centre)
        amounts = np.tile(sign * (self.parameters.signs[0] * self.rows.centre)[moved], len(places))
        shape, firsts = (len(self.centre),) * 2, np.repeat(places[:, :1], len(moved))
        added = Entries(firsts, places[:, moved].ravel(), amounts, shape)
        return assemble(shape, [(0, 0, identity(shape[0])), (0, 0, added)]).matrix()

    def by_row(self, values: Matrix) -> Matrix:
        return self.rows.by_row(self.by_observation(values)).ravel()

    def by_observation(self, values: Matrix) -> Matrix:
        """Values for the margins, with a row for each row of the ordinary blocks."""
        return values.reshape(self.rows.blocks.n_rows, -1)


def as_margins(rows: EncodedDesign, family: Family, parameters: Parameters) -> EncodedMargins:
    """The margins of encoded rows whose response holds class codes."""
    count, own = len(parameters.labels), Entries.of(rows.to_stored)
    to_stored, n_diagonal = identity(count).kron(own), 0
    if parameters.shared:
        n_diagonal, slopes = rows.n_diagonal, Entries.of(rows.to_stored[:, 1:])
        pieces = [(0, 0, identity(count)), (count, count, slopes)]
        to_stored = assemble((count + own.shape[0], len(parameters)), pieces)
    return EncodedMargins(
        MarginBlocks(rows.blocks, _View(_kind(rows, family, parameters), count)),
        to_stored.matrix(),
        rows.centre[parameters.columns],
        rows.column_scale[parameters.columns],
        n_diagonal,
        None,
        rows=rows,
        parameters=parameters,
    )


def _kind(rows: EncodedDesign, family: Family, parameters: Parameters) -> type[Margins]:
    if not isinstance(family, Multinomial):
        return Proportional if parameters.shared else Cumulative
    is_narrow = rows.to_stored.shape[0] == rows.blocks.n_dense <= _NARROW
    is_long = rows.blocks.n_rows * len(parameters) ** 2 > _MUCH_WORK
    if is_narrow and is_long and len(parameters.labels) > 2:
        from oddsmith.models.categories.kernels import CompiledBaseline

        return CompiledBaseline
    return Baseline
