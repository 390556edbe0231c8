"""Standardisation (g-computation): averages of a model's output over the rows of a population.

Every average has one value for each group of the population.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.core.predictor import InverseLink, Jacobian, Limits, Output, Predictor
from oddsmith.data import Factor
from oddsmith.data.matrices import with_values
from oddsmith.design.encoded.design_matrix import Design
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.encoded.sparse import CooMatrix, as_matrix, stack
from oddsmith.design.population import Population
from oddsmith.effects.averages import Averages
from oddsmith.effects.term_subsets import TermSubset
from oddsmith.execution.threads import thread_map
from oddsmith.formula.values import Variable, is_complete
from oddsmith.prediction.linear_predictors import MOST_DENSE

# A block's share of some gradients, by the subset of terms whose stored columns they are in (None
# for an ancillary parameter), the output's value, and the row of `eta`.
GradientParts = dict[tuple[TermSubset | None, int, int], Matrix]
# Some values for each row of a block, and the block's share of the gradients of their means.
BlockValues = tuple[Floats, GradientParts]
# Some subsets of terms, with the design of each for the rows of a block.
Designs = Mapping[TermSubset, Design]


@dataclass(frozen=True, eq=False)
class PopulationBlock:
    """Some rows, encoded, with each one's share of its group's weight."""

    rows: slice
    design: Design
    share: Floats
    groups: Integers | None
    n_groups: int

    def mean(self, values: Floats) -> Any:
        """The block's share of each group's mean."""
        if self.groups is None:
            return np.array([self.share.dot(values)])
        return np.bincount(self.groups, self.share * values, self.n_groups)

    def mean_rows(self, values: Floats, *designs: Design) -> list[Matrix]:
        """Its share of each group's mean of the values times the rows of each design."""
        weighted = self.share * values
        if not math.isfinite(self.share.dot(values)):
            weighted[~np.isfinite(weighted)] = 0  # the average itself shows that it is unknown
        if self.groups is None:
            return [design.transpose_times(weighted)[None] for design in designs]
        shape = self.n_groups, len(values)
        members = as_matrix(CooMatrix(self.groups, np.arange(len(values)), weighted, shape), True)
        return [members @ (self._sparse if d is self.design else d.sparse()) for d in designs]

    @cached_property
    def _sparse(self) -> Matrix:
        return self.design.sparse()


class Evaluated(NamedTuple):
    """An output at some rows."""

    eta: Floats
    value: Floats
    limits: Limits


class Standardiser:
    """A population, encoded, and one of a model's outputs to average over it."""

    # Whether a mean may be found without each row's own value.
    has_shortcuts = True

    def __init__(self, population: Population, predictor: Predictor, output: Output) -> None:
        self.population, self.predictor, self.output = population, predictor, output
        self.parameters = predictor.record.parameters
        weights, codes = population.weights, None
        # The weight of each group.
        self.totals = weights.sum(keepdims=True)
        if (groups := population.groups) is not None:
            codes = groups.codes.astype(np.intp)
            self.totals = np.bincount(codes, weights, len(groups.levels)).astype(np.float64)
        self.n_groups = len(self.totals)
        share = weights / (self.totals if codes is None else self.totals[codes])
        self.sparse = groups is not None or len(self.parameters) > MOST_DENSE
        # Whether some row's mean has been outside the family's range.
        self.out_of_range = False
        layout = Layout(predictor.record.spec.schema, len(population))
        to_stored = CooMatrix.of(layout.to_stored())
        self.all_terms = TermSubset(predictor, output, layout, to_stored, self.sparse)
        self._splits: dict[frozenset[int], tuple[TermSubset, TermSubset]] = {}
        variables, self.undefined = fill_missing(dict(enumerate(population.variables)))
        self.variables = list(variables.values())
        self.offset = population.offset() + self.undefined

        def block(rows: slice) -> PopulationBlock:
            design = layout.encode(self.variables, rows)
            own = None if codes is None else codes[rows]
            return PopulationBlock(rows, design, share[rows], own, self.n_groups)

        self.blocks = list(thread_map(block, layout.slices()))

    def split(self, variables: Collection[int]) -> tuple[TermSubset, TermSubset]:
        """The terms that contain any of these variables, and the rest."""
        if (key := frozenset(variables)) not in self._splits:
            terms = self.all_terms.subset(key)
            self._splits[key] = terms, self.all_terms.without(terms)
        return self._splits[key]

    def replaced(self, changes: Mapping[int, Variable]) -> list[Variable]:
        """The variables, with some of them changed."""
        return [changes.get(k, variable) for k, variable in enumerate(self.variables)]

    def evaluate(self, finite: Floats, limits: Limits) -> Evaluated:
        """The output, from the finite part of `eta` and its limits."""
        output, eta = self.output, self.output.at_limits(finite, limits)
        if isinstance(output, InverseLink) and output.domain.bounded:
            outside = output.domain.outside(eta[output.rows], 1e-9 * self.predictor.record.unit)
            # Straight lines and exponentials continue smoothly, and other links' means do not.
            if output.link.is_identity or output.link.is_log:
                self.out_of_range |= bool(outside.any())
            else:
                eta = np.where(outside.any(axis=0), np.nan, eta)
        return Evaluated(eta, output.value(eta), limits)

    @cached_property
    def observed(self) -> dict[PopulationBlock, Evaluated]:
        """The output for the rows as they are."""

        def of_block(block: PopulationBlock) -> Evaluated:
            return self.evaluate(*self.all_terms.at(block.design, self.offset[block.rows]))

        return dict(zip(self.blocks, thread_map(of_block, self.blocks), strict=True))

    def observed_means(self) -> Averages:
        """The mean of the rows as they are."""
        observed, terms = self.observed, self.all_terms
        return self.average(lambda b: self._with_gradient(b, observed[b], {terms: b.design}))

    def changed_means(self, changes: Mapping[int, Variable], offset: Floats | None) -> Averages:
        """The mean with some variables, and perhaps the offset, replaced in every row.

        Only the terms that contain those variables are encoded again.
        """
        terms, rest = self.split(changes)
        changes, undefined = fill_missing(changes)
        variables = self.replaced(changes)
        offset = (self.offset if offset is None else offset + self.undefined) + undefined

        def of_block(block: PopulationBlock) -> BlockValues:
            design = terms.layout.encode(variables, block.rows)
            product = rest.product(block.design) + terms.product(design)
            limits = rest.limits(rest.moves(block.design), terms.moves(design))
            at = self.evaluate(rest.finite(product, offset[block.rows]), limits)
            return self._with_gradient(block, at, {rest: block.design, terms: design})

        return self.average(of_block)

    def _with_gradient(
        self, block: PopulationBlock, at: Evaluated, designs: Designs
    ) -> BlockValues:
        return at.value, self.gradient_parts(block, self.output.jacobian(at.eta, at.value), designs)

    def gradient_parts(
        self, block: PopulationBlock, jacobian: Jacobian, designs: Designs
    ) -> GradientParts:
        """What a Jacobian adds to the gradients, through each of some designs."""
        parts: GradientParts = {}
        for k, j, derivative in jacobian:
            if j >= len(self.parameters.labels):
                parts[None, k, j] = block.mean(np.nan_to_num(derivative))
                continue
            rows = block.mean_rows(derivative, *designs.values())
            for terms, row in zip(designs, rows, strict=True):
                parts[terms, k, j] = row
        return parts

    def average(self, function: Callable[[PopulationBlock], BlockValues]) -> Averages:
        """The means of the values that a function gives for each block, with their gradients."""

        def of_block(block: PopulationBlock) -> BlockValues:
            values, parts = function(block)
            return np.array([block.mean(row) for row in values]), parts

        results = thread_map(of_block, self.blocks)
        means, totals = next(results)
        for own, parts in results:
            means, totals = means + own, {key: totals[key] + parts[key] for key in totals}
        gradients: list[list[Matrix]] = [[] for _ in means]
        for (terms, k, j), total in totals.items():
            # The ancillary parameters are last, both in `eta` and among the parameters.
            position = self.parameters.n_coefficients + j - len(self.parameters.labels)
            gradients[k].append(terms.gradient(total, j) if terms else self.column(position, total))
        return Averages(means.ravel(), stack([sum(own[1:], own[0]) for own in gradients]))

    def column(self, position: int, values: Floats) -> Matrix:
        """Each group's gradient, where only one parameter has a derivative."""
        groups, shape = np.arange(self.n_groups), (self.n_groups, len(self.parameters))
        entries = CooMatrix(groups, np.full_like(groups, position), values, shape)
        return as_matrix(entries, self.sparse)


def fill_missing(variables: Mapping[int, Variable]) -> tuple[dict[int, Variable], Any]:
    """The variables with zeros for their missing values, and NaN to add to η in those rows."""
    usable = dict(variables)
    undefined: Any = 0.0
    missing: Any
    for position, variable in variables.items():
        if is_complete(variable):
            continue
        if isinstance(variable, Factor):
            missing = variable.codes < 0
            usable[position] = replace(variable, codes=np.maximum(variable.codes, 0))
        else:
            missing = ~np.isfinite(np.atleast_2d(variable.values)).all(axis=0)
            usable[position] = with_values(variable, np.where(missing, 0.0, variable.values))
        undefined = undefined + np.where(missing, np.nan, 0.0)
    return usable, undefined
