"""Profile-likelihood limits: where holding a coefficient raises the deviance by a set amount."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from oddsmith.design.matrices import as_array
from oddsmith.inference.hypotheses import Hypothesis
from oddsmith.inference.refits import TOLERANCE, Refits
from oddsmith.solve.linear_programs import furthest_point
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
    if not rise:
        return float(estimates.coef[column])
    estimate = near = 0.0 if sign else float(estimates.finite[column])

    @cache
    def excess(value: float) -> float:
        """The root of the rise over that of the cut-off, less 1: nearly straight in the value."""
        if value == estimate and not sign:
            return -1.0
        held = Hypothesis.that(np.eye(1, len(estimates.finite), column), np.array([value]))
        deviance = refits.under(held.holding(estimates.aliased)).deviance
        return math.sqrt(max(deviance - refits.deviance, 0) / rise) - 1

    stride = solution.problem.unit / refits.encoded.magnitude[column]
    if solution.inverse and not sign:
        row = as_array(solution.to_model[[column]])[0]
        wald = math.sqrt(rise * max(row @ solution.inverse.solve(row), 0))
        stride = min(wald, 1e3 * stride) if wald > 1e-6 * stride else stride
        tolerance = 0.01 * TOLERANCE * rise
        optimum = refits.optimum
        if found := optimum and furthest(refits.objective, optimum, side * row, rise, tolerance):
            near += float(row @ (found.position - solution.position))
            if not refits.may_mislead(found) or excess(near) > -1e-6:
                return near
    # From 0, the one limit of an infinite estimate may lie either way.
    stride *= -side if excess(near) > 0 else side
    for count in range(_MOST_STRIDES):
        if (excess(near + stride) > 0) != (excess(near) > 0):
            break
        near, stride = near + stride, stride * (1.5 if count < 4 else 3)
    else:
        return math.copysign(math.inf, stride)
    inside, outside = sorted((near, near + stride), key=excess)
    if excess(outside) == math.inf:
        edge = _edge(refits, column, side)
        outside = edge - side * 1e-6 * abs(stride)
        if side * (outside - inside) <= 0 or excess(outside) <= 0:
            return edge
    from scipy.optimize import brentq

    return float(brentq(lambda v: min(excess(v), 10), inside, outside, xtol=1e-9 * abs(stride)))


def _edge(refits: Refits, column: int, side: int) -> float:
    """The furthest that a coefficient can go with every row's mean still a possible one."""
    size, unit = len(refits.encoded.reach), refits.solution.problem.unit
    problem = refits.problem(Hypothesis.without(refits.solution.estimates.aliased, size))
    coordinates, block = problem.coordinates, problem.blocks.merged()
    scales = unit / coordinates.reach
    row = as_array((refits.encoded.shift(-1) @ coordinates.centred)[[column]])[0] * scales
    offset = block.eta(coordinates.to_stored(np.zeros(len(scales))))
    low, high = ((end - offset) / unit for end in problem.domain.ends)
    rows = block.design.sparse() @ (coordinates.stored * (scales / unit))
    return float(row @ furthest_point(rows, low, high, side * row))
