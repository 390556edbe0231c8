"""The shortest point of a polyhedron in many dimensions, by a primal-dual interior-point method.

An active-set method adds one constraint at a time. This takes a few dozen Cholesky factorisations,
however many constraints bind.
"""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats, Matrix, sums_by
from oddsmith.design.encoded.sparse import as_array, dense_if_filled

_BATCH = 300
_MAX_STEPS = 80
_TOLERANCE = 1e-11
# The fraction of the way to the boundary that a step goes.
_STEP_FRACTION = 0.99
# Multipliers this much longer than their combination of the rows show that there is no point.
_INFEASIBLE = 1e10


def shortest_by_interior_point(
    rows: Matrix, least: Floats, roughly: bool = False
) -> tuple[Floats, Floats]:
    """The shortest x with `rows @ x >= least`, and the multipliers, by Mehrotra's method.

    `roughly` accepts any x that comes halfway to every bound. If there is no such x, the one
    returned violates some bound, and the multipliers combine the rows to nearly zero.
    """
    count, batch = rows.shape[0], _BATCH + 4 * rows.shape[1]
    working = np.arange(0, count, max(1, count // batch))
    while True:
        # Few rows bind, so each round adds only the most violated ones.
        x, found = _mehrotra(rows[working], least[working], roughly)
        violations = least - rows @ x - (0.5 if roughly else 1e-6) * np.abs(least)
        violated = np.flatnonzero(violations > 0)
        if not len(violated) or (violations[working] > 0).any():
            return x, sums_by(working, found, count)
        working = np.append(working, violated[np.argsort(-violations[violated])[:batch]])


def _mehrotra(rows: Matrix, least: Floats, roughly: bool) -> tuple[Floats, Floats]:
    from scipy.linalg.blas import dtrsv

    rows, (count, size) = dense_if_filled(rows), rows.shape
    if not (unit := least.max()) > 0:
        return np.zeros(size), np.zeros(count)
    least, x = least / unit, np.zeros(size)
    slack, multipliers = np.full((2, count), np.sqrt(size))
    for _ in range(_MAX_STEPS):
        reached, combined = rows @ x, rows.T @ multipliers
        is_met = (reached >= least - (0.5 * np.abs(least) if roughly else _TOLERANCE)).all()
        gap = slack @ multipliers
        if is_met and (roughly or gap < _TOLERANCE * (x @ x)):
            break
        if least @ multipliers > _INFEASIBLE * np.linalg.norm(combined):
            break
        scaled = rows * np.sqrt(multipliers / slack)[:, None]
        try:
            # SciPy has a BLAS of its own, whose threads would compete with NumPy's.
            upper = np.linalg.cholesky(as_array(scaled.T @ scaled) + np.eye(size)).T
        except np.linalg.LinAlgError:
            break  # the multipliers differ by more than float64 can hold
        excess, target = reached - least - slack, np.zeros(count)
        for _ in ("predictor", "corrector"):
            right = combined - x + rows.T @ ((target - multipliers * excess) / slack - multipliers)
            dx = dtrsv(upper, dtrsv(upper, right, trans=1))
            ds = rows @ dx + excess
            dm = (target - multipliers * ds) / slack - multipliers
            length = 1 / max(1, -min((ds / slack).min(), (dm / multipliers).min()) / _STEP_FRACTION)
            shrinkage = (slack + length * ds) @ (multipliers + length * dm) / gap
            target = min(shrinkage, 1) ** 3 * gap / count - ds * dm
        x, slack, multipliers = x + length * dx, slack + length * ds, multipliers + length * dm
    return x * unit, multipliers * unit
