"""Optima near a known one, found by reusing its information in place of computing another.

Each function gives None where the likelihood turns out to be too far from quadratic, and the
caller then turns to the full solver.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.solve.information import Inverse
from oddsmith.solve.lbfgs import LBFGS
from oddsmith.solve.newton import Detail, Evaluation, Objective

# Steps after which an information matrix that has not led to the optimum is replaced.
_PATIENCE = 12
_MOST_STEPS = 100
_MOST_STAGES = 60


@dataclass(frozen=True)
class Optimum:
    """A position of least deviance, with the inverse of an information from close by."""

    position: Floats
    deviance: float
    inverse: Inverse
    # Whether the likelihood was far from quadratic on the way, so that it may have other peaks.
    bent: bool = False


class _Confined(Inverse):
    """An inverse information whose steps leave `rows @ position` as it is."""

    def __init__(self, inverse: Inverse, rows: Floats) -> None:
        vars(self).update(vars(inverse))
        # Orthogonalising where the information is the identity does not square the conditioning.
        absorbed_at, scales = self.information.absorbed_at, np.sqrt(self.absorbed_variance)
        whitened = np.vstack([self.root @ rows.T, rows.T[absorbed_at] * scales[:, None]])
        basis, triangle = np.linalg.qr(whitened)
        self._across = self.root.T @ basis[: len(self.root)]
        self._across[absorbed_at] += scales[:, None] * basis[len(self.root) :]
        self._untangle = np.linalg.inv(triangle).T
        self._normals = self._untangle @ rows

    def solve(self, vector: Floats) -> Floats:
        return super().solve(vector) - self._across.dot(vector.dot(self._across))

    def tangent(self, score: Floats) -> Floats:
        """The score without its push against the constraints, whose rounding would swamp it."""
        return score - score.dot(self._across).dot(self._normals)

    def crossing(self, gaps: Floats) -> Floats:
        """The step that changes `rows @ position` by `gaps` at the least cost in deviance."""
        return self._across @ (self._untangle @ gaps)

    def cost(self, gaps: Floats) -> float:
        """That cost, if the deviance is quadratic."""
        return float(np.square(self._untangle @ gaps).sum())


def constrained_optimum(
    objective: Objective, known: Optimum, rows: Floats, gaps: Floats, tolerance: float
) -> Optimum | None:
    """The optimum once `rows @ position` has moved by `gaps`, to within a deviance."""
    inverse, confined = known.inverse, _Confined(known.inverse, rows)
    position, foreseen = known.position + confined.crossing(gaps), confined.cost(gaps)
    here = objective.evaluate(position, Detail.SCORE)
    guide, age, last_gain = LBFGS(confined), 0, math.inf
    for _ in range(_MOST_STEPS):
        if here is None:
            return None
        score = confined.tangent(here.score)
        step = guide.solve(score)
        if (gain := float(step.dot(score))) < tolerance:
            if here.deviance is not None:
                # What is left to gain is known far better than its own size.
                deviance = here.deviance - gain
                bent = _is_bent(deviance - known.deviance, foreseen, tolerance)
                return Optimum(position + step, deviance, inverse, bent)
            here = objective.evaluate(position := position + step, Detail.DEVIANCE)
            continue
        # The deviance costs as much as the score, so it waits for the step that should be last.
        expected = gain * min(gain / last_gain, 0.01) if age else 1e-3 * gain
        detail = Detail.DEVIANCE if expected < tolerance else Detail.SCORE
        there = objective.evaluate(position + step, detail) if age < _PATIENCE else None
        if there is None or not abs(confined.tangent(there.score).dot(step)) < 0.8 * gain:
            if (renewed := _renew(objective, position)) is None:
                return None
            here, inverse = renewed
            confined = _Confined(inverse, rows)
            guide, age, score = LBFGS(confined), 0, confined.tangent(here.score)
            step, there = _shortened(objective, position, guide.solve(score), here)
            if there is None:
                return None
        guide.learn(step, score - confined.tangent(there.score))
        position, here, age, last_gain = position + step, there, age + 1, gain
    return None


def staged_optimum(
    objective: Objective, known: Optimum, rows: Floats, gaps: Floats, tolerance: float
) -> Optimum | None:
    """Like `constrained_optimum`, following the ridge of the likelihood a part at a time."""
    left, share = 1.0, 0.125
    for _ in range(_MOST_STAGES):
        found = constrained_optimum(objective, known, rows, share * gaps, tolerance)
        if found is None:
            share /= 4
        elif share == left:
            return found
        else:
            known, left, share = found, left - share, min(1.5 * share, left - share)
    return None


def restarted_optimum(
    objective: Objective,
    known: Optimum,
    rows: Floats,
    gaps: Floats,
    tolerance: float,
    start: Floats,
) -> Optimum | None:
    """Like `constrained_optimum`, setting out from elsewhere to look for another peak."""
    if (renewed := _renew(objective, start)) is None:
        return None
    gaps = gaps - rows @ (start - known.position)
    elsewhere = Optimum(start, known.deviance, renewed[1])
    return constrained_optimum(objective, elsewhere, rows, gaps, tolerance)


def _is_bent(rise: float, foreseen: float, tolerance: float) -> bool:
    return abs(rise - foreseen) > 0.4 * max(rise, foreseen) + 100 * tolerance


def _renew(objective: Objective, position: Floats) -> tuple[Evaluation, Inverse] | None:
    for detail in (Detail.OBSERVED, Detail.EXPECTED):
        sums = objective.evaluate(position, detail)
        if sums and sums.information and (inverse := Inverse(sums.information)).trusted:
            return sums, inverse
    return None


def _shortened(
    objective: Objective, position: Floats, step: Floats, here: Evaluation
) -> tuple[Floats, Evaluation | None]:
    """The longest of a few shares of the step that lowers the deviance as it should."""
    assert here.deviance is not None
    for _ in range(8):
        there = objective.evaluate(position + step, Detail.DEVIANCE)
        ceiling = here.deviance + 1e-12 * abs(here.deviance) - 0.2 * step.dot(here.score)
        if there is not None and there.deviance is not None and there.deviance <= ceiling:
            return step, there
        step = step / 3
    return step, None


def furthest(
    objective: Objective, known: Optimum, row: Floats, rise: float, tolerance: float
) -> Optimum | None:
    """The position with the greatest `row @ position` at which the deviance is higher by `rise`.

    Each step goes to the answer for a quadratic through the current point, so the limit and the
    other coefficients converge together (Venzon and Moolgavkar, 1988).
    """
    guide, position, target = LBFGS(known.inverse), known.position, known.deviance + rise
    score, deviance, last_length = np.zeros(len(row)), known.deviance, math.inf
    for _ in range(2 * _PATIENCE):
        inward, outward = guide.solve(score), guide.solve(row)
        room = target - deviance + inward.dot(score)
        if not room > 0:
            return None
        pull = math.sqrt(room / outward.dot(row))
        step = inward + pull * outward
        length = step.dot(score + pull * row)  # squared, as a deviance
        if length < tolerance:
            if not abs(deviance - target) < 0.01 * rise:
                return None  # rounding has spoilt a nearly singular guide
            foreseen = row.dot(position - known.position) ** 2 / row.dot(known.inverse.solve(row))
            return Optimum(position + step, target, known.inverse, _is_bent(rise, foreseen, 0))
        there = objective.evaluate(position + step, Detail.DEVIANCE)
        if there is None or there.deviance is None or length > last_length:
            return None
        guide.learn(step, score - there.score)
        position, score, deviance, last_length = (
            position + step,
            there.score,
            there.deviance,
            length,
        )
    return None
