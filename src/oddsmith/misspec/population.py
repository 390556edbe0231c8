"""Least-false values in general: the one solver fits the wrong model to the true means."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.bias.influence_functions import influence_directions, score_slope
from oddsmith.data import Source
from oddsmith.design.blocks import Block
from oddsmith.design.matrices import as_array
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family
from oddsmith.inference.projection import project
from oddsmith.misspec.limit import Limit, Model, Projection
from oddsmith.misspec.rows import encode
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

# The least effective number of points from which a variance is reported.
_FEWEST_POINTS = 25


@dataclass(frozen=True)
class PopulationFit:
    """Rows that represent the distribution of the covariates, and the truth at each."""

    rows: Source
    eta: Floats
    mean: Floats
    family: Family
    dispersion: float
    # The number of equal, independent sets of quasi-random rows, or 0 if the rows are exact.
    scramblings: int
    # Whether the covariates can take any value.
    unbounded: bool


def require_admitted(values: Floats, family: Family, what: str = "means") -> None:
    """Refuse a fitted family that cannot have the true means, or responses."""
    if not family.admits(values).all():
        raise OddsmithError(
            f"The true {what} run from {values.min():.4g} to {values.max():.4g}, "
            f"but a {family.name} response must be {family.describe_range()}."
        )


def limit(population: PopulationFit, model: Model) -> Limit:
    """Fit the model. Its score is linear in y, so the true mean can stand in for y."""
    require_admitted(population.mean, model.family)
    training = encode(model.terms, population.rows, population.mean, model.family)
    encoded, schema, count = training.encoded, training.spec.schema, len(population.mean)
    if not 0 < len(schema.names) <= limits.LEAST_FALSE_COLUMNS:
        raise OddsmithError(
            f"The fitted model has {len(schema.names):,} coefficients, but least-false values are "
            f"for 1 to {limits.LEAST_FALSE_COLUMNS}. Change its terms, or merge levels."
        )
    solution = solve(Problem(encoded.blocks, model.family, model.link, Coordinates.of(encoded)))
    _require_interior(solution, population.unbounded)
    places = encoded.by_row(np.arange(encoded.blocks.n_rows))
    linear = project(encoded, np.bincount(places, population.eta) / np.bincount(places))

    def reproduce(column: Floats) -> Floats:
        means = np.bincount(places, column) / np.bincount(places)
        offset = encoded.blocks.join(lambda b: b.eta(np.zeros(encoded.to_stored.shape[0])))
        found = project(encoded, means + offset)
        left = found.deviance + np.sum((column - means[places]) ** 2)
        is_exact = left <= 1e-12 * count * column.var() + 1e-20 * column @ column
        return np.nan_to_num(found.estimates.coef) * is_exact

    fit = _Influence(solution, population)
    coef, error = solution.estimates.coef, np.zeros(len(schema.names))
    how = f"a fit to {count:,} rows"
    if population.scramblings:
        # The points have only 30 bits, which the spread between sets does not show.
        error = fit.integration_error(np.split(places, population.scramblings)) + 1e-9 * np.abs(
            coef
        )
        how = f"quasi-Monte Carlo on {count:,} points"
    sums = encoded.blocks.sum(lambda b: (b.design.transpose_times(b.weigh(np.ones(len(b)))),))
    centre = (encoded.to_stored.T @ sums[0] / count + encoded.centre) * schema.intercept
    centre[:1] = 0
    return Limit(
        list(schema.names),
        coef,
        np.where(np.isnan(coef), np.nan, error),
        Projection(linear.estimates.coef, linear.deviance / count),
        divergence(
            population.family, population.dispersion, model.family, solution.deviance / count
        ),
        partial(fit.covariances, count),
        how,
        training.spec,
        centre,
        encoded.column_scale,
        reproduce,
    )


def _require_interior(solution: Solution, unbounded: bool) -> None:
    problem = solution.problem
    inside = solution.status == "converged"
    if inside and unbounded and problem.domain.bounded:
        coef = problem.coordinates.to_stored(solution.position)
        eta = problem.blocks.join(lambda block: block.eta(coef))
        margin = 0.1 * np.ptp(eta)
        inside = problem.domain.contains(np.array([eta.min() - margin, eta.max() + margin]))
    if not inside:
        raise OddsmithError(
            Advice(
                f"The fitted model has no least-false value: under the {problem.link.name} link "
                f"its means reach the end of what the {problem.family.name} family allows. Choose "
                'another link or bounded covariates. For risk ratios, fit family="poisson".',
                family="poisson",
            )
        )


def divergence(true: Family, dispersion: float, fitted: Family, deviance: float) -> float:
    """The Kullback–Leibler divergence for each observation, where the deviance gives it."""
    if (true.name, true.settings()) != (fitted.name, fitted.settings()):
        return math.nan
    if true.is_normal:
        return 0.5 * math.log1p(deviance / dispersion)  # the variance takes up the rest
    return math.nan if true.estimates_dispersion else deviance / 2


class _Influence:
    """How each row's score moves the coefficients: by the inverse of the observed information."""

    def __init__(self, solution: Solution, population: PopulationFit) -> None:
        self.solution, self.problem = solution, solution.problem
        self.true, self.dispersion = population.family, population.dispersion
        self.is_sampled = population.scramblings > 0
        self.coef = self.problem.coordinates.to_stored(solution.position)
        self.directions = np.transpose(influence_directions(solution, as_array(solution.to_model)))

    def integration_error(self, sets: list[Floats]) -> Floats:
        """The standard error of the coefficients, from where each set of rows alone puts them."""
        block = self.problem.blocks.merged()
        score = self.problem.family.at(self.problem.link, block.y, block.eta(self.coef)).score
        totals = [
            block.design.transpose_times(score * np.bincount(rows, None, len(block)))
            for rows in sets
        ]
        return (np.array(totals) @ self.directions).std(axis=0, ddof=1) * math.sqrt(len(sets))

    def covariances(self, count: int) -> tuple[Floats, Floats]:
        """n times the limits of the model-based and the sandwich covariance."""
        family, link = self.problem.family, self.problem.link

        def sums(block: Block) -> tuple[Floats, float, Floats]:
            eta = block.eta(self.coef)
            point = family.at(link, block.y, eta)
            gain = score_slope(family, link, eta)
            squares = point.score**2 + gain**2 * self.dispersion * self.true.variance(block.y)
            influence = block.design.times(self.directions)
            pearson = block.total(np.where(squares > 0, squares / point.expected(), 0.0))
            fourth_powers = block.weigh(squares**2) @ influence**4
            return (influence.T * block.weigh(squares)) @ influence, pearson, fourth_powers

        sandwich, pearson, fourth_powers = self.problem.blocks.sum(sums)
        if self.is_sampled:
            # A variance that a few far points make up is infinite, or lies beyond all the points.
            is_unstable = sandwich.diagonal() ** 2 < _FEWEST_POINTS * fourth_powers
            sandwich[is_unstable] = sandwich[:, is_unstable] = np.nan
        model = self.solution.estimates.covariance()
        scale = pearson if family.estimates_dispersion else count
        return scale * model, np.where(np.isnan(model), np.nan, count * sandwich)
