"""`prepare` for data that are not held: one pass to learn the schema, and one to measure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add, attrgetter

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data.divided import Divided
from oddsmith.data.files.textfile import joined
from oddsmith.design.blocks import Blocks, merge
from oddsmith.design.clusters import Clusters
from oddsmith.design.encoding import Encoder, reach_of
from oddsmith.design.inputs import Inputs, Request
from oddsmith.design.language.expressions import Evaluator
from oddsmith.design.layout import Layout
from oddsmith.design.ranges import learn_ranges
from oddsmith.design.rows import Tally, require_rows
from oddsmith.design.streaming.blocks import StreamedBlocks
from oddsmith.design.streaming.lessons import learn_and_survey
from oddsmith.design.streaming.reading import Part, Reader, Streamed, coding_of
from oddsmith.design.training import Training, has_fractions, learn
from oddsmith.errors import uncounted

# A part whose responses collapse to so few rows sends them along with its sums.
_FEW_RESPONSES = 200


@uncounted()
def prepare_streamed(request: Request, source: Divided) -> Training:
    """Learn the schema from all the parts, and give blocks that read them again."""
    names = request.names_in(source)
    part_rows = source.part_rows(len(names))
    parts = source.parts(names, part_rows)
    memory, found = learn_and_survey(request, source, parts)
    require_rows(found.tally)

    evaluator = Evaluator(excerpt := joined(found.excerpts))
    evaluator.memory.calls = dict(memory.calls)
    inputs = request.read(evaluator)
    learned = learn(request, evaluator, inputs, found.n_observations)
    recipe, response = learned.recipe, learned.response
    recipe.memory.ranges = learn_ranges(learned.columns, inputs.kept, {})
    encoder = Encoder(layout := Layout(recipe.schema, found.tally.used))
    encoder.block(learned.variables, learned.per_row, slice(0, len(response.y)))  # for the centres
    if 2 * (narrower := source.part_rows(layout.n_dense)) < part_rows:
        part_rows = narrower

    coding, cluster = coding_of(inputs, response), request.nodes.get("cluster")
    reader = Reader(request, recipe, response.family, coding, encoder)
    streamed = Streamed(source, names, part_rows, reader, excerpt)
    streamed = streamed if cluster is None else streamed.clustered_by(cluster)
    blocks, measures = measured(streamed)
    encoded = encoder.finish(
        blocks, np.max([m.reach for m in measures if m.reach is not None], axis=0)
    )
    fractional = response.family.counts and any(m.has_fractions for m in measures)
    tally = _in_order(reduce(add, (m.tally for m in measures)), inputs)
    described = response.family, response.outcome, fractional, tally
    given = request.event, request.arguments
    clusters = None if cluster is None else Clusters.uncounted(cluster.label)
    return Training(
        recipe,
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


def _in_order(tally: Tally, inputs: Inputs) -> Tally:
    """The missing columns as the formula has them, and not as the parts came upon them."""
    items = [*inputs.outcomes, *inputs.predictors, *inputs.offsets, *inputs.extras.values()]
    order = (name for item in items for name in (*item.columns, item.name))
    return replace(tally, missing={n: 0 for n in order if n in tally.missing} | tally.missing)


@dataclass(frozen=True)
class _Measure:
    tally: Tally
    n_rows: int
    n_sampled: int = 0
    count: int = 0
    reach: Floats | None = None
    has_fractions: bool = False
    responses: Blocks | None = None


def _measure(part: Part) -> _Measure:
    if not part.n_rows:
        return _Measure(part.tally, 0)
    reach, responses = np.max(list(part.each(reach_of)), axis=0), part.responses
    counts = part.n_rows, part.sampled.n_rows, part.count()
    found = _Measure(part.tally, *counts, reach, any(responses.each(has_fractions)))
    return replace(found, responses=responses) if responses.n_rows <= _FEW_RESPONSES else found


def measured(streamed: Streamed) -> tuple[StreamedBlocks, list[_Measure]]:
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
