"""Starting values at which every row's likelihood is defined."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block
from oddsmith.errors import ConvergenceError, InfeasibleError
from oddsmith.solve.first_order import first_order_pays, first_order_start
from oddsmith.solve.information import Inverse
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.linear_programs import deepest_point
from oddsmith.solve.newton import Newton, StoppingRules, Termination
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
        if first_order_pays(problem) and (params := first_order_start(problem)) is not None:
            yield params, None
        if problem.blocks.n_rows >= SAMPLE_FROM_ROWS and (found := _from_sample(problem)):
            yield found
        yield problem.first_guess(), None
    yield problem.constant_start(), None
    yield _most_interior(problem), None


def convert_params(params: Floats, source: Problem, target: Problem) -> Floats:
    """The parameters of `target` whose η is closest to that of the given ones in `source`."""
    coef = target.parametrisation.centred_to_stored(source.parametrisation.to_centred(params))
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
    if result.termination is not Termination.CONVERGED:
        return None
    assert result.inverse is not None and result.direction is not None
    params = result.params + result.direction
    # The sample's information is approximate, and worth using only where the full one is costly.
    if problem.domain.bounded or problem.information_cost < 7 or relative_variance > 0.04:
        return params, None
    inverse = Inverse(result.inverse.information.scaled(n_rows / blocks.n_rows))
    return params, LBFGS(inverse, rate=1.5 * math.sqrt(relative_variance))


def _most_interior(problem: Problem) -> Floats:
    """The parameters that keep every η furthest inside the domain, by linear programming."""
    from scipy.sparse import csr_array

    parametrisation = problem.parametrisation
    origin = np.zeros(len(parametrisation))
    if not problem.domain.bounded:
        return origin
    block = problem.blocks.merged()
    scale = np.where(parametrisation.column_scale > 0, parametrisation.column_scale, 1.0)
    rows = block.design.times_sparse(csr_array(parametrisation.stored / scale))
    eta = block.eta(parametrisation.to_stored(origin)) / problem.eta_scale
    low, high = (end / problem.eta_scale for end in problem.domain.ends)
    return deepest_point(rows, low - eta, high - eta) * problem.eta_scale / scale
