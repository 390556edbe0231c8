"""Encode variables as centred blocks, which is how a fit and every refit hold their data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.data import Numbers
from oddsmith.design.blocks import Block, Blocks
from oddsmith.design.layout import Layout
from oddsmith.design.matrices import Entries, eye
from oddsmith.design.patterns import find_patterns
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError
from oddsmith.execution.threads import thread_map
from oddsmith.formula.values import Variable


@dataclass(frozen=True)
class EncodedDesign:
    """A design and its responses. Columns are centred if there is an intercept."""

    blocks: Blocks
    # From the coefficients of the centred columns to the stored ones.
    to_stored: Matrix
    # The value subtracted from each of the model's columns, and the largest absolute value left.
    centre: Floats
    column_scale: Floats
    n_diagonal: int
    # Where identical rows were collapsed: the keys of the blocks' rows, and of the original rows.
    keys: tuple[Integers, Integers] | None
    # The least and greatest value of each predictor that is a single dense column.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def magnitude(self) -> Floats:
        """A bound on the entries of each column before centring."""
        return self.column_scale + np.abs(self.centre)

    @property
    def intercepts(self) -> Integers:
        """The coefficients whose meaning centring has changed."""
        return np.arange(int(self.centre.any()))

    def shift(self, sign: float) -> Matrix:
        """From the model's coefficients to the centred columns' (+1), or back (-1)."""
        matrix = eye(len(self.centre))
        if isinstance(matrix, np.ndarray):
            matrix[:1] += sign * self.centre
            return matrix
        return matrix + Entries.of(sign * self.centre[None])._replace(shape=matrix.shape).matrix()

    def by_row(self, values: Matrix) -> Matrix:
        """Expand values for the blocks' rows to the original rows, which undoes any collapsing."""
        if self.keys is None:
            return values
        table = np.empty((int(self.keys[0][-1]) + 1, *values.shape[1:]), values.dtype)
        table[self.keys[0]] = values
        return table.take(self.keys[1], axis=0)


def encode(
    schema: Schema, variables: Sequence[Variable], per_row: dict[str, Floats]
) -> EncodedDesign:
    """Encode complete rows. `per_row` has the fields of `Block` other than its design."""
    keys = None
    frequency = per_row.get("frequency")
    fields = [name for name in per_row if name != "frequency"]
    columns = [*(Numbers(per_row[name]) for name in fields), *variables]
    if patterns := find_patterns(columns, frequency):
        variables, keys = patterns.columns[len(fields) :], (patterns.keys, patterns.row_keys)
        per_row = {f: c.values for f, c in zip(fields, patterns.columns, strict=False)}  # type: ignore[union-attr]
        per_row["frequency"] = patterns.frequency

    encoder = Encoder(Layout(schema, len(per_row["y"])))
    first, *others = encoder.layout.slices()

    def make(rows: slice) -> tuple[Block, Floats]:
        block = encoder.block(variables, per_row, rows)
        return block, column_extremes(block)

    blocks, extremes = zip(make(first), *thread_map(make, others), strict=True)
    return encoder.finish(Blocks(blocks), np.max(extremes, axis=0) if others else extremes[0], keys)


class Encoder:
    """Makes blocks that are all centred as the first one is."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._in_model, self._in_dense = (
            layout.numeric_columns() if layout.schema.intercept else ([], [])
        )
        self._centre: Floats | None = None

    def block(
        self, variables: Sequence[Variable], per_row: dict[str, Floats], rows: slice
    ) -> Block:
        """Some rows, in a block that shares no memory with them."""
        design, centred = self.layout.encode(variables, rows), self._in_dense
        if self._centre is None:
            self._centre = np.zeros((self.layout.n_dense, 1))
            # A median, unlike a mean, is robust to an outlier.
            subsample = np.sort(design.dense[:, :: len(design) // 16 + 1][centred])
            self._centre[centred, 0] = subsample[:, subsample.shape[1] // 2]
        if centred:
            design.dense -= self._centre
        block = Block(design, **{name: array[rows].copy() for name, array in per_row.items()})
        return _with_total_weights(block)

    def finish(
        self, blocks: Blocks, extremes: Floats, keys: tuple[Integers, Integers] | None = None
    ) -> EncodedDesign:
        """All the blocks, given the greatest of their `column_extremes`."""
        assert self._centre is not None
        layout, (up, down), dense_centre = self.layout, extremes, self._centre[:, 0]
        column_scale = np.maximum(up, down)
        to_stored = layout.to_stored()
        if layout.coded:
            dense, coded = np.split(column_scale, [layout.n_dense])
            stored_scale, entries = (
                np.append(dense, layout.cell_scale(coded)),
                Entries.of(to_stored),
            )
            sizes = np.abs(entries.values) * stored_scale[entries.rows]
            column_scale = np.zeros(layout.n_columns)
            np.maximum.at(column_scale, entries.columns, sizes)
        centre = np.zeros(layout.n_columns)
        centre[self._in_model] = dense_centre[self._in_dense]
        _check_magnitudes(layout.schema, column_scale + np.abs(centre))
        ranges = {
            text: (dense_centre[k] - down[k], dense_centre[k] + up[k])
            for text, k in layout.plain_columns().items()
        }
        return EncodedDesign(
            blocks, to_stored, centre, column_scale, layout.n_diagonal, keys, ranges
        )


def _with_total_weights(block: Block) -> Block:
    factors = [a for a in (block.weights, block.trials, block.frequency) if a is not None]
    return replace(block, weights=np.prod(factors, axis=0)) if factors else block


def column_extremes(block: Block) -> Floats:
    """Two rows: the maximum of each stored column, and minus its minimum."""
    dense, values = block.design.dense, block.design.values
    return np.hstack([[a.max(axis=1), -a.min(axis=1)] for a in (dense, values)])


def _check_magnitudes(schema: Schema, sizes: Floats) -> None:
    fine = (sizes <= limits.LARGEST_VALUE) & ((sizes >= limits.SMALLEST_VALUE) | (sizes == 0))
    if not fine.all():
        column = int(fine.argmin())
        raise DataError(
            f"The values of {schema.names[column]!r} reach {sizes[column]:.3g}, outside the limits "
            f"of {limits.SMALLEST_VALUE:g} to {limits.LARGEST_VALUE:g}. Change its units."
        )
