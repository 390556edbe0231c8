"""From prepared data to a fitted model with absorbed effects."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from oddsmith.core.model import FittedModel
from oddsmith.core.record import make_record
from oddsmith.design.training import TrainingData
from oddsmith.families import Link
from oddsmith.inference.covariance import Choice
from oddsmith.models.absorbed.description import AbsorbedDetails
from oddsmith.models.absorbed.factors import read_factors, without_intercept
from oddsmith.models.absorbed.problem import AbsorbedProblem
from oddsmith.models.absorbed.recovery import with_effects
from oddsmith.models.absorbed.solver import solve_absorbed
from oddsmith.models.fitting import fitted_model
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

M = TypeVar("M", bound=FittedModel)


def estimate(
    model_class: type[M], formula: str, training: TrainingData, link: Link, choice: Choice
) -> M:
    """Fit data that were prepared for the part of the formula before the bar."""
    factors, training = read_factors(formula, training), without_intercept(training)
    encoded = training.encoded
    problem = Problem(encoded.blocks, training.family, link, Parametrisation.of(encoded))
    solution = solve_absorbed(problem, factors)
    training, details = with_effects(training, solution), _details(solution)
    # Separated rows are a property of the coefficients only where one of those is infinite.
    marked = replace(solution, separated=None)
    if solution.status == "separated":
        assert isinstance(solution.problem, AbsorbedProblem) and solution.separated is not None
        own = solution.separated & ~solution.problem.groups.separated_levels.rows
        marked = replace(solution, separated=own)
    record = make_record(formula, "ml", training, marked, True, details=details)
    df_resid = solution.problem.blocks.count() - len(solution.params) - details.rank
    dispersion = 1.0
    if record.family.estimates_dispersion:
        dispersion = (solution.pearson or 0.0) / df_resid if df_resid > 0 else np.nan
    record = replace(record, df_resid=max(df_resid, 0), dispersion=dispersion)
    return fitted_model(model_class, record, training, solution, choice)


def _details(solution: Solution) -> AbsorbedDetails:
    assert isinstance(solution.problem, AbsorbedProblem)
    groups, family = solution.problem.groups, solution.problem.family
    indicators, rank, rows = groups.indicators, groups.rank, groups.rows
    in_levels, singletons = int(groups.separated_levels.rows.sum()), int(groups.singletons.sum())
    sizes = rows.weighted_responses().each_frequency
    if family.has_trials and rows.weights is not None:
        # Whole weights count trials, and others are sampling weights.
        are_counts = np.allclose(rows.weights.round(), rows.weights)
        sizes = (
            rows.weights if are_counts else sizes * (1.0 if rows.trials is None else rows.trials)
        )
    return AbsorbedDetails(
        solution.theta_se,
        in_levels,
        len(groups.informative) - len(indicators) - in_levels,
        singletons,
        *rank,
        int(indicators.is_used.sum()) - (len(indicators.sizes) - 1) - rank.value,
        float(sizes[~groups.singletons].sum()) / max(rank.value - singletons, 1),
    )
