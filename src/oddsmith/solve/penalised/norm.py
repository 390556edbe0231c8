"""The penalty on groups of coefficients, and the minimum of a quadratic under it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.solve.penalised.active_set import solve_active_set
from oddsmith.solve.penalised.kernels import descend_gram, optimality

# Sweeps of coordinate descent before a Newton step on the nonzero coefficients, and such steps.
SWEEPS, ROUNDS = 60, 40
_FEWEST_SWEEPS = 8


@dataclass(frozen=True)
class ElasticNet:
    """The sum over groups of l1_ratio × weight × ‖β‖ + (1 − l1_ratio) × ‖β‖² / 2.

    The fields are those that `kernels` describes. A lasso has a group for each coefficient.
    """

    l1_ratio: float
    starts: Integers
    members: Integers
    weights: Floats
    strictness: Floats

    @cached_property
    def is_grouped(self) -> bool:
        return len(self.weights) < len(self.members)

    @cached_property
    def arrays(self) -> tuple[Integers, Integers, Floats, Floats]:
        return self.starts, self.members, self.weights, self.strictness

    @cached_property
    def group_of(self) -> Integers:
        """The group of each coefficient."""
        groups = np.empty(len(self.members), np.intp)
        groups[self.members] = np.repeat(np.arange(len(self.weights)), np.diff(self.starts))
        return groups

    def parts(self, strength: float) -> tuple[float, float]:
        """The strengths of the lasso and ridge parts. At infinity only free terms are fitted."""
        if strength == math.inf:
            return 1e150, 0.0
        return strength * self.l1_ratio, strength * (1 - self.l1_ratio)

    def norms(self, values: Floats) -> Floats:
        """The Euclidean norm of each group's values."""
        if not self.is_grouped:
            return np.abs(values)
        return np.sqrt(np.bincount(self.group_of, values * values))

    def check(self, coef: Floats, gradient: Floats, strength: float) -> tuple[float, float]:
        """The largest violation of the optimality conditions, and the penalty."""
        return optimality(coef, gradient, *self.arrays, *self.parts(strength))

    def restricted(self, groups: Integers) -> tuple[ElasticNet, Integers]:
        """The penalty on only some groups, and the sorted positions of their coefficients."""
        own = self.weights[groups], self.strictness[groups]
        if not self.is_grouped:
            starts = np.arange(len(groups) + 1)
            return ElasticNet(self.l1_ratio, starts, starts[:-1], *own), groups
        is_kept = np.zeros(len(self.weights), bool)
        is_kept[groups] = True
        sizes = np.diff(self.starts)
        positions = self.members[np.repeat(is_kept, sizes)]
        positions, members = np.unique(positions, return_inverse=True)
        starts = np.append(0, sizes[groups].cumsum())
        if len(groups) == len(positions):  # kernels take ungrouped coefficients in their own order
            own, members = (own[0][members.argsort()], own[1][members.argsort()]), starts[:-1]
        return ElasticNet(self.l1_ratio, starts, members, *own), positions

    def support(self, coef: Floats) -> Integers:
        """The coefficients of the groups that are nonzero."""
        return np.flatnonzero(self.norms(coef)[self.group_of])

    def derivatives(self, coef: Floats, at: Integers, strength: float) -> tuple[Floats, Floats]:
        """The penalty's gradient and Hessian in the coefficients of the `support`."""
        (l1, l2), groups, values = self.parts(strength), self.group_of[at], coef[at]
        norms, weights = self.norms(coef)[groups], self.weights[groups]
        pull, ridge = l1 * weights / norms, l2 * (weights > 0)
        if not self.is_grouped:
            return (pull + ridge) * values, np.diag(ridge)
        direction = values / norms
        within = np.outer(pull * direction, direction) * (groups[:, None] == groups)
        return (pull + ridge) * values, np.diag(pull + ridge) - within

    def minimise(
        self, hessian: Floats, coef: Floats, gradient: Floats, strength: float, tolerance: float
    ) -> Floats:
        """The minimum of the penalised quadratic that has this `gradient` at `coef`."""
        coef, gradient, order = coef.copy(), gradient.copy(), np.arange(len(self.weights))
        settings, sweeps = (*self.parts(strength), tolerance), SWEEPS
        if not self.is_grouped:  # as many as cost about the same as a Cholesky factor
            sweeps = _FEWEST_SWEEPS + int(np.count_nonzero(coef)) ** 2 // (4 * len(coef))
        for _ in range(ROUNDS):
            if descend_gram(hessian, coef, gradient, *self.arrays, *settings, order, sweeps):
                break
            # Coordinate descent finds the support quickly, but is slow on collinear columns.
            if self.is_grouped:
                self._newton_step(hessian, coef, gradient, strength)
            elif solve_active_set(hessian, coef, gradient, *self.arrays[2:], *settings):
                break
        return coef

    def _newton_step(
        self, hessian: Floats, coef: Floats, gradient: Floats, strength: float
    ) -> None:
        at = self.support(coef)
        slope, curvature = self.derivatives(coef, at, strength)
        own = hessian[np.ix_(at, at)]
        curvature += own
        curvature.flat[:: len(at) + 1] *= 1 + 1e-11
        try:
            direction = -np.linalg.solve(curvature, gradient[at] + slope).astype(float)
        except np.linalg.LinAlgError:
            return
        before, trial = self.check(coef, gradient, strength)[1], coef.copy()
        has_kink = ((self.weights > 0) & (np.diff(self.starts) == 1))[self.group_of[at]]
        for step in trial_steps(coef[at], direction, has_kink & (self.parts(strength)[0] > 0)):
            trial[at] = coef[at] + step
            change = step @ (gradient[at] + own @ step / 2)
            if change + self.check(trial, gradient, strength)[1] <= before:
                coef[:] = trial
                gradient += step @ hessian[at]
                return


def trial_steps(coef: Floats, direction: Floats, has_kink: np.ndarray) -> list[Floats]:
    """Ever shorter steps in a direction, in which no coefficient passes its kink at zero."""
    room = np.where(has_kink & (coef * direction < 0), -coef / direction, np.inf)
    first = min(float(room.min(initial=1.0)), 1.0)
    lengths = [*(t for t in (1.0, 0.4, 0.1) if t > first), first, first / 4, first / 32]
    return [np.where(room <= length, -coef, length * direction) for length in lengths]
