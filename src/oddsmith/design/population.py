"""Rows as raw columns, so that a column can be changed and the formula evaluated again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor
from oddsmith.data.frames import Columns
from oddsmith.data.matrices import MatrixColumn, SparseNumbers, with_values
from oddsmith.design.encoded.patterns import find_patterns
from oddsmith.design.frame.variables import read_numeric
from oddsmith.design.spec import DesignSpec
from oddsmith.formula import Node, column_names, parse_expression
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import Variable, is_complete


@dataclass(frozen=True)
class Population:
    """Weighted rows, perhaps in groups, over which predictions are averaged."""

    spec: DesignSpec
    columns: Mapping[str, Column]
    # The expressions that add up to the offset.
    offsets: tuple[Node, ...]
    weights: Floats
    groups: Factor | None = None
    # Whether levels are matched to the model's case-insensitively, as those of a file are.
    ignores_case: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def nodes(self) -> list[Node]:
        """The expression of each predictor."""
        return [parse_expression(p.expression) for p in self.spec.schema.predictors]

    @cached_property
    def variables(self) -> list[Variable]:
        """The value of each predictor."""
        return list(self.evaluate(range(len(self.nodes))).values())

    def evaluator(self) -> Evaluator:
        evaluator = Evaluator(Columns({"": self.weights}), self.spec.state)
        evaluator.columns, evaluator.source.ignores_case = dict(self.columns), self.ignores_case
        return evaluator

    def evaluate(self, positions: Iterable[int]) -> dict[int, Variable]:
        """Some of the predictors. A level that the model has not seen becomes missing."""
        evaluator, predictors = self.evaluator(), self.spec.schema.predictors
        values = {k: evaluator.variable(self.nodes[k]) for k in positions}
        for k, value in values.items():
            if isinstance(value, Factor):
                levels = predictors[k].levels
                value = value.match_case(levels) if self.ignores_case else value
                values[k] = value.recode(levels)
        return values

    def offset(self) -> Floats:
        evaluator = self.evaluator()
        return sum((read_numeric(evaluator, n).numbers for n in self.offsets), np.zeros(len(self)))

    def spellings(self, name: str) -> list[str]:
        """Every name of this column in the formula. A file's names are case-insensitive."""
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
    """Some rows of a column. Unlike `Numbers.take`, it keeps a subclass such as `Times`."""
    if isinstance(column, Factor | SparseNumbers | MatrixColumn):
        return column.take(rows)
    return replace(column, values=column.values[rows])


def repeated(column: Column, count: int) -> Column:
    """A constant column of this one's first value."""
    if isinstance(column, Factor):
        return replace(column, codes=np.full(count, column.codes[0]))
    return with_values(column, np.full(count, column.values[0]))
