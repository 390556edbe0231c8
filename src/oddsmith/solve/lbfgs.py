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

    def learn(self, step: Floats, fall: Floats) -> None:
        """Take in that the score fell by so much along a step."""
        if (curvature := step.dot(fall)) > 0:
            self._secants.append((step, fall, 1 / curvature))

    def solve(self, score: Floats) -> Floats:
        shares = []
        for step, fall, scale in reversed(self._secants):
            shares.append(scale * step.dot(score))
            score = score - shares[-1] * fall
        result = self.inverse.solve(score)
        for step, fall, scale in self._secants:
            result += (shares.pop() - scale * fall.dot(result)) * step
        return result
