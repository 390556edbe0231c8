"""Likelihoods that may have several peaks, and the search for a higher one."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import ConvergenceError
from oddsmith.solve.newton import visits
from oddsmith.solve.problem import Problem
from oddsmith.solve.search import Search
from oddsmith.solve.solution import Solution, make_solution
from oddsmith.solve.starting_values import same_fit

# With so few rows to a coefficient, another peak can be higher even where this one is quadratic.
_FEW_ROWS = 10
# What the slopes are multiplied by, for other starts.
STEEPNESS = (0.0, 0.4, 3.0)


def has_few_rows(solution: Solution) -> bool:
    """Whether there are few enough rows for one of them to make a peak."""
    n_rows = solution.problem.coordinates.encoded.blocks.count()
    return n_rows <= _FEW_ROWS * len(solution.position)


def other_starts(solution: Solution) -> list[Floats]:
    """Flatter and steeper fits, since peaks differ in whether they heed the extreme rows."""
    position, column_scale = solution.position, solution.problem.column_scale
    starts = [np.append(position[:1], factor * position[1:]) for factor in STEEPNESS]
    if has_few_rows(solution) and solution.inverse is not None:
        # The column with the most extreme row may be flat here and far steeper at another peak.
        sizes = (
            np.abs(position) * column_scale * column_scale / solution.inverse.information.lengths()
        )
        for column in 1 + np.argsort(-sizes[1:])[:2]:
            starts.append(np.where(np.arange(len(position)) == column, 30, 1) * position)
    return starts


def best_local_maximum(problem: Problem, first: Solution) -> Solution:
    """The best of a fit and those from other starts, where a small sample calls for them."""
    if not (problem.may_be_multimodal and first.status == "converged" and has_few_rows(first)):
        return first
    best, seen = first, visits.get()
    for start in other_starts(first):
        token = visits.set(None if seen is None else [])
        with suppress(ConvergenceError):
            search = Search(problem, same_fit(problem, first.problem, start))
            rival = make_solution(search, search.run())
            if rival.status == "converged" and rival.deviance < (1 - 1e-6) * best.deviance:
                best = rival
                if seen is not None:
                    seen[:] = visits.get() or []
        visits.reset(token)
    return best
