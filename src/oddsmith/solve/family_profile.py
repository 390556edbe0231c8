"""Fits at one value after another of a family's own parameter, such as θ or the Tweedie power."""

from __future__ import annotations

from dataclasses import replace

from oddsmith.families import Family
from oddsmith.solve.maximiser import Maximiser
from oddsmith.solve.problem import Problem


class FamilyProfile:
    """The latest fit, from which the next one starts."""

    def __init__(self, problem: Problem) -> None:
        self.maximiser = Maximiser(problem)
        self.result = self.maximiser.run()

    def refit(self, family: Family) -> None:
        """Maximise over the coefficients under another family."""
        maximiser = self.maximiser
        if maximiser.problem.domain.bounded:
            # Which rows are on the boundary depends on the family. Which are separated does not.
            self.maximiser = Maximiser(replace(maximiser.original, family=family))
        else:
            maximiser.problem, maximiser.has_start = replace(maximiser.problem, family=family), True
        if self.maximiser.problem.blocks.n_rows:
            self.result = self.maximiser.run()
