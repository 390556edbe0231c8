"""Optima at which some rows' means are on the boundary of what the family allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.sparse import as_array
from oddsmith.solve.linear_programs import distinct_rows
from oddsmith.solve.problem import Problem

# The barrier's weights, as fractions of the mean deviance. In the last stage, a row whose
# constraint is active comes at least ten times closer to the boundary, and any other hardly moves.
BARRIERS = (1, 0.2, 0.04, 5e-3, 5e-4, 3e-5, 1e-6, 1e-8, 1e-10)


def distances(problem: Problem, params: Floats) -> Callable[[Block], Floats]:
    """Gives each row's distance in η from a boundary that it could reach, or infinity."""
    coef = problem.parametrisation.to_stored(params)

    def of_block(block: Block) -> Floats:
        eta, nearest = block.eta(coef), np.full(len(block), np.inf)
        for end, rows in problem.domain.reachable_ends(block.y):
            np.minimum(nearest, np.abs(eta - end), out=nearest, where=rows)
        return nearest

    return of_block


def is_reachable(problem: Problem) -> bool:
    """Whether any row's likelihood stays positive at a finite end of the domain."""
    ends = problem.domain.reachable_ends
    return problem.domain.bounded and any(
        problem.blocks.responses.each(lambda b: any(rows.any() for _, rows in ends(b.y)))
    )


def fix_rows(
    problem: Problem, params: Floats, rows: Mask
) -> tuple[Problem, Floats, Sequence[float]]:
    """Constrain rows to the boundary that they are next to.

    Gives the problem on the other rows, its parameters, and the fixed rows' deviance and
    Pearson statistic.
    """
    from scipy.sparse import csr_array

    old, domain = problem.parametrisation, problem.domain
    block = problem.blocks.select(rows).merged()
    eta = block.eta(old.to_stored(params))
    side = (np.abs(eta - domain.ends[1]) < np.abs(eta - domain.ends[0])).astype(np.intp)
    matrix = block.design.times_sparse(csr_array(old.stored))
    first, _ = distinct_rows(matrix * (1 / old.column_scale))
    targets = np.take(domain.ends, side) - block.eta(old.to_stored(np.zeros(len(old))))
    parametrisation, kept = old.constrained(as_array(matrix[first]), targets[first])
    rest = replace(problem, blocks=problem.blocks.select(~rows), parametrisation=parametrisation)
    mu = np.take(domain.means, side)
    pearson = np.nan_to_num(np.square(block.y - mu) / problem.family.variance(mu))
    totals = block.total(problem.family.deviance(block.y, mu)), block.total(pearson)
    return rest, params[kept], totals
