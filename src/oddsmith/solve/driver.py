"""The one way in to the solver."""

from oddsmith.arrays import Floats
from oddsmith.execution.threads import hold_blas_for
from oddsmith.solve.firth import reduce_bias
from oddsmith.solve.multistart import best_local_maximum
from oddsmith.solve.problem import Problem
from oddsmith.solve.search import Search
from oddsmith.solve.solution import Solution, make_solution
from oddsmith.solve.theta import estimate_theta


def solve(problem: Problem, start: Floats | None = None, firth: bool = False) -> Solution:
    """Fit a problem, from `start` if an earlier fit gives one."""
    hold_blas_for(problem.blocks.n_rows, len(problem.column_scale))
    if problem.family.estimates_theta:
        return estimate_theta(problem)
    search = Search(problem, start)
    if firth:
        return make_solution(search, reduce_bias(search))
    return best_local_maximum(problem, make_solution(search, search.run()))
