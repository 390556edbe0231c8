"""Fit many replicates at once, for simulations and bootstraps.

Plain Newton steps fit nearly all of them. Any that does not clearly converge goes to the
full solver, which alone decides on separation, aliasing and boundaries.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.errors import ConvergenceError
from oddsmith.execution.threads import computing, is_worker, limit_blas_threads, thread_map
from oddsmith.families.domain import domain_of
from oddsmith.solve.batch import Batch, batch_spans, each_matrix
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import with_pseudo_counts
from oddsmith.solve.information import MAX_INFLATION

# A replicate has converged when a step changes no η by more than this. That step is then taken, so
# the coefficients are right to its square, and the covariance to a fraction of it. Under
# separation the steps never shrink: each adds about 1 to some row's η.
_TOLERANCE = 1e-4
# Firth's steps shrink only by a constant factor.
_FIRTH_TOLERANCE = 1e-9
# After a step this short, the next is within `_TOLERANCE`.
_FLOAT32_TOLERANCE = 3e-2
_MAX_STEP = 10.0

_last_batch = threading.local()


@dataclass(frozen=True)
class ReplicateFits:
    """One entry for each replicate. Coefficients are NaN or infinite as they are in a fit."""

    coef: Floats
    # The inverse of the expected information, at dispersion 1.
    cov: Floats
    # Σ (weighted score)² xxᵀ: the sandwich is `cov @ meat @ cov`.
    meat: Floats
    deviance: Floats
    # NaN unless the family estimates its dispersion.
    pearson: Floats
    # "converged", "separated", "boundary", "aliased" or "failed".
    status: Any

    @classmethod
    def blank(cls, count: int, size: int) -> ReplicateFits:
        shapes = (count, size), (count, size, size), (count, size, size), count, count
        coef, cov, meat, deviance, pearson = (np.full(shape, np.nan) for shape in shapes)
        return cls(coef, cov, meat, deviance, pearson, np.full(count, "failed", "U9"))

    @classmethod
    def join(cls, parts: Sequence[ReplicateFits]) -> ReplicateFits:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def converged(self) -> Mask:
        return self.status == "converged"


@computing()
def fit_replicates(
    batch: Batch,
    start: Floats,
    firth: bool = False,
    *,
    fixed: Sequence[int] = (),
    fall_back: bool = True,
    with_meat: bool = True,
) -> ReplicateFits:
    """Fit every replicate, from one start or from one each. Memory beyond the batch is bounded.

    Columns should be centred: a badly conditioned replicate is fitted correctly, but slowly.
    Without `fall_back`, one that does not converge stays "failed", for a caller that will run the
    full solver itself. Under Firth's method, `fixed` coefficients stay at zero and yet count in the
    penalty; the full solver cannot do that, so it needs `fall_back=False`. A caller that needs no
    sandwich saves time by turning off `with_meat`.
    """
    limit_blas_threads()  # so that no sum depends on the number of threads
    spans = batch_spans(*batch.shape, batch.n_columns)
    starts = np.broadcast_to(start, (batch.shape[0], batch.n_columns))
    options = firth, fixed, fall_back, with_meat
    if len(spans) == 1:
        return _fit(batch, starts, *options)
    return ReplicateFits.join(
        list(thread_map(lambda s: _fit(batch.take(s), starts[s], *options), spans))
    )


def _fit(
    batch: Batch,
    start: Floats,
    firth: bool,
    fixed: Sequence[int],
    fall_back: bool,
    with_meat: bool = False,
) -> ReplicateFits:
    fits, column_scale = ReplicateFits.blank(*start.shape), None
    if firth and not len(fixed):
        start = _firth_start(batch, start)
    if batch.link.is_unitless and not firth:
        # The early steps need few digits, and in single precision they cost a third as much.
        rough = _BatchNewton(batch.in_single_precision(), start)
        rough.approach()
        start, column_scale = (
            np.where(np.isfinite(rough.coef), rough.coef, start),
            rough.column_scale,
        )
    _BatchNewton(batch, start, column_scale).finish(fits, firth, fixed, with_meat)
    if fall_back:
        for replicate in np.flatnonzero(~fits.converged).tolist():
            _solve_alone(batch, replicate, fits, firth)
    return fits


def modified_score(batch: Batch, eta: Floats, scores: Floats, leverage: Floats) -> Floats:
    """Firth's score for each replicate, from the weighted scores and the leverage of its rows."""
    return batch.transpose_times(scores + 0.5 * leverage * batch.link.relative_curvature(eta))


def _firth_start(batch: Batch, start: Floats) -> Floats:
    """The full solver's start: from elsewhere, an outlier can lead to another root.

    That is the maximum likelihood estimate or, where none exists, that with pseudo-counts added.
    """
    coef = _fit(batch, start, False, (), fall_back=False).coef
    if (failed := np.isnan(coef[:, 0])).any():
        rest = batch.take(failed)
        weights = rest.weigh(np.ones(rest.shape))
        count = batch.n_columns / weights.sum(axis=1, keepdims=True)
        adjusted = replace(rest, y=with_pseudo_counts(rest.family, rest.y, count))
        # Zero is nearer that estimate than a separated replicate's own coefficients are.
        origin = start[failed] * (not batch.link.is_unitless)
        found = _fit(adjusted, origin, False, (), fall_back=False).coef
        # With high leverage, an estimate may exist but be slow to reach. The full solver decides.
        leverage = weights * rest.quadratic(checked_inverse(rest.gram(weights)))
        coef[failed] = np.where(leverage.max(axis=1, keepdims=True) < 0.5, found, np.nan)
    return coef


def _keep_until_next_batch(array: Floats) -> None:
    """Hold a late array of this thread's batch, so that the next batch reuses the memory below it.

    An allocator returns the free top of its heap to the system, and the page faults of taking it
    back would double a batch's time. The array goes with the thread.
    """
    if is_worker():
        _last_batch.array = array


class _BatchNewton:
    """Newton's method on all the replicates that have not yet converged."""

    def __init__(self, batch: Batch, start: Floats, column_scale: Floats | None = None) -> None:
        self.batch, self.coef = batch, np.array(start)
        if column_scale is None:
            column_scale = batch.column_scale()
        self.column_scale = np.broadcast_to(column_scale, start.shape)
        self.active: Integers = np.arange(len(start))
        self.max_step = _MAX_STEP if batch.link.is_unitless else np.inf

    def _step(
        self, inverse: Floats, score: Floats, eta_limit: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Take a step, and give a bound on its change to any η, and its decrement.

        No row's η changes by more than its `eta_limit`, if that is given.
        """
        step = (inverse @ score[..., None])[..., 0]
        size = (np.abs(step) * self.column_scale[self.active]).sum(axis=1)
        excess = size / self.max_step
        if eta_limit is not None and (size > 1).any():
            excess = (np.abs(self.batch.times(step)) / eta_limit).max(axis=1)
        self.coef[self.active] += step / np.maximum(excess, 1)[:, None]
        return size, (step * score).sum(axis=1)

    def _keep_active(self, moving: Mask) -> bool:
        # Leaving replicates out copies the rest, which pays only when half of them go.
        if 0 < 2 * moving.sum() <= len(moving):
            self.batch, self.active = self.batch.take(moving), self.active[moving]
        return bool(moving.any())

    def approach(self) -> None:
        """Iterate until one more step should reach the tolerance."""
        for _ in range(10):
            batch = self.batch
            point = batch.at(batch.eta(self.coef[self.active]))
            inverse = each_matrix(np.linalg.inv, batch.gram(batch.weigh(point.observed())))
            size, _ = self._step(inverse, batch.transpose_times(batch.weigh(point.score)))
            if not self._keep_active(size > _FLOAT32_TOLERANCE):
                return

    def finish(
        self, fits: ReplicateFits, firth: bool, fixed: Sequence[int], with_meat: bool
    ) -> None:
        """Iterate to convergence, and record each replicate that reaches it."""
        family, link = self.batch.family, self.batch.link
        domain, canonical = domain_of(family, link), link.name == family.canonical_link
        for step in range(200 if len(fixed) else 60 if firth else 12):
            batch = self.batch
            eta = batch.eta(self.coef[self.active])
            point = batch.at(eta)
            scores, weights = batch.weigh(point.score), batch.weigh(point.expected())
            if not step:
                _keep_until_next_batch(weights)
            information = batch.gram(weights)
            inverse = cov = checked_inverse(information)
            eta_limit = None
            if firth:
                leverage = weights * batch.quadratic(cov)
                score = modified_score(batch, eta, scores, leverage)
                # The adjustment acts as extra data, whose information stops overshooting.
                extra = leverage * point.expected().reshape(batch.shape) if canonical else 0.0
                inverse = checked_inverse(batch.gram(weights + np.minimum(extra, weights)), fixed)
                if link.is_unitless:
                    # The full solver's step limit, which avoids jumping to another root.
                    sides = domain.recession_sign(batch.y.ravel()).reshape(batch.y.shape)
                    eta_limit = 1 + np.maximum(sides * eta, 0) / 2
            else:
                score = batch.transpose_times(scores)
                if not canonical:
                    inverse = checked_inverse(batch.gram(batch.weigh(point.observed())))
            size, decrement = self._step(inverse, score, eta_limit)
            if domain.bounded:
                gap = np.minimum(eta - domain.ends[0], domain.ends[1] - eta).min(axis=1)
                size[~(gap > 0)] = np.nan
            done = (size < (_FIRTH_TOLERANCE if firth else _TOLERANCE)) & np.isfinite(cov[:, 0, 0])
            if domain.bounded:
                done &= size < _TOLERANCE * gap
            if done.any():
                deviance = batch.weigh(point.deviance()).sum(axis=1)
                done &= decrement <= _TOLERANCE**2 * deviance
                at = self.active[done]
                fits.coef[at], fits.cov[at], fits.status[at] = self.coef[at], cov[done], "converged"
                fits.deviance[at] = (deviance - decrement)[done]
                if with_meat:
                    fits.meat[at] = batch.gram(scores * scores)[done]
                if family.estimates_dispersion:
                    fits.pearson[at] = batch.weigh(point.pearson()).sum(axis=1)[done]
            if not self._keep_active(~done & np.isfinite(size)):
                return


def checked_inverse(matrices: Floats, fixed: Sequence[int] = ()) -> Floats:
    """Inverses, or NaN for a matrix that is not positive definite by a safe margin.

    The rows and columns that are listed are left out, and are zero in the result.
    """
    if len(fixed):
        free = np.ones(matrices.shape[-1])
        free[list(fixed)] = 0
        both = np.outer(free, free)
        return checked_inverse(matrices * both + np.diag(1 - free)) * both
    root = each_matrix(lambda m: np.linalg.inv(np.linalg.cholesky(m, upper=True)), matrices)
    inverse = root @ root.swapaxes(1, 2)
    inflation = inverse.diagonal(0, 1, 2) * matrices.diagonal(0, 1, 2)
    inverse[~(inflation < MAX_INFLATION).all(axis=1)] = np.nan
    return inverse


def _solve_alone(batch: Batch, replicate: int, fits: ReplicateFits, firth: bool) -> None:
    problem = batch.problem(replicate)
    if not problem.blocks.n_rows:
        return
    try:
        solution = solve(problem, firth=firth)
    except ConvergenceError:
        return
    estimates, one = solution.estimates, batch.take(replicate)
    fits.coef[replicate], fits.cov[replicate] = estimates.coef, estimates.covariance()
    fits.deviance[replicate] = solution.deviance
    if batch.family.estimates_dispersion:
        fits.pearson[replicate] = solution.pearson
    is_aliased = solution.status == "converged" and len(estimates.aliased)
    fits.status[replicate] = "aliased" if is_aliased else solution.status
    if fits.status[replicate] == "converged":
        scores = one.weigh(one.at(one.eta(estimates.coef[None])).score)
        if one.weights is not None:
            scores[:, one.weights == 0] = 0  # such a row's η may be outside the domain
        fits.meat[replicate] = one.gram(scores * scores)[0]
