"""Encoded rows seen as margins. The view is made block by block, and nothing is stored."""

from __future__ import annotations

from functools import partial

import numpy as np

from oddsmith.core.parameters import Parameters
from oddsmith.design.blocks import Block
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.matrices import Entries, assemble, identity
from oddsmith.design.stacked import StackedBlocks, StackedDesign, StackedEncoding, Stacking
from oddsmith.models.categories.margins import Margins


def _margin_block(kind: type[Margins], n_predictors: int, stacked: StackedDesign) -> Block:
    rows, none = stacked.rows, stacked.codes
    classes = rows.y.astype(np.intp)
    design = kind(
        stacked.dense, none, stacked.dense, 0, 0, rows, stacked.alive, classes, n_predictors
    )
    offset = None if rows.offset is None else design.flatten(np.asarray(design.offset()))
    return Block(design, np.broadcast_to(1.0, len(design)), offset=offset)


def as_margins(rows: EncodedDesign, parameters: Parameters, kind: type[Margins]) -> StackedEncoding:
    """The margins of encoded rows whose response holds class codes."""
    count, own = len(parameters.labels), Entries.of(rows.to_stored)
    to_stored, n_diagonal = identity(count).kron(own), 0
    if parameters.shared:
        n_diagonal, slopes = rows.n_diagonal, Entries.of(rows.to_stored[:, 1:])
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
