"""From a formula and a source to everything that a fit is made from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Factor, Source, as_source
from oddsmith.design.blocks import Block
from oddsmith.design.clusters import Clusters, cluster_input, clusters_of
from oddsmith.design.encoding import Encoded, encode
from oddsmith.design.expressions import Evaluator
from oddsmith.design.ranges import learn_ranges
from oddsmith.design.recipe import (
    Recipe,
    argument_input,
    argument_node,
    input_of,
    numeric_input,
    total_offset,
)
from oddsmith.design.response import Response, Where, read_counts, read_response, require
from oddsmith.design.rows import Input, Tally, require_rows, usable_rows
from oddsmith.design.schema import describe, learn_schema
from oddsmith.design.values import used_levels
from oddsmith.errors import OddsmithError
from oddsmith.families import Family
from oddsmith.formula import Call, Formula, Name, Node, column_names, parse_formula


@dataclass(frozen=True)
class Training:
    """The fitted data, encoded, and the record of how they came to be so."""

    recipe: Recipe
    encoded: Encoded
    family: Family
    outcome: str
    fractional: bool
    tally: Tally
    # The positions of the rows used, or None for all.
    kept: Integers | None
    # The data as given, for columns that are asked for after the fit. They may have been written
    # to since, which `rereading.fitted_rows` checks.
    source: Source
    given: tuple[object, Mapping[str, object]]  # `event` and `arguments`, as `prepare` had them
    # For the rows used, before identical ones were collapsed.
    frequency: Floats | None
    clusters: Clusters | None

    def __getstate__(self) -> dict[str, object]:
        """A pickle takes along only the columns that the model uses."""
        used = {name: self.source.labels(name) for name in self.recipe.memory.kinds}
        if isinstance(cluster := self.given[1].get("cluster"), str) and self.source.find(cluster):
            used[cluster] = self.source.labels(cluster)
        return vars(self) | {"source": as_source(used)}


def prepare(
    text: str,
    source: Source,
    family: Family | None,
    event: object,
    arguments: Mapping[str, object],
    rows_of: Training | None = None,
) -> Training:
    """Learn the schema and encode the data. `arguments` has the weights, offset and so on.

    `rows_of` is a larger model of the same data, whose rows are to be used.
    """
    nodes = {role: argument_node(value, source) for role, value in arguments.items()}
    formula = _parse(text, source, [node for node in nodes.values() if node is not None])
    mentioned = (column_names(formula.variables[k]) for k in set().union(*formula.terms))
    source.expect(name for names in mentioned for name in names)
    evaluator = Evaluator(source)
    grouping = [cluster_input(arguments["cluster"], source)] if "cluster" in nodes else []
    nodes.pop("cluster", None)
    extras = {role: argument_input(evaluator, role, arguments[role], nodes[role]) for role in nodes}
    evaluator.counts = counts = _counts(extras, source.where)
    outcomes = _outcome_inputs(formula.response, evaluator, extras, event)
    weightless = _weightless(outcomes, extras)
    if weightless is not None:
        evaluator.counts = np.where(weightless, 0.0, 1.0 if counts is None else counts)

    used = sorted({position for term in formula.terms for position in term})
    inputs = [input_of(evaluator, formula.variables[position]) for position in used]
    offsets = [numeric_input(evaluator, node) for node in formula.offsets]
    everything = [*outcomes, *inputs, *offsets, *extras.values(), *grouping]
    kept, tally = usable_rows(everything, weightless, source)
    if rows_of is not None:
        kept, tally = rows_of.kept, rows_of.tally
    require_rows(tally)
    where: Where = source.where
    read = {name: column for item in inputs for name, column in item.columns.items()}
    if kept is not None:
        outcomes, inputs, offsets = ([i.take(kept) for i in g] for g in (outcomes, inputs, offsets))
        extras = {role: item.take(kept) for role, item in extras.items()}
        where = lambda row: source.where(int(kept[row]))  # noqa: E731

    response = _response(outcomes, extras.get("trials"), family, event, where)
    per_row = _per_row(response, offsets, extras, where)
    repeats = [per_row[role] for role in ("trials", "frequency") if role in per_row]
    n_observations = float(np.prod(repeats, axis=0).sum()) if repeats else len(response.y)
    predictors, variables = [], []
    for position, item in zip(used, inputs, strict=True):
        variable = item.variable
        variable = used_levels(variable) if isinstance(variable, Factor) else variable
        predictor, variable = describe(formula.variables[position], variable, n_observations)
        predictors.append(predictor)
        variables.append(variable)
    index = {position: k for k, position in enumerate(used)}
    terms = [tuple(index[position] for position in term) for term in formula.terms]
    schema = learn_schema(predictors, terms, formula.intercept)
    recipe = Recipe(
        schema,
        evaluator.memory,
        tuple(node.text for node in formula.offsets),
        {role: None if node is None else node.text for role, node in nodes.items()},
    )
    encoded = encode(schema, variables, per_row)
    fractional = response.family.counts and any(encoded.blocks.each(_has_fractions))
    clusters = clusters_of(grouping[0], kept, source) if grouping else None
    frequency = per_row["frequency"].copy() if "frequency" in per_row else None
    recipe.memory.ranges = learn_ranges(read, kept, encoded.ranges)
    described = response.family, response.outcome, fractional, tally
    return Training(
        recipe, encoded, *described, kept, source, (event, arguments), frequency, clusters
    )


def _has_fractions(block: Block) -> bool:
    """Whether the counts are fractional, both as they stand and as rates times their weights."""
    if not (block.y != block.y.round()).any():
        return False
    counts = block.weigh(block.y) if block.trials is None else block.y * block.trials
    return bool(np.abs(counts - counts.round()).max() > 1e-3)


def _parse(text: str, source: Source, argument_nodes: list[Node]) -> Formula:
    def other_columns(in_response: set[str]) -> list[str]:
        # A column that serves as weights or exposure is not meant to be a predictor as well.
        taken = in_response.union(*map(column_names, argument_nodes))
        found = {source.find(name) for name in taken}
        return [name for name in source.names if name not in found]

    formula = parse_formula(text, other_columns, source.find)
    for node in formula.variables:
        if isinstance(node, Name):
            source.resolve(node.name)  # even if only subtracted, where a typo would go unseen
    return formula


def _counts(extras: dict[str, Input], where: Where) -> Floats | None:
    """Check the weights, and give the number of times that each row counts in learning."""
    counts = None
    for role in ("frequency", "weights", "trials", "exposure"):
        if (item := extras.get(role)) is None:
            continue
        values = item.numbers
        rule = f"The {role} cannot be negative. Correct or remove the row."
        require(~(values < 0), values, item.name, where, rule)
        if role == "frequency":
            rule = "A frequency is a whole number of repeats. For other weights, use weights=."
            require(~(values % 1 > 0), values, item.name, where, rule)
            counts = np.nan_to_num(values, posinf=1)
    return counts


def _outcome_inputs(
    node: Node, evaluator: Evaluator, extras: dict[str, Input], event: object
) -> list[Input]:
    """The response, or the successes and failures."""
    is_pair = isinstance(node, Call) and node.function == "cbind"
    if not is_pair and "trials" not in extras:
        return [input_of(evaluator, node)]
    if event is not None:
        raise OddsmithError("event= is for a response of labels, not for counts of successes.")
    if not is_pair:
        return [numeric_input(evaluator, node)]
    if len(node.children) != 2:
        raise node.place.error("cbind() takes two columns: the successes and the failures.")
    if "trials" in extras:
        raise OddsmithError("cbind() already gives the trials, so leave out trials=.")
    return [numeric_input(evaluator, child) for child in node.children]


def _weightless(outcomes: list[Input], extras: dict[str, Input]) -> Mask | None:
    """Rows that carry no information: no weight, or nothing seen in no trials or exposure."""
    masks = [extras[role].numbers == 0 for role in ("weights", "frequency") if role in extras]
    sizes = [*outcomes[1:], *(extras[role] for role in ("trials", "exposure") if role in extras)]
    if sizes and not isinstance(outcomes[0].variable, Factor):
        masks += [(item.numbers == 0) & (outcomes[0].numbers == 0) for item in sizes]
    return np.logical_or.reduce(masks) if any(mask.any() for mask in masks) else None


def _response(
    outcomes: list[Input], trials: Input | None, family: Family | None, event: object, where: Where
) -> Response:
    first, last = outcomes[0], outcomes[-1]
    if trials is not None:
        return read_counts([first.name, trials.name], first.numbers, trials.numbers, family, where)
    if first is last:
        return read_response(first.name, first.variable, family, event, where)
    rule = "A count of failures cannot be negative."
    require(last.numbers >= 0, last.numbers, last.name, where, rule)
    total = last.name.removesuffix(f" - {first.name}")
    names = [first.name, total if total != last.name else f"{first.name} + {last.name}"]
    return read_counts(names, first.numbers, first.numbers + last.numbers, family, where)


def _per_row(
    response: Response, offsets: list[Input], extras: dict[str, Input], where: Where
) -> dict[str, Floats]:
    exposure = None
    if (item := extras.get("exposure")) is not None:
        exposure = item.numbers
        rule = "With no exposure the response must be 0. Correct or remove the row."
        require(exposure > 0, exposure, item.name, where, rule)
    parts = [item.numbers for item in (*offsets, extras.get("offset")) if item is not None]
    fields: dict[str, Floats | None] = {
        "y": response.y,
        "trials": response.trials,
        "offset": total_offset(parts, exposure),
        **{role: item.numbers for role, item in extras.items() if role in ("weights", "frequency")},
    }
    return {name: values for name, values in fields.items() if values is not None}
