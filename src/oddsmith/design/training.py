"""From a formula and a source to everything that a fit is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Source, as_source
from oddsmith.data.chunked import ChunkedSource
from oddsmith.design.blocks import Block
from oddsmith.design.case_control import CaseControl
from oddsmith.design.clusters import Clusters, clusters_of
from oddsmith.design.encoding import EncodedDesign, encode
from oddsmith.design.inputs import Inputs, Request
from oddsmith.design.layout import Layout
from oddsmith.design.outcome import OutcomeDescription
from oddsmith.design.ranges import learn_ranges
from oddsmith.design.response import Response
from oddsmith.design.rows import RowCounts, require_rows
from oddsmith.design.schema import describe, joint_schema, learn_schema
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import DataError
from oddsmith.families import Family
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import Variable, used_levels

if TYPE_CHECKING:
    from oddsmith.design.streaming.chunks import StreamedData


@dataclass(frozen=True)
class TrainingData:
    """The fitted data, encoded, and the record of how they came to be so."""

    spec: DesignSpec
    encoded: EncodedDesign
    family: Family
    outcome: OutcomeDescription
    fractional: bool
    row_counts: RowCounts
    # The positions of the rows used, or None for all.
    kept: Integers | None
    # The data as given, for columns that are asked for after the fit. They may have been written
    # to since, which `rereading.fitted_rows` checks.
    source: Source
    given: tuple[object, Mapping[str, object]]  # `event` and `arguments`, as `prepare` had them
    # For the rows used, before identical ones were collapsed.
    frequency: Floats | None
    clusters: Clusters | None
    # How to read data that are not held. Nothing above then has a value for each row.
    streamed: StreamedData | None = None
    has_log_link: bool = False
    # The one-sided formulas of any other linear predictors.
    further: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        """A pickle takes along only the columns that the model uses."""
        used = {name: self.source.labels(name) for name in self.spec.state.kinds}
        if isinstance(cluster := self.given[1].get("cluster"), str) and self.source.find(cluster):
            with suppress(DataError):  # it has changed, and the fit has its clusters anyway
                used[cluster] = self.source.labels(cluster)
        return vars(self) | {"source": as_source(used)}


def prepare(
    text: str,
    source: Source,
    family: Family | None,
    event: object,
    arguments: Mapping[str, object],
    rows_of: TrainingData | None = None,
    has_log_link: bool = False,
    further: Sequence[str] = (),
) -> TrainingData:
    """Learn the schema and encode the data. `arguments` has the weights, offset and so on.

    `rows_of` is a larger model of the same data, whose rows are to be used. `further` has the
    one-sided formulas, such as "~ z", of any other linear predictors: see `Schema.formulas`.
    """
    request = Request.of(text, source, family, event, arguments, has_log_link, further)
    names = request.names_in(source)
    # An array beside the data lines up only with rows that are all in memory.
    divided = source if isinstance(source, ChunkedSource) and not rows_of else None
    divided = divided if all(request.nodes.values()) else None
    if divided is not None and not divided.holds(names):
        return _streamed(request, divided, further)
    source.expect(names)
    evaluator = Evaluator(source)
    inputs = request.read(evaluator)
    if rows_of is not None:
        inputs = replace(inputs, kept=rows_of.kept, row_counts=rows_of.row_counts)
    learned = learn(request, evaluator, inputs)
    spec, response, per_row, kept = learned.spec, learned.response, learned.per_row, inputs.kept
    if divided is not None:
        layout = Layout(spec.schema, len(response.y))
        if not divided.budget.holds(4 * layout.n_rows * layout.n_dense):
            return _streamed(request, divided, further)  # splines or interactions made it too wide
    encoded = encode(spec.schema, learned.variables, per_row)
    fractional = response.family.counts and any(encoded.blocks.each(has_fractions))
    clusters = clusters_of(inputs.grouping, kept, source) if inputs.grouping else None
    frequency = per_row["frequency"].copy() if "frequency" in per_row else None
    spec.state.ranges = learn_ranges(learned.columns, kept, encoded.ranges)
    source.watch({source.find(name) or name for name in spec.state.kinds})
    described = response.family, response.outcome, fractional, inputs.row_counts
    return TrainingData(
        spec,
        encoded,
        *described,
        kept,
        source,
        (event, arguments),
        frequency,
        clusters,
        None,
        has_log_link,
        tuple(further),
    )


def with_prevalence(training: TrainingData, prevalence: float) -> TrainingData:
    """The data as a case-control sample, from a population with this share of cases."""
    sample = CaseControl.of(training.encoded.blocks, prevalence)
    spec, streamed = replace(training.spec, case_control=sample), training.streamed
    if streamed is None:
        blocks = training.encoded.blocks.map(sample.sampled)
    else:
        from oddsmith.design.streaming.prepare import measured

        streamed = replace(streamed, reader=replace(streamed.reader, spec=spec))
        blocks = measured(streamed)[0]
    encoded = replace(training.encoded, blocks=blocks)
    return replace(training, spec=spec, encoded=encoded, streamed=streamed)


def _streamed(request: Request, source: ChunkedSource, further: Sequence[str]) -> TrainingData:
    from oddsmith.design.streaming.prepare import prepare_streamed

    return replace(prepare_streamed(request, source), further=tuple(further))


class Learned(NamedTuple):
    """A recipe, and the rows that it was learned from, ready to be encoded."""

    spec: DesignSpec
    response: Response
    variables: list[Variable]
    per_row: dict[str, Floats]
    # The columns that the predictors are made from, with all their rows.
    columns: dict[str, Column]


def learn(
    request: Request, evaluator: Evaluator, inputs: Inputs, n_observations: float | None = None
) -> Learned:
    """Settle the response's coding and the schema. The rows may stand for `n_observations`."""
    require_rows(inputs.row_counts)
    formula, used = request.formula, request.used
    columns = {name: column for item in inputs.predictors for name, column in item.columns.items()}
    inputs = inputs.usable()
    response = inputs.response(request.family, request.event)
    per_row = inputs.per_row(response.y, response.trials)
    if n_observations is None:
        n_observations = inputs.count_observations()
    predictors, variables = [], []
    for position, item in zip(used, inputs.predictors, strict=True):
        variable = item.variable
        variable = used_levels(variable) if isinstance(variable, Factor) else variable
        predictor, variable = describe(formula.variables[position], variable, n_observations)
        predictors.append(predictor)
        variables.append(variable)
    index = {position: k for k, position in enumerate(used)}
    schemas = [
        learn_schema(
            predictors, [tuple(map(index.__getitem__, t)) for t in own.terms], own.intercept
        )
        for own in (formula, *request.further)
    ]
    nodes = {role: node for role, node in request.nodes.items() if role != "cluster"}
    spec = DesignSpec(
        joint_schema(schemas) if request.further else schemas[0],
        evaluator.state,
        tuple(node.text for node in formula.offsets),
        {role: None if node is None else node.text for role, node in nodes.items()},
    )
    return Learned(spec, response, variables, per_row, columns)


def has_fractions(block: Block) -> bool:
    """Whether the counts are fractional, both as they stand and as rates times their weights."""
    if not (block.y != block.y.round()).any():
        return False
    counts = block.weigh(block.y) if block.trials is None else block.y * block.trials
    return bool(np.abs(counts - counts.round()).max() > 1e-3)
