"""The unknowns that the solver moves, and how they give the stored and reported coefficients.

Centring, dropping an aliased column, replacing a nearly collinear one and fixing a coefficient
are all changes of coordinates. None of them encodes the data again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.matrices import (
    Entries,
    as_array,
    assemble,
    clean_product,
    compact,
    eye,
    selection,
)
from oddsmith.design.matrix import Design, StoredGram
from oddsmith.solve.information import Information, Inverse, whole_core

# A column is aliased if its residual is below this share of the terms that cancel to make it.
ALIASED = 1e-13


class _Split(NamedTuple):
    core_at: Integers
    absorbed_at: Integers
    slots: Integers  # of the lone coordinates, within the large factor
    small: Matrix  # the core coordinates' rows outside the large factor
    large: Matrix | None  # and within it, if they have any


@dataclass(frozen=True)
class Coordinates:
    """The stored coefficients are `stored @ u + stored_origin`; likewise the centred columns'."""

    encoded: EncodedDesign
    stored: Matrix
    centred: Matrix
    # A bound on the entries of each coordinate's column.
    column_scale: Floats
    stored_origin: Floats | float = 0.0
    centred_origin: Floats | float = 0.0

    @classmethod
    def of(cls, encoded: EncodedDesign) -> Coordinates:
        return cls(encoded, encoded.to_stored, eye(len(encoded.column_scale)), encoded.column_scale)

    def __len__(self) -> int:
        return len(self.column_scale)

    def to_stored(self, position: Floats) -> Floats:
        return self.stored.dot(position) + self.stored_origin

    def to_centred(self, position: Floats) -> Floats:
        return self.centred.dot(position) + self.centred_origin

    def store(self, centred: Floats) -> Floats:
        """Stored coefficients from the centred columns', using none of the columns put in front."""
        coef = self.encoded.to_stored @ centred
        return np.append(np.zeros(self.stored.shape[0] - len(coef)), coef)

    def pull(self, vector: Floats) -> Floats:
        """Xᵀv for these coordinates, from that of the stored columns."""
        return self._transpose.dot(vector)

    @cached_property
    def _transpose(self) -> Matrix:
        return self.stored.T

    @cached_property
    def _is_identity(self) -> bool:
        stored = self.stored
        square = stored.shape[0] == len(self) and (stored != 0).sum() == len(self)
        return bool(square and (stored.diagonal() == 1).all())

    def information(self, gram: StoredGram) -> Information:
        """XᵀWX for these coordinates, from that of the stored columns."""
        core, cross, diagonal = gram.parts()
        if not self.encoded.n_diagonal:
            if not self._is_identity:
                core = self._transpose.dot(self._transpose.dot(core).T)
            return Information(core, cross, diagonal, *whole_core(len(core)))
        core_at, absorbed_at, slots, small, large = self._split
        core, cross = small.T @ (small.T @ core).T, small.T @ cross
        if large is not None:
            both = large.T @ cross.T
            weighted = as_array(large.T * diagonal)
            core, cross = core + both + both.T + large.T @ weighted.T, cross + weighted
        return Information(core, cross.take(slots, axis=1), diagonal[slots], core_at, absorbed_at)

    @cached_property
    def _split(self) -> _Split:
        """A coordinate is lone if it is the coefficient of one slot of the large factor."""
        rows, columns, values, (height, width) = Entries.of(self.stored)
        first = height - self.encoded.n_diagonal
        single = (np.bincount(columns, minlength=width)[columns] == 1) & (values == 1)
        candidates = np.flatnonzero(single & (rows >= first))
        slots, chosen = np.unique(rows[candidates] - first, return_index=True)
        absorbed_at = columns[candidates[chosen]]
        core_at = np.setdiff1d(np.arange(width), absorbed_at, assume_unique=True)
        core = self.stored[:, core_at]
        large = core[first:] if abs(core[first:]).sum() else None
        return _Split(core_at, absorbed_at, slots, compact(core[:first]), large)

    def variance_of_eta(self, inverse: Inverse) -> Callable[[Design], Floats]:
        """The function that gives xᵀH⁻¹x for each row of a block."""
        diagonal = np.zeros(len(self))
        diagonal[inverse.information.absorbed_at] = inverse.absorbed_variance
        root = self.stored @ inverse.root.T
        return partial(Design.quadratic, root=root, diagonal=self.stored @ diagonal)

    @cached_property
    def noise_scale(self) -> Floats:
        """The size of the uncentred terms that add up to each coordinate's column."""
        return self.encoded.magnitude @ abs(self.centred)

    @cached_property
    def idle(self) -> Mask:
        """Columns that are zero, or constant but for the rounding that centring would magnify."""
        return self.column_scale <= ALIASED * self.noise_scale

    def select(self, kept: Integers) -> Coordinates:
        """Hold the other coordinates at zero."""
        stored, centred = self.stored[:, kept], self.centred[:, kept]
        return replace(self, stored=stored, centred=centred, column_scale=self.column_scale[kept])

    def rebased(self, replaced: Integers, recipes: Floats, column_scale: Floats) -> Coordinates:
        """Give coordinates new columns, `X @ recipes`, which the blocks now hold in front."""
        n_new, size = len(replaced), len(self)
        others = np.setdiff1d(np.arange(size), replaced)
        keep = Entries(others, others, np.ones(len(others)), (size, size))
        new = selection(size, replaced)
        new = Entries(new.columns, new.rows, new.values, (n_new, size))
        pieces = [(0, 0, new), (n_new, 0, Entries.of(self.stored @ keep.matrix()))]
        mixed = Entries.of(recipes)
        mixed = mixed._replace(columns=replaced[mixed.columns])
        change = assemble((size, size), [(0, 0, keep), (0, 0, mixed)]).matrix()
        new_reach = self.column_scale.copy()
        new_reach[replaced] = column_scale
        origin = np.broadcast_to(self.stored_origin, self.stored.shape[:1])
        return replace(
            self,
            stored=assemble((n_new + self.stored.shape[0], size), pieces).matrix(),
            centred=compact(self.centred @ change),
            column_scale=new_reach,
            stored_origin=np.append(np.zeros(n_new), origin),
        )

    def constrained(self, rows: Floats, values: Floats) -> tuple[Coordinates, Integers]:
        """Coordinates on the plane `rows @ u = values`, and which of the old ones they keep."""
        from scipy.linalg import qr, solve_triangular

        # Each independent constraint eliminates the coordinate that it weighs on most.
        scaled = rows / self.column_scale
        lengths = np.linalg.norm(scaled, axis=1) + 1e-300
        q, r, order = qr(scaled / lengths[:, None], mode="economic", pivoting=True)
        rank = int(np.sum(np.abs(r.diagonal()) > 1e-11))
        gone, kept = order[:rank], np.sort(order[rank:])
        right = np.column_stack(
            [r[:rank, np.argsort(order)[kept]], q[:, :rank].T @ (values / lengths)]
        )
        solved = solve_triangular(r[:rank, :rank], right) / self.column_scale[gone, None]
        slopes = solved[:, :-1] * self.column_scale[kept]
        slopes[np.abs(solved[:, :-1]) * self.column_scale[gone, None] < 1e-13] = 0
        origin = np.zeros(len(self))
        origin[gone] = solved[:, -1]
        tied = Entries.of(-slopes)
        pieces = [(0, 0, selection(len(self), kept)), (0, 0, tied._replace(rows=gone[tied.rows]))]
        change = assemble((len(self), len(kept)), pieces).matrix()
        coordinates = replace(
            self,
            stored=compact(clean_product(self.stored, change)),
            centred=compact(clean_product(self.centred, change)),
            column_scale=self.column_scale[kept] + self.column_scale[gone] @ np.abs(slopes),
            stored_origin=self.to_stored(origin),
            centred_origin=self.to_centred(origin),
        )
        return coordinates, kept
