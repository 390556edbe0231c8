"""Optima under linear constraints near a known one, by projected L-BFGS from its information.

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
from oddsmith.solve.newton import Compute, Evaluation, Objective

# Steps after which an information matrix that has not led to the optimum is replaced.
_MAX_AGE = 12
_MAX_STEPS = 100
_MAX_STAGES = 60


@dataclass(frozen=True)
class Optimum:
    """A local minimum of the deviance, with the inverse of an information from close by."""

    params: Floats
    deviance: float
    inverse: Inverse
    # Whether the likelihood was far from quadratic on the way, and so may be multimodal.
    non_quadratic: bool = False


class _ProjectedInverse(Inverse):
    """An inverse information projected so that its steps satisfy the constraints."""

    def __init__(self, inverse: Inverse, rows: Floats) -> None:
        vars(self).update(vars(inverse))
        # Orthogonalising where the information is the identity does not square the conditioning.
        absorbed_at, scales = self.information.absorbed_at, np.sqrt(self.absorbed_variance)
        whitened = np.vstack([self.root @ rows.T, rows.T[absorbed_at] * scales[:, None]])
        basis, triangle = np.linalg.qr(whitened)
        self._basis = self.root.T @ basis[: len(self.root)]
        self._basis[absorbed_at] += scales[:, None] * basis[len(self.root) :]
        self._inverse_triangle = np.linalg.inv(triangle).T
        self._normals = self._inverse_triangle @ rows

    def solve(self, vector: Floats) -> Floats:
        return super().solve(vector) - self._basis.dot(vector.dot(self._basis))

    def tangent(self, score: Floats) -> Floats:
        """The score without its normal component, whose rounding error would swamp the rest."""
        return score - score.dot(self._basis).dot(self._normals)

    def normal_step(self, gaps: Floats) -> Floats:
        """The step that changes `rows @ params` by `gaps` at the least cost in deviance."""
        return self._basis @ (self._inverse_triangle @ gaps)

    def cost(self, gaps: Floats) -> float:
        """That cost, if the deviance is quadratic."""
        return float(np.square(self._inverse_triangle @ gaps).sum())


def constrained_optimum(
    objective: Objective, known: Optimum, rows: Floats, gaps: Floats, tolerance: float
) -> Optimum | None:
    """The optimum once `rows @ params` has moved by `gaps`, to within a deviance."""
    inverse, projected = known.inverse, _ProjectedInverse(known.inverse, rows)
    params, predicted = known.params + projected.normal_step(gaps), projected.cost(gaps)
    here = objective.evaluate(params, Compute.SCORE)
    lbfgs, age, last_decrement = LBFGS(projected), 0, math.inf
    for _ in range(_MAX_STEPS):
        if here is None:
            return None
        score = projected.tangent(here.score)
        step = lbfgs.solve(score)
        if (decrement := float(step.dot(score))) < tolerance:
            if here.deviance is not None:
                # The remaining decrement is tiny and accurately known, so subtract it.
                deviance = here.deviance - decrement
                non_quadratic = _is_far_from_quadratic(
                    deviance - known.deviance, predicted, tolerance
                )
                return Optimum(params + step, deviance, inverse, non_quadratic)
            here = objective.evaluate(params := params + step, Compute.DEVIANCE)
            continue
        # The deviance costs as much as the score, so it waits for the step that should be last.
        expected = decrement * min(decrement / last_decrement, 0.01) if age else 1e-3 * decrement
        compute = Compute.DEVIANCE if expected < tolerance else Compute.SCORE
        there = objective.evaluate(params + step, compute) if age < _MAX_AGE else None
        if there is None or not abs(projected.tangent(there.score).dot(step)) < 0.8 * decrement:
            if (renewed := _new_information(objective, params)) is None:
                return None
            here, inverse = renewed
            projected = _ProjectedInverse(inverse, rows)
            lbfgs, age, score = LBFGS(projected), 0, projected.tangent(here.score)
            step, there = _backtrack(objective, params, lbfgs.solve(score), here)
            if there is None:
                return None
        lbfgs.update(step, score - projected.tangent(there.score))
        params, here, age, last_decrement = params + step, there, age + 1, decrement
    return None


def continued_optimum(
    objective: Objective, known: Optimum, rows: Floats, gaps: Floats, tolerance: float
) -> Optimum | None:
    """Like `constrained_optimum`, moving the constraints in stages (continuation)."""
    left, fraction = 1.0, 0.125
    for _ in range(_MAX_STAGES):
        found = constrained_optimum(objective, known, rows, fraction * gaps, tolerance)
        if found is None:
            fraction /= 4
        elif fraction == left:
            return found
        else:
            known, left, fraction = found, left - fraction, min(1.5 * fraction, left - fraction)
    return None


def restarted_optimum(
    objective: Objective,
    known: Optimum,
    rows: Floats,
    gaps: Floats,
    tolerance: float,
    start: Floats,
) -> Optimum | None:
    """Like `constrained_optimum`, from another start, to look for another local maximum."""
    if (renewed := _new_information(objective, start)) is None:
        return None
    gaps = gaps - rows @ (start - known.params)
    elsewhere = Optimum(start, known.deviance, renewed[1])
    return constrained_optimum(objective, elsewhere, rows, gaps, tolerance)


def _is_far_from_quadratic(rise: float, predicted: float, tolerance: float) -> bool:
    return abs(rise - predicted) > 0.4 * max(rise, predicted) + 100 * tolerance


def _new_information(objective: Objective, params: Floats) -> tuple[Evaluation, Inverse] | None:
    for compute in (Compute.OBSERVED, Compute.EXPECTED):
        sums = objective.evaluate(params, compute)
        if sums and sums.information and (inverse := Inverse(sums.information)).is_well_conditioned:
            return sums, inverse
    return None


def _backtrack(
    objective: Objective, params: Floats, step: Floats, here: Evaluation
) -> tuple[Floats, Evaluation | None]:
    """Backtrack until the step meets Armijo's condition."""
    assert here.deviance is not None
    for _ in range(8):
        there = objective.evaluate(params + step, Compute.DEVIANCE)
        ceiling = here.deviance + 1e-12 * abs(here.deviance) - 0.2 * step.dot(here.score)
        if there is not None and there.deviance is not None and there.deviance <= ceiling:
            return step, there
        step = step / 3
    return step, None


def profile_limit(
    objective: Objective, known: Optimum, row: Floats, rise: float, tolerance: float
) -> Optimum | None:
    """The parameters that maximise `row @ params` among those with a deviance higher by `rise`.

    Each step goes to the answer for a quadratic through the current point, so the limit and the
    other coefficients converge together (Venzon and Moolgavkar, 1988).
    """
    lbfgs, params, target = LBFGS(known.inverse), known.params, known.deviance + rise
    score, deviance, last_length = np.zeros(len(row)), known.deviance, math.inf
    for _ in range(2 * _MAX_AGE):
        newton_step, direction = lbfgs.solve(score), lbfgs.solve(row)
        room = target - deviance + newton_step.dot(score)
        if not room > 0:
            return None
        multiplier = math.sqrt(room / direction.dot(row))
        step = newton_step + multiplier * direction
        length = step.dot(score + multiplier * row)  # squared, as a deviance
        if length < tolerance:
            if not abs(deviance - target) < 0.01 * rise:
                return None  # rounding has spoilt a nearly singular information
            predicted = row.dot(params - known.params) ** 2 / row.dot(known.inverse.solve(row))
            return Optimum(
                params + step, target, known.inverse, _is_far_from_quadratic(rise, predicted, 0)
            )
        there = objective.evaluate(params + step, Compute.DEVIANCE)
        if there is None or there.deviance is None or length > last_length:
            return None
        lbfgs.update(step, score - there.score)
        params, last_length = params + step, length
        score, deviance = there.score, there.deviance
    return None
