"""The fitted model again, under a hypothesis. Nothing is encoded anew."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.design.encoding import EncodedDesign
from oddsmith.errors import Advice, ConvergenceError, InfeasibleError
from oddsmith.inference.hypotheses import Aliasing, Hypothesis
from oddsmith.solve.constrained import (
    Optimum,
    constrained_optimum,
    restarted_optimum,
    staged_optimum,
)
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import FirthObjective
from oddsmith.solve.information import Inverse
from oddsmith.solve.multistart import has_few_rows, other_starts
from oddsmith.solve.newton import Detail, NewtonResult, Objective, Stop
from oddsmith.solve.problem import Problem
from oddsmith.solve.search import Search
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
        self, encoded: EncodedDesign, solution: Solution, firth: bool, dispersion: float
    ) -> None:
        self.encoded, self.solution = encoded, solution
        self.firth, self.dispersion = firth, dispersion
        self.aliasing = Aliasing(solution.estimates.null, encoded.magnitude)
        self.objective: Objective = FirthObjective(solution.problem) if firth else solution.problem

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
        if solution.inverse is None or solution.boundary_rows is not None:
            return None
        return Optimum(solution.position, self.deviance, solution.inverse)

    def under(self, hypothesis: Hypothesis, tolerance: float = TOLERANCE) -> Refit:
        """The best fit that obeys the hypothesis. Its deviance is infinite if there is none."""
        if not self.aliasing.df(hypothesis):
            return _refit(self.solution, self.deviance)
        tolerance *= self.dispersion
        moves = self._moves(hypothesis)
        found = moves and constrained_optimum(*moves, tolerance)
        optima, refits = [found], []
        if not found or self.may_mislead(found):
            if moves and self._is_rugged:
                optima.append(staged_optimum(*moves, tolerance))
                optima += [
                    restarted_optimum(*moves, tolerance, start)
                    for start in other_starts(self.solution)
                ]
            # No other solver knows the whole model's penalty.
            if not (self.firth and moves):
                try:
                    solution = solve(self.problem(hypothesis))
                    refits.append(_refit(solution, solution.deviance))
                except ConvergenceError as error:
                    if isinstance(error, InfeasibleError) and self.solution.problem.domain.bounded:
                        refits.append(Refit(np.inf, np.zeros(0), None, on_boundary=True))
                    elif moves and not self._is_rugged:
                        optima.append(staged_optimum(*moves, tolerance))
        refits[:0] = [
            _refit(replace(self.solution, position=optimum.position), optimum.deviance)
            for optimum in filter(None, optima)
        ]
        if not refits:
            raise ConvergenceError(
                Advice(
                    "The hypothesis is so far from the estimates that no fit that obeys it can be "
                    'found. Use test="wald".',
                    test="wald",
                )
            )
        return min(refits, key=lambda refit: refit.deviance)

    def may_mislead(self, found: Optimum) -> bool:
        """Whether an optimum needs a second opinion. A canonical link allows only one peak."""
        is_canonical = self.solution.problem.canonical and not self.firth
        return self._is_fragile or (found.bent and not is_canonical)

    def fall_elsewhere(self) -> float:
        """How much lower a deviance than the fit's own other starts lead to, where likely."""
        if self.optimum is None or not self._is_fragile:
            return 0.0
        free = self.objective, self.optimum, np.zeros((0, len(self.optimum.position))), np.zeros(0)
        peaks = (
            restarted_optimum(*free, TOLERANCE * self.dispersion, s)
            for s in other_starts(self.solution)
        )
        return max((self.deviance - peak.deviance for peak in peaks if peak), default=0.0)

    @cached_property
    def _is_fragile(self) -> bool:
        return self._is_rugged and has_few_rows(self.solution)

    @cached_property
    def _is_rugged(self) -> bool:
        return self.firth or self.solution.problem.may_be_multimodal

    def _moves(self, hypothesis: Hypothesis) -> tuple[Objective, Optimum, Floats, Floats] | None:
        """What `solve.nearby` needs to reach a hypothesis from the fit, where it can."""
        estimates = self.solution.estimates
        if self.optimum is None or (len(hypothesis) > _FEW_CONSTRAINTS and not self.firth):
            return None
        hypothesis = self.aliasing.testable(hypothesis)
        # While the ways to infinity all stay open, the separated rows are still fitted exactly.
        if hypothesis.feels(estimates.recession_directions):
            return None
        rows, gaps = hypothesis.times(self.solution.to_model), hypothesis.gaps(estimates.finite)
        return self.objective, self.optimum, rows, gaps

    def problem(self, hypothesis: Hypothesis) -> Problem:
        """The likelihood of all the rows, in coordinates that obey the hypothesis."""
        encoded, fitted = self.encoded, self.solution.problem
        if len(hypothesis.rows):
            aliased = self.solution.estimates.aliased
            hypothesis = self.aliasing.testable(hypothesis).holding(aliased)
        zeros, rows, values = hypothesis.zeros, hypothesis.rows, hypothesis.values
        size = len(encoded.column_scale)
        for moved in np.intersect1d(zeros, encoded.intercepts):
            zeros, rows = zeros[zeros != moved], np.vstack([rows, np.eye(1, size, moved)])
            values = np.append(values, 0.0)
        coordinates = Coordinates.of(encoded).select(np.setdiff1d(np.arange(size), zeros))
        problem = type(fitted)(encoded.blocks, fitted.family.held_fixed(), fitted.link, coordinates)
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
        search = Search(problem, np.zeros(len(coordinates)))
        for attempt in range(5):
            sums = search.problem.evaluate(search.position, Detail.EXPECTED)
            if sums is None or sums.information is None:
                break
            inverse = Inverse(sums.information)
            if inverse.trusted and (attempt or not coordinates.idle.any()):
                return float(sums.score @ inverse.solve(sums.score))
            if attempt:
                search.steady(NewtonResult(Stop.UNSTABLE, search.position, 0, inverse))
            else:
                search.ensure_full_rank()
        return np.nan


def _refit(solution: Solution, deviance: float) -> Refit:
    centred = solution.problem.coordinates.to_centred(solution.position)
    return Refit(deviance, centred, solution.separated, solution.boundary_rows is not None)
