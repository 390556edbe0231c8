"""`prepare` for data that are not held: one pass to learn the schema, and one to measure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add, attrgetter

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.files.textfile import joined
from oddsmith.design.blocks import Blocks, merge
from oddsmith.design.clusters import Clusters
from oddsmith.design.encoding import Encoder, column_extremes
from oddsmith.design.inputs import Inputs, Request
from oddsmith.design.layout import Layout
from oddsmith.design.ranges import learn_ranges
from oddsmith.design.rows import RowCounts, require_rows
from oddsmith.design.streaming.blocks import StreamedBlocks
from oddsmith.design.streaming.chunks import ChunkReader, EncodedChunk, StreamedData, coding_of
from oddsmith.design.streaming.transform_state import learn_and_scan
from oddsmith.design.training import TrainingData, has_fractions, learn
from oddsmith.errors import uncounted
from oddsmith.formula.evaluator import Evaluator

# A part whose responses collapse to so few rows sends them along with its sums.
_FEW_RESPONSES = 200


@uncounted()
def prepare_streamed(request: Request, source: ChunkedSource) -> TrainingData:
    """Learn the schema from all the parts, and give blocks that read them again."""
    names = request.names_in(source)
    chunk_rows = source.chunk_rows(len(names))
    parts = source.chunks(names, chunk_rows)
    state, found = learn_and_scan(request, source, parts)
    require_rows(found.row_counts)

    evaluator = Evaluator(excerpt := joined(found.excerpts))
    evaluator.state.calls = dict(state.calls)
    inputs = request.read(evaluator)
    learned = learn(request, evaluator, inputs, found.n_observations)
    spec, response = learned.spec, learned.response
    spec.state.ranges = learn_ranges(learned.columns, inputs.kept, {})
    encoder = Encoder(layout := Layout(spec.schema, found.row_counts.used))
    encoder.block(learned.variables, learned.per_row, slice(0, len(response.y)))  # for the centres
    if 2 * (narrower := source.chunk_rows(layout.n_dense)) < chunk_rows:
        chunk_rows = narrower

    coding, cluster = coding_of(inputs, response), request.nodes.get("cluster")
    reader = ChunkReader(request, spec, response.family, coding, encoder)
    streamed = StreamedData(source, names, chunk_rows, reader, excerpt)
    streamed = streamed if cluster is None else streamed.clustered_by(cluster)
    blocks, measures = measured(streamed)
    encoded = encoder.finish(
        blocks, np.max([m.column_scale for m in measures if m.column_scale is not None], axis=0)
    )
    fractional = response.family.counts and any(m.has_fractions for m in measures)
    row_counts = _in_order(reduce(add, (m.row_counts for m in measures)), inputs)
    described = response.family, response.outcome, fractional, row_counts
    given = request.event, request.arguments
    clusters = None if cluster is None else Clusters.uncounted(cluster.label)
    return TrainingData(
        spec,
        encoded,
        *described,
        None,
        source,
        given,
        None,
        clusters,
        streamed,
        request.has_log_link,
    )


def _in_order(row_counts: RowCounts, inputs: Inputs) -> RowCounts:
    """The missing columns as the formula has them, and not as the parts came upon them."""
    items = [*inputs.outcomes, *inputs.predictors, *inputs.offsets, *inputs.extras.values()]
    order = (name for item in items for name in (*item.columns, item.name))
    return replace(
        row_counts, missing={n: 0 for n in order if n in row_counts.missing} | row_counts.missing
    )


@dataclass(frozen=True)
class _Measure:
    row_counts: RowCounts
    n_rows: int
    n_sampled: int = 0
    count: int = 0
    column_scale: Floats | None = None
    has_fractions: bool = False
    responses: Blocks | None = None


def _measure(part: EncodedChunk) -> _Measure:
    if not part.n_rows:
        return _Measure(part.row_counts, 0)
    column_scale, responses = np.max(list(part.each(column_extremes)), axis=0), part.responses
    counts = part.n_rows, part.sampled.n_rows, part.count()
    found = _Measure(part.row_counts, *counts, column_scale, any(responses.each(has_fractions)))
    return replace(found, responses=responses) if responses.n_rows <= _FEW_RESPONSES else found


def measured(streamed: StreamedData) -> tuple[StreamedBlocks, list[_Measure]]:
    """The blocks, with all that the solver asks before its first step found in one pass."""
    root, layout = streamed.encoded(), streamed.reader.encoder.layout
    measures, (sample, responses) = root.fork(_measure, *map(attrgetter, ("sampled", "responses")))
    sizes = [m.n_rows for m in measures]
    blocks = StreamedBlocks(root, layout.n_dense, streamed.source.budget, sizes)
    few = [m.responses for m in measures if m.n_rows]
    blocks.known["count"] = sum(m.count for m in measures)
    blocks.known["sample"] = blocks.aside(sample, [m.n_sampled for m in measures])
    blocks.known["responses"] = blocks.bare(responses)
    if all(own is not None for own in few):
        blocks.known["responses"] = Blocks([merge([own.merged() for own in few if own])])
    return blocks, measures
