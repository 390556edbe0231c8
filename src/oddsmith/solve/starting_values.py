"""Starting values at which every row's likelihood is defined."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.errors import ConvergenceError, InfeasibleError
from oddsmith.solve.information import Inverse
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.linear_programs import deepest_point
from oddsmith.solve.newton import Newton, Stop, StoppingRules
from oddsmith.solve.problem import Problem

# A problem with this many rows starts from a fit to a sample of them.
SAMPLE_FROM_ROWS = 60_000
# Strides are primes, so that data laid out in cycles are still sampled fairly.
_STRIDES = (31, 17, 11, 7)


def starts(problem: Problem, interior_only: bool = False) -> Iterator[tuple[Floats, LBFGS | None]]:
    """Starting values, from the quickest to converge to the surest to be valid.

    `interior_only` asks only for those that keep well away from the boundary of the domain.
    """
    if not interior_only:
        if problem.blocks.n_rows >= SAMPLE_FROM_ROWS and (found := _from_sample(problem)):
            yield found
        yield problem.first_guess(), None
    yield problem.constant_start(), None
    yield _most_interior(problem), None


def convert_params(position: Floats, source: Problem, target: Problem) -> Floats:
    """The parameters of `target` whose η is closest to that of the given ones in `source`."""
    coef = target.coordinates.centred_to_stored(source.coordinates.to_centred(position))
    return target.least_squares(lambda block: (block.eta(coef), np.ones(len(block))))


def no_valid_start(problem: Problem) -> ConvergenceError:
    """The error for a model that cannot describe the data at all."""
    return InfeasibleError(
        f"No coefficients give every row a mean that the {problem.family.name} family allows "
        f"under the {problem.link.name} link. Add an intercept, check the offset, or use the "
        "family's default link."
    )


def _from_sample(problem: Problem) -> tuple[Floats, LBFGS | None] | None:
    n_rows, n_dense = problem.blocks.n_rows, problem.blocks.n_dense
    enough_rows = max(20_000, 60 * n_dense, min(300 * len(problem.column_scale), 55_000))
    stride = next((s for s in _STRIDES if n_rows // s >= enough_rows), _STRIDES[-1])
    blocks = problem.blocks.sample(stride)
    # A few rows' worth of penalty keeps levels that are rare in the sample from diverging.
    row_weight = problem.typical_information()
    row_weight *= sum(problem.blocks.responses.each(Block.weight)) / n_rows
    column_scale = problem.column_scale
    ridge = row_weight * np.where(column_scale == 1, 10.0, 0.1) * column_scale**2
    sample = replace(problem, blocks=blocks, ridge=ridge)
    start = sample.first_guess()
    # Stop once the steps are smaller than the sampling error.
    relative_variance = len(column_scale) / blocks.n_rows
    result = Newton(sample, StoppingRules(loose_tolerance=relative_variance)).run(start)
    if result.termination is not Stop.CONVERGED:
        return None
    assert result.inverse is not None and result.direction is not None
    position = result.position + result.direction
    # The sample's information is approximate, and worth using only where the full one is costly.
    if problem.domain.bounded or problem.information_cost < 7 or relative_variance > 0.04:
        return position, None
    inverse = Inverse(result.inverse.information.scaled(n_rows / blocks.n_rows))
    return position, LBFGS(inverse, rate=1.5 * math.sqrt(relative_variance))


def _most_interior(problem: Problem) -> Floats:
    """The parameters that keep every η furthest inside the domain, by linear programming."""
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
