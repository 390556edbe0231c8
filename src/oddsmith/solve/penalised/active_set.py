"""The exact minimum of a quadratic under the elastic net, by an active-set method.

Each step goes to the minimum with the present signs, or to the first coefficient that reaches zero
(Osborne, Presnell and Turlach, 2000). Unlike coordinate descent, it is as quick on collinear
columns as on any others. The Cholesky factor of the active columns is updated, never recomputed.
"""

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.kernels import vectorised

# A column is aliased if the others leave less than this share of its curvature.
_ALIASED = 1e-12


@vectorised
def _forward(factor: Floats, values: Floats, count: int) -> None:
    for a in range(count):
        row, total = factor[a], 0.0
        for b in range(a):
            total += row[b] * values[b]
        values[a] = (values[a] - total) / row[a]


@vectorised
def _backward(factor: Floats, values: Floats, count: int) -> None:
    for a in range(count - 1, -1, -1):
        row = factor[a]
        values[a] = value = values[a] / row[a]
        for b in range(a):
            values[b] -= value * row[b]


@vectorised
def _append(
    factor: Floats, active: Integers, count: int, hessian: Floats, j: int, l1: float, l2: float
) -> int:
    """Make column `j` active, and give the new count."""
    row, curvature = factor[count], hessian[j, j] + l2
    for a in range(count):
        row[a] = hessian[j, active[a]]
    _forward(factor, row, count)
    left = curvature
    for a in range(count):
        left -= row[a] ** 2
    # An aliased lasso column gets a long step, which ends when it replaces another column.
    if not curvature > 0 or (left < _ALIASED * curvature and not l1):
        return count
    row[count], active[count] = np.sqrt(max(left, _ALIASED * curvature)), j
    return count + 1


@vectorised
def _remove(factor: Floats, active: Integers, count: int, position: int) -> None:
    """Delete a row of the factor, and make it triangular again by Givens rotations."""
    cosines, sines = np.empty(count), np.empty(count)
    for a in range(position, count - 1):
        active[a], row, old = active[a + 1], factor[a], factor[a + 1]
        for b in range(position):
            row[b] = old[b]
        carried = old[position]
        for b in range(position, a):
            row[b] = cosines[b] * carried + sines[b] * old[b + 1]
            carried = cosines[b] * old[b + 1] - sines[b] * carried
        row[a] = np.hypot(carried, old[a + 1])
        cosines[a], sines[a] = carried / row[a], old[a + 1] / row[a]


@vectorised
def solve_active_set(
    hessian: Floats,
    coef: Floats,
    gradient: Floats,
    weights: Floats,
    strictness: Floats,
    l1: float,
    l2: float,
    tolerance: float,
) -> bool:
    """Update `coef` and its `gradient`, as `descend_gram` does. True if converged."""
    size, count = len(coef), 0
    factor, active, step = np.empty((size, size)), np.empty(size, np.intp), np.empty(size)
    bounds, ridges, signs = l1 * weights, l2 * (weights > 0), np.sign(coef)
    for has_kink in (False, True):
        for j in range(size):
            if (bounds[j] > 0) == has_kink and (coef[j] or not has_kink):
                count = _append(factor, active, count, hessian, j, bounds[j], ridges[j])
    refinements = 0
    for _ in range(5 * size + 20):
        for a in range(count):
            j = active[a]
            step[a] = -gradient[j] - ridges[j] * coef[j] - bounds[j] * signs[j]
        _forward(factor, step, count)
        _backward(factor, step, count)
        length, blocking = 1.0, -1
        for a in range(count):
            j = active[a]
            if bounds[j] and signs[j] * step[a] < 0 and -coef[j] / step[a] < length:
                length, blocking = -coef[j] / step[a], a
        if not (length > 0 and np.isfinite(step[:count].sum())):
            return False
        for a in range(count):
            j = active[a]
            change, row = -coef[j] if a == blocking else length * step[a], hessian[j]
            coef[j] += change
            for i in range(size):
                gradient[i] += change * row[i]
        if blocking >= 0:
            signs[active[blocking]] = 0
            _remove(factor, active, count, blocking)
            count -= 1
            continue
        worst, entering = tolerance, -1
        for j in range(size):
            slope = abs(gradient[j] + ridges[j] * coef[j] + bounds[j] * signs[j])
            violation = (slope - bounds[j] * (signs[j] == 0)) * strictness[j]
            if violation > worst:
                worst, entering = violation, j
        if entering < 0:
            return True
        j = entering
        if signs[j] == 0 and bounds[j]:
            signs[j] = -np.sign(gradient[j])
            count = _append(factor, active, count, hessian, j, bounds[j], ridges[j])
            continue
        refinements += 1
        if refinements > 3:
            break
    return False
