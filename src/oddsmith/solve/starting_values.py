"""A first position at which every row's likelihood is defined."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.errors import ConvergenceError, InfeasibleError
from oddsmith.models.categories.families import Categories
from oddsmith.solve.information import Inverse
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.linear_programs import deepest_point
from oddsmith.solve.newton import Newton, Stop, StoppingRules
from oddsmith.solve.problem import Problem

if TYPE_CHECKING:
    from oddsmith.models.categories.problem import CategoryProblem

# A problem with this much work in a pass starts from a fit to a sample of its rows.
SAMPLE_FROM_ROWS = 60_000
# Strides are primes, so that data laid out in cycles are still sampled fairly.
_STRIDES = (31, 17, 11, 7)


def typical_mean(problem: Problem) -> float:
    """The mean response, moved if need be to where the link can take it."""
    if isinstance(problem.family, Categories):
        return 0.5
    total, weight = problem.blocks.responses.sum(lambda b: (b.total(b.y), b.weight()))
    low, high = sorted(problem.domain.means)
    if low < total / weight < high or (math.isnan(low) and total):
        return float(total / weight)
    if math.isfinite(low) and math.isfinite(high):
        return (low + high) / 2
    return (low if math.isfinite(low) else 0.0) + (_mean_size(problem) or 1.0)


def _mean_size(problem: Problem) -> float:
    responses = problem.blocks.responses
    return float(responses.sum(lambda b: (np.abs(b.y).sum(),))[0]) / responses.n_rows


def with_unit(problem: Problem, mean: float) -> Problem:
    """Take as the unit of η the change that moves a typical mean by about its own size."""
    if min(problem.domain.means) == -math.inf or math.isnan(problem.domain.means[0]):
        mean = _mean_size(problem) or 1.0
    low, high = problem.link.means
    room = min(mean, high - mean) if low == 0 else abs(mean)
    slope = problem.link.derivative(problem.link.link(np.array([mean])))[0]
    return replace(problem, unit=room / abs(float(slope)))


def starts(
    problem: Problem, mean: float, inside: bool = False
) -> Iterator[tuple[Floats, LBFGS | None]]:
    """Positions to start from, quickest to converge first and surest to be valid last.

    `inside` asks only for those that keep well away from the ends of the domain.
    """
    if not inside:
        large = problem.blocks.n_rows >= SAMPLE_FROM_ROWS
        if large and (found := _from_sample(problem, mean)) is not None:
            yield found
        yield _first_guess(problem, mean), None
    level = float(problem.link.link(np.array([mean]))[0])
    yield _least_squares(problem, lambda b: (np.full(len(b), level), np.ones(len(b)))), None
    yield _deepest(problem), None


def same_fit(problem: Problem, other: Problem, position: Floats) -> Floats:
    """The position whose η is closest to that of a position in other coordinates."""
    coef = problem.coordinates.store(other.coordinates.to_centred(position))
    return _least_squares(problem, lambda block: (block.eta(coef), np.ones(len(block))))


def no_valid_start(problem: Problem) -> ConvergenceError:
    """The error for a model that cannot describe the data at all."""
    return InfeasibleError(
        f"No coefficients give every row a mean that the {problem.family.name} family allows "
        f"under the {problem.link.name} link. Add an intercept, check the offset, or use the "
        "family's default link."
    )


Targets = Callable[[Block], tuple[Floats, Floats]]


def _first_guess(problem: Problem, mean: float) -> Floats:
    if isinstance(problem.family, Categories):
        return cast("CategoryProblem", problem).first_guess()
    return _least_squares(problem, _first_scoring_step(problem, mean))


def _first_scoring_step(problem: Problem, mean: float) -> Targets:
    """R's start: the working response and weights at means close to the data."""
    family, link = problem.family, problem.link

    def at_guess(y: Floats, trials: Floats | None) -> tuple[Floats, Floats]:
        eta = link.link(family.first_guess(y, 1.0 if trials is None else trials, mean))
        if not math.isfinite(eta.sum()) or problem.domain.bounded:
            low, high = problem.domain.ends
            eta = np.where((low < eta) & (eta < high), eta, link.link(np.array([mean])))
        point = family.at(link, y, eta)
        weights = point.expected()
        return eta + point.score / weights, weights

    def targets(block: Block) -> tuple[Floats, Floats]:
        y = block.y
        if block.trials is None and family.means == (0, 1) and not y @ (1 - y):
            # A binary response needs only two rows worked out.
            target, weights = np.take(at_guess(np.array([0.0, 1.0]), None), y.astype(np.intp), 1)
        else:
            target, weights = at_guess(y, block.trials)
        return target, block.weigh(weights)

    return targets


def _least_squares(problem: Problem, targets: Targets) -> Floats:
    """The position whose η is closest to the targets. Suspect coordinates stay at zero."""
    coordinates = problem.coordinates
    shifted = np.ndim(coordinates.stored_origin) > 0

    def sums(block: Block) -> Sequence[Any]:
        target, weights = targets(block)
        if shifted:
            target = target - block.eta(coordinates.to_stored(np.zeros(len(coordinates))))
        elif block.offset is not None:
            target = target - block.offset
        return block.design.transpose_times(weights * target), block.design.gram(weights)

    right, gram = problem.blocks.sum(sums)
    information = coordinates.information(gram)
    if problem.ridge is not None:
        information.add_diagonal(problem.ridge)
    return Inverse(information).solve(coordinates.pull(right))


def _from_sample(problem: Problem, mean: float) -> tuple[Floats, LBFGS | None] | None:
    n_rows, n_dense = problem.blocks.n_rows, problem.blocks.n_dense
    enough_rows = max(20_000, 60 * n_dense, min(300 * len(problem.column_scale), 55_000))
    stride = next((s for s in _STRIDES if n_rows // s >= enough_rows), _STRIDES[-1])
    blocks = problem.blocks.sample(stride)
    # A few rows' worth of penalty keeps levels that are rare in the sample from running off.
    at_mean = np.array([mean])
    row_weight = problem.family.at(problem.link, at_mean, problem.link.link(at_mean)).expected()[0]
    row_weight *= sum(problem.blocks.responses.each(Block.weight)) / n_rows
    column_scale = problem.column_scale
    ridge = row_weight * np.where(column_scale == 1, 10.0, 0.1) * column_scale**2
    sample = replace(problem, blocks=blocks, ridge=ridge)
    start = _first_guess(sample, mean)
    # Stop once the steps are lost in the sample's own noise.
    share = len(column_scale) / blocks.n_rows
    outcome = Newton(sample, StoppingRules(enough=share)).run(start)
    if outcome.stop is not Stop.CONVERGED or outcome.inverse is None or outcome.direction is None:
        return None
    position = outcome.position + outcome.direction
    # The sample's information is a rough guide, worth following only where a true one is dear.
    if problem.domain.bounded or problem.information_cost < 7 or share > 0.04:
        return position, None
    inverse = Inverse(outcome.inverse.information.scaled(n_rows / blocks.n_rows))
    return position, LBFGS(inverse, rate=1.5 * math.sqrt(share))


def _deepest(problem: Problem) -> Floats:
    """The position that keeps every η furthest inside the domain, up to a unit."""
    from scipy.sparse import csr_array

    coordinates = problem.coordinates
    origin = np.zeros(len(coordinates))
    if not problem.domain.bounded:
        return origin
    block = problem.blocks.merged()
    scale = np.where(coordinates.column_scale > 0, coordinates.column_scale, 1.0)
    rows = block.design.moves(csr_array(coordinates.stored / scale))
    eta = block.eta(coordinates.to_stored(origin)) / problem.unit
    low, high = (end / problem.unit for end in problem.domain.ends)
    return deepest_point(rows, low - eta, high - eta) * problem.unit / scale
