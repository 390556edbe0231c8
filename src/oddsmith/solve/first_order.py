"""A start that needs no information matrix, for models where inverting it is most of the work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block
from oddsmith.solve.information import Information, Inverse
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.newton import Compute, step_size
from oddsmith.solve.problem import Problem
from oddsmith.solve.steps import TOLERANCE

_MAX_STEPS = 80
# The penalty that keeps separated levels finite, in rows' worth of information.
_RIDGE = 0.05
# A change in η beyond this, once the penalty is removed, is taken for separation.
_FURTHEST = 2.0


def first_order_pays(problem: Problem) -> bool:
    """Whether one inversion costs as much as the passes over the rows that could replace it."""
    blocks, size = problem.blocks, len(problem.column_scale)
    n_dense = size - problem.parametrisation.encoded.n_diagonal
    # Other problems' sums are not those of one linear predictor, from which the diagonal comes.
    if type(problem) is not Problem or not problem.is_concave or problem.domain.bounded:
        return False
    is_costly = n_dense >= 500 and n_dense**2 * size > 600 * blocks.n_rows * (20 + blocks.n_dense)
    return is_costly and not blocks.is_streamed


def first_order_start(problem: Problem) -> Floats | None:
    """The maximum as nearly as L-BFGS finds it or, if it may be infinite, a penalised one."""
    parametrisation, size = problem.parametrisation, len(problem.column_scale)

    def sums(block: Block) -> Sequence[Floats | float]:
        weights = block.weigh(np.full(len(block), problem.typical_information()))
        return block.design.entrywise(np.square).transpose_times(weights), weights.sum()

    squares, total = problem.blocks.sum(sums)
    ridge = _RIDGE * total / problem.blocks.n_rows * problem.column_scale**2
    diagonal = squares @ parametrisation.stored**2 + ridge
    none = np.zeros((0, size))
    jacobi = Inverse(Information(none[:, :0], none, diagonal, np.arange(0), np.arange(size)))
    lbfgs = LBFGS(jacobi)
    penalised, is_close = _minimise(replace(problem, ridge=ridge), np.zeros(size), lbfgs, 1e-3)
    if not is_close:
        return None
    params, is_close = _minimise(problem, penalised, lbfgs, TOLERANCE / 30)
    moves = np.abs(params - penalised) * problem.column_scale
    return params if is_close and moves.max() < _FURTHEST * problem.eta_scale else penalised


def _minimise(
    problem: Problem, params: Floats, lbfgs: LBFGS, tolerance: float
) -> tuple[Floats, bool]:
    """The last parameters, and whether the steps became that short."""
    here = problem.evaluate(params, Compute.SCORE)
    for _ in range(_MAX_STEPS):
        if here is None:
            break
        step = lbfgs.solve(here.score)
        if (size := step_size(problem, step, params)) < tolerance:
            return params + step, True
        step /= max(1.0, size)
        if (there := problem.evaluate(params + step, Compute.SCORE)) is None:
            break
        # A secant step to where the slope is zero. Near the end, deviances differ only by rounding.
        slope, decrease = step.dot(here.score), here.score - there.score
        if not (curvature := step.dot(decrease)) > 0:
            break
        length = min(slope / curvature, 2 / min(size, 1.0))
        params = params + length * step
        if (there := problem.evaluate(params, Compute.SCORE)) is not None:
            lbfgs.update(length * step, here.score - there.score)
        here = there
    return params, False
