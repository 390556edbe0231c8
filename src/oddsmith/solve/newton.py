"""Newton's method with a line search. It sees only sums, so it serves any model and any source."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.solve.information import Information, Inverse
from oddsmith.solve.lbfgs import LBFGS

# The fit has converged when the next step would change no column's part of η by more than this
# share, and would change η by less than this share of the residuals. That step is then taken, so
# the coefficients are far more accurate still; the standard errors are this accurate.
TOLERANCE = 1e-8
# Steps this small that no longer shrink are rounding.
_ROUNDING = 1e-6
# Within this distance the likelihood is quadratic enough to trust a step without the deviance.
_NEAR = 0.2
# A longer step could strand light rows where their likelihood is flat, unseen beside heavy ones.
_LONGEST = 5.0
_MOST_STEPS = 300
# A step that gains less than this share of the deviance is far below its rounding.
_FLAT = 1e-20
# Where the likelihood is flat, this stands in for information that underflows.
_LEAST_INFORMATION = 1e-100


class Detail(Enum):
    """How much a pass over the data computes. Each gives the score."""

    SCORE = auto()
    DEVIANCE = auto()
    # The deviance and one kind of information.
    OBSERVED = auto()
    EXPECTED = auto()
    DAMPED = auto()


@dataclass(slots=True)
class Evaluation:
    """The result of one pass. The score is the gradient of minus half the deviance."""

    detail: Detail
    score: Floats
    deviance: float | None
    information: Information | None
    pearson: float | None


class Objective(Protocol):
    """What Newton's method needs of a model."""

    @property
    def unit(self) -> float: ...
    @property
    def column_scale(self) -> Floats: ...
    @property
    def canonical(self) -> bool: ...
    @property
    def information_cost(self) -> float: ...
    def evaluate(self, position: Floats, detail: Detail) -> Evaluation | None: ...


class Iterate(NamedTuple):
    """Where a run stood after so many steps, with the deviance if it was worked out there."""

    objective: Objective
    steps: int
    position: Floats
    deviance: float | None


# Whoever wants to watch the iterations sets this to a list.
visits: ContextVar[list[Iterate] | None] = ContextVar("visits", default=None)


class Stop(Enum):
    """Why the iteration ended."""

    CONVERGED = auto()
    # The information is too near singular to trust.
    UNSTABLE = auto()
    # The steps follow a direction along which the likelihood may rise for ever.
    DRIFTING = auto()
    # The steps keep leaving the domain.
    BLOCKED = auto()
    INVALID_START = auto()
    FAILED = auto()


@dataclass(slots=True)
class NewtonResult:
    """Where the iteration ended. At convergence `inverse` is that of the expected information."""

    stop: Stop
    position: Floats
    steps: int
    inverse: Inverse | None = None
    deviance: float = math.nan
    pearson: float | None = None
    # The step that was not taken on stopping early, or the last one if drifting.
    direction: Floats | None = None


@dataclass(slots=True)
class StoppingRules:
    """When to stop short of convergence."""

    # Stop once a step would lower the deviance by less than this share of it.
    enough: float = 0.0
    # Says whether a step looks like one that could be followed for ever.
    is_recession_direction: Callable[[Floats], bool] | None = None
    # Steps to take before asking that, after it has raised a false alarm.
    unwatched: int = 0
    # How many steps may be cut short by the domain.
    most_blocked: float = math.inf
    # Go on with damped steps, for a while, where the information cannot be trusted.
    damped_steps: int = 0
    # Also converge once a step is a negligible share of a standard error, however long it is.
    accept_flat: bool = False


def step_size(objective: Objective, step: Floats, position: Floats) -> float:
    """The largest share by which a step changes a column's part of η."""
    column_scale = objective.column_scale
    parts = np.abs(position) * column_scale + objective.unit
    return float((np.abs(step) * column_scale / parts).max(initial=0))


class Newton:
    """One run from a valid start.

    An information matrix is reused for as long as that is quicker than computing a new one.
    """

    def __init__(self, objective: Objective, rules: StoppingRules) -> None:
        self.objective, self.rules = objective, rules
        self.blocked = 0

    def run(self, position: Floats, guide: LBFGS | None = None) -> NewtonResult:
        """Climb from `position`, at first by `guide` if there is one."""
        objective, rules = self.objective, self.rules
        here = objective.evaluate(position, Detail.DEVIANCE if guide else Detail.OBSERVED)
        deviance, last_size, last_gain, slow = math.inf, math.inf, math.inf, 0
        for count in range(_MOST_STEPS):
            if here is None:
                return NewtonResult(Stop.FAILED if count else Stop.INVALID_START, position, count)
            if (seen := visits.get()) is not None:
                seen.append(Iterate(objective, count, position, here.deviance))
            deviance = deviance if here.deviance is None else here.deviance
            # The expected information is a poorer guide than an observed one from close by.
            fresh = here.information is not None and (
                here.detail is not Detail.EXPECTED or objective.canonical
            )
            if fresh or guide is None:
                here, inverse = self._invert(position, here)
                if not inverse.trusted:
                    return NewtonResult(Stop.UNSTABLE, position, count, inverse)
                guide = LBFGS(inverse)
            step = guide.solve(here.score)
            gain, size = step.dot(here.score), step_size(objective, step, position)
            if size > _LONGEST:
                step, gain, size = step * (_LONGEST / size), gain * (_LONGEST / size), _LONGEST
            # How far the worse of the two tests is from being met.
            excess = max(size, math.sqrt(gain / abs(deviance)) if gain > 0 and deviance else 0.0)
            stalled = size < _ROUNDING and gain >= 0.25 * last_gain and here.information is not None
            if rules.enough:
                if gain <= rules.enough * abs(deviance) or size < 1e-15:
                    return NewtonResult(
                        Stop.CONVERGED, position, count, guide.inverse, direction=step
                    )
            elif rules.accept_flat and fresh and gain < _FLAT * deviance:
                return self._rest(position, count)
            elif excess < TOLERANCE or stalled:
                if outcome := self._finish(position, step, here, guide.inverse, count + 1):
                    return outcome
                here = objective.evaluate(position, Detail.OBSERVED)
                if not fresh:
                    continue

            if fresh:
                rate = max(size / 2, min(math.sqrt(gain / last_gain), size / last_size) ** 2)
            else:
                rate = (
                    max(math.sqrt(abs(gain) / last_gain), size / last_size) if count else guide.rate
                )
            detail = self._plan(excess * rate, 2 * rate if fresh else rate)
            if detail is Detail.SCORE and size > _NEAR:
                detail = Detail.DEVIANCE
            assert here is not None
            moved, there, length = self._search(position, step, gain, deviance, size, detail, fresh)
            if there is None:
                if fresh:
                    return NewtonResult(Stop.FAILED, position, count)
                here = objective.evaluate(position, Detail.OBSERVED)
                continue
            if self.blocked > rules.most_blocked:
                return NewtonResult(Stop.BLOCKED, moved, count + 1)
            # On an exponential tail a full step leaves 1/e of the slope, where it should leave 0.
            on_tail = fresh and length == 1 and there.score.dot(step) > 0.25 * gain
            slow = slow + 1 if on_tail and size > _ROUNDING else 0
            suspicious = slow >= 3 or (slow and gain < 0.01 * deviance) or (fresh and count > 20)
            if (
                suspicious
                and count >= rules.unwatched
                and rules.is_recession_direction
                and rules.is_recession_direction(step)
            ):
                return NewtonResult(Stop.DRIFTING, moved, count + 1, direction=step)
            if slow >= 6:
                moved, there = self._extend(moved, step, there)
            if there.detail is Detail.SCORE or there.detail is Detail.DEVIANCE:
                guide.learn(step, here.score - there.score)
            position, here, last_size, last_gain = moved, there, size or math.inf, gain or math.inf
        return NewtonResult(Stop.FAILED, position, _MOST_STEPS)

    def _invert(self, position: Floats, here: Evaluation) -> tuple[Evaluation, Inverse]:
        """The inverse of the best information that can be trusted, or else of the last tried."""
        assert here.information is not None
        inverse = self._inverse(here.information)
        fallbacks = [] if self.objective.canonical else [Detail.EXPECTED]
        for detail in fallbacks + [Detail.DAMPED] * (self.rules.damped_steps > 0):
            if inverse.trusted:
                break
            self.rules.damped_steps -= detail is Detail.DAMPED
            here = self.objective.evaluate(position, detail) or here
            assert here.information is not None
            inverse = self._inverse(here.information)
        return here, inverse

    def _inverse(self, information: Information) -> Inverse:
        if self.rules.accept_flat:
            information.add_diagonal(_LEAST_INFORMATION * self.objective.column_scale**2)
        return Inverse(information)

    def _plan(self, excess: float, rate: float) -> Detail:
        """What to compute where the step will be `excess`, if the guide shrinks steps at `rate`."""
        if 2 * excess < TOLERANCE and not self.rules.enough:
            return Detail.EXPECTED
        if self.rules.enough or not (0 < rate < 0.4 and 0 < excess < 0.3):
            return Detail.OBSERVED
        # With a new information, steps would shrink at the rate of their own size.
        # The old one, as it learns from each step, does about twice as well as it has so far.
        digits = math.log(min(1.0, TOLERANCE / excess))
        passes_saved = digits / math.log(rate / 2) - digits / math.log(excess)
        worth_it = passes_saved > self.objective.information_cost - 1
        return Detail.OBSERVED if worth_it else Detail.SCORE

    def _search(
        self,
        start: Floats,
        step: Floats,
        gain: float,
        deviance: float,
        size: float,
        detail: Detail,
        fresh: bool,
    ) -> tuple[Floats, Evaluation | None, float]:
        """The whole step if it helps, or else the best of ever shorter ones."""
        evaluate = self.objective.evaluate
        # Below this the deviance cannot tell better from worse.
        ceiling = deviance + 1e-9 * abs(deviance) if size > _ROUNDING else math.inf
        there = evaluate(start + step, detail)
        if there is not None:
            if there.deviance is None:
                if abs(there.score.dot(step)) < 0.5 * gain:
                    return start + step, there, 1.0
            elif there.deviance <= ceiling - 0.1 * gain:
                return start + step, there, 1.0
        self.blocked += there is None
        if not fresh:
            return start, None, 0.0  # a new information will do better than a shorter step
        best, lowest, length = 0.0, math.inf, 1.0
        while (length := length / 3) * size > 1e-17:
            there = evaluate(start + length * step, Detail.DEVIANCE)
            value = math.inf if there is None or there.deviance is None else there.deviance
            if value <= min(lowest, ceiling - 2e-4 * length * gain) and there is not None:
                best, lowest = length, value
                # A step that is still uphill is short enough; one that is not may have jumped
                # to where the likelihood is flat.
                if there.score.dot(step) > 0:
                    break
            elif best:
                break
        moved = start + best * step
        return moved, evaluate(moved, Detail.OBSERVED) if best else None, best

    def _extend(
        self, position: Floats, step: Floats, here: Evaluation
    ) -> tuple[Floats, Evaluation]:
        """Go on along a long slope in doubling strides, for as long as it rises."""
        start, lowest = position, here.deviance or math.inf
        for stride in 2.0 ** np.arange(5):
            there = self.objective.evaluate(position + stride * step, Detail.DEVIANCE)
            if there is None or there.deviance is None:
                break
            if there.deviance > lowest or not there.score.dot(step) > 0:
                break
            position, lowest = position + stride * step, there.deviance
        if position is start:
            return position, here
        return position, self.objective.evaluate(position, Detail.OBSERVED) or here

    def _rest(self, position: Floats, steps: int) -> NewtonResult:
        final = self.objective.evaluate(position, Detail.EXPECTED)
        assert final is not None and final.information is not None and final.deviance is not None
        inverse = self._inverse(final.information)
        stop = Stop.CONVERGED if inverse.trusted else Stop.UNSTABLE
        return NewtonResult(stop, position, steps, inverse, final.deviance, final.pearson)

    def _finish(
        self, position: Floats, step: Floats, here: Evaluation, inverse: Inverse, steps: int
    ) -> NewtonResult | None:
        """Take the last step, unless the expected information shows that more are needed."""
        final: Evaluation | None = here
        if here.detail is not Detail.EXPECTED:
            final = self.objective.evaluate(position + step, Detail.EXPECTED)
        if final is None:
            return NewtonResult(Stop.BLOCKED, position, steps)
        assert final.information is not None and final.deviance is not None
        if inverse.information is not final.information:
            inverse = Inverse(final.information)
            if not inverse.trusted:
                return NewtonResult(Stop.UNSTABLE, position + step, steps, inverse)
            if step_size(self.objective, inverse.solve(final.score), position) > 10 * _ROUNDING:
                return None
        return NewtonResult(
            Stop.CONVERGED, position + step, steps, inverse, final.deviance, final.pearson
        )
