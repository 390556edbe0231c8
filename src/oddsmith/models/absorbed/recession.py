"""The signs of infinite coefficients, where regressors and effects together separate some rows."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.models.absorbed.problem import FittedGroups
from oddsmith.models.absorbed.projection import WithinProjection
from oddsmith.models.absorbed.rank import null_directions
from oddsmith.solve.linear_programs import distinct_rows, strictly_positive, unit_rows
from oddsmith.solve.recession_cone import RecessionCone


def recession_cone(
    groups: FittedGroups, separated: Mask, moves: Floats, signs: Floats
) -> RecessionCone | None:
    """The combinations of some directions that fit the separated rows, if those rows need any.

    Each of `moves` is a direction's change in every row, which the effects can cancel in the rows
    that are not separated. A row whose effects are free to move by themselves constrains nothing.
    """
    indicators = groups.indicators
    cancelling = WithinProjection(indicators, np.ones(len(indicators))).residualise(
        moves[:, indicators.rows]
    )
    free = null_directions(indicators, 1, np.random.default_rng(0))[0]
    others = groups.factors.indicators(separated & ~groups.separated_levels.rows)
    net = moves[:, others.rows] - [others.times(effects) for effects in cancelling]
    net[np.abs(net) < 1e-8 * np.abs(moves).max(axis=1, keepdims=True)] = 0
    is_constraint = (np.abs(others.times(free)) < 1e-6) & net.any(axis=0)
    if not is_constraint.any():
        return None
    constraints = unit_rows((net * signs[others.rows]).T[is_constraint])
    constraints = constraints[distinct_rows(constraints)[0]]
    positive, interior = strictly_positive(constraints)
    if not positive.any():
        return None
    return RecessionCone(constraints[np.flatnonzero(positive)], interior / np.linalg.norm(interior))
