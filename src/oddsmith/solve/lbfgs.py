"""Reusing an information matrix away from where it was computed."""

import math

from oddsmith.arrays import Floats
from oddsmith.solve.information import Inverse


class LBFGS:
    """An inverse information from an earlier point, corrected by the steps since (L-BFGS)."""

    def __init__(self, inverse: Inverse, rate: float = math.nan) -> None:
        self.inverse = inverse
        # The factor by which each step is expected to shrink, if known in advance.
        self.rate = rate
        self._secants: list[tuple[Floats, Floats, float]] = []

    def update(self, step: Floats, score_decrease: Floats) -> None:
        """Add a secant pair, if its curvature is positive."""
        if (curvature := step.dot(score_decrease)) > 0:
            self._secants.append((step, score_decrease, 1 / curvature))

    def solve(self, score: Floats) -> Floats:
        """The quasi-Newton step, by the two-loop recursion."""
        alphas = []
        for step, decrease, rho in reversed(self._secants):
            alphas.append(rho * step.dot(score))
            score = score - alphas[-1] * decrease
        result = self.inverse.solve(score)
        for step, decrease, rho in self._secants:
            result += (alphas.pop() - rho * decrease.dot(result)) * step
        return result
