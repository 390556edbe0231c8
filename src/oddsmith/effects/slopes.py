"""Average marginal effects: the mean over a population of dμ/dx."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.data import Numbers
from oddsmith.design.matrices import Entries, as_matrix
from oddsmith.effects.averages import Averages
from oddsmith.effects.standardisation import Run, Standardiser
from oddsmith.formula.derivatives import Slope
from oddsmith.formula.values import Basis, Variable


class Slopes:
    """The slopes in any of a model's columns."""

    def __init__(self, rows: Standardiser) -> None:
        self.rows = rows

    def average(self, derivatives: Mapping[int, Slope], of_offset: Slope) -> Averages:
        """The mean of dμ/dx, given the derivatives in x of the predictors and of the offset."""
        rows = self.rows
        if len(derivatives) == 1 and of_offset is None:
            ((position, derivative),) = derivatives.items()
            if np.ndim(derivative) == 0 and position in self._straight:
                return self._of_straight_line(self._straight[position], derivative)
        # The design is linear in each predictor, so the product rule gives a piece for each.
        pieces = [rows.piece([position]) for position in derivatives]
        variables = [rows.replaced({k: self._variable(slope)}) for k, slope in derivatives.items()]
        offset = np.broadcast_to(0.0 if of_offset is None else of_offset, len(rows.population))
        eta = rows.eta

        def of_run(run: Run) -> list[Any]:
            pairs = zip(pieces, variables, strict=True)
            designs = [(piece, piece.layout.encode(own, run.rows)) for piece, own in pairs]
            rise = sum((design.times(piece.coef) for piece, design in designs), offset[run.rows])
            limits = rows.limits(*(piece.moves(design) for piece, design in designs))
            if limits is not None:
                # A separated row is on a flat, unless x itself separates and makes it a step.
                is_flat = np.isinf(eta[run.rows]) & np.isnan(limits)
                rise = np.where((limits == 0) | is_flat, rise, np.nan)
            slope, bend = self._derivatives(eta[run.rows])
            own = [run.mean_row(slope, design) for _, design in designs]
            return [run.mean(slope * rise), run.mean_row(bend * rise), *own]

        mean, of_whole, *of_pieces = rows.sum(of_run)
        parts = (piece.in_model(total) for piece, total in zip(pieces, of_pieces, strict=True))
        return Averages(mean, sum(parts, rows.whole.in_model(of_whole)))

    def _variable(self, derivative: Slope) -> Variable:
        if np.ndim(derivative) == 2:
            return Basis(derivative)
        return Numbers(np.broadcast_to(derivative, len(self.rows.population)))

    def _derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of μ in η."""
        slope = self.rows.response(eta)[1]
        return slope, np.where(slope == 0, 0.0, slope * self.rows.link.bend(eta))

    @cached_property
    def _straight(self) -> dict[int, int]:
        """The column of each predictor that is a term of its own only, and is well estimated."""
        schema, estimates = self.rows.population.spec.schema, self.rows.estimates
        is_open: Any = estimates.null.any(axis=1) | estimates.recession_directions.any(axis=1)
        crossed = {part.predictor for term in schema.terms if len(term) > 1 for part in term}
        starts = np.cumsum([0, *schema.widths]).tolist()
        return {
            term[0].predictor: column
            for term, column in zip(schema.terms, starts, strict=False)
            if len(term) == 1 and term[0].predictor not in crossed and not is_open[column]
        }

    def _of_straight_line(self, column: int, derivative: float) -> Averages:
        """η has one slope in every row, so all such columns share one pass over the rows."""
        rows, (mean, gradient) = self.rows, self._mean_derivative
        rise, groups = derivative * rows.estimates.finite[column], np.arange(rows.n_groups)
        own = Entries(groups, np.full_like(groups, column), derivative * mean, gradient.shape)
        return Averages(rise * mean, rise * gradient + as_matrix(own, rows.sparse))

    @cached_property
    def _mean_derivative(self) -> tuple[Floats, Matrix]:
        """The mean of dμ/dη, and its gradient."""
        eta = self.rows.eta

        def of_run(run: Run) -> list[Any]:
            slope, bend = self._derivatives(eta[run.rows])
            return [run.mean(slope), run.mean_row(bend)]

        mean, total = self.rows.sum(of_run)
        return mean, self.rows.whole.in_model(total)
