"""Piecewise Chebyshev interpolation: a smooth function at many points, from its values at a few.

Setting a factor to each of 2,000 levels moves every row's η by 2,000 amounts. The average is one
smooth function of that amount, so some tens of passes over the rows give them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.polynomial import chebyshev

from oddsmith.arrays import Floats, Integers

T = TypeVar("T")

_NODES = 16
# The size of a series' last terms, relative to the least value, at which it has converged.
_TOLERANCE = 1e-9


def interpolate(
    function: Callable[[Floats], T], monitored: Callable[[T], Floats], points: Floats
) -> Iterator[tuple[Integers, Floats | None, T]]:
    """Yield positions in `points`, a matrix, and a result that it turns into their values.

    The matrix is None where the result is for those very points.
    `monitored` picks from a result the numbers that must converge, with one row for each node.
    """
    pending = [np.arange(len(points))]
    while pending:
        some = pending.pop()
        if len(some) <= _NODES:
            yield some, None, function(points[some])
            continue
        low, high = points[some].min(), points[some].max()
        if low == high:
            yield some, np.ones((len(some), 1)), function(points[some[:1]])
            continue
        middle, half = (high + low) / 2, (high - low) / 2
        nodes = chebyshev.chebpts2(_NODES)
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
        result = function(middle + half * nodes)
        values = monitored(result)
        values = values[:, np.isfinite(values).any(axis=0)]
        tail = np.abs(to_series[-2:] @ values).max(axis=0)
        if np.isfinite(tail).all() and (tail <= _TOLERANCE * np.abs(values).min(axis=0)).all():
            terms = chebyshev.chebvander((points[some] - middle) / half, _NODES - 1)
            yield some, terms @ to_series, result
        else:
            below = points[some] < (middle if middle > low else high)
            pending += [some[below], some[~below]]
