"""What a fit knows without its data. A saved model is this, with a few statistics."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Integers, Mask
from oddsmith.core.covariance import Robust
from oddsmith.core.display import DisplayNames
from oddsmith.core.parameters import Parameters
from oddsmith.core.shrinkage import Shrinkage
from oddsmith.design.frame.outcome import OutcomeDescription
from oddsmith.design.frame.rows import RowCounts
from oddsmith.design.spec import DesignSpec
from oddsmith.design.training import TrainingData
from oddsmith.families import Family, Link
from oddsmith.solve.recession_cone import RecessionCone
from oddsmith.solve.solution import Estimates, Solution, Status

_ROWS_LISTED = 8


@dataclass(frozen=True)
class RowSet:
    """How many rows of the data share some property, and the positions of the first few."""

    count: int
    first: tuple[int, ...]

    @classmethod
    def of(cls, positions: Integers) -> RowSet:
        return cls(len(positions), tuple(positions[:_ROWS_LISTED].tolist()))


@dataclass(frozen=True)
class Record:
    """A fitted model, with none of the rows that it was fitted to."""

    formula: str
    # The estimator's name, for reports. Analyses ask the likelihood what it does.
    method: str
    family: Family
    link: Link
    outcome: OutcomeDescription
    spec: DesignSpec
    parameters: Parameters
    row_counts: RowCounts
    # Whether the columns span a constant that the null model should have too.
    has_constant: bool
    # Whether a binomial or count family was given counts that are not whole.
    fractional: bool
    estimates: Estimates
    # The scale of the linear predictor, against which changes in it are judged.
    unit: float
    status: Status
    steps: int
    deviance: float
    dispersion: float
    nobs: int
    df_resid: float
    separated: RowSet | None
    boundary_rows: RowSet | None
    robust: Robust | None = None
    # For a model chosen from a larger one that takes a matrix, the names of that matrix's columns.
    matrix_columns: tuple[str, ...] = ()
    # Where the weights of a 0/1 or categorical outcome are taken as counts, their total.
    weight_total: float | None = None
    # What only this kind of model has: an instance of its `FittedModel.details_type`.
    details: Any = None
    # What the penalty of any smooth terms has done. `df_resid` then need not be whole.
    shrinkage: Shrinkage | None = None

    @cached_property
    def display(self) -> DisplayNames:
        """The names of its variables, levels, terms and coefficients for a reader."""
        return DisplayNames(self.spec, self.parameters, self.outcome)

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the likelihood is a pseudo-likelihood, whose scale is that of the weights."""
        return self.robust is not None and self.robust.reason == "sampling weights"

    def without_rows(self) -> Record:
        """The record less anything that could reveal a row, such as a recession cone's faces."""
        estimates, schema = self.estimates, self.spec.schema
        cone, robust = estimates.cone, self.robust
        if isinstance(cone, RecessionCone):
            # The last entry is for ancillary parameters, whose term is -1.
            is_numeric = ~np.array([*map(schema.is_categorical, schema.terms), True])
            moves = estimates.recession_directions[is_numeric[self.parameters.terms]]
            cone = cone.without_rows(moves.any(axis=0))
        if robust and (df := robust.degrees_of_freedom):
            robust = replace(robust, degrees_of_freedom=df.without_rows())
        estimates = replace(estimates, cone=cone, find_signs=estimates.signs.copy)
        return replace(self, estimates=estimates, robust=robust)


def matrix_columns(record: Record) -> tuple[str, ...]:
    """The names of the columns of a matrix of new data, or none if the model takes no matrix."""
    takes_all = record.formula.endswith(("~ .", "~ 0 + ."))
    return tuple(record.spec.column_names) if takes_all else record.matrix_columns


def positions_of(training: TrainingData, rows: Mask) -> Integers:
    """The positions in the data of the rows that a mask over the blocks marks."""
    if training.streamed is not None:
        from oddsmith.design.streaming.loading import row_positions

        return row_positions(training, rows)
    used = np.flatnonzero(training.encoded.by_row(rows))
    return used if training.used_rows is None else training.used_rows[used]


def make_record(
    formula: str,
    method: str,
    training: TrainingData,
    solution: Solution,
    has_constant: bool,
    parameters: Parameters | None = None,
    details: Any = None,
    shrinkage: Shrinkage | None = None,
) -> Record:
    """Gather the results of a fit. By default it has one linear predictor."""

    def row_set(rows: Mask | None) -> RowSet | None:
        return None if rows is None else RowSet.of(positions_of(training, rows))

    estimates, family, blocks = solution.estimates, solution.problem.family, training.encoded.blocks
    nobs = informative = blocks.count()
    if solution.separated is not None:
        # Separated rows are fitted exactly, so like the directions that fit them they add no
        # degrees of freedom.
        informative -= blocks.select(solution.separated).count()
    finite = (
        len(estimates.finite) - len(estimates.aliased) - estimates.recession_directions.shape[1]
    )
    df_resid, dispersion = informative - finite + (shrinkage.saved_df if shrinkage else 0), 1.0
    if family.estimates_dispersion:
        dispersion = (solution.pearson or 0.0) / df_resid if df_resid > 0 else np.nan
    return Record(
        formula=formula,
        method=method,
        family=family,
        link=solution.problem.link,
        outcome=training.outcome,
        spec=training.spec,
        parameters=Parameters.single(training.spec.schema) if parameters is None else parameters,
        row_counts=training.row_counts,
        has_constant=has_constant,
        fractional=training.fractional,
        estimates=estimates,
        unit=solution.problem.eta_scale,
        status=solution.status,
        steps=solution.steps,
        deviance=solution.deviance,
        dispersion=dispersion,
        nobs=nobs,
        df_resid=round(df_resid, 2),
        separated=row_set(solution.separated),
        boundary_rows=row_set(solution.boundary_rows),
        details=details,
        shrinkage=shrinkage,
    )
