"""Finite coefficients to predict with, where aliasing or separation leaves them undetermined."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block
from oddsmith.solve.linear_programs import shortest_point
from oddsmith.solve.solution import Solution

# A separated row is fitted at this fraction of the way from its limiting mean to a typical mean.
SHORTFALL = 1e-8


def smallest_coefficients(solution: Solution, metric: Floats, typical: float) -> Floats:
    """Of all that fit as well as the estimates, to within `SHORTFALL`, the least in |metric @ β|.

    For wholly separated data that is the hyperplane with the widest margin, which a vanishing
    ridge penalty also leads to. It depends on neither the order nor the repeats of the rows.
    """
    estimates = solution.estimates
    directions = np.hstack([estimates.null, estimates.recession_directions])
    axes, triangle = np.linalg.qr(metric @ directions)
    directions = solve_triangular(triangle, directions.T, trans="T").T
    coef = estimates.finite - directions @ (axes.T @ (metric @ estimates.finite))
    if solution.separated is None:
        return coef
    problem, encoded = solution.problem, solution.problem.parametrisation.encoded
    stored = encoded.to_stored @ (encoded.shift(+1) @ np.column_stack([coef, directions]))

    def constraints(block: Block) -> Floats:
        moves = block.design.times_sparse(csr_array(stored)).toarray()
        near_limit = problem.link.link(block.y + SHORTFALL * (typical - block.y))
        moves[:, 0] = near_limit - moves[:, 0]
        return moves * problem.domain.recession_sign(block.y)[:, None]

    rows = encoded.blocks.select(solution.separated).join(constraints)
    lengths = np.linalg.norm(rows[:, 1:], axis=1)
    return coef + directions @ shortest_point(rows[:, 1:] / lengths[:, None], rows[:, 0] / lengths)
