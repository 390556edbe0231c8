"""The fitted model again, under a hypothesis. Nothing is encoded anew."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.design.encoding import Encoded
from oddsmith.errors import ConvergenceError
from oddsmith.inference.hypotheses import Aliasing, Hypothesis
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import Penalised
from oddsmith.solve.information import Inverse
from oddsmith.solve.nearby import Optimum, constrained_optimum
from oddsmith.solve.newton import Detail, Objective
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import reduce_rank
from oddsmith.solve.solution import Solution

# Deviances are found to within this share of the dispersion, and then corrected for the rest.
TOLERANCE = 1e-8
# With more constraints than this, leaving their columns out is quicker than steering round them.
_FEW_CONSTRAINTS = 150


@dataclass(frozen=True)
class Refit:
    """The best fit under a hypothesis."""

    # Penalised, for a Firth fit.
    deviance: float
    # The coefficients of the centred columns, which hold for the rows that are not separated.
    centred: Floats
    separated: Mask | None
    on_boundary: bool = False


class Refits:
    """Restrictions of one fit. A negative binomial's θ stays at its estimate, as in R."""

    def __init__(
        self, encoded: Encoded, solution: Solution, firth: bool, dispersion: float
    ) -> None:
        self.encoded, self.solution = encoded, solution
        self.firth, self.dispersion = firth, dispersion
        self.aliasing = Aliasing(solution.estimates.null, encoded.magnitude)
        self.objective: Objective = Penalised(solution.problem) if firth else solution.problem

    @cached_property
    def deviance(self) -> float:
        """That of the fit itself."""
        if not self.firth:
            return self.solution.deviance
        assert self.solution.inverse is not None
        return self.solution.deviance - self.solution.inverse.log_determinant()

    @cached_property
    def optimum(self) -> Optimum | None:
        """The fit as a place to start from, unless it is on a boundary or wholly separated."""
        solution = self.solution
        if solution.inverse is None or solution.pinned is not None:
            return None
        return Optimum(solution.position, self.deviance, solution.inverse)

    def under(self, hypothesis: Hypothesis, tolerance: float = TOLERANCE) -> Refit:
        """The best fit that obeys the hypothesis."""
        solution = self.solution
        if not self.aliasing.df(hypothesis):
            return self._refit(solution, self.deviance)
        if self.firth or (self.optimum and len(hypothesis) <= _FEW_CONSTRAINTS):
            testable = self.aliasing.testable(hypothesis)
            # If the ways to infinity all stay open, the separated rows are still fitted exactly.
            if not testable.feels(solution.estimates.escapes):
                rows, gaps = (
                    testable.times(solution.to_model),
                    testable.gaps(solution.estimates.finite),
                )
                if found := self._nearby(rows, gaps, tolerance * self.dispersion):
                    return self._refit(replace(solution, position=found.position), found.deviance)
        solution = solve(self.problem(hypothesis))
        return self._refit(solution, solution.deviance)

    @staticmethod
    def _refit(solution: Solution, deviance: float) -> Refit:
        centred = solution.problem.coordinates.to_centred(solution.position)
        return Refit(deviance, centred, solution.separated, solution.pinned is not None)

    def _nearby(self, rows: Floats, gaps: Floats, tolerance: float) -> Optimum | None:
        known, left, share = self.optimum, 1.0, 1.0
        # No other solver knows the whole model's penalty, so a Firth fit goes there in stages.
        for _ in range(60 if self.firth else 1):
            assert known is not None
            found = constrained_optimum(self.objective, known, rows, share * gaps, tolerance)
            if found and share == left:
                return found
            known, left = found or known, left - share * bool(found)
            share = min(2 * share, left) if found else share / 4
        if self.firth:
            raise ConvergenceError(
                "The hypothesis is so far from the estimates that the penalised likelihood has no "
                'maximum there that can be found. Use test="wald".'
            )
        return None

    def problem(self, hypothesis: Hypothesis) -> Problem:
        """The likelihood of all the rows, in coordinates that obey the hypothesis."""
        encoded, fitted = self.encoded, self.solution.problem
        if len(hypothesis.rows):
            aliased = self.solution.estimates.aliased
            hypothesis = self.aliasing.testable(hypothesis).holding(aliased)
        zeros, rows, values = hypothesis.zeros, hypothesis.rows, hypothesis.values
        size = len(encoded.reach)
        if 0 in zeros and encoded.centre.any():
            # Centring has changed what the first coordinate means, and no other.
            zeros, rows = zeros[zeros != 0], np.vstack([rows, np.eye(1, size)])
            values = np.append(values, 0.0)
        coordinates = Coordinates.of(encoded).select(np.setdiff1d(np.arange(size), zeros))
        problem = Problem(encoded.blocks, fitted.family.held_fixed(), fitted.link, coordinates)
        return problem.holding(rows, values)[0] if len(rows) else problem

    def score_statistic(self, at: Refit, larger: Hypothesis) -> float:
        """Rao's statistic at dispersion 1, for going from a refit to a larger model."""
        if at.on_boundary:
            return np.nan
        problem = self.problem(larger)
        blocks = problem.blocks if at.separated is None else problem.blocks.select(~at.separated)
        if not blocks.n_rows:
            return 0.0
        origin = self.encoded.to_stored @ at.centred
        coordinates = replace(problem.coordinates, stored_origin=origin)
        problem = replace(problem, blocks=blocks, coordinates=coordinates)
        for _ in range(2):
            position = np.zeros(len(problem.reach))
            sums = problem.evaluate(position, Detail.EXPECTED)
            if sums and sums.information and not problem.coordinates.idle.any():
                inverse = Inverse(sums.information)
                if inverse.trusted:
                    return float(sums.score @ inverse.solve(sums.score))
            problem = reduce_rank(problem, position).problem
        return np.nan
