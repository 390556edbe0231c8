"""Multistart: the best of several local maxima, where a small sample may have more than one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.solve.newton import iteration_trace
from oddsmith.solve.solution import Solution

T = TypeVar("T")

# With so few rows per coefficient, another maximum can be higher even if this one is quadratic.
_FEW_ROWS = 10
# The multiples of a fit's coefficients that serve as other starts.
START_MULTIPLES = (0.0, 0.4, 3.0)


def has_few_rows(solution: Solution) -> bool:
    """Whether there are few enough rows for one of them to create a local maximum."""
    n_rows = solution.problem.parametrisation.encoded.blocks.count()
    return n_rows <= _FEW_ROWS * len(solution.params)


def other_starts(solution: Solution) -> list[Floats]:
    """Flatter and steeper fits, since local maxima differ in whether they fit the outliers."""
    params, scale = solution.params, solution.problem.column_scale
    starts = [np.append(params[:1], factor * params[1:]) for factor in START_MULTIPLES]
    if has_few_rows(solution) and solution.inverse is not None:
        # The column with the most extreme row may have a far steeper slope at another maximum.
        sizes = np.abs(params) * scale * scale / solution.inverse.information.column_norms()
        for column in 1 + np.argsort(-sizes[1:])[:2]:
            starts.append(np.where(np.arange(len(params)) == column, 30, 1) * params)
    return starts


def best_local_maximum(
    best: T,
    starts: Iterable[Floats],
    fit_from: Callable[[Floats], T | None],
    is_better: Callable[[T, T], bool],
) -> T:
    """The best of a fit and those from other starts. An iteration trace keeps only the winner."""
    trace = iteration_trace.get()
    for start in starts:
        token = iteration_trace.set(None if trace is None else [])
        if (rival := fit_from(start)) is not None and is_better(rival, best):
            best = rival
            if trace is not None:
                trace[:] = iteration_trace.get() or []
        iteration_trace.reset(token)
    return best
