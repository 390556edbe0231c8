"""The entry point of the solver."""

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.errors import Advice, ConvergenceError, DataError
from oddsmith.execution.threads import limit_blas_threads_for
from oddsmith.solve.firth import fit_firth
from oddsmith.solve.maximiser import Maximiser
from oddsmith.solve.multistart import best_local_maximum, has_few_rows, other_starts
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution, make_solution
from oddsmith.solve.starting_values import convert_params
from oddsmith.solve.theta import estimate_theta
from oddsmith.solve.tweedie_power import estimate_power


def solve(problem: Problem, start: Floats | None = None, firth: bool = False) -> Solution:
    """Fit by maximum likelihood or Firth's method, from `start` if an earlier fit gives one."""
    _check_shape(problem)
    limit_blas_threads_for(problem.blocks.n_rows, len(problem.column_scale))
    if problem.family.estimates_theta:
        return estimate_theta(problem)
    if problem.family.lacks_power:
        return estimate_power(problem)
    maximiser = Maximiser(problem, start)
    if firth:
        return make_solution(maximiser, fit_firth(maximiser))
    first = make_solution(maximiser, maximiser.run())
    if not (problem.may_be_multimodal and first.status == "converged" and has_few_rows(first)):
        return first

    def fit_from(start: Floats) -> Solution | None:
        maximiser = Maximiser(problem, convert_params(start, first.problem, problem))
        try:
            return make_solution(maximiser, maximiser.run())
        except ConvergenceError:
            return None

    def is_better(rival: Solution, best: Solution) -> bool:
        return rival.status == "converged" and rival.deviance < (1 - 1e-6) * best.deviance

    return best_local_maximum(first, other_starts(first), fit_from, is_better)


def _check_shape(problem: Problem) -> None:
    """Refuse a wide model that only a penalty can determine, before its information is formed."""
    size = len(problem.column_scale) - problem.parametrisation.encoded.n_diagonal
    if size <= limits.UNDETERMINED_COLUMNS or problem.ridge is not None:
        return
    if size > problem.blocks.n_rows:
        raise DataError(
            Advice(
                f"The model has {len(problem.column_scale):,} coefficients, which "
                f"{problem.blocks.count():,} rows cannot determine. Give a penalty, such as "
                'penalty="lasso" or penalty="ridge", or use fewer columns.',
                penalty="lasso",
            )
        )
