"""Rows kept as their raw columns, so that a column can be changed and the formula run again."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.frames import Columns
from oddsmith.design.expressions import Evaluator
from oddsmith.design.layout import Layout
from oddsmith.design.patterns import find_patterns
from oddsmith.design.recipe import (
    Recipe,
    argument_input,
    argument_node,
    array_name,
    numeric_input,
    read_new_rows,
)
from oddsmith.design.response import require
from oddsmith.design.training import Training
from oddsmith.design.values import Variable, is_complete
from oddsmith.errors import DataError, OddsmithError
from oddsmith.formula import Node, column_names, parse_expression, quote
from oddsmith.parallel import in_threads

_AFRESH = "Fit the model again, or give the rows to average over as data=."


@dataclass(frozen=True)
class Population:
    """Weighted rows in numbered groups."""

    recipe: Recipe
    columns: Mapping[str, Column]
    # The expressions that add up to the offset.
    offsets: tuple[Node, ...]
    weights: Floats
    groups: Factor | None = None
    # Whether levels may be in another letter case than the model's, as those of a file may.
    overlooks_case: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def nodes(self) -> list[Node]:
        """The expression of each predictor."""
        return [parse_expression(p.expression) for p in self.recipe.schema.predictors]

    @cached_property
    def variables(self) -> list[Variable]:
        """The value of each predictor."""
        return list(self.evaluate(range(len(self.nodes))).values())

    def evaluator(self) -> Evaluator:
        evaluator = Evaluator(Columns({"": self.weights}), self.recipe.memory)
        evaluator.columns, evaluator.source.overlooks_case = dict(self.columns), self.overlooks_case
        return evaluator

    def evaluate(self, positions: Iterable[int]) -> dict[int, Variable]:
        """Some of the predictors. A level that the model has not seen becomes missing."""
        evaluator, predictors = self.evaluator(), self.recipe.schema.predictors
        values = {k: evaluator.variable(self.nodes[k]) for k in positions}
        for k, value in values.items():
            if isinstance(value, Factor):
                levels = predictors[k].levels
                values[k] = (value.in_case_of(levels) if self.overlooks_case else value).recode(
                    levels
                )
        return values

    def offset(self) -> Floats:
        evaluator = self.evaluator()
        return sum((numeric_input(evaluator, n).numbers for n in self.offsets), np.zeros(len(self)))

    def spellings(self, name: str) -> list[str]:
        """Every name by which the formula calls this column, as a file's header allows several."""
        return [other for other, column in self.columns.items() if column is self.columns[name]]

    def users(self, name: str) -> list[int]:
        """The predictors that are made from this column."""
        return sorted({k for other in self.spellings(name) for k in self._users.get(other, ())})

    @cached_property
    def _users(self) -> dict[str, list[int]]:
        users: dict[str, list[int]] = {}
        for position, node in enumerate(self.nodes):
            for name in column_names(node):
                users.setdefault(name, []).append(position)
        return users

    def shifts_with(self, name: str) -> bool:
        """Whether the offset is made from this column."""
        names = self.spellings(name)
        return any(other in names for node in self.offsets for other in column_names(node))

    def having(self, changes: Mapping[str, Column]) -> Population:
        """The rows with some columns replaced. A column of one value stands for a constant."""
        columns = dict(self.columns)
        for name, column in changes.items():
            full = column if len(column) == len(self) else repeated(column, len(self))
            columns |= dict.fromkeys(self.spellings(name), full)
        changed = replace(self, columns=columns)
        vars(changed).update(nodes=self.nodes, _users=self._users)
        return changed

    def take(self, rows: Integers) -> Population:
        distinct = {id(column): column for column in self.columns.values()}
        taken = {key: take(column, rows) for key, column in distinct.items()}
        return replace(
            self,
            columns={name: taken[id(column)] for name, column in self.columns.items()},
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups.take(rows),
        )

    def collapsed(self) -> Population:
        """Identical rows as one, with the sum of their weights, where that saves work."""
        columns = [*self.columns.values(), *([] if self.groups is None else [self.groups])]
        if not (columns and all(map(is_complete, columns))):
            return self
        if (patterns := find_patterns(columns, self.weights)) is None:
            return self
        member = np.zeros(int(patterns.keys[-1]) + 1, np.intp)
        member[patterns.row_keys] = np.arange(len(self))
        return replace(self.take(member[patterns.keys]), weights=patterns.frequency)


def take(column: Column, rows: Integers) -> Column:
    """Some rows of a column, which keeps all else that is known about it."""
    if isinstance(column, Factor):
        return column.take(rows)
    return replace(column, values=column.values[rows])


def repeated(column: Column, count: int) -> Column:
    """A constant column of this one's first value."""
    if isinstance(column, Factor):
        return replace(column, codes=np.full(count, column.codes[0]))
    return replace(column, values=np.full(count, column.values[0]))


def fitted_rows(training: Training) -> Population:
    """The rows that a fit used, once it is certain that their columns are as they were."""
    recipe, encoded = training.recipe, training.encoded
    weights = encoded.blocks.join(lambda block: block.weigh(np.ones(len(block))))
    if encoded.keys is not None:
        weights = encoded.by_row(weights / encoded.blocks.join(lambda block: block.frequency))
        weights = weights if training.frequency is None else weights * training.frequency
    population = Population(recipe, training.columns, _offsets(recipe, {}), weights)
    if training.kept is not None:
        population = replace(population, weights=np.ones(training.tally.given))
        population = replace(population.take(training.kept), weights=weights)
    if (name := _altered(population, training)) is not None:
        raise DataError(f"The data behind {name!r} have been changed since the fit. {_AFRESH}")
    return population


def _altered(population: Population, training: Training) -> str | None:
    """A term whose columns no longer give the design that was fitted, if there is one."""
    schema, encoded = training.recipe.schema, training.encoded
    for predictor, variable in zip(schema.predictors, population.variables, strict=True):
        if isinstance(variable, Factor) and not is_complete(variable):
            return predictor.label
    if population.offsets:
        then = encoded.by_row(encoded.blocks.join(lambda block: block.offset))
        if not (np.abs(population.offset() - then) <= 1e-13 * (1 + np.abs(then))).all():
            return " + ".join(node.label for node in population.offsets)
    # Any change shows in a random mixture of the columns, however either design is stored.
    layout = Layout(schema, len(population))
    sizes = np.where(encoded.magnitude > 0, encoded.magnitude, 1)
    mixture = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes

    def agrees(coef: Floats) -> bool:
        old, new = encoded.to_stored @ (encoded.shift(+1) @ coef), layout.to_stored() @ coef
        then = encoded.by_row(encoded.blocks.join(lambda block: block.design.times(old)))

        def gap(rows: slice) -> float:
            return np.abs(layout.encode(population.variables, rows).times(new) - then[rows]).max()

        return bool(np.max(list(in_threads(gap, layout.slices()))) <= 1e-13 * len(schema.terms))

    if agrees(mixture):
        return None
    for predictor, variable in zip(schema.predictors, population.variables, strict=True):
        if not is_complete(variable):
            return predictor.label
    terms = np.repeat(np.arange(len(schema.terms)), schema.widths)
    altered = (
        label for k, label in enumerate(schema.term_labels) if not agrees(mixture * (terms == k))
    )
    return next(altered, "the predictors")


def require_lined_up(training: Training) -> None:
    """Make sure that other columns of the fit's data still belong to the rows that it read.

    Columns can be sorted in place, and leave intact those that the fit converted to hold.
    """
    source = training.source
    evaluator = Evaluator(source, training.recipe.memory)
    for name, then in training.columns.items():
        if source.find(name) and not _same(evaluator.column(name), then):
            raise DataError(
                f"The column {name!r} has changed since the fit, so other columns may no "
                f"longer line up with the fitted rows. {_AFRESH}"
            )


def _same(now: Column, then: Column) -> bool:
    if isinstance(now, Factor) and isinstance(then, Factor):
        return np.array_equal(now.recode(then.levels).codes, then.codes)
    if isinstance(now, Numbers) and isinstance(then, Numbers):
        return np.array_equal(now.values, then.values, equal_nan=True)
    return True  # labels that were read for factor() as a mixture of numbers and text


def given_rows(
    recipe: Recipe, source: Source, overrides: Mapping[str, object]
) -> tuple[Population, Integers | None]:
    """All the rows of new data at weight 1, and the positions of the complete ones or None."""
    arrays = read_overrides(recipe, source, overrides)
    kept = read_new_rows(recipe, source, overrides).kept
    evaluator, offsets = Evaluator(source, recipe.memory), _offsets(recipe, arrays)
    names = [*recipe.column_names, *(name for node in offsets for name in column_names(node))]
    columns = {name: evaluator.column(name) for name in names if name in recipe.memory.kinds}
    weights = np.ones(len(source))
    return Population(recipe, columns | arrays, offsets, weights, None, source.overlooks_case), kept


def read_overrides(
    recipe: Recipe, source: Source, overrides: Mapping[str, object]
) -> dict[str, Column]:
    """The offset and exposure that are to take the place of the model's own, as columns."""
    arrays: dict[str, Column] = {}
    for role in ("offset", "exposure"):
        if (value := overrides.get(role)) is not None:
            if role not in recipe.arguments:
                raise OddsmithError(f"The model was fitted without {role}=, so leave it out here.")
            item = argument_input(Evaluator(source), role, value, argument_node(value, source))
            if role == "exposure":
                rule = "An exposure must be more than 0."
                valid = ~((item.numbers <= 0) | (item.numbers == math.inf))
                require(valid, item.numbers, item.name, source.where, rule)
            arrays[array_name(role)] = Numbers(item.numbers)
    return arrays


def overridden(population: Population, arrays: Mapping[str, Column]) -> Population:
    """The rows with another offset or exposure."""
    if not arrays:
        return population
    offsets = _offsets(population.recipe, arrays)
    return replace(population, columns={**population.columns, **arrays}, offsets=offsets)


def _offsets(recipe: Recipe, arrays: Mapping[str, Column]) -> tuple[Node, ...]:
    texts = list(recipe.offsets)
    for role, pattern in (("offset", "{}"), ("exposure", "log({})")):
        if role in recipe.arguments:
            text = None if array_name(role) in arrays else recipe.arguments[role]
            texts.append(pattern.format(text or quote(array_name(role))))
    return tuple(map(parse_expression, texts))
