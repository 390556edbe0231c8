"""A Newton step, and the decisions that follow from its size. None of them touches the data."""

from __future__ import annotations

import math
from typing import NamedTuple

from oddsmith.arrays import Floats

# A fit has converged when the next step changes no column's term in η by more than this fraction,
# nor η by more than this fraction of the residuals. That step is then taken, so the coefficients
# are far more accurate still; the standard errors are this accurate.
TOLERANCE = 1e-8
# Steps this small that no longer shrink are rounding error.
ROUNDING = 1e-6
# A longer step could leave rows of low weight where their likelihood is flat, without the
# deviance of the heavy rows showing it.
_MAX_SIZE = 5.0


class Step(NamedTuple):
    """A proposed change to the parameters."""

    change: Floats
    # The squared Newton decrement: the fall in deviance that a quadratic model predicts.
    decrement: float
    # The largest relative change in any column's term in η.
    size: float
    # The larger of the two measures that `TOLERANCE` bounds.
    error: float

    @classmethod
    def clipped(cls, change: Floats, score: Floats, size: float, deviance: float) -> Step:
        """The step with its measures, shortened if it is too long."""
        decrement = change.dot(score)
        if size > _MAX_SIZE:
            factor = _MAX_SIZE / size
            change, decrement, size = change * factor, decrement * factor, _MAX_SIZE
        relative = math.sqrt(decrement / abs(deviance)) if decrement > 0 and deviance else 0.0
        return cls(change, decrement, size, max(size, relative))

    def has_stalled(self, previous: Step | None) -> bool:
        """Whether rounding error keeps a tiny step from shrinking further."""
        if previous is None or not previous.decrement:
            return False
        return self.size < ROUNDING and self.decrement >= 0.25 * previous.decrement

    def contraction(self, previous: Step | None, is_exact: bool) -> float:
        """The factor by which the next step should be shorter than this one.

        An exact Newton step converges quadratically, and a quasi-Newton step about linearly.
        """
        if previous is None:
            return self.size / 2
        by_decrement = math.sqrt(abs(self.decrement) / (previous.decrement or math.inf))
        by_size = self.size / (previous.size or math.inf)
        if is_exact:
            return max(self.size / 2, min(by_decrement, by_size) ** 2)
        return max(by_decrement, by_size)

    def is_on_tail(self, score_after: Floats) -> bool:
        """On an exponential tail a full step leaves 1/e of the slope, where it should leave 0."""
        return self.size > ROUNDING and score_after.dot(self.change) > 0.25 * self.decrement


def new_information_pays(error: float, rate: float, cost: float) -> bool:
    """Whether to compute a new information matrix, which costs as much as `cost` plain passes.

    `error` is that expected of the next step, and the old matrix shrinks steps by `rate`.
    """
    if not (0 < rate < 0.4 and 0 < error < 0.3):
        return True
    # A new matrix shrinks steps by a factor of their own size. The old one, with L-BFGS updates,
    # does about twice as well as it has so far.
    remaining = math.log(min(1.0, TOLERANCE / error))
    passes_saved = remaining / math.log(rate / 2) - remaining / math.log(error)
    return passes_saved > cost - 1


def may_diverge(step: Step, deviance: float, tail_steps: int, exact_iteration: int) -> bool:
    """Whether convergence is slow enough to justify a pass that tests for separation.

    `tail_steps` counts consecutive steps on an exponential tail. `exact_iteration` is the number
    of this iteration, or 0 if its step is only a quasi-Newton one.
    """
    gains_little = tail_steps > 0 and step.decrement < 0.01 * deviance
    return tail_steps >= 3 or gains_little or exact_iteration > 20
