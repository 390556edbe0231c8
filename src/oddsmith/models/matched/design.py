"""The design matrix of matched sets: each row's difference from a case of its set.

The conditional likelihood depends on nothing else. So a column that never varies within a set is
exactly zero, and the solver finds it aliased as it would any other.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.design_matrix import Design
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.grouped import group_starts, map_groups
from oddsmith.design.encoded.sparse import eye


@dataclass(slots=True)
class SetDesign(Design):
    """Dense rows in sets, each of which begins with a case whose columns are zero."""

    # Each row's set, and each set's first row and number of rows.
    sets: Integers
    starts: Integers
    sizes: Integers

    @classmethod
    def of(cls, design: Design, sets: Integers) -> SetDesign:
        """The differences of a dense design, which are made in place."""
        starts, dense = group_starts(sets), design.dense
        sizes = np.diff(starts, append=len(sets))
        for column in dense:
            column -= column[starts].repeat(sizes)
        return cls(dense, design.codes, design.values, 0, 0, sets, starts, sizes)

    def take(self, rows: Integers | Mask | slice) -> SetDesign:
        """Some rows, as differences from the first that is left in each set."""
        part = Design.take(self, np.arange(len(self))[rows])
        return SetDesign.of(part, self.sets[rows])

    def totals(self, values: Floats) -> Floats:
        """The sum within each set, along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def greatest(self, values: Floats) -> Floats:
        """For each row, the greatest value in its set."""
        return np.maximum.reduceat(values, self.starts).repeat(self.sizes)


@dataclass(frozen=True)
class SetEncoding(EncodedDesign):
    """The rows of the sets that have both cases and controls, without the intercept."""

    # A bound on each column before the differences, which carry its rounding error.
    original_magnitude: Floats = field(kw_only=True)

    @cached_property
    def magnitude(self) -> Floats:
        return self.original_magnitude


def encode_sets(
    encoded: EncodedDesign, whole: Block, rows: Integers, sets: Integers
) -> SetEncoding:
    """Encode some `rows` of a design's merged blocks, which are sorted by set with cases first.

    A block's frequency counts each row's subjects, whether they were given as trials or repeats.
    """

    def differenced(block: Block, span: slice) -> tuple[Block, Floats]:
        design = SetDesign.of(block.design, sets[span])
        scale = np.maximum(design.dense.max(axis=1), -design.dense.min(axis=1))
        return replace(block, design=design), scale

    blocks, scales = zip(
        *map_groups(whole, rows, sets, encoded.to_stored[:, 1:], differenced), strict=True
    )
    scale = np.max(scales, axis=0)
    return SetEncoding(
        Blocks(blocks),
        eye(len(scale)),
        np.zeros(len(scale)),
        scale,
        n_diagonal=0,
        keys=None,
        original_magnitude=encoded.magnitude[1:],
    )
