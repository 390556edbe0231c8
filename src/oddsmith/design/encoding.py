"""Variables to centred blocks: the form in which a fit, and every refit, holds its data."""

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
    # The value taken off each of the model's columns, and the largest size left in it.
    centre: Floats
    column_scale: Floats
    n_diagonal: int
    # Where identical rows were collapsed: the keys of the blocks' rows, and of the original rows.
    keys: tuple[Integers, Integers] | None
    # The least and greatest value of each predictor that is one dense column as it stands.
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
        """Values for the blocks' rows, spread over the rows that they stand for."""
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

    blocks, reaches = zip(make(first), *thread_map(make, others), strict=True)
    return encoder.finish(Blocks(blocks), np.max(reaches, axis=0) if others else reaches[0], keys)


class Encoder:
    """Makes blocks that are all centred as the first one is."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._columns = layout.numeric_columns() if layout.schema.intercept else ([], [])
        self._centre: Floats | None = None

    def block(
        self, variables: Sequence[Variable], per_row: dict[str, Floats], rows: slice
    ) -> Block:
        """Some rows, in a block that shares no memory with them."""
        design, centred = self.layout.encode(variables, rows), self._columns[1]
        if self._centre is None:
            self._centre = np.zeros((self.layout.n_dense, 1))
            # A middle value, unlike a mean, is not dragged off by one wild point.
            glance = np.sort(design.dense[:, :: len(design) // 16 + 1][centred])
            self._centre[centred, 0] = glance[:, glance.shape[1] // 2]
        if centred:
            design.dense -= self._centre
        block = Block(design, **{name: array[rows].copy() for name, array in per_row.items()})
        return _with_total_weights(block)

    def finish(
        self, blocks: Blocks, reaches: Floats, keys: tuple[Integers, Integers] | None = None
    ) -> EncodedDesign:
        """All the blocks, given the greatest of their `column_extremes`."""
        assert self._centre is not None
        layout, (up, down), dense_centre = self.layout, reaches, self._centre[:, 0]
        column_scale = np.maximum(up, down)
        to_stored = layout.to_stored()
        if layout.coded:
            slots = layout.slot_scale(column_scale[layout.n_dense :])
            entries = Entries.of(to_stored)
            sizes = (
                np.abs(entries.values)
                * np.append(column_scale[: layout.n_dense], slots)[entries.rows]
            )
            column_scale = np.zeros(layout.n_columns)
            np.maximum.at(column_scale, entries.columns, sizes)
        centre = np.zeros(layout.n_columns)
        centre[self._columns[0]] = dense_centre[self._columns[1]]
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
    """How far each stored column reaches up, and how far down."""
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
