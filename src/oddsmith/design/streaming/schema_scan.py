"""The first pass: a few rows that show all that the schema depends on.

They hold every level, each column's extremes and so on. What is learned from them, by the code
that learns from data in memory, is then what the whole data would have taught it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor, Numbers, Source
from oddsmith.data.files.textfile import joined
from oddsmith.design.inputs import Inputs, Request
from oddsmith.design.response import FactorResponse
from oddsmith.design.rows import RowCounts
from oddsmith.errors import DataError, OddsmithError
from oddsmith.execution import Stream
from oddsmith.formula import Call, Node
from oddsmith.formula.evaluator import Evaluator, TransformState
from oddsmith.formula.values import Value, as_factor, missing_rows

# Ordinary rows taken from each part, which centre the columns.
_GLANCE = 16
_MOST_EXCERPTS = 64


@dataclass(frozen=True)
class SchemaScan:
    """Excerpts of the data, and what became of all the rows."""

    excerpts: list[Source]
    row_counts: RowCounts
    # With each row counted by its trials and frequency.
    n_observations: float
    # The key of some levels that must be learned before the parts can be surveyed.
    unlearned: str | None = None


def scan_schema(
    request: Request, names: list[str], state: TransformState, parts: Stream[Source]
) -> SchemaScan:
    """Go through the parts."""
    look = partial(_look, request, names, state)

    def add(first: SchemaScan, second: SchemaScan) -> SchemaScan:
        if first.unlearned or second.unlearned:
            return first if first.unlearned else second
        excerpts = first.excerpts + second.excerpts
        if len(excerpts) > _MOST_EXCERPTS or sum(map(len, excerpts)) > 4 * limits.DESIGN_COLUMNS:
            excerpts = look(joined(excerpts)).excerpts
        n_observations = first.n_observations + second.n_observations
        return SchemaScan(excerpts, first.row_counts + second.row_counts, n_observations)

    if (found := parts.fold(look, add)).unlearned:
        raise UnlearnedLevels(found.unlearned)
    return found


class UnlearnedLevels(Exception):
    """Ends reading at a call that needs the levels of all the parts. Its argument is their key.

    A part hands the key back as a result, since Dask would log an exception as a failure.
    """


class SchemaScanner(Evaluator):
    """Takes a part's columns as they come, and does not miss the levels that other parts have."""

    def __init__(self, source: Source, state: TransformState) -> None:
        super().__init__(source, TransformState(dict(state.kinds), calls=state.calls))
        self.typing = True
        # The factors that calls have made, whose levels a comparison may name.
        self.made: list[Factor] = []

    def evaluate(self, node: Node) -> Value:
        value = super().evaluate(node)
        if isinstance(node, Call) and isinstance(value, Factor):
            self.made.append(value)
        return value

    def learn_levels(self, key: str, factor: Factor, keeps_unused: bool) -> list[str]:
        raise UnlearnedLevels(key)

    def note_categories(self, name: str, factor: Factor) -> None:
        self.made.append(factor)


def lacks_a_column(evaluator: Evaluator) -> bool:
    """Whether some column has no value in this part, and so may have been given the wrong type."""
    rows = map(missing_rows, evaluator.columns.values())
    return not len(evaluator.source) or any(blank is not None and blank.all() for blank in rows)


def _look(request: Request, names: list[str], state: TransformState, part: Source) -> SchemaScan:
    evaluator, n_rows = SchemaScanner(part, state), len(part)
    rows: list[Integers] = [np.arange(min(n_rows, 2))]
    try:
        inputs = request.read(evaluator)
    except UnlearnedLevels as wanted:
        return SchemaScan([], RowCounts(0, 0, {}, 0), 0.0, wanted.args[0])
    except OddsmithError:
        if not lacks_a_column(evaluator):
            raise
        row_counts, n_observations = RowCounts(n_rows, n_rows, {}, 0), 0.0
    else:
        row_counts, usable = inputs.row_counts, inputs.usable()
        n_observations = usable.count_observations()
        if row_counts.used:
            chosen = np.concatenate(list(_among_usable(request, evaluator, usable)))
            rows.append(chosen if inputs.kept is None else inputs.kept[chosen])
    rows += _among_all(evaluator)
    return SchemaScan(
        [part.excerpt(np.unique(np.concatenate(rows)), names)], row_counts, n_observations
    )


def _among_usable(request: Request, evaluator: Evaluator, inputs: Inputs) -> Iterator[Integers]:
    yield np.linspace(0, inputs.row_counts.used - 1, _GLANCE).astype(np.intp)
    for item in (*inputs.outcomes, *inputs.predictors):
        variable, is_outcome = item.variable, any(item is own for own in inputs.outcomes)
        if is_outcome and isinstance(variable, Numbers):
            yield from _telling(variable.values, is_outcome)
            if isinstance(request.family, FactorResponse):
                variable = as_factor(variable, item.name)
        if isinstance(variable, Factor):
            if len(rows := one_of_each(variable)) > limits.DESIGN_COLUMNS:
                raise DataError(
                    f"{item.name!r} has more than {limits.DESIGN_COLUMNS:,} levels, which is the "
                    "limit. If it is an identifier, remove it from the formula; if it holds "
                    "numbers, convert it; or merge rare levels."
                )
            yield rows
    for column in evaluator.columns.values():
        if isinstance(column, Numbers):
            values = column.values if inputs.kept is None else column.values[inputs.kept]
            yield from _telling(values, False)
        elif inputs.kept is not None:
            yield one_of_each(column.take(inputs.kept))[: limits.DESIGN_COLUMNS]


def _among_all(evaluator: SchemaScanner) -> Iterator[Integers]:
    for column in (*evaluator.columns.values(), *evaluator.made):
        if isinstance(column, Factor):
            yield one_of_each(column)[: limits.DESIGN_COLUMNS]
        elif column.is_time:
            yield np.flatnonzero(column.values % 86_400 > 0)[:1]


def _telling(values: Floats, is_outcome: bool) -> Iterator[Integers]:
    """The rows of the extremes, and one of a third value if the column might be taken for two."""
    low, high = values.min(), values.max()  # `argmin` would copy an array that is read-only
    if not np.isfinite([low, high]).all():
        if len(finite := np.flatnonzero(np.isfinite(values))):
            yield from (finite[rows] for rows in _telling(values[finite], is_outcome))
        return
    yield np.array([(values == low).argmax(), (values == high).argmax()])
    if is_outcome or (low >= 0 and high <= 1):
        yield np.array([((values > low) & (values < high)).argmax()])


def one_of_each(factor: Factor) -> Integers:
    """A row of each level that occurs."""
    # A glance at some rows usually shows every level.
    for step in (len(factor) // (100 * len(factor.levels) + 4000) + 1, 1):
        rows = np.full(len(factor.levels) + 1, -1)
        rows[factor.codes[::step]] = np.arange(0, len(factor), step)
        if rows[:-1].min(initial=0) >= 0:
            break
    return rows[:-1][rows[:-1] >= 0]
