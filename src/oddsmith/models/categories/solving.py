"""From encoded categories to the record of a fit."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from oddsmith import limits
from oddsmith.arrays import Mask
from oddsmith.core.record import Record, make_record
from oddsmith.design.training import TrainingData
from oddsmith.errors import OddsmithError
from oddsmith.families import Link
from oddsmith.inference.covariance import Choice, with_covariance
from oddsmith.models.categories.encoding import as_margins
from oddsmith.models.categories.families import Categories
from oddsmith.models.categories.problem import CategoryProblem
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.solution import Solution


def solved(
    formula: str, training: TrainingData, link: Link, choice: Choice
) -> tuple[Record, tuple[TrainingData, Solution]]:
    """What a fit is made of. The solution's rows are margins, and the training's are not."""
    schema, family = training.spec.schema, training.family
    parameters = cast(Categories, family).parameters(schema)
    if not parameters.shared and len(parameters) > limits.CATEGORY_COEFFICIENTS:
        raise OddsmithError(
            f"With {sum(schema.widths):,} columns for each of {len(parameters.labels)} linear "
            f"predictors there are {len(parameters):,} coefficients; the limit is "
            f"{limits.CATEGORY_COEFFICIENTS:,}. Merge rare categories or levels, or remove terms."
        )
    encoded = as_margins(training.encoded, family, parameters)
    solution = solve(CategoryProblem(encoded.blocks, family, link, Coordinates.of(encoded)))
    rows = None if solution.separated is None else separated_rows(training, solution.separated)
    record = make_record(
        formula, "ml", training, replace(solution, separated=rows), schema.intercept, parameters
    )
    rank = len(parameters) - len(solution.estimates.aliased)
    record = replace(record, df_resid=max(informative(record) - rank, 0))
    return with_covariance(record, training, solution, choice), (training, solution)


def separated_rows(training: TrainingData, margins: Mask) -> Mask:
    """The rows of the blocks for which some other category can be ruled out."""
    return margins.reshape(training.encoded.blocks.n_rows, -1).sum(axis=1) > 0


def informative(record: Record) -> int:
    """The degrees of freedom before any coefficient, as nnet and ordinal count them."""
    return record.nobs * (1 if record.parameters.shared else len(record.parameters.labels))
