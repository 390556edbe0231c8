"""Quick searches inside a cone, which spare most forms a least-squares problem of their own."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats, Mask, Matrix
from oddsmith.design.matrices import as_array

# How many numbers are held at once.
_VALUES = 1 << 21
_CENTRING_STEPS, _SEARCH_STEPS = 10, 40
# Forms that are never negative would use up all the steps, so a search ends after so many in vain.
_PATIENCE = 6
# The share of the way to the nearest wall that a step goes.
_STRIDE = 0.9
# The share of the centre's margins that a search aims to keep.
_CLEARANCE = 0.1


class Interior:
    """A point far from every wall, and the shape of the room around it (Dikin's ellipsoid)."""

    def __init__(self, walls: Matrix, inside: Floats) -> None:
        (count, size), self.centre = walls.shape, inside
        self.walls = walls.toarray() if 20 * walls.nnz > count * size else walls
        for _ in range(_CENTRING_STEPS):
            # Newton's method on the logarithms of the margins, less a multiple of the length.
            margins = self.walls @ self.centre
            scaled = self.walls * (1 / margins)[:, None]
            curvature = as_array(scaled.T @ scaled) + count * np.eye(size)
            self.shape = np.linalg.pinv(curvature, hermitian=True)
            slope = scaled.sum(axis=0) - count * self.centre
            if (step := self.shape @ slope) @ slope < 1:
                break
            overshoot = (self.walls @ -step / margins).max() / _STRIDE
            self.centre = self.centre + step / max(1, overshoot)

    def turns_negative(self, forms: Matrix, slack: float) -> Mask:
        """The forms for which a direction in the cone is found that takes them below `-slack`."""
        run = max(1, _VALUES // max(self.walls.shape))
        starts = range(0, forms.shape[0], run)
        return np.concatenate([self._search(as_array(forms[k : k + run]), slack) for k in starts])

    def _search(self, forms: Floats, slack: float) -> Mask:
        """Keep each form just negative, and project on to a blend of the walls that are crossed."""
        found, pending = np.zeros(len(forms), bool), np.arange(len(forms))
        margins, across = self.walls @ self.centre, forms @ self.shape
        across /= np.vecdot(forms, across)[:, None]
        points = self.centre - 1.01 * np.maximum(forms @ self.centre, 0)[:, None] * across
        idle = 0
        for _ in range(_SEARCH_STEPS):
            shares = (self.walls @ points.T).T / margins
            # With so much of the centre added, a point is in the cone.
            within = points - shares.min(axis=1, keepdims=True, initial=0) * self.centre
            left = ~(np.vecdot(forms, within) < -slack * np.linalg.norm(within, axis=1))
            found[pending[~left]] = True
            pending, forms, points, across = (a[left] for a in (pending, forms, points, across))
            idle = idle + 1 if left.all() else 0
            if not len(pending) or idle > _PATIENCE:
                break
            misses = np.maximum(_CLEARANCE - shares[left], 0)
            blends = (self.walls.T @ (misses / margins).T).T
            steps = blends @ self.shape
            steps -= np.vecdot(forms, steps)[:, None] * across
            points += steps * (np.vecdot(misses, misses) / np.vecdot(blends, steps))[:, None]
        return found
