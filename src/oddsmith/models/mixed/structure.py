"""The random part of a model in its training rows: the groups, and the columns that vary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Factor, Numbers, Source
from oddsmith.design.encoded.encoding import encode
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.frame.rows import usable_rows
from oddsmith.design.frame.variables import read_variable
from oddsmith.design.group_effects import crossed
from oddsmith.design.prepare import prepare
from oddsmith.design.schema import INTERCEPT, Schema, build_schema, describe_predictor
from oddsmith.design.training import TrainingData
from oddsmith.errors import DataError
from oddsmith.families import Family, Link
from oddsmith.formula import Name, Node, column_names
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.parser import parse_sides
from oddsmith.formula.special_terms import split_formula
from oddsmith.formula.values import Variable, as_factor, distinct_values, used_levels
from oddsmith.models.mixed.random_design import Grouping
from oddsmith.models.mixed.terms import FactorTerms, RandomTerm, random_terms

_INTERCEPT_ALONE = Schema((), ((),))


@dataclass(frozen=True)
class GroupingFactor:
    """A grouping factor, with what varies between its groups."""

    label: str
    expressions: tuple[str, ...]
    # One for each of its terms. Their columns, in order, are those that vary.
    schemas: tuple[Schema, ...]
    # For each column, the number of its set of correlated columns.
    blocks: tuple[int, ...]
    count: int

    @property
    def names(self) -> list[str]:
        return [name for schema in self.schemas for name in schema.names]

    @property
    def is_intercept(self) -> bool:
        """Whether only the intercept varies."""
        return self.schemas == (_INTERCEPT_ALONE,)

    @property
    def mask(self) -> Mask:
        """The free entries of the lower triangular root of its covariance."""
        order = np.arange(len(self.blocks))
        return np.equal.outer(self.blocks, self.blocks) & (order[:, None] >= order)


@dataclass(frozen=True)
class FactorRows:
    """A grouping factor in the training rows."""

    factor: GroupingFactor
    # Its columns are standardised, so that no unit or origin of a slope matters: they are
    # `transform` times the model's own.
    grouping: Grouping
    transform: Floats
    variables: Sequence[Numbers | Factor]

    @cached_property
    def labels(self) -> list[list[str]]:
        """For each of the factor's expressions, its label in each group."""
        rows = np.empty(self.factor.count, np.intp)
        rows[self.grouping.codes] = np.arange(len(self.grouping.codes))
        factors = (as_factor(each, self.factor.label).take(rows) for each in self.variables)
        return [[own.levels[code] for code in own.codes.tolist()] for own in factors]

    def columns(self) -> Floats:
        """The model's own columns."""
        return np.asarray(np.linalg.solve(self.transform, self.grouping.dense), np.float64)

    def with_independent(self, column: int) -> FactorRows:
        """The factor with one column correlated with no other."""
        blocks, grouping = self.factor.blocks, self.grouping
        if blocks.count(blocks[column]) == 1:
            return self
        factor = replace(self.factor, blocks=(*blocks[:column], -1, *blocks[column + 1 :]))
        transform = _standardise(factor, columns := self.columns(), None)
        grouping = Grouping(grouping.codes, grouping.count, columns)
        return FactorRows(factor, grouping, transform, self.variables)


def prepare_mixed(
    formula: str,
    source: Source,
    family: Family | None,
    event: object,
    arguments: Mapping[str, object],
    link: Link,
    rows_of: TrainingData | None = None,
) -> TrainingData:
    """The fixed part's data, without the rows that the random part cannot use."""
    labels: dict[str, object] = {}
    fixed = split_formula(formula).fixed
    known = set(column_names(parse_sides(fixed)[1]))
    for factor in random_terms(formula):
        labels |= {f"({node.label})": node.text for node in factor.nodes}
        for node in (node for term in factor.terms for node in term.formula.variables):
            # As a column and not by its name, a slope may still be a part of `.`.
            others = (n for n in column_names(node) if n not in known and source.find(n))
            labels |= {name: source.labels(name) for name in others}
    # Rows that look alike may be in different groups.
    options: dict[str, Any] = {"encode": partial(encode, collapses=False), "labels": labels}
    given = family, event, arguments, rows_of, link.is_log
    return prepare(fixed, source, *given, in_memory="A mixed model", smooths=True, **options)


def read_structure(formula: str, training: TrainingData) -> list[FactorRows]:
    """The grouping factors, the one with the most effects first. Their types join the state."""
    evaluator = Evaluator(training.source)
    evaluator.state = training.spec.state
    evaluator.frequency = training.frequency
    if training.used_rows is not None:
        evaluator.frequency = np.zeros(len(training.source))
        evaluator.frequency[training.used_rows] = (
            1 if training.frequency is None else training.frequency
        )
    found = [_read_factor(each, evaluator, training) for each in random_terms(formula)]
    return sorted(found, key=lambda own: -own.factor.count * own.grouping.width)


def read_groups(evaluator: Evaluator, node: Node) -> Numbers | Factor:
    """The labels that an expression gives."""
    is_name = isinstance(node, Name)
    variable = evaluator.column(node.name, True) if is_name else evaluator.variable(node)  # type: ignore[attr-defined]
    if not isinstance(variable, Numbers | Factor):
        raise DataError(f"{node.label!r} has several columns, so it cannot give the groups.")
    return variable


def dense_columns(schema: Schema, variables: Sequence[Variable], n_rows: int) -> Floats:
    """A narrow design matrix, with a row for each column."""
    return Layout(schema, 0).encode(variables, slice(0, n_rows)).dense


def _read_factor(terms: FactorTerms, evaluator: Evaluator, training: TrainingData) -> FactorRows:
    used, n_rows = training.used_rows, training.encoded.blocks.n_rows
    variables = [read_groups(evaluator, node) for node in terms.nodes]
    variables = variables if used is None else [each.take(used) for each in variables]
    codes = crossed([_codes(each, terms.label) for each in variables])
    if (count := int(codes.max()) + 1) == 1:
        raise DataError(
            f"{terms.label!r} has a single group in the rows used, so there is no variance between "
            "groups to estimate. Remove its random term."
        )
    schemas, inputs = zip(*(_read_term(t, evaluator, training) for t in terms.terms), strict=True)
    blocks: list[int] = []
    for term, schema in zip(terms.terms, schemas, strict=True):
        start, width = len(blocks), sum(schema.widths)
        blocks += range(start, start + width) if term.is_independent else [start] * width
    expressions = tuple(node.text for node in terms.nodes)
    factor = GroupingFactor(terms.label, expressions, schemas, tuple(blocks), count)
    if factor.is_intercept:
        return FactorRows(factor, Grouping(codes, count, None), np.ones((1, 1)), variables)
    _check_columns(factor, terms)
    columns = np.vstack(
        [dense_columns(*pair, n_rows) for pair in zip(schemas, inputs, strict=True)]
    )
    transform = _standardise(factor, columns, training.frequency)
    return FactorRows(factor, Grouping(codes, count, columns), transform, variables)


def _codes(variable: Numbers | Factor, name: str) -> Integers:
    """Each row's group, from 0. Whole numbers are not yet turned into text, which is slow."""
    if isinstance(variable, Numbers):
        distinct, codes = distinct_values(variable.values)
        if np.abs(distinct).max() < 2**53 and not (distinct % 1).any():
            return codes
    return used_levels(as_factor(variable, name)).codes


def _read_term(
    term: RandomTerm, evaluator: Evaluator, training: TrainingData
) -> tuple[Schema, list[Variable]]:
    if not (formula := term.formula).terms:
        return _INTERCEPT_ALONE, []
    positions = sorted({position for own in formula.terms for position in own})
    predictors, variables, used = [], [], training.used_rows
    for node in (formula.variables[position] for position in positions):
        item = read_variable(evaluator, node)
        outside = None if used is None else ~np.isin(np.arange(len(item.variable)), used)
        if usable_rows([item], outside, training.source)[1].used < training.row_counts.used:
            raise DataError(
                f"The random slope {node.label!r} is missing in some rows. Remove them."
            )
        variable = item.variable if used is None else item.variable.take(used)
        variable = used_levels(variable) if isinstance(variable, Factor) else variable
        predictor, variable = describe_predictor(node, variable, len(variable))
        predictors.append(predictor)
        variables.append(variable)
    own_terms = [tuple(map(positions.index, own)) for own in formula.terms]
    return build_schema(predictors, own_terms, formula.intercept), variables


def _check_columns(factor: GroupingFactor, terms: FactorTerms) -> None:
    names, place = factor.names, terms.terms[-1].node.place
    if len(names) > limits.RANDOM_COLUMNS:
        raise place.error(
            f"Each group of {factor.label!r} has {len(names):,} random effects; the limit is "
            f"{limits.RANDOM_COLUMNS}. For a slope by a factor with many levels, write "
            f"(1 | {factor.label}/factor)."
        )
    for name in (name for name in names if names.count(name) > 1):
        advice = "Write (0 + x | group) for a slope alone." if name == INTERCEPT else "Remove one."
        raise place.error(f"{name} varies by {factor.label!r} in two terms. {advice}")


def _standardise(factor: GroupingFactor, columns: Floats, frequency: Floats | None) -> Floats:
    """Make correlated columns orthonormal, and scale the others, in place. Gives the transform."""
    shares = np.ones(columns.shape[1]) if frequency is None else frequency.copy()
    shares /= shares.sum()
    transform, mask = np.eye(len(columns)), factor.mask
    for j, column in enumerate(columns):
        size, earlier = np.abs(column).max(), mask[j, :j].nonzero()[0]
        for k in [*earlier, *earlier]:  # twice, since a large origin cancels many digits
            overlap = columns[k].dot(shares * column)
            column -= overlap * columns[k]
            transform[j] -= overlap * transform[k]
        if not (norm := size * np.sqrt(shares.dot(np.square(column / size)))) > 1e-13 * size:
            raise DataError(
                f"The random slope {factor.names[j]!r} of {factor.label!r} is zero or constant, or "
                "follows from the columns before it. Remove it from the random term."
            )
        column /= norm
        transform[j] /= norm
    return transform
