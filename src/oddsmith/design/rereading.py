"""Read a `Population` from new data, or again from the training data.

A fit refers to the caller's data and keeps no copy, so what is read again is checked against the
encoded blocks.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.new_data import offset_argument, read_new_rows
from oddsmith.design.population import Population
from oddsmith.design.spec import DesignSpec
from oddsmith.design.training import TrainingData
from oddsmith.errors import DataError
from oddsmith.execution.threads import thread_map
from oddsmith.formula import column_names, parse_expression, quote
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import is_complete

# How each argument enters the linear predictor.
_OFFSET_TEMPLATES = {"offset": "{}", "exposure": "log({})"}


def given_rows(
    spec: DesignSpec, source: Source, overrides: Mapping[str, object]
) -> tuple[Population, Integers | None]:
    """The complete rows of new data, at weight 1, and their positions or None for all."""
    used_rows = read_new_rows(spec, source, overrides).used_rows
    return read_population(spec, source, overrides, used_rows), used_rows


def fitted_rows(training: TrainingData, overrides: Mapping[str, object]) -> Population:
    """The rows that a fit used, with their weights, once it is certain that they are unchanged."""
    spec, encoded, source = training.spec, training.encoded, training.source
    weights = encoded.blocks.join(lambda block: block.weigh(np.ones(len(block))))
    if encoded.keys is not None:
        weights = encoded.by_row(weights / encoded.blocks.join(lambda block: block.frequency))
        weights = weights if training.frequency is None else weights * training.frequency
    given = training.definition.arguments
    arrays = {role: value for role, value in given.items() if spec.arguments.get(role) is None}
    population = read_population(spec, source, arrays, training.used_rows, weights)
    if (name := _changed_term(population, training)) is not None:
        raise DataError(
            f"The data behind {name!r} have changed since the fit. Fit the model again."
        )
    if others := {
        role: overrides[role] for role in _OFFSET_TEMPLATES if overrides.get(role) is not None
    }:
        return read_population(spec, source, arrays | others, training.used_rows, weights)
    return population


def representative_rows(training: TrainingData, overrides: Mapping[str, object]) -> Population:
    """`fitted_rows`, with any cases and controls weighted to stand for their population."""
    population, encoded = fitted_rows(training, overrides), training.encoded
    if (sample := training.spec.case_control) is None:
        return population
    y = encoded.row_values(lambda block: block.y)
    return replace(population, weights=population.weights * sample.weights(y))


def read_population(
    spec: DesignSpec,
    source: Source,
    overrides: Mapping[str, object],
    used_rows: Integers | None,
    weights: Floats | None = None,
) -> Population:
    """Some rows' columns, with any offset or exposure in `overrides` in place of the model's."""
    columns: dict[str, Column] = {}
    texts, evaluator = list(spec.offsets), Evaluator(source, spec.state)
    for role, template in _OFFSET_TEMPLATES.items():
        text, is_given = spec.arguments.get(role), overrides.get(role) is not None
        if is_given and (item := offset_argument(spec, evaluator, role, overrides)):
            columns[f"{role}="], text = Numbers(item.numbers), quote(f"{role}=")
        texts += [] if text is None else [template.format(text)]
    offsets = tuple(map(parse_expression, texts))
    for name in [*spec.column_names, *(name for node in offsets for name in column_names(node))]:
        if name in spec.state.kinds and source.find(name):
            columns[name] = evaluator.column(name)
    rows = Population(spec, columns, offsets, np.ones(len(source)), None, source.ignores_case)
    rows = rows if used_rows is None else rows.take(used_rows)
    return rows if weights is None else replace(rows, weights=weights)


def _changed_term(population: Population, training: TrainingData) -> str | None:
    """A term whose columns no longer give the design that was fitted, if there is one."""
    schema, encoded = training.spec.schema, training.encoded
    for predictor, variable in zip(schema.predictors, population.variables, strict=True):
        if isinstance(variable, Factor) and not is_complete(variable):
            return predictor.label
    if population.offsets:
        fitted = encoded.row_values(lambda block: block.offset)
        sampling = sample.offset if (sample := training.spec.case_control) else 0.0
        if not np.allclose(population.offset() + sampling, fitted, rtol=1e-13, atol=1e-13):
            return " + ".join(node.label for node in population.offsets)
    # Any change shows in a random linear combination of the columns, whatever their layout.
    layout = Layout(schema, len(population))
    sizes = np.where(encoded.magnitude > 0, encoded.magnitude, 1)
    combination = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes

    def agrees(coef: Floats) -> bool:
        old, new = encoded.to_stored @ (encoded.shift(+1) @ coef), layout.to_stored() @ coef
        fitted = encoded.row_values(lambda block: block.design.times(old))

        def discrepancy(rows: slice) -> float:
            return np.abs(layout.encode(population.variables, rows).times(new) - fitted[rows]).max()

        return bool(
            np.max(list(thread_map(discrepancy, layout.slices()))) <= 1e-13 * len(schema.terms)
        )

    if agrees(combination):
        return None
    for predictor, variable in zip(schema.predictors, population.variables, strict=True):
        if not is_complete(variable):
            return predictor.label
    terms = np.repeat(np.arange(len(schema.terms)), schema.widths)
    changed = (
        label
        for k, label in enumerate(schema.term_labels)
        if not agrees(combination * (terms == k))
    )
    return next(changed, "the predictors")
