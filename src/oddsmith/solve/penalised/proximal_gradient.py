"""A penalised quadratic whose Hessian is too large to form, by accelerated proximal gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.solve.penalised.norm import ElasticNet
from oddsmith.solve.penalised.rows import Position

_MOST_STEPS = 500


def minimise_by_products(
    norm: ElasticNet,
    times: Callable[[Floats], Floats],
    scales: Floats,
    start: Position,
    strength: float,
    tolerance: float,
) -> Floats:
    """As `ElasticNet.minimise`, by FISTA with backtracking and restarts.

    `times` multiplies a vector by the Hessian, and `scales` is roughly that matrix's diagonal.
    """
    (l1, l2), groups = norm.parts(strength), norm.group_of
    curvatures = np.bincount(groups, scales) / np.diff(norm.starts)
    ridges, run = l2 * (norm.weights > 0), 0
    last = ahead = start
    for _ in range(_MOST_STEPS):
        each = curvatures[groups]
        target = each * ahead.coef - ahead.gradient
        shares = np.fmax(1 - l1 * norm.weights / norm.norms(target), 0) / (curvatures + ridges)
        step = (coef := target * shares[groups]) - ahead.coef
        change = times(step)
        if step @ change > (step * step) @ each:
            curvatures *= 1.5
            continue
        gradient = ahead.gradient + change
        if norm.check(coef, gradient, strength)[0] <= tolerance:
            return coef
        moved = coef - last.coef
        run = run + 1 if (step * each) @ moved > 0 else 0
        momentum = run / (run + 3)
        ahead = Position(coef + momentum * moved, gradient + momentum * (gradient - last.gradient))
        last = Position(coef, gradient)
    return last.coef
