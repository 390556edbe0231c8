"""Average marginal effects: the mean over a population of an output's derivative in a variable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.predictor import InverseLink, Jacobian, Limits
from oddsmith.data import Numbers
from oddsmith.effects.averages import Averages
from oddsmith.effects.standardisation import (
    BlockValues,
    Designs,
    PopulationBlock,
    Standardiser,
)
from oddsmith.formula.derivatives import Slope
from oddsmith.formula.values import Basis, Variable


@dataclass
class Slopes:
    """The slopes in any of a model's columns."""

    rows: Standardiser

    def average(self, derivatives: Mapping[int, Slope], of_offset: Slope) -> Averages:
        """The mean slope in x, given the derivatives in x of the variables and of the offset."""
        rows, output = self.rows, self.rows.output
        if len(derivatives) == 1 and of_offset is None and rows.has_shortcuts:
            ((position, derivative),) = derivatives.items()
            if np.ndim(derivative) == 0 and position in self._straight_lines:
                return self._of_straight_line(self._straight_lines[position], derivative)
        # The design is linear in each variable, so the product rule gives a design for each.
        changes = [
            (rows.all_terms.subset([k]), rows.replaced({k: self._variable(derivative)}))
            for k, derivative in derivatives.items()
        ]
        offset = np.broadcast_to(0.0 if of_offset is None else of_offset, len(rows.population))
        observed = rows.observed

        def of_block(block: PopulationBlock) -> BlockValues:
            eta, value, limits = observed[block]
            designs = {terms: terms.layout.encode(own, block.rows) for terms, own in changes}
            direction = self._eta_slope(designs, offset[block.rows], limits)
            slopes = np.zeros_like(value)

            def summed() -> Jacobian:
                for k, j, derivative in output.jacobian(eta, value):
                    if j < len(rows.parameters.labels):
                        slopes[k] += derivative * direction[j]
                        yield k, j, derivative

            parts = rows.gradient_parts(block, summed(), designs)
            second = output.jacobian_derivative(eta, value, direction)
            return slopes, parts | rows.gradient_parts(
                block, second, {rows.all_terms: block.design}
            )

        return rows.average(of_block)

    def _variable(self, derivative: Slope) -> Variable:
        if np.ndim(derivative) == 2:
            return Basis(derivative)
        return Numbers(np.broadcast_to(derivative, len(self.rows.population)))

    def _eta_slope(self, designs: Designs, of_offset: Floats, limits: Limits) -> Floats:
        """The derivative of `eta` in x, from those of the design. It is NaN where undetermined."""
        parameters = self.rows.parameters
        slope = np.outer([*parameters.offsets, *[0] * len(parameters.ancillary)], of_offset)
        for terms, design in designs.items():
            slope[: len(parameters.labels)] += terms.product(design)
        moves = (terms.moves(design) for terms, design in designs.items())
        for pair, signs in self.rows.all_terms.limits(*moves).items():
            # A separated row has slope 0, unless x itself separates and makes the mean a step.
            is_flat = np.isnan(signs) & (limits.get(pair, 0) != 0)
            for position in filter(None, pair):
                slope[position - 1, (signs != 0) & ~is_flat] = np.nan
        return slope

    @cached_property
    def _straight_lines(self) -> dict[int, int]:
        """With one linear predictor, the column of each variable that has a constant slope in it.

        Such a variable is in no interaction, and its coefficient is neither aliased nor infinite.
        """
        rows, estimates = self.rows, self.rows.predictor.record.estimates
        if not rows.predictor.is_single(rows.output):
            return {}
        schema, (places,) = rows.parameters.schema, rows.parameters.places
        unknown: Any = estimates.null.any(axis=1) | estimates.recession_directions.any(axis=1)
        crossed = {part.predictor for term in schema.terms if len(term) > 1 for part in term}
        starts = np.cumsum([0, *schema.widths]).tolist()
        return {
            term[0].predictor: column
            for term, column in zip(schema.terms, starts, strict=False)
            if len(term) == 1 and term[0].predictor not in crossed and not unknown[places[column]]
        }

    def _of_straight_line(self, column: int, derivative: float) -> Averages:
        """η has one slope in every row, so all such columns share one pass over the rows."""
        rows, mean = self.rows, self._mean_derivative
        position = rows.parameters.places[0, column]
        factor = derivative * rows.parameters.signs[0, column]
        slope = factor * rows.predictor.record.estimates.finite[position]
        direct = rows.column(position, factor * mean.value)
        return Averages(slope * mean.value, slope * mean.gradient + direct)

    @cached_property
    def _mean_derivative(self) -> Averages:
        """The mean of dμ/dη."""
        rows, output, observed = self.rows, cast(InverseLink, self.rows.output), self.rows.observed

        def of_block(block: PopulationBlock) -> BlockValues:
            eta, value, _ = observed[block]
            ((_, _, first),) = output.jacobian(eta, value)
            entry = 0, 0, output.second_derivative(eta[0], first)
            return first[None], rows.gradient_parts(block, [entry], {rows.all_terms: block.design})

        return rows.average(of_block)
