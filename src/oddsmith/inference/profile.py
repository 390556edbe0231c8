"""Profile-likelihood limits: where holding a coefficient raises the deviance by a set amount."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from oddsmith.design.matrices import as_array
from oddsmith.errors import InfeasibleError
from oddsmith.inference.hypotheses import Hypothesis
from oddsmith.inference.refits import TOLERANCE, Refits
from oddsmith.solve.nearby import furthest

# A profile that is still below the cut-off after this many growing strides has levelled off.
_MOST_STRIDES = 24


def profile_limit(refits: Refits, column: int, side: int, critical: float) -> float:
    """The lower (-1) or upper (+1) limit, at which the root of the test statistic is `critical`."""
    solution, rise = refits.solution, critical**2 * refits.dispersion
    estimates = solution.estimates
    if column in estimates.aliased or math.isnan(rise):
        return math.nan
    if (sign := estimates.signs[column]) == side or math.isnan(sign):
        return side * math.inf
    estimate = 0.0 if sign else float(estimates.finite[column])
    if not rise:
        return float(estimates.coef[column])
    stride = solution.problem.unit / refits.encoded.magnitude[column]
    if refits.optimum and not sign:
        row = as_array(solution.to_model[[column]])[0]
        tolerance = 0.1 * TOLERANCE * rise
        found = furthest(refits.objective, refits.optimum, side * row, rise, tolerance)
        if found is not None:
            return estimate + float(row @ (found - solution.position))
        stride = min(math.sqrt(rise * row @ refits.optimum.inverse.solve(row)), 1e3 * stride)

    @cache
    def excess(value: float) -> float:
        """The root of the rise over that of the cut-off, less 1: nearly straight in the value."""
        if value == estimate and not sign:
            return -1.0
        held = Hypothesis.that(np.eye(1, len(estimates.finite), column), np.array([value]))
        try:
            deviance = refits.under(held.holding(estimates.aliased)).deviance
        except InfeasibleError:
            return 10.0
        return min(math.sqrt(max(deviance - refits.deviance, 0) / rise) - 1, 10.0)

    # From 0, the one limit of an infinite estimate may lie either way.
    heading = -side if excess(estimate) > 0 else side
    return _root(excess, estimate, heading * stride)


def _root(function: Callable[[float], float], near: float, stride: float) -> float:
    """The first change of sign in the direction of `stride`, or infinity if there is none."""
    from scipy.optimize import brentq

    for count in range(_MOST_STRIDES):
        if (function(near + stride) > 0) != (function(near) > 0):
            return float(brentq(function, near, near + stride, xtol=1e-10 * abs(stride)))
        near, stride = near + stride, stride * (1.5 if count < 4 else 3)
    return math.copysign(math.inf, stride)
