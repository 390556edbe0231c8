"""Finite coefficients to predict with, where aliasing or separation leaves the estimates open."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.sparse import csr_array

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.families import Link
from oddsmith.solve.solution import Solution

# A separated row's mean is left this share of the way from its limit to a typical mean.
SHORTFALL = 1e-8


def smallest_coefficients(solution: Solution, metric: Floats, typical: float) -> Floats:
    """Of all that fit as well as the estimates, to within `SHORTFALL`, the least in |metric @ β|.

    For wholly separated data that is the divide with the widest margin, which a vanishing ridge
    penalty also leads to. It depends on neither the order nor the repeats of the rows.
    """
    estimates = solution.estimates
    directions = np.hstack([estimates.null, estimates.escapes])
    axes, triangle = np.linalg.qr(metric @ directions)
    directions = solve_triangular(triangle, directions.T, trans="T").T
    coef = estimates.finite - directions @ (axes.T @ (metric @ estimates.finite))
    if solution.separated is None:
        return coef
    problem, encoded = solution.problem, solution.problem.coordinates.encoded
    stored = csr_array(
        encoded.to_stored @ (encoded.shift(+1) @ np.column_stack([coef, directions]))
    )

    def walls(block: Block) -> Floats:
        moves = block.design.moves(stored).toarray()
        moves[:, 0] = _near_limit(problem.link, block.y, typical) - moves[:, 0]
        return moves * problem.domain.escape(block.y)[:, None]

    rows = encoded.blocks.select(solution.separated).join(walls)
    return coef + directions @ _shortest(rows[:, 1:], rows[:, 0])


def _near_limit(link: Link, y: Floats, typical: float) -> Floats:
    return link.link(y + SHORTFALL * (typical - y))


def _shortest(rows: Floats, least: Floats) -> Floats:
    """The shortest u with `rows @ u >= least`, by its dual in non-negative least squares."""
    lengths = np.linalg.norm(rows, axis=1)
    rows, least = rows / lengths[:, None], least / lengths
    size, tight = max(least.max(), 1e-300), np.zeros(0, np.intp)
    found = np.zeros(rows.shape[1])
    # Few rows bind, so each round takes in only those that are furthest from being satisfied.
    for _ in range(200):
        misses = least - rows @ found - 1e-6 * np.abs(least)
        misses[tight] = 0
        if not (count := int((misses > 0).sum())):
            break
        worst = np.argsort(-misses)[: min(count, 200 + 2 * len(found))]
        working = np.append(tight, worst)
        matrix = np.vstack([rows[working].T, least[working] / size])
        weights = nnls(matrix, np.eye(len(matrix))[-1], maxiter=50 * len(working))[0]
        tight = working[weights > 0]
        # The dual's own answer loses its digits where the margin is thin; its support does not.
        found = np.linalg.lstsq(rows[tight], least[tight], rcond=1e-14)[0]
        size = max(size, float(np.linalg.norm(found)))
    return found
