"""Load streamed data into memory, for the analyses that need a value for every row."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from oddsmith.arrays import Integers, Mask
from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.streaming.blocks import StreamedBlocks
from oddsmith.design.streaming.chunks import EncodedChunk
from oddsmith.design.training import TrainingData

# How many arrays of one value per row such an analysis needs, beside the design matrix.
_WORKING_COLUMNS = 12


def load_training_data(training: TrainingData, purpose: str) -> TrainingData:
    """The training data as if they had not been streamed, if the memory budget allows."""
    streamed = cast(StreamedBlocks, training.encoded.blocks)
    width = 3 * streamed.n_dense + _WORKING_COLUMNS
    streamed.budget.require(8 * streamed.n_rows * width, purpose)
    blocks = in_memory(streamed)
    frequency = clusters = used_rows = None
    if "frequency" in training.spec.arguments:
        frequency = blocks.join(lambda block: block.frequency)
    if training.clusters is not None:
        clusters = training.clusters.loaded(blocks.join(lambda block: block.cluster))
    if blocks.n_rows < training.row_counts.given:
        used_rows = row_positions(training, np.ones(blocks.n_rows, bool))
    encoded = replace(training.encoded, blocks=blocks)
    return replace(
        training,
        encoded=encoded,
        used_rows=used_rows,
        frequency=frequency,
        clusters=clusters,
        streamed=None,
    )


def in_memory(blocks: Blocks) -> Blocks:
    """The same blocks, in memory."""
    return Blocks(list(blocks.each(lambda block: block)))


def row_positions(training: TrainingData, rows: Mask) -> Integers:
    """The positions in the data of the rows that a mask over the blocks marks."""
    if len(rows) < training.row_counts.given:
        root = cast(StreamedBlocks, training.encoded.blocks).root
        used = np.concatenate(list(root.each(EncodedChunk.used)))
        used[used.copy()] = rows
        rows = used
    return np.flatnonzero(rows)
