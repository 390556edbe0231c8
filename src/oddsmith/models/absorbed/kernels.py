"""Compiled passes over the rows, which are sorted by the first factor. See `Indicators`."""

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.kernels import compiled

# Rows processed at once, so that they stay in the fastest cache.
_RUN = 1024


@compiled
def sweep(
    starts: Integers,
    codes: Integers,
    weights: Floats,
    inverse_totals: Floats,
    effects: Floats,
    column: Floats,
    means: Floats,
    sums: Floats,
) -> float:
    """Subtract the later factors' effects from a column, and then its means in the first factor.

    The means are added to `means`, and the weighted residuals of each later level to `sums`. The
    result is the weighted sum of squares. An empty column or `effects` stands for zeros.
    """
    n_levels, in_place = len(starts) - 1, len(column) > 0
    buffer, squares, first = np.empty(2 * _RUN), 0.0, 0
    while first < n_levels:
        last = first + 1
        while last < n_levels and starts[last + 1] - starts[first] < _RUN:
            last += 1
        low, high = starts[first], starts[last]
        if high - low > len(buffer):
            buffer = np.empty(high - low)
        weight, work = weights[low:high], buffer[: high - low]
        values = column[low:high] if in_place else work
        if not in_place:
            for i in range(len(work)):
                work[i] = 0.0
        # Two factors at a time share the load and store of each value.
        n_factors = len(codes) if len(effects) else 0
        for factor in range(0, n_factors - 1, 2):
            own, other = codes[factor, low:high], codes[factor + 1, low:high]
            for i in range(len(own)):
                values[i] -= effects[own[i]] + effects[other[i]]
        if n_factors % 2:
            own = codes[n_factors - 1, low:high]
            for i in range(len(own)):
                values[i] -= effects[own[i]]
        for level in range(first, last):
            begin, end = np.uintp(starts[level] - low), np.uintp(starts[level + 1] - low)
            mean = square = 0.0
            for row in range(begin, end):
                mean += weight[row] * values[row]
            mean *= inverse_totals[level]
            for row in range(begin, end):
                values[row] = residual = values[row] - mean
                work[row] = weighted = weight[row] * residual
                square += weighted * residual
            means[level] += mean
            squares += square
        for factor in range(0, len(codes) - 1, 2):
            own, other = codes[factor, low:high], codes[factor + 1, low:high]
            for i in range(len(own)):
                weighted = work[i]
                sums[own[i]] += weighted
                sums[other[i]] += weighted
        if len(codes) % 2:
            own = codes[len(codes) - 1, low:high]
            for i in range(len(own)):
                sums[own[i]] += work[i]
        first = last
    return squares


@compiled
def add_totals(
    starts: Integers, codes: Integers, values: Floats, first: Floats, later: Floats
) -> None:
    """Add each row's value to its level of the first factor, and to those of the later ones."""
    for level in range(len(first)):
        total = 0.0
        for row in range(np.uintp(starts[level]), np.uintp(starts[level + 1])):
            total += values[row]
        first[level] += total
    for factor in range(len(codes)):
        own = codes[factor]
        for i in range(len(own)):
            later[own[i]] += values[i]


@compiled
def link_levels(left: Integers, right: Integers, roots: Integers) -> None:
    """Union-find: make each entry of `roots`, at first itself, the least node joined to it."""
    for i in range(len(left)):
        a, b = left[i], right[i]
        while roots[a] != roots[b]:
            if roots[a] < roots[b]:
                a, b = b, a
            # Rem's algorithm, which shortens the paths as it climbs them.
            parent = roots[a]
            roots[a] = roots[b]
            a = parent
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]
