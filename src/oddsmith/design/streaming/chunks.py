"""One part of the data, read with the schema that all of them gave."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.data import Factor, Numbers, Source
from oddsmith.data.chunked import ChunkedSource
from oddsmith.design.blocks import Block, Blocks
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.encoding import Encoder
from oddsmith.design.inputs import Inputs, Request
from oddsmith.design.layout import BLOCK_ROWS
from oddsmith.design.response import Response
from oddsmith.design.spec import DesignSpec, conformed
from oddsmith.design.streaming.blocks import responses_of, sample_of
from oddsmith.execution import Stream
from oddsmith.families import Family
from oddsmith.formula import Node, column_names
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import as_factor

# Dask has its workers give freed memory back at once, unless it is in pieces of under 64 kB.
# Getting it again would take three times as long as the arithmetic.
_WORKER_BLOCK_ROWS = 8000


class EncodedChunk(Blocks):
    """A part's blocks, and what became of its rows."""

    def __init__(self, blocks: Sequence[Block], inputs: Inputs, all_rows: int) -> None:
        super().__init__(blocks)
        row_counts, kept = inputs.row_counts, inputs.kept
        self.row_counts, self._used, self._all_rows = row_counts, None, all_rows
        if kept is not None:
            self._used = np.packbits(np.bincount(kept, minlength=row_counts.given))

    def used(self) -> Mask:
        """Which of its rows are in the blocks."""
        if self._used is None:
            return np.ones(self.row_counts.given, bool)
        return np.unpackbits(self._used, count=self.row_counts.given).view(bool)

    @cached_property
    def responses(self) -> Blocks:
        return responses_of(self)

    @cached_property
    def sampled(self) -> Blocks:
        return sample_of(self._all_rows, self)


@dataclass(frozen=True)
class ChunkReader:
    """All that a worker needs to encode a part."""

    request: Request
    spec: DesignSpec
    family: Family
    # The number that stands for each label of the response, unless it is used as it is.
    coding: dict[str, float] | None
    encoder: Encoder
    # The expression whose values the blocks carry as clusters.
    cluster: Node | None = None
    # Its columns that are text, whatever a single part makes of them.
    texts: frozenset[str] = frozenset()
    block_rows: int = BLOCK_ROWS

    def rows(self, part: Source) -> tuple[Evaluator, Inputs, dict[str, Floats]]:
        """The usable rows' inputs, and their fields of a `Block`."""
        evaluator = Evaluator(part, self.spec.state)
        inputs = self.request.read(evaluator)
        usable, (outcome, *others) = (usable := inputs.usable()), usable.outcomes
        if not inputs.row_counts.used:
            return evaluator, inputs, {}
        if others or "trials" in inputs.extras:
            response = usable.response(self.family, None)
            return evaluator, inputs, usable.per_row(response.y, response.trials)
        if self.coding is None:
            return evaluator, inputs, usable.per_row(outcome.numbers, None)
        labels = as_factor(inputs.outcomes[0].variable, outcome.name)  # type: ignore[arg-type]
        codes = evaluator.conform(labels, list(self.coding), outcome.name, inputs.kept).codes
        y = np.array(list(self.coding.values())).take(codes)
        return evaluator, inputs, usable.per_row(y if inputs.kept is None else y[inputs.kept], None)

    def __call__(self, part: Source) -> EncodedChunk:
        evaluator, inputs, per_row = self.rows(part)
        if not inputs.row_counts.used:
            return EncodedChunk([], inputs, 0)
        variables = conformed(evaluator, self.spec.schema, inputs.predictors, inputs.kept)
        if self.cluster is not None:
            per_row["cluster"] = cluster_keys(self.cluster, part, inputs.kept, self.texts)
        slices = self.encoder.layout.slices(inputs.row_counts.used, self.block_rows)
        blocks = [self.encoder.block(variables, per_row, rows) for rows in slices]
        if sample := self.spec.case_control:
            blocks = list(map(sample.sampled, blocks))
        return EncodedChunk(blocks, inputs, self.encoder.layout.n_rows)


def coding_of(inputs: Inputs, response: Response) -> dict[str, float] | None:
    """How the response of some rows, which have every label, was turned into numbers."""
    outcome = inputs.usable().outcomes[0]
    if response.trials is not None or not isinstance(
        variable := outcome.variable, Numbers | Factor
    ):
        return None
    if isinstance(variable, Numbers) and np.array_equal(variable.values, response.y):
        return None
    labels = as_factor(variable, outcome.name)
    return dict(zip((labels.levels[k] for k in labels.codes), response.y.tolist(), strict=True))


@dataclass(frozen=True)
class StreamedData:
    """Where the rows of a fit are, and how to read them again."""

    source: ChunkedSource
    names: list[str]
    chunk_rows: int
    reader: ChunkReader
    # The rows that the schema was learned from.
    excerpt: Source

    def chunks(self, others: Sequence[str] = ()) -> Stream[Source]:
        """The parts of the data, with the model's columns and some others."""
        names = dict.fromkeys([*self.names, *map(self.source.resolve, others)])
        return self.source.chunks(list(names), self.chunk_rows)

    def encoded(self) -> Stream[EncodedChunk]:
        """The parts as blocks, which a cluster encodes once and keeps."""
        cluster = self.reader.cluster
        parts = self.chunks(list(column_names(cluster)) if cluster else [])
        if parts.is_remote:
            return parts.map(replace(self.reader, block_rows=_WORKER_BLOCK_ROWS)).kept()
        return parts.map(self.reader)

    def clustered_by(self, cluster: Node) -> StreamedData:
        """The same rows with their clusters. A column that is typed by part takes a pass."""
        names, texts = list(column_names(cluster)), frozenset[str]()
        if unsure := list(filter(self.source.is_typed_by_part, names)):
            texts = self.chunks(names).fold(partial(_texts_among, unsure), operator.or_)
        return replace(self, reader=replace(self.reader, cluster=cluster, texts=texts))


def _texts_among(names: list[str], part: Source) -> frozenset[str]:
    columns = {name: part.labels(name) for name in names}
    return frozenset(n for n, c in columns.items() if isinstance(c, Factor) and c.levels)
