"""The search for the maximum: Newton's method, and what to do each time that it stops short."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.design.blocks import Block
from oddsmith.errors import ConvergenceError
from oddsmith.solve import boundary, separation
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.newton import Detail, Newton, NewtonResult, Stop, StoppingRules
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import Reduced, reduce_rank, steady
from oddsmith.solve.starting_values import no_valid_start, same_fit, starts

_MOST_RESTARTS = 200
# Stops that came to nothing before every row is put to the linear program.
_PATIENCE = 3


class Search:
    """Narrows a problem, setting aside columns and rows, until Newton's method converges on it."""

    def __init__(self, problem: Problem, position: Floats | None = None) -> None:
        self.original = self.problem = problem.calibrated()
        self.position = np.zeros(len(problem.column_scale)) if position is None else position
        self.started = position is not None
        # Directions, in the centred columns' coefficients, that no row or only separated rows feel.
        self.aliased = self.recession_directions = np.zeros(
            (len(problem.coordinates.encoded.column_scale), 0)
        )
        # Masks over the original rows.
        self.separated: Mask | None = None
        self.boundary_rows: Mask | None = None
        self.boundary_deviance = self.boundary_pearson = 0.0
        self.steps = 0
        self._full_rank = self._overlap_proven = self._boundary_tried = self._accept_flat = False
        self._setbacks = self._false_alarms = 0
        # The problem with no column replaced, in which ties between rows are exact.
        self._raw = self.problem

    def run(self) -> NewtonResult:
        """Search to the end. The outcome is that of Newton's method on the final `problem`."""
        if self.problem.coordinates.idle.any():
            self.ensure_full_rank()
        outcome = self._resume() if self.started else self._begin()
        for _ in range(_MOST_RESTARTS):
            if outcome.stop is not Stop.CONVERGED or self._touches_end():
                self._recover(outcome)
            elif not (self._is_doubtful() and self._split_off(None)):
                return outcome
            if not self.problem.blocks.n_rows:
                return NewtonResult(Stop.CONVERGED, self.position, 0, None, 0.0, 0.0)
            outcome = self._resume()
        raise self._failure()

    def finite_optimum(self) -> Floats | None:
        """The optimum, in the coordinates of a problem of full rank, if it is an ordinary one."""
        try:
            self.run()
        except ConvergenceError:
            return None
        if self.separated is not None or self.boundary_rows is not None:
            return None
        if self.problem.blocks is self.original.blocks:
            return self.position
        return same_fit(self.original, self.problem, self.position)

    def _resume(self) -> NewtonResult:
        outcome = self._climb()
        return self._begin() if outcome.stop is Stop.INVALID_START else outcome

    def ensure_full_rank(self) -> None:
        reduced = reduce_rank(self.problem, self.position)
        self.aliased = np.hstack([self.aliased, self._adopt(reduced)])
        self._full_rank = True

    def _adopt(self, reduced: Reduced) -> Floats:
        self.problem, self.position = reduced.problem, reduced.position
        self._raw = reduced.raw
        return reduced.null

    def _begin(self) -> NewtonResult:
        for start, guide in starts(self.problem, boundary.can_reach_end(self.problem)):
            self.position = start
            if (outcome := self._climb(guide=guide)).stop is not Stop.INVALID_START:
                return outcome
        if not self._full_rank:
            # A nearly collinear column was left out of the starts, and may be what they lack.
            self.ensure_full_rank()
            return self._begin()
        raise no_valid_start(self.problem)

    def _climb(self, enough: float = 0.0, guide: LBFGS | None = None) -> NewtonResult:
        watching = not (self._overlap_proven or enough)
        rules = StoppingRules(
            enough,
            partial(separation.is_recession_direction, self.problem) if watching else None,
            12 * self._false_alarms,
            3 if self.problem.domain.bounded and not self._boundary_tried else math.inf,
            damped_steps=10 if self._setbacks > _PATIENCE else 0,
            accept_flat=self._accept_flat,
        )
        outcome = Newton(self.problem, rules).run(self.position, guide)
        self.position, self.steps = outcome.position, self.steps + outcome.steps
        return outcome

    def _is_doubtful(self) -> bool:
        """Whether rounding in a replaced column could have halted a drift to infinity."""
        replaced = self._raw.blocks is not self.problem.blocks
        return replaced and self._setbacks > 0 and not self._overlap_proven

    def _touches_end(self) -> bool:
        """Steps also shrink to nothing when they are jammed against an end, at no optimum."""
        if not boundary.can_reach_end(self.problem):
            return False
        near, gaps = (
            1e-11 if self._boundary_tried else 1e-6,
            boundary.gaps(self.problem, self.position),
        )
        return min(self.problem.blocks.each(lambda b: gaps(b).min())) < near * self.problem.unit

    def _recover(self, outcome: NewtonResult) -> None:
        stop = outcome.stop
        if not self._full_rank and stop is Stop.UNSTABLE:
            self.ensure_full_rank()
            return
        self._full_rank = True  # some information matrix was trusted
        if stop is Stop.DRIFTING and self._split_off(outcome.direction):
            return
        if stop is not Stop.DRIFTING and self.problem.domain.bounded and not self._boundary_tried:
            self._seek_boundary()
            return
        self._setbacks += 1
        exhaustive = (
            self._setbacks >= _PATIENCE or stop is Stop.FAILED
        ) and not self._overlap_proven
        if exhaustive and (self._split_off(None) or stop is not Stop.UNSTABLE):
            return
        if stop is Stop.UNSTABLE and self._setbacks < 40:
            self.steady(outcome)
        elif stop is not Stop.DRIFTING:
            self._settle_for_flat()

    def _settle_for_flat(self) -> None:
        """Go on only until the likelihood is flat, if a maximum is known to exist.

        One wild row can be all that keeps an estimate finite, at a size where the others underflow.
        """
        has_maximum = self._overlap_proven and self.problem.overlap_implies_maximum
        if self._accept_flat or not has_maximum:
            raise self._failure()
        self._accept_flat, self._setbacks = True, 1

    def steady(self, outcome: NewtonResult) -> None:
        """Replace the columns that very unequal weights have made nearly collinear."""
        assert outcome.inverse is not None
        self.problem, self.position = steady(self.problem, self.position, outcome.inverse)

    def _split_off(self, step: Floats | None) -> bool:
        """Set separated rows aside, if there are any. With no step, every row is examined."""
        self._overlap_proven |= step is None
        suspects = separation.suspects_of(self.problem, step)
        raw = replace(self._raw, family=self.problem.family)
        found = separation.split_off(raw, self.position, suspects)
        if found is None:
            self._false_alarms += 1
            return False
        separated, rest = found
        if raw.blocks is not self.problem.blocks and rest.problem.blocks.n_rows:
            rest = replace(rest, position=same_fit(rest.problem, self.problem, self.position))
        self.separated = self._mark(self.separated, separated)
        self.recession_directions = np.hstack([self.recession_directions, self._adopt(rest)])
        self._setbacks = 0
        return True

    def _seek_boundary(self) -> None:
        """Follow ever weaker barriers, then hold the rows that closed in on an end."""
        self._boundary_tried = True
        if not boundary.can_reach_end(self.problem):
            return
        # Rows on their way to infinity would be mistaken for rows that have come to rest.
        if not self._overlap_proven and self._split_off(None):
            self._boundary_tried = False
            return
        plain = self.problem
        for start, _ in starts(self.problem, inside=True):
            self.position = start
            if (sums := self.problem.evaluate(self.position, Detail.DEVIANCE)) is not None:
                break
        else:
            raise no_valid_start(self.problem)
        weight = sum(self.problem.blocks.responses.each(Block.weight))
        scale = (sums.deviance or weight) / weight
        before, after, guide = np.zeros(0), np.zeros(0), None
        for share in boundary.BARRIERS:
            self.problem = replace(self.problem, barrier=share * scale)
            enough = (0.3 if share > 1e-7 else 1e-4) * share / self.problem.blocks.n_rows
            outcome = self._climb(enough, guide)
            for _ in range(10):
                if outcome.stop is Stop.UNSTABLE:
                    self.steady(outcome)
                    outcome = self._climb(enough)
            # This stage's information makes the next one's first step follow the path of optima.
            guide = LBFGS(outcome.inverse) if outcome.inverse and outcome.inverse.trusted else None
            if share in boundary.BARRIERS[-2:]:
                gaps = boundary.gaps(self.problem, self.position)
                before, after = after, self.problem.blocks.join(gaps)
        # The columns that suited the barrier's weights do not suit the plain problem's.
        self.problem, self.position = plain, same_fit(plain, self.problem, self.position)
        if (held := (after < 0.3 * before) | (after < 1e-13 * self.problem.unit)).any():
            self.boundary_rows = self._mark(self.boundary_rows, held)
            self.problem, self.position, own = boundary.pin(self.problem, self.position, held)
            self.boundary_deviance, self.boundary_pearson = own

    def _mark(self, mask: Mask | None, rows: Mask) -> Mask:
        """Add rows of the current problem to a mask over the original rows."""
        current = np.ones(self.original.blocks.n_rows, bool)
        for gone in (self.separated, self.boundary_rows):
            if gone is not None:
                current &= ~gone
        current[current] = rows
        return current if mask is None else mask | current

    def _failure(self) -> ConvergenceError:
        return ConvergenceError(
            f"The fit did not converge in {self.steps} steps. The likelihood may have no maximum "
            f"for the {self.problem.family.name} family with the {self.problem.link.name} link on "
            "these data. Check for extreme values, try another link, or simplify the model."
        )
